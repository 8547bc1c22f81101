"""Guards beside mounts, private places and exceptions, kept by mounts and by the broker."""

import shutil
import tempfile
from pathlib import Path

import pytest

from support import PYTHON
from view.helpers import populate, succeeding


@pytest.fixture
def sandlock(sandlock, guards_by):
    return sandlock.with_flags("--fs-broker") if guards_by == "broker" else sandlock


@pytest.fixture
def source(work, outside):
    """A folder to be mounted on a/b."""
    (work / "a/b").mkdir(parents=True)
    populate(outside, {"key": "secret", "sub/key": "secret", "open": "open"})
    return outside


def rename(old, new):
    """mv would fall back on a copy."""
    return f"{PYTHON} -c \"import os; os.rename('{old}', '{new}')\""


@pytest.mark.parametrize("mount_point", ["{work}/a/b", "/tmp/made/a/b"])
def test_renaming_the_way_to_a_mount_frees_nothing(sandlock, work, source, mount_point):
    above = Path(mount_point.format(work=work)).parent
    flags = ["--isolate", "-w", ".", "--fs-mount", f"{above}/b:{source}"]
    attempt = f"{rename(above, f'{above}2')}; cat {above}2/b/key || cat {above}/b/key"
    assert not succeeding(sandlock, [attempt], *flags, "--fs-deny", source / "key")
    (work / "a/b").mkdir(parents=True, exist_ok=True)
    shutil.rmtree(work / "a2", ignore_errors=True)
    assert succeeding(sandlock, [attempt], *flags)


@pytest.mark.parametrize("guards_by", ["broker"])  # mounts cover no name that is made later
def test_renaming_the_way_to_a_grant_in_a_private_place_frees_nothing(sandlock):
    with tempfile.TemporaryDirectory(prefix="slt-", dir="/tmp") as top:
        Path(top, "project").mkdir()
        attempt = f"{rename(top, '/tmp/moved')}; cd /tmp/moved || cd {top}; : > project/new.key"
        flags = ["--isolate", "-w", f"{top}/project"]
        assert not succeeding(sandlock, [attempt], *flags, "--fs-protect", f"{top}/*/*.key")
        assert succeeding(sandlock, [attempt], *flags)


@pytest.mark.parametrize(
    ("pattern", "closed"),
    [
        ("**/key", ["key", "sub/key"]),
        ("*/**/key", ["key", "sub/key"]),
        ("**/b/key", ["key"]),
        ("**/a/*/sub", ["sub/key"]),
        ("**/c/key", []),
    ],
)
def test_a_pattern_goes_on_into_a_mount(sandlock, work, source, pattern, closed):
    names = ["key", "sub/key", "open"]
    flags = ["-w", ".", "--fs-mount", f"{work}/a/b:{source}", "--fs-deny", pattern]
    read = succeeding(sandlock, [f"cat a/b/{name}" for name in names], *flags)
    assert read == [f"cat a/b/{name}" for name in names if name not in closed]


def test_a_pattern_that_ends_at_a_mount_point_covers_the_mount(sandlock, work, source):
    flags = ["-w", ".", "--fs-mount", f"{work}/a/b:{source}"]
    attempts = ["cat a/b/key", "echo x >> a/b/key"]
    assert succeeding(sandlock, attempts, *flags, "--fs-protect", "**/b") == attempts[:1]
    assert succeeding(sandlock, attempts, *flags) == attempts


@pytest.mark.parametrize("view", ["", "--isolate"])
@pytest.mark.parametrize(
    "guards", ["--fs-protect ..", "-r / --fs-protect /", "-r / --fs-protect / --fs-protect file"]
)
def test_protection_from_above_holds_around_an_exception(sandlock, work, guards, view):
    populate(work, {"file": "", "out/file": ""})
    attempts = ["echo x > file", "touch new", "echo x > out/file"]
    flags = ["-w", ".", *view.split()]
    exceptions = ["--fs-except", "out", "--fs-except", "/dev/null"]
    assert succeeding(sandlock, attempts, *flags, *guards.split(), *exceptions) == attempts[2:]
    assert succeeding(sandlock, attempts, *flags) == attempts


def test_a_protected_root_is_never_left_writable(sandlock, work, guards_by):
    (work / "out").mkdir()
    result = sandlock.sh(": > out/file; : > file", "-w/", "--fs-protect", "/", "--fs-except", "out")
    if guards_by == "broker":
        assert (work / "out/file").exists()
    else:
        result.refused("-r /")
    assert not (work / "file").exists()


@pytest.mark.parametrize("grant", ["-w /tmp", "-r /"])
def test_a_guard_on_the_private_tmp_does_not_show_the_hosts(sandlock, grant):
    with tempfile.NamedTemporaryFile(prefix="slt-", dir="/tmp") as hosts:
        attempts = [f"test -e {hosts.name}", "touch /tmp/$$.new", "true"]
        flags = ["--isolate", "--cwd", "/", *grant.split(), "--fs-protect", "/tmp"]
        assert succeeding(sandlock, attempts, *flags) == ["true"]
        assert succeeding(sandlock, attempts[:1], *grant.split())


def test_a_protected_home_file_is_kept_or_warned_of(sandlock, home, outside, guards_by):
    flags = ["--private-home", "--home-file", ".rc=safe", "--fs-protect", home / ".rc"]
    result = sandlock.sh("echo more >> ~/.rc", *flags)
    if guards_by == "broker":
        assert result.returncode != 0
    else:
        assert "--fs-mount" in result.stderr
    (outside / "rc").write_text("safe")
    attempts = ["grep safe ~/.rc", "echo more >> ~/.rc"]
    cure = ["--private-home", "--fs-mount", f"{home}/.rc:{outside}/rc:ro"]
    assert succeeding(sandlock, attempts, *cure) == attempts[:1]
