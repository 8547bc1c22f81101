"""multikernel/sandlock's spellings of what this package has."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from . import _lacking
from ._command import encode
from .exceptions import PolicyError

P = ParamSpec("P")
T = TypeVar("T")
_LAST_PORT = 65535


def also_as(ours: str, theirs: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Lets a function take one of its arguments under another keyword."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def call(*args: P.args, **keywords: P.kwargs) -> T:
            if theirs in keywords and ours not in keywords:
                keywords[ours] = keywords.pop(theirs)
            return function(*args, **keywords)

        return call

    return decorate


def _translate_options(options: dict[str, Any]) -> dict[str, Any]:
    for name in options.keys() & _lacking.OPTIONS:
        _lacking.check_option(name, options.pop(name))
    if read_only := options.pop("fs_mount_ro", None):
        options["fs_mount"] = _with_read_only(options.get("fs_mount"), read_only)
    return options


def _with_read_only(mounts: Any, read_only: Any) -> dict[str, Any]:
    marked = {inside: encode(host) + b":ro" for inside, host in dict(read_only).items()}
    return {**(mounts or {}), **marked}


def speak_multikernel(sandbox: Any) -> None:
    """Lets Sandbox take multikernel/sandlock's own options, or say why it does not."""
    initialize = sandbox.__init__

    @functools.wraps(initialize)
    def translate(self: Any, **options: Any) -> None:
        initialize(self, **_translate_options(options))

    def add_read_only(self: Any, mounts: Any) -> None:
        self.fs_mount = _with_read_only(self.fs_mount, mounts)

    sandbox.__init__ = translate
    sandbox.fs_mount_ro = property(fset=add_read_only)
    sandbox.cpu_pct = lambda self: self.max_cpu
    members = (
        "checkpoint",
        "restore_interactive",
        "restore_skipped",
        "run_with_handlers",
        "reduce",
        "upper_dir",
    )
    _lacking.mark_members(sandbox, *_lacking.OPTIONS, *members)


def min_landlock_abi() -> int:
    """The oldest Landlock that sandlock runs on."""
    return 2


def parse_ports(specs: Iterable[int | str]) -> list[int]:
    """Every port that numbers, or texts such as "80,9000-9005", name. They are sorted."""
    ports: set[int] = set()
    for piece in (piece for spec in specs for piece in str(spec).split(",")):
        found = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", piece.strip())
        named = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not named or named[-1] > _LAST_PORT:
            raise PolicyError(f"{piece!r} is not a port, or a range such as 9000-9005")
        ports.update(named)
    return sorted(ports)
