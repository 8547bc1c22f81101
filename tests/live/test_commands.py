"""Names, list, inspect, signal, kill, pause, start, wait and logs."""

import os
import signal
import subprocess

import pytest

from support import PYTHON, alive, descendants, process_stat, read_line, wait_for, wait_gone
from support.processes import stopped


def start_ready(sandlock, script, *flags):
    """Starts a script, and waits for it to print "ready"."""
    name = sandlock.start(*flags, "--", "sh", "-c", script)
    wait_for(lambda: "ready" in sandlock("logs", name).stdout)
    return name


def members(sandlock, name):
    return [pid for group in sandlock.inspect(name)["process_groups"] for pid in group["pids"]]


def test_an_unknown_name_is_a_clear_error(sandlock):
    for command in ("inspect", "kill", "pause", "resume", "wait", "logs"):
        sandlock(command, "ghost").refused("ghost")
    sandlock("signal", "ghost", "INT").refused("ghost")
    sandlock("exec", "ghost", "--", "true").refused("ghost")
    sandlock("attach", "ghost").refused()


def test_a_plain_run_is_listed(sandlock):
    assert sandlock("list", "--json").json() == []
    command = ["sh", "-c", "sleep 300 & echo $$; wait"]
    process = sandlock.popen("run", "--", *command)
    pid = int(read_line(process.stdout))
    (entry,) = sandlock("ps", "--json").json()
    assert entry.pop("name") in sandlock("list").stdout and entry.pop("started_at")
    assert entry == {
        "pid": pid,
        "supervisor_pid": process.pid,
        "state": "running",
        "command": command,
        "tty": False,
        "processes": 2,
        "ports": [],
    }


def test_the_table_has_one_harmless_line_a_sandbox(sandlock):
    for _ in range(2):
        sandlock.start("--", "sh", "-c", "sleep 300", b"\n\x1b[2J\r\x9b\xc2\x9b")
    table = sandlock("list").ok().raw_stdout
    assert len(table.splitlines()) == 3
    assert all(byte >= 0x20 and byte != 0x9B for byte in table.replace(b"\n", b""))
    assert len(sandlock.listed()) == 2


def test_a_live_name_cannot_be_taken_twice(sandlock):
    racers = [sandlock.popen("start", "--name", "one") for _ in range(8)]
    assert sorted(racer.wait(30) for racer in racers) == [0] + [125] * 7
    assert sandlock.run("--name", "one", "--", "echo", "ran").refused("one").stdout == ""
    assert list(sandlock.listed()) == ["one"]


def test_a_crashed_sandboxs_name_is_free_at_once(sandlock):
    process = sandlock.popen("run", "--name", "one", "-e", "echo up; sleep 300")
    read_line(process.stdout)
    process.kill()
    process.wait()
    assert sandlock.listed() == {}
    sandlock.run("--name", "one", "--", "true").ok()


def test_a_stuck_supervisor_does_not_hang_list(sandlock):
    stuck, fine = sandlock.start(), sandlock.start("--", "sleep", 300)
    with stopped(sandlock.listed()[stuck]["supervisor_pid"]):
        states = {name: entry["state"] for name, entry in sandlock.listed().items()}
        assert stuck in sandlock("list").ok().stdout
    assert states == {stuck: "unresponsive", fine: "running"}


def test_inspect_shows_the_policy_and_every_live_group(sandlock, work):
    code = """
import os, time
for role in ("same", "group", "session", "zombie"):
    if (pid := os.fork()) == 0:
        {"group": os.setpgrp, "session": os.setsid, "zombie": lambda: os._exit(0)}.get(role, int)()
        os.write(1, b"ready\\n"); time.sleep(300)
os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT); os.write(1, b"ready\\n"); time.sleep(300)
"""
    name = sandlock.start("-w", ".", "--", PYTHON, "-c", code)
    wait_for(lambda: sandlock("logs", name).stdout.count("ready") == 4)
    report = sandlock.inspect(name)
    assert str(work) in report["policy"]["fs_writable"]
    assert sorted(len(group["pids"]) for group in report["process_groups"]) == [1, 1, 2]
    for group in report["process_groups"]:
        for stat in map(process_stat, group["pids"]):
            assert (stat.pgid, stat.sid) == (group["pgid"], group["sid"])
    assert not report.get("foreground")


@pytest.mark.parametrize("spelling", ["INT", "sigint", "2"])
def test_signal_takes_names_and_numbers(sandlock, spelling):
    name = start_ready(sandlock, "trap 'exit 9' INT; echo ready; sleep 300 & wait")
    sandlock("signal", name, spelling).ok()
    assert sandlock("wait", name).returncode == 9


def test_signal_reaches_the_main_group_and_all_reaches_everything(sandlock):
    apart = "setsid sh -c 'echo ready; exec sleep 300'"
    name = start_ready(sandlock, f"sleep 300 & {apart} & exec sleep 300")
    main = sandlock.listed()[name]["pid"]
    pids = members(sandlock, name)
    (other,) = (pid for pid in pids if process_stat(pid).pgid != main)
    sandlock("signal", name, "STOP").ok()
    wait_for(lambda: {pid for pid in pids if process_stat(pid).state != "T"} == {other})
    sandlock("signal", name, "STOP", "--all").ok()
    wait_for(lambda: process_stat(other).state == "T")
    sandlock("signal", name, "NOPE").refused("NOPE")
    sandlock("signal", name, "INT", "--foreground").refused()


def test_kill_sends_term_first_and_leaves_nothing(sandlock, work):
    polite = start_ready(sandlock, "trap 'echo bye > said' TERM; echo ready; sleep 300", "-w", ".")
    stubborn = start_ready(sandlock, "trap '' TERM; setsid sleep 300 & echo ready; sleep 300")
    pids = members(sandlock, polite) + members(sandlock, stubborn)
    sandlock("kill", polite, stubborn, "--grace", "500ms").ok()
    assert not any(map(alive, pids)) and sandlock.listed() == {}
    assert (work / "said").exists()
    sandlock("wait", polite).refused(polite)


def test_kill_goes_on_after_an_unknown_name(sandlock):
    name = sandlock.start()
    sandlock("kill", "ghost", name).refused("ghost")
    assert sandlock.listed() == {}


def test_a_killed_run_says_so(sandlock, work):
    with open(work / "status", "w+") as status:
        flags = ["--name", "one", "--status-fd", status.fileno()]
        process = sandlock.popen("run", *flags, "-e", "echo; sleep 300", pass_fds=[status.fileno()])
        read_line(process.stdout)
        sandlock("kill", "one").ok()
        assert process.wait(30) == 128 + signal.SIGTERM
        status.seek(0)
        assert '"killed"' in status.read()


def test_kill_never_claims_success_for_a_stuck_supervisor(sandlock):
    name = sandlock.start("--", "sleep", 300)
    entry = sandlock.listed()[name]
    with stopped(entry["supervisor_pid"]):
        killer = sandlock.popen("kill", name, "--grace", "0")
        sandlock("list").ok()  # takes a while, with this supervisor
        assert killer.poll() != 0 or not alive(entry["pid"])
    wait_gone(entry["pid"])


def test_pause_and_resume_cover_the_whole_tree(sandlock):
    name = start_ready(sandlock, "(setsid sleep 300 &); sleep 300 & echo ready; wait")
    pids = members(sandlock, name)
    sandlock("pause", name).ok()
    wait_for(lambda: [process_stat(pid).state for pid in pids] == ["T"] * 3)
    assert sandlock.listed()[name]["state"] == "paused"
    sandlock("resume", name).ok()
    wait_for(lambda: "T" not in [process_stat(pid).state for pid in pids])
    assert sandlock.listed()[name]["state"] == "running"
    sandlock("pause", name).ok()
    sandlock("kill", name, "--grace", "1h").ok()


def test_start_returns_once_the_command_is_executed(sandlock):
    assert sandlock.start("--name", "one", "--", "sleep", 300) == "one"
    entry = sandlock.listed()["one"]
    assert process_stat(entry["pid"]).name == "sleep"


def test_a_started_sandbox_holds_nothing_of_its_callers(sandlock, terminal):
    read, write = os.pipe()
    sandlock.start(pass_fds=[write])
    os.close(write)
    with pytest.raises(AssertionError, match="the stream ended"):
        read_line(read)
    os.close(read)
    shell = terminal()
    shell.run("sandlock start --name two -- sleep 300")
    shell.close()
    sandlock("exec", "two", "--", "true").ok()


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["--", "missing"], 127), (["--tty", "--", "missing"], 127), (["-r", "missing"], 125)],
)
def test_a_failed_start_is_reported_and_leaves_nothing(sandlock, private, arguments, status):
    result = sandlock("start", *arguments)
    assert (result.returncode, result.stdout) == (status, "") and "missing" in result.stderr
    assert not [*private.glob("run/*"), *private.glob("tmp/*")]
    wait_for(lambda: not descendants(os.getpid()))


def test_wait_and_logs_answer_after_the_end_until_the_name_is_reused(sandlock):
    sandlock.start("--name", "one", "--", "sh", "-c", "echo out; echo err >&2; exit 7")
    assert sandlock("wait", "one").returncode == 7
    wait_for(lambda: not descendants(os.getpid()))
    assert sandlock("wait", "one").returncode == 7
    for flags in ([], ["-f"]):
        assert sorted(sandlock("logs", "one", *flags).ok().stdout.split()) == ["err", "out"]
    sandlock.start("--name", "one", "--", "echo", "second")
    sandlock("wait", "one").ok()
    assert sandlock("logs", "one").stdout == "second\n"
    sandlock("kill", "one").ok()
    sandlock("logs", "one").refused("one")


def test_start_takes_a_timeout(sandlock):
    assert sandlock("wait", sandlock.start("-t", "50ms", "--", "sleep", 300)).returncode == 124


def test_logs_follow_until_the_end(sandlock, work):
    os.mkfifo(work / "more")
    name = sandlock.start("-r", ".", "--", "sh", "-c", "echo first; cat more")
    follower = sandlock.popen("logs", name, "-f")
    assert read_line(follower.stdout) == "first"
    (work / "more").write_text("second\n")
    assert (follower.communicate(timeout=30)[0], follower.returncode) == (b"second\n", 0)


def test_logs_are_bounded_and_recent(sandlock):
    name = sandlock.start("--", "seq", 3_000_000)
    sandlock("wait", name).ok()
    log = sandlock("logs", name).raw_stdout
    assert 10_000 < len(log) < 8 << 20
    assert subprocess.check_output(["seq", "2000000", "3000000"]).endswith(log)
