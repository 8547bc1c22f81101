"""Sandboxes that a policy describes."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from . import _lacking, _native
from ._access import OnAccess, serve
from ._aliases import also_as, speak_multikernel
from ._command import Argv, Data, Env, StrPath, encode, make_command
from ._live import Live, await_end, check_options, encode_name
from ._native import DEFAULT_CAPTURE_LIMIT
from ._policy import BranchAction, Options, changed_options, from_native, to_native
from ._results import DryRunResult, Result, warn_of
from ._runner import Runner, note_workspace
from ._waiting import Steps, block, checkpoint, suspend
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


def _drop_snapshot(name: str, host: int) -> None:
    # A fork's workspace may still stand on it. It then expires by itself.
    with contextlib.suppress(SandboxError):
        if os.getpid() == host:
            _native.discard_workspace(encode(name))


@dataclass(kw_only=True, eq=False, repr=False)
class Sandbox(Options, Live):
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
        site = _native.Sandbox.per_command(policy, b"" if self._open else encode_name(self.name))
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
        return _native.snapshot_workspace(encode(self._kept[0]), encode_name(name))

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
            site = _native.Sandbox.start(policy, encode_name(self.name))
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
            self.outcome, interruption = yield from await_end(opened.site)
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
            site = _native.Sandbox.per_command(policy, encode_name(self.name))
            serve(site, self.on_access)
            return site
        if not policy.same(opened.policy) or self.on_access != opened.on_access:
            raise PolicyError("an option was changed inside `with`, where it cannot take effect")
        return opened.site


speak_multikernel(Sandbox)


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
    check_options("load_profile", options)
    load = _native.load_profile if isinstance(profile, str) else _native.load_profile_file
    values = from_native(load(encode(profile), to_native(options)))
    values |= {option: False for option, value in options.items() if value is False}
    return Sandbox(name=name, on_access=on_access, **values)
