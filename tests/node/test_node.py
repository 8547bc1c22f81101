"""Runs the JavaScript tests, and tests what the package does to its host from outside."""

import subprocess
from pathlib import Path

import pytest

from support import BUILD, read_line, tool, wait_for_file, wait_gone

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def package(private, monkeypatch):
    monkeypatch.setenv("NODE_PATH", str(BUILD / "node"))


def node(script):
    opening = 'const { Sandbox, run, spawn } = require("sandlock");'
    return [tool("node"), "-e", f"{opening} (async () => {{ {script} }})()"]


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("*.test.js")))
def test_javascript(name):
    command = [tool("node"), "--test-reporter=spec", HERE / name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "pass 0" not in done.stdout


@pytest.mark.parametrize("end", ["process.exit()", "process.kill(process.pid, 9)", "throw 1"])
def test_nothing_outlives_the_host(end):
    script = f"""
        const line = ["sh", "-c", "setsid sleep 600 & echo $!; wait"];
        for (const start of [spawn, Sandbox.prototype.spawn.bind(await Sandbox.start())]) {{
          const child = await start(line);
          await new Promise((done) => child.stdout.once("data", (pid) => done(console.log(+pid))));
        }}
        await require("node:events").once(process.stdin, "data");
        {end}"""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(node(script), **streams) as host:
        pids = [int(read_line(host.stdout)) for _ in range(2)]
        host.communicate(b"go")
    wait_gone(*pids)


def test_a_command_keeps_the_host_alive_and_an_idle_sandbox_does_not(sandlock):
    script = """
        const sandbox = await Sandbox.start({ onEvent() {}, onAccess() {} });
        sandbox.run(["sleep", "0.1"]).then((result) => console.log(result.success));"""
    assert subprocess.check_output(node(script), text=True) == "true\n"
    assert sandlock.listed() == {}


def test_a_captured_run_never_touches_the_terminal(terminal, work):
    line = "stty -F /dev/tty raw; tty >seen; while [ ! -e go ]; do sleep 0.01; done"
    host = terminal(*node(f"await run(['sh', '-c', '{line}'], {{ fsWritable: ['.'] }})"))
    modes = host.modes()
    assert wait_for_file(work / "seen") == "not a tty\n"
    assert host.foreground() == host.pid and host.modes() == modes and not host.is_raw()
    (work / "go").touch()
    assert host.wait() == 0


def test_inherited_streams_take_the_foreground_and_give_it_back(terminal):
    script = """
        console.log("begun");
        const inherit = { stdin: "inherit", stdout: "inherit", stderr: "inherit" };
        console.log("signal", (await (await spawn(["cat"], inherit)).wait()).signal);
        await require("node:events").once(process.stdin, "data");
        process.exit(3);"""
    host = terminal(*node(script))
    host.wait_foreground("cat")
    host.send("\x03")
    host.expect(r"signal \S*2")
    assert host.foreground() == host.pid
    host.line("typed")
    assert host.wait() == 3


def test_an_inherited_pipe_blocks_as_programs_expect():
    script = """
        console.log();
        const child = await spawn(["head", "-c", "9999999", "/dev/zero"], { stdout: "inherit" });
        await child.wait();"""
    assert len(subprocess.check_output(node(script))) == 10_000_000
