"""Kills runs at random instants, and loads the machine with sandboxes."""

import argparse
import os
import random
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import SANDLOCK, SANITIZED, Sandlock
from support.extras import run_with_extras
from support.host import private_environment
from support.processes import Orphanage, stop_ignoring_signals

from . import combinations, crashes, crowd, neighbours, parts, served


def check_crowd(size: int, timed: bool) -> None:
    found = crowd.measure(size)
    print(f"  {found}")
    assert found.wakeups == 0
    assert SANITIZED or found.supervisor_pss_kb < 1500
    assert not timed or found.list_ms < 1000


def check_fast_exits(count: int) -> None:
    command = [SANDLOCK, "exec", Sandlock().start(), "--tty", "--", "echo", "done"]
    with ThreadPoolExecutor(8) as pool:
        outputs = set(pool.map(lambda _: subprocess.check_output(command, input=b""), range(count)))
    assert outputs == {b"done\r\n"}, outputs


def check_cluster(count: int) -> None:
    print(run_with_extras(Path(__file__).with_name("on_ray.py"), count), end="")


def stage(title: str, action: Callable[[], None]) -> None:
    print(title, flush=True)
    orphans = Orphanage()
    with tempfile.TemporaryDirectory(prefix="sls-") as scratch:
        os.environ.update(private_environment(Path(scratch)))
        try:
            action()
        finally:
            Sandlock().close()
            left = orphans.clear(10)
        assert not left, f"processes were left: {left}"
        crashes.assert_no_files()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--short", action="store_true", help="a twentieth of the full round")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    options = parser.parse_args()
    stop_ignoring_signals()
    runs, size, exits = (count // (20 if options.short else 1) for count in (10_000, 1000, 5000))
    stage(f"{runs} killed runs, seed {options.seed}", lambda: crashes.run(runs, options.seed))
    stage(f"{size // 2} kills of the other parts", lambda: parts.run(size // 2, options.seed))
    stage(f"{size} combinations of options", lambda: combinations.run(size, options.seed))
    stage(f"{size} sandboxes at once", lambda: check_crowd(size, timed=not options.short))
    stage(f"{exits} fast exits on a terminal", lambda: check_fast_exits(exits))
    servers = size // 10
    stage(f"{servers} servers on one port, beside runaways", lambda: neighbours.run(servers))
    count = served.MOST // (20 if options.short else 1)
    stage(f"{count} sandboxes of one E2B server", lambda: served.run(count))
    stage(f"{runs} runs on three Ray nodes, of which one is killed", lambda: check_cluster(runs))
    print("passed")


main()
