"""A policy on its way to the nodes."""

from __future__ import annotations

import math
import os
import uuid
from dataclasses import dataclass, field
from typing import Any

import ray

from .. import BranchAction, Image, PolicyError, Sandbox, _native
from .._policy import changed_options
from ._parcel import ABORT, ImageName, Parcel, pack_snapshot

# The snapshots of remote sandboxes, by name. They last as long as this process.
fetched: dict[str, Parcel] = {}


@dataclass(repr=False)
class Order:
    """It travels in each task, and not through the object store, which may spill to disk."""

    options: dict[str, Any]
    secrets: dict[str, str]
    image: ImageName | None = None
    project: str = ""  # where the snapshot's was
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


def _secret_variables(sandbox: Sandbox) -> list[str]:
    policy = sandbox._policy()
    sources = [credential.partition("=")[2] for credential in policy.get("credentials")]
    return [
        *(secret.partition("@")[0] for secret in policy.get("secrets")),
        *(source.removeprefix("env:") for source in sources if source.startswith("env:")),
    ]


def make_order(sandbox: Sandbox) -> tuple[Order, list[Any]]:
    """Also gives its Parcel's reference, in a list so that Ray does not fetch it for each task."""
    if sandbox.on_access or sandbox.workspace:
        raise PolicyError("on_access and workspace work on this machine only")
    names = _secret_variables(sandbox)
    # A worker's environment is not the caller's, and may hold the cluster's token.
    options: dict[str, Any] = changed_options(sandbox) | {"clean_env": True}
    if {options.get(action) for action in ABORT} & {BranchAction.KEEP, BranchAction.DEFER}:
        raise PolicyError("a workspace would be kept on some node; take a RemoteSandbox's snapshot")
    if sandbox.workdir:
        options.setdefault("on_error", BranchAction.ABORT)
    order = Order(options, {name: os.environ[name] for name in names if name in os.environ})
    if isinstance(sandbox.image, Image):
        order.image = ImageName.of(options.pop("image").rootfs)
    if not (name := options.pop("from_snapshot", None)):
        return order, []

    if any(options.get(action, wanted) != wanted for action, wanted in ABORT.items()):
        raise PolicyError("the writes on top of a snapshot that was sent along can only be aborted")
    parcel = fetched.get(name) or pack_snapshot(name, options)
    order.project = parcel.project
    if parcel.image:
        options.pop("image", None)
        order.image = None
    return order, [ray.put(parcel)]


def resources_of(sandbox: Sandbox) -> dict[str, Any]:
    """Ray takes a fraction of a CPU, or whole ones."""
    policy = sandbox._policy()
    cpus = len(policy.get("cpu_cores")) or 1.0
    if sandbox.max_cpu:
        cpus = int(sandbox.max_cpu) / 100
    asked: dict[str, Any] = {"num_cpus": cpus if cpus < 1 else math.ceil(cpus)}
    for size in policy.get("max_memory"):
        asked["memory"] = _native.parse_size(size)
    return asked
