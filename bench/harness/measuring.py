"""Measuring contenders in turn, so that all of them see the same machine."""

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from support import SANDLOCK

# A benchmark's own PATH has only the system's folders.
CALLERS_PATH = os.environ.get("PATH")

# Takes one sample.
Contender = Callable[[], float]

BWRAP = (
    *("bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-all", "--die-with-parent", "--new-session"),
)


def stopwatch(action: Callable[[], object]) -> Contender:
    """The milliseconds that `action` takes."""

    def sample() -> float:
        start = time.perf_counter()
        action()
        return (time.perf_counter() - start) * 1000

    return sample


def timed(*argv: object) -> Contender:
    """The milliseconds from spawning a command to reaping it. It must succeed."""
    words = [str(word) for word in argv]
    program = shutil.which(words[0]) or words[0]
    environment = dict(os.environb)
    quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in (0, 1, 2)]

    def run() -> None:
        _, status = os.waitpid(os.posix_spawn(program, words, environment, file_actions=quiet), 0)
        if status:
            raise RuntimeError(f"{words} ended with {os.waitstatus_to_exitcode(status)}")

    return stopwatch(run)


@contextlib.contextmanager
def python_host(program: str, argument: object, package: object) -> Iterator[Contender]:
    """A program that prints one sample for each line that it reads. `package` is its PYTHONPATH."""
    with subprocess.Popen(
        ["/usr/bin/python3", "-c", program, str(argument)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env={**os.environ, "PYTHONPATH": str(package)},
    ) as host:

        def sample() -> float:
            assert host.stdin and host.stdout
            host.stdin.write(b"\n")
            return float(host.stdout.readline())

        yield sample


@dataclass
class Figure:
    """Medians by contender. The first is ours, and the goal is for its ratio to `against`."""

    title: str
    unit: str
    values: dict[str, float]
    against: str | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def score(self) -> float:
        ours = next(iter(self.values.values()))
        return ours / self.values[self.against] if self.against else ours

    @property
    def met(self) -> bool:
        too_low = self.at_least is not None and self.score < self.at_least
        too_high = self.at_most is not None and self.score > self.at_most
        return not (too_low or too_high)


@dataclass
class Bench:
    """`folder` is empty and current. HOME, TMPDIR and the runtime folder are private."""

    folder: Path
    quick: bool = False
    sandlock: str = SANDLOCK
    figures: list[Figure] = field(default_factory=list)

    def compare(
        self,
        title: str,
        contenders: Mapping[str, Contender],
        *,
        against: str | None,
        rounds: int,
        unit: str = "ms",
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        """Samples each contender once a round, in shuffled order, after a round of warm-up."""
        samples: dict[str, list[float]] = {name: [] for name in contenders}
        order = list(contenders)
        shuffler = random.Random(0)
        for _ in range(1 + (max(1, rounds // 10) if self.quick else rounds)):
            shuffler.shuffle(order)
            for name in order:
                samples[name].append(contenders[name]())
        medians = {name: statistics.median(values[1:]) for name, values in samples.items()}
        self.figures.append(Figure(title, unit, medians, against, at_most, at_least))

    def record(self, title: str, value: float, unit: str, at_most: float | None = None) -> None:
        """A figure that has no peer."""
        self.figures.append(Figure(title, unit, {"sandlock": value}, at_most=at_most))
