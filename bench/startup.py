"""Starting /bin/true, beside the other sandboxes and the unsupervised floor."""

import sys

from bench.harness import BWRAP, Bench, Contender, for_each_user, timed


def compare(bench: Bench, who: str, program: str) -> None:
    run = (program, "run", "-w", bench.folder)
    contenders: dict[str, Contender] = {
        "sandlock": timed(*run, "--", "/bin/true"),
        "--no-supervisor": timed(*run, "--no-supervisor", "--", "/bin/true"),
        "bare": timed("/bin/true"),
        "bubblewrap": timed(*BWRAP, "/bin/true"),
    }
    goal = 0.65 if who == "root" else 0.48
    bench.compare(f"Start-up, {who}", contenders, against="bubblewrap", rounds=1000, at_most=goal)
    firejail = timed("firejail", "--quiet", "--noprofile", "--seccomp", "/bin/true")
    try:
        firejail()
    except (RuntimeError, FileNotFoundError) as error:
        # It refuses system accounts, and some hosts.
        print(f"firejail is left out: {error}", file=sys.stderr)
        return
    contenders = {"sandlock": contenders["sandlock"], "firejail": firejail}
    bench.compare(f"Start-up, {who}", contenders, against="firejail", rounds=50)


def measure(bench: Bench) -> None:
    for_each_user(bench, compare)
