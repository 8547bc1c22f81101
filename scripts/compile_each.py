"""compile_each.py BUILD COMPILER [FLAG...]: checks each unit of a build with another compiler.

No code is generated, so the compiler needs no libraries to link with.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main(build: str, compiler: str, *extra: str) -> int:
    flags_of = {}
    for entry in json.loads(Path(build, "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        if unit.parent.name == "Unity" or not unit.is_relative_to(ROOT / "build"):
            command = shlex.split(entry["command"])
            flags_of[entry["file"]] = command[1 : command.index("-o")]

    def complaints(source: str) -> str:
        command = [compiler, *flags_of[source], *extra, "-fsyntax-only", source]
        done = subprocess.run(command, capture_output=True, text=True, cwd=build)
        return (done.stderr or f"{source} failed\n") if done.returncode else ""

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = [text for text in pool.map(complaints, flags_of) if text]
    version = subprocess.check_output([compiler, "-dumpfullversion"], text=True).strip()
    print(*failures, sep="", end="")
    print(f"{len(flags_of) - len(failures)} of {len(flags_of)} units compile with GCC {version}")
    return 1 if failures or not flags_of else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
