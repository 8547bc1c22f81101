"""on_ray.py RUNS: that many runs on three Ray nodes, one of which is killed on the way."""

import collections
import sys

import ray

import sandlock.ray
from support import wait_for
from support.cluster import start_cluster


def main(count: int) -> None:
    cluster, nodes = start_cluster(3)
    reports: collections.Counter[int] = collections.Counter()
    by_node: collections.Counter[str | None] = collections.Counter()
    doomed = nodes[-1]
    is_killed = False
    runs = (["echo", str(number)] for number in range(count))
    for position, result, node in sandlock.ray.map(sandlock.Sandbox(), runs):
        assert result.stdout == b"%d\n" % position, result
        reports[position] += 1
        by_node[node] += 1
        if not is_killed and reports.total() >= count // 3 and node == doomed.node_id:
            cluster.remove_node(doomed, allow_graceful=False)
            is_killed = True
    assert is_killed and reports == collections.Counter(range(count))
    wait_for(lambda: not sandlock.list_sandboxes(), "every sandbox to end")
    print(f"  each reported once; by node: {sorted(by_node.values())}")
    ray.shutdown()
    cluster.shutdown()


main(int(sys.argv[1]))
