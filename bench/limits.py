"""How closely the limits hold where they are polled, and what the polling costs."""

import subprocess
import time
from pathlib import Path

from bench.harness import Bench, Contender
from support import PYTHON, Sandlock, read_line

LIMIT = 400
# It says how many MiB it holds. Its children's own pages are left out, and take about 50 more.
FAMILY = """import os, sys, time
held = [b"x" * (200 << 20)]
for _ in range(int(sys.argv[1])): os.fork() or (time.sleep(60), os._exit(0))
print(200, flush=True); sys.stdin.read()
for count in range(204, 1500, 4): held.append(b"x" * (4 << 20)); print(count, flush=True)
"""
BUSY = "import time\nwhile time.process_time() < 3: print(time.process_time(), flush=True); sum(range(100000))"


def peak_of(bench: Bench, children: int) -> Contender:
    command = [bench.sandlock, "run", f"-m{LIMIT}M", "--", PYTHON, "-Sc", FAMILY, str(children)]
    return lambda: float(subprocess.run(command, input=b"", capture_output=True).stdout.split()[-1])


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def idle_percent(sandlock: Sandlock) -> float:
    flags = [f"-m{LIMIT}M", "-P500", "--", PYTHON, "-Sc", FAMILY, 400]
    process = sandlock.popen("run", *flags, stdin=subprocess.PIPE)
    read_line(process.stdout)
    time.sleep(8)  # for the count that the forks have set off
    before = cpu_seconds(process.pid)
    time.sleep(4)
    percent = (cpu_seconds(process.pid) - before) / 4 * 100
    process.terminate()
    process.communicate()
    return percent


def cpu_time_excess_ms(sandlock: Sandlock) -> float:
    """The worst of eight graders that run at once."""
    command = ["run", "--max-cpu-time=1s", "--", PYTHON, "-Sc", BUSY]
    graders = [sandlock.popen(*command) for _ in range(8)]
    return max(abs(float(one.communicate()[0].split()[-1]) - 1) for one in graders) * 1000


def measure(bench: Bench) -> None:
    sandlock = Sandlock()
    peaks = {"400 children": peak_of(bench, 400), "alone": peak_of(bench, 0)}
    title = f"What a process holds when -m {LIMIT}M ends it"
    bench.compare(title, peaks, against="alone", rounds=11, unit="MiB", at_most=1)
    bench.record("Watching 400 idle processes", idle_percent(sandlock), "% of a core", at_most=3)
    excess = cpu_time_excess_ms(sandlock)
    bench.record("The error of --max-cpu-time 1s, under load", excess, "ms", at_most=50)
    status = sandlock.run("--cpu=25", "--", PYTHON, "-Sc", BUSY.replace("< 3", "< 1")).status
    bench.record("The share under --cpu 25", 100 * status["cpu_ms"] / status["wall_ms"], "%")
