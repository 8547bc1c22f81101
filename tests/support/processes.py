"""Reading /proc, and finding what a test has left running."""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Stat(NamedTuple):
    name: str
    state: str
    ppid: int
    pgid: int
    sid: int
    tty: int
    foreground: int


def process_stat(pid: int) -> Stat | None:
    try:
        text = Path(f"/proc/{pid}/stat").read_text(errors="replace")
    except OSError:
        return None
    name, _, rest = text.partition("(")[2].rpartition(")")
    state, *numbers = rest.split()[:6]
    return Stat(name, state, *map(int, numbers))


def alive(pid: int) -> bool:
    """A zombie counts as dead."""
    stat = process_stat(pid)
    return stat is not None and stat.state not in "ZX"


def children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{task}/children").read_text().split())
    return found


def descendants(pid: int) -> list[int]:
    """The live ones, parents first."""
    found = children(pid)
    for parent in found:
        found += children(parent)
    return [each for each in found if alive(each)]


class Orphanage:
    """Makes this process a subreaper, so that nothing started from now on can get out of sight."""

    def __init__(self) -> None:
        set_child_subreaper = 36
        ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)
        self._older = set(children(os.getpid()))

    def living(self) -> list[int]:
        """Reaps the dead among our new children, and gives the rest."""
        while True:
            new = [pid for pid in children(os.getpid()) if pid not in self._older]
            dead = [pid for pid in new if not alive(pid) and _reap(pid)]
            if not dead:
                return new

    def clear(self, patience: float) -> list[str]:
        """Kills whatever outlasts `patience` seconds, and describes it."""
        deadline = time.monotonic() + patience
        while self.living() and time.monotonic() < deadline:
            time.sleep(0.005)
        left = []
        while pids := self.living():
            for pid in pids:
                left.append(f"{pid} {process_stat(pid)}")
                # An unreaped child's pid cannot have been reused.
                with contextlib.suppress(ProcessLookupError, ChildProcessError):
                    os.kill(pid, signal.SIGKILL)
                    os.waitpid(pid, 0)
        return left


def _reap(pid: int) -> bool:
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == pid
    except ChildProcessError:
        return False


def proc_number(pid: int, file: str, key: str) -> int:
    """The number on the line `key:` of a file such as status or smaps_rollup."""
    lines = Path(f"/proc/{pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


@contextlib.contextmanager
def stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def wakeups(pid: int) -> int:
    """How often the process's threads have gone to sleep."""
    tasks = os.listdir(f"/proc/{pid}/task")
    return sum(proc_number(pid, f"task/{task}/status", "voluntary_ctxt_switches") for task in tasks)


def stop_ignoring_signals() -> None:
    """A background job starts with these ignored. A handler, unlike that, does not survive exec."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
