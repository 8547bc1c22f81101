"""What Ray is asked for. It does all of the scheduling."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import ray

from .. import PolicyError, Sandbox
from ._order import resources_of

_NODE_LABEL = "ray.io/node-id"
_OURS = {
    "max_retries",
    "max_restarts",
    "max_task_retries",
    "num_returns",
    "lifetime",
    "scheduling_strategy",
}


def cluster_nodes() -> list[dict[str, Any]]:
    return list(ray.nodes())  # type: ignore[no-untyped-call]


def describe_node(node_id: str) -> str:
    names = [node["NodeManagerHostname"] for node in cluster_nodes() if node["NodeID"] == node_id]
    return f"{names[0] if names else 'node'} ({node_id})"


class Placement:
    def __init__(self, sandbox: Sandbox, ray_options: Mapping[str, Any] | None) -> None:
        if not ray.is_initialized():
            raise PolicyError("no cluster is connected; call ray.init() first")
        self._options = resources_of(sandbox) | dict(ray_options or {})
        if taken := _OURS & self._options.keys():
            raise PolicyError(f"ray_options cannot set {', '.join(sorted(taken))}")
        if _NODE_LABEL in self._options.get("label_selector", {}):
            raise PolicyError(f"{_NODE_LABEL} is how nodes are left out; select by another label")
        self._left_out: dict[str, str] = {}
        if not any(map(self._could_serve, cluster_nodes())):
            logging.getLogger("sandlock").warning(
                "sandlock: no node has room; waiting for the cluster to grow"
            )

    def options(self) -> dict[str, Any]:
        if not self._left_out:
            return self._options
        others = {_NODE_LABEL: f"!in({','.join(self._left_out)})"}
        return self._options | {"label_selector": self._options.get("label_selector", {}) | others}

    def leave_out(self, node_id: str, cause: str) -> None:
        if node_id not in self._left_out:
            self._left_out[node_id] = f"{describe_node(node_id)}: {cause}"
            logging.getLogger("sandlock").warning("sandlock: left out %s", self._left_out[node_id])
            self.require_node()

    def require_node(self) -> None:
        """Ray would wait for ever. Until one has been left out, it may yet be adding nodes."""
        if self._left_out and not any(map(self._could_serve, cluster_nodes())):
            causes = "; ".join(self._left_out.values())
            raise PolicyError(f"no node can enforce this policy: {causes}")

    def _could_serve(self, node: Mapping[str, Any]) -> bool:
        options = self._options
        needed = {"CPU": options["num_cpus"], "memory": options.get("memory", 0)}
        needed |= options.get("resources", {}) | {"GPU": options.get("num_gpus", 0)}
        if kind := options.get("accelerator_type"):
            needed[f"accelerator_type:{kind}"] = 1
        has_room = all(node["Resources"].get(name, 0) >= size for name, size in needed.items())
        labels = options.get("label_selector", {})
        is_selected = all(_matches(node["Labels"].get(key), want) for key, want in labels.items())
        return node["Alive"] and node["NodeID"] not in self._left_out and has_room and is_selected


def _matches(value: str | None, selector: str) -> bool:
    """A selector is `a`, `in(a,b)`, or either after a `!`."""
    listed = selector.removeprefix("!").removeprefix("in(").removesuffix(")").split(",")
    return (value in [one.strip() for one in listed]) != selector.startswith("!")
