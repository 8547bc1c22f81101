"""Waiting for events. The time limit only turns a hang into a failure."""

import os
import select
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

from .processes import alive, descendants, process_stat

PATIENCE = float(os.environ.get("SANDLOCK_TEST_PATIENCE", 30))

T = TypeVar("T")


def wait_for(probe: Callable[[], T | None], what: str = "", timeout: float = PATIENCE) -> T:
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what or probe}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def wait_for_file(path: Path) -> str:
    """Its text, once it has any."""
    return wait_for(lambda: path.read_text() if path.exists() else "", str(path))


def wait_gone(*pids: int) -> None:
    wait_for(lambda: not any(map(alive, pids)), f"the end of {pids}")


def wait_running(name: str) -> int:
    """The pid of our descendant `name`. A shell can lose a signal that comes before its exec."""

    def find() -> int | None:
        stats = {pid: process_stat(pid) for pid in descendants(os.getpid())}
        return next((pid for pid, stat in stats.items() if stat and stat.name == name), None)

    return wait_for(find, f"{name} to run")


def read_line(stream: IO[Any] | int) -> str:
    """One line, without its end. Buffers nothing, so it mixes with communicate()."""
    fd = stream if isinstance(stream, int) else stream.fileno()
    poller = select.poll()
    poller.register(fd, select.POLLIN)
    line = b""
    while not line.endswith(b"\n"):
        assert poller.poll(PATIENCE * 1000), f"timed out waiting for a line, after {line!r}"
        byte = os.read(fd, 1)
        assert byte, f"the stream ended after {line!r}"
        line += byte
    return line[:-1].decode(errors="replace")
