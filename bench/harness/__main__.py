"""Runs the benchmarks, prints their figures and draws the chart."""

import argparse
import importlib
import os
import sys
import tempfile
import traceback
from pathlib import Path

from support import BUILD, ROOT, Sandlock
from support.host import private_environment
from support.processes import Orphanage

from . import report
from .measuring import Bench, Figure


def run_benchmark(name: str, quick: bool) -> list[Figure]:
    orphans = Orphanage()
    with tempfile.TemporaryDirectory(prefix="slb-") as scratch:
        os.environ.update(private_environment(Path(scratch)))
        bench = Bench(Path(scratch, "cwd"), quick)
        bench.folder.mkdir()
        os.chdir(bench.folder)
        try:
            importlib.import_module(f"bench.{name}").measure(bench)
        finally:
            os.chdir(ROOT)
            Sandlock().close()
            orphans.clear(5)
    return bench.figures


def main() -> int:
    known = sorted(path.stem for path in ROOT.glob("bench/*.py"))
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="take a tenth of the samples")
    parser.add_argument("--publish", action="store_true", help="rewrite docs/performance.md")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no benchmark is named {', '.join(unknown)}; there are {', '.join(known)}")
    if options.publish and options.names:
        parser.error("--publish runs every benchmark, so it takes no names")

    results: dict[str, list[Figure]] = {}
    names = options.names or sorted(known, key=lambda name: name != "startup")
    for name in names:
        print(f"measuring {name}", file=sys.stderr)
        try:
            results[name] = run_benchmark(name, options.quick)
        except Exception:
            traceback.print_exc()
    table = report.table(results)
    print(table)
    complete = len(results) == len(names)
    picture = BUILD / "performance.svg"
    if options.publish and complete:
        report.replace_table(ROOT / "docs/performance.md", table)
        picture = ROOT / "docs/performance.svg"
    if os.access(picture.parent, os.W_OK):
        picture.write_text(report.chart([each for group in results.values() for each in group]))
        print(f"The chart is {picture}.")
    return 0 if complete else 1


sys.exit(main())
