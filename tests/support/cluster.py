"""Ray nodes on this machine, each with stores of its own. Use it under `run_with_extras`."""

import os
import tempfile
from typing import Any
from unittest import mock

import ray
from ray.cluster_utils import Cluster

_SMALL = {"object_store_memory": 100 << 20, "memory": 2 << 30}


def add_node(cluster: Any, *, num_gpus: int = 0, labels: Any = None, **variables: str) -> Any:
    own = {"XDG_STATE_HOME": tempfile.mkdtemp(prefix="node-")}
    with mock.patch.dict(os.environ, own | variables):
        node = cluster.add_node(
            num_cpus=1, num_gpus=num_gpus, labels=labels, include_dashboard=False, **_SMALL
        )
    node.state = own["XDG_STATE_HOME"]
    return node


def start_cluster(size: int) -> tuple[Any, list[Any]]:
    cluster: Any = Cluster()
    nodes = [add_node(cluster) for _ in range(size)]
    ray.init(address=cluster.address)
    return cluster, nodes
