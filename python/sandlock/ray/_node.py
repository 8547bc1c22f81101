"""What runs in Ray's workers."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from .. import PolicyError, Result, Sandbox, SandboxError, _native, _waiting
from .._process import Handle
from ._files import unpack_files
from ._order import Order
from ._parcel import ABORT, Parcel, pack_snapshot, unpack_snapshot

_SNAPSHOT_SECONDS = 7 * 86400  # until one with no given name expires

# Ray cancels a task with no signal, so only a thread that wakes by itself sees it.
_waiting.longest_wait = 0.25


class Unfit(Exception):
    """This node cannot enforce the policy."""


def _shelf() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "sandlock/ray")


def _received_snapshot(order: Order, parcel: Any) -> tuple[str, str]:
    """Its name and its project here. One worker of a node unpacks it, for all of them."""
    folder = _shelf() / order.id
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(folder / "snapshot", "a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if not (name := record.read()):
            (folder / "project").mkdir(exist_ok=True)
            record.write(name := unpack_snapshot(ray.get(parcel), str(folder / "project")))
    return name, str(folder / "project")


def forget(order: Order) -> None:
    """Removes its snapshot, and what drivers that were killed have left."""
    for folder in _shelf().glob("*"):
        with contextlib.suppress(OSError, SandboxError):
            if folder.name == order.id:
                if name := (folder / "snapshot").read_bytes():
                    _native.discard_workspace(name)
            elif time.time() - folder.stat().st_mtime < _SNAPSHOT_SECONDS:
                continue
            shutil.rmtree(folder)


def _options_here(order: Order, parcel: list[Any]) -> dict[str, Any]:
    options = dict(order.options)
    if order.image:
        options["image"] = order.image.pull()
    if parcel:
        options["from_snapshot"], project = _received_snapshot(order, parcel[0])
        options |= ABORT
    if order.project:
        options["fs_mount"] = {**options.get("fs_mount", {}), order.project: project}
        options["workdir"] = order.project
        options.setdefault("cwd", order.project)
    return options


@contextlib.contextmanager
def _starting(order: Order, parcel: list[Any]) -> Iterator[Sandbox]:
    """The supervisor takes the secrets from this environment, which has them for no longer."""
    before = {name: os.environ[name] for name in order.secrets if name in os.environ}
    os.environ.update(order.secrets)
    try:
        yield Sandbox(**_options_here(order, parcel))
    except PolicyError as error:
        raise Unfit(error) from None
    finally:
        for name in order.secrets:
            del os.environ[name]
        os.environ.update(before)


def _has_own_folder(sandbox: Sandbox) -> bool:
    return bool(sandbox.cwd or sandbox.workdir)


def _starting_in(folder: str | None, keywords: dict[str, Any]) -> dict[str, Any]:
    if folder is None:
        return keywords
    return keywords | {"cwd": os.path.join(folder, os.fsdecode(keywords.get("cwd") or ""))}


def run(order: Order, parcel: list[Any], command: dict[str, Any], archives: list[bytes]) -> Result:
    with _starting(order, parcel) as sandbox:
        if not any(archives):
            # A refusal may be this command's or the node's. Starting in two steps tells which.
            with contextlib.suppress(PolicyError):
                return sandbox.run(**command)
        sandbox.__enter__()
    result = None
    try:
        folder = unpack_files(sandbox, archives, _has_own_folder(sandbox))
        result = sandbox.run(**_starting_in(folder, command))
    finally:
        sandbox.__exit__(None if result and result.success else SandboxError)
    assert sandbox.outcome
    return replace(result, changes=sandbox.outcome.changes, workspace=sandbox.outcome.workspace)


class Host:
    """One lasting sandbox. Handles stay here, and the driver knows them by number."""

    def __init__(self, order: Order, parcel: list[Any], archive: bytes) -> None:
        self._order = order
        self._numbers = itertools.count(1)
        self._handles: dict[int, Handle] = {}
        self._folder: str | None = None
        try:
            with _starting(order, parcel) as self._sandbox:
                self._sandbox.__enter__()
        except BaseException:
            forget(order)
            raise
        try:
            self._folder = unpack_files(self._sandbox, [archive], _has_own_folder(self._sandbox))
        except BaseException:
            self.close(success=False)
            raise

    async def call(
        self, number: int, member: str, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """Number 0 is the sandbox."""
        owner = self._handles[number] if number else self._sandbox
        if member in ("run", "spawn", "create", "terminal"):
            keywords = _starting_in(self._folder, keywords)
        if waiting := getattr(owner, f"{member}_async", None):
            return await waiting(*args, **keywords)
        value = getattr(owner, member)
        if callable(value):
            value = await asyncio.to_thread(value, *args, **keywords)
        if not isinstance(value, Handle):
            return value
        self._handles[number := next(self._numbers)] = value
        return number

    def release(self, number: int) -> None:
        self._handles.pop(number, None)

    def snapshot(self) -> Parcel:
        name = self._sandbox.snapshot()
        try:
            parcel = pack_snapshot(name, self._order.options)
        finally:
            _native.discard_workspace(name.encode())
        parcel.project = self._order.project or parcel.project
        return parcel

    def close(self, success: bool) -> Result | None:
        try:
            self._sandbox.__exit__(None if success else SandboxError)
        finally:
            forget(self._order)
        return self._sandbox.outcome
