"""Killing the supervisor, init or a client at a random instant leaves nothing behind."""

import contextlib
import os
import random
import signal
import time
from collections.abc import Callable
from pathlib import Path

from support import Sandlock, Terminal, descendants, process_stat, wait_for
from support.processes import Orphanage

# The short ones let the kill land in the clean-up.
WORKLOADS = ["true", "setsid sleep 60 &", "trap '' TERM; setsid sleep 60 & sleep 0.02"]
# Each traps other calls, which fail once the supervisor is dead.
POLICIES = [[], [], ["--net-allow", "name.invalid"], ["--ask"], ["--net-private"], ["--fs-broker"]]


def assert_no_files() -> None:
    folders = [Path(os.environ[name]) for name in ("SANDLOCK_RUNTIME_DIR", "TMPDIR")]
    left = [path for folder in folders for path in folder.iterdir()]
    assert not left, f"files were left: {left}"


def assert_nothing_left(sandlock: Sandlock, orphans: Orphanage) -> None:
    """No process, and no file once the next run has cleared up."""
    left = orphans.clear(10)
    assert not left, f"processes were left: {left}"
    sandlock("run", "--", "true").ok()
    assert_no_files()


def ours() -> list[int]:
    """The live processes of the sandlock program under this one."""
    stats = {pid: process_stat(pid) for pid in descendants(os.getpid())}
    return [pid for pid, stat in stats.items() if stat and stat.name.startswith("sandlock")]


def strike(dice: random.Random, victims: Callable[[], list[int]] = ours, within=0.012) -> None:
    delay, choice = dice.uniform(0, within) * dice.random(), dice.randrange(6)
    time.sleep(delay)
    if pids := victims():
        with contextlib.suppress(ProcessLookupError):
            handle = os.pidfd_open(pid := pids[choice % len(pids)])
            try:
                if pid in victims():  # still ours, so the handle is of the right process
                    signal.pidfd_send_signal(handle, signal.SIGKILL)
            finally:
                os.close(handle)


def crash_run(sandlock: Sandlock, dice: random.Random, script: str) -> None:
    flags = [*dice.choice([[], ["--tty"]]), *dice.choice(POLICIES)]
    process = sandlock.popen("run", *flags, "--grace", "5ms", "-e", script)
    strike(dice)
    process.communicate(timeout=30)


def crash_start(sandlock: Sandlock, dice: random.Random, script: str) -> None:
    flags = ["--name", "victim", "--grace", "5ms", *dice.choice([[], ["--tty"]])]
    process = sandlock.popen("start", *flags, *dice.choice(POLICIES), "--", "sh", "-c", script)
    strike(dice)
    process.communicate(timeout=30)
    wait_for(lambda: not descendants(os.getpid()), "the sandbox to end")
    sandlock("kill", "victim")  # drops the record of its end, if it left one


def crash_client(sandlock: Sandlock, dice: random.Random, script: str) -> None:
    name = sandlock.start("--grace", "5ms")
    supervisor = sandlock.listed()[name]["supervisor_pid"]
    before = len(os.listdir(f"/proc/{supervisor}/fd"))
    flags = ["-t", "30ms", *dice.choice([[], ["--tty"]])]
    client = sandlock.popen("exec", name, *flags, "--", "sh", "-c", script)
    strike(dice, lambda: [client.pid])
    client.communicate(timeout=30)
    wait_for(lambda: sandlock.listed()[name]["processes"] == 0, "the command to end")
    wait_for(lambda: len(os.listdir(f"/proc/{supervisor}/fd")) <= before, "descriptors to close")
    sandlock("kill", name).ok()


def crash_on_terminal(sandlock: Sandlock, dice: random.Random, script: str) -> None:
    outer = 'echo up; sandlock run -i --grace 5ms -e "$0"; echo over; exec sleep 60'
    with contextlib.closing(Terminal("sh", "-c", outer, script)) as terminal:
        terminal.expect("up")
        strike(dice)
        terminal.expect("over")
        wait_for(lambda: not ours(), "the sandbox to end")
        assert terminal.foreground() == terminal.pid, "the terminal was not given back"


def run(count: int, seed: int) -> None:
    orphans = Orphanage()
    for number in range(count):
        dice = random.Random(f"{seed}.{number}")
        crash = dice.choice([crash_run, crash_run, crash_start, crash_client, crash_on_terminal])
        script = dice.choice(WORKLOADS)
        sandlock = Sandlock()
        try:
            crash(sandlock, dice, script)
            assert_nothing_left(sandlock, orphans)
        except Exception:
            print(f"round {number} failed: {crash.__name__} with {script!r}")
            raise
