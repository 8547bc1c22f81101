"""How closely the limits hold where they are polled, and what the polling costs."""

import subprocess
import time
from pathlib import Path

from bench.harness import Bench, Contender
from support import PYTHON, Sandlock, read_line

LIMIT = 400
# It says how many MiB it holds.
FAMILY = """import os, sys, time
held = [b"x" * (200 << 20)]
for _ in range(int(sys.argv[1])): os.fork() or (time.sleep(60), os._exit(0))
print(200, flush=True); sys.stdin.read()
for count in range(204, 1500, 4): held.append(b"x" * (4 << 20)); print(count, flush=True)
"""
BUSY = """import time
while time.process_time() < 3: print(time.process_time(), flush=True); sum(range(100000))
"""


def start_family(sandlock: Sandlock, children: int, *flags: str) -> subprocess.Popen[bytes]:
    """It grows once its input is closed."""
    command = ["run", *flags, "--", PYTHON, "-Sc", FAMILY, children]
    process = sandlock.popen(*command, stdin=subprocess.PIPE)
    assert process.stdout
    read_line(process.stdout)
    return process


def peak_of(sandlock: Sandlock, children: int, head_start: float = 0) -> Contender:
    """In MiB, with what the interpreter and its children take."""
    idle = start_family(sandlock, children)
    others = sandlock("stats", "--json").json()[0]["memory_bytes"] / 2**20 - 200
    idle.terminate()
    idle.wait()

    def sample() -> float:
        process = start_family(sandlock, children, f"-m{LIMIT}M")
        time.sleep(head_start)
        return float(others + int(process.communicate()[0].split()[-1]))

    return sample


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def idle_percent(sandlock: Sandlock) -> float:
    process = start_family(sandlock, 400, f"-m{LIMIT}M", "-P500")
    time.sleep(20)  # for the counts that the forks have set off
    before = cpu_seconds(process.pid)
    time.sleep(4)
    percent = (cpu_seconds(process.pid) - before) / 4 * 100
    process.terminate()
    process.wait()
    return percent


def cpu_time_excess_ms(sandlock: Sandlock) -> float:
    """The worst of eight graders that run at once."""
    command = ["run", "--max-cpu-time=1s", "--", PYTHON, "-Sc", BUSY]
    graders = [sandlock.popen(*command) for _ in range(8)]
    return max(abs(float(one.communicate()[0].split()[-1]) - 1) for one in graders) * 1000


def measure(bench: Bench) -> None:
    sandlock = Sandlock()
    peaks = {
        "400 children": peak_of(sandlock, 400),
        "5 s after the forks": peak_of(sandlock, 400, head_start=5),
        "alone": peak_of(sandlock, 0),
    }
    title = f"What a tree holds when -m {LIMIT}M ends it"
    bench.compare(title, peaks, against="alone", rounds=5, unit="MiB", at_most=1)
    bench.record("Watching 400 idle processes", idle_percent(sandlock), "% of a core", at_most=3)
    excess = cpu_time_excess_ms(sandlock)
    bench.record("The error of --max-cpu-time 1s, under load", excess, "ms", at_most=50)
    status = sandlock.run("--cpu=25", "--", PYTHON, "-Sc", BUSY.replace("< 3", "< 1")).status
    bench.record("The share under --cpu 25", 100 * status["cpu_ms"] / status["wall_ms"], "%")
