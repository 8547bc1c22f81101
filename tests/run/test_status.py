"""Exit statuses, the status line, and bad usage."""

import signal

import pytest

from support import PYTHON


def summary(result):
    return result.returncode, *(result.status[key] for key in ("reason", "exit_code", "signal"))


@pytest.mark.parametrize("code", [0, 1, 124, 125, 127, 130, 255])
def test_the_commands_own_status(sandlock, code):
    result = sandlock.sh(f"exit {code}")
    assert summary(result) == (code, "exited", code, -1)
    assert result.stderr == ""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_death_by_signal(sandlock, number):
    assert summary(sandlock.sh(f"kill -{int(number)} $$")) == (128 + number, "signaled", -1, number)


def test_sigint_is_answered_by_dying_of_it(sandlock):
    assert summary(sandlock.sh("kill -INT $$")) == (-signal.SIGINT, "signaled", -1, signal.SIGINT)


@pytest.mark.parametrize("program", ["no-such-program", "/no/such/program"])
def test_not_found(sandlock, program):
    result = sandlock.run("--", program, "hunter2")
    assert summary(result) == (127, "setup_failed", -1, -1)
    assert program in result.stderr and "hunter2" not in result.stderr


def test_cannot_execute(sandlock, work):
    (work / "plain").write_text("#!/bin/sh\n")
    for program in ("./plain", work):
        assert summary(sandlock.run("-r", ".", "--", program)) == (126, "setup_failed", -1, -1)


def test_a_failed_set_up_has_a_status_line(sandlock):
    assert summary(sandlock.run("-r", "missing", "--", "true")) == (125, "setup_failed", -1, -1)


def test_usage_covers_the_whole_tree(sandlock):
    burn = "import time; b = b'x' * (64 << 20)\nwhile time.process_time() < 0.15: pass"
    status = sandlock.sh(f'{PYTHON} -c "{burn}"; :').ok().status
    assert status["cpu_ms"] >= 140 and status["wall_ms"] >= 140
    assert 64 << 20 <= status["peak_memory_bytes"] < 256 << 20


@pytest.mark.parametrize(
    "arguments",
    [
        ["run"],
        ["run", "--"],
        ["run", "--", ""],
        ["run", "--nonsense", "--", "true"],
        ["run", "-r"],
        ["run", "-r", "", "--", "true"],
        ["run", "--env", "=x", "--", "true"],
        ["run", "--grace", "soon", "--", "true"],
        ["run", "--name", "../x", "--", "true"],
        ["nonsense"],
    ],
    ids=" ".join,
)
def test_bad_usage(sandlock, arguments):
    assert sandlock(*arguments).refused().stdout == ""


def test_an_unusable_status_fd_is_refused_before_the_run(sandlock, work):
    for fd in (99, -1, 0):
        with open("/dev/null") as read_only:
            result = sandlock(
                "run", "--status-fd", fd, "-w", ".", "-e", "touch ran", stdin=read_only
            )
        result.refused("--status-fd")
    assert not (work / "ran").exists()


def test_messages_escape_control_characters(sandlock):
    for arguments in (["-r", "\x1b[2J", "--", "true"], ["--", "\x1b[2J"], ["--\x1b[2J"]):
        message = sandlock.run(*arguments).stderr
        assert "[2J" in message and "\x1b" not in message
