"""Renaming folders and linking files in a workspace, which overlayfs alone does badly."""

import os
import subprocess

import pytest

from support import PYTHON, SANDLOCK
from view.helpers import git, populate, snapshot, texts

RENAME = "import os, sys; os.rename(*sys.argv[1:])"
EXCHANGE = """import ctypes, sys
one, other = map(str.encode, sys.argv[1:])
assert ctypes.CDLL(None).renameat2(-100, one, -100, other, 2) == 0"""


@pytest.fixture(params=[[], ["--isolate"], ["--fs-broker"], ["--user", "7:7"]], ids=" ".join)
def layered(request, sandlock):
    return sandlock.with_flags(*request.param)


def make_tree(folder):
    populate(folder, {"old/a": "1", "old/deep/er/b": "2", "old/shut/c": "3", "full/d": "4"})
    (folder / "old/link").symlink_to("a")
    (folder / "empty").mkdir()
    os.mkfifo(folder / "old/fifo")
    os.setxattr(folder / "old/deep", "user.tag", b"x")
    (folder / "old/shut").chmod(0o500)
    for path in folder.rglob("*"):
        os.utime(path, (1000, 1000), follow_symlinks=False)
    return folder


@pytest.mark.parametrize(
    "script",
    [
        "rename old new",
        "rename old/ full/moved/",
        "rename old empty",
        "touch old/deep/new; rm old/a; rename old new; mkdir old",
        "rename old new; rename new old",
        "mkdir made; rename old/deep made/deep; rename made again",
        "cd old; rename ../old ../full 2>&1 | tail -1; touch here",
        "cd old; rename ../old ../full/d 2>&1 | tail -1; touch here",
        "cd old; rename ../old deep/inner 2>&1 | tail -1; touch here",
        "exchange old full",
        "ln old/a second; echo more >> second",
    ],
)
def test_it_is_as_bare(layered, work, script):
    script = f"""set -e; rename() {{ {PYTHON} -ISc '{RENAME}' "$@"; }}
        exchange() {{ {PYTHON} -ISc '{EXCHANGE}' "$@"; }}
        {script}; find . | sort"""
    bare = subprocess.run(["sh", "-c", script], cwd=make_tree(work / "bare"), capture_output=True)
    inside = layered.sh(script, "--workdir", make_tree(work / "project"), "--cwd", "project").ok()
    assert inside.raw_stdout == bare.stdout and bare.returncode == 0
    assert snapshot(work / "project") == snapshot(work / "bare")


def test_a_new_folder_keeps_its_identity(sandlock):
    sandlock.sh("mkdir a; cd a; mv ../a ../b; touch here; ls ../b/here", "--workdir", ".").ok()


def test_git_moves_a_folder_and_clones(layered, work):
    populate(work, {"docs/guide/page": "text\n"})
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    layered.sh("git clone -q . c2 && git mv docs docs2", "--workdir", ".").ok()
    assert git("status", "--short", "-uno") == "R  docs/guide/page -> docs2/guide/page\n"
    git("-C", "c2", "fsck")
    assert (work / "c2/docs/guide/page").read_text() == "text\n"


@pytest.mark.parametrize("guard", ["--fs-deny", "--fs-hide", "--fs-protect"])
@pytest.mark.parametrize("by", [[], ["--fs-broker"]], ids=["mounts", "broker"])
def test_no_guarded_file_is_moved(sandlock, work, guard, by):
    files = {"app/config/key": "secret", "app/code": "1", "free/code": "2"}
    populate(work, files)
    script = f"""rename() {{ {PYTHON} -ISc '{RENAME}' "$@"; }}
        ! rename app moved && ! rename app/config app/moved && rename free moved"""
    sandlock.sh(script, "--workdir", ".", guard, "app/config/key", *by).ok()
    assert texts(work) == {"app/config/key": "secret", "app/code": "1", "moved/code": "2"}


def test_a_nested_sandbox_gains_no_rename(sandlock, work):
    populate(work, {"old/a": "1"})
    for grant, names in (("-r", ["old"]), ("-w", ["new"])):
        inner = [SANDLOCK, "run", "--no-supervisor", "--allow-degraded", "signal-scope", grant, "."]
        sandlock.run("--workdir", ".", "--", *inner, "--", PYTHON, "-ISc", RENAME, "old", "new")
        assert os.listdir(work) == names


def test_a_move_that_fills_the_disk_is_undone(sandlock, work, tmpfs_stores):
    populate(work, {f"project/old/{name}": "x" * 400_000 for name in "abcd"})
    inside = f'! {PYTHON} -ISc "{RENAME}" old new && ls -A . old && cat old/* | wc -c'
    script = f"""mkdir small; mount -t tmpfs -o size=1m tmpfs small
        {SANDLOCK} run --workdir project --fs-storage small --on-exit abort -e '{inside}'"""
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == [".:", "old", "old:", *"abcd", "1600000"], done.stderr
