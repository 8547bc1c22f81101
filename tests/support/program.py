"""Running the sandlock program."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .host import SANDLOCK, guest
from .waiting import PATIENCE


@dataclass
class Result:
    returncode: int
    raw_stdout: bytes
    raw_stderr: bytes
    status: dict[str, Any] = field(default_factory=dict)  # the --status-fd line, from run()

    @property
    def stdout(self) -> str:
        return self.raw_stdout.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.raw_stderr.decode(errors="replace")

    def ok(self) -> Result:
        assert self.returncode == 0, self
        return self

    def json(self) -> Any:
        return json.loads(self.ok().raw_stdout)

    def refused(self, *mentions: str) -> Result:
        """Asserts status 125, and a message that holds each of `mentions`."""
        assert self.returncode == 125 and self.stderr.strip(), self
        for text in mentions:
            assert text in self.stderr, f"{text!r} is not in {self.stderr!r}"
        return self


def words(args: Sequence[Any]) -> list[Any]:
    return [arg if isinstance(arg, bytes) else str(arg) for arg in args]


class Sandlock:
    """Arguments may be paths or numbers. `env` is laid over ours, and None removes a variable.
    Other keywords go to subprocess."""

    def __init__(self, prefix: Sequence[Any] = (), env: Mapping[str, Any] | None = None) -> None:
        self._prefix = list(prefix)
        self._env = dict(env or {})
        self._started: list[subprocess.Popen[bytes]] = []
        self._flags: list[Any] = []

    def under(self, *prefix: Any, **env: Any) -> Sandlock:
        """The same program behind a wrapper command, or with other variables."""
        other = Sandlock([*self._prefix, *prefix], self._env | env)
        other._started = self._started
        other._flags = self._flags
        return other

    def with_flags(self, *flags: Any) -> Sandlock:
        """The same program, which gives these to every `run` and `start`."""
        other = self.under()
        other._flags = [*self._flags, *flags]
        return other

    def in_container(self) -> Sandlock:
        """Under an outer filter that blocks namespaces and pidfd_getfd."""
        return self.under(guest("container"))

    def with_own_etc(self) -> Sandlock:
        """As root in namespaces whose /etc has one public file, app/open, and three private."""
        script = """set -e; mount -t tmpfs none /run; mount -t tmpfs -o mode=755 none /etc
            (cd /etc; mkdir app shut; touch key app/key app/open shut/inner
             chmod 600 key app/key; chmod 700 shut); exec "$@" """
        return self.under("unshare", "-Urm", "/bin/sh", "-c", script, "sh")

    def at_abi(self, abi: int | None) -> Sandlock:
        return self.under(SANDLOCK_MAX_LANDLOCK_ABI=abi)

    def popen(
        self, *args: Any, env: Mapping[str, Any] | None = None, **options: Any
    ) -> subprocess.Popen[bytes]:
        """Starts `sandlock ARGS` with its output piped. It is killed when the test ends."""
        if args[:1] in (("run",), ("start",)):
            args = (args[0], *self._flags, *args[1:])
        variables = {**os.environ, **self._env, **(env or {})}
        defaults: dict[str, Any] = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
            "env": {name: str(value) for name, value in variables.items() if value is not None},
        }
        process = subprocess.Popen(words([*self._prefix, SANDLOCK, *args]), **(defaults | options))
        self._started.append(process)
        return process

    def __call__(
        self,
        *args: Any,
        input: str | bytes | None = None,
        timeout: float = 2 * PATIENCE,
        **options: Any,
    ) -> Result:
        """Runs `sandlock ARGS` to its end."""
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.popen(*args, **options)
        out, err = process.communicate(input.encode() if isinstance(input, str) else input, timeout)
        self._started.remove(process)
        return Result(process.returncode, out or b"", err or b"")

    def run(self, *args: Any, pass_fds: Sequence[int] = (), **options: Any) -> Result:
        """`sandlock run ARGS`, with the status line in the result."""
        with tempfile.TemporaryFile() as file:
            fd = file.fileno()
            result = self("run", "--status-fd", fd, *args, pass_fds=[fd, *pass_fds], **options)
            file.seek(0)
            result.status = json.loads(file.read() or "{}")
        return result

    def sh(self, script: str, *flags: Any, **options: Any) -> Result:
        """`sandlock run FLAGS -- sh -c SCRIPT`."""
        return self.run(*flags, "--", "/bin/sh", "-c", script, **options)

    def start(self, *args: Any, **options: Any) -> str:
        """`sandlock start ARGS`. Gives the name."""
        return self("start", *args, **options).ok().stdout.strip()

    def listed(self) -> dict[str, Any]:
        return {entry["name"]: entry for entry in self("list", "--json").json()}

    def inspect(self, name: str) -> Any:
        return self("inspect", name).json()

    def close(self) -> None:
        """Ends every sandbox in our runtime folder, and every process from popen()."""
        folder = Path(os.environ["SANDLOCK_RUNTIME_DIR"])
        names = {path.stem for pattern in ("*.sock", "*.ended") for path in folder.glob(pattern)}
        try:
            if names:
                self("kill", "--grace", "0", *names)
        finally:
            for process in self._started:
                process.kill()
                process.wait()
                for stream in (process.stdin, process.stdout, process.stderr):
                    if stream:
                        stream.close()
