"""The first release beside this one. SANDLOCK_RELEASED names its build."""

import os
import subprocess
from pathlib import Path

import pytest

from support import SANDLOCK, read_line, wait_for

RELEASED = Path(os.environ["SANDLOCK_RELEASED"]) / "bin"


@pytest.fixture(params=["old supervisor", "old client"])
def pair(request, sandlock):
    """The program that starts a sandbox, and the one that uses it."""
    old = sandlock.under("sh", "-c", 'shift; exec "$0" "$@"', RELEASED / "sandlock")
    return (old, sandlock) if request.param == "old supervisor" else (sandlock, old)


def test_a_sandbox_is_listed_entered_and_killed(pair, work):
    starter, user = pair
    starter.start("--name", "before", "-w", ".", "-e", "echo up; exec sleep 600")
    assert user.listed()["before"]["state"] == "running"
    assert user.inspect("before")["policy"]["fs_writable"] == [str(work)]
    assert user("exec", "before", "-e", "echo in; exit 3").returncode == 3
    assert user("exec", "before", "--tty", "--", "echo", "in").ok().stdout == "in\r\n"
    assert user("exec", "before", "-t", "0.1", "--", "sleep", "600").returncode == 124
    assert wait_for(lambda: user("logs", "before").ok().stdout) == "up\n"
    user("pause", "before").ok()
    assert user.listed()["before"]["state"] == "paused"
    user("resume", "before").ok()
    follower = user.popen("logs", "-f", "before")
    assert read_line(follower.stdout) == "up"
    user("kill", "before").ok()
    assert follower.wait() == 0 and user.listed() == {}


def test_a_terminal_is_attached_to(pair):
    starter, user = pair
    starter.start("--name", "shell", "--tty", "-e", "echo ready; read line; exit $line")
    client = user.popen("attach", "shell", stdin=subprocess.PIPE)
    client.communicate(b"7\n")
    assert client.returncode == 7
    assert user("wait", "shell").returncode == 7


def test_the_old_library_drives_the_new_supervisor():
    subprocess.run(
        [RELEASED / "client"], env=os.environ | {"SANDLOCK_PROGRAM": SANDLOCK}, check=True
    )


def test_the_new_library_enters_an_old_sandbox(sandlock, monkeypatch):
    monkeypatch.syspath_prepend(Path(SANDLOCK).parents[1] / "python")
    from sandlock import Sandbox

    monkeypatch.setenv("SANDLOCK_PROGRAM", str(RELEASED / "sandlock"))
    with Sandbox() as box:
        assert box.run(["echo", "in"]).stdout == b"in\n"
        assert box.run(["sleep", "600"], timeout=0.1).status == 124
