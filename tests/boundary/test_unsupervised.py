"""--no-supervisor, and sandlock inside sandlock."""

import os
import subprocess

import pytest

from support import SANDLOCK, guest
from support.calls import AT_FDCWD, DENIED, REFUSED, assert_all, call, confined, connect, opened
from support.host import landlock_abi, unsupervised

pytestmark = pytest.mark.untraceable


def test_it_execs_in_place(sandlock):
    process = sandlock.popen("run", *unsupervised(), "-e", "echo $$; exit 3")
    assert int(process.communicate(timeout=30)[0]) == process.pid
    assert process.returncode == 3
    assert sandlock("run", *unsupervised(), "--", "missing").returncode == 127


def test_it_applies_the_kernels_part(anywhere, serve, outside, work):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        probes = {
            "read": opened(outside / "secret"),
            "tcp": connect(serve().target),
            "ptrace": call("ptrace", 2, 0, 0, 0),
        }
        if landlock_abi() >= 6:
            probes["kill"] = call("kill", other.pid, 0)
        assert_all(confined(anywhere, probes, *unsupervised()), REFUSED)
    granted = {
        "create": opened(work / "new", os.O_CREAT | os.O_WRONLY),
        "chmod": call("fchmodat", AT_FDCWD, work / "new", 0o600),
    }
    assert_all(confined(anywhere, granted, *unsupervised(), "-w", work), "ok")


def test_on_an_old_kernel_it_refuses_or_still_holds(sandlock, abi, serve):
    old, server = sandlock.at_abi(abi), serve()
    attempt = old("run", "--no-supervisor", "--", "true")
    if attempt.returncode:
        attempt.refused("--allow-degraded")
    else:
        assert_all(confined(old, {"tcp": connect(server.target)}, "--no-supervisor"), REFUSED)


def test_it_says_what_it_gives_up(sandlock):
    assert "outside files" in sandlock("run", *unsupervised(), "--", "true").ok().stderr
    assert sandlock("run", *unsupervised(), "--quiet", "--", "true").ok().stderr == ""


@pytest.mark.parametrize(
    "flags",
    [
        "--timeout 5",
        "--max-memory 1G",
        "--max-processes 9",
        "--net-allow 127.0.0.1:1",
        "--net-local",
        "--name one",
        "--tty",
        "--explain",
        "--status-fd 1",
    ],
)
def test_it_refuses_what_needs_a_supervisor(sandlock, flags):
    result = sandlock("run", "--no-supervisor", *flags.split(), "--", "echo", "ran")
    assert "ran" not in result.refused(flags.split()[0]).stdout.split()


def test_a_nested_run_refuses_with_the_reason(sandlock):
    result = sandlock.run("--", SANDLOCK, "run", "--", "echo", "ran")
    assert result.refused("--no-supervisor").stdout == ""


def test_a_nested_unsupervised_run_only_narrows(sandlock, work, outside):
    (work / "mine").touch()
    probes = {"outside": opened(outside / "secret"), "mine": opened(work / "mine")}
    outer = sandlock.under(SANDLOCK, "run", "-r", work, "-r", guest("calls"), "--")
    assert_all(confined(outer, probes, *unsupervised(), "-r", outside), DENIED)
    assert confined(outer, probes, *unsupervised(), "-r", work)["mine"] == "ok"


def test_a_supervised_run_inside_an_unsupervised_one_gives_the_true_reason(sandlock):
    result = sandlock("run", "-q", *unsupervised(), "--", SANDLOCK, "run", "--", "true")
    assert "listener" not in result.refused("inside an unsupervised", "--no-supervisor").stderr
