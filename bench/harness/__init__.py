"""A benchmark is a module bench/NAME.py with a function `measure(bench: Bench) -> None`."""

from .measuring import BWRAP, Bench, Contender, stopwatch, timed

__all__ = ["BWRAP", "Bench", "Contender", "stopwatch", "timed"]
