"""`sandlock serve`, driven by the official E2B SDK for Python."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import e2b

from bench.harness import Bench, stopwatch, timed
from support import descendants


@contextmanager
def server(bench: Bench) -> Iterator[int]:
    """Points the SDK at a new server, and gives its pid."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("E2B_")}
    command = [bench.sandlock, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=clean) as process:
        try:
            assert process.stdout
            exports = dict(re.findall(r"export (\w+)=(.*)", process.stdout.read()))
            assert len(exports) == 3, "the server did not start"
            with mock.patch.dict(os.environ, clean | exports, clear=True):
                yield process.pid
        finally:
            process.terminate()


def tree_mebibytes(pid: int) -> float:
    """Proportional set size, so that shared pages count once."""
    rollups = (Path(f"/proc/{each}/smaps_rollup").read_text() for each in [pid, *descendants(pid)])
    return sum(int(re.findall(r"^Pss: +(\d+)", text, re.MULTILINE)[0]) for text in rollups) / 1024


def first_command() -> float:
    made: list[e2b.Sandbox] = []

    def create_and_run() -> None:
        made.append(e2b.Sandbox.create())
        made[0].commands.run("true")

    elapsed = stopwatch(create_and_run)()
    made[0].kill()
    return elapsed


def measure(bench: Bench) -> None:
    bare = {"bash -lc true": timed("/bin/bash", "-lc", "true")}
    with server(bench):
        bench.compare(
            "E2B SDK: create and first command",
            {"sandlock": first_command} | bare,
            against="bash -lc true",
            rounds=200,
            at_most=10,
        )
        sandbox = e2b.Sandbox.create()
        bench.compare(
            "E2B SDK: a later command",
            {"sandlock": stopwatch(lambda: sandbox.commands.run("true"))} | bare,
            against="bash -lc true",
            rounds=200,
        )

    count = 20 if bench.quick else 200
    with server(bench) as pid:
        idle = tree_mebibytes(pid)
        sandboxes = [e2b.Sandbox.create() for _ in range(count)]
        for each in sandboxes:
            each.commands.run("true")
        each_takes = (tree_mebibytes(pid) - idle) / count
        bench.record(f"E2B SDK: memory for each of {count} live sandboxes", each_takes, "MiB")
