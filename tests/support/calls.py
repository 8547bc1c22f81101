"""Raw system calls, many to a launch, made by tests/guests/calls.cpp.

A probe is a call(), or a tuple of them in which FIRST stands for the first one's result.
"""

import os
import platform
import socket
import struct
import subprocess
from collections.abc import Mapping
from typing import Any

from .host import guest, landlock_abi
from .program import Sandlock

X86 = platform.machine() == "x86_64"
AT_FDCWD = -100
DENIED = {"EACCES", "EPERM"}
# A filter may also pretend that the kernel lacks the feature.
REFUSED = DENIED | {"ENOSYS", "EAFNOSUPPORT", "EPROTONOSUPPORT", "ENOTSUP", "EOPNOTSUPP"}


class Spelled(str):
    """Text in the guest's own notation."""


FIRST = Spelled("$")


def _spell(value: Any) -> str:
    if isinstance(value, Spelled):
        return value
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, tuple):
        return " ".join(map(_spell, value))
    if isinstance(value, list):
        return f"[ {_spell(tuple(value))} ]"
    return "x" + os.fsencode(value).hex()


def call(name: str | int, *args: Any) -> Spelled:
    """Bytes, text and paths go by address, and so does a list, as an array of 64-bit words."""
    return Spelled(f"( {name} {_spell(args)} )")


def opened(path: Any, flags: int = os.O_RDONLY) -> Spelled:
    return call("openat", AT_FDCWD, path, flags, 0o644)


def address(target: Any) -> tuple[int, bytes]:
    """The family and the sockaddr of (host, port), or of a Unix socket's name."""
    if not isinstance(target, tuple):
        return socket.AF_UNIX, struct.pack("H", socket.AF_UNIX) + os.fsencode(target)
    host, port = target
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    head = struct.pack("H", family) + struct.pack("!H", port)
    raw = socket.inet_pton(family, host)
    return family, head + (bytes(4) + raw + bytes(4) if ":" in host else raw + bytes(8))


def connect(target: Any, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> Spelled:
    family, raw = address(target)
    return call("connect", call("socket", family, kind, protocol), raw, len(raw))


def listen(target: Any) -> tuple[Spelled, ...]:
    family, raw = address(target)
    made = call("socket", family, socket.SOCK_STREAM, 0)
    return made, call("bind", FIRST, raw, len(raw)), call("listen", FIRST, 1)


def sends(target: Any, kind: int = socket.SOCK_DGRAM, flags: int = 0) -> dict[str, Spelled]:
    """Each way to send to an address from an unconnected socket."""
    family, raw = address(target)
    made = call("socket", family, kind, 0)
    message = [raw, len(raw), [b"x", 1], 1, 0, 0, 0, 0]
    return {
        "sendto": call("sendto", made, b"x", 1, flags, raw, len(raw)),
        "sendmsg": call("sendmsg", made, message, flags),
        "sendmmsg": call("sendmmsg", made, message, 1, flags),
    }


def command(probes: Mapping[str, Any]) -> list[str]:
    return [guest("calls"), *map(_spell, probes.values())]


def verdicts(probes: Mapping[str, Any], output: str) -> dict[str, str]:
    return dict(zip(probes, output.split(), strict=True))


def bare(probes: Mapping[str, Any], **options: Any) -> dict[str, str]:
    """What each probe gives with no sandbox."""
    return verdicts(probes, subprocess.check_output(command(probes), text=True, **options))


def confined(
    sandlock: Sandlock, probes: Mapping[str, Any], *flags: Any, **options: Any
) -> dict[str, str]:
    return verdicts(probes, sandlock("run", *flags, "--", *command(probes), **options).ok().stdout)


def assert_all(results: Mapping[str, str], expected: str | set[str]) -> None:
    allowed = {expected} if isinstance(expected, str) else expected
    others = {name: result for name, result in results.items() if result not in allowed}
    assert results and not others, f"expected {expected}, but: {others}"


def race(sandlock: Sandlock, mode: str, good: Any, bad: Any, *flags: Any) -> None:
    """Runs tests/guests/race.cpp, and asserts that the call met both values."""
    output = sandlock("run", *flags, "--", guest("race"), mode, good, bad).ok().stdout
    passed, refused = map(int, output.split())
    assert passed and refused


def has_datagrams(abi: int | None, contained: bool) -> bool:
    """A container blocks the call that the broker needs to send on a sandbox's behalf."""
    return not contained or min(abi or landlock_abi(), landlock_abi()) >= 10
