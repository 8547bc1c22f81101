"""What a started sandbox leaves: its log and its record, and `prune` for all that is stored."""

import os
import re
import shutil
import subprocess

import pytest

from support import has_user_namespaces, read_line, require, wait_for, wait_gone
from support.host import IN_GUEST
from support.processes import stopped

LINES = 3_000_000


def follow(sandlock, work, **options):
    """A `logs -f` that has been attached since before a flood, and the FIFO that starts that."""
    os.mkfifo("go")
    name = sandlock.start("-r", work, "-e", f"echo ready; cat go; seq {LINES}")
    follower = sandlock.popen("logs", "-f", name, **options)
    return name, follower, work / "go"


@pytest.mark.unsanitized
def test_a_follower_that_keeps_up_gets_every_line(sandlock, work):
    require(not IN_GUEST, "a real processor, since no reader keeps up on an emulated one")
    with open("out", "wb") as out:
        _, follower, go = follow(sandlock, work, stdout=out)
    wait_for((work / "out").read_bytes, "the first line")
    go.write_text("")
    assert follower.wait(120) == 0
    assert (work / "out").read_bytes() == b"ready\n" + subprocess.check_output(["seq", str(LINES)])


def test_a_follower_that_stalls_holds_nothing_up_and_finds_its_gap_marked(sandlock, work):
    name, follower, go = follow(sandlock, work)
    assert read_line(follower.stdout) == "ready"
    with stopped(follower.pid):
        go.write_text("")
        sandlock("wait", name).ok()
    parts = re.split(rb"\[sandlock: (\d+) bytes were skipped here\]\n", follower.communicate()[0])
    whole, at = subprocess.check_output(["seq", str(LINES)]), 0
    for text, skipped in zip(parts[:-1:2], parts[1::2], strict=True):
        # A line that the gap cuts short is ended before the mark.
        kept = text if whole.startswith(text, at) else text.removesuffix(b"\n")
        assert whole.startswith(kept, at) and text[-1:] in b"\n"
        at += len(kept) + int(skipped)
        assert whole[at - 1 : at] == b"\n"
    assert len(parts) > 1 and whole[at:] == parts[-1]


def test_a_sandbox_is_found_again_after_a_logout(sandlock, runtime_dir):
    name = sandlock.start("-e", "echo said; exec sleep 300")
    pid = sandlock.listed()[name]["supervisor_pid"]
    shutil.rmtree(runtime_dir)
    assert wait_for(sandlock.listed)[name]["supervisor_pid"] == pid
    sandlock("start", "--name", name).refused(name)
    shutil.rmtree(runtime_dir)
    assert sandlock("exec", name, "--", "echo", "in").ok().stdout == "in\n"
    shutil.rmtree(runtime_dir)
    sandlock("kill", name).ok()
    wait_gone(pid)


def end_one(sandlock, name, script):
    sandlock.start("--name", name, "-e", script)
    wait_for(lambda: name not in sandlock.listed())


def test_records_are_listed_and_bounded(sandlock, runtime_dir):
    names = [f"loud{number}" for number in range(40)]
    for name in names:
        end_one(sandlock, name, "head -c 1100000 /dev/zero; exit 3")
    assert sum(path.stat().st_size for path in runtime_dir.iterdir()) < 20 << 20
    listed = sandlock("list", "-a", "--json").json()
    assert {entry["name"]: entry["state"] for entry in listed} == dict.fromkeys(names, "ended")
    assert len(sandlock("logs", names[-1]).ok().raw_stdout) >= 1 << 20
    assert "sandlock" in sandlock("logs", names[0]).ok().stdout
    assert sandlock("wait", names[0]).returncode == 3


def pruned(sandlock, *arguments):
    rows = [line.split(None, 3) for line in sandlock("prune", *arguments).ok().stdout.splitlines()]
    return {(kind, name): result for kind, name, _, result in rows[1:]}


def test_prune_removes_what_is_not_needed(sandlock, work, home):
    end_one(sandlock, "done", "true")
    live = sandlock.start()
    for project in ("here", "gone"):
        (work / project).mkdir()
        sandlock.run("-p", "python", "--", "true", cwd=work / project).ok()
    (work / "gone").rmdir()
    found = {("ended", "done"): "removed", ("cache", f"{work}/gone"): "removed"}
    kept = {("cache", f"{work}/here"): "kept"}
    assert pruned(sandlock, "-n") == dict.fromkeys(found, "would be removed") | kept
    assert pruned(sandlock) == found | kept
    assert pruned(sandlock) == kept
    assert len(list((home / ".cache/sandlock").iterdir())) == 1
    assert [entry["name"] for entry in sandlock("list", "-a", "--json").json()] == [live]


def test_prune_removes_kept_work_only_by_name(sandlock):
    require(has_user_namespaces(), "user namespaces")
    sandlock.sh("echo 1 >new", "--workdir", ".", "--on-exit", "keep", "--name", "draft").ok()
    assert pruned(sandlock) == {("workspace", "draft"): "kept"}
    sandlock("prune", "draft", "drafts").refused("drafts")
    assert "new" in sandlock("diff", "draft").ok().stdout
    assert pruned(sandlock, "draft") == {("workspace", "draft"): "removed"}
    assert pruned(sandlock) == {} and not os.path.exists("new")


@pytest.mark.parametrize("size", [0, 10])
def test_kill_drops_a_record_that_was_cut_short(sandlock, private, size):
    name = sandlock.start("--", "true")
    sandlock("wait", name).ok()
    wait_for(lambda: name not in sandlock.listed())
    record = private / f"run/{name}.ended"
    os.truncate(record, size)
    sandlock("wait", name).refused("cut short", "kill it")
    sandlock("kill", name).ok()
    assert not record.exists()
