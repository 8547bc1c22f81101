"""The Python library, beside subprocess."""

import subprocess
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bench.harness import BWRAP, Bench, Contender, python_host, stopwatch
from support import BUILD

if TYPE_CHECKING:
    from sandlock import Sandbox

TRUE = ["/bin/true"]
PACKAGE = str(BUILD / "python")

# Fills a heap, and then times a fresh sandbox for each line that it reads.
HOST = """
import sys, time
from sandlock import Sandbox
heap = b"x" * int(sys.argv[1])
sandbox = Sandbox()
for _ in sys.stdin:
    start = time.perf_counter()
    assert sandbox.run(["/bin/true"]).success
    print((time.perf_counter() - start) * 1000, flush=True)
"""


def through_subprocess(argv: Sequence[str]) -> Contender:
    return stopwatch(lambda: subprocess.run(argv, capture_output=True, check=True))


def through(sandbox: "Sandbox") -> Contender:
    def run() -> None:
        if not (result := sandbox.run(TRUE)).success:
            raise RuntimeError(result)

    return stopwatch(run)


def measure(bench: Bench) -> None:
    sys.path.insert(0, PACKAGE)
    from sandlock import Sandbox

    bare = through_subprocess(TRUE)
    with Sandbox() as lasting:
        bench.compare(
            "Python: a captured run inside `with`",
            {"sandlock": through(lasting), "subprocess": bare},
            against="subprocess",
            rounds=1000,
            at_most=1.4,
        )
    bench.compare(
        "Python: a captured run in a fresh sandbox",
        {
            "sandlock": through(Sandbox()),
            "bubblewrap": through_subprocess([*BWRAP, *TRUE]),
            "subprocess": bare,
        },
        against="bubblewrap",
        rounds=500,
        at_most=1.0,
    )
    with python_host(HOST, 4 << 30, PACKAGE) as large, python_host(HOST, 0, PACKAGE) as small:
        bench.compare(
            "Python: a fresh sandbox from a host with a 4 GiB heap",
            {"sandlock": large, "small heap": small},
            against="small heap",
            rounds=500,
            at_most=1.05,  # equal, within the noise of a median
        )
