"""`sandlock check`, and protections that a kernel lacks."""

import os
import subprocess

from support import landlock_abi
from support.calls import DENIED, assert_all, bare, call, confined, connect, opened

NAMES = [
    *("fs-refer", "fs-truncate", "net-tcp"),
    *("fs-ioctl-dev", "signal-scope", "abstract-unix-socket-scope"),
]


def test_check_names_every_protection(sandlock):
    for result in (sandlock("check").ok(), sandlock("check", "--json").ok()):
        assert all(name in result.stdout for name in NAMES)


def test_check_follows_the_cap(sandlock):
    for cap, seen in [(None, landlock_abi()), (2, 2), (99, landlock_abi())]:
        assert sandlock.at_abi(cap)("check", "--json").json()["landlock_abi"] == seen


def test_a_missing_protection_is_refused_by_name_unless_waived(sandlock):
    old = sandlock.at_abi(1)
    old.run("--", "true").refused("fs-refer", "--allow-degraded")
    old.run("--allow-degraded", "net-tcp", "--", "true").refused("fs-refer")
    old.run("--allow-degraded", "fs-refer", "--", "true").ok()
    old.run("--disable", "fs-refer", "--", "true").ok()


def test_on_abi_1_only_renaming_differs(sandlock, serve, outside):
    probes = {
        "write": opened(outside / "secret", os.O_WRONLY),
        "truncate": call("truncate", outside / "secret", 0),
        "chmod": call("fchmodat", 0, outside / "secret", 0o600),
        "tcp": connect(serve().target),
        "unix": connect(serve(outside / "socket").target),
        "kill": call("kill", os.getpid(), 0),
    }
    flags = ["--allow-degraded", "fs-refer", "-r", outside]
    assert_all(confined(sandlock.at_abi(1), probes, *flags), DENIED)
    assert_all(bare(probes), "ok")


def test_nothing_runs_without_landlock(sandlock):
    waivers = [word for name in NAMES for word in ("--allow-degraded", name)]
    assert sandlock.at_abi(0).run(*waivers, "--", "echo", "ran").refused("Landlock").stdout == ""


def test_an_unreadable_cap_or_name_is_refused(sandlock):
    sandlock.at_abi("new").run("--", "true").refused("SANDLOCK_MAX_LANDLOCK_ABI")
    sandlock.run("--disable", "signal-scop", "--", "true").refused("signal-scope")


def test_disable_switches_off_and_allow_degraded_does_not(sandlock):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        probe = {"kill": call("kill", other.pid, 0)}
        assert_all(confined(sandlock, probe, "--allow-degraded", "signal-scope"), DENIED)
        assert_all(confined(sandlock, probe, "--disable", "signal-scope"), "ok")
