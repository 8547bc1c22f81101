"""The protocol: with the official clients, and with bad input."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT, children, tool, wait_for_file, wait_gone
from support.offline import OFFLINE

HERE = Path(__file__).parent


def run_offline(*command):
    kept = ("PATH", "HOME", "TMPDIR", "SANDLOCK_RUNTIME_DIR")
    variables = {name: os.environ[name] for name in kept}
    done = subprocess.run([*OFFLINE, *command], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_the_python_client(mode, version):
    assert run_offline(sys.executable, HERE / "client.py", mode) == f"{version}\n"


@pytest.mark.parametrize("release", ["1", "2"])
def test_the_typescript_client(release):
    assert run_offline(tool("node"), HERE / "client.mjs", release) == "passed\n"


def test_the_example(work):
    shown = run_offline(sys.executable, ROOT / "examples/mcp_client.py")
    assert "A  greeting" in shown and "the sandbox refused: create" in shown
    assert list(work.iterdir()) == []


def test_the_version_is_agreed(agent, work):
    assert agent.greeting["result"]["protocolVersion"] == "2025-06-18"
    assert "Writes are real in '.'" in agent.greeting["result"]["instructions"]
    newest = agent.ask("initialize", {"protocolVersion": "1999"})["result"]["protocolVersion"]
    assert newest == "2025-11-25"
    meta = {"io.modelcontextprotocol/protocolVersion": "2999"}
    assert agent.ask("tools/list", {"_meta": meta})["error"]["data"]["supported"] == ["2026-07-28"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"[]", -32600),
        (b"[" * 100_000, -32600),
        (b'"' + b"x" * (17 << 20), -32600),
        (b'{"id": {}, "method": "ping"}', -32600),
        (b'{"id": 1}', -32600),
        (b'{"id": 1, "method": "commit"}', -32601),
        (b'{"id": 1, "method": "tools/call", "params": 7}', -32602),
        (b'{"id": 1, "method": "tools/call", "params": {"name": "commit"}}', -32602),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_message_is_refused_and_the_next_is_served(agent, line, code):
    agent.send_line(line)
    assert agent.receive()["error"]["code"] == code
    assert agent.run("true") == "[exit code 0]"


def test_bad_arguments_are_the_models_to_read(agent, work):
    for arguments, words in [
        ({"command": None}, "command must be a string"),
        ({"timeout_seconds": 0}, "from 1 to 86400"),
        ({"timeout_seconds": 1.5}, "whole number"),
        ({"net_allow": "*"}, "takes only: command, timeout_seconds, stdin"),
        ({"command": "touch ran\0token"}, "NUL"),
    ]:
        text = agent.call("run", fails=True, **{"command": "touch ran"} | arguments)
        assert words in text and "token" not in text
    assert not (work / "ran").exists()


def test_the_number_of_calls_is_bounded(agent):
    numbers = [agent.begin("run", command="sleep 600") for _ in range(33)]
    answer = agent.receive()
    assert answer["id"] == numbers[-1] and "under way" in answer["result"]["content"][0]["text"]


@pytest.mark.parametrize("end", [None, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_nothing_outlives_the_server(agent, work, end):
    agent.call("terminal_open", command="cat", wait_seconds=0)
    agent.begin("run", command="setsid sleep 600 & echo $! >pid; wait")
    pids = [int(wait_for_file(work / "pid")), *children(agent.process.pid)]
    for _ in range(8):  # more than its stdout holds
        agent.begin("run", command="seq 100000")
    if end:
        agent.process.send_signal(end)
    else:
        agent.process.stdin.close()
    wait_gone(agent.process.pid, *pids)
    agent.process.wait()
