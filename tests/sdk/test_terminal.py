"""Commands on a PTY of their own, and the host's terminal."""

import os
import shlex
import signal
import sys
import threading

import pytest

from sandlock import ExitReason, PolicyError, SandboxError
from sdk.helpers import TREE, gone, host_argv, read_until, sh, tree_pids
from support import process_stat, wait_for

BASH = ["bash", "--norc", "--noprofile", "-i"]


def read_all(terminal):
    return b"".join(iter(terminal.read, b""))


def test_a_shell_with_job_control(box):
    with box.terminal(BASH, rows=30, cols=100, env={"PS1": "in> "}) as shell:
        read_until(shell, b"in> ")
        wait_for(lambda: shell.foreground() == (shell.pid, True))
        assert shell.read(0) == b"" and shell.read(0.01) == b"" and not shell.eof
        shell.write("stty size\n")
        read_until(shell, b"(?s)30 100.*in> ")
        shell.resize(40, 120)
        shell.write(b"stty size\n")
        read_until(shell, b"(?s)40 120.*in> ")

        for interrupt in (lambda: shell.write(b"\x03"), lambda: shell.signal_foreground(2)):
            shell.write("sleep 600\n")
            wait_for(lambda: process_stat(shell.foreground().pgid).name == "sleep")
            assert shell.foreground().input_waiting is False
            interrupt()
            read_until(shell, b"in> ")
        shell.write("exit 4\n")
        assert shell.wait().exit_code == 4
        assert shell.foreground().pgid == 0
        with pytest.raises(SandboxError):
            shell.write("late\n")


def test_terminate_returns_when_every_process_is_gone(box):
    terminal = box.terminal(TREE)
    pids = tree_pids()
    assert terminal.terminate(0.05).reason is ExitReason.KILLED and gone(pids)
    assert read_all(terminal) == b"begun\r\n" and terminal.eof


def test_terminate_also_ends_what_an_exited_command_left(box):
    terminal = box.terminal(sh("trap '' HUP; setsid sleep 600 >/dev/null 2>&1 & echo $! >pids"))
    assert terminal.wait().success
    terminal.terminate(0)
    assert gone(tree_pids())


def test_wait_keeps_the_output(box):
    terminal = box.terminal(sh("head -c 3000000 /dev/zero; echo end"))
    assert terminal.wait().success
    assert read_all(terminal) == bytes(3000000) + b"end\r\n"

    terminal = box.terminal(sh("head -c 3000000 /dev/zero"), capture_limit=1000)
    assert terminal.wait().truncated and len(read_all(terminal)) < 3000000


def test_one_thread_reads_while_another_waits(box):
    terminal = box.terminal(["seq", "100000"])
    waiter = threading.Thread(target=terminal.wait)
    waiter.start()
    assert read_all(terminal).split() == [b"%d" % n for n in range(1, 100001)]
    waiter.join()


def test_a_long_write_does_not_deadlock_on_its_echo(box):
    data = b"0123456789abcdef" * 131072
    with box.terminal(sh(f"stty raw -echo; echo ready; head -c {len(data)}")) as terminal:
        read_until(terminal, b"ready\n")
        terminal.write(data)
        assert read_all(terminal) == data


def test_a_missing_program_or_a_bad_size(box):
    terminal = box.terminal(["no-such-program"])
    assert terminal.read() == b"" and terminal.eof and terminal.wait().exit_code == 127
    for rows in (0, -1, 1 << 40):
        with pytest.raises(PolicyError):
            box.terminal(["true"], rows=rows)


@pytest.fixture(params=["fresh", "lasting"])
def repl(request, terminal):
    """A Python REPL as a job of a shell, with a Sandbox `sb`."""
    shell = terminal(env={"PYTHON_BASIC_REPL": "1", "TERM": "dumb"})
    shell.line("stty tostop; " + shlex.join([sys.executable, "-q"]))
    shell.expect(">>> ")

    def enter(line):
        shell.line(line)
        shell.expect(">>> ")
        assert "Traceback" not in shell.before and shell.foreground() == shell.python
        return shell.before

    shell.enter, shell.python = enter, shell.foreground()
    enter("from sandlock import *; sb = Sandbox(grace=0.1)")
    if request.param == "lasting":
        enter("sb.__enter__()")
    yield shell
    shell.send("\x04")
    assert "Stopped" not in shell.prompt()


def test_a_captured_command_never_touches_the_terminal(repl):
    modes = repl.modes()
    assert "success=True" in repl.enter("sb.run(['true'])")
    assert "exit_code=127" in repl.enter("sb.run(['no-such-program'])")
    assert "TIMEOUT" in repl.enter("sb.run(['sleep', '600'], timeout=0.05)")
    assert "success=False" in repl.enter("sb.run(['sh', '-c', 'stty raw </dev/tty'])")
    repl.enter("p = sb.spawn(['bash', '--norc', '-ic', 'sleep 600'])")
    assert "True" in repl.enter("p.is_running")
    repl.enter("p.kill(); p = sb.popen(['sleep', '600'], stdout=StdioMode.PIPED)")
    repl.enter("del p")
    assert repl.modes() == modes


def test_ctrl_c_reaches_the_host_and_ends_a_captured_run(repl, sandlock):
    def sleeper():
        pids = (
            pid
            for name in sandlock.listed()
            for group in sandlock.inspect(name)["process_groups"]
            for pid in group["pids"]
        )
        return [pid for pid in pids if (stat := process_stat(pid)) and stat.name == "sleep"]

    repl.line("sb.run(['sleep', '600'])")
    pids = wait_for(sleeper)
    repl.send("\x03")
    repl.expect("KeyboardInterrupt")
    assert gone(pids)
    repl.expect(">>> ")
    assert "success=True" in repl.enter("sb.run(['true'])")


def test_inherited_streams_take_the_foreground_and_give_it_back(repl):
    repl.line("print('status', sb.run_interactive(['cat']))")
    repl.wait_foreground("cat")
    repl.line("typed")
    repl.expect(r"typed\r\n.*typed\r\n")
    repl.send("\x03")
    repl.expect(r"(?s)status 130.*>>> ")
    assert "127" in repl.enter("sb.run_interactive(['no-such-program'])")

    modes = repl.modes()
    assert "137" in repl.enter("sb.run_interactive(['sh', '-c', 'stty raw; kill -9 $$'])")
    assert repl.modes() == modes
    held = "p = sb.popen(['sleep', '600']); ours = os.tcgetpgrp(0) == p.pid"
    for release in ("del p", "p.wait(0.01)", "p.kill()"):
        assert "held True" in repl.enter(f"import os; {held}; {release}; print('held', ours)")


def test_ctrl_z_stops_the_host_with_its_command(terminal):
    shell = terminal()
    shell.line(shlex.join(host_argv("print('status', Sandbox().run_interactive(['cat']))")))
    shell.wait_foreground("cat")
    shell.send("\x1a")
    shell.expect("Stopped")
    shell.prompt()
    shell.line("fg")
    os.kill(shell.wait_foreground("cat"), signal.SIGTERM)
    shell.expect("status 143")


def test_foreground_does_not_wait_for_a_termination(box, work):
    script = "trap ': >asked' TERM; echo up; while :; do read line && exit; done"
    with box.terminal(sh(script)) as shell:
        read_until(shell, b"up")
        ending = threading.Thread(target=shell.terminate, args=[600])
        ending.start()
        wait_for((work / "asked").exists)
        assert shell.foreground().pgid in (0, shell.pid) and ending.is_alive()
        shell.write("\n")
        ending.join()
