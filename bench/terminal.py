"""Keystroke echo and bulk output through `attach`, beside tmux."""

import os
import select
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from bench.harness import Bench, Contender, stopwatch
from support import PATIENCE, Sandlock, Terminal

MEGABYTES = 8


@contextmanager
def attached(bench: Bench, script: str) -> Iterator[dict[str, Terminal]]:
    """The same script behind each contender. It prints "ready" first."""
    name = Sandlock().start("--tty", "-r", ".", "--", "sh", "-c", script)
    tmux = ["tmux", "-f", "/dev/null", "-S", f"{bench.folder}/{name}.tmux"]
    terminals = {
        "sandlock": Terminal(bench.sandlock, "attach", name),
        "tmux": Terminal(*tmux, "new-session", "sh", "-c", script),
        "bare": Terminal("sh", "-c", script),
    }
    try:
        for terminal in terminals.values():
            terminal.expect("ready")
        yield terminals
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)
        for terminal in terminals.values():
            terminal.close()


def round_trip(terminal: Terminal, key: bytes, answer: bytes) -> Contender:
    def press() -> None:
        os.write(terminal.master, key)
        while select.select([terminal.master], [], [], PATIENCE)[0]:
            if answer in os.read(terminal.master, 1 << 16):
                return
        raise TimeoutError("the terminal did not answer")

    timer = stopwatch(press)

    def sample() -> float:
        while select.select([terminal.master], [], [], 0.001)[0]:
            os.read(terminal.master, 1 << 16)
        return timer()

    return sample


def echo(terminal: Terminal) -> Contender:
    trip = round_trip(terminal, b"~", b"~")
    return lambda: trip() * 1000


def bulk(terminal: Terminal) -> Contender:
    trip = round_trip(terminal, b"\r", b"~")
    return lambda: MEGABYTES * 1000 / trip()


def measure(bench: Bench) -> None:
    with attached(bench, "stty raw -echo; echo ready; exec cat") as terminals:
        echoes = {name: echo(terminal) for name, terminal in terminals.items()}
        bench.compare("Keystroke echo", echoes, against="tmux", rounds=1000, unit="µs", at_most=1)

    lines = (b"%079d\n" % number for number in range(MEGABYTES * 1_000_000 // 80))
    (bench.folder / "text").write_bytes(b"".join(lines))
    script = "echo ready; while read _; do cat text; echo ~~; done"
    with attached(bench, script) as terminals:
        floods = {name: bulk(terminal) for name, terminal in terminals.items()}
        bench.compare("Terminal output", floods, against="tmux", rounds=10, unit="MB/s", at_least=1)
