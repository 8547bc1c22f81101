"""Further commands in a live sandbox."""

import os
import signal
import subprocess

import pytest

from support import alive, read_line, wait_for, wait_gone
from support.calls import DENIED, assert_all, call, command, opened, verdicts
from support.control import Control


@pytest.fixture
def box(sandlock):
    return sandlock.start("-w", ".", "--grace", "100ms", "--env", "FROM=box")


def test_it_runs_under_the_sandboxs_policy(sandlock, box, work, outside):
    def results(probes):
        return verdicts(probes, sandlock("exec", box, "--", *command(probes)).ok().stdout)

    assert_all(results({"create": opened(work / "new", os.O_CREAT | os.O_WRONLY)}), "ok")
    denied = {"read": opened(outside / "secret"), "kill": call("kill", os.getpid(), 0)}
    assert_all(results(denied), DENIED)


def test_statuses(sandlock, box):
    assert sandlock("exec", box, "--", "sh", "-c", "exit 7").returncode == 7
    assert sandlock("exec", box, "--", "sh", "-c", "kill $$").returncode == 143
    assert sandlock("exec", box, "--", "missing").returncode == 127
    sandlock("exec", box, "--cwd", "missing", "--", "true").refused("missing")
    sandlock("exec", box, "-t", "0", "--", "true").refused()
    sandlock("exec", box, "--", "true").ok()


def test_env_and_cwd(sandlock, box, work):
    (work / "sub").mkdir()
    flags = ["--env", "A=1", "--env", "B", "--cwd", work / "sub"]
    script = 'echo "$FROM,$A,$B,$C,$PWD"'
    result = sandlock("exec", box, *flags, "--", "sh", "-c", script, env={"B": 2, "C": 3})
    assert result.stdout == f"box,1,2,,{work}/sub\n"


@pytest.mark.parametrize("abi", [2, None])
@pytest.mark.parametrize("flags", [[], ["--tty"]], ids=["pipes", "tty"])
def test_commands_see_and_signal_each_other(sandlock, flags, abi):
    box = sandlock.at_abi(abi).start()
    first = sandlock.popen("exec", box, "--", "sh", "-c", "echo $$; exec sleep 300")
    pid = int(read_line(first.stdout))
    sandlock("exec", box, *flags, "--", "sh", "-c", f"ps -p {pid} && kill -USR1 -{pid}").ok()
    assert first.wait(30) == 128 + signal.SIGUSR1


STUBBORN = "trap '' TERM; (setsid sleep 300 & echo $!); sleep 300"


def test_a_timeout_ends_that_commands_tree_and_nothing_else(sandlock, box):
    other = sandlock.popen("exec", box, "--", "sh", "-c", STUBBORN)
    bystander = int(read_line(other.stdout))
    result = sandlock("exec", box, "-t", "500ms", "--", "sh", "-c", STUBBORN)
    assert result.returncode == 124 and not alive(int(result.stdout))
    assert alive(bystander) and other.poll() is None


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_timeout_holds_without_the_client(sandlock, box, number):
    client = sandlock.popen("exec", box, "-t", "700ms", "--", "sh", "-c", STUBBORN)
    daemon = int(read_line(client.stdout))
    client.send_signal(number)
    wait_gone(daemon)


def test_the_supervisor_enforces_the_timeout_of_an_unbound_command(sandlock, box):
    with Control(box) as client:
        pid = client.request("spawn", argv=["sleep", "300"], timeout_ms=200, bound=False)["pid"]
    wait_gone(pid)


def test_signals_to_the_client_reach_the_command(sandlock, box):
    script = "trap 'exit 9' TERM; echo up; sleep 300 & wait"
    client = sandlock.popen("exec", box, "--", "sh", "-c", script)
    read_line(client.stdout)
    client.terminate()
    assert client.wait(30) == 9


def test_the_end_of_the_sandbox_ends_its_commands(sandlock, box):
    client = sandlock.popen("exec", box, "--", "sh", "-c", STUBBORN)
    daemon = int(read_line(client.stdout))
    sandlock("kill", box).ok()
    assert not alive(daemon) and client.wait(30) > 128


def test_the_client_survives_a_crashed_supervisor(sandlock, box):
    client = sandlock.popen("exec", box, "--", "sh", "-c", STUBBORN)
    daemon = int(read_line(client.stdout))
    os.kill(sandlock.listed()[box]["supervisor_pid"], signal.SIGKILL)
    assert client.wait(30) == 125
    wait_gone(daemon)
    sandlock.run("--", "true").ok()


def test_without_tty_bytes_are_unchanged_and_streams_apart(sandlock, box):
    data = bytes(range(256)) * 20_000
    result = sandlock("exec", box, "--", "sh", "-c", "cat; tty >&2", input=data)
    assert (result.raw_stdout == data, result.stderr) == (True, "not a tty\n")


def test_stdin_streams_for_as_long_as_it_is_open(sandlock, box):
    client = sandlock.popen("exec", box, "--", "cat", stdin=subprocess.PIPE, bufsize=0)
    for number in range(20):
        client.stdin.write(b"request %d\n" % number)
        assert read_line(client.stdout) == f"request {number}"
    client.stdin.close()
    assert client.wait(30) == 0


def test_each_command_can_reopen_its_own_streams(sandlock, box, outside):
    for name in ("first", "second"):
        with open(outside / name, "w") as sink:
            sandlock("exec", box, "--", "sh", "-c", "echo text >/dev/stdout", stdout=sink).ok()
        assert (outside / name).read_text() == "text\n"


def test_many_commands_at_once_leak_nothing(sandlock, box):
    supervisor = sandlock.listed()[box]["supervisor_pid"]
    before = len(os.listdir(f"/proc/{supervisor}/fd"))
    clients = [sandlock.popen("exec", box, "--", "echo", number) for number in range(60)]
    assert [int(client.communicate(timeout=30)[0]) for client in clients] == list(range(60))
    wait_for(lambda: len(os.listdir(f"/proc/{supervisor}/fd")) <= before + 1)
    wait_for(lambda: sandlock.listed()[box]["processes"] == 0)


def test_the_docker_habit_is_told_about_tty(sandlock, box):
    sandlock("run", "-it", "--", "sh").refused("--tty")
    sandlock("run", "-it", "sh").refused("--tty")
    sandlock("exec", "-it", box, "sh").refused("--tty")
