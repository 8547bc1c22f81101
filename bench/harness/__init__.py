"""A benchmark is a module bench/NAME.py with a function `measure(bench: Bench) -> None`."""

from .measuring import BWRAP, Bench, Contender, python_host, stopwatch, timed
from .users import for_each_user

__all__ = ["BWRAP", "Bench", "Contender", "for_each_user", "python_host", "stopwatch", "timed"]
