"""What commands and sandboxes report."""

from __future__ import annotations

import logging
import warnings
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from ._lacking import mark_members


class ExitReason(IntEnum):
    """Why a command ended. The first cause stands: a timeout stays a timeout after the kill."""

    EXITED = 0
    SIGNALED = 1
    KILLED = 2
    TIMEOUT = 3
    MEMORY = 4
    PROCESSES = 5
    SETUP_FAILED = 6
    CPU_TIME = 7
    DISK = 8


@dataclass(frozen=True)
class Change:
    """A path in the workdir that was added ("A"), modified ("M") or deleted ("D")."""

    kind: str
    path: str


mark_members(Change, "before", "after", "content_unchanged", "type_changed")


@dataclass(frozen=True)
class Denial:
    """Something that the sandbox refused. `allow` holds the flags that would permit it."""

    operation: str
    target: str
    program: str
    count: int
    allow: list[str]
    guard: str = ""


@dataclass
class Result:
    """How a command ended, and what was captured."""

    success: bool
    exit_code: int = 0
    stdout: bytes = field(default=b"", repr=False)
    stderr: bytes = field(default=b"", repr=False)
    error: str | None = None
    reason: ExitReason = ExitReason.EXITED
    signal: int = -1
    status: int = 0
    wall_ms: int = 0
    cpu_ms: int = 0
    peak_memory_bytes: int = 0
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    denials: list[Denial] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    stages: list[Result] = field(default_factory=list)
    workspace: str | None = None
    """The name under which the writes are kept, set aside or pending, if they are."""

    @property
    def truncated(self) -> bool:
        """Whether output beyond the capture limit was dropped."""
        return self.stdout_truncated or self.stderr_truncated


class DryRunResult(Result):
    """A Result whose `changes` were discarded."""


class Foreground(NamedTuple):
    """Who holds a terminal, and whether it is blocked on input (None if unknown)."""

    pgid: int
    input_waiting: bool | None


@dataclass(frozen=True)
class SandboxInfo:
    """One entry of `sandlock list`."""

    name: str
    pid: int | None
    supervisor_pid: int
    state: str
    command: list[str]
    started_at: str
    tty: bool
    processes: int


def warn_of(messages: list[str]) -> None:
    # Reported from here, so that each distinct message is shown once and not once for each caller.
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=1)


def make_result(fields: dict[str, Any]) -> Result:
    for message in fields.pop("warnings", []):
        # A failed command is no cause for an exception, which a warning can be made into.
        if fields["workspace"] and fields["workspace"] in message:
            logging.getLogger("sandlock").warning("sandlock: %s", message)
        else:
            warn_of([message])
    reason = fields["reason"] = ExitReason(fields["reason"])
    if reason is ExitReason.SETUP_FAILED:
        fields["exit_code"] = fields["status"]
    fields["denials"] = [Denial(*denial) for denial in fields["denials"]]
    fields["changes"] = [Change(*change) for change in fields["changes"]]
    fields["stages"] = [make_result(stage) for stage in fields.get("stages", [])]
    success = reason is ExitReason.EXITED and fields["exit_code"] == 0 and not fields["error"]
    return Result(success, **fields)
