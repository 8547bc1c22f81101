"""Grading programs across a Ray cluster, and then a sandbox that stays up on one of its nodes."""

import ray

import sandlock.ray
from sandlock import Sandbox
from sandlock.ray import RemoteSandbox, Run

PROGRAMS = {
    "right": "print(int(input()) * 2)",
    "wrong": "print(input() * 2)",
    "stuck": "while True: pass",
}

ray.init(include_dashboard=False)  # on this machine, unless RAY_ADDRESS names a cluster
policy = Sandbox(max_memory="256M", max_cpu_time=1)
runs = [Run(["python3", "main.py"], "21\n", {"main.py": text}) for text in PROGRAMS.values()]
verdicts = {}
for position, result, _node in sandlock.ray.map(policy, runs):
    verdicts[list(PROGRAMS)[position]] = result.stdout == b"42\n", result.reason.name
print(sorted(verdicts.items()))

with RemoteSandbox(policy, files={"note": "sent"}) as remote:
    remote.run(["sh", "-c", "echo ' and kept' >> note"])
    print(remote.run(["cat", "note"]).stdout.decode(), end="")
