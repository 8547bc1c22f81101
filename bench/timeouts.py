"""How late a timeout fires while another client makes the supervisor work."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterator

from bench.harness import Bench
from support import Sandlock, Terminal
from support.control import Control

TIMEOUT_MS = 200
CROWD = 1000
# Each cell in its own colour, which is the most work that a screen can be.
PAINT = r"while :; do printf '\033[3%dmx' 1 2 3 4 5 6 7; done"


def lateness(program: Sandlock, name: str) -> float:
    """The worst of ten, from the deadline until the command is gone."""
    timed = ("exec", "--status-fd", 1, "--timeout", f"{TIMEOUT_MS}ms", name, "--", "sleep", 9)
    took = [float(json.loads(program(*timed).stdout)["wall_ms"]) for _ in range(10)]
    return max(took) - TIMEOUT_MS


@contextlib.contextmanager
def repeating(work: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            work()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def measure(bench: Bench) -> None:
    program = Sandlock()
    plain, crowded = program.start(), program.start()
    program("exec", crowded, "-e", f"for _ in $(seq {CROWD}); do sleep 600 >&- 2>&- & done").ok()
    painted = program.start("--tty", "-e", PAINT)
    variables = [f"V{number}=1" for number in range(30_000)]

    def attach() -> None:
        terminal = Terminal(bench.sandlock, "attach", painted, rows=200, cols=400)
        terminal.expect("x")
        terminal.close()

    def spawn() -> None:
        with Control(plain) as control:
            control.request("spawn", argv=["true"], env=variables)
            control.receive()

    loads: dict[str, tuple[str, Callable[[], object]]] = {
        "attaches to a busy screen": (painted, attach),
        f"inspects {CROWD:,} processes": (crowded, lambda: program.inspect(crowded)),
        "passes 30,000 variables": (plain, spawn),
    }
    for title, (name, work) in loads.items():
        with repeating(work):
            late = lateness(program, name)
        program("kill", "--grace", 0, name).ok()
        bench.record(f"A timeout's delay while a client {title}", late, "ms", at_most=100)
