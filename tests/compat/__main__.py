"""Runs the cases of cases.toml, agents.toml and frameworks.py, and prints a table for each."""

import argparse
import contextlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tomllib

from support import ROOT

from . import agents, frameworks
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


@contextlib.contextmanager
def scratch_folder():
    folder = Path(tempfile.mkdtemp(prefix="sandlock-compat-", dir="/var/tmp"))
    try:
        yield folder
    finally:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
        shutil.rmtree(folder)


def try_case(case):
    if missing := [name for name in case.get("needs", []) if not shutil.which(name)]:
        return [f"not run: needs {missing[0]}"] * 2
    try:
        with scratch_folder() as folder:
            return judge(Stage(folder, case), case)
    except subprocess.TimeoutExpired:
        return ["timed out"] * 2


def tool_row(name):
    """Its cells, and whether it passed."""
    case = CASES[name]
    mounted, brokered = results = try_case(case)
    flags = " ".join([*(f"-p {one}" for one in case.get("presets", [])), *case.get("flags", [])])
    cells = [name, case["what"], f"`{flags}`" if flags else "", mounted]
    cells.append("likewise" if brokered == mounted != SAME else brokered)
    return cells, all(one.startswith((SAME, "fails:", "not run:")) for one in results)


def agent_row(name):
    try:
        with scratch_folder() as folder:
            version, *results = agents.AgentStage(folder, name).judge()
    except subprocess.TimeoutExpired:
        version, results = "", ["timed out"] * 2
    return [name, version, *results], set(results) == {agents.WORKS}


def framework_row(name):
    try:
        with scratch_folder() as folder:
            version, result = frameworks.judge(folder, name)
    except subprocess.TimeoutExpired:
        version, result = "", "timed out"
    return [name, version, result], result == agents.WORKS


def run_table(heading, names, make_row, publish):
    """Whether all passed."""
    table, passed = heading, True
    print(heading * bool(names), end="")
    for name in names:
        cells, has_passed = make_row(name)
        passed &= has_passed
        table += (row := f"| {' | '.join(cells)} |\n")
        print(row, end="", flush=True)
    if publish:
        before, _, rest = PAGE.read_text().partition(heading)
        PAGE.write_text(before + table + "\n" + rest.partition("\n\n")[2])
    return passed


def main():
    parser = argparse.ArgumentParser(prog="./dev compat")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--publish", action="store_true")
    parser.add_argument("names", nargs="*", metavar="TOOL")
    options = parser.parse_args()
    known = CASES | agents.AGENTS | frameworks.CLIENTS
    if unknown := set(options.names) - set(known):
        parser.error(f"there is no case {unknown.pop()!r}; choose from {', '.join(known)}")
    if options.publish and (options.quick or options.names):
        parser.error("--publish needs every case")

    def chosen(cases):
        names = [name for name in cases if name in (options.names or cases)]
        return [name for name in names if not options.quick or CASES.get(name, {}).get("quick")]

    tools_pass = run_table(HEADING, chosen(CASES), tool_row, options.publish)
    agents_pass = run_table(agents.HEADING, chosen(agents.AGENTS), agent_row, options.publish)
    clients = chosen(frameworks.CLIENTS)
    clients_pass = run_table(frameworks.HEADING, clients, framework_row, options.publish)
    return 0 if tools_pass and agents_pass and clients_pass else 1


sys.exit(main())
