"""Runs the cases of cases.toml, and prints a table."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomllib

from support import ROOT

from .stage import Stage

CASES = tomllib.loads((Path(__file__).parent / "cases.toml").read_text())
PAGE = ROOT / "docs/compatibility.md"
HEADING = "| Tool | Work | Presets and flags | With mounts | Without |\n|---|---|---|---|---|\n"
SAME = "as bare"


def tell(result):
    print(result.stdout[-3000:] + result.stderr[-3000:], file=sys.stderr)


def judge_confined(stage, case, bare, contained):
    def agrees(result):
        same = (result.returncode, result.stdout) == (0, bare.stdout)
        return same and "sandlock:" not in result.stderr

    stage.restore()
    before = stage.own_files()
    if not agrees(confined := stage.run_confined(contained)):
        known = case.get("contained", case) if contained else case
        if "cure" in known:
            stage.restore()
            if agrees(confined := stage.run_confined(contained, *known["cure"])):
                return f"fails: {known['differs']}"
        tell(bare)
        tell(confined)
        return "differs"
    if stage.own_files() != before:
        return "wrote the real home"
    if (after := stage.sh(case.get("after", ""))).returncode != 0:
        tell(after)
        return "broke the project for the host"
    return SAME


def judge(stage, case):
    """The result with namespaces, and under a container's filter."""
    if (prepared := stage.prepare()).returncode != 0:
        tell(prepared)
        return ["could not be prepared"] * 2
    bare = stage.run()
    if bare.returncode != 0 or case["shows"] not in bare.stdout:
        tell(bare)
        return ["fails bare"] * 2
    return [judge_confined(stage, case, bare, contained) for contained in (False, True)]


def try_case(case):
    if missing := [name for name in case.get("needs", []) if not shutil.which(name)]:
        return [f"not run: needs {missing[0]}"] * 2
    folder = Path(tempfile.mkdtemp(prefix="sandlock-compat-", dir="/var/tmp"))
    try:
        return judge(Stage(folder, case), case)
    except subprocess.TimeoutExpired:
        return ["timed out"] * 2
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
        shutil.rmtree(folder)


def main():
    parser = argparse.ArgumentParser(prog="./dev compat")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--publish", action="store_true")
    parser.add_argument("names", nargs="*", metavar="TOOL")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no case {unknown.pop()!r}; choose from {', '.join(CASES)}")
    if options.publish and (options.quick or options.names):
        parser.error("--publish needs every case")

    table, passed = HEADING, True
    print(HEADING, end="")
    for name, case in CASES.items():
        if name not in (options.names or CASES) or (options.quick and not case.get("quick")):
            continue
        mounted, brokered = results = try_case(case)
        passed &= all(one.startswith((SAME, "fails:", "not run:")) for one in results)
        result = f"{mounted} | {'likewise' if brokered == mounted != SAME else brokered}"
        flags = " ".join(
            [*(f"-p {one}" for one in case.get("presets", [])), *case.get("flags", [])]
        )
        row = f"| {name} | {case['what']} | {f'`{flags}`' if flags else ''} | {result} |\n"
        print(row, end="", flush=True)
        table += row
    if options.publish:
        before, _, rest = PAGE.read_text().partition(HEADING)
        PAGE.write_text(before + table + "\n" + rest.partition("\n\n")[2])
    return 0 if passed else 1


sys.exit(main())
