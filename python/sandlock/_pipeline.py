"""Separately confined commands that are joined by pipes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

from . import _native
from ._command import (
    Argv,
    Command,
    Data,
    Env,
    HasFileno,
    StdioMode,
    StrPath,
    descriptor,
    make_command,
    stream,
)
from ._native import DEFAULT_CAPTURE_LIMIT
from ._process import Handle
from ._results import Result
from ._waiting import Steps, block, checkpoint, suspend
from .exceptions import PolicyError
from .inputs import VARIABLE

if TYPE_CHECKING:
    from ._runner import Runner

Step: TypeAlias = tuple[_native.Sandbox, Command]


class Chain:
    """What a Stage and a Pipeline share."""

    @property
    def stages(self) -> Sequence[Stage]:
        raise NotImplementedError

    def __or__(self, other: Chain) -> Pipeline:
        if not isinstance(other, Chain):
            return NotImplemented
        return Pipeline([*self.stages, *other.stages])

    def run(
        self,
        stdout: int | HasFileno | None = None,
        timeout: float | None = None,
        input: Data | None = None,
        *,
        capture_limit: int = DEFAULT_CAPTURE_LIMIT,
        max_cpu_time: float | None = None,
    ) -> Result:
        """Runs every stage at once. The last one's output is captured, or goes to `stdout`."""
        return block(self._run(stdout, timeout, input, capture_limit, max_cpu_time))

    async def run_async(
        self,
        stdout: int | HasFileno | None = None,
        timeout: float | None = None,
        input: Data | None = None,
        *,
        capture_limit: int = DEFAULT_CAPTURE_LIMIT,
        max_cpu_time: float | None = None,
    ) -> Result:
        await checkpoint()
        return await suspend(self._run(stdout, timeout, input, capture_limit, max_cpu_time))

    def _run(
        self,
        stdout: int | HasFileno | None,
        timeout: float | None,
        input: Data | None,
        capture_limit: int,
        max_cpu_time: float | None,
    ) -> Steps[Result]:
        steps = [
            stage._step(timeout, None if at else input, capture_limit, max_cpu_time)
            for at, stage in enumerate(self.stages)
        ]
        if steps and isinstance(stdout, StdioMode):
            if stdout is not StdioMode.PIPED:
                steps[-1][1].stdout = stream(stdout)
        elif steps and stdout is not None:
            steps[-1][1].stdout = descriptor(stdout)
        return _follow(_native.submit, steps)


@dataclass(frozen=True, repr=False)
class Stage(Chain):
    """A command and its sandbox, not yet started."""

    sandbox: Runner
    argv: Argv
    env: Env | None = None
    cwd: StrPath | None = None

    @property
    def stages(self) -> Sequence[Stage]:
        return [self]

    @property
    def args(self) -> Argv:
        return self.argv

    def as_(self, name: str) -> NamedStage:
        """Names its output, for `(a.as_("x") + b.as_("y") | consumer).run()`."""
        return NamedStage(self, name)

    def _step(
        self,
        timeout: float | None,
        input: Data | None,
        capture_limit: int,
        max_cpu_time: float | None,
    ) -> Step:
        command = make_command(
            self.argv, self.env, self.cwd, timeout, input, capture_limit, max_cpu_time
        )
        return self.sandbox._site(), command


class Pipeline(Chain):
    """Separately confined stages, each one's stdout piped to the next one's stdin."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = tuple(stages)

    @property
    def stages(self) -> Sequence[Stage]:
        return self._stages


class Gather:
    """Named stages, joined by `+`. With `| consumer` they all feed one stage."""

    def __init__(self, sources: Sequence[tuple[str, Stage]]) -> None:
        self.sources = list(sources)

    def __add__(self, other: Gather) -> Gather:
        if not isinstance(other, Gather):
            return NotImplemented
        return Gather([*self.sources, *other.sources])

    def __or__(self, consumer: Stage) -> GatherPipeline:
        if not isinstance(consumer, Stage):
            return NotImplemented
        return GatherPipeline(self.sources, consumer)


class NamedStage(Gather):
    """What `Stage.as_` gives."""

    def __init__(self, stage: Stage, name: str) -> None:
        super().__init__([(name, stage)])
        self.stage, self.name = stage, name


class GatherPipeline:
    """Producers that run at once, and a consumer that finds their output in `sandlock.inputs`."""

    def __init__(self, sources: Sequence[tuple[str, Stage]], consumer: Stage) -> None:
        self.sources, self.consumer = list(sources), consumer

    def run(
        self, timeout: float | None = None, *, capture_limit: int = DEFAULT_CAPTURE_LIMIT
    ) -> Result:
        """Gives the consumer's Result, with the stderr and the `stages` of all."""
        return block(self._run(timeout, capture_limit))

    async def run_async(
        self, timeout: float | None = None, *, capture_limit: int = DEFAULT_CAPTURE_LIMIT
    ) -> Result:
        await checkpoint()
        return await suspend(self._run(timeout, capture_limit))

    def _run(self, timeout: float | None, capture_limit: int) -> Steps[Result]:
        names = [name for name, _ in self.sources]
        is_unfit = any(
            not isinstance(name, str) or not name or {",", ":"} & set(name) for name in names
        )
        if not names or is_unfit or len(set(names)) < len(names):
            raise PolicyError("each producer needs a name of its own, with no ',' or ':' in it")
        numbers = [*range(3, len(names) + 2), 0]
        told = {VARIABLE: ",".join(f"{name}:{fd}" for name, fd in zip(names, numbers, strict=True))}
        consumer = replace(self.consumer, env={**(self.consumer.env or {}), **told})
        stages = [*(stage for _, stage in self.sources), consumer]
        steps = [stage._step(timeout, None, capture_limit, None) for stage in stages]
        return _follow(_native.gather, steps)


def _follow(submit: Callable[[list[Step]], _native.Process], steps: list[Step]) -> Steps[Result]:
    handle = Handle()

    def begin() -> None:
        handle._native = submit(steps)

    return handle._finish(begin)
