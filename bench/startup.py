"""Starting /bin/true, beside the other sandboxes and the unsupervised floor."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.harness import BWRAP, Bench, Contender, timed

NOBODY = 65534


def compare(bench: Bench, who: str, program: str) -> None:
    run = (program, "run", "-w", bench.folder)
    contenders: dict[str, Contender] = {
        "sandlock": timed(*run, "--", "/bin/true"),
        "--no-supervisor": timed(*run, "--no-supervisor", "--", "/bin/true"),
        "bare": timed("/bin/true"),
        "bubblewrap": timed(*BWRAP, "/bin/true"),
    }
    bench.compare(f"Start-up, {who}", contenders, against="bubblewrap", rounds=1000, at_most=0.5)
    firejail = timed("firejail", "--quiet", "--noprofile", "--seccomp", "/bin/true")
    try:
        firejail()
    except RuntimeError as error:
        # It refuses system accounts, and some hosts.
        print(f"firejail is left out: {error}", file=sys.stderr)
        return
    contenders = {"sandlock": contenders["sandlock"], "firejail": firejail}
    bench.compare(f"Start-up, {who}", contenders, against="firejail", rounds=50)


@contextmanager
def as_nobody(folder: Path) -> Iterator[None]:
    """Root stays only in the saved ids, which exec drops."""
    for path in (folder, *folder.iterdir()):
        os.chown(path, NOBODY, NOBODY)
    os.setresgid(NOBODY, NOBODY, 0)
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)
        os.setresgid(0, 0, 0)
        for path in (folder, *folder.iterdir()):
            os.chown(path, 0, 0)


def measure(bench: Bench) -> None:
    # A copy, since an ordinary user may be unable to reach the checkout.
    program = shutil.copy(bench.sandlock, bench.folder.parent / "sandlock")
    if os.geteuid() != 0:
        compare(bench, "ordinary user", str(program))
        return
    with as_nobody(bench.folder.parent):
        compare(bench, "ordinary user", str(program))
    compare(bench, "root", str(program))
