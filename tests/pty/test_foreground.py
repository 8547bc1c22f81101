"""Who holds the caller's terminal, and when."""

import os
import signal

import pytest

from support import (
    PYTHON,
    SANDLOCK,
    has_user_namespaces,
    process_stat,
    require,
    tool,
    wait_for,
    wait_running,
)

# Prints the process's group, session, terminal and that terminal's foreground group.
WHERE = "cut -d' ' -f5-8 /proc/self/stat"
PLACE = r"(\d+) (\d+) (\d+) (-?\d+)\r"


def place(terminal):
    return tuple(map(int, terminal.expect(PLACE).groups()))


def script(terminal, body):
    """A script without job control, which reads from the terminal after `body`."""
    return terminal("sh", "-c", f'{body}; echo "status $?"; read line; echo "got $line"')


def assert_script_can_read(session, status=None):
    seen = int(session.expect(r"status (\d+)")[1])
    assert status is None or seen == status
    assert session.foreground() == session.pid
    session.line("text")
    session.expect("got text")
    assert session.wait() == 0


@pytest.mark.parametrize("flag", ["-i", ""])
def test_with_every_stream_inherited_it_takes_the_foreground(terminal, flag):
    shell = terminal()
    shell.line(f"sandlock run {flag} -- {WHERE}")
    group, session, _, foreground = place(shell)
    assert (session, foreground) == (shell.pid, group)


@pytest.mark.parametrize("redirection", ["</dev/null", "2>/dev/null", "| cat"])
def test_otherwise_it_gets_a_fresh_session_without_a_terminal(terminal, redirection):
    shell = terminal()
    shell.line(f"sandlock run -- {WHERE} {redirection}")
    _, session, tty, _ = place(shell)
    assert session != shell.pid and tty == 0
    shell.prompt()
    opening = "sandlock run -e '(: </dev/tty) && echo opened'"
    assert "opened" not in shell.run(f"{opening} {redirection}")
    assert "opened" in shell.run(opening)


def test_a_redirected_run_leaves_the_foreground_alone(terminal):
    session = terminal("sh", "-c", "sandlock run -- sleep 300 </dev/null; :")
    wait_running("sleep")
    assert session.foreground() == session.pid
    session.send("\x03")
    assert session.wait() == -signal.SIGINT


def test_a_pager_after_it_owns_the_terminal(terminal):
    shell = terminal()
    shell.line("sandlock run -- seq 500 | less")
    shell.expect_screen("23")
    shell.send("G")
    shell.expect_screen("499")
    shell.send("q")
    shell.prompt()
    assert shell.status() == 0


def test_interactive_without_a_terminal_still_runs(sandlock):
    assert sandlock.run("-i", "--", "cat", input="text").ok().stdout == "text"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("-- true", 0),
        ("-- false", 1),
        ("-- no-such-program", 127),
        ("-r missing -- true", 125),
        ("-e 'kill -KILL $$'", 137),
        ("-t 200ms -- sleep 300", 124),
        ("-e 'kill -KILL $PPID; sleep 300'", None),
        ("-t 500ms --grace 0 -- bash --norc -ic 'sleep 300; :'", 124),
    ],
)
def test_a_script_gets_the_terminal_back(terminal, arguments, status):
    assert_script_can_read(script(terminal, f"sandlock run -i {arguments}"), status)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("-- true", 0),
        ("--max-cpu-time 1m -- true", 0),
        ("--grace 1ms -e 'sleep 300 & exit 3'", 3),
        ("-t 200ms -- sleep 300", 124),
    ],
)
def test_the_witness_does_not_hold_a_pid_namespace_open(terminal, arguments, status):
    require(has_user_namespaces(), "user namespaces")
    assert_script_can_read(script(terminal, f"sandlock run --isolate {arguments}"), status)


def test_nor_when_init_is_killed(terminal):
    require(has_user_namespaces(), "user namespaces")
    session = script(terminal, "sandlock run --isolate -- cat")
    os.kill(process_stat(session.wait_foreground("cat")).ppid, signal.SIGKILL)
    assert_script_can_read(session)


@pytest.mark.untraceable
def test_ctrl_z_before_the_exec_does_not_hang_the_terminal(terminal):
    shell = terminal()
    ctrl_z = f"{tool('strace')} -fo /dev/null -e inject=chdir:signal=TSTP"
    assert "42" in shell.run(f"{ctrl_z} sandlock run -i -- expr 6 '*' 7")


def test_the_terminal_comes_back_when_the_supervisor_is_killed(sandlock, terminal):
    session = terminal("sh", "-c", "sandlock run -i -- cat; sleep 300")
    session.wait_foreground("cat")
    (entry,) = sandlock.listed().values()
    os.kill(entry["supervisor_pid"], signal.SIGKILL)
    wait_for(lambda: session.foreground() == session.pid, "the terminal to come back")
    sandlock.run("--", "true").ok()


def test_in_the_background_it_takes_nothing_until_fg(terminal):
    shell = terminal()
    shell.line("set -b; sandlock run -i -e 'read line; echo \"got $line\"' &")
    shell.expect("Stopped")
    assert shell.foreground() == shell.pid
    shell.line("fg")
    shell.wait_foreground("sh")
    shell.line("text")
    shell.expect("got text")


def test_fg_of_a_running_background_job_hands_the_terminal_over(terminal, work):
    os.mkfifo(work / "go")
    shell = terminal()
    shell.line("sandlock run -i -r . -e 'echo up$?; cat go; read line; echo \"got $line\"' &")
    shell.expect("up0")
    assert shell.foreground() == shell.pid
    shell.line("fg")
    wait_for(lambda: shell.foreground() != shell.pid)
    (work / "go").write_text("")
    shell.line("text")
    shell.expect("got text")


def test_a_job_that_ends_in_the_background_takes_nothing_back(sandlock, terminal):
    shell = terminal()
    shell.line("sandlock run -i --name job -- sleep 300")
    sleeper = shell.wait_foreground("sleep")
    supervisor = sandlock.listed()["job"]["supervisor_pid"]
    shell.send("\x1a")
    shell.prompt()
    shell.run("bg")
    wait_for(lambda: process_stat(sleeper).state != "T")
    shell.line("cat")
    holder = shell.wait_foreground("cat")
    os.kill(sleeper, signal.SIGTERM)
    wait_for(lambda: process_stat(supervisor) is None, "the job to end")
    assert shell.foreground() == holder


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "time.sleep(300)"])
def test_modes_are_restored_when_it_dies_in_raw_mode(terminal, end):
    code = f"import os, time, tty; tty.setraw(0); print('raw', flush=True); {end}"
    session = script(terminal, f'sandlock run -t 1 -- {PYTHON} -Sc "{code}"')
    session.expect("raw\n")
    session.expect("status")
    assert session.modes() == session.initial_modes


@pytest.mark.parametrize("body", ["true", "exit 3", "kill -TERM $$", "sleep 300 & :"])
def test_we_write_nothing_of_our_own(terminal, body):
    session = terminal(SANDLOCK, "run", "-i", "-e", f"printf x; {body}")
    session.wait()
    assert session.output == b"x"


def test_the_terminal_can_be_reopened(terminal):
    session = terminal(
        SANDLOCK, "run", "-e", "echo a >/dev/stdout; stty size </dev/tty >/dev/stderr"
    )
    assert (session.wait(), session.output) == (0, b"a\r\n24 80\r\n")
