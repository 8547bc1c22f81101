"""Sandboxes: described by a policy, or found by name."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from . import _native
from ._access import OnAccess, serve
from ._command import Argv, Data, Env, StrPath, encode, make_command, milliseconds, timeout_ms
from ._native import DEFAULT_CAPTURE_LIMIT
from ._policy import TABLE, Options, changed_options, from_native, to_native
from ._process import HandleT
from ._results import DryRunResult, Result, SandboxInfo, make_result, warn_of
from ._runner import Runner
from ._waiting import Steps, Wait, block, checkpoint, deadline_in, passed, suspend
from .exceptions import PolicyError, SandboxError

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
        raise TypeError(f"{function}() got an unexpected keyword argument {unknown!r}")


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
        site = _native.Sandbox.per_command(policy, b"" if self._open else self._name())
        serve(site, self.on_access)
        return DryRunResult(**vars(block(self._run(command, site))))

    def _live_site(self) -> _native.Sandbox:
        if not self._open:
            raise SandboxError("no sandbox is up; do this inside `with`")
        return self._open.site

    def __enter__(self: SandboxT) -> SandboxT:
        with self._lock:
            if self._open:
                raise SandboxError("this Sandbox is already in a `with`; use another one")
            policy = self._policy()
            site = _native.Sandbox.start(policy, self._name())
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

    def _name(self) -> bytes:
        if self.name == "":
            raise PolicyError("the name is empty; pass None to have one generated")
        return b"" if self.name is None else encode(self.name)

    def _site(self) -> _native.Sandbox:
        policy, opened = self._policy(), self._open
        if not opened:
            site = _native.Sandbox.per_command(policy, self._name())
            serve(site, self.on_access)
            return site
        if not policy.same(opened.policy) or self.on_access != opened.on_access:
            raise PolicyError("an option was changed inside `with`, where it cannot take effect")
        return opened.site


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
        self._native.request_close(False, milliseconds("grace", grace))
        result, interruption = yield from _await_end(self._native)
        if interruption:
            raise interruption
        return result

    def _wait(self, timeout: float | None) -> Steps[Result]:
        if self._latest:
            return (yield from super()._wait(timeout))
        timeout_ms(timeout)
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


def confine(sandbox: Sandbox) -> None:
    """Confines this process and all that it starts, for good, with what the kernel enforces alone.

    Raises PolicyError for an option that needs a supervisor.
    """
    _native.confine(sandbox._policy())


def load_profile(profile: str | os.PathLike[str], /, **options: Any) -> Sandbox:
    """A Sandbox from a saved profile or a preset, or from the file that a path object names.

    `options` add to the profile's lists and override its single values.
    """
    name, on_access = options.pop("name", None), options.pop("on_access", None)
    _check_options("load_profile", options)
    load = _native.load_profile if isinstance(profile, str) else _native.load_profile_file
    values = from_native(load(encode(profile), to_native(options)))
    values |= {option: False for option, value in options.items() if value is False}
    return Sandbox(name=name, on_access=on_access, **values)
