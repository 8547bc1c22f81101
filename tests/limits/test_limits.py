"""Limits on the whole tree. Every load is bounded."""

import os
import time

import pytest

from support import (
    PYTHON,
    descendants,
    has_user_namespaces,
    process_stat,
    read_line,
    require,
    tool,
    wait_for,
)
from support.calls import assert_all, call, confined
from support.processes import wakeups

HOLD = "import time; b = b'x' * ({} << 20); print('held', flush=True); time.sleep({})"


@pytest.mark.parametrize(
    "script",
    [
        f'{PYTHON} -c "{HOLD.format(300, 20)}"',
        f'for _ in 1 2 3 4 5; do (setsid {PYTHON} -c "{HOLD.format(40, 20)}" &); done; sleep 20',
        f'{PYTHON} -c "import mmap, time; m = mmap.mmap(-1, 300 << 20)\n'
        'for at in range(0, 300 << 20, 4096): m[at] = 1\ntime.sleep(20)"',
        f'{PYTHON} -c "import ctypes; ctypes.CDLL(None).prctl(4, 0); {HOLD.format(300, 20)}"',
    ],
    ids=["one process", "many daemons", "shared mapping", "not dumpable"],
)
def test_going_over_the_memory_limit_ends_the_sandbox(anywhere, script):
    result = anywhere.sh(script, "-m", "128M")
    assert result.status["reason"] == "memory" and result.returncode != 0
    assert descendants(os.getpid()) == []


@pytest.mark.parametrize("flags", ["--isolate --extra-allow-syscall sysv_ipc", "-p project"])
def test_detached_system_v_segments_count(sandlock, flags):
    require(has_user_namespaces(), "user namespaces")
    code = """
import ctypes, sys
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
for _ in range(12):
    address = libc.shmat(libc.shmget(0, 10 << 20, 0o600), None, 0)
    ctypes.memset(address, 1, 10 << 20)
    libc.shmdt(ctypes.c_void_p(address))
import time; time.sleep(int(sys.argv[1]))
"""
    over = sandlock.run(*flags.split(), "-m", "64M", "--", PYTHON, "-Sc", code, 20)
    assert over.status["reason"] == "memory"
    sandlock.run(*flags.split(), "-m", "256M", "--", PYTHON, "-Sc", code, 0).ok()


def test_address_space_and_pages_shared_by_fork_are_not_counted(sandlock):
    code = """
import mmap, os, time
reserved = mmap.mmap(-1, 8 << 30, flags=mmap.MAP_PRIVATE | 0x4000)
used = b"x" * (60 << 20)
children = [os.fork() or (time.sleep(0.5), os._exit(0)) for _ in range(6)]
for _ in children: os.wait()
"""
    sandlock.run("--max-memory", "128M", "--", PYTHON, "-c", code).ok()


@pytest.mark.once
def test_java_node_and_go_start_under_256m(sandlock, work):
    (work / "Hi.java").write_text("class Hi { public static void main(String[] a) {} }")
    for command in ([tool("java"), "Hi.java"], [tool("node"), "-e", "0"], [tool("go"), "version"]):
        sandlock.run("-r", ".", "-m", "256M", "--", *command).ok()


def test_going_over_the_process_limit_is_stopped(anywhere):
    script = "for _ in $(seq 60); do (setsid sleep 20 &) || exit 9; done; sleep 20; echo survived"
    result = anywhere.sh(script, "-P", 10)
    assert result.status["reason"] == "processes" or result.returncode in (2, 9)
    assert result.stdout == "" and descendants(os.getpid()) == []


def test_a_shell_under_the_process_limit_is_never_broken(anywhere):
    script = "i=0; while [ $i -lt 300 ]; do /bin/true | /bin/true | /bin/true; i=$((i + 1)); done"
    assert anywhere.run("--max-processes", 4, "--", "dash", "-ec", script).ok().stderr == ""


def test_threads_and_zombies_are_not_live_processes(sandlock):
    code = """
import os, threading, time
for _ in range(20): os.waitid(os.P_PID, os.fork() or os._exit(0), os.WEXITED | os.WNOWAIT)
for _ in range(20): threading.Thread(target=time.sleep, args=[0.4]).start()
"""
    sandlock.run("-P", 3, "--", PYTHON, "-c", code).ok()


def test_limits_cover_later_commands(sandlock):
    name = sandlock.start("-m", "64M", "--max-open-files", 40)
    assert sandlock("exec", name, "--", "sh", "-c", "ulimit -Hn").stdout == "40\n"
    assert sandlock("exec", name, "--", PYTHON, "-c", HOLD.format(200, 20)).returncode != 0


def test_resource_limits_hold_and_cannot_be_raised(sandlock, work):
    flags = ["-w", ".", "--max-open-files", 32, "--max-file-size", "1M", "--no-coredump"]
    script = """ulimit -Hn; ulimit -Hc; ulimit -n 33 || echo kept
        head -c 3000000 /dev/zero > big || echo cut"""
    assert sandlock.sh(script, *flags).stdout.split() == ["32", "0", "kept", "cut"]
    assert (work / "big").stat().st_size == 1 << 20


def test_the_file_size_limit_covers_truncate(everywhere, work):
    (work / "file").touch()
    probe = {"truncate": call("truncate", "file", 2 << 20)}
    results = confined(everywhere, probe, "-w", ".", "--max-file-size", "1M")
    assert_all(results, {"EFBIG", "SIGXFSZ"})


def test_cpu_cores_pins_for_good(everywhere):
    core = max(os.sched_getaffinity(0))
    code = """
import contextlib, os
for who in (0, os.getpid()):
    with contextlib.suppress(OSError): os.sched_setaffinity(who, range(os.cpu_count()))
    print(*os.sched_getaffinity(0))
"""
    result = everywhere.run("--cpu-cores", core, "--", PYTHON, "-Sc", code)
    assert result.ok().stdout == f"{core}\n" * 2


@pytest.mark.parametrize(
    "flags",
    [
        "--max-memory 0",
        "--max-memory 17179869184G",
        "--max-memory lots",
        "--max-processes 0",
        "--max-processes -1",
        "--max-open-files 99999999999999999999",
        "--max-file-size 18446744073709551616",
        "--max-cpu-time 0",
        "--cpu 0",
        "--max-disk 0",
        "--cpu-cores 1023",
        "--cpu-cores 1-0",
    ],
)
def test_a_bad_limit_is_refused(sandlock, flags):
    assert sandlock.run(*flags.split(), "--", "echo", "ran").refused(flags.split()[0]).stdout == ""


@pytest.mark.unsanitized
def test_with_no_limit_nothing_polls(sandlock):
    process = sandlock.popen("run", "-t", "1h", "-e", "echo; exec sleep 300")
    read_line(process.stdout)
    tree = [process.pid, *descendants(process.pid)]

    def stays_asleep():
        before = sum(map(wakeups, tree))
        time.sleep(1.2)  # the absence of an event can only be watched for
        return before == sum(map(wakeups, tree))

    wait_for(lambda: all(process_stat(pid).state == "S" for pid in tree))
    wait_for(stays_asleep, "a second without a wake-up", timeout=5)
