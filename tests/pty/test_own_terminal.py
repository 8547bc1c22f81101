"""--tty on run, start and exec, and what inspect and signal know of that terminal."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import PYTHON, SANDLOCK, process_stat, tool, wait_for, wait_gone


@pytest.fixture(params=["run", "exec"])
def launch(request, sandlock):
    return ["run"] if request.param == "run" else ["exec", sandlock.start()]


def test_it_gets_a_pty_of_our_size_and_our_resizes(terminal, launch):
    script = "trap 'stty size; exit 4' WINCH; tty; stty size </dev/tty; sleep 300 & wait"
    session = terminal(SANDLOCK, *launch, "--tty", "--", "sh", "-c", script, rows=31, cols=101)
    assert session.expect(r"/dev/pts/\d+")[0] != session.name
    session.expect("31 101")
    session.resize(40, 120)
    session.expect("40 120")
    assert session.wait() == 4
    assert session.modes() == session.initial_modes


def test_without_the_flag_none_is_allocated(terminal, launch):
    session = terminal(SANDLOCK, *launch, "--", "tty")
    session.expect(f"{session.name}\r\n|not a tty")


def test_it_gets_one_even_if_we_have_none(sandlock, launch):
    script = "test -t 0 -a -t 1 -a -t 2 && read line && echo got $line >/dev/stderr"
    result = sandlock(*launch, "--tty", "--", "sh", "-c", script, input="text\n").ok()
    assert result.stdout.endswith("got text\r\n") and result.stderr == ""


def test_the_end_of_piped_input_reaches_the_command(sandlock, launch):
    result = sandlock(*launch, "--tty", "--", "tr", "a-z", "A-Z", input="one\ntwo").ok()
    assert "ONE" in result.stdout and "TWO" in result.stdout


def test_output_is_whole_however_fast_it_exits(sandlock, launch):
    def once(_):
        command = [SANDLOCK, *launch, "--tty", "--", "echo", "done"]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL)

    # Many at once in one sandbox also make its descriptors come and go.
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(once, range(150 if launch == ["run"] else 1000))) == {b"done\r\n"}


def test_bulk_output_is_whole(sandlock, launch):
    expected = b"".join(b"%d\r\n" % number for number in range(1, 300_001))
    assert sandlock(*launch, "--tty", "--", "seq", 300_000).raw_stdout == expected


def test_a_descendant_that_holds_the_pty_does_not_hang_us(sandlock, launch):
    script = "trap '' HUP; sleep 300 & echo done"
    assert sandlock(*launch, "--tty", "--", "sh", "-c", script).ok().stdout == "done\r\n"


def foreground(sandlock, name):
    return sandlock.inspect(name)["foreground"]


@pytest.mark.parametrize(
    "command",
    [
        ["cat"],
        ["bash", "--norc"],
        ["sh", "-c", "cat | cat"],
        ["vim", "-u", "NONE", "-i", "NONE", "-n"],
        ["less", "/etc/passwd"],
        ["node"],
        [PYTHON],
        [PYTHON, "-c", "import getpass; getpass.getpass()"],
        [PYTHON, "-c", "import select; p = select.poll(); p.register(0, 1); p.poll()"],
        [PYTHON, "-c", "import threading; threading.Thread(target=input).start()"],
    ],
    ids=lambda command: command[-1][-24:],
)
def test_input_waiting_is_true_when_blocked_on_the_terminal(sandlock, command):
    name = sandlock.start("--tty", "--", tool(command[0]), *command[1:])
    wait_for(lambda: foreground(sandlock, name)["input_waiting"] is True)
    entry = sandlock.listed()[name]
    assert entry["tty"] is True and foreground(sandlock, name)["pgid"] == entry["pid"]


@pytest.mark.parametrize(
    "wait",
    [
        "time.sleep(300)",
        "os.read(os.pipe()[0], 1)",
        "select.select([os.pipe()[0]], [], [])",
        "select.epoll().poll()",
    ],
)
def test_input_waiting_is_false_when_blocked_on_anything_else(sandlock, wait):
    code = f"import os, select, time; print('up'); {wait}"
    name = sandlock.start("--tty", "--", PYTHON, "-Sc", code)
    pid = sandlock.listed()[name]["pid"]
    wait_for(lambda: "up" in sandlock("logs", name).stdout and process_stat(pid).state == "S")
    assert foreground(sandlock, name) == {"pgid": pid, "input_waiting": False}


def test_signal_foreground_reaches_the_job_and_spares_the_shell(sandlock, terminal):
    name = sandlock.start("--tty", "--env", "PS1=inner> ", "--", "bash", "--norc")
    shell = sandlock.listed()[name]["pid"]
    client = terminal(SANDLOCK, "attach", name)
    client.expect("inner>")
    client.line("sh -c 'echo up$?; exec sleep 300'")
    client.expect("up0")
    job = foreground(sandlock, name)["pgid"]
    assert job != shell
    sandlock("signal", name, "KILL", "--foreground").ok()
    wait_gone(job)
    client.expect("inner>")
    sandlock("signal", name, "KILL", "--foreground").refused("kill")
    assert foreground(sandlock, name)["pgid"] == shell


def test_a_command_that_stops_itself_does_not_lock_the_terminal(terminal, launch):
    session = terminal(SANDLOCK, *launch, "--tty", "--", "sh", "-c", "kill -STOP $$; exit 4")
    assert session.wait() == 4


def test_a_hang_up_ends_a_paused_command(sandlock, terminal):
    session = terminal(SANDLOCK, "run", "--name", "box", "--tty", "-e", "echo up$?; exec cat")
    session.expect("up0")
    pid = sandlock.listed()["box"]["pid"]
    sandlock("pause", "box").ok()
    sandlock.inspect("box")
    assert process_stat(pid).state == "T"
    session.hang_up()
    wait_gone(pid)


@pytest.mark.parametrize("target", [[], ["--foreground"], ["--all"]], ids=str)
def test_a_stop_that_was_asked_for_stands(sandlock, target):
    name = sandlock.start("--tty", "--", "cat")
    pid = sandlock.listed()[name]["pid"]
    sandlock("signal", name, "STOP", *target).ok()
    wait_for(lambda: process_stat(pid).state == "T")
    sandlock("exec", name, "--", "true").ok()  # by now init has reported the stop
    assert process_stat(pid).state == "T"
