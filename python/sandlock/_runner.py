"""The ways to start a command, which every kind of sandbox offers."""

from __future__ import annotations

import threading
import weakref
from functools import partial

from . import _native
from ._aliases import also_as
from ._command import (
    INHERIT,
    Argv,
    Command,
    Data,
    Env,
    HasFileno,
    StdioMode,
    StrPath,
    make_command,
    stream,
    whole_number,
)
from ._native import DEFAULT_CAPTURE_LIMIT
from ._pipeline import Stage
from ._process import Handle, HandleT, Process, Terminal
from ._results import Result
from ._waiting import Steps, block, checkpoint, suspend
from .exceptions import SandboxError


class Runner:
    """`env` is laid over the sandbox's environment, and `cwd` is relative to its folder. A
    `timeout` or a `max_cpu_time`, in seconds, ends the command's whole tree. `capture_limit` is in
    bytes a stream."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._spawned: list[Process] = []  # so that their callers need not keep them
        self._kept: list[str] = []  # the workspace that the latest sandbox left, if it left one
        self._latest: weakref.ref[Handle] | None = None
        self._lingering: weakref.WeakSet[Handle] = weakref.WeakSet()  # in a lasting sandbox

    def _site(self) -> _native.Sandbox:
        raise NotImplementedError

    def _is_lasting(self) -> bool:
        raise NotImplementedError

    @also_as("argv", "cmd")
    def run(
        self,
        argv: Argv,
        timeout: float | None = None,
        input: Data | None = None,
        *,
        env: Env | None = None,
        cwd: StrPath | None = None,
        capture_limit: int = DEFAULT_CAPTURE_LIMIT,
        max_cpu_time: float | None = None,
    ) -> Result:
        """Runs a command to its end, and captures its output. Stdin is `input`, or empty."""
        return block(
            self._run(make_command(argv, env, cwd, timeout, input, capture_limit, max_cpu_time))
        )

    async def run_async(
        self,
        argv: Argv,
        timeout: float | None = None,
        input: Data | None = None,
        *,
        env: Env | None = None,
        cwd: StrPath | None = None,
        capture_limit: int = DEFAULT_CAPTURE_LIMIT,
        max_cpu_time: float | None = None,
    ) -> Result:
        """`run` for asyncio. A cancellation ends the tree before it propagates."""
        command = make_command(argv, env, cwd, timeout, input, capture_limit, max_cpu_time)
        await checkpoint()
        return await suspend(self._run(command))

    @also_as("argv", "cmd")
    def run_interactive(
        self,
        argv: Argv,
        timeout: float | None = None,
        *,
        env: Env | None = None,
        cwd: StrPath | None = None,
        max_cpu_time: float | None = None,
    ) -> int:
        """Runs a command on this process's streams and terminal. Returns a shell's status."""
        command = make_command(argv, env, cwd, timeout, max_cpu_time=max_cpu_time)
        command.stdin = command.stdout = command.stderr = INHERIT
        return block(self._run(command)).status

    @also_as("argv", "cmd")
    def spawn(
        self,
        argv: Argv,
        timeout: float | None = None,
        input: Data | None = None,
        *,
        env: Env | None = None,
        cwd: StrPath | None = None,
        capture_limit: int = DEFAULT_CAPTURE_LIMIT,
        max_cpu_time: float | None = None,
    ) -> Process:
        """As `run`, but returns once the program has been executed."""
        return self._spawn(
            make_command(argv, env, cwd, timeout, input, capture_limit, max_cpu_time)
        )

    @also_as("argv", "cmd")
    def create(
        self,
        argv: Argv,
        timeout: float | None = None,
        input: Data | None = None,
        *,
        env: Env | None = None,
        cwd: StrPath | None = None,
        capture_limit: int = DEFAULT_CAPTURE_LIMIT,
        max_cpu_time: float | None = None,
    ) -> Process:
        """As `spawn`, but the command waits before exec until `start`."""
        command = make_command(argv, env, cwd, timeout, input, capture_limit, max_cpu_time)
        command.parked = True
        return self._spawn(command)

    @also_as("argv", "cmd")
    def popen(
        self,
        argv: Argv,
        stdin: StdioMode | HasFileno = StdioMode.INHERIT,
        stdout: StdioMode | HasFileno = StdioMode.INHERIT,
        stderr: StdioMode | HasFileno = StdioMode.INHERIT,
        *,
        timeout: float | None = None,
        env: Env | None = None,
        cwd: StrPath | None = None,
        max_cpu_time: float | None = None,
    ) -> Process:
        """Starts a command with each stream inherited, piped, null or an open file."""
        command = make_command(argv, env, cwd, timeout, max_cpu_time=max_cpu_time)
        command.stdin, command.stdout, command.stderr = map(stream, (stdin, stdout, stderr))
        return self._note(self._track(Process(self._site().spawn(command), self._is_lasting())))

    def terminal(
        self,
        argv: Argv,
        rows: int = 24,
        cols: int = 80,
        *,
        timeout: float | None = None,
        env: Env | None = None,
        cwd: StrPath | None = None,
        capture_limit: int = DEFAULT_CAPTURE_LIMIT,
        max_cpu_time: float | None = None,
    ) -> Terminal:
        """Starts a command on a PTY of its own."""
        command = make_command(argv, env, cwd, timeout, None, capture_limit, max_cpu_time)
        command.terminal = (whole_number("rows", rows), whole_number("cols", cols))
        return self._note(self._track(Terminal(self._site().spawn(command))))

    @also_as("argv", "args")
    def cmd(self, argv: Argv, *, env: Env | None = None, cwd: StrPath | None = None) -> Stage:
        """A stage for a pipeline: `(a.cmd([...]) | b.cmd([...])).run()`."""
        make_command(argv, env, cwd, None)
        return Stage(self, list(argv), env, cwd)

    @property
    def pid(self) -> int | None:
        """The latest command's process id, while it runs."""
        latest = self._find_latest()
        return latest.pid if latest else None

    @property
    def is_running(self) -> bool:
        """Whether the latest command runs."""
        latest = self._find_latest()
        return latest is not None and latest.is_running

    def start(self) -> None:
        """Lets the latest command, which came from `create`, execute."""
        latest = self._find_latest()
        if not isinstance(latest, Process):
            raise SandboxError("a command has not been created; call create first")
        latest.start()

    def wait(self, timeout: float | None = None) -> Result:
        """Waits for the latest command. A timeout or an interruption ends its whole tree."""
        return block(self._wait(timeout))

    async def wait_async(self, timeout: float | None = None) -> Result:
        return await suspend(self._wait(timeout))

    def kill(self) -> None:
        """Kills the latest command's whole tree, if there is one."""
        if latest := self._find_latest():
            latest.kill()

    def pause(self) -> None:
        self._require_latest().pause()

    def resume(self) -> None:
        self._require_latest().resume()

    def _wait(self, timeout: float | None) -> Steps[Result]:
        return self._require_latest()._wait(timeout)

    def _find_latest(self) -> Handle | None:
        spawned = self._spawned
        return (self._latest() if self._latest else None) or (spawned[-1] if spawned else None)

    def _require_latest(self) -> Handle:
        if latest := self._find_latest():
            return latest
        raise SandboxError("no command is running; call spawn first")

    def _note(self, handle: HandleT) -> HandleT:
        self._latest = weakref.ref(handle)
        return handle

    def _track(self, handle: HandleT) -> HandleT:
        handle._on_result = partial(note_workspace, self._kept)
        if self._is_lasting():
            with self._lock:
                self._lingering.add(handle)
        return handle

    def _spawn(self, command: Command) -> Process:
        process = self._track(Process(self._site().spawn(command), self._is_lasting()))
        with self._lock:
            self._spawned = [*filter(_still_runs, self._spawned), process]
            self._latest = weakref.ref(process)
        return process

    def _run(self, command: Command, site: _native.Sandbox | None = None) -> Steps[Result]:
        handle = Handle()
        handle._on_result = partial(note_workspace, self._kept)

        def begin() -> None:
            handle._native = _native.submit([(site or self._site(), command)])
            self._note(handle)

        try:
            return (yield from handle._finish(begin))
        finally:
            # A traceback may keep the handle, which must not stay the latest for that.
            if self._latest and self._latest() is handle:
                self._latest = None


def note_workspace(kept: list[str], result: Result) -> None:
    if result.workspace:
        kept[:] = [result.workspace]


def _still_runs(process: Process) -> bool:
    try:
        return process.is_running
    except SandboxError:  # it is the handle of the process that we were forked from
        return False
