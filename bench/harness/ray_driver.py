"""ray_driver.py RUNS ROUNDS: prints the runs a second of each contender in turn, on three nodes."""

import subprocess
import sys
import time

import ray

import sandlock.ray
from support.cluster import start_cluster

TRUE = ["/bin/true"]


@ray.remote
def plain() -> bool:
    return subprocess.run(TRUE, capture_output=True).returncode == 0


def run_all(name: str, count: int) -> list[bool]:
    if name == "sandlock":
        return [
            done.result.success for done in sandlock.ray.map(sandlock.Sandbox(), [TRUE] * count)
        ]
    return list(ray.get([plain.remote() for _ in range(count)]))


def main(count: int, rounds: int) -> None:
    cluster, _ = start_cluster(3)
    for _ in range(rounds):
        for name in ("sandlock", "subprocess"):
            start = time.perf_counter()
            assert all(run_all(name, count))
            print(name, count / (time.perf_counter() - start))
    ray.shutdown()
    cluster.shutdown()


main(int(sys.argv[1]), int(sys.argv[2]))
