"""What the tests of views and workspaces share."""

import os
import stat
import subprocess
from pathlib import Path

from support import read_line, tool


def populate(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def texts(folder):
    return {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}


def changes(result):
    return {f"{change['kind']} {change['path']}" for change in result.status["changes"]}


def stored():
    """The names in the workspace store, kept or not."""
    return sorted(p.name for p in Path(os.environ["XDG_STATE_HOME"]).glob("sandlock/workspaces/*"))


def keep(sandlock, folder, script, *flags, name="draft"):
    sandlock.sh(script, "--workdir", folder, "--on-exit", "keep", "--name", name, *flags).ok()


def states(sandlock):
    """What `list --all` says of what is stored."""
    listed = sandlock("list", "--all", "--json").json()
    return {entry["name"]: entry["state"] for entry in listed if "workdir" in entry}


def git(*args, **options):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = subprocess.run(["git", *who, *args], check=True, capture_output=True, **options)
    return done.stdout.decode()


def killed_at(sandlock, call, when):
    """The program, to be killed at its `when`th such call."""
    inject = f"inject={call}:signal=KILL:when={when}"
    return sandlock.under(tool("strace"), "-o", "/dev/null", "-e", inject)


def succeeding(sandlock, attempts, *flags):
    script = "\n".join(f"({each}) >/dev/null 2>&1 && echo {n}" for n, each in enumerate(attempts))
    return [attempts[int(n)] for n in sandlock.sh(script + "\ntrue", *flags).ok().stdout.split()]


def paused(sandlock, script, *flags):
    """A run that has done `script`, and ends when its input is closed."""
    script = f"set -e; {script}; echo ready; cat"
    process = sandlock.popen("run", *flags, "--", "sh", "-c", script, stdin=subprocess.PIPE)
    assert read_line(process.stdout) == "ready"
    return process


# Times before this were set on purpose, so they can be compared between two runs.
LONG_AGO = 1_500_000_000


def snapshot(root):
    """All that a commit must reproduce. Opens up the modes on its way."""
    found, names = {}, {}

    def visit(path):
        info = os.lstat(path)
        name = os.path.relpath(path, root)
        entry = found[name] = {
            "mode": stat.filemode(info.st_mode),
            "mtime": info.st_mtime_ns if info.st_mtime < LONG_AGO else "recent",
        }
        if stat.S_ISLNK(info.st_mode):
            entry["target"] = os.readlink(path)
            return
        os.chmod(path, info.st_mode | 0o700)
        entry["attributes"] = {key: os.getxattr(path, key) for key in os.listxattr(path)}
        if stat.S_ISREG(info.st_mode):
            entry["content"] = Path(path).read_bytes()
            entry["first name"] = names.setdefault(info.st_ino, name)
        elif stat.S_ISDIR(info.st_mode):
            for child in sorted(os.listdir(path)):
                visit(os.path.join(path, child))

    visit(str(root))
    return found
