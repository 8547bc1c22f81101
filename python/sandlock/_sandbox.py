"""Sandboxes: described by a policy, or found by name."""

from __future__ import annotations

import contextlib
import json
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from . import _lacking, _native
from ._access import OnAccess, serve
from ._aliases import also_as, speak_multikernel
from ._command import Argv, Data, Env, StrPath, encode, make_command, milliseconds
from ._native import DEFAULT_CAPTURE_LIMIT
from ._policy import TABLE, BranchAction, Options, changed_options, from_native, to_native
from ._process import HandleT
from ._results import DryRunResult, Result, SandboxInfo, make_result, warn_of
from ._runner import Runner, note_workspace
from ._waiting import Steps, Wait, block, checkpoint, deadline_in, passed, suspend
from .exceptions import (
    BranchConflictError,
    BranchError,
    ConfinementError,
    ConfinementRefusedError,
    PolicyError,
    SandboxError,
)

SandboxT = TypeVar("SandboxT", bound="Sandbox")


class _Open(NamedTuple):
    site: _native.Sandbox
    policy: _native.Policy
    host: int
    given_name: str | None
    on_access: OnAccess | None


def _await_end(site: _native.Sandbox) -> Steps[tuple[Result, BaseException | None]]:
    """Waits for a sandbox that is closing, and gives any interruption for the caller to raise."""
    interruption = None
    while (fields := site.poll()) is None:
        try:
            yield Wait(site.fd())
        except (GeneratorExit, OSError):
            raise
        except BaseException as error:
            interruption = error
    return make_result(fields), interruption


def _check_options(function: str, options: dict[str, Any]) -> None:
    for unknown in options.keys() - {option for option, _, _ in TABLE}:
        usual = f"{function}() got an unexpected keyword argument {unknown!r}"
        raise TypeError(_lacking.OPTIONS.get(unknown, usual))


def _encode_name(name: str | None) -> bytes:
    if name == "":
        raise PolicyError("the name is empty; pass None to have one generated")
    return encode(name or "")


def _drop_snapshot(name: str, host: int) -> None:
    # A fork's workspace may still stand on it. It then expires by itself.
    with contextlib.suppress(SandboxError):
        if os.getpid() == host:
            _native.discard_workspace(encode(name))


class _Live(Runner):
    """What needs a sandbox that is up."""

    def _live_site(self) -> _native.Sandbox:
        raise NotImplementedError

    def inspect(self) -> dict[str, Any]:
        """What `sandlock inspect` prints."""
        return dict(json.loads(self._live_site().inspect()))

    def ports(self) -> dict[int, int]:
        """The host's port for each TCP port that the host can reach, where the two differ."""
        if self._is_lasting():
            listed = self.inspect().get("ports", [])
            pairs = [(one["port"], one["host_port"]) for one in listed if one["protocol"] == "tcp"]
            return {port: host_port for port, host_port in pairs if host_port not in (None, port)}
        pid = self.pid
        names = [info.name for info in list_sandboxes() if pid and info.pid == pid]
        try:
            return connect(names[0]).ports() if names else {}
        except SandboxError:  # it has ended meanwhile
            return {}

    def snapshot(self, name: str | None = None) -> str:
        """Records the workspace's files, for `from_snapshot`, and returns the snapshot's name.

        One that is given no name is removed after a week, if nothing then stands on it.
        """
        return self._live_site().snapshot(_encode_name(name))

    def allow(self, **rules: Any) -> list[str]:
        """As `sandlock allow`, for a sandbox with `adjustable`. Returns its warnings.

        It takes `fs_readable`, `fs_writable`, `net_allow`, `net_allow_bind`, `http_allow` and
        `unix_allow`.
        """
        _check_options("allow", rules)
        return self._live_site().allow(to_native(rules))

    def revoke(self, **rules: Any) -> list[str]:
        """As `sandlock revoke`. What is open already stays open."""
        _check_options("revoke", rules)
        return self._live_site().revoke(to_native(rules))


@dataclass(kw_only=True, eq=False, repr=False)
class Sandbox(Options, _Live):
    """A policy, and the commands that run under it.

    Outside `with`, each call gets a fresh sandbox. Inside it, one stays up and serves every call.
    Any number of threads may share a Sandbox.
    """

    name: str | None = None
    on_access: OnAccess | None = None
    """Decides what would be refused, and implies `ask`. It may be a coroutine function."""

    def __post_init__(self) -> None:
        Runner.__init__(self)
        self._open: _Open | None = None
        self.outcome: Result | None = None
        """How the sandbox of the last `with` ended, with its `changes` and `denials`."""
        self._site()

    def __repr__(self) -> str:
        # The environment's values may be secrets.
        options = changed_options(self) | ({"name": self.name} if self.name else {})
        shown = (
            f"{key}={'...' if key == 'env' else repr(value)}" for key, value in options.items()
        )
        return f"{type(self).__name__}({', '.join(shown)})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle holds the policy, and nothing that is running."""
        public = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return public | {"name": self._open.given_name if self._open else self.name}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def dry_run(
        self,
        argv: Argv,
        timeout: float | None = None,
        input: Data | None = None,
        *,
        env: Env | None = None,
        cwd: StrPath | None = None,
        capture_limit: int = DEFAULT_CAPTURE_LIMIT,
        max_cpu_time: float | None = None,
    ) -> DryRunResult:
        """As `run`, in a fresh sandbox whose writes to `workdir` are listed and discarded."""
        command = make_command(argv, env, cwd, timeout, input, capture_limit, max_cpu_time)
        policy = _native.dry_run_policy(self._policy())
        site = _native.Sandbox.per_command(policy, b"" if self._open else _encode_name(self.name))
        serve(site, self.on_access)
        return DryRunResult(**vars(block(self._run(command, site))))

    @property
    def pending(self) -> bool:
        """Whether the last sandbox deferred its writes, which await `commit` or `abort`."""
        return bool(self._kept) and BranchAction.DEFER in (self.on_exit, self.on_error)

    def commit(self) -> None:
        """Applies the pending writes. After a conflict they are still pending."""
        self._settle(_native.commit_workspace)

    def abort(self) -> None:
        """Discards the pending writes."""
        self._settle(_native.discard_workspace)

    def snapshot(self, name: str | None = None) -> str:
        """Inside `with`, of the live workspace. Outside it, of the one that was last left."""
        if self._open or not self._kept:
            return super().snapshot(name)
        return _native.snapshot_workspace(encode(self._kept[0]), _encode_name(name))

    def fork(self, n: None = None, **options: Any) -> Sandbox:
        """A Sandbox with these options and the given ones, which starts from a snapshot taken now.

        Its writes are deferred, unless the options say otherwise or abort them.
        """
        if n is not None:
            raise TypeError(_lacking.describe("fork(n)"))
        inherited = changed_options(self) | {"on_access": self.on_access}
        for option in ("image", "workspace", "on_exit", "on_error"):
            if inherited.get(option) is not BranchAction.ABORT:
                inherited.pop(option, None)
        snapshot = self.snapshot()
        inherited.setdefault("on_exit", BranchAction.DEFER)
        given: dict[str, Any] = inherited | options | {"from_snapshot": snapshot}
        forked = Sandbox(**given)
        weakref.finalize(forked, _drop_snapshot, snapshot, os.getpid())
        return forked

    def _settle(self, action: Callable[[bytes], None]) -> None:
        if not self.pending:
            raise SandboxError("no writes are pending; set on_exit to BranchAction.DEFER, and run")
        try:
            action(encode(self._kept[0]))
        except SandboxError as error:
            is_conflict = str(error).startswith("conflict: ")
            raise (BranchConflictError if is_conflict else BranchError)(str(error)) from None
        self._kept.clear()

    def _live_site(self) -> _native.Sandbox:
        if not self._open:
            raise SandboxError("no sandbox is up; do this inside `with`")
        return self._open.site

    def __enter__(self: SandboxT) -> SandboxT:
        with self._lock:
            if self._open:
                raise SandboxError("this Sandbox is already in a `with`; use another one")
            policy = self._policy()
            site = _native.Sandbox.start(policy, _encode_name(self.name))
            try:
                warn_of(site.warnings())
                serve(site, self.on_access)
            except BaseException:  # warnings are errors
                del site
                raise
            self._open = _Open(site, policy, os.getpid(), self.name, self.on_access)
            self.name, self.outcome = site.name(), None
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        block(self._close(success=exception_type is None))

    async def __aenter__(self: SandboxT) -> SandboxT:
        await checkpoint()
        return self.__enter__()

    async def __aexit__(self, exception_type: object, *_: object) -> None:
        await suspend(self._close(success=exception_type is None))

    def _close(self, success: bool) -> Steps[None]:
        opened = self._open
        # A forked child that leaves the block must not end its parent's sandbox.
        if not opened or opened.host != os.getpid():
            return
        try:
            opened.site.request_close(success, None)
            self.outcome, interruption = yield from _await_end(opened.site)
            note_workspace(self._kept, self.outcome)
            with self._lock:
                ended = list(self._lingering)
                self._lingering.clear()
            for handle in ended:
                with contextlib.suppress(SandboxError):
                    yield from handle._terminate(0)  # which lets its descriptors go
        finally:
            self.name, self._open = opened.given_name, None
        if self.outcome.error and success and not interruption:
            raise SandboxError(self.outcome.error)
        if self.outcome.error:
            warn_of([self.outcome.error])  # the exception that is on its way stands
        if interruption:
            raise interruption

    def _is_lasting(self) -> bool:
        return self._open is not None

    def _policy(self) -> _native.Policy:
        if self.on_access is None:
            return to_native(changed_options(self))
        if not callable(self.on_access):
            raise PolicyError("on_access: expected a function")
        return to_native(changed_options(self) | {"ask": True})

    def _site(self) -> _native.Sandbox:
        policy, opened = self._policy(), self._open
        if not opened:
            site = _native.Sandbox.per_command(policy, _encode_name(self.name))
            serve(site, self.on_access)
            return site
        if not policy.same(opened.policy) or self.on_access != opened.on_access:
            raise PolicyError("an option was changed inside `with`, where it cannot take effect")
        return opened.site


speak_multikernel(Sandbox)


class ConnectedSandbox(_Live):
    """A live sandbox that something else started, and that outlives this handle.

    Until `spawn` or `create` is called, `pid`, `is_running`, `wait`, `kill`, `pause` and `resume`
    stand for the sandbox itself.
    """

    def __init__(self, name: str, *, on_access: OnAccess | None = None) -> None:
        super().__init__()
        self._native = _native.Sandbox.connect(encode(name))
        self.name = name
        self._answerers = serve(self._native, on_access)

    def __enter__(self) -> ConnectedSandbox:
        return self

    def __exit__(self, *exception: object) -> None:
        """Kills what `spawn` and `create` started through this handle, and ends `on_access`."""
        for process in self._spawned:
            process.__exit__()
        for answerer in self._answerers:
            answerer.close()

    def _live_site(self) -> _native.Sandbox:
        return self._native

    def terminate(self, grace: float | None = None) -> Result:
        """Ends the whole sandbox, as `sandlock kill` does."""
        return block(self._terminate(grace))

    @property
    def pid(self) -> int | None:
        if self._latest:
            return super().pid
        return self.inspect().get("pid") or None if self.is_running else None

    @property
    def is_running(self) -> bool:
        return super().is_running if self._latest else self._native.poll() is None

    def kill(self) -> None:
        if self._latest:
            super().kill()
        else:
            self.terminate(0)

    def pause(self) -> None:
        (self._find_latest() or self._native).pause()

    def resume(self) -> None:
        (self._find_latest() or self._native).resume()

    def _site(self) -> _native.Sandbox:
        return self._native

    def _is_lasting(self) -> bool:
        return True

    def _note(self, handle: HandleT) -> HandleT:
        # Only `spawn` and `create` count, so that what `kill` means does not hang on timing.
        return handle

    def _terminate(self, grace: float | None) -> Steps[Result]:
        self._native.request_kill(milliseconds("grace", grace))
        result, interruption = yield from _await_end(self._native)
        if interruption:
            raise interruption
        return result

    def _wait(self, timeout: float | None) -> Steps[Result]:
        if self._latest:
            return (yield from super()._wait(timeout))
        deadline = deadline_in(timeout)
        while (fields := self._native.poll()) is None:
            # It is not ours to end.
            if passed(deadline):
                raise TimeoutError(f"sandbox {self.name!r} is still running")
            yield Wait(self._native.fd(), deadline=deadline)
        return make_result(fields)


def connect(name: str, *, on_access: OnAccess | None = None) -> ConnectedSandbox:
    """A live sandbox of this user, however it was started."""
    return ConnectedSandbox(name, on_access=on_access)


def list_sandboxes() -> list[SandboxInfo]:
    """The live sandboxes of this user, sorted by name."""
    return [SandboxInfo(row[0], row[1] or None, *row[2:]) for row in _native.list_sandboxes()]


@also_as("sandbox", "policy")
def confine(sandbox: Sandbox) -> None:
    """Confines this process and all that it starts, for good, with what the kernel enforces alone.

    Raises PolicyError for an option that needs a supervisor.
    """
    try:
        _native.confine(sandbox._policy())
    except PolicyError as error:
        raise ConfinementRefusedError(str(error)) from None
    except SandboxError as error:
        raise ConfinementError(str(error)) from None


def load_profile(profile: str | os.PathLike[str] | None = None, /, **options: Any) -> Sandbox:
    """A Sandbox from a saved profile or a preset, or from the file that a path object names.

    `options` add to the profile's lists and override its single values.
    """
    if profile is None:
        profile = options.pop("name", None)  # as multikernel/sandlock spells it
    if profile is None:
        raise TypeError("load_profile() needs a profile")
    name, on_access = options.pop("name", None), options.pop("on_access", None)
    _check_options("load_profile", options)
    load = _native.load_profile if isinstance(profile, str) else _native.load_profile_file
    values = from_native(load(encode(profile), to_native(options)))
    values |= {option: False for option, value in options.items() if value is False}
    return Sandbox(name=name, on_access=on_access, **values)
