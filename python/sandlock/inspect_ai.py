"""The sandbox provider for Inspect, which loads it through this package's entry point."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from inspect_ai.util import concurrency as limit_concurrency
from pydantic import BaseModel

from . import (
    BranchAction,
    ExitReason,
    PolicyError,
    Result,
    Sandbox,
    SandboxError,
    load_profile,
    pull_image,
)
from ._command import timeout_ms

__all__ = ["SandlockConfig", "SandlockEnvironment"]

_FILE_TIMEOUT = 180  # a FIFO may never answer
_CANNOT_EXECUTE = 126
# busybox's head does not say that it is a folder.
_READ = '[ -d "$1" ] && exec cat "$1"; exec head -c "$0" "$1"'
_WRITE = 'mkdir -p "${1%/*}/" && exec tee "$1" >/dev/null'
_FILE_ERRORS = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ENOSPC)
# With any of these a policy has a root of its own, or needs the host's.
_DECIDES_ROOT = (
    "image",
    "from_snapshot",
    "chroot",
    "as_project",
    "private_home",
    "no_defaults",
    "adjustable",
    "ask",
)


class SandlockConfig(BaseModel, frozen=True, extra="forbid"):
    """For what one string cannot say. It is written to the evaluation's log."""

    profile: str | None = None
    """A saved profile, a preset, or a file whose name ends with .toml."""
    image: str | None = None
    options: dict[str, Any] = {}
    """As for `sandlock.Sandbox`."""

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


def _read_config(config: SandboxEnvironmentConfigType | None) -> SandlockConfig:
    if isinstance(config, str):
        is_image = not config.endswith(".toml") and (":" in config or config == "host")
        return SandlockConfig(image=config) if is_image else SandlockConfig(profile=config)
    if config is not None and not isinstance(config, SandlockConfig):
        raise PolicyError("the configuration is a profile, an image or a SandlockConfig")
    return config or SandlockConfig()


def _describe(config: SandlockConfig) -> Sandbox:
    options: dict[str, Any] = config.options | ({"image": config.image} if config.image else {})
    if config.profile:
        is_file = config.profile.endswith(".toml")
        sandbox = load_profile(Path(config.profile) if is_file else config.profile, **options)
    else:
        sandbox = Sandbox(**options)
    sandbox.clean_env = True  # the evaluation's own holds the models' keys
    if sandbox.workdir or sandbox.from_snapshot:
        sandbox.on_exit = vars(sandbox)["on_exit"] or BranchAction.ABORT
    sandbox.net_private = not sandbox.net_local  # samples run side by side
    return sandbox


def _decode(output: bytes) -> str:
    return output.decode(errors="replace")


def _file_error(result: Result, file: str) -> OSError:
    said = result.error or _decode(result.stderr).strip()
    numbers = {os.strerror(number): number for number in _FILE_ERRORS}
    numbers[os.strerror(errno.EROFS)] = errno.EACCES
    for words, number in numbers.items():
        if said.endswith(words):
            return OSError(number, words, file)
    return OSError(errno.EIO, repr(said[-200:]), file)


@sandboxenv(name="sandlock")
class SandlockEnvironment(SandboxEnvironment):
    """One lasting sandbox for each sample."""

    def __init__(self, config: SandlockConfig) -> None:
        super().__init__()
        self._scratch: str | None = None
        self.sandbox = _describe(config)
        if any(getattr(self.sandbox, option) for option in _DECIDES_ROOT):
            self.sandbox.isolate |= bool(self.sandbox.image or self.sandbox.from_snapshot)
            self._start()
            return
        try:
            self.sandbox.image, self.sandbox.isolate = "host", True
            # Only the broker keeps a FIFO closed in a read-only folder of an image.
            self.sandbox.fs_broker |= bool(self.sandbox.fs_readable or self.sandbox.fs_mount)
            self._start()
        except PolicyError as error:
            if "namespace" not in str(error):
                raise
            logging.getLogger("sandlock").warning(
                "only a sample's own folder is writable: %s", error
            )
            self.sandbox = _describe(config)
            self._start()

    def _start(self) -> None:
        sandbox = self.sandbox
        places = (
            sandbox.cwd,
            sandbox.workdir,
            sandbox.image,
            sandbox.from_snapshot,
            sandbox.chroot,
            sandbox.as_project,
        )
        if not any(places):
            sandbox.cwd = self._scratch = tempfile.mkdtemp(prefix="sandlock-sample-")
            sandbox.fs_writable = [*sandbox.fs_writable, self._scratch]
        try:
            sandbox.__enter__()
        except BaseException:
            self._remove_scratch()
            raise

    def _remove_scratch(self) -> None:
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    @classmethod
    def config_files(cls) -> list[str]:
        return ["sandlock.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return SandlockConfig(**config)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        image = _describe(_read_config(config)).image
        if isinstance(image, str):
            await anyio.to_thread.run_sync(pull_image, image)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        return {"default": cls(_read_config(config))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            ours = environment.as_type(cls)
            with anyio.CancelScope(shield=True):
                try:
                    await ours.sandbox.__aexit__(InterruptedError if interrupted else None)
                finally:
                    ours._remove_scratch()

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        await self._require_user(user)
        command = f"sandlock exec {self.sandbox.name} --tty -- sh"
        return SandboxConnection(type="sandlock", command=command, container=self.sandbox.name)

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,  # it permits retries, of which no timeout here needs any
        concurrency: bool = True,
    ) -> ExecResult[str]:
        await self._require_user(user)
        limits = SandboxEnvironmentLimits
        turn = limit_concurrency("sandlock", len(os.sched_getaffinity(0)) * 4)
        async with turn if concurrency else contextlib.nullcontext():
            result = await self._run(cmd, timeout, limits.MAX_EXEC_OUTPUT_SIZE, input, env, cwd)
        stdout, stderr = _decode(result.stdout), _decode(result.stderr)
        if result.truncated:
            raise OutputLimitExceededError(limits.MAX_EXEC_OUTPUT_SIZE_STR, stdout + stderr)
        if result.reason is ExitReason.SETUP_FAILED and result.status == _CANNOT_EXECUTE:
            raise PermissionError(result.error)
        if result.error:
            stderr += f"sandlock: {result.error}\n"
        return ExecResult(result.success, result.status, stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        await self._require_user(user)
        await self._on_file(["sh", "-c", _WRITE, "sh"], file, contents)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        await self._require_user(user)
        limits = SandboxEnvironmentLimits
        result = await self._on_file(["sh", "-c", _READ, str(limits.MAX_READ_FILE_SIZE + 1)], file)
        if result.stdout_truncated:
            raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None)
        return result.stdout.decode() if text else result.stdout

    async def _on_file(
        self, argv: list[str], file: str, input: str | bytes | None = None
    ) -> Result:
        """A program inside does it, so that the kernel judges the access."""
        argv = [*argv, os.path.join(".", file)]
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        result = await self._run(argv, _FILE_TIMEOUT, limit, input, {"LC_ALL": "C"})
        if not result.success:
            raise _file_error(result, file)
        return result

    async def _run(
        self,
        argv: list[str],
        timeout: float | None,
        limit: int,
        input: str | bytes | None = None,
        env: dict[str, str] | None = None,
        cwd: str | None = None,
    ) -> Result:
        timeout_ms(timeout)
        try:
            self.sandbox._live_site()  # once it is closed, `spawn` would start a fresh one
            # A command's own timeout would later end the servers that it has left.
            process = self.sandbox.spawn(argv, None, input, env=env, cwd=cwd, capture_limit=limit)
            result = await process.wait_async(timeout)
        except SandboxError as error:
            raise SandboxUnavailableError(str(error)) from None
        if result.reason is ExitReason.TIMEOUT:
            so_far = _decode(result.stdout + result.stderr)
            raise SandboxTimeoutError(
                f"Command timed out after {timeout} seconds", so_far, reason="command"
            )
        return result

    async def _require_user(self, user: str | None) -> None:
        if user is None:
            return
        result = await self._run(["sh", "-c", "id -u; id -un"], _FILE_TIMEOUT, 1024)
        if user not in _decode(result.stdout).split():
            raise SandboxUserUnsupportedError(
                f"a rootless sandbox has one user, who is not {user!r}"
            )
