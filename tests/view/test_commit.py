"""A commit gives the tree of a bare run, or stops and loses nothing."""

import os
import subprocess
from pathlib import Path

import pytest

from support import PYTHON, SANDLOCK
from view.helpers import changes, git, keep, killed_at, paused, populate, snapshot, stored, texts

MUTATE = Path(__file__).with_name("mutate.py")
SEEDS = range(int(os.environ.get("SANDLOCK_TEST_SEEDS", "16")))


def mutation(seed):
    return [PYTHON, "-IS", MUTATE, f"run {seed}", "40", "links"]


def first_tree(folder, seed):
    folder.mkdir()
    subprocess.run([PYTHON, "-IS", MUTATE, f"tree {seed}", "60"], cwd=folder, check=True)
    return folder


def after_a_bare_run(folder, seed):
    subprocess.run(mutation(seed), cwd=first_tree(folder, seed), check=True)
    return snapshot(folder)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_commit_gives_the_tree_of_a_bare_run(sandlock, work, elsewhere, seed):
    project = first_tree(work / "project", seed)
    before = {str(path.relative_to(project)) for path in project.rglob("*")}
    flags = ["--workdir", project, "-r", MUTATE, "--name", "draft"]
    copied, kept = seed & 1, seed & 2
    flags += ["--fs-storage", elsewhere] if copied else []
    flags += ["--on-exit", "keep"] if kept else []
    result = sandlock.run(*flags, "--", *mutation(seed)).ok()
    if kept:
        sandlock("commit", "draft").ok()

    expected = after_a_bare_run(work / "bare", seed)
    assert snapshot(project) == expected
    assert stored() == [] and list(elsewhere.iterdir()) == []
    after = set(expected) - {"."}
    for kind, paths in (("A", after - before), ("D", before - after)):
        shown = {f"{kind} {os.fsencode(path).decode(errors='replace')}" for path in paths}
        assert {change for change in changes(result) if change[0] == kind} == shown


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("call", ["linkat", "unlinkat", "mkdirat", "/^renameat", "utimensat"])
def test_a_killed_commit_can_be_finished(sandlock, work, elsewhere, call, copied):
    seed = 3
    project = first_tree(work / "project", seed)
    flags = ["--workdir", project, "-r", MUTATE, "--name", "draft", "--on-exit", "keep"]
    flags += ["--fs-storage", elsewhere] if copied else []
    sandlock.run(*flags, "--", *mutation(seed)).ok()
    assert killed_at(sandlock, call, 3)("commit", "draft").returncode == -9
    sandlock("commit", "draft").ok()
    assert snapshot(project) == after_a_bare_run(work / "bare", seed)
    assert stored() == []


def test_a_partly_applied_workspace_is_not_discarded_unasked(sandlock, work):
    populate(work, {"a": "1", "b": "2"})
    keep(sandlock, work, "mv a c; mv b d")
    assert killed_at(sandlock, "/^renameat", 2)("commit", "draft").returncode == -9
    assert not (work / "a").exists() and not (work / "c").exists()
    sandlock("discard", "draft").refused("partly applied", "sandlock commit draft")
    sandlock("discard", "--force", "draft").ok()
    assert stored() == []


CONFLICTS = {
    "both edit": ("echo ours > a", "echo theirs > a", "a"),
    "same size and time": ("echo ours > a", "cp -p a t; echo 9 > a; touch -r t a; rm t", "a"),
    "same size and time, with two names": ("echo ours > linked", "cp -p twin linked", "linked"),
    "both create": ("echo ours > new", "echo theirs > new", "new"),
    "edit and delete": ("echo ours >> a", "rm a", "a"),
    "delete and edit": ("rm a", "echo theirs > a", "a"),
    "edit and chmod": ("echo ours > a", "chmod 600 a", "a"),
    "add to a deleted folder": ("rm -r src", "echo theirs > src/new", "src/new"),
    "folder swapped": ("echo ours > src/b", "mv src old; mv other src", "src/b"),
    "folder became a link": ("echo ours > src/b", "mv src old; ln -s other src", "src"),
}


@pytest.mark.parametrize("when", ["during the run", "while kept"])
@pytest.mark.parametrize("case", CONFLICTS)
def test_a_conflict_loses_neither_side(sandlock, work, case, when):
    ours, theirs, path = CONFLICTS[case]
    populate(work, {"a": "1\n", "src/b": "2\n", "other/b": "3\n", "linked": "4", "twin": "5"})
    os.link("linked", "second-name")
    os.utime("twin", ns=(0, os.stat("linked").st_mtime_ns))
    ours += "; echo also > unrelated"
    if when == "while kept":
        keep(sandlock, work, ours)
        commit = None
    else:
        commit = paused(sandlock, ours, "--workdir", work, "--name", "draft")
    subprocess.run(theirs, shell=True, check=True)
    outside = texts(work)

    commit = commit or sandlock.popen("commit", "draft")
    errors = commit.communicate()[1].decode()
    assert commit.returncode == 125 and "conflict" in errors and f"'{path}'" in errors
    assert texts(work) == outside
    assert "A  unrelated" in sandlock("diff", "draft").ok().stdout
    sandlock("commit", "draft").refused("conflict")

    sandlock("commit", "--force", "draft").ok()
    assert (work / "unrelated").read_text() == "also\n"
    assert "ours" not in ours or "ours" in "".join(texts(work).values())


def test_other_changes_outside_are_no_conflict(sandlock, work):
    populate(work, {"a": "1", "b": "2", "same": "3", "src/c": "4", "src/d": "5"})
    script = "mv a moved; echo ours > src/c; echo both > same"
    run = paused(sandlock, script, "--workdir", work)
    populate(work, {"b": "theirs", "src/new": "theirs", "same": "both\n"})
    sandlock.sh("echo second > src/d; echo second > top", "--workdir", work).ok()
    assert run.communicate()[1] == b"" and run.returncode == 0
    assert texts(work) == {
        "moved": "1",
        "src/c": "ours\n",
        "same": "both\n",
        "b": "theirs",
        "src/new": "theirs",
        "src/d": "second\n",
        "top": "second\n",
    }


def test_a_replaced_project_is_not_written(sandlock, work):
    (work / "project").mkdir()
    keep(sandlock, work / "project", "echo ours > new")
    (work / "project").rename(work / "old")
    (work / "project").mkdir()
    sandlock("commit", "draft").refused("conflict")
    assert texts(work) == {}


def test_a_commit_follows_no_link(sandlock, work, outside):
    populate(work, {"src/secret": "old"})
    (work / "folder").symlink_to(outside)
    (work / "file").symlink_to(outside / "secret")
    (outside / "secret").chmod(0o700)
    before = snapshot(outside)
    script = f"""set -e; rm -r src; ln -s {outside} src
        rm folder; mkdir -m 700 folder; echo new > folder/secret; rm file; echo new > file"""
    sandlock.sh(script, "--workdir", work).ok()
    assert os.readlink(work / "src") == str(outside)
    assert (work / "folder/secret").read_text() == (work / "file").read_text() == "new\n"
    assert snapshot(outside) == before


def test_a_commit_never_writes_a_guarded_path(sandlock, work):
    populate(work, {".env": "secret"})
    guards = ["--fs-deny", ".env*", "--fs-protect", ".git/hooks", "--fs-protect", "ci/run"]
    script = """set -e; echo x > .env.local; mkdir -p .git/hooks other; echo x > .git/hooks/commit
        echo x > other/run; ln -s other ci"""
    result = sandlock.sh(script, "--workdir", work, *guards).ok()
    assert texts(work) == {".env": "secret", "other/run": "x\n"}
    assert not (work / "ci").is_symlink()
    assert changes(result) == {"A .git", "A other", "A other/run"}
    assert "'.env.local'" in result.stderr


def test_force_does_not_delete_a_guarded_path(sandlock, work):
    populate(work, {"app/code": "1"})
    keep(sandlock, work, "rm -r app", "--fs-deny", "**/.env")
    populate(work, {"app/.env": "secret"})
    sandlock("commit", "--force", "draft").ok()
    assert texts(work) == {"app/.env": "secret"}


@pytest.mark.parametrize(
    ("before", "rule", "script"),
    [
        ("mkdir b x", "**/.git/hooks", "mkdir x/hooks; echo x > x/hooks/run; ln -s ../x b/.git"),
        ("ln -s gone .env", ".env", "rm .env; echo x > .env"),
        ("ln -s gone .env", ".env*", "echo x > gone"),
        ("mkdir real; ln -s real cfg", "cfg/run", "rm cfg; mkdir cfg; echo x > cfg/run"),
        ("mkdir real; ln -s real cfg", "c*/run", "echo x > real/run"),
    ],
)
def test_no_link_leads_a_commit_to_a_guarded_path(sandlock, work, before, rule, script):
    for folder, guards in (("open", []), ("guarded", ["--fs-protect", rule])):
        (work / folder).mkdir()
        subprocess.run(before, shell=True, check=True, cwd=work / folder)
        sandlock.sh(script, "--workdir", folder, "--cwd", folder, *guards).ok()
        names = ["b/.git/hooks/run", ".env", "cfg/run"]
        assert any((work / folder / name).exists() for name in names) == (not guards)


def test_a_copy_at_a_guarded_path_is_no_conflict(sandlock, work):
    populate(work, {".env.example": "A\n"})
    script = "cp -p .env.example .env; echo B >> .env.example"
    sandlock.sh(script, "--workdir", work, "--fs-deny", ".env").ok()
    assert texts(work) == {".env.example": "A\nB\n"}


def test_a_file_moved_to_a_guarded_path_and_replaced_is_not_lost(sandlock, work):
    populate(work, {"notes": "dear"})
    script = "mv notes .env; echo other > notes"
    sandlock.sh(script, "--workdir", work, "--fs-deny", ".env").refused("conflict", "'notes'")


@pytest.mark.parametrize("script", ["mv notes .env.old", "mkdir .env.d; mv notes .env.d"])
def test_a_file_moved_to_a_guarded_path_is_not_lost(sandlock, work, script):
    populate(work, {"notes": "dear"})
    flags = ["--workdir", work, "--fs-deny", ".env*", "--name", "draft"]
    sandlock.sh(script, *flags).refused("conflict", "'notes'")
    sandlock("commit", "draft").refused("conflict", "'notes'")
    assert texts(work) == {"notes": "dear"}
    sandlock("commit", "--force", "draft").ok()
    assert texts(work) == {}


def test_force_wins_only_what_was_named_as_a_conflict(sandlock, work):
    populate(work, {"a": "1", "opened": "2", "remade/old": "3", "src/b": "4"})
    keep(sandlock, work, "echo ours > a; : >> opened; rm -r remade; mkdir remade; rm src/b")
    populate(work, {"a": "theirs", "opened": "theirs", "remade/new": "theirs"})
    (work / "src").chmod(0o700)
    assert "sandbox: 'a';" in sandlock("commit", "draft").stderr
    sandlock("commit", "--force", "draft").ok()
    assert texts(work) == {"a": "ours\n", "opened": "theirs", "remade/new": "theirs"}
    assert (work / "src").stat().st_mode & 0o777 == 0o700


def test_force_follows_no_link_to_the_project(sandlock, work):
    populate(work, {"above/project/a": "1", "other/project/a": "2"})
    keep(sandlock, work / "above/project", "echo ours > a")
    (work / "above").rename(work / "moved")
    (work / "above").symlink_to("other")
    sandlock("commit", "--force", "draft").refused("link")
    assert (work / "other/project/a").read_text() == "2"


def test_a_folder_keeps_an_attribute_set_outside(sandlock, work):
    populate(work, {"src/a": "1"})
    run = paused(sandlock, "echo ours > src/a", "--workdir", work)
    os.setxattr(work / "src", "user.note", b"theirs")
    assert b"conflict" in run.communicate()[1]
    assert os.getxattr(work / "src", "user.note") == b"theirs"


def test_a_full_disk_changes_nothing_and_keeps_the_workspace(sandlock, work):
    script = f"""mkdir small; mount -t tmpfs -o size=3m tmpfs small; cd small; echo old > a
        head -c 2M /dev/zero > filler
        {SANDLOCK} run --workdir . --name big -- sh -c 'echo new > a; head -c 2M /dev/zero > z'
        echo $? $(ls -A) $(cat a)
        rm filler; {SANDLOCK} commit big
        echo $? $(ls -A) $(cat a) $(wc -c < z)"""
    done = subprocess.run(["unshare", "-Urm", "sh", "-c", script], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["125 a filler old", "0 a z new 2097152"], done.stderr
    assert "No space left" in done.stderr and "sandlock commit big" in done.stderr


def test_a_sparse_file_stays_sparse(sandlock, work, elsewhere):
    script = "truncate -s 1G holes; echo end >> holes"
    sandlock.sh(script, "--workdir", work, "--fs-storage", elsewhere).ok()
    info = (work / "holes").stat()
    assert info.st_size == 2**30 + 4 and info.st_blocks < 1000


def test_read_only_folders_are_committed(sandlock, work):
    populate(work, {"cache/old": "1"})
    (work / "cache").chmod(0o555)
    script = "chmod u+w cache; rm cache/old; echo 2 > cache/new; chmod u-w cache"
    assert changes(sandlock.sh(script, "--workdir", work).ok()) == {"D cache/old", "A cache/new"}
    assert texts(work) == {"cache/new": "2\n"} and (work / "cache").stat().st_mode & 0o777 == 0o555


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_all_but_what_is_too_deep_is_seen_and_saved(sandlock, work, force):
    deep = "d/" * 300
    keep(sandlock, work, f"mkdir -p {deep}; echo dear > {deep}file; echo work > z")
    shown = sandlock("diff", "draft").ok()
    assert "A  z\n" in shown.stdout and "256 deep" in shown.stderr
    result = sandlock("commit", *force, "draft")
    assert result.returncode == (0 if force else 125) and "256 deep" in result.stderr
    assert texts(work) == {"z": "work\n"}
    lift = f"mv {deep}file lifted; rm -r d/d"
    sandlock.sh(lift, "--workspace", "draft", "--on-exit", "commit").ok()
    assert texts(work) == {"z": "work\n", "lifted": "dear\n"} and stored() == []


def on_a_small_disk(options, script):
    script = f"mkdir small; mount -t tmpfs -o {options} tmpfs small; cd small; {script}"
    return subprocess.run(["unshare", "-Urm", "sh", "-c", script], capture_output=True, text=True)


def test_running_out_of_inodes_changes_nothing(sandlock):
    script = f"""echo old > a; echo old > b; mkdir filler; (cd filler; touch $(seq 40))
        {SANDLOCK} run --workdir . --name many -e 'echo new > a; rm b; mkdir $(seq -f d%g 40)'
        echo $? $(ls -A) $(cat a)
        rm -r filler; {SANDLOCK} commit many; echo $? $(ls -A | wc -l) $(cat a)"""
    done = on_a_small_disk("nr_inodes=60", script)
    assert done.stdout.splitlines() == ["125 a b filler old", "0 41 new"], done.stderr


@pytest.mark.parametrize(
    ("action", "then"), [("commit", "true"), ("keep", "commit w"), ("keep", "commit --force w")]
)
def test_a_full_store_still_commits(sandlock, work, tmpfs_stores, action, then):
    (work / "project").mkdir()
    fill = "echo work > a; cat /dev/zero > filler; true"
    script = f"""export XDG_STATE_HOME=$PWD; cd ../project
        {SANDLOCK} run --workdir . --name w --on-exit {action} -e '{fill}'; echo $?
        [ '{then}' = true ] || {SANDLOCK} {then}; echo $? $(ls -A) $(cat a)"""
    done = on_a_small_disk("size=1m", script)
    assert done.stdout.splitlines() == ["0", "0 a filler work"], done.stderr


# What each side does to git's index, and what is staged in the end; None for a conflict.
INDEXES = {
    "refreshed outside": ("git add ours", "git status", "ours"),
    "refreshed inside": ("git status", "git add theirs", "theirs"),
    "refreshed on both sides": ("git status", "git status", ""),
    "staged on both sides": ("git add ours", "git add theirs", None),
    "made executable outside": ("git add ours", "git update-index --chmod=+x tracked", None),
}


@pytest.mark.parametrize("when", ["during the run", "while kept"])
@pytest.mark.parametrize("case", INDEXES)
def test_a_refresh_of_gits_index_is_no_conflict(sandlock, work, case, when):
    ours, theirs, staged = INDEXES[case]
    populate(work, {"tracked": "1", "ours": "2", "theirs": "3"})
    git("init")
    git("add", "tracked")
    git("commit", "-m", "first")
    os.utime("tracked", (1, 1))  # so that the next look rewrites the index
    first = os.stat(".git/index").st_ino
    if when == "while kept":
        keep(sandlock, work, ours)
    commit = None if when == "while kept" else paused(sandlock, ours + " >&2", "--workdir", work)
    subprocess.run(theirs, shell=True, check=True, capture_output=True)
    assert os.stat(".git/index").st_ino != first
    commit = commit or sandlock.popen("commit", "draft")
    errors = commit.communicate()[1].decode()
    if staged is None:
        assert commit.returncode == 125 and "'.git/index'" in errors
    else:
        assert commit.returncode == 0, errors
        assert git("diff", "--cached", "--name-only").strip() == staged
