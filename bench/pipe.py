"""Piped output through `exec`, beside a bare pipe."""

from bench.harness import Bench, Contender, timed
from support import Sandlock

MEGABYTES = 1000


def throughput(*prefix: str) -> Contender:
    source = ("dd", "if=/dev/zero", "bs=100000", f"count={MEGABYTES * 10}")
    timer = timed("bash", "-o", "pipefail", "-c", '"$@" | cat', "bash", *prefix, *source)
    return lambda: MEGABYTES * 1000 / timer()


def measure(bench: Bench) -> None:
    contenders = {
        "sandlock": throughput(bench.sandlock, "exec", Sandlock().start(), "--"),
        "bare": throughput(),
    }
    title = "Piped output through exec"
    bench.compare(title, contenders, against="bare", rounds=15, unit="MB/s", at_least=0.8)
