"""Outside processes cannot be signalled, re-limited, re-niced or re-pinned."""

import fcntl
import os
import resource
import signal
import subprocess
from subprocess import PIPE

import pytest

from support import IS_ROOT, PYTHON, read_line
from support.calls import (
    FIRST,
    REFUSED,
    assert_all,
    bare,
    call,
    command,
    confined,
    opened,
    verdicts,
)

F_SETOWN_EX, FIOSETOWN, SIOCSPGRP = 15, 0x8901, 0x8902


@pytest.fixture
def other():
    """A process that leads its own group, with no capability that would shield it."""
    prefix = ["setpriv", "--bounding-set=-all"] if IS_ROOT else []
    command = [*prefix, "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True) as process:
        read_line(process.stdout)
        yield process.pid


def signals(pid):
    """SIGWINCH does nothing if it does arrive."""
    number = signal.SIGWINCH
    queued = [number, 0xFFFFFFFF, *[0] * 14]
    return {
        "kill": call("kill", pid, number),
        "kill, high bits": call("kill", pid | 1 << 32, number),
        "kill the group": call("kill", -pid, number),
        "tkill": call("tkill", pid, number),
        "tgkill": call("tgkill", pid, pid, number),
        "sigqueue": call("rt_sigqueueinfo", pid, number, queued),
        "tgsigqueue": call("rt_tgsigqueueinfo", pid, pid, number, queued),
        "pidfd": call("pidfd_send_signal", call("pidfd_open", pid, 0), number, 0, 0),
        "/proc as a pidfd": call("pidfd_send_signal", opened(f"/proc/{pid}"), number, 0, 0),
    }


def adjustments(pid):
    return {
        "prlimit": call("prlimit64", pid, resource.RLIMIT_NOFILE, [100, 100], 0),
        "setpriority": call("setpriority", os.PRIO_PROCESS, pid, 19),
        "affinity": call("sched_setaffinity", pid, 8, [1 << min(os.sched_getaffinity(0))]),
        "scheduler": call("sched_setscheduler", pid, os.SCHED_BATCH, [0]),
        "sched_setparam": call("sched_setparam", pid, [0]),
        "sched_setattr": call("sched_setattr", pid, [48 | os.SCHED_BATCH << 32, 0, 19, 0, 0, 0], 0),
        "ioprio": call("ioprio_set", 1, pid, 3 << 13),
    }


def test_an_outside_process_is_out_of_reach(everywhere, other):
    probes = signals(other) | adjustments(other)
    probes |= {
        "renice the group": call("setpriority", os.PRIO_PGRP, other, 19),
        "ionice the group": call("ioprio_set", 2, other, 3 << 13),
        "oom score": opened(f"/proc/{other}/oom_score_adj", os.O_WRONLY),
        "environment": opened(f"/proc/{other}/environ"),
        "memory": opened(f"/proc/{other}/mem"),
        "descriptors": opened(f"/proc/{other}/fd/0"),
    }
    assert_all(confined(everywhere, probes), REFUSED | {"EBADF"})
    assert resource.prlimit(other, resource.RLIMIT_NOFILE) != (100, 100)
    assert_all(bare(signals(other) | adjustments(other)), "ok")


def test_the_supervisor_is_out_of_reach(everywhere, sandlock):
    name = everywhere.start()
    pid = sandlock.listed()[name]["supervisor_pid"]
    probes = signals(pid) | adjustments(pid)
    del probes["kill the group"]
    output = sandlock("exec", name, "--", *command(probes)).ok().stdout
    assert_all(verdicts(probes, output), REFUSED | {"EBADF"})


def test_a_descriptor_cannot_be_made_to_signal_an_outsider(everywhere):
    def arm(pid, set_owner):
        """The socket pair gets descriptors 3 and 4."""
        return (
            call("socketpair", 1, 1, 0, bytes(8)),
            set_owner(pid),
            call("fcntl", 3, fcntl.F_SETFL, os.O_ASYNC),
            call("write", 4, b"x", 1),
        )

    ways = {
        "F_SETOWN": lambda pid: call("fcntl", 3, fcntl.F_SETOWN, pid),
        "F_SETOWN_EX": lambda pid: call("fcntl", 3, F_SETOWN_EX, [1 | pid << 32]),
        "FIOSETOWN": lambda pid: call("ioctl", 3, FIOSETOWN, [pid]),
        "SIOCSPGRP": lambda pid: call("ioctl", 3, SIOCSPGRP, [pid]),
    }
    with subprocess.Popen(["cat"], stdin=PIPE) as spared:
        confined(everywhere, {name: arm(spared.pid, way) for name, way in ways.items()})
    assert spared.returncode == 0
    for way in ways.values():
        with subprocess.Popen(["cat"], stdin=PIPE) as victim:
            bare({"control": arm(victim.pid, way)})
        assert victim.returncode == -signal.SIGIO


def test_joining_the_callers_group_does_not_reach_it(abi, terminal):
    code = "import os; os.setpgid(0, os.getsid(0)); os.kill(0, 10)"
    script = f'trap "echo hit" USR1; sandlock run -i -- {PYTHON} -Sc "{code}"; echo end'
    session = terminal("sh", "-c", script, env={"SANDLOCK_MAX_LANDLOCK_ABI": str(abi or 99)})
    session.expect("end\r")
    assert "hit" not in session.before
    control = terminal("sh", "-c", script.replace("sandlock run -i --", ""))
    control.expect("hit")


def test_a_process_may_adjust_itself(everywhere):
    probes = adjustments(0)
    probes |= {f"{name} by pid": (call("getpid"), p) for name, p in adjustments(FIRST).items()}
    assert_all(confined(everywhere, probes), "ok")


def test_processes_inside_may_signal_and_adjust_each_other(everywhere):
    code = """
import os, resource, signal, subprocess, threading
for send in (os.kill, os.killpg, lambda pid, n: signal.pidfd_send_signal(os.pidfd_open(pid), n)):
    child = subprocess.Popen(["sleep", "300"], start_new_session=True)
    os.setpriority(os.PRIO_PROCESS, child.pid, 19)
    resource.prlimit(child.pid, resource.RLIMIT_NOFILE, (50, 50))
    os.sched_setaffinity(child.pid, {min(os.sched_getaffinity(0))})
    send(child.pid, signal.SIGUSR1); print(child.wait())
try: os.kill(child.pid, 0)
except ProcessLookupError: print("gone")
signal.signal(signal.SIGUSR2, lambda *_: print("raised"))
signal.pthread_kill(threading.get_ident(), signal.SIGUSR2)
os.kill(0, signal.SIGUSR2)
"""
    output = everywhere.run("--", PYTHON, "-Sc", code).ok().stdout
    assert output.split() == ["-10"] * 3 + ["gone", "raised", "raised"]
