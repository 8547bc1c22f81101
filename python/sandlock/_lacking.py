"""What multikernel/sandlock has and this package lacks. Each use of one says so."""

from __future__ import annotations

from typing import NoReturn

from . import _native

OPTIONS = dict(_native.lacking_options())

_CALLBACKS = "on_access decides what would be refused, and `audit` records it"
_CHECKPOINTS = "snapshot() records a sandbox's files, and no process"
_DIFF = "`sandlock diff --patch` shows what a workspace holds"
_NAMES = {
    **dict.fromkeys(("SyscallEvent", "PolicyContext", "run_with_handlers"), _CALLBACKS),
    **dict.fromkeys(("Handler", "HandlerCtx", "NotifAction", "ExceptionPolicy"), _CALLBACKS),
    **dict.fromkeys(("sandlock.handler", "sandlock.presets"), _CALLBACKS),
    **dict.fromkeys(("Checkpoint", "SkippedFd", "checkpoint"), _CHECKPOINTS),
    **dict.fromkeys(("restore_interactive", "restore_skipped"), _CHECKPOINTS),
    **dict.fromkeys(("ForkResult", "fork(n)", "reduce"), _CHECKPOINTS),
    **dict.fromkeys(("Entry", "renames", "upper_dir", "before", "after"), _DIFF),
    **dict.fromkeys(("content_unchanged", "type_changed"), _DIFF),
    "sandlock.mcp": "the command `sandlock mcp` is a server",
    "sandlock.guard": "import sandlock_guard itself",
}


def describe(name: str) -> str:
    return _native.describe_lacking(name, _NAMES[name])


def refuse_import(module: str, name: str) -> NoReturn:
    """For a module's __getattr__. `from ... import` would hide an AttributeError's message."""
    if name in _NAMES:
        raise ImportError(describe(name))
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def check_option(name: str, value: object) -> None:
    """One that is switched off does no harm. An empty list of GPUs means all of them."""
    if value is not None and value is not False:
        raise TypeError(OPTIONS[name])


class _Member:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> None:
        if self._name not in OPTIONS:
            raise AttributeError(describe(self._name))

    def __set__(self, instance: object, value: object) -> None:
        if self._name not in OPTIONS:
            raise AttributeError(describe(self._name))
        check_option(self._name, value)


def mark_members(owner: type, *names: str) -> None:
    for name in names:
        setattr(owner, name, _Member(name))
