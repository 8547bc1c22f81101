"""`sandlock.ray.map`, beside plain Ray tasks that call subprocess.run."""

from bench.harness import Bench
from support import ROOT
from support.extras import run_with_extras

ROUNDS = 3


def measure(bench: Bench) -> None:
    runs = 200 if bench.quick else 2000
    printed = run_with_extras(ROOT / "bench/harness/ray_driver.py", runs, ROUNDS + 1)
    lines = [line.split() for line in printed.splitlines()]
    rates = {
        name: iter([float(line[1]) for line in lines if line[:1] == [name]]).__next__
        for name in ("sandlock", "subprocess")
    }
    title = "Ray: fresh sandboxes on three nodes of one machine"
    bench.compare(title, rates, against="subprocess", rounds=ROUNDS, unit="runs/s")
