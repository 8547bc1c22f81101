"""beside_peers FOLDER [--quick]: prints bench/peers.py's figures as JSON."""

import dataclasses
import json
import os
import sys
import tempfile
from pathlib import Path

from . import Bench, for_each_user, python_host, timed

COPIES = Path(sys.argv[1])

# The same program serves both packages. It times a fresh sandbox for each line that it reads.
HOST = """
import os, sys, time
from sandlock import Sandbox
system = [path for path in ("/usr", "/lib", "/lib64", "/bin", "/etc") if os.path.exists(path)]
grants = {"fs_readable": system} if sys.argv[1] == "multikernel" else {}
for _ in sys.stdin:
    start = time.perf_counter()
    assert Sandbox(fs_writable=[os.getcwd()], **grants).run(["/bin/true"]).success
    print((time.perf_counter() - start) * 1000, flush=True)
"""


def compare(bench: Bench, who: str, program: str) -> None:
    with (
        python_host(HOST, "sandlock", COPIES / "sandlock") as ours,
        python_host(HOST, "multikernel", COPIES / "multikernel") as theirs,
    ):
        contenders = {"sandlock": ours, "multikernel": theirs}
        title = f"Python: a fresh sandbox, {who}"
        bench.compare(title, contenders, against="multikernel", rounds=500, at_most=1.0)
    if (nono := COPIES / "nono").exists():
        # It refuses state that another user has made.
        os.environ["HOME"] = os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp()
        contenders = {
            "sandlock": timed(program, "run", "-w", ".", "--", "/bin/true"),
            "nono": timed(nono, "run", "--silent", "--allow", ".", "--", "/bin/true"),
        }
        bench.compare(f"Start-up, {who}", contenders, against="nono", rounds=100, at_most=1.0)


def main() -> None:
    os.environ |= {"NONO_NO_UPDATE_CHECK": "1", "NONO_NO_PACK_UPDATE_HINTS": "1"}
    bench = Bench(Path.cwd(), quick="--quick" in sys.argv)
    for_each_user(bench, compare)
    json.dump([dataclasses.asdict(figure) for figure in bench.figures], sys.stdout)


main()
