"""Operations are written once, as generators that yield what they wait for.

`block` runs one in this thread, and `suspend` on the asyncio loop. Both throw an interruption into
the generator, which may go on waiting in order to clean up.
"""

from __future__ import annotations

import fcntl
import os
import select
import threading
import time
from collections.abc import Generator
from typing import NamedTuple, TypeAlias, TypeVar

from ._command import milliseconds

T = TypeVar("T")
longest_wait = 86400.0
# An event loop on one of these runs nothing until the wait is over.
blocked_threads: set[int] = set()


class Wait(NamedTuple):
    readable: int | None = None
    writable: int | None = None
    deadline: float | None = None

    def seconds(self) -> float:
        left = longest_wait if self.deadline is None else self.deadline - time.monotonic()
        return max(0.0, min(left, longest_wait))


Steps: TypeAlias = Generator[Wait, None, T]


def deadline_in(timeout: float | None) -> float | None:
    count = milliseconds("a timeout", timeout)
    return None if count is None else time.monotonic() + count / 1000


def passed(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() >= deadline


def _block_once(wait: Wait) -> None:
    poller = select.poll()
    for fd, event in ((wait.readable, select.POLLIN), (wait.writable, select.POLLOUT)):
        if fd is not None:
            poller.register(fd, event)
    thread = threading.get_ident()
    blocked_threads.add(thread)
    try:
        poller.poll(wait.seconds() * 1000)
    finally:
        blocked_threads.discard(thread)


def block(steps: Steps[T]) -> T:
    interruption: BaseException | None = None
    while True:
        try:
            while True:
                thrown, interruption = interruption, None
                _block_once(steps.throw(thrown) if thrown else next(steps))
        except StopIteration as done:
            result: T = done.value
            return result
        except BaseException as error:
            if _finished(steps):
                raise
            interruption = error
        finally:
            thrown = None  # an exception that refers to this frame must not keep itself alive


def _finished(steps: Steps[T]) -> bool:
    return getattr(steps, "gi_frame", None) is None


async def _suspend_once(wait: Wait) -> None:
    import asyncio

    loop = asyncio.get_running_loop()
    ready = loop.create_future()

    def wake() -> None:
        if not ready.done():
            ready.set_result(None)

    timer = loop.call_later(wait.seconds(), wake)
    copies = []
    try:
        for fd, add, remove in (
            (wait.readable, loop.add_reader, loop.remove_reader),
            (wait.writable, loop.add_writer, loop.remove_writer),
        ):
            if fd is not None:
                # A loop keeps one callback for each descriptor, and other tasks may wait on it too.
                copy = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3)
                copies.append((copy, remove))
                add(copy, wake)
        await ready
    finally:
        timer.cancel()
        for copy, remove in copies:
            remove(copy)
            os.close(copy)


async def suspend(steps: Steps[T]) -> T:
    import asyncio  # slow to import, and loaded already if we get here

    cancellation: BaseException | None = None
    while True:
        try:
            while True:
                thrown, cancellation = cancellation, None
                await _suspend_once(steps.throw(thrown) if thrown else next(steps))
        except StopIteration as done:
            result: T = done.value
            return result
        except asyncio.CancelledError as error:
            if _finished(steps):
                raise
            cancellation = error
        except BaseException as error:
            if _finished(steps):
                raise
            # The loop is of no more use, so the clean-up blocks.
            return block(_resume_with(steps, error))
        finally:
            thrown = None


def _resume_with(steps: Steps[T], error: BaseException) -> Steps[T]:
    yield steps.throw(error)
    return (yield from steps)


async def checkpoint() -> None:
    """Delivers a cancellation that is already pending, before anything is started."""
    import asyncio

    await asyncio.sleep(0)
