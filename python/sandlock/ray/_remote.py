"""A lasting sandbox on some node."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
import weakref
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import ray
from ray.exceptions import RayActorError, RayError

from .. import Foreground, Result, Sandbox, SandboxError
from .._command import Argv, Data
from .._policy import changed_options
from ._calls import Answer, entries, seal
from ._files import Files, pack_files
from ._order import fetched, make_order
from ._placement import Placement, describe_node

HandleT = TypeVar("HandleT", bound="_Handle")
_LOOK_SECONDS = 5


class NodeLostError(SandboxError):
    """The node or the worker of a RemoteSandbox has died, and the sandbox with it."""


class _Link:
    """To the actor that holds the sandbox."""

    def __init__(self, actor: Any, node: str) -> None:
        self.actor = actor
        self._node = describe_node(node)

    @contextlib.contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        try:
            yield
        except RayActorError:
            raise NodeLostError(
                f"the sandbox on {self._node} is lost, with its files; start another"
            ) from None

    def send(self, method: str, *arguments: Any) -> Any:
        if self.actor is None:
            raise SandboxError("the sandbox has been closed")
        return self.actor.call.remote(method, seal(*arguments))

    def ask(self, method: str, *arguments: Any) -> Any:
        reference = self.send(method, *arguments)
        with self._noticing_loss():
            try:
                return _value(ray.get(reference))
            except KeyboardInterrupt:
                ray.cancel(reference)
                ray.wait([reference])
                raise

    async def ask_async(self, method: str, *arguments: Any) -> Any:
        reference = self.send(method, *arguments)
        with self._noticing_loss():
            try:
                return _value(await reference)
            except asyncio.CancelledError:
                ray.cancel(reference)
                with contextlib.suppress(RayError):
                    await reference
                raise


def _value(fields: dict[str, Any]) -> Any:
    answer = Answer(**fields)
    if answer.error:
        raise answer.error
    return answer.value


class _Member:
    """What a sandbox and its handles share. The local classes document each method."""

    _link: _Link
    _number = 0

    def _call(self, member: str, *args: Any, **keywords: Any) -> Any:
        return self._link.ask("call", self._number, member, args, keywords)

    async def _call_async(self, member: str, *args: Any, **keywords: Any) -> Any:
        return await self._link.ask_async("call", self._number, member, args, keywords)

    @property
    def pid(self) -> int | None:
        """On its node."""
        pid: int | None = self._call("pid")
        return pid

    @property
    def is_running(self) -> bool:
        return bool(self._call("is_running"))

    def wait(self, timeout: float | None = None) -> Result:
        result: Result = self._call("wait", timeout)
        return result

    async def wait_async(self, timeout: float | None = None) -> Result:
        result: Result = await self._call_async("wait", timeout)
        return result

    def kill(self) -> None:
        self._call("kill")

    def pause(self) -> None:
        self._call("pause")

    def resume(self) -> None:
        self._call("resume")


def _release(link: _Link, number: int) -> None:
    if link.actor is not None and ray.is_initialized():
        link.send("release", number)


class _Handle(_Member):
    def __init__(self, link: _Link, number: int) -> None:
        self._link, self._number = link, number
        weakref.finalize(self, _release, link, number).atexit = False

    def terminate(self, grace: float | None = None) -> Result:
        result: Result = self._call("terminate", grace)
        return result

    def send_signal(self, sig: int) -> None:
        self._call("send_signal", sig)

    def __enter__(self: HandleT) -> HandleT:
        return self

    def __exit__(self, *exception: object) -> None:
        with contextlib.suppress(NodeLostError):
            self.kill()


class RemoteProcess(_Handle):
    def start(self) -> None:
        self._call("start")


class RemoteTerminal(_Handle):
    def read(self, timeout: float | None = None) -> bytes:
        return bytes(self._call("read", timeout))

    async def read_async(self, timeout: float | None = None) -> bytes:
        return bytes(await self._call_async("read", timeout))

    def write(self, data: Data) -> None:
        self._call("write", data)

    async def write_async(self, data: Data) -> None:
        await self._call_async("write", data)

    @property
    def eof(self) -> bool:
        return bool(self._call("eof"))

    def resize(self, rows: int, cols: int) -> None:
        self._call("resize", rows, cols)

    def foreground(self) -> Foreground:
        return Foreground(*self._call("foreground"))

    def signal_foreground(self, sig: int) -> None:
        self._call("signal_foreground", sig)


class RemoteSandbox(_Member):
    """Inside `with`, a sandbox with this one's policy stays up on a node that can enforce it."""

    def __init__(
        self,
        sandbox: Sandbox,
        *,
        files: Files | None = None,
        ray_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._sandbox, self._files, self._ray_options = sandbox, files, ray_options
        self._opened: _Link | None = None
        self.node: str | None = None
        """The id of its node."""
        self.outcome: Result | None = None

    @property
    def _link(self) -> _Link:  # type: ignore[override]
        if self._opened is None:
            raise SandboxError("no sandbox is up; do this inside `with`")
        return self._opened

    def __enter__(self) -> RemoteSandbox:
        if self._opened:
            raise SandboxError("this RemoteSandbox is already in a `with`; use another one")
        placement = Placement(self._sandbox, self._ray_options)
        order, parcel = make_order(self._sandbox)
        order.options["name"] = self._sandbox.name
        arguments = seal(order), parcel, pack_files(self._files)
        while not self._opened:
            actor = entries()[1].options(**placement.options()).remote()
            try:
                self._open(actor, arguments, placement)
            finally:
                if not self._opened:
                    ray.kill(actor)
        return self

    def _open(self, actor: Any, arguments: tuple[Any, ...], placement: Placement) -> None:
        reference = actor.open.remote(*arguments)
        while not ray.wait([reference], timeout=_LOOK_SECONDS)[0]:
            placement.require_node()
        try:
            answer = Answer(**ray.get(reference))
        except RayActorError:
            raise NodeLostError("the sandbox's node was lost while it started") from None
        if answer.error:
            raise answer.error
        if answer.unfit:
            placement.leave_out(answer.node, answer.unfit)
        else:
            self.node, self._opened = answer.node, _Link(actor, answer.node)

    def __exit__(self, exception_type: object, *_: object) -> None:
        link, self._opened = self._link, None
        try:
            self.outcome = link.ask("close", exception_type is None)
        except NodeLostError:
            if exception_type is None:
                raise
        finally:
            ray.kill(link.actor)
            link.actor = None

    def run(self, argv: Argv, *args: Any, **options: Any) -> Result:
        result: Result = self._call("run", argv, *args, **options)
        return result

    async def run_async(self, argv: Argv, *args: Any, **options: Any) -> Result:
        result: Result = await self._call_async("run", argv, *args, **options)
        return result

    def spawn(self, argv: Argv, *args: Any, **options: Any) -> RemoteProcess:
        return RemoteProcess(self._link, self._call("spawn", argv, *args, **options))

    def create(self, argv: Argv, *args: Any, **options: Any) -> RemoteProcess:
        return RemoteProcess(self._link, self._call("create", argv, *args, **options))

    def start(self) -> None:
        self._call("start")

    def terminal(self, argv: Argv, *args: Any, **options: Any) -> RemoteTerminal:
        return RemoteTerminal(self._link, self._call("terminal", argv, *args, **options))

    def inspect(self) -> dict[str, Any]:
        return dict(self._call("inspect"))

    def ports(self) -> dict[int, int]:
        """On its node's loopback."""
        return dict(self._call("ports"))

    def allow(self, **rules: Any) -> list[str]:
        return list(self._call("allow", **rules))

    def revoke(self, **rules: Any) -> list[str]:
        return list(self._call("revoke", **rules))

    def snapshot(self) -> str:
        """Fetches its workspace. The name is a `from_snapshot` for this process's remote runs."""
        name = f"remote-{uuid.uuid4().hex}"
        fetched[name] = self._link.ask("snapshot")
        return name

    def fork(self, **options: Any) -> RemoteSandbox:
        """Another, on any node, from a snapshot taken now. Its writes are aborted."""
        inherited = changed_options(self._sandbox)
        for option in ("image", "on_exit", "on_error"):
            inherited.pop(option, None)
        given: dict[str, Any] = inherited | options | {"from_snapshot": self.snapshot()}
        return RemoteSandbox(Sandbox(**given), ray_options=self._ray_options)
