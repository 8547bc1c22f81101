"""A thousand sandboxes, and what ten times the usual load costs."""

import contextlib
from collections.abc import Callable

from bench.harness import Bench, Contender, stopwatch, timed
from soak import crowd
from support import Sandlock
from support.control import Control


def measure(bench: Bench) -> None:
    size = 100 if bench.quick else 1000
    found = crowd.measure(size)
    bench.record(f"`list` of {size:,} sandboxes", found.list_ms, "ms", at_most=1000)
    bench.record("Idle supervisor among them, PSS", found.supervisor_pss_kb, "kB", at_most=1500)

    name = Sandlock().start()

    def grants(count: int) -> Contender:
        for number in range(count):
            (bench.folder / str(number)).mkdir(exist_ok=True)
        return timed(
            bench.sandlock, "run", *(f"--fs-write={n}" for n in range(count)), "--", "true"
        )

    def output(megabytes: int) -> Contender:
        source = ("seq", "-f", "%079.0f", megabytes * 12_500)
        return timed(bench.sandlock, "run", "--tty", "--", *source)

    def commands(count: int) -> Contender:
        script = f'for _ in $(seq {count}); do "$@" & done; wait'
        return timed("sh", "-c", script, "sh", bench.sandlock, "exec", name, "--", "true")

    def clients(count: int) -> Contender:
        def ask() -> None:
            with contextlib.ExitStack() as stack:
                for _ in range(count):
                    stack.enter_context(Control(name)).request("status")

        return stopwatch(ask)

    loads: list[tuple[str, Callable[[int], Contender], int]] = [
        ("grants", grants, 100),
        ("MB of terminal output", output, 1),
        ("commands at once", commands, 10),
        ("clients at once", clients, 20),
    ]
    for what, load, usual in loads:
        tenth = f"a tenth ({usual})"
        contenders = {"sandlock": load(10 * usual), tenth: load(usual)}
        bench.compare(f"{10 * usual:,} {what}", contenders, against=tenth, rounds=15, at_most=10)
