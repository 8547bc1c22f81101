"""The seccomp allowlist, and privileges."""

import os
import termios

import pytest

from support import PYTHON, SANDLOCK, require
from support.calls import (
    DENIED,
    REFUSED,
    X86,
    assert_all,
    bare,
    call,
    command,
    confined,
    opened,
    verdicts,
)
from support.host import unsupervised

NEWUSER = 0x10000000
# Each is harmless if it gets through: its arguments are wrong, or it touches only the caller.
REACHABLE = {
    "unshare": call("unshare", NEWUSER | 1),
    "clone": call("clone", NEWUSER | 0x200, 0, 0, 0, 0),
    "clone3": call("clone3", 0, 0),
    "setns": call("setns", -1, 0),
    "mount": call("mount", 0, 0, 0, 0, 0),
    "umount2": call("umount2", 0, 0),
    "open_tree": call("open_tree", -1, 0, 0),
    "mount_setattr": call("mount_setattr", -1, 0, 0, 0, 0),
    "chroot": call("chroot", 0),
    "ptrace": call("ptrace", 2, 0, 0, 0),
    "process_vm_readv": call("process_vm_readv", 0, 0, 0, 0, 0, 1),
    "process_vm_writev": call("process_vm_writev", 0, 0, 0, 0, 0, 1),
    "pidfd_getfd": call("pidfd_getfd", -1, 0, 0),
    "io_uring_setup": call("io_uring_setup", 0, 0),
    "io_uring_enter": call("io_uring_enter", -1, 0, 0, 0, 0, 0),
    "bpf": call("bpf", 9999, 0, 0),
    "perf_event_open": call("perf_event_open", 0, 0, 0, 0, 0),
    "keyctl": call("keyctl", 0, -1, 0),
    "add_key": call("add_key", 0, 0, 0, 0, 0),
    "request_key": call("request_key", 0, 0, 0, 0),
    "shmat": call("shmat", -1, 0, 0),
    "msgsnd": call("msgsnd", -1, 0, 0, 0),
    "semop": call("semop", -1, 0, 0),
    "mq_open": call("mq_open", 0, 0, 0, 0),
    "mq_unlink": call("mq_unlink", 0),
}
SHARED_MEMORY = {"shm": call("shmctl", call("shmget", 0, 4096, 0o600), 0, 0)}


def test_dangerous_calls_are_refused(sandlock):
    assert_all(confined(sandlock, REACHABLE), REFUSED)
    open_here = {name for name, result in bare(REACHABLE).items() if result not in REFUSED}
    assert open_here >= {"ptrace", "shmat", "mq_unlink"}


def test_unknown_calls_get_enosys(sandlock):
    assert_all(confined(sandlock, {str(n): call(n) for n in (400, 600, 1023, 100000)}), "ENOSYS")


if X86:

    def test_other_syscall_abis_are_refused(sandlock):
        probes = {"i386": call("i386_getpid"), "x32": call(0x40000000 | 39)}
        require(bare(probes)["i386"] == "ok", "a kernel that runs 32-bit calls")
        assert_all(confined(sandlock, probes), REFUSED | {"SIGSYS"})


def test_input_cannot_be_pushed_into_the_terminal(terminal):
    probes = {
        "TIOCSTI": call("ioctl", 0, termios.TIOCSTI, b" "),
        "TIOCSTI with high bits": call("ioctl", 0, termios.TIOCSTI | 1 << 32, b" "),
        "TIOCLINUX": call("ioctl", 0, termios.TIOCLINUX, b"\x06"),
        "TIOCLINUX with high bits": call("ioctl", 0, termios.TIOCLINUX | 1 << 40, b"\x06"),
    }
    outer = terminal(*command(probes))
    assert outer.wait() == 0
    assert_all(verdicts(probes, outer.output.decode()), {"ok", "EIO", "ENOTTY"})
    inner = terminal(SANDLOCK, "run", "-i", "--", *command(probes))
    assert inner.wait() == 0
    assert_all(verdicts(probes, inner.output.decode()), DENIED)


def test_a_call_can_be_denied_by_name(sandlock):
    probes = {"uname": call("uname", bytes(512)), "sysinfo": call("sysinfo", bytes(512))}
    assert_all(confined(sandlock, probes), "ok")
    results = confined(sandlock, probes, "--extra-deny-syscall", "uname")
    assert results["uname"] in REFUSED and results["sysinfo"] == "ok"


def test_sysv_ipc_can_be_allowed_and_a_denial_wins(sandlock):
    allow = ["--extra-allow-syscall", "sysv_ipc"]
    assert_all(confined(sandlock, SHARED_MEMORY), REFUSED)
    assert_all(confined(sandlock, SHARED_MEMORY, *allow), "ok")
    assert_all(confined(sandlock, {"ptrace": REACHABLE["ptrace"]}, *allow), REFUSED)
    assert_all(confined(sandlock, SHARED_MEMORY, *allow, "--extra-deny-syscall", "shmget"), REFUSED)
    assert_all(confined(sandlock, SHARED_MEMORY, "--extra-deny-syscall", "sysv_ipc"), REFUSED)


def test_ptrace_can_be_allowed_but_stays_inside(sandlock):
    allow = ["--extra-allow-syscall", "ptrace"]
    assert sandlock.run("--", "strace", "true").returncode != 0
    assert "execve(" in sandlock.run(*allow, "--", "strace", "true").ok().stderr
    seize = {"seize": call("ptrace", 0x4206, os.getpid(), 0, 0)}
    assert_all(confined(sandlock, seize, *allow), DENIED)


@pytest.mark.parametrize("flag", ["--extra-deny-syscall", "--extra-allow-syscall"])
def test_an_unknown_call_or_group_is_refused(sandlock, flag):
    sandlock.run(flag, "nonsense", "--", "true").refused("nonsense")


def test_no_capabilities_and_no_new_privs(sandlock):
    lines = sandlock.run("--", "cat", "/proc/self/status").ok().stdout.splitlines()
    status = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
    assert [int(status[key], 16) for key in ("CapInh", "CapPrm", "CapEff", "CapAmb")] == [0] * 4
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")


def test_threads_work(sandlock):
    code = "import threading; threading.Thread(target=print, args=['hi']).start()"
    assert sandlock.in_container().run("--", PYTHON, "-c", code).stdout == "hi\n"


def test_a_command_of_fcntl_needs_a_rule(sandlock, work):
    (work / "file").touch()
    file = opened(work / "file")
    set_lease, set_delegation, high_bits = 1024, 1040, 1 << 32

    def fcntl(numbers):
        return confined(sandlock, {n: call("fcntl", file, n, 0) for n in numbers}, "-r", ".")

    assert_all(fcntl([set_lease, set_delegation, set_delegation | high_bits]), "EACCES")
    assert_all(fcntl([0, 1, 2, 3, 4, 1025, 1030, 3 | high_bits]), "ok")
    # The kernel would say EBADF first, so this answer is the filter's.
    unknown = {n: call("fcntl", 999, n, 0) for n in (18, 35, 39, 1023, 1041, 1 << 31)}
    assert_all(confined(sandlock, unknown), "EINVAL")
    assert_all(bare(unknown), "EBADF")


@pytest.mark.parametrize("name", ["clone3", "statmount", "listmount", "sockets", "chdir"])
def test_a_call_that_init_needs_or_that_is_unknown_can_be_denied(sandlock, name):
    flags = ["--extra-deny-syscall", name]
    probes = {"clone3": call(435, 0, 0), "socket": call("socket", 1, 1, 0)}
    expected = {"clone3": "ENOSYS", "socket": "EPERM" if name == "sockets" else "ok"}
    assert confined(sandlock, probes, *flags) == expected
    assert confined(sandlock, probes, *flags, *unsupervised())["clone3"] == "ENOSYS"
    box = sandlock.start(*flags)
    assert verdicts(probes, sandlock("exec", box, "--", *command(probes)).ok().stdout) == expected


@pytest.mark.parametrize("name", ["process", "execve"])
@pytest.mark.parametrize("mode", [[], unsupervised()], ids=["supervised", "unsupervised"])
def test_denying_exec_is_refused_with_the_reason(sandlock, name, mode):
    sandlock("run", *mode, "--extra-deny-syscall", name, "--", "true").refused(name, "execve")
