"""How late a timeout fires while another client makes the supervisor work."""

import contextlib
import functools
import subprocess
import threading
from collections.abc import Callable, Iterator

from bench.harness import Bench
from support import Sandlock, Terminal, wait_for

TIMEOUT_MS = 200
CROWD = 1000
FILES = 20_000
# Each cell in its own colour, which is the most work that a screen can be.
PAINT = r"while :; do printf '\033[3%dmx' 1 2 3 4 5 6 7; done"


def lateness(program: Sandlock, name: str) -> float:
    """The worst of a few, by the supervisor's own account, which ends when the command is gone."""
    late = []
    for _ in range(5):
        timed = ("exec", "--status-fd", 1, "--timeout", f"{TIMEOUT_MS}ms", name, "--", "sleep", 9)
        result = program(*timed)
        result.returncode = 0
        late.append(float(result.json()["wall_ms"] - TIMEOUT_MS))
    return max(late)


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
    project = bench.folder / "project"
    project.mkdir()
    variables = {f"V{number}": "1" for number in range(30_000)}

    crowded = program.start()
    program("exec", crowded, "-e", f"for _ in $(seq {CROWD}); do sleep 600 >&- 2>&- & done").ok()
    drafted = program.start("--workdir", project, "--on-exit", "abort", cwd=project)
    program("exec", drafted, "-e", f"cd {project} && seq {FILES} | xargs touch").ok()
    painted = program.start("--tty", "-e", PAINT)
    plain = program.start()

    def attach() -> None:
        terminal = Terminal(bench.sandlock, "attach", painted)
        terminal.expect("x")
        terminal.close()

    loads: dict[str, tuple[str, Callable[[], object]]] = {
        f"`inspect` of {CROWD:,} processes": (crowded, lambda: program.inspect(crowded)),
        f"`diff` of {FILES:,} files": (drafted, lambda: program("diff", drafted).ok()),
        "`attach` to a busy screen": (painted, attach),
        "`exec` with 30,000 variables": (plain, lambda: Spawn(plain, variables)),
    }
