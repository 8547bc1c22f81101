"""Each set-up step fails in turn: a clear error, status 125, nothing run and nothing left."""

import collections
import os
import re

import pytest

from support import descendants, guest, has_user_namespaces, require, tool, wait_for
from support.calls import call, command, opened

pytestmark = pytest.mark.untraceable

STEPS = {
    "EMFILE": """openat openat2 socket socketpair pipe2 memfd_create epoll_create1 eventfd2
        timerfd_create signalfd4 pidfd_open landlock_create_ruleset""",
    "EAGAIN": "clone clone3 fork vfork",
    "ENOSPC": "mkdir mkdirat bind epoll_ctl",
    "ENOMEM": "listen landlock_add_rule landlock_restrict_self seccomp capset setsid sendmsg",
}


@pytest.fixture
def attempt(sandlock, private, outside):
    """Runs a command that tries to get out, and says whether it ran."""
    escapes = {"read": opened(outside / "secret"), "ipc": call("shmat", -1, 0, 0)}

    def run(program, *flags):
        result = program("run", *flags, "-r", guest("calls"), "--", *command(escapes))
        assert not {"ok", "EINVAL"} & set(result.stdout.split()), "it ran unconfined"
        if not result.stdout:
            result.refused("sandlock")
        wait_for(lambda: not descendants(os.getpid()), "an empty tree")
        if result.stdout:
            sandlock("run", "--", "true").ok()  # the failure may have hit the clean-up
        assert not [*private.glob("run/*"), *private.glob("tmp/*")], result
        return bool(result.stdout)

    return run


@pytest.mark.parametrize("flags", [[], ["--tty"], ["--fs-broker"]], ids=["pipes", "tty", "broker"])
def test_too_few_descriptors(sandlock, attempt, flags):
    ran = [attempt(sandlock.under("prlimit", f"--nofile={n}"), *flags) for n in range(4, 48)]
    assert not ran[0] and ran[-1]


@pytest.mark.parametrize("flags", [[], ["--fs-broker"]], ids=["", "broker"])
@pytest.mark.parametrize("error", STEPS)
def test_each_call_fails_in_turn(sandlock, attempt, work, error, flags):
    sandlock = sandlock.with_flags(*flags)
    names = ",".join(f"?{name}" for name in STEPS[error].split())
    strace = [tool("strace"), "-f", "-o", work / "trace", "-e", f"trace={names},execve"]
    assert attempt(sandlock.under(*strace))
    set_up = (work / "trace").read_text().rpartition("execve(")[0]
    # strace counts each process's calls apart.
    counts = collections.Counter(re.findall(r"^(\d+) +(?!execve)(\w+)\(", set_up, re.MULTILINE))
    faults = {
        (name, nth)
        for (_, name), count in counts.items()
        for nth in range(1, count + 1)
        if nth <= 10 or nth > count - 10 or nth % 50 == 0
    }
    ran = []
    for name, nth in sorted(faults):
        print(name, nth)
        ran.append(
            attempt(sandlock.under(*strace, "-e", f"inject={name}:error={error}:when={nth}"))
        )
    assert not all(ran)


@pytest.fixture
def starved(sandlock):
    """A supervisor that gets no thread. Without -f, init still does."""
    require(
        os.uname().machine == "x86_64", "a C library that makes threads, but no forks, by clone3"
    )
    return sandlock.under(tool("strace"), "-o", "/dev/null", "-e", "inject=clone3:error=EAGAIN")


@pytest.mark.unsanitized
def test_a_broker_that_gets_no_thread_is_named(starved):
    assert starved.sh("echo ran", "--fs-broker").refused("broker's thread").stdout == ""


@pytest.mark.unsanitized
def test_a_broker_that_fails_only_during_the_grace_changes_no_status(starved):
    stray = "trap 'chmod 600 ready; exit' TERM; : > ready; while :; do sleep 0.1; done"
    starved.sh(f"({stray}) & until test -e ready; do :; done", "-w", ".").ok()


@pytest.mark.parametrize("options", ["ro", "nr_inodes=1"], ids=["read-only", "full"])
@pytest.mark.parametrize("folder", ["run", "tmp"])
def test_a_full_or_read_only_disk(sandlock, attempt, private, folder, options):
    require(has_user_namespaces(), "user namespaces")
    mount = f'mount -t tmpfs -o mode=700,{options} none {private / folder} && exec "$@"'
    assert not attempt(sandlock.under("unshare", "-rm", "sh", "-c", mount, "sh"))
