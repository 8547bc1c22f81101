"""A program in a fresh session on a private PTY, as under a terminal emulator."""

from __future__ import annotations

import errno
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Mapping
from typing import Any

import pyte

from .processes import process_stat
from .program import words
from .waiting import PATIENCE, wait_for

UNFINISHED = re.compile(rb"\x1b(\[[0-?]*)?\Z")
# Keyboard settings and queries, which draw nothing.
UNKNOWN_TO_PYTE = re.compile(rb"\x1b\[([<=>][0-?]*[@-~]|\?[0-?]*[mnu])")


class Terminal:
    """`output` holds every byte so far. expect() searches from where the last match ended."""

    def __init__(
        self,
        *argv: Any,
        rows: int = 24,
        cols: int = 80,
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        self.master, slave = os.openpty()
        os.set_blocking(self.master, False)
        self.name = os.ttyname(slave)
        self.output = bytearray()
        self.before = ""
        self._searched = 0
        self._drawn = 0
        self._screen = pyte.Screen(cols, rows)
        self._emulator = pyte.ByteStream(self._screen)
        self.resize(rows, cols)
        self.initial_modes = self.modes()
        streams: dict[str, Any] = {"stdin": slave, "stdout": slave, "stderr": slave}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *words(argv)],
            env={**os.environ, **(env or {})},
            **(streams | options),
        )
        self.pid = self.process.pid
        os.close(slave)

    def read(self, timeout: float = 0) -> bool:
        """Takes in what has arrived. False once nobody has the other side open."""
        if select.select([self.master], [], [], timeout)[0]:
            try:
                self.output += os.read(self.master, 1 << 16)
            except OSError as error:
                return error.errno != errno.EIO
        return True

    def send(self, keys: str | bytes) -> None:
        data = keys.encode() if isinstance(keys, str) else keys
        deadline = time.monotonic() + PATIENCE
        while data:
            assert time.monotonic() < deadline, "the terminal takes no more input"
            try:
                data = data[os.write(self.master, data) :]
            except BlockingIOError:
                self.read(0.01)

    def line(self, text: str) -> None:
        self.send(text + "\r")

    def expect(self, pattern: str) -> re.Match[str]:
        """Waits for a regular expression. `before` is what came ahead of it. Bytes are Latin-1."""
        deadline = time.monotonic() + PATIENCE
        is_open, start = True, self._searched
        while not (match := re.search(pattern, self.output[start:].decode("latin-1"))):
            assert is_open and time.monotonic() < deadline, (
                f"no {pattern!r} in {bytes(self.output[self._searched :][-2000:])!r}"
            )
            start = max(start, len(self.output) - 8192)  # keeps a flood from being searched again
            is_open = self.read(0.1)
        self.before = self.output[self._searched : start + match.start()].decode("latin-1")
        self._searched = start + match.end()
        return match

    def screen(self) -> list[str]:
        """The rows that a user would see now."""
        self.read()
        new = UNFINISHED.sub(b"", bytes(self.output[self._drawn :]))
        self._drawn += len(new)
        self._emulator.feed(UNKNOWN_TO_PYTE.sub(b"", new))
        return [row.rstrip() for row in self._screen.display]

    def expect_screen(self, text: str) -> None:
        try:
            wait_for(lambda: any(text in row for row in self.screen()))
        except AssertionError:
            raise AssertionError(f"no {text!r} on the screen {self.screen()}") from None

    def resize(self, rows: int, cols: int) -> None:
        self._screen.resize(rows, cols)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, cols, 0, 0))

    def modes(self) -> list[Any]:
        return termios.tcgetattr(self.master)

    def is_raw(self) -> bool:
        return not self.modes()[3] & termios.ICANON

    def foreground(self) -> int:
        return os.tcgetpgrp(self.master)

    def wait_foreground(self, name: str) -> int:
        """Waits until the program `name` leads the foreground group, and gives its pid."""

        def leader() -> int | None:
            self.read()
            stat = process_stat(group := self.foreground())
            return group if stat and stat.name == name else None

        return wait_for(leader, f"{name} in the foreground")

    def wait(self) -> int:
        """Reads until the program has ended, and gives its status; -N for a signal."""
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"still running: {bytes(self.output[-2000:])!r}"
            if self.master < 0 or not self.read(0.005):
                time.sleep(0.002)
        size = -1
        while self.master >= 0 and size != len(self.output):
            size = len(self.output)
            self.read()
        return self.process.returncode

    def hang_up(self) -> None:
        if self.master >= 0:
            os.close(self.master)
            self.master = -1

    def close(self) -> None:
        self.hang_up()
        try:
            self.process.wait(2)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


class Shell(Terminal):
    """An interactive bash with job control, waiting at its prompt."""

    PROMPT = "outer> "

    def __init__(self, **options: Any) -> None:
        env = {"PS1": self.PROMPT, "HISTFILE": "", **options.pop("env", {})}
        super().__init__("bash", "--norc", "--noprofile", "--noediting", "-i", env=env, **options)
        self.prompt()

    def prompt(self) -> str:
        """Waits for the next prompt, and gives what came before it."""
        self.expect(self.PROMPT)
        return self.before.replace("\r", "")

    def run(self, command: str) -> str:
        """Types a command, and gives its output."""
        self.line(command)
        return self.prompt().partition("\n")[2]

    def status(self) -> int:
        self.line("echo status=$?")
        status = int(self.expect(r"status=(\d+)\r")[1])
        self.prompt()
        return status
