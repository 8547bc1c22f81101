"""Many independent runs."""

from __future__ import annotations

import itertools
import os
from collections.abc import Generator, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from tqdm.auto import tqdm

from .. import (
    DEFAULT_CAPTURE_LIMIT,
    ExitReason,
    PolicyError,
    Result,
    Sandbox,
    SandlockError,
    _native,
)
from .._command import Argv, Data, Env, StrPath, make_command, whole_number
from ._calls import Answer, entries, seal
from ._files import Files, pack_files
from ._order import make_order
from ._placement import Placement, cluster_nodes

_LOOK_SECONDS = 5
_CLEAN_UP_SECONDS = 60
_FAILURE_STATUS = 125


@dataclass(frozen=True, repr=False)
class Run:
    """One command, as for `Sandbox.run`, with any files of its own."""

    argv: Argv
    input: Data | None = None
    files: Files | None = None
    env: Env | None = None
    cwd: StrPath | None = None
    timeout: float | None = None


class Finished(NamedTuple):
    """`position` is the run's among those given. `node` is the id of the node that ran it."""

    position: int
    result: Result
    node: str | None


@dataclass(repr=False)
class _Task:
    position: int
    sealed: bytes
    archive: bytes


def map(
    sandbox: Sandbox,
    runs: Iterable[Run | Argv],
    *,
    files: Files | None = None,
    timeout: float | None = None,
    capture_limit: int = DEFAULT_CAPTURE_LIMIT,
    retries: int = 3,
    progress: bool | None = None,
    ray_options: Mapping[str, Any] | None = None,
) -> Generator[Finished, None, None]:
    """Runs each in a fresh sandbox with this one's policy, and yields each once, as it finishes.

    `files` are for every run. One whose node is lost is tried `retries` more times. The progress
    bar is shown on a terminal, unless `progress` says otherwise. Closing this ends the rest.
    """
    if sandbox.name:
        raise PolicyError("runs go side by side, so their sandbox can have no name")
    batch = _Batch(sandbox, files, whole_number("retries", retries), ray_options)
    tasks = (batch.prepare(*numbered, timeout, capture_limit) for numbered in enumerate(runs))
    total = len(runs) if isinstance(runs, Sized) else None
    return batch.follow(tasks, total, progress)


def _lost(cause: str) -> Result:
    return Result(
        False, _FAILURE_STATUS, error=cause, reason=ExitReason.SETUP_FAILED, status=_FAILURE_STATUS
    )


class _Batch:
    def __init__(
        self,
        sandbox: Sandbox,
        files: Files | None,
        retries: int,
        ray_options: Mapping[str, Any] | None,
    ) -> None:
        self._placement = Placement(sandbox, ray_options)
        self._order, self._parcel = make_order(sandbox)
        self._shared = ray.put(pack_files(files)) if files else b""
        self._retries = retries
        self._pending: dict[Any, _Task] = {}
        self._bind()

    def _bind(self) -> None:
        self._function = entries()[0].options(
            **self._placement.options(), max_retries=self._retries
        )

    def prepare(
        self, position: int, given: Run | Argv, timeout: float | None, capture_limit: int
    ) -> _Task:
        """It is checked here, so that no node is blamed for it."""
        run = given if isinstance(given, Run) else Run(given)
        timeout = timeout if run.timeout is None else run.timeout
        checked = make_command(run.argv, run.env, run.cwd, timeout, run.input, capture_limit)
        _native.check_command(checked)
        command = {
            "argv": checked.argv,
            "input": checked.input,
            "env": {key: os.fsencode(value) for key, value in (run.env or {}).items()},
            "cwd": checked.cwd,
            "timeout": timeout,
            "capture_limit": capture_limit,
        }
        return _Task(position, seal(self._order, command), pack_files(run.files))

    def _submit(self, task: _Task) -> None:
        reference = self._function.remote(task.sealed, self._parcel, self._shared, task.archive)
        self._pending[reference] = task

    def follow(
        self, tasks: Iterator[_Task], total: int | None, progress: bool | None
    ) -> Generator[Finished, None, None]:
        try:
            with tqdm(
                total=total, unit="run", disable=None if progress is None else not progress
            ) as bar:
                for finished in self._results(tasks):
                    bar.update()
                    yield finished
        finally:
            if ray.is_initialized():
                self._clean_up()

    def _results(self, tasks: Iterator[_Task]) -> Iterator[Finished]:
        """Only enough are submitted to keep the cluster busy, and to make it grow."""
        room = _window()
        for turn in itertools.count(1):
            for task in itertools.islice(tasks, max(0, room - len(self._pending))):
                self._submit(task)
            if not self._pending:
                return
            references = list(self._pending)
            has_news = ray.wait(references, timeout=_LOOK_SECONDS)[0]
            if not has_news or turn % room == 0:
                self._placement.require_node()
                room = _window()
            for reference in ray.wait(references, num_returns=len(references), timeout=0)[0]:
                if finished := self._take(reference):
                    yield finished

    def _take(self, reference: Any) -> Finished | None:
        task = self._pending.pop(reference)
        try:
            answer = Answer(**ray.get(reference))
        except RayError as error:
            cause = f"Ray could not finish it, with {self._retries} retries: {type(error).__name__}"
            return Finished(task.position, _lost(cause), None)
        if answer.unfit:
            self._placement.leave_out(answer.node, answer.unfit)
            self._bind()
            self._submit(task)
            return None
        if isinstance(answer.error, SandlockError | OSError):
            return Finished(task.position, _lost(str(answer.error)), answer.node)
        if answer.error:
            raise answer.error
        return Finished(task.position, answer.value, answer.node)

    def _cancel_pending(self) -> None:
        """A task that is too busy to see its interrupt ends with its worker."""
        left = list(self._pending)
        for force, seconds in ((False, _LOOK_SECONDS), (True, _CLEAN_UP_SECONDS)):
            for reference in left:
                ray.cancel(reference, force=force)
            if left:
                left = ray.wait(left, num_returns=len(left), timeout=seconds, fetch_local=False)[1]

    def _clean_up(self) -> None:
        self._cancel_pending()
        if not self._parcel:
            return
        errands = []
        for node in cluster_nodes():
            if node["Alive"]:
                there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                function = entries()[0].options(
                    num_cpus=0, max_retries=0, scheduling_strategy=there
                )
                errands.append(function.remote(seal(self._order, None), []))
        ray.wait(errands, num_returns=len(errands), timeout=_CLEAN_UP_SECONDS)


def _window() -> int:
    return max(64, 8 * int(ray.cluster_resources().get("CPU", 0)))
