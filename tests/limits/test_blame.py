"""Which command a limit ends, and what counts. Every load is bounded."""

import json
import os
import subprocess

import pytest

from support import (
    PYTHON,
    SANDLOCK,
    descendants,
    has_user_namespaces,
    process_stat,
    read_line,
    require,
    wait_for,
)

BUSY = "import time\nwhile time.process_time() < {}: pass"
UNWAITED = """import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(60):
    if not os.fork():
        while time.process_time() < 0.2: pass
        os._exit(0)
    time.sleep(0.2)
"""
LOADS = {
    "memory": (["-m", "128M"], "import time; b = b'x' * (300 << 20); time.sleep(20)"),
    "processes": (
        ["-P", 20],
        "import os, time\nfor _ in range(60): os.fork() or (time.sleep(20), os._exit(0))\n"
        "os.wait()",
    ),
    "cpu_time": (["--max-cpu-time", "1s"], BUSY.format(20)),
    "disk": (
        ["--max-disk", "8M"],
        "import os, time\nopen(os.environ['TMPDIR'] + '/big', 'wb').write(bytes(20 << 20))\n"
        "time.sleep(20)",
    ),
}


def run_python(program, code, *flags):
    return program.run(*flags, "--", PYTHON, "-Sc", code)


def exec_python(program, name, code, *flags):
    """The status line."""
    result = program("exec", name, *flags, "--status-fd", 1, "--", PYTHON, "-Sc", code)
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("reason", LOADS)
def test_only_the_command_to_blame_ends(anywhere, reason):
    flags, load = LOADS[reason]
    name = anywhere.start(*flags)
    script = "echo kept >$TMPDIR/file; sleep 300 & sleep 300 & echo; read _; cat $TMPDIR/file"
    bystander = anywhere.popen("exec", name, "-e", script, stdin=subprocess.PIPE)
    read_line(bystander.stdout)
    for _ in range(2):
        status = exec_python(anywhere, name, load)
        assert (status["reason"], status["status"]) == (reason, 137) and "--max-" in status["error"]
        anywhere("exec", name, "-e", "sleep 0.1; rm -f $TMPDIR/big; sleep 0.1").ok()
    bystander.stdin.close()
    assert read_line(bystander.stdout).strip() == "kept"


@pytest.mark.parametrize("reason", LOADS)
def test_if_that_is_the_main_command_the_sandbox_ends(anywhere, reason):
    flags, load = LOADS[reason]
    result = run_python(anywhere, load, *flags)
    assert result.status["reason"] == reason and "--max-" in result.stderr
    assert descendants(os.getpid()) == []


def test_a_busy_neighbour_is_not_blamed_for_the_disk(sandlock):
    name = sandlock.start("--max-disk", "8M", "--", PYTHON, "-Sc", BUSY.format(20))
    slowly = """import os, time
with open(os.environ['TMPDIR'] + '/big', 'wb', 0) as file:
    for _ in range(400): file.write(bytes(256 << 10)); time.sleep(0.01)"""
    assert exec_python(sandlock, name, slowly)["reason"] == "disk"
    assert sandlock.inspect(name)["state"] == "running"


def test_files_that_a_culprit_leaves_in_memory_cost_no_other_command_its_life(sandlock):
    require(has_user_namespaces(), "user namespaces")
    server = "import time; held = b'x' * (70 << 20); print(flush=True); time.sleep(300)"
    name = sandlock.start("--isolate", "-m", "160M")
    process = sandlock.popen("exec", name, "--", PYTHON, "-Sc", server)
    read_line(process.stdout)
    writer = """import time; file = open('/tmp/f', 'wb', 0)
for _ in range(130): file.write(bytes(1 << 20))
time.sleep(20)"""
    assert exec_python(sandlock, name, writer)["reason"] == "memory"
    sandlock("exec", name, "-e", "sleep 0.3; rm /tmp/f").ok()
    assert process.poll() is None


def test_brief_commands_cannot_fill_the_disk_bit_by_bit(sandlock):
    name = sandlock.start("--max-disk", "4M")
    script = "head -c 3M /dev/zero >$(mktemp); sleep 0.2"
    for _ in range(8):
        sandlock("exec", name, "-e", script)
    assert name not in sandlock.listed()


def test_a_stream_is_the_callers_own_file(sandlock):
    with open(os.memfd_create("input"), "wb+") as given:
        os.posix_fallocate(given.fileno(), 0, 100 << 20)
        sandlock.sh("sleep 0.2", "-m", "32M", stdin=given).ok()


def test_forking_to_run_a_program_does_not_count_the_parent_twice(sandlock):
    code = """import os
held = b"x" * (150 << 20)
for _ in range(150): os.waitpid(os.fork() or os.execv("/bin/true", ["true"]), 0)"""
    run_python(sandlock, code, "-m", "200M").ok()


def test_a_family_that_stays_below_the_limit_lives_through_forks_and_frees(sandlock):
    code = """import os, time
shared = b"x" * (100 << 20)
for _ in range(20): os.fork() or (time.sleep(60), os._exit(0))
for _ in range(12):
    own = b"x" * (70 << 20); time.sleep(0.06)
    os.waitpid(os.fork() or (time.sleep(0.06), os._exit(0)), 0)
    del own; time.sleep(0.06)"""
    run_python(sandlock, code, "-m", "200M").ok()
    assert run_python(sandlock, code, "-m", "150M").status["reason"] == "memory"


def test_a_mapped_file_on_disk_is_not_taken_for_a_process_s_own_memory(sandlock, work):
    require(subprocess.check_output(["stat", "-fc%T", work]) != b"tmpfs\n", "a folder on disk")
    code = """import mmap, os, time
shared = b"x" * (150 << 20)
os.fork() or (time.sleep(60), os._exit(0))
with open("data", "w+b") as file:
    file.truncate(80 << 20); mapped = mmap.mmap(file.fileno(), 0)
    for _ in range(80): mapped.write(b"x" * (1 << 20)); time.sleep(0.005)"""
    run_python(sandlock, code, "-m", "200M", "-w", work).ok()


def test_a_main_command_outlives_a_greedy_guest(sandlock):
    name = sandlock.start("-m", "128M", "--", "sleep", "300")
    assert exec_python(sandlock, name, LOADS["memory"][1])["reason"] == "memory"
    assert sandlock.inspect(name)["state"] == "running"


def test_a_large_family_is_ended_near_the_limit(sandlock):
    """It grows slowly, so that the figure is the gauge's error and not the machine's speed."""
    code = """
import os, time
held = [b"x" * (100 << 20)]
for _ in range(200): os.fork() or (time.sleep(60), os._exit(0))
for count in range(400): held.append(b"x" * (2 << 20)); print(count, flush=True); time.sleep(0.01)
"""
    result = run_python(sandlock, code, "-m", "400M")
    assert result.status["reason"] == "memory"
    assert 100 < 2 * len(result.stdout.split()) < 340


def test_memory_that_is_left_to_idle_children_counts(sandlock):
    code = """
import os, time
for _ in range(12):
    held = b"x" * (40 << 20)
    os.fork() or (time.sleep(20), os._exit(0))
    del held
time.sleep(20)
"""
    assert run_python(sandlock, code, "-m", "200M").status["reason"] == "memory"


@pytest.mark.parametrize("make", ["os.memfd_create('m')", "os.open(f'/tmp/{n}', 0o101)"])
def test_files_in_memory_count_though_nobody_maps_them(sandlock, make):
    require(has_user_namespaces(), "user namespaces")
    code = f"""
import os, sys, time
for n in range(10):
    file = {make}
    for _ in range(9): os.write(file, bytes(1 << 20))
held = b"x" * (60 << 20); time.sleep(0.5)
"""
    assert run_python(sandlock, code, "--isolate", "-m", "128M").status["reason"] == "memory"
    run_python(sandlock, code, "--isolate", "-m", "192M").ok()


def test_a_mapped_file_counts_once(sandlock):
    code = """
import mmap, os, time
file = os.memfd_create("m"); os.ftruncate(file, 90 << 20); mapped = mmap.mmap(file, 0)
for at in range(0, 90 << 20, 4096): mapped[at] = 1
time.sleep(0.3)
"""
    run_python(sandlock, code, "-m", "128M").ok()


@pytest.mark.parametrize(("flag", "reason"), [("-P2", "processes"), ("-m48M", "memory")])
def test_a_flood_of_threads_is_bounded(sandlock, flag, reason):
    code = """
import _thread, contextlib, time
_thread.stack_size(64 << 10)
with contextlib.suppress(RuntimeError):
    for _ in range(2000): _thread.start_new_thread(time.sleep, (20,))
time.sleep(20)
"""
    assert run_python(sandlock, code, flag).status["reason"] == reason


@pytest.mark.parametrize(
    "script",
    [
        f"for _ in $(seq 40); do {PYTHON} -Sc '{BUSY.format(0.1)}'; done",
        f"for _ in 1 2 3 4; do (setsid {PYTHON} -Sc '{BUSY.format(5)}' &); done; sleep 20",
        "i=0; while [ $i -lt 50000 ]; do /bin/true; i=$((i + 1)); done",
        f"{PYTHON} -Sc '{UNWAITED}'",
    ],
    ids=["reaped children", "daemons", "brief children", "children that nobody waits for"],
)
def test_cpu_time_is_that_of_the_whole_tree(anywhere, script):
    result = anywhere.sh(script, "--max-cpu-time", "500ms")
    assert result.status["reason"] == "cpu_time" and result.status["cpu_ms"] >= 500


def test_waiting_and_other_commands_take_no_cpu_time(sandlock):
    name = sandlock.start("--max-cpu-time", "600ms", "--", "sleep", "300")
    for code in (BUSY.format(0.4), BUSY.format(0.4), "import time; time.sleep(0.8)"):
        assert exec_python(sandlock, name, code)["status"] == 0
    for limit, seconds in (("100ms", 0.4), ("1h", 20)):
        status = exec_python(sandlock, name, BUSY.format(seconds), "--max-cpu-time", limit)
        assert status["reason"] == "cpu_time"


def test_the_throttle_gives_a_share_of_a_core(anywhere):
    """A busy machine can only make it slower."""
    script = f"{PYTHON} -Sc '{BUSY.format(0.15)}' & {PYTHON} -Sc '{BUSY.format(0.15)}'; wait"
    status = anywhere.sh(script, "--cpu", 20).ok().status
    assert status["wall_ms"] > 2.5 * status["cpu_ms"]


def test_a_throttled_command_is_no_stopped_job(sandlock, terminal):
    session = terminal(SANDLOCK, "run", "--cpu", "30", "--", PYTHON, "-Sc", BUSY.format(0.3))
    assert session.wait() == 0


def test_a_throttled_sandbox_can_be_paused_and_killed(sandlock):
    name = sandlock.start("--cpu", 5, "--", PYTHON, "-Sc", BUSY.format(20))
    pid = sandlock.inspect(name)["pid"]
    wait_for(lambda: process_stat(pid).state == "T")
    sandlock("pause", name).ok()
    wait_for(lambda: process_stat(pid).state == "T")
    used = [json.loads(sandlock("stats", "--json").stdout)[0]["cpu_ms"] for _ in range(3)]
    assert len(set(used)) == 1
    sandlock("kill", name).ok()


@pytest.mark.parametrize(
    "hide",
    [
        "exec 3>f; rm f; $W >&3",
        "mkdir d; exec 3>d/f; chmod 0 d; $W >&3",
        "seq 30000 | xargs touch",
        "mkdir -p $(yes d/ | head -300 | tr -d '\\n')",
    ],
    ids=["deleted", "in a closed folder", "empty files", "too deep"],
)
def test_what_is_hidden_counts_against_the_disk(sandlock, hide):
    script = f"W='head -c 9000000 /dev/zero'; cd $TMPDIR; {hide}; sleep 20"
    assert sandlock.sh(script, "--max-disk", "4M").status["reason"] == "disk"


def test_a_workspace_over_the_limit_is_not_committed(sandlock, work):
    require(has_user_namespaces(), "user namespaces")
    (work / "old").write_bytes(bytes(9 << 20))
    flags = ["--workdir", ".", "--max-disk", "1M"]
    assert sandlock.sh("head -c 2M old >new", *flags).status["reason"] == "disk"
    assert not (work / "new").exists()
    sandlock.sh("head -c 500K old >new", *flags).ok()
    assert (work / "new").exists()


def test_a_private_tmp_fills_up(sandlock):
    require(has_user_namespaces(), "user namespaces")
    result = sandlock.sh("head -c 9M /dev/zero >/tmp/f", "--isolate", "--max-disk", "4M")
    assert "No space" in result.stderr or result.status["reason"] == "disk"


def test_stats_shows_use_beside_the_limits(sandlock):
    code = f"""import os
held = b"x" * (40 << 20); open(os.environ["TMPDIR"] + "/f", "wb").write(bytes(3 << 20))
{BUSY.format(0.2)}
print(flush=True); time.sleep(300)"""
    flags = ["--name=a", "-m1G", "-P9", "--max-disk=64M"]
    read_line(sandlock.popen("run", *flags, "--", PYTHON, "-Sc", code).stdout)
    sandlock.start("--name", "b")
    busy, idle = json.loads(sandlock("stats", "--json").ok().stdout)
    assert 40 << 20 < busy["memory_bytes"] < 60 << 20 and 3 << 20 <= busy["disk_bytes"] < 4 << 20
    assert busy["cpu_ms"] >= 200 and (busy["processes"], idle["processes"]) == (1, 0)
    assert busy["limits"]["memory_bytes"] == 1 << 30 and idle["limits"]["memory_bytes"] is None
    assert busy["limits_by"] == sandlock.inspect("a")["limits_by"]
    assert "1 / 9" in sandlock("stats", "a").ok().stdout
    sandlock("stats", "absent").refused("absent")
