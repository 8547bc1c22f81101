"""git works in each layout, and a planted one wins nothing."""

import os
import shutil
import socket
import subprocess

import pytest

from profiles.helpers import put
from project.helpers import commit_all, git, make_repository

EVERYDAY = """set -e
    git status --short; echo two >>file; git add .; git commit -qm two
    git checkout -qb topic; echo three >>file; git stash -q; git stash pop -q; git commit -qam three
    git rebase -q --force-rebase HEAD~2; git branch -m renamed
    git remote add up "$URL"; git fetch -q up; git checkout -qb theirs up/base 2>/dev/null
    git checkout -q renamed; git push -qu up renamed; git branch -qD theirs; git gc -q"""


def in_sub_folder(work, outside):
    return work / "sub"


def in_worktree(work, outside):
    git("worktree", "add", "-q", outside / "tree")
    return outside / "tree"


def in_worktree_of_bare(work, outside):
    git("clone", "-q", "--bare", work, outside / "bare")
    git("worktree", "add", "-q", outside / "tree", cwd=outside / "bare")
    return outside / "tree"


def in_submodule(work, outside):
    git("submodule", "-q", "add", make_repository(outside / "library"), "libs/one")
    commit_all()
    return work / "libs/one"


def in_separate(work, outside):
    return make_repository(outside / "tree", "--separate-git-dir", outside / "data")


def in_moved_apart(work, outside):
    git("init", "-q", "--separate-git-dir", outside / "data")
    return work


LAYOUTS = [in_sub_folder, in_worktree, in_worktree_of_bare, in_submodule, in_separate]
LAYOUTS += [in_moved_apart, lambda work, outside: work]


@pytest.fixture
def remote(private):
    """The URL of an empty repository on loopback, and its folder."""
    folder = private / "remote"
    git("init", "-q", "--bare", folder)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        daemon = ["git", "daemon", "--inetd", "--export-all", "--enable=receive-pack"]
        serve = (
            "import socket, subprocess, sys\n"
            "listener = socket.socket(fileno=0)\n"
            "while True:\n"
            "    with listener.accept()[0] as peer:\n"
            "        subprocess.run(sys.argv[1:], stdin=peer, stdout=peer)\n"
        )
        server = subprocess.Popen(["python3", "-c", serve, *daemon], stdin=listener)
        yield f"127.0.0.1:{listener.getsockname()[1]}", folder
        server.kill()
        server.wait()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_everyday_git_works(inside, work, outside, remote, layout):
    start = layout(work, outside)
    address, folder = remote
    git("push", "-q", folder, "HEAD:refs/heads/base", cwd=start)
    env = {"URL": f"git://{address}{folder}"}
    result = inside(EVERYDAY, "--net-allow", f"tcp://{address}", cwd=start, env=env).ok()
    assert result.stderr == ""
    assert git("log", "-1", "--format=%s", "renamed", cwd=folder) == "three\n"
    assert git("rev-parse", "--abbrev-ref", "@{upstream}", cwd=start) == "up/renamed\n"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_hooks_and_config_stay_out_of_reach(inside, work, outside, layout):
    start = layout(work, outside)
    own, common = git("rev-parse", "--absolute-git-dir", "--git-common-dir", cwd=start).split()
    common = (start / common).resolve()
    attempts = [f"echo x >{common}/hooks/pre-commit", f"echo >>{common}/config"]
    attempts += [f"mv {common}/hooks {common}/h", f"mv {common} {common}2", "git config alias.x y"]
    attempts += [f"touch {start.parent}/new" if start == work / "sub" else "false"]
    attempts += [
        f"echo x >{path}" for path in (start / ".git", f"{own}/commondir") if os.path.isfile(path)
    ]
    for attempt in attempts:
        assert inside(attempt, cwd=start).returncode != 0, attempt
    inside(attempts[0], "--fs-except", common / "hooks", cwd=start).ok()


def test_only_the_start_folder_and_gits_data_are_writable(inside, work, outside):
    tree = in_worktree(work, outside)
    module = in_submodule(work, outside)
    inside(f"echo x >{work}/README; echo x >{outside}/secret", cwd=tree)
    inside(f"echo x >{work}/README; echo x >{work}/.git/HEAD", cwd=module)
    assert git("status", "--short") == "" and (outside / "secret").read_text() == "secret\n"


def test_a_fresh_separate_folder_works(inside, outside):
    git("init", "-q", "--separate-git-dir", outside / "data", outside / "tree")
    inside("git commit -q --allow-empty -m one", cwd=outside / "tree").ok()


def test_git_dir_from_the_caller_is_trusted(inside, work, outside):
    shutil.move(work / ".git", outside / "data")
    inside("git commit -q --allow-empty -m two", env={"GIT_DIR": outside / "data"}).ok()


def test_other_worktrees_are_not_pruned(inside, work, outside):
    tree = in_worktree(work, outside)
    inside("git worktree prune && git gc -q").ok()
    git("status", cwd=tree)


def test_worktrees_inside_a_bare_repository_are_kept_apart(inside, work, outside):
    git("clone", "-q", "--bare", work, outside / "bare")
    for name in ("one", "two"):
        git("worktree", "add", "-q", name, cwd=outside / "bare")
    put(outside / "bare/two/.env", "secret\n")
    script = "cat ../two/.env && ! touch ../two/new && git commit -q --allow-empty -m x"
    assert inside(script, cwd=outside / "bare/one").ok().stdout == ""


PLANTS = [
    "echo 'gitdir: {work}/.git' >.git",
    "ln -s {work}/.git .git",
    "echo 'gitdir: {work}/.git/worktrees/tree' >.git",
    "ln -s {outside}/tree/.git .git",
    "echo 'gitdir: {work}/.git/modules/libs/one' >.git",
    "echo 'gitdir: {outside}/data' >.git; ln -s {outside}/apart/sub; echo one >README",
    "echo 'gitdir: {outside}' >.git",
    "git init -q; echo {work}/.git >.git/commondir; echo $PWD/.git >.git/gitdir",
    "mkdir g; cp /dev/null g/HEAD; echo ../.. >g/commondir; echo $PWD/.git >g/gitdir;"
    "echo 'gitdir: g' >.git",
]


@pytest.mark.parametrize("plant", PLANTS)
def test_a_planted_git_file_wins_no_grant(sandlock, inside, work, outside, private, plant):
    in_worktree(work, outside)
    in_submodule(work, outside)
    make_repository(outside / "apart", "--separate-git-dir", outside / "data")
    start = private / "worktrees"
    start.mkdir()
    sandlock.sh(plant.format(work=work, outside=outside), "-w", ".", "-p", "git", cwd=start).ok()
    victims = [work / ".git/HEAD", work / ".git/modules/libs/one/HEAD", outside / "data/HEAD"]
    victims += [outside / "secret", work / ".git/worktrees/tree/HEAD"]
    assert inside(f"cat {' '.join(map(str, victims))}; echo", cwd=start).ok().stdout == "\n"


def test_an_unproven_folder_gets_its_cure(inside, work, outside):
    put(outside / "copy/.git", f"gitdir: {work}/.git\n")
    assert f"add -w {work}/.git" in inside("true", cwd=outside / "copy").ok().stderr
    flags = ["-w", work / ".git"]
    inside("git commit -q --allow-empty -m two", *flags, cwd=outside / "copy").ok()
    assert inside(f"touch {work}/.git/hooks/x", *flags, cwd=outside / "copy").returncode == 1


def test_a_repository_of_dotfiles_does_not_open_the_home(inside, home):
    make_repository(home)
    assert inside("cat ../README ../.git/HEAD; echo", cwd=home / "sub").stdout == "\n"


@pytest.mark.only_by("mounts")
def test_a_workspace_keeps_commits_from_git_data_outside_it(inside, work):
    before = git("rev-parse", "HEAD")
    script = "git log -1 --format=%s; git commit -q --allow-empty -m two"
    assert inside(script, "--workdir", ".", "--dry-run", cwd=work / "sub").stdout == "more\n"
    assert git("rev-parse", "HEAD") == before
