"""Sandboxes across a Ray cluster. It needs the extra: pip install "sandlock[ray]"."""

from ._map import Finished, Run, map
from ._remote import NodeLostError, RemoteProcess, RemoteSandbox, RemoteTerminal

__all__ = [
    "Finished",
    "NodeLostError",
    "RemoteProcess",
    "RemoteSandbox",
    "RemoteTerminal",
    "Run",
    "map",
]
