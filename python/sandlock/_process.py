"""Handles on running commands."""

from __future__ import annotations

import contextlib
import io
import os
import select
import sys
from collections.abc import Callable
from typing import Literal, TypeVar

from . import _native
from ._command import Data, milliseconds, to_bytes, whole_number
from ._results import Foreground, Result, make_result
from ._waiting import Steps, Wait, block, deadline_in, passed, suspend
from .exceptions import PolicyError, SandlockError

HandleT = TypeVar("HandleT", bound="Handle")
_IN, _OUT, _ERR = range(3)
_GROUP, _FOREGROUND = range(2)
_CHUNK = 65536


class Handle:
    """What a Process and a Terminal share. Dropping the handle of a running command kills it."""

    def __init__(self, native: _native.Process | None = None, lingers: bool = False) -> None:
        # Let go with its descriptors at the end, unless something of the command may linger. Each
        # operation holds its own reference, so that a descriptor never closes under a waiter.
        self._native = native
        self._lingers = lingers
        self._result: Result | None = None
        self._host = os.getpid()
        self._on_result: Callable[[Result], None] | None = None

    @property
    def pid(self) -> int | None:
        """The command's process id while it runs."""
        native = self._native
        return (native.pid() or None) if native and native.running() else None

    @property
    def is_running(self) -> bool:
        native = self._native
        return native is not None and native.running()

    def wait(self, timeout: float | None = None) -> Result:
        """Waits for the end. A timeout or an interruption ends the command's whole tree."""
        return block(self._wait(timeout))

    async def wait_async(self, timeout: float | None = None) -> Result:
        return await suspend(self._wait(timeout))

    def terminate(self, grace: float | None = None) -> Result:
        """SIGTERM, then SIGKILL after `grace` seconds. Returns once the whole tree is gone."""
        return block(self._terminate(grace))

    async def terminate_async(self, grace: float | None = None) -> Result:
        return await suspend(self._terminate(grace))

    def kill(self) -> None:
        """`terminate` with no grace."""
        self.terminate(0)

    def send_signal(self, sig: int) -> None:
        """Signals the command's process group."""
        if native := self._native:
            native.signal(whole_number("a signal", sig), _GROUP)

    def pause(self) -> None:
        if native := self._native:
            native.pause()

    def resume(self) -> None:
        if native := self._native:
            native.resume()

    def __enter__(self: HandleT) -> HandleT:
        return self

    def __exit__(self, *exception: object) -> None:
        block(self._close())

    async def __aenter__(self: HandleT) -> HandleT:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await suspend(self._close())

    def _close(self) -> Steps[None]:
        # A forked child that leaves the block must not end its parent's command.
        if self._host == os.getpid():
            yield from self._terminate(0)

    def _wait(self, timeout: float | None) -> Steps[Result]:
        return self._finish(self._end_input, deadline_in(timeout))

    def _end_input(self) -> None:
        """Called before a wait, so that a command that reads to the end can finish."""

    def _terminate(self, grace: float | None) -> Steps[Result]:
        grace_ms = milliseconds("grace", grace)

        def begin() -> None:
            if native := self._native:
                native.request_end(grace_ms, False)

        result = yield from self._finish(begin)
        self._native = None
        return result

    def _finish(self, begin: Callable[[], None], deadline: float | None = None) -> Steps[Result]:
        """Calls `begin` and waits for the end. No interruption leaves while the tree is alive."""
        try:
            begin()
            native = self._native
            while native and not native.poll():
                if passed(deadline):
                    native.request_end(None, True)
                    deadline = None
                yield Wait(native.fd(), deadline=deadline)
        except PolicyError:
            raise  # nothing was started or asked to end
        except BaseException as interruption:
            if native := self._native:
                yield from _abandon(native, patient=not isinstance(interruption, GeneratorExit))
            raise
        if native and self._result is None:
            self._result = make_result(native.result())
            if self._on_result:
                self._on_result(self._result)
        if not self._lingers:
            self._native = None
        assert self._result is not None
        return self._result


def _abandon(native: _native.Process, patient: bool) -> Steps[None]:
    with contextlib.suppress(SandlockError):
        try:
            native.request_end(None, False)
            asyncio = sys.modules.get("asyncio")
            while patient and asyncio and not native.poll():
                with contextlib.suppress(asyncio.CancelledError):
                    yield Wait(native.fd())
        finally:
            # Nothing can interrupt this, and it has nothing left to do if the loop finished.
            native.terminate()


class Process(Handle):
    """A command from `spawn`, `create` or `popen`. Piped streams are unbuffered binary files."""

    def __init__(self, native: _native.Process, lingers: bool) -> None:
        super().__init__(native, lingers)
        self.stdin = _open(native.take(_IN), "wb")
        self.stdout = _open(native.take(_OUT), "rb")
        self.stderr = _open(native.take(_ERR), "rb")

    def start(self) -> None:
        """Lets a command from `create` execute."""
        if native := self._native:
            native.start()

    async def read_async(self, stream: Literal["stdout", "stderr"] = "stdout") -> bytes:
        """The next bytes of a piped stream; empty at its end."""
        file = _piped({"stdout": self.stdout, "stderr": self.stderr}.get(stream))
        return await suspend(_read_pipe(file))

    async def write_async(self, data: Data) -> None:
        """Writes all of `data` to a piped stdin."""
        await suspend(_write_pipe(_piped(self.stdin), to_bytes(data)))

    def _end_input(self) -> None:
        if self.stdin:
            self.stdin.close()

    def _close(self) -> Steps[None]:
        try:
            yield from super()._close()
        finally:
            for file in filter(None, (self.stdin, self.stdout, self.stderr)):
                file.close()


def _open(fd: int, mode: str) -> io.FileIO | None:
    if fd < 0:
        return None
    os.set_blocking(fd, True)
    return io.FileIO(fd, mode)


def _piped(file: io.FileIO | None) -> io.FileIO:
    if file is None:
        raise PolicyError("that stream is not piped; pass StdioMode.PIPED to popen")
    return file


def _ready(file: io.FileIO, event: int) -> bool:
    poller = select.poll()
    poller.register(file, event)
    return bool(poller.poll(0))


def _read_pipe(file: io.FileIO) -> Steps[bytes]:
    while True:
        yield Wait(file.fileno())
        if _ready(file, select.POLLIN):
            return os.read(file.fileno(), _CHUNK)


def _write_pipe(file: io.FileIO, data: bytes) -> Steps[None]:
    rest = memoryview(data)
    while rest:
        yield Wait(writable=file.fileno())
        # A pipe that is ready takes this much without blocking.
        for _ in range(_CHUNK // select.PIPE_BUF):
            if rest and _ready(file, select.POLLOUT):
                rest = rest[os.write(file.fileno(), rest[: select.PIPE_BUF]) :]


class Terminal(Handle):
    """A command on a PTY of its own. What arrives during `wait` or `write` is kept for `read`."""

    def __init__(self, native: _native.Process) -> None:
        super().__init__(native, lingers=True)
        self._pty = native  # its output can be read after the end
        self.eof = False
        """Whether `read` has reached the end of the output."""

    def read(self, timeout: float | None = None) -> bytes:
        """The next output. Empty if `timeout` passes first, or at the end, which sets `eof`."""
        return block(self._read(timeout))

    async def read_async(self, timeout: float | None = None) -> bytes:
        return await suspend(self._read(timeout, fair=True))

    def write(self, data: Data) -> None:
        """Types all of `data`."""
        block(self._write(data))

    async def write_async(self, data: Data) -> None:
        await suspend(self._write(data))

    def resize(self, rows: int, cols: int) -> None:
        self._pty.resize(whole_number("rows", rows), whole_number("cols", cols))

    def foreground(self) -> Foreground:
        """The terminal's foreground group. Its pgid is 0 once the command has ended."""
        return Foreground(*self._pty.foreground())

    def signal_foreground(self, sig: int) -> None:
        self._pty.signal(whole_number("a signal", sig), _FOREGROUND)

    def _read(self, timeout: float | None, fair: bool = False) -> Steps[bytes]:
        deadline = deadline_in(timeout)
        if fair:
            # A flood must not starve the loop's other tasks.
            yield Wait(self._pty.stream_fd(_OUT), deadline=deadline)
        while (chunk := self._pty.try_read()) is None:
            if passed(deadline):
                return b""
            yield Wait(self._pty.stream_fd(_OUT), deadline=deadline)
        self.eof = not chunk
        return chunk

    def _write(self, data: Data) -> Steps[None]:
        rest = memoryview(to_bytes(data))
        while rest := rest[self._pty.try_write(rest[:_CHUNK].tobytes()) :]:
            yield Wait(self._pty.fd(), self._pty.stream_fd(_IN))
