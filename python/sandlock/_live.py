"""Sandboxes that are up, and those that are found by name."""

from __future__ import annotations

import json
from typing import Any

from . import _lacking, _native
from ._access import OnAccess, serve
from ._command import encode, milliseconds
from ._policy import TABLE, to_native
from ._process import HandleT
from ._results import Result, SandboxInfo, make_result
from ._runner import Runner
from ._waiting import Steps, Wait, block, deadline_in, passed
from .exceptions import (
    PolicyError,
    SandboxError,
)


def await_end(site: _native.Sandbox) -> Steps[tuple[Result, BaseException | None]]:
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


def check_options(function: str, options: dict[str, Any]) -> None:
    for unknown in options.keys() - {option for option, _, _ in TABLE}:
        usual = f"{function}() got an unexpected keyword argument {unknown!r}"
        raise TypeError(_lacking.OPTIONS.get(unknown, usual))


def encode_name(name: str | None) -> bytes:
    if name == "":
        raise PolicyError("the name is empty; pass None to have one generated")
    return encode(name or "")


class Live(Runner):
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
        return self._live_site().snapshot(encode_name(name))

    def allow(self, **rules: Any) -> list[str]:
        """As `sandlock allow`, for a sandbox with `adjustable`. Returns its warnings.

        It takes `fs_readable`, `fs_writable`, `net_allow`, `net_allow_bind`, `http_allow` and
        `unix_allow`.
        """
        check_options("allow", rules)
        return self._live_site().allow(to_native(rules))

    def revoke(self, **rules: Any) -> list[str]:
        """As `sandlock revoke`. What is open already stays open."""
        check_options("revoke", rules)
        return self._live_site().revoke(to_native(rules))


class ConnectedSandbox(Live):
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
        result, interruption = yield from await_end(self._native)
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
