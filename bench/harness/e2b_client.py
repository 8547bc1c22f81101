"""The part of bench/serve.py that loads the SDKs. It prints its figures as JSON."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import e2b
import e2b_code_interpreter

from bench.harness import Bench, stopwatch, timed
from support import PYTHON, descendants

# For each line, it runs a cell and prints the milliseconds. "new" first starts another kernel.
BARE_KERNEL = """
import sys, time, jupyter_client
manager = None
for line in sys.stdin:
    if manager and line == "new\\n":
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    start = time.perf_counter()
    if line == "new\\n":
        manager = jupyter_client.KernelManager(transport="ipc")
        manager.start_kernel()
        client = manager.client()
        client.start_channels(hb=False)
        client.execute("1 + 1", reply=True)
    else:
        client.execute_interactive("1 + 1", output_hook=lambda _: None)
    print((time.perf_counter() - start) * 1000, flush=True)
manager.shutdown_kernel(now=True)
"""


@contextmanager
def server(bench: Bench, **more: str) -> Iterator[int]:
    """Points the SDK at a new server, and gives its pid."""
    command = [bench.sandlock, "serve", "--port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=os.environ | more
    ) as process:
        try:
            assert process.stdout
            exports = dict(re.findall(r"export (\w+)=(.*)", process.stdout.read()))
            assert len(exports) == 4, "the server did not start"
            with mock.patch.dict(os.environ, exports):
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


def first_cell() -> float:
    with e2b_code_interpreter.Sandbox.create() as sandbox:
        return stopwatch(lambda: sandbox.run_code("1 + 1"))()


def measure_cells(bench: Bench, state: str, packages: str) -> None:
    variables = os.environ | {"PYTHONUSERBASE": packages}
    pipe = subprocess.PIPE
    with (
        server(bench, XDG_STATE_HOME=state),
        subprocess.Popen(
            [PYTHON, "-Bc", BARE_KERNEL], stdin=pipe, stdout=pipe, text=True, env=variables
        ) as driver,
    ):

        def bare(word: str) -> float:
            assert driver.stdin and driver.stdout
            print(word, file=driver.stdin, flush=True)
            return float(driver.stdout.readline())

        contenders = {"sandlock": first_cell, "bare kernel": lambda: bare("new")}
        bench.compare(
            "E2B SDK: a first `run_code`", contenders, against="bare kernel", rounds=20, at_most=1.3
        )
        sandbox = e2b_code_interpreter.Sandbox.create()
        later = stopwatch(lambda: sandbox.run_code("1 + 1"))
        contenders = {"sandlock": later, "bare kernel": lambda: bare("same")}
        bench.compare("E2B SDK: a later `run_code`", contenders, against="bare kernel", rounds=300)
        medians = bench.figures[-1].values
        added = medians["sandlock"] - medians["bare kernel"]
        bench.record("E2B SDK: what that adds to the kernel's time", added, "ms", at_most=5)


def measure_commands(bench: Bench) -> None:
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


def measure_memory(bench: Bench) -> None:
    count = 20 if bench.quick else 200
    with server(bench) as pid:
        idle = tree_mebibytes(pid)
        sandboxes = [e2b.Sandbox.create() for _ in range(count)]
        for each in sandboxes:
            each.commands.run("true")
        each_takes = (tree_mebibytes(pid) - idle) / count
        bench.record(
            f"E2B SDK: memory for each of {count} live sandboxes", each_takes, "MiB", at_most=1
        )


def main(sandlock: str, state: str, packages: str, *flags: str) -> None:
    bench = Bench(Path.cwd(), "--quick" in flags, sandlock)
    measure_commands(bench)
    measure_cells(bench, state, packages)
    measure_memory(bench)
    print(json.dumps([asdict(figure) for figure in bench.figures]))


main(*sys.argv[1:])
