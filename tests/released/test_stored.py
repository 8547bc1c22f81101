"""What each release stored still opens. record.py made the fixtures, which are never edited."""

import json
import os
import shutil
import stat
import time
from pathlib import Path

import pytest

from released.record import PLACE
from view.helpers import texts

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name
)

CHANGES = "A  added,M  edited,A  link,D  removed,A  replaced/fresh,D  replaced/stale,M  script"
COMMITTED = {
    "added": "new\n",
    "edited": "changed\n",
    "link": "changed\n",
    "replaced/fresh": "fresh\n",
    "script": "old\n",
    "untouched": "old\n",
}


def create(path, entry, first_name):
    if first_name != path:
        os.link(first_name, path, follow_symlinks=False)
    elif stat.S_ISDIR(entry["mode"]):
        path.mkdir(parents=True)
    elif "target" in entry:
        path.symlink_to(entry["target"])
    elif "text" in entry:
        path.write_text(entry["text"])
    else:
        os.mknod(path, stat.S_IFCHR, 0)  # a whiteout


def restore(fixture, place):
    """Only what no copy can keep is adapted: the place, the owner, inode numbers and ctimes."""
    text = fixture.read_text().replace(str(PLACE), str(place))
    entries = {place / entry["path"]: entry for entry in map(json.loads, text.splitlines())}
    names = {}
    for path, entry in entries.items():
        create(path, entry, names.setdefault(entry["inode"], path))
        for name, value in entry.get("attributes", {}).items():
            os.setxattr(path, name, bytes.fromhex(value))
    for path, entry in reversed(entries.items()):
        if not path.is_symlink():
            path.chmod(stat.S_IMODE(entry["mode"]))
        os.utime(path, ns=(entry["mtime_ns"],) * 2, follow_symlinks=False)

    for path in place.glob("state/sandlock/workspaces/*/*.json"):
        stored = json.loads(path.read_text())
        if "folder_inode" in stored:
            stored["folder_inode"] = names[stored["folder_inode"]].stat().st_ino
            stored["started"][0] = int(time.time()) + 2
        for node in (node for step in stored.get("steps", []) for node in step[1:3] if node):
            node[1:3] = os.geteuid(), os.getegid()
            if node[3] in names:
                info = names[node[3]].lstat()
                node[3], node[8] = info.st_ino, divmod(info.st_ctime_ns, 10**9)
        path.write_text(json.dumps(stored))


@pytest.mark.parametrize(
    ("name", "state"), [("kept-workspace", "kept"), ("interrupted-commit", "interrupted")]
)
def test_a_workspace_is_listed_shown_and_committed(sandlock, work, release, name, state):
    restore(release / f"{name}.jsonl", work)
    sandlock = sandlock.under(XDG_STATE_HOME=work / "state")
    (listed,) = sandlock("list", "--all", "--json").json()
    assert (listed["name"], listed["state"]) == ("draft", state)
    assert sandlock("diff", "draft").ok().stdout.splitlines() == CHANGES.split(",")
    assert texts(work / "project") != COMMITTED
    sandlock("commit", "draft").ok()
    assert texts(work / "project") == COMMITTED
    assert os.access(work / "project/script", os.X_OK) and (work / "project/link").is_symlink()
    assert sandlock("list", "--all", "--json").json() == []


def test_a_kept_workspace_still_sees_a_conflict(sandlock, work, release):
    restore(release / "kept-workspace.jsonl", work)
    (work / "project/edited").write_text("outside\n")
    sandlock("commit", "draft", env={"XDG_STATE_HOME": work / "state"}).refused(
        "conflict", "edited"
    )


def test_a_profile_means_the_same(sandlock, release):
    policy = sandlock.inspect(sandlock.start("--profile-file", release / "profile.toml"))["policy"]
    assert {name: value for name, value in policy.items() if value} == {
        "fs_readable": ["/usr/share"],
        "fs_writable": ["/var/tmp"],
        "fs_denied": ["/var/tmp/*.key"],
        "net_allow": ["tcp://example.com:443"],
        "net_allow_bind": ["8000-8010"],
        "max_memory": 1 << 30,
        "max_processes": 64,
        "env": ["K"],
        "clean_env": True,
        "grace": "500ms",
    }


def test_a_learned_profile_runs_its_command(sandlock, work, release):
    text = (release / "learned.toml").read_text().replace(str(PLACE), str(work))
    (work / "learned.toml").write_text(text)
    (work / "input").write_text("learnt\n")
    (work / "output").mkdir()
    sandlock.run("--profile-file", "learned.toml").ok()
    assert (work / "output/copy").read_text() == "learnt\n"


def test_an_ended_sandbox_keeps_its_status_and_log(sandlock, runtime_dir, release):
    shutil.copyfile(release / "done.ended", runtime_dir / "done.ended")
    assert sandlock("wait", "done").returncode == 3
    assert sandlock("logs", "done").ok().stdout == "bye\n"
    sandlock("kill", "done").ok()
