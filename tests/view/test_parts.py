"""Committing some of a workspace, and going on in one."""

import os

import pytest

from view.helpers import keep, killed_at, populate, states, stored, texts

BEFORE = {"a": "1", "b": "2", "src/c": "3", "src/d": "4", "gone/e": "5", "gone/f": "6"}
SCRIPT = "echo A > a; echo B > b; echo C > src/c; rm -r gone; mkdir -p new/in; touch new/in/g new/h"
AFTER = {"a": "A\n", "b": "B\n", "src/c": "C\n", "src/d": "4", "new/in/g": "", "new/h": ""}


@pytest.fixture
def draft(sandlock, work):
    populate(work, BEFORE)
    keep(sandlock, work, SCRIPT)


def left(sandlock):
    return [line[3:] for line in sandlock("diff", "draft").ok().stdout.splitlines()]


def test_a_part_is_applied_and_the_rest_kept(sandlock, work, draft):
    sandlock("commit", "draft", "./a", "src/", work / "new/in/g", "gone/e").ok()
    part = {"a": "A\n", "b": "2", "src/c": "C\n", "src/d": "4", "gone/f": "6", "new/in/g": ""}
    assert texts(work) == part
    assert left(sandlock) == ["b", "gone", "gone/f", "new/h"]
    populate(work, {"a": "edited since"})
    sandlock("commit", "draft").ok()
    assert texts(work) == AFTER | {"a": "edited since"} and stored() == []
    assert not (work / "gone").exists()


@pytest.mark.parametrize("path", ["src/d", "missing", "../a", "/a", "", "sr"])
def test_a_path_with_no_change_applies_nothing(sandlock, work, draft, path):
    sandlock("commit", "draft", "a", path).refused()
    assert texts(work) == BEFORE


def test_only_a_conflict_in_the_part_counts(sandlock, work, draft):
    populate(work, {"b": "theirs", "src/c": "theirs"})
    sandlock("commit", "draft", "a").ok()
    sandlock("commit", "draft", "b").refused("conflict", "'b'")
    sandlock("commit", "--force", "draft", "b").ok()
    sandlock("commit", "draft").refused("sandbox: 'src/c';")
    assert texts(work) == BEFORE | {"a": "A\n", "b": "B\n", "src/c": "theirs"}


def test_two_names_of_a_file_are_committed_apart(sandlock, work):
    populate(work, {"a": "1"})
    os.link("a", "b")
    keep(sandlock, work, "rm a b")
    sandlock("commit", "draft", "a").ok()
    sandlock("commit", "draft").ok()
    assert texts(work) == {}


@pytest.mark.parametrize("when", range(1, 8))
def test_a_killed_commit_of_a_part_loses_nothing(sandlock, work, draft, when):
    killed = killed_at(sandlock, "/^renameat", when)("commit", "draft", "a", "gone", "new")
    assert killed.returncode == -9
    if states(sandlock)["draft"] == "interrupted":
        sandlock.sh("true", "--workspace", "draft").refused("partly applied")
        sandlock("commit", "draft").ok()
        assert left(sandlock) == ["b", "src/c"]
    sandlock("commit", "draft").ok()
    assert texts(work) == AFTER and stored() == []


def test_later_work_does_not_reach_a_committed_part(sandlock, work, draft):
    sandlock("commit", "draft", "a", "b").ok()
    populate(work, {"b": "edited since\n"})
    shown = sandlock.sh("echo more >> a; cat a b", "--workspace", "draft").ok().stdout
    assert shown == "A\nmore\nedited since\n" and (work / "a").read_text() == "A\n"
    sandlock("commit", "draft").ok()
    assert texts(work) == AFTER | {"a": "A\nmore\n", "b": "edited since\n"}


@pytest.mark.parametrize("end", ["true", "false"])
def test_a_sandbox_goes_on_in_a_kept_workspace(sandlock, work, draft, outside, end):
    result = sandlock.sh(f"cat a > copy; {end}", "--workspace", "draft", cwd=outside)
    assert "kept as 'draft'" in result.stderr and texts(work) == BEFORE
    assert sandlock.start("--workspace", "draft", "--on-exit", "commit") == "draft"
    sandlock.sh("true", "--workspace", "draft").refused("in use")
    sandlock("exec", "draft", "--", "rm", "b").ok()
    sandlock("kill", "draft").ok()
    assert texts(work) | {"b": "B\n"} == AFTER | {"copy": "A\n"} and stored() == []


def test_going_on_keeps_old_conflicts_and_makes_no_false_one(sandlock, work, draft):
    populate(work, {"a": "theirs", "src/d": "theirs\n"})
    os.remove("b")
    for _ in range(2):
        sandlock.sh("echo ours >> src/d", "--workspace", "draft").ok()
    sandlock("commit", "draft").refused("sandbox: 'a', 'b';")
    sandlock("commit", "--force", "draft").ok()
    assert texts(work) == AFTER | {"src/d": "theirs\nours\nours\n"}


def test_what_was_guarded_stays_uncommitted(sandlock, work):
    keep(sandlock, work, "echo planted > hook; echo work > f", "--fs-protect", "hook")
    sandlock.sh("true", "--workspace", "draft", "--on-exit", "commit").ok()
    assert texts(work) == {"f": "work\n"}


@pytest.mark.parametrize("order", [1, -1])
def test_one_sandboxs_exception_lifts_no_guard_of_another(sandlock, work, order):
    lax, strict = ["--fs-protect", "*.sh", "--fs-except", "ok.sh"], ["--fs-protect", "ok.sh"]
    first, second = [(lax, "true"), (strict, "touch ok.sh f")][::order]
    keep(sandlock, work, first[1], *first[0])
    sandlock.sh(second[1], "--workspace", "draft", "--on-exit", "commit", *second[0]).ok()
    assert os.listdir(work) == ["f"]
    sandlock.sh("touch ok.sh", "--workdir", ".", *lax).ok()
    assert (work / "ok.sh").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--dry-run"], "earlier work"),
        (["--on-error", "abort"], "earlier work"),
        (["--name", "other"], "name of its --workspace"),
        (["--workdir", "src"], "another --workdir"),
        (["--from", "draft"], "not both"),
        (["-w", "missing"], "missing"),
        (["--", "/nowhere"], "nowhere"),
    ],
)
def test_a_bad_start_leaves_the_workspace_whole(sandlock, work, draft, flags, message):
    command = [] if "--" in flags else ["--", "true"]
    result = sandlock.run("--workspace", "draft", *flags, *command)
    assert result.returncode != 0 and message in result.stderr
    sandlock("commit", "draft").ok()
    assert texts(work) == AFTER
