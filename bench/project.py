"""-p project: its start in a small and a large repository, and unpacking beside a bare run."""

import itertools
import subprocess
from pathlib import Path

from bench.harness import BWRAP, Bench, timed
from bench.view import make_tree, unpacking


def make_repository(folder: Path, files: int) -> None:
    make_tree(folder, files, b"text\n")
    (folder / ".env").write_text("KEY=made-up\n")
    for step in (["init", "-q"], ["add", "[0-9]*"]):
        subprocess.run(["git", "-C", folder, *step], check=True)


def make_monorepo(folder: Path) -> None:
    """200,000 files, ten to a folder, in 200 packages."""
    for package, module, part in itertools.product(range(200), range(5), range(20)):
        leaf = folder / f"packages/package{package}/src/module{module}/part{part}"
        leaf.mkdir(parents=True)
        for number in range(10):
            (leaf / f"file{number}.ts").touch()
    (folder / ".env").write_text("KEY=made-up\n")
    for step in (["init", "-q"], ["add", "packages"]):
        subprocess.run(["git", "-C", folder, *step], check=True)


def measure(bench: Bench) -> None:
    project = (bench.sandlock, "run", "-p", "project", "--")
    make_repository(bench.folder / "100", 100)
    make_monorepo(bench.folder / "200,000")
    for size in ("100", "200,000"):
        there = ("env", "-C", bench.folder / size)
        contenders = {
            "sandlock": timed(*there, *project[:-1], "-p", "python", "--", "/bin/true"),
            "bubblewrap": timed(*there, *BWRAP, "/bin/true"),
        }
        title = f"Start-up, -p project -p python, {size} files"
        bench.compare(title, contenders, against="bubblewrap", rounds=50, at_most=1.5)

    archive, target = bench.folder / "100/files.tar", bench.folder / "100/unpacked"
    source = make_tree(bench.folder / "source", 5000, b"text\n")
    subprocess.run(["tar", "-cf", archive, "-C", source, "."], check=True)
    contenders = {
        "sandlock": unpacking(archive, target, "env", "-C", archive.parent, *project),
        "bare": unpacking(archive, target),
    }
    title = "Unpacking a tar, -p project"
    bench.compare(title, contenders, against="bare", rounds=10, at_most=1.25)
