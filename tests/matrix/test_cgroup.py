"""Limits by a delegated cgroup. These change the machine's cgroups, so they run only in a guest."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import PYTHON, SANDLOCK, read_line, wait_for

ROOT = Path("/sys/fs/cgroup")
USER = 54321
HOG = """
held = []
for count in range(300): held.append(b"x" * (1 << 20)); print(count, flush=True)
"""


class Session:
    """As systemd lays one out: TOP/app.slice/terminal.scope, in which commands start."""

    def __init__(self, name, owner, user):
        self.top, self.user = ROOT / name, user
        self.slice = self.top / "app.slice"
        self.scope = self.slice / "terminal.scope"
        self.scope.mkdir(parents=True)
        for folder in (ROOT, self.top, self.slice):
            (folder / "cgroup.subtree_control").write_text("+memory +pids +cpu")
        subprocess.run(["chown", "-R", str(owner), self.top], check=True)

    def popen(self, *arguments):
        become = ["setpriv", f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"]
        enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', self.scope]
        command = [*enter, *become, SANDLOCK, *map(str, arguments)]
        variables = {"PATH": os.environ["PATH"], "SANDLOCK_RUNTIME_DIR": f"/tmp/{self.top.name}"}
        return subprocess.Popen(command, env=variables, cwd="/", stdout=subprocess.PIPE, text=True)

    def __call__(self, *arguments):
        return self.popen(*arguments).communicate()[0]

    def status(self, *arguments, code):
        lines = self(*arguments, "--status-fd=1", "--", PYTHON, "-Sc", code).splitlines()
        return json.loads(lines[-1]) | {"lines": len(lines) - 1}

    @property
    def way(self):
        return json.loads(self("check", "--json"))["limits_by"]

    @property
    def sandboxes(self):
        return list(self.slice.glob("sandlock-*"))


@pytest.fixture
def sessions(request):
    assert os.environ.get("SANDLOCK_TEST_GUEST")
    return lambda owner=USER, user=USER: Session(request.node.name, owner, user)


def test_the_kernel_ends_the_greedy_command_with_no_overshoot(sessions):
    session = sessions()
    session("start", "--name=a", "-m64M", "-P50", "--", "sleep", "600")
    assert session.way == json.loads(session("inspect", "a"))["limits_by"] == "cgroup"
    (folder,) = session.sandboxes
    for _ in range(2):
        status = session.status("exec", "a", code=HOG)
        assert status["reason"] == "memory" and 30 < status["lines"] < 64
    assert int((folder / "memory.peak").read_text()) <= 65 << 20
    assert session("exec", "a", "--", "echo", "alive") == "alive\n"
    assert json.loads(session("inspect", "a"))["state"] == "running"
    session("kill", "a")
    wait_for(lambda: not session.sandboxes)
    assert session.status("run", "-m64M", code=HOG)["reason"] == "memory"
    assert session.status("run", "-m400M", code=HOG)["reason"] == "exited"


def test_it_throttles_without_stopping_anything(sessions):
    code = """import signal, sys, time
signal.signal(signal.SIGCONT, lambda *_: sys.exit(1))
while time.process_time() < 1: pass"""
    status = sessions().status("run", "--cpu=20", code=code)
    assert status["status"] == 0 and status["wall_ms"] > 4000


def test_it_refuses_threads_past_the_bound(sessions):
    code = """import _thread, time
_thread.stack_size(64 << 10)
try:
    for count in range(1500): _thread.start_new_thread(time.sleep, (600,)); print(flush=True)
except RuntimeError: time.sleep(600)"""
    status = sessions().status("run", "-P1", code=code)
    assert status["reason"] == "processes" and status["lines"] <= 1040


def test_what_a_killed_supervisor_left_is_swept(sessions):
    session = sessions()
    process = session.popen("run", "-m64M", "-e", "echo; exec sleep 600")
    read_line(process.stdout)
    (folder,) = session.sandboxes
    process.send_signal(signal.SIGKILL)
    process.communicate()
    wait_for(lambda: "populated 0" in (folder / "cgroup.events").read_text())
    session("run", "-m64M", "--", "true")
    assert not session.sandboxes


@pytest.mark.parametrize("user", [0, USER])
def test_a_subtree_that_was_not_delegated_is_left_alone(sessions, user):
    session = sessions(owner=0, user=user)
    assert session.way == "polling"
    assert (
        session.status("run", "-m64M", code=HOG + "import time; time.sleep(60)")["reason"]
        == "memory"
    )
    os.setxattr(session.top, "user.delegate", b"1")
    assert session.way == ("cgroup" if user == 0 else "polling")


def test_it_escapes_no_limit_of_the_callers(sessions):
    session = sessions()
    (session.scope / "memory.max").write_text("1G")
    assert session.way == "polling"


@pytest.mark.parametrize(
    ("grant", "way"),
    [
        (["-w", "/sys"], "polling"),
        (["--fs-mount", f"/mnt:{ROOT}"], "polling"),
        (["--fs-mount", f"/mnt:{ROOT}:ro"], "cgroup"),
    ],
    ids=["grant", "mount", "read-only"],
)
def test_one_that_may_write_cgroups_is_polled(sessions, grant, way):
    session = sessions()
    session("start", "--name=a", "-m64M", *grant)
    assert json.loads(session("inspect", "a"))["limits_by"] == way
    session("kill", "a")


@pytest.mark.parametrize(("limit", "is_granted"), [([], True), (["-m64M"], False)])
def test_a_limited_one_is_not_given_cgroups_later(sessions, limit, is_granted):
    session = sessions()
    session("start", "--name=a", "--adjustable", *limit)
    assert (session.popen("allow", "a", "-w", session.slice).wait() == 0) == is_granted
    assert session("exec", "a", "--", "echo", "alive") == "alive\n"
    session("kill", "a")
