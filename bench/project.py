"""-p project: its start in a small and a large repository, and unpacking beside a bare run."""

import subprocess
from pathlib import Path

from bench.harness import Bench, timed
from bench.view import make_tree, unpacking


def make_repository(folder: Path, files: int) -> None:
    make_tree(folder, files, b"text\n")
    (folder / ".env").write_text("KEY=made-up\n")
    for step in (["init", "-q"], ["add", "[0-9]*"]):
        subprocess.run(["git", "-C", folder, *step], check=True)


def measure(bench: Bench) -> None:
    project = (bench.sandlock, "run", "-p", "project", "--")
    contenders = {}
    for size in (100, 20_000):
        folder = bench.folder / str(size)
        make_repository(folder, size)
        contenders[f"{size:,} files"] = timed("env", "-C", folder, *project, "/bin/true")
    plain = (bench.sandlock, "run", "-w", ".", "--")
    contenders["-w ."] = timed("env", "-C", bench.folder / "100", *plain, "/bin/true")
    bench.compare("Start-up, -p project", contenders, against="-w .", rounds=100)

    archive, target = bench.folder / "100/files.tar", bench.folder / "100/unpacked"
    source = make_tree(bench.folder / "source", 5000, b"text\n")
    subprocess.run(["tar", "-cf", archive, "-C", source, "."], check=True)
    contenders = {
        "sandlock": unpacking(archive, target, "env", "-C", archive.parent, *project),
        "bare": unpacking(archive, target),
    }
    title = "Unpacking a tar, -p project"
    bench.compare(title, contenders, against="bare", rounds=10, at_most=1.25)
