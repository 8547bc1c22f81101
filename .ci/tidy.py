"""Runs clang-tidy on every source of the build, or on those under the given paths.

Nearly all of its time goes to the headers, so the sources of one target are checked as one unit.
Sources whose private names clash are checked apart.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"


def groups(wanted: list[Path]) -> dict[tuple[str, ...], list[Path]]:
    """The sources by their compiler flags."""
    found: dict[Path, tuple[str, ...]] = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if any(map(source.is_relative_to, wanted)) and not source.is_relative_to(BUILD):
            command = shlex.split(entry["command"])
            found.setdefault(source, tuple(command[1 : command.index("-o")]))
    by_flags: dict[tuple[str, ...], list[Path]] = {}
    for source, flags in found.items():
        by_flags.setdefault(flags, []).append(source)
    return by_flags


def check(flags: tuple[str, ...], sources: list[Path]) -> str:
    """What clang-tidy objects to."""
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=BUILD) as unit:
        unit.writelines(f'#include "{source}"  // NOLINT\n' for source in sources)
        unit.flush()
        if len(sources) > 1:
            # Parsing alone is quick, and shows which sources cannot share the unit.
            parse = ["clang-19", "-fsyntax-only", "-w", "-ferror-limit=0", *flags, unit.name]
            errors = subprocess.run(parse, capture_output=True, text=True, cwd=BUILD).stderr
            blamed = set(re.findall(r"^(.+?):\d+:\d+: error", errors, re.MULTILINE))
            if errors:
                apart = [source for source in sources[1:] if str(source) in blamed]
                apart = apart or sources[len(sources) // 2 :]
                rest = [source for source in sources if source not in apart]
                return check(flags, rest) + check(flags, apart)
        tidy = [
            "clang-tidy-19",
            "--quiet",
            "--header-filter=.",
            "--exclude-header-filter=/site-packages/",
        ]
        done = subprocess.run(
            [*tidy, unit.name, "--", *flags], capture_output=True, text=True, cwd=BUILD
        )
    return (done.stdout or done.stderr or "clang-tidy failed\n") if done.returncode else ""


def main() -> int:
    work = groups([Path(path).resolve() for path in sys.argv[1:]] or [ROOT])
    largest_first = sorted(work.items(), key=lambda group: -len(group[1]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(lambda group: check(*group), largest_first))
    print(findings, end="")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
