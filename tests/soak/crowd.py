"""Many idle sandboxes at once."""

import os
import statistics
import time
from typing import NamedTuple

from support import Sandlock, descendants
from support.processes import proc_number, wakeups


class Crowd(NamedTuple):
    list_ms: float
    supervisor_pss_kb: float
    wakeups: int


def measure(size: int) -> Crowd:
    sandlock = Sandlock()
    names = {sandlock.start("--", "sleep", 3600) for _ in range(size)}
    times = []
    for _ in range(5):
        start = time.perf_counter()
        listed = sandlock.listed()
        times.append(round((time.perf_counter() - start) * 1000))
        assert len(names) == size and set(listed) == names
        assert {entry["state"] for entry in listed.values()} == {"running"}
    time.sleep(1)  # for the supervisors to see `list` hang up
    tree = descendants(os.getpid())
    before = sum(map(wakeups, tree))
    time.sleep(3)
    woken = sum(map(wakeups, tree)) - before
    sizes = [proc_number(e["supervisor_pid"], "smaps_rollup", "Pss") for e in listed.values()]
    sandlock("kill", *names, timeout=600).ok()
    return Crowd(statistics.median(times), statistics.median(sizes), woken)
