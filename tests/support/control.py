"""A client of the control protocol, written from sandlock-protocol(7)."""

import json
import os
import socket
import struct
from typing import Any

from .waiting import PATIENCE


def frame(body: Any) -> bytes:
    """A dict gets the version added; bytes go as they are."""
    text = body if isinstance(body, bytes) else json.dumps({"v": 1, **body}).encode()
    return struct.pack("!I", len(text)) + text


def socket_path(name: str) -> str:
    return f"{os.environ['SANDLOCK_RUNTIME_DIR']}/{name}.sock"


class Control(socket.socket):
    def __init__(self, to: str | socket.socket) -> None:
        """`to` is a sandbox's name, or a connected socket to take over."""
        super().__init__(socket.AF_UNIX, fileno=None if isinstance(to, str) else to.detach())
        self.settimeout(PATIENCE)
        if isinstance(to, str):
            self.connect(socket_path(to))

    def _exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size and (chunk := self.recv(size - len(data))):
            data += chunk
        return data

    def receive(self) -> Any:
        """The next frame, or None after a hang-up."""
        try:
            header = self._exactly(4)
        except ConnectionResetError:
            return None
        return json.loads(self._exactly(struct.unpack("!I", header)[0])) if header else None

    def send_request(self, kind: str, **fields: Any) -> None:
        self.sendall(frame({"type": kind, **fields}))

    def request(self, kind: str, **fields: Any) -> Any:
        self.send_request(kind, **fields)
        return self.receive()
