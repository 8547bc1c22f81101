"""No guard, exception or limit costs a workspace its work, or is lost to its commit."""

import os
import time
from pathlib import Path

import pytest

from view.helpers import keep, populate, states, texts


@pytest.mark.parametrize(
    ("script", "guard"),
    [
        ("mv a a.key; echo more >> a.key", "*.key"),
        ("mv a a.key; echo more >> a.key; echo new > a", "*.key"),
        ("mv conf out; echo more >> out/b", "out"),
    ],
)
def test_a_file_that_is_moved_to_a_guarded_name_and_edited_is_not_lost(
    sandlock, work, script, guard
):
    files = {"a": "precious\n", "conf/b": "precious too\n"}
    populate(work, files)
    result = sandlock.sh(script, "--workdir", ".", "--fs-protect", guard)
    assert result.returncode == 125 and result.status["workspace"] and texts(work) == files
    sandlock.sh("rm a; echo new > b.key", "--workdir", ".", "--fs-protect", "*.key").ok()
    assert texts(work) == {"conf/b": "precious too\n"}


def test_a_new_guard_over_earlier_work_is_refused(sandlock, work):
    populate(work, {"src/a": "old\n", "docs/a": "old\n"})
    keep(sandlock, work, "echo new > src/a; echo 1 > notes")
    sandlock.sh("true", "--workspace", "draft", "--fs-protect", "src").refused("'src'", "commit")
    sandlock.sh("true", "--workspace", "draft", "--fs-protect", "docs").ok()
    sandlock("commit", "draft", "src/a").ok()
    sandlock.sh("true", "--workspace", "draft", "--fs-protect", "src").ok()
    sandlock("commit", "draft").ok()
    assert texts(work) == {"src/a": "new\n", "docs/a": "old\n", "notes": "1\n"}


def test_a_guard_that_is_named_through_a_mount_holds_at_the_commit(sandlock, work):
    (work / "sub").mkdir()
    guards = ["--fs-protect", "/data/new.sh", "--fs-deny", "/data/*.key"]
    script = "cd /data; echo 1 > new.sh; echo 1 > a.key; echo 1 > open"
    sandlock.sh(script, "--workdir", ".", "--fs-mount", "/data:sub", *guards).ok()
    assert texts(work) == {"sub/open": "1\n"}


def test_an_exception_may_name_what_only_a_snapshot_has(sandlock, work):
    populate(work, {"deploy/old": ""})
    keep(sandlock, work, "echo 1 > deploy/new")
    sandlock("snapshot", "draft", "ready").ok()
    flags = ["--from", "ready", "--dry-run", "--fs-protect", "deploy"]
    assert sandlock.sh("echo 2 > deploy/new", *flags).returncode != 0
    script = "echo 2 > deploy/new && ! echo 2 > deploy/old"
    sandlock.sh(script, *flags, "--fs-except", "deploy/new").ok()


@pytest.mark.parametrize("flag", ["--on-exit", "--on-error"])
def test_abort_with_no_workspace_is_warned_of(sandlock, flag):
    assert "--workdir" in sandlock.sh("true", "-w", ".", flag, "abort").ok().stderr
    assert sandlock.sh("true", "--workdir", ".", flag, "abort").ok().stderr == ""


def test_kill_commits_nothing_that_is_over_the_limit(sandlock, work):
    for size, is_committed in (("1500K", False), ("10K", True)):
        name = sandlock.start("--workdir", ".", "--on-exit", "commit", "--max-disk", "1M")
        sandlock("exec", name, "-e", f"head -c {size} /dev/zero > file")
        sandlock("kill", name)
        assert (work / "file").exists() == is_committed


def test_prune_says_that_it_removes_what_has_expired(sandlock):
    old, new = (
        sandlock.sh("echo 1 > f; exit 1", "--workdir", ".").status["workspace"] for _ in "12"
    )
    long_ago = time.time() - 8 * 86400
    store = Path(os.environ["XDG_STATE_HOME"], "sandlock/workspaces")
    os.utime(store / old / "expiring", (long_ago, long_ago))
    for flags in (["--dry-run"], []):
        rows = {row.split()[1]: row for row in sandlock("prune", *flags).ok().stdout.splitlines()}
        assert rows[old].endswith("removed") and rows[new].endswith("kept")
    assert [*states(sandlock)] == [new]
