"""Servers for a sandbox to reach, or not."""

import contextlib
import os
import select
import socket
import threading
from typing import Any

from .calls import address

HELLO = b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: close\r\n\r\nhello\n"


class Server(socket.socket):
    """Listens at (host, port) or at a Unix name. It takes no caller until answer() is called."""

    def __init__(
        self, target: Any = ("127.0.0.1", 0), kind: int = socket.SOCK_STREAM, fd: int | None = None
    ) -> None:
        """`fd` is a socket that is bound already."""
        if fd is None:
            super().__init__(address(target)[0], kind)
            self.bind(target if isinstance(target, tuple) else os.fspath(target))
        else:
            super().__init__(fileno=fd)
        if kind != socket.SOCK_DGRAM:
            self.listen(4096)
        self.target = self.getsockname()[:2] if isinstance(target, tuple) else target
        self._thread: threading.Thread | None = None

    @property
    def port(self) -> int:
        return int(self.target[1])

    @property
    def reached(self) -> bool:
        return bool(select.select([self], [], [], 0)[0])

    def answer(self) -> "Server":
        """Sends each caller "hello", over HTTP."""

        def loop() -> None:
            with contextlib.suppress(OSError):
                while True:
                    with self.accept()[0] as caller, contextlib.suppress(OSError):
                        caller.settimeout(5)
                        caller.recv(65536)
                        caller.sendall(HELLO)

        self._thread = threading.Thread(target=loop, daemon=True)
        self._thread.start()
        return self

    def close(self) -> None:
        if self._thread:
            self.shutdown(socket.SHUT_RDWR)
            self._thread.join()
        super().close()


def free_port() -> int:
    with Server() as server:
        return server.port
