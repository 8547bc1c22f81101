"""From Python values to a command for the library, which checks what they mean."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol, TypeAlias

from ._native import DEFAULT_CAPTURE_LIMIT
from .exceptions import PolicyError

StrPath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Argv: TypeAlias = Sequence[StrPath]
Env: TypeAlias = Mapping[str, StrPath]
Data: TypeAlias = bytes | bytearray | memoryview | str
# A Stdio::Mode and a descriptor.
Stream: TypeAlias = tuple[int, int]


class StdioMode(IntEnum):
    """Where one of a command's standard streams leads."""

    INHERIT = 0
    PIPED = 1
    NULL = 2


class HasFileno(Protocol):
    def fileno(self) -> int: ...


INHERIT: Stream = (StdioMode.INHERIT, -1)
NULL: Stream = (StdioMode.NULL, -1)
CAPTURE: Stream = (3, -1)
_DESCRIPTOR = 4
# Far beyond every limit, which the library then names, yet within its integers.
_HUGE = 2**62


@dataclass(slots=True)
class Command:
    argv: list[bytes]
    env: list[bytes]
    cwd: bytes | None
    timeout_ms: int | None
    input: bytes | None = None
    capture_limit: int = DEFAULT_CAPTURE_LIMIT
    max_cpu_ms: int | None = None
    stdin: Stream = NULL
    stdout: Stream = CAPTURE
    stderr: Stream = CAPTURE
    terminal: tuple[int, int] | None = None
    parked: bool = False


def make_command(
    argv: Argv,
    env: Env | None,
    cwd: StrPath | None,
    timeout: float | None,
    input: Data | None = None,
    capture_limit: int = DEFAULT_CAPTURE_LIMIT,
    max_cpu_time: float | None = None,
) -> Command:
    if isinstance(argv, str | bytes | os.PathLike):
        raise PolicyError('argv must be a list; for a shell line, write ["sh", "-c", line]')
    return Command(
        [encode(argument) for argument in argv],
        assignments(env, b"=") if env else [],
        None if cwd is None else encode(cwd),
        timeout_ms(timeout),
        None if input is None else to_bytes(input),
        whole_number("capture_limit", capture_limit, _HUGE),
        milliseconds("max_cpu_time", max_cpu_time),
    )


def encode(value: StrPath) -> bytes:
    try:
        return os.fsencode(value)
    except TypeError:
        raise PolicyError(f"expected str, bytes or a path, not {type(value).__name__}") from None
    except UnicodeError:
        # Its own message would quote the text.
        raise PolicyError("a string cannot be encoded for the file system") from None


def to_bytes(data: Data) -> bytes:
    if isinstance(data, str):
        return data.encode()
    return data if isinstance(data, bytes) else memoryview(data).tobytes()


def assignments(pairs: Env, separator: bytes) -> list[bytes]:
    if not isinstance(pairs, Mapping):
        raise PolicyError(f"expected a dict, not {type(pairs).__name__}")
    if any(separator in encode(key) for key in pairs):
        raise PolicyError(f"a key holds {separator.decode()!r}")
    return [encode(key) + separator + encode(value) for key, value in pairs.items()]


def whole_number(name: str, value: int, most: int = 2**31 - 1) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < 0:
        raise PolicyError(f"{name} must be a whole number of zero or more")
    return min(value, most)


def milliseconds(name: str, seconds: float | None) -> int | None:
    if seconds is None:
        return None
    if not isinstance(seconds, int | float) or isinstance(seconds, bool) or not seconds >= 0:
        raise PolicyError(f"{name} must be a number of seconds, and not negative")
    return math.ceil(min(seconds * 1000, _HUGE))


def timeout_ms(seconds: float | None) -> int | None:
    if isinstance(seconds, int | float) and not seconds > 0:
        raise PolicyError("a timeout must be above zero; pass None to have none")
    return milliseconds("a timeout", seconds)


def descriptor(file: int | HasFileno) -> Stream:
    return (_DESCRIPTOR, whole_number("a file", file) if isinstance(file, int) else file.fileno())


def stream(choice: StdioMode | HasFileno) -> Stream:
    if hasattr(choice, "fileno"):
        return descriptor(choice)
    try:
        return (StdioMode(choice), -1)
    except ValueError:
        raise PolicyError("a stream must be a StdioMode or an open file") from None
