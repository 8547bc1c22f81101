"""Packages for a sandbox to install, from loopback."""

import contextlib
import functools
import http.server
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path


def write_wheel(place: Path) -> None:
    """Its module `thing` prints "from pip"."""
    with zipfile.ZipFile(place / "thing-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("thing.py", "print('from pip')")
        wheel.writestr(
            "thing-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: thing\nVersion: 1"
        )
        wheel.writestr("thing-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("thing-1.dist-info/RECORD", "")


@contextlib.contextmanager
def serve_folder(folder: Path) -> Iterator[str]:
    """Gives HOST:PORT."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=str(folder))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
