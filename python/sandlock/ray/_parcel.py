"""A snapshot on its way to another machine. tar packs and unpacks it, inside sandboxes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import BranchAction, Image, PolicyError, Sandbox, SandboxError, _native, pull_image
from ._files import LARGEST_ARCHIVE, UNTAR, require

ABORT: dict[str, Any] = {"on_exit": BranchAction.ABORT, "on_error": BranchAction.ABORT}
# What the policy keeps from a workload is not sent either.
_GUARDS = ("fs_denied", "fs_hidden", "fs_excepted", "fs_broker", "as_project")
# In an image, tar may be a workload's own.
_LIMITS: dict[str, Any] = {"max_memory": "4G", "max_processes": 64, "max_disk": "8G"}
_TIMEOUT = 600
_ARGUMENT_BYTES = 100_000


@dataclass(frozen=True)
class ImageName:
    """An image of this machine, as another can pull it."""

    references: list[str]
    id: str

    @staticmethod
    def of(rootfs: str) -> ImageName:
        references = _native.image_references(os.fsencode(rootfs))
        if not references:
            raise PolicyError("the image has no name under which a node could pull it")
        return ImageName(references, _image_id(rootfs))

    def pull(self) -> Image:
        causes = []
        for reference in self.references:
            try:
                image = pull_image(reference)
            except (PolicyError, SandboxError) as error:
                causes.append(str(error))
                continue
            if reference == "host" or _image_id(image.rootfs) == self.id:
                return image
            causes.append(f"{reference!r} is another image here; pull it by its digest")
        raise PolicyError("; ".join(causes))


def _image_id(rootfs: str) -> str:
    return os.path.basename(os.path.dirname(rootfs))


@dataclass(repr=False)
class Parcel:
    """All of its project, since no node has that, and what it changes in its image."""

    project: str = ""
    project_archive: bytes = b""
    image: ImageName | None = None
    deleted: list[str] = field(default_factory=list)
    root_archives: list[bytes] = field(default_factory=list)


def _batches(paths: list[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for path in paths:
        batch.append(f"./{path}")
        size += len(path)
        if size > _ARGUMENT_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def pack_snapshot(name: str, options: Mapping[str, Any]) -> Parcel:
    project, rootfs, changes = _native.snapshot_parts(os.fsencode(name))
    parcel = Parcel(project, image=ImageName.of(rootfs) if rootfs else None)
    parcel.deleted = [path for kind, path in changes if kind == "D"]
    guards = {option: options[option] for option in _GUARDS if option in options}
    room = LARGEST_ARCHIVE

    with Sandbox(from_snapshot=name, **guards | ABORT | _LIMITS) as sandbox:

        def pack(folder: str, *arguments: str) -> bytes:
            nonlocal room
            result = sandbox.run(
                ["tar", "-c", "-f", "-", *arguments], _TIMEOUT, cwd=folder, capture_limit=room
            )
            if result.stdout_truncated:
                raise PolicyError("the snapshot is over 2 GiB; make an image of it instead")
            room -= len(result.stdout)
            return require(result, "pack the snapshot")

        if project:
            parcel.project_archive = pack(project, ".")
        for batch in _batches([path for kind, path in changes if kind != "D"]):
            parcel.root_archives.append(pack("/", "--no-recursion", *batch))
    return parcel


def unpack_snapshot(parcel: Parcel, empty_folder: str) -> str:
    """Gives the name of a snapshot here, whose project is `empty_folder`."""
    options: dict[str, Any] = {"image": parcel.image.pull()} if parcel.image else {}
    if parcel.project:
        options["workdir"] = empty_folder
    with Sandbox(**options | ABORT | _LIMITS) as sandbox:
        action = "unpack the snapshot"
        for batch in _batches(parcel.deleted):
            require(sandbox.run(["rm", "-rf", *batch], _TIMEOUT, cwd="/"), action)
        for archive in parcel.root_archives:
            require(sandbox.run(UNTAR, _TIMEOUT, input=archive, cwd="/"), action)
        if parcel.project:
            require(
                sandbox.run(UNTAR, _TIMEOUT, input=parcel.project_archive, cwd=empty_folder), action
            )
        return sandbox.snapshot()
