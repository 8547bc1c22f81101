"""Calls to nodes. Failures come back as values, since Ray would log an exception."""

from __future__ import annotations

import asyncio
import functools
import pickle
from typing import Any, NamedTuple

import ray

from .. import __version__


class Answer(NamedTuple):
    node: str
    value: Any = None
    error: Exception | None = None
    unfit: str | None = None  # why the node cannot serve this policy at all


def seal(*values: Any) -> bytes:
    """Ray does not open it, so a node that lacks this package can still say so."""
    return pickle.dumps(values)


@functools.cache
def entries() -> tuple[Any, Any]:
    """A task and an actor class. Being local, they are sent whole, and need no import."""
    version = __version__

    def load() -> Any:
        import sandlock.ray._node as node
        from sandlock import __version__ as found

        if found != version:
            raise ImportError(f"it has {found}")
        return node

    def explain(error: Exception) -> dict[str, Any]:
        if isinstance(error, ImportError):
            return {"unfit": f"it lacks sandlock[ray] {version}: {error}"}
        return {"unfit": str(error)} if type(error).__name__ == "Unfit" else {"error": error}

    def here(**fields: Any) -> dict[str, Any]:
        return fields | {"node": ray.get_runtime_context().get_node_id()}

    def sandlock_run(sealed: bytes, parcel: list[Any], *archives: bytes) -> dict[str, Any]:
        try:
            node = load()
            order, command = pickle.loads(sealed)
            if command is None:
                return here(value=node.forget(order))
            return here(value=node.run(order, parcel, command, list(archives)))
        except Exception as error:
            return here(**explain(error))

    class SandlockSandbox:
        host: Any

        async def open(self, sealed: bytes, parcel: list[Any], archive: bytes) -> dict[str, Any]:
            try:
                node = load()
                (order,) = pickle.loads(sealed)
                self.host = await asyncio.to_thread(node.Host, order, parcel, archive)
                return here()
            except Exception as error:
                return here(**explain(error))

        async def call(self, method: str, sealed: bytes) -> dict[str, Any]:
            try:
                action, arguments = getattr(self.host, method), pickle.loads(sealed)
                if method == "call":
                    return here(value=await action(*arguments))
                return here(value=await asyncio.to_thread(action, *arguments))
            except Exception as error:
                return here(error=error)

    return ray.remote(sandlock_run), ray.remote(SandlockSandbox)
