"""--isolate beside bubblewrap and a bare run, and --workdir on a large tree beside a small one."""

import shutil
import subprocess
from pathlib import Path

from bench.harness import BWRAP, Bench, Contender, for_each_user, timed

FILES_IN_A_FOLDER = 100


def make_tree(root: Path, files: int, content: bytes = b"") -> Path:
    for number in range(files // FILES_IN_A_FOLDER):
        folder = root / str(number)
        folder.mkdir(parents=True)
        for name in range(FILES_IN_A_FOLDER):
            (folder / str(name)).write_bytes(content)
    return root


def unpacking(archive: Path, target: Path, *prefix: object) -> Contender:
    timer = timed(*prefix, "tar", "--no-same-owner", "-xpf", archive, "-C", target)

    def sample() -> float:
        target.mkdir()
        try:
            return timer()
        finally:
            shutil.rmtree(target)

    return sample


def start_isolated(bench: Bench, who: str, program: str) -> None:
    contenders = {
        "sandlock": timed(program, "run", "--isolate", "-w", bench.folder, "--", "/bin/true"),
        "bubblewrap": timed(*BWRAP, "/bin/true"),
    }
    title = f"Start-up, --isolate, {who}"
    bench.compare(title, contenders, against="bubblewrap", rounds=500, at_most=1.0)


def unpack_isolated(bench: Bench) -> None:
    isolate = (bench.sandlock, "run", "--isolate", "-w", bench.folder, "--")
    archive, target = bench.folder / "files.tar", bench.folder / "unpacked"
    source = make_tree(bench.folder / "source", 5000, b"text\n")
    subprocess.run(["tar", "-cf", archive, "-C", source, "."], check=True)
    contenders = {
        "sandlock": unpacking(archive, target, *isolate),
        "bare": unpacking(archive, target),
    }
    bench.compare("Unpacking a tar, --isolate", contenders, against="bare", rounds=10, at_most=1.2)


def measure_workdir(bench: Bench) -> None:
    sizes = (20_000 if bench.quick else 200_000, 1000)
    trees = {f"{size:,} files": make_tree(bench.folder / str(size), size) for size in sizes}
    edit = "for n in 0 1 2 3 4 5 6 7 8 9; do echo $$ > $n/0; done"
    for title, command in (
        ("Start-up", ["/bin/true"]),
        ("Committing ten files", ["sh", "-c", edit]),
    ):
        contenders = {
            name: timed(bench.sandlock, "run", "--workdir", tree, "--cwd", tree, "--", *command)
            for name, tree in trees.items()
        }
        small = list(trees)[-1]
        bench.compare(f"{title}, --workdir", contenders, against=small, rounds=100, at_most=1.2)


def measure(bench: Bench) -> None:
    for_each_user(bench, start_isolated)
    unpack_isolated(bench)
    measure_workdir(bench)
