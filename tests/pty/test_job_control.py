"""Keys, resizes and hang-ups. Most cases also run bare, which shows what is expected."""

import os

import pytest

from support import (
    PYTHON,
    descendants,
    process_stat,
    wait_for,
    wait_for_file,
    wait_gone,
    wait_running,
)

CTRL_C, CTRL_Z = "\x03", "\x1a"
INNER = "env PS1='inner> ' bash --norc --noediting"


@pytest.fixture(params=["", "sandlock run -i -w . --"], ids=["bare", "confined"])
def run(request):
    return request.param


def wait_state(pid, stopped):
    wait_for(lambda: (process_stat(pid).state == "T") == stopped, f"stopped={stopped}")


def test_ctrl_c_ends_the_command_and_the_rest_of_the_line(terminal, run):
    shell = terminal()
    shell.line(f"{run} sleep 300; echo went$?on")
    shell.wait_foreground("sleep")
    shell.send(CTRL_C)
    assert "went130on" not in shell.prompt()
    assert shell.status() == 130


def test_ctrl_c_ends_a_script_that_loops_over_runs(terminal, run):
    session = terminal("bash", "-c", f"for _ in 1 2; do {run} sleep 300; done")
    wait_running("sleep")
    session.send(CTRL_C)
    assert session.wait() == -2


def test_ctrl_c_arrives_once(terminal, run, work):
    (work / "count.py").write_text("""
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, wanted := {signal.SIGINT, signal.SIGWINCH})
print("ready")
while signal.sigwait(wanted) == signal.SIGINT:
    print("interrupted")
""")
    shell = terminal()
    shell.line(f"{run} {PYTHON} count.py")
    shell.expect("ready")
    shell.send(CTRL_C)
    shell.expect("interrupted")
    shell.resize(30, 90)
    assert "interrupted" not in shell.prompt()
    assert shell.status() == 0


def test_ctrl_z_then_fg(terminal, run):
    shell = terminal()
    shell.line(f"{run} tr a-z A-Z")
    pid = shell.wait_foreground("tr")
    for word in ("one", "two", "three"):
        shell.send(CTRL_Z)
        assert "Stopped" in shell.prompt()
        assert shell.status() == 148
        wait_state(pid, stopped=True)
        shell.line("fg")
        shell.wait_foreground("tr")
        shell.line(word)
        shell.expect(word.upper())
    shell.send("\x04")
    shell.prompt()
    assert shell.status() == 0


def test_ctrl_z_then_bg_then_fg(terminal, run):
    shell = terminal()
    shell.line(f"{run} sleep 300")
    pid = shell.wait_foreground("sleep")
    shell.send(CTRL_Z)
    shell.prompt()
    shell.run("bg")
    wait_state(pid, stopped=False)
    assert shell.foreground() == shell.pid
    assert "Running" in shell.run("jobs")
    shell.line("fg")
    wait_for(lambda: shell.foreground() != shell.pid)
    shell.send(CTRL_C)
    shell.prompt()
    assert shell.status() == 130


def test_ctrl_z_stops_the_script_around_it(terminal, run):
    shell = terminal()
    shell.line(f"sh -c \"{run} sh -c 'echo up\\$?; exec tr a-z A-Z'; echo after\\$?\"")
    shell.expect("up0")
    pid = wait_running("tr")
    shell.send(CTRL_Z)
    assert "Stopped" in shell.prompt()
    wait_state(pid, stopped=True)  # the shell knows only of the script
    shell.line("fg")
    wait_state(pid, stopped=False)
    shell.send("word\r\x04")
    shell.expect("WORD")
    shell.expect("after0")


def test_a_stopped_job_can_be_killed(terminal, run):
    shell = terminal()
    shell.line(f"{run} sleep 300")
    pid = shell.wait_foreground("sleep")
    shell.send(CTRL_Z)
    shell.prompt()
    shell.run("kill %1")
    wait_gone(pid)
    wait_for(lambda: not descendants(shell.pid))


def test_an_inner_shell_controls_its_own_jobs(terminal, run):
    shell = terminal()
    shell.line(f"{run} {INNER}")
    shell.expect(r"\ninner> ")
    assert "job control" not in shell.before
    shell.line("sleep 300")
    pid = shell.wait_foreground("sleep")
    shell.send(CTRL_Z)
    shell.expect("(?s)Stopped.*inner> ")
    shell.line("bg")
    wait_state(pid, stopped=False)
    shell.line("fg")
    shell.wait_foreground("sleep")
    shell.send(CTRL_C)
    wait_gone(pid)
    shell.line("exit 5")
    shell.prompt()
    assert shell.status() == 5


def test_an_inner_shell_can_suspend_itself(terminal, run):
    shell = terminal()
    shell.line(f"{run} {INNER}")
    shell.expect(r"\ninner> ")
    shell.line("suspend")
    assert "Stopped" in shell.prompt()
    shell.line("fg")
    shell.expect(r"\ninner> ")
    shell.line("exit 5")
    shell.prompt()
    assert shell.status() == 5


def test_vim_is_suspended_and_resumed(terminal, run, work):
    shell = terminal()
    shell.line(f"{run} vim -u NONE -i NONE -n note")
    shell.expect_screen("[New")
    shell.send(CTRL_Z)
    assert "Stopped" in shell.prompt()
    shell.line("fg")
    wait_for(lambda: shell.read() and shell.is_raw(), "vim to take the terminal")
    shell.send("ihello\x1b:wq\r")
    shell.prompt()
    assert (work / "note").read_text() == "hello\n"


def test_resize(terminal, run):
    shell = terminal()
    shell.line(
        f"{run} sh -c 'trap \"stty size; kill \\$!\" WINCH; (echo up$?; exec sleep 300) & wait'"
    )
    shell.expect("up0")
    shell.resize(41, 133)
    shell.expect("41 133")


def test_hang_up_reaches_the_command(terminal, run, work):
    shell = terminal()
    shell.line(f"{run} sh -c 'trap \"echo hup > said\" HUP; (echo up$?; exec sleep 300) & wait'")
    shell.expect("up0")
    shell.hang_up()
    assert wait_for_file(work / "said") == "hup\n"
    wait_for(lambda: not descendants(os.getpid()), "an empty tree")


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
def test_hang_up_ends_an_inner_shell_and_its_jobs(terminal, stopped):
    # Not bare: a bash that reads the end of its input before its SIGHUP leaves its jobs running.
    shell = terminal()
    shell.line(f"sandlock run -i -w . -- {INNER}")
    shell.expect(r"\ninner> ")
    shell.line("sleep 300 &")
    wait_running("sleep")
    shell.line("suspend" if stopped else "cat")
    shell.prompt() if stopped else shell.wait_foreground("cat")
    shell.hang_up()
    wait_for(lambda: not descendants(os.getpid()), "an empty tree")
