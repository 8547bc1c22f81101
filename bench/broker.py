"""Guards that the broker keeps, beside the same work bare; and the opens that a signal fails."""

import subprocess

from bench.harness import Bench, timed
from bench.view import make_tree
from bench.workloads import SOURCE

GUARDS = ("-w", ".", "--fs-broker", "--fs-deny", "**/*.key", "--fs-hide", "**/.env")
IMPORTS = "import asyncio, http.server, json, unittest"
OPENS = 10_000
# A child sends a signal each millisecond, and the shell has a trap for it.
SIGNALLED = f"""trap : USR1; (while kill -USR1 $$; do sleep 0.001; done) 2>/dev/null & n=0 failed=0
while [ $n -lt {OPENS} ]; do
  n=$((n + 1)); true <main.cpp || failed=$((failed + 1)); done 2>/dev/null
kill $!; echo $failed"""


def measure(bench: Bench) -> None:
    (bench.folder / "main.cpp").write_text(SOURCE)
    make_tree(bench.folder / "tree", 5000, b"text\n" * 200)
    guarded = (bench.sandlock, "run", *GUARDS, "--")
    for title, command, rounds, goal in (
        ("C++ compile", ("g++", "main.cpp", "-o", "main"), 7, 1.25),
        ("Python, importing four large modules", ("/usr/bin/python3", "-c", IMPORTS), 41, 1.4),
        ("`grep -r` over 5,000 small files", ("grep", "-rc", "text", "tree"), 21, 6),
    ):
        contenders = {"sandlock": timed(*guarded, *command), "bare": timed(*command)}
        bench.compare(
            f"{title}, --fs-broker", contenders, against="bare", rounds=rounds, at_most=goal
        )
    for shell in ("dash", "bash"):
        failed = int(subprocess.check_output([*guarded, shell, "-c", SIGNALLED]))
        title = f"Opens that fail in {shell} under a signal each millisecond, --fs-broker"
        bench.record(title, failed, f"of {OPENS:,}")
