"""Nothing outlives a run; timeouts; forwarded signals."""

import ctypes
import os
import re
import signal
import subprocess
import time

import pytest

from support import (
    PATIENCE,
    PYTHON,
    alive,
    children,
    descendants,
    has_user_namespaces,
    process_stat,
    read_line,
    require,
    tool,
    wait_for,
    wait_gone,
    wait_running,
)

# Each prints "ready" once it is in place. Every loop ends by itself.
STRAYS = {
    "background": "sleep 300 & echo ready",
    "setsid": "setsid sh -c 'echo ready; exec sleep 300' &",
    "double fork": "(setsid sh -c '(echo ready; exec sleep 300) &' &)",
    "stopped": "setsid sleep 300 & kill -STOP $!; echo ready",
    "ignores TERM": "(trap '' TERM HUP; echo ready; exec setsid sleep 300) &",
    "keeps forking": """(trap '' TERM HUP; echo ready
        for _ in $(seq 2000); do setsid sleep 60 & sleep 0.01; done) &""",
    "keeps moving": f"""{PYTHON} -Sc 'import os, signal
signal.signal(15, signal.SIG_IGN); print("ready", flush=True)
for _ in range(20000): os.fork() and os._exit(0); os.setsid()
os.execlp("sleep", "sleep", "60")' &""",
}


def launch(sandlock, script, *flags):
    """Runs `script`, then waits for stdin to close."""
    process = sandlock.popen(
        "run", *flags, "-e", f"{script}\nread _; exit 0", stdin=subprocess.PIPE
    )
    assert read_line(process.stdout) == "ready"
    return process


@pytest.mark.parametrize("kind", STRAYS)
def test_no_descendant_outlives_run(sandlock, kind):
    process = launch(sandlock.in_container(), STRAYS[kind], "--grace", "100ms")
    process.stdin.close()
    assert process.wait(30) == 0
    assert descendants(os.getpid()) == []


@pytest.mark.parametrize("victim", ["supervisor", "supervisor's group", "init"])
@pytest.mark.parametrize("kind", ["double fork", "stopped", "ignores TERM", "keeps forking"])
def test_no_descendant_outlives_a_killed_keeper(sandlock, private, kind, victim):
    process = launch(sandlock, STRAYS[kind], "--grace", "100ms")
    if victim == "init":
        (entry,) = sandlock.listed().values()
        os.kill(process_stat(entry["pid"]).ppid, signal.SIGKILL)
    else:
        os.kill(process.pid if victim == "supervisor" else -process.pid, signal.SIGKILL)
    assert process.wait(30) != 0
    wait_for(lambda: not descendants(os.getpid()), "an empty tree")
    sandlock.run("--", "true").ok()
    assert not [*private.glob("tmp/*"), *private.glob("run/*")]


@pytest.mark.parametrize(
    "flags",
    [
        "--net-allow localhost:9 --net-allow name.invalid",
        "--net-private",
        "--net-local",
        "--fs-broker -w . --fs-deny hidden",
        "--explain",
        "--ask",
        "--max-cpu-time 1m",
        "-p project",
        "--fs-hide /proc",
    ],
)
def test_no_option_lets_the_tree_outlive_the_supervisor(anywhere, private, flags):
    """Each changes what init can see, or which of its calls fail without the broker."""
    process = launch(anywhere, STRAYS["ignores TERM"], "--grace", "100ms", *flags.split())
    process.kill()
    process.wait(30)
    wait_for(lambda: not descendants(os.getpid()), "an empty tree")
    anywhere.run("--", "true").ok()
    assert not [*private.glob("tmp/*"), *private.glob("run/*")]


def test_closed_folders_are_removed_with_proc_hidden(sandlock, private):
    require(has_user_namespaces(), "user namespaces")
    script = "cd $TMPDIR; mkdir closed; : > closed/file; chmod 0 closed; echo ready"
    process = launch(sandlock, script, "--fs-hide", "/proc")
    assert [*private.glob("tmp/*/closed")]
    process.kill()
    process.wait(30)
    wait_for(lambda: not descendants(os.getpid()), "an empty tree")
    assert not [*private.glob("tmp/*/closed")]
    sandlock.run("--", "true").ok()


def stopped_before_its_exec(sandlock, log, *flags):
    """The tracer of such a run."""
    stopping = sandlock.under(tool("strace"), "-fo", log, "-e", "inject=setsid:signal=STOP")
    tracer = stopping.popen("run", "--grace", "100ms", *flags, "--", "sleep", "300")
    wait_for(lambda: log.exists() and "stopped by SIGSTOP" in log.read_text())
    return tracer


@pytest.mark.untraceable
@pytest.mark.parametrize("flags", ["", "--isolate --fs-hide /proc/1"])
def test_a_command_stopped_before_its_exec_does_not_outlive_the_supervisor(
    sandlock, private, flags
):
    require(not flags or has_user_namespaces(), "user namespaces")
    tracer = stopped_before_its_exec(sandlock, private / "trace", *flags.split())
    os.kill(children(tracer.pid)[0], signal.SIGKILL)
    wait_for(lambda: not descendants(os.getpid()), "an empty tree")
    sandlock.run("--", "true").ok()


@pytest.mark.untraceable
@pytest.mark.parametrize("flags", ["", "--max-cpu-time 1m"], ids=["init's child", "kept"])
def test_a_command_stopped_before_its_exec_can_be_ended(sandlock, private, flags):
    timed = stopped_before_its_exec(sandlock, private / "timed", "-t", "100ms", *flags.split())
    assert timed.wait(PATIENCE) == 124
    signalled = stopped_before_its_exec(sandlock, private / "signalled", *flags.split())
    os.kill(children(signalled.pid)[0], signal.SIGTERM)
    assert signalled.wait(PATIENCE) in (-signal.SIGTERM, 128 + signal.SIGTERM)


@pytest.mark.parametrize("flags", ["", "--isolate"])
def test_a_process_that_outlives_sigkill_is_reported_and_not_waited_for(sandlock, flags):
    """A tracer that holds it at its exit stands in for a dead file server."""
    require(not flags or has_user_namespaces(), "user namespaces")
    seize, detach, trace_exit = 0x4206, 17, 0x40
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    command = ("run", "--name", "stuck", *flags.split(), "-e", "echo ready; read _")
    process = sandlock.popen(*command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert read_line(process.stdout) == "ready"
    (stuck,) = children(children(process.pid)[0])
    assert ptrace(seize, stuck, 0, trace_exit) == 0
    try:
        killed = sandlock("kill", "--grace", "0", "stuck")
        assert process.wait(PATIENCE) == 125
    finally:
        ptrace(detach, stuck, 0, 0)
    assert killed.returncode != 0 and str(stuck) in killed.stderr
    assert "outlived SIGKILL" in read_line(process.stderr)
    wait_for(lambda: not descendants(os.getpid()), "an empty tree")


def test_a_workload_that_attacks_init_ends_only_itself(sandlock):
    for name in ("KILL", "STOP"):
        script = f"setsid sleep 300 & kill -{name} $PPID; sleep 300"
        assert sandlock.sh(script, "-t", "300ms", "--grace", "100ms").returncode != 0
        assert descendants(os.getpid()) == []


def test_strays_get_sigterm_and_time_to_act(sandlock, work):
    stray = "trap 'sleep 0.1; echo bye > said; exit' TERM; echo ready; kill -STOP $$; sleep 300"
    process = launch(sandlock, f'setsid sh -c "{stray.replace("$", chr(92) + "$")}" &', "-w", ".")
    wait_for(lambda: any(process_stat(pid).state == "T" for pid in descendants(process.pid)))
    process.communicate(timeout=30)
    assert (work / "said").read_text() == "bye\n"


def test_run_returns_as_soon_as_the_tree_is_empty(sandlock):
    assert sandlock.sh("sleep 300 & exit 3", "--grace", "1h").returncode == 3


def test_the_default_grace_is_two_seconds(sandlock):
    process = launch(sandlock, STRAYS["ignores TERM"])
    start = time.monotonic()
    process.communicate(timeout=30)
    assert time.monotonic() - start >= 2


def test_an_open_stdin_does_not_hang_us(sandlock):
    assert sandlock.popen("run", "--", "true", stdin=subprocess.PIPE).wait(30) == 0


def test_a_reader_sees_the_end_when_the_command_closes_its_output(sandlock):
    process = launch(sandlock, "echo ready; exec >&-")
    with pytest.raises(AssertionError, match="the stream ended"):
        read_line(process.stdout)
    assert process.poll() is None


def test_a_timeout_ends_the_tree_and_keeps_the_output(sandlock):
    script = "trap '' TERM; echo so far; setsid sleep 300 & sleep 300"
    result = sandlock.sh(script, "-t", "500ms", "--grace", "50ms")
    assert (result.returncode, result.stdout) == (124, "so far\n")
    assert (result.status["reason"], result.status["exit_code"]) == ("timeout", -1)
    assert result.status["wall_ms"] >= 500
    assert descendants(os.getpid()) == []


def test_a_timeout_is_total_time_and_stays_a_timeout(sandlock):
    script = "trap 'exit 0' TERM; for _ in $(seq 5000); do echo busy; sleep 0.02; done"
    result = sandlock.sh(script, "--timeout", "0.3")
    assert (result.returncode, result.status["reason"]) == (124, "timeout")


@pytest.mark.parametrize("value", ["30", "29.5", "50000ms", "2m"])
def test_a_timeout_that_does_not_pass_changes_nothing(sandlock, value):
    assert sandlock.sh("exit 3", "-t", value).returncode == 3


@pytest.mark.parametrize("value", ["0", "0ms", "-1", "1e999", "9" * 30, "nan", "soon", "5x", ""])
def test_a_bad_timeout_is_refused_before_anything_starts(sandlock, value):
    assert sandlock.sh("echo ran", "-t", value).refused().stdout == ""


def test_signals_reach_the_group_once_and_its_handlers_decide(sandlock):
    code = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, wanted := signal.valid_signals() - {signal.SIGCHLD})
child = os.fork()
os.write(1, b"ready\\n")
while (number := signal.sigwait(wanted)) != signal.SIGRTMIN:
    os.write(1, b"%d\\n" % number)
child and os.wait()
"""
    process = sandlock.popen("run", "--", PYTHON, "-c", code)
    assert [read_line(process.stdout) for _ in range(2)] == ["ready"] * 2
    for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "WINCH"):
        number = signal.Signals[f"SIG{name}"]
        process.send_signal(number)
        assert [int(read_line(process.stdout)) for _ in range(2)] == [number] * 2
    (entry,) = sandlock.listed().values()
    os.killpg(entry["pid"], signal.SIGRTMIN)
    assert process.communicate(timeout=30) == (b"", b"")
    assert process.returncode == 0


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, -2)])
def test_an_unhandled_signal_ends_the_run(sandlock, number, status):
    process = sandlock.popen("run", "-e", "setsid sleep 300 & echo $!; exec tail -f /dev/null")
    stray = int(read_line(process.stdout))
    wait_running("tail")
    process.send_signal(number)
    assert process.wait(30) == status
    assert not alive(stray)


def test_orphans_are_reaped_while_the_command_runs(sandlock):
    process = sandlock.popen("run", "-e", "(true & echo $!); exec sleep 300")
    orphan = int(read_line(process.stdout))
    wait_gone(orphan)
    wait_for(lambda: process_stat(orphan) is None, "the zombie to go")


@pytest.mark.untraceable
def test_init_is_killed_last(sandlock, private):
    """Or a supervisor that died in between would leave the rest running."""
    traced = sandlock.under(tool("strace"), "-fo", private / "trace", "-e", "trace=kill")
    script = "trap '' TERM; setsid sleep 300 & echo $PPID $!"
    init, stray = traced.sh(script, "--grace", "1ms").ok().stdout.split()
    events = (private / "trace").read_text()
    death = re.search(rf"^{stray} +\+\+\+ killed by SIGKILL", events, re.M)
    assert death.start() < events.index(f"kill({init}, SIGKILL")
