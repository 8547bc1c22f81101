"""Starting in a cached image and from snapshots, and what a snapshot costs."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from bench.harness import Bench, Contender, for_each_user, timed
from bench.view import make_tree
from support.images import Image, busybox


def call(*argv: object) -> str:
    return subprocess.run(list(map(str, argv)), check=True, capture_output=True, text=True).stdout


def make_chain(program: str, origin: list[str], length: int) -> None:
    for number in range(1, length + 1):
        keep = ("--on-exit", "keep", "--name", "step")
        call(program, "run", *origin, *keep, "-e", f"echo {number} > /etc/step-{number}")
        call(program, "snapshot", "step", f"s{number}")
        call(program, "discard", "step")
        origin = ["--from", f"s{number}"]


def beside_podman(bench: Bench, ours: Contender, rootfs: Path) -> None:
    # The least that it can be asked to do: no network, no log, and no image store.
    least = ("--rm", "--network=none", "--log-driver=none")
    limits = ("--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024")
    engine = ("podman", "--runtime=runc")  # crun refuses hosts with hybrid cgroups
    podman = timed(*engine, "run", *least, *limits, "--rootfs", f"{rootfs}:O", "/bin/true")
    try:
        podman()
    except RuntimeError as error:
        print(f"podman is left out: {error}", file=sys.stderr)
        return
    title, contenders = "Start-up, --image, ordinary user", {"sandlock": ours, "podman": podman}
    bench.compare(title, contenders, against="podman", rounds=30, at_most=0.2)


def start(reference: str, bench: Bench, who: str, program: str) -> None:
    store = Path(os.environ["XDG_STATE_HOME"], "sandlock")
    rootfs = store / "images" / call(program, "image", "pull", reference).strip() / "rootfs"
    bubblewrap = timed(
        *("bwrap", "--ro-bind", rootfs, "/", "--dev", "/dev", "--proc", "/proc"),
        *("--unshare-all", "--die-with-parent", "--new-session", "/bin/true"),
    )

    def compare(title: str, *origin: str) -> Contender:
        ours = timed(program, "run", *origin, "--", "/bin/true")
        contenders = {"sandlock": ours, "bubblewrap": bubblewrap}
        title = f"Start-up, {title}, {who}"
        bench.compare(title, contenders, against="bubblewrap", rounds=300, at_most=1.5)
        return ours

    ours = compare("--image", "--image", reference)
    if os.geteuid() != 0:
        beside_podman(bench, ours, rootfs)
    make_chain(program, ["--image", reference], 1)
    compare("--from a snapshot", "--from", "s1")
    call(program, "discard", "s1")
    make_chain(program, ["--image", reference], 100)
    compare("--from a chain of 100", "--from", "s100")
    shutil.rmtree(store.parent.parent)  # the next user makes their own


def snapshotting(bench: Bench, files: int) -> Contender:
    tree, name = make_tree(bench.folder / str(files), files), f"in-{files}"
    call(bench.sandlock, "start", "--name", name, "--workdir", tree, "--on-exit", "abort")
    call(bench.sandlock, "exec", name, "-e", "for n in 0 1 2 3 4 5 6 7 8 9; do echo > $n/0; done")
    timer = timed(bench.sandlock, "snapshot", name, "taken")

    def sample() -> float:
        try:
            return timer()
        finally:
            call(bench.sandlock, "discard", "taken")

    return sample


def measure(bench: Bench) -> None:
    shutil.copy(Path(bench.sandlock).with_name("sandlock-image"), bench.folder.parent)
    for_each_user(bench, functools.partial(start, Image(busybox()).layout(bench.folder / "oci")))
    sizes = (10_000 if bench.quick else 100_000, 1000)
    contenders = {f"{size:,} files": snapshotting(bench, size) for size in sizes}
    title = "A snapshot of ten changed files"
    bench.compare(title, contenders, against="1,000 files", rounds=100, at_most=1.2)
