"""Runs clang-tidy on every unit of the build, or on those with a source under the given paths."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
# The newer one skips the libraries' headers, and takes less than half the time.
PROGRAM = shutil.which("clang-tidy-22") or "clang-tidy-19"


def sources_of(unit: Path) -> list[Path]:
    """Ours alone. A folder's sources are compiled as one unit, which only includes them."""
    if not unit.is_relative_to(BUILD):
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(/.+\.cpp)"', unit.read_text())]


def check(unit: Path) -> str:
    """What clang-tidy objects to."""
    tidy = [PROGRAM, "--quiet", "-p", str(BUILD), f"--config-file={ROOT}/.clang-tidy"]
    headers = ["--header-filter=.", "--exclude-header-filter=/site-packages/"]
    done = subprocess.run([*tidy, *headers, unit], capture_output=True, text=True)
    return (done.stdout or done.stderr or "clang-tidy failed\n") if done.returncode else ""


def main() -> int:
    wanted = [Path(path).resolve() for path in sys.argv[1:]] or [ROOT]
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    units = [
        unit
        for unit in {Path(entry["file"]) for entry in entries}
        if any(source.is_relative_to(path) for source in sources_of(unit) for path in wanted)
    ]
    units.sort(key=lambda unit: -len(sources_of(unit)))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(check, units))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
