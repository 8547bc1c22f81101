"""`on_access`: a callback that decides what a sandbox would refuse."""

from __future__ import annotations

import sys
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, TypeAlias

from . import _native
from ._waiting import blocked_threads

if TYPE_CHECKING:
    import asyncio


class Answer(Enum):
    """What `on_access` returns. True stands for ONCE, and False or None for NO."""

    NO = "no"
    ONCE = "once"
    SANDBOX = "sandbox"


@dataclass(frozen=True)
class AccessRequest:
    """Something that waits for an answer.

    `allow` holds the flags that Answer.SANDBOX adds, and `sensitive` says what that would open.
    """

    operation: str
    target: str
    program: str
    pid: int
    allow: list[str]
    sensitive: str


_MOST_COROUTINES = 64

Reply: TypeAlias = Answer | str | bool | None
OnAccess: TypeAlias = Callable[[AccessRequest], Reply | Awaitable[Reply]]


def _as_answer(reply: object) -> Answer:
    if reply is None or isinstance(reply, bool):
        return Answer.ONCE if reply else Answer.NO
    return Answer(reply)


def _report_failure() -> None:
    import logging  # slow to import

    logging.getLogger("sandlock").exception("on_access failed, so the answer is no")


def _running_loop() -> asyncio.AbstractEventLoop | None:
    if "asyncio" not in sys.modules:
        return None
    import asyncio

    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Answerer(threading.Thread):
    """Serves one sandbox until it ends. A coroutine runs on the loop that started the sandbox."""

    def __init__(self, callback: OnAccess, approval: _native.Approval) -> None:
        super().__init__(name="sandlock-on-access", daemon=True)
        self._callback = callback
        self._approval = approval
        self._loop = _running_loop()
        self._loop_thread = threading.get_ident()
        self._room = threading.Semaphore(_MOST_COROUTINES)

    def close(self) -> None:
        self._approval.close()

    def run(self) -> None:
        while (asked := self._approval.next()) is not None:
            question = asked[0]
            try:
                reply = self._callback(AccessRequest(*asked[1:]))
                if isinstance(reply, Awaitable):
                    self._await(question, reply)
                else:
                    self._send(question, _as_answer(reply))
            except BaseException:
                _report_failure()
                self._send(question, Answer.NO)

    def _send(self, question: int, answer: Answer) -> None:
        self._approval.answer(question, list(Answer).index(answer))

    def _await(self, question: int, reply: Awaitable[Reply]) -> None:
        import asyncio

        async def finish() -> None:
            answer = Answer.NO
            try:
                answer = _as_answer(await reply)
            except Exception:
                _report_failure()
            finally:
                self._send(question, answer)
                self._room.release()

        self._room.acquire()
        if self._loop and self._loop.is_running() and self._loop_thread not in blocked_threads:
            asyncio.run_coroutine_threadsafe(finish(), self._loop)
        else:
            asyncio.run(finish())


def serve(site: _native.Sandbox, callback: OnAccess | None) -> list[Answerer]:
    """Puts the site's questions to `callback`. The list gains each thread as it starts."""
    started: list[Answerer] = []

    def start(approval: _native.Approval) -> None:
        assert callback
        started.append(Answerer(callback, approval))
        started[-1].start()

    if callback:
        site.on_approval(start)
    return started
