"""Files that are sent along. They are unpacked inside the sandbox, and go with it."""

from __future__ import annotations

import io
import os
import tarfile
import time
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import TypeAlias

from .. import PolicyError, Result, Sandbox, SandboxError

# Under each relative name: its content, or a file or folder of this machine.
Files: TypeAlias = Mapping[str, "bytes | str | os.PathLike[str]"]

LARGEST_ARCHIVE = 2 << 30
UNTAR = ("tar", "-x", "-o", "-p", "-f", "-")


def pack_files(files: Files | None) -> bytes:
    """Empty if there are none."""
    if not files:
        return b""
    packed = io.BytesIO()

    def check_room(member: tarfile.TarInfo) -> tarfile.TarInfo:
        if packed.tell() + member.size > LARGEST_ARCHIVE:
            raise PolicyError("the files are over 2 GiB; put them into an image")
        return member

    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, content in files.items():
            if name.startswith("/") or ".." in PurePosixPath(name).parts or not name:
                raise PolicyError(f"the file name {name!r} must be relative, and hold no '..'")
            if isinstance(content, os.PathLike):
                archive.add(os.path.realpath(content), name, filter=check_room)
                continue
            data = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = len(data), 0o755, int(time.time())
            archive.addfile(check_room(member), io.BytesIO(data))
    return packed.getvalue()


def require(result: Result, action: str) -> bytes:
    if not result.success:
        said = result.stderr[-300:].decode(errors="replace")
        cause = result.error or (repr(said) if said else result.reason.name)
        raise SandboxError(f"cannot {action}: {cause}")
    return result.stdout


def unpack_files(sandbox: Sandbox, archives: list[bytes], in_place: bool) -> str | None:
    """Gives the folder in which commands must start, unless that is the sandbox's own."""
    move = "" if in_place else 'cd "${TMPDIR:-/tmp}" && pwd && '
    folder = b""
    for archive in filter(None, archives):
        result = sandbox.run(["sh", "-c", f"{move}exec {' '.join(UNTAR)}"], input=archive)
        folder = require(result, "unpack the files")
    return os.fsdecode(folder.rstrip(b"\n")) or None
