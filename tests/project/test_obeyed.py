"""What the host would later run stays out of reach, or is named."""

import shutil

import pytest

from profiles.helpers import put
from project.helpers import IDENTITY, commit_all, git, make_repository
from support import wait_for


def assert_guarded(inside, path, lifted_by=None):
    for attempt in (f"echo x >>{path}", f"rm -f {path}; echo x >{path}"):
        assert inside(attempt).returncode != 0, attempt
    inside(f"mkdir -p $(dirname {path}); echo >>{path}", "--fs-except", lifted_by or path).ok()


@pytest.mark.parametrize(
    "name",
    [
        ".mcp.json",
        ".claude/settings.json",
        ".vscode/tasks.json",
        ".idea/workspace.xml",
        ".codex/config.toml",
        ".envrc",
        "a.code-workspace",
        "apps/web/.vscode/settings.json",
    ],
)
def test_files_of_editors_and_agents(inside, work, name, guards_by):
    result = inside(f"mkdir -p $(dirname {name}) && echo text >{name}", "-q")
    top = next(part for part in name.split("/") if "." in part)
    if guards_by == "broker" and not (work / name).exists():
        assert "Read-only" in result.stderr
        put(work / name, "text\n")
    else:
        assert "new since the run began" in result.ok().stderr and top in result.stderr
    commit_all()
    assert (result := inside(f"cat {name}").ok()).stdout == "text\n" and result.stderr == ""
    assert_guarded(inside, name)


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("scope", ["--local", "--global"])
def test_hooks_wherever_hooks_path_puts_them(inside, work, scope, exists):
    git("config", scope, "core.hooksPath", ".husky/_")
    if exists:
        put(work / ".husky/_/pre-commit", "#!/bin/sh\n", 0o755)
        put(work / ".husky/pre-commit")
    assert inside("mv .husky h || mkdir -p .husky/_ && touch .husky/_/pre-push").returncode != 0
    assert (work / ".husky/_").exists() == exists
    if exists:
        assert_guarded(inside, ".husky/pre-commit")
    assert_guarded(inside, ".husky/_/pre-commit", lifted_by=".husky")


def test_hooks_in_a_sub_folder_and_at_the_top(inside, work):
    for folder, script in (("web/.husky/_", "web/.husky/pre-commit"), (".", "pre-commit")):
        git("config", "core.hooksPath", folder)
        put(work / folder / "pre-commit")
        put(work / script)
        assert_guarded(inside, script)
        inside("touch README").ok()


def test_what_a_hook_or_a_key_would_come_to_run_is_named(inside, work):
    put(work / ".git/hooks/pre-commit")
    git("config", "filter.x.clean", "./clean.sh")
    told = inside("touch lefthook-local.yml clean.sh").ok().stderr
    assert "lefthook-local.yml" in told and "clean.sh" in told


def test_closing_a_folder_does_not_lift_its_guards(inside, outside):
    git("worktree", "add", "-q", outside / "tree")
    inside("chmod 311 .git/worktrees").ok()
    assert inside("echo x >.git/worktrees/tree/commondir").returncode != 0


def test_a_missing_hooks_folder_cannot_be_made(inside, work):
    shutil.rmtree(work / ".git/hooks")
    assert inside("mkdir -p .git/hooks && touch .git/hooks/pre-commit").returncode != 0
    assert not (work / ".git/hooks").exists()


def test_what_hooks_and_config_lead_to(inside, work):
    for name in ("scripts/hook", "scripts/monitor.sh", "conf/deeper"):
        put(work / name)
    put(work / "conf/shared", "[include]\npath = deeper\n")
    (work / ".git/hooks/pre-commit").symlink_to("../../scripts/hook")
    git("config", "includeIf.onbranch:other.path", "../conf/shared")
    git("config", "filter.x.clean", "sh ./scripts/monitor.sh %f")
    for name in ("scripts/hook", "scripts/monitor.sh", "conf/shared", "conf/deeper"):
        assert_guarded(inside, name)
    assert inside("mv conf c").returncode != 0
    inside("touch scripts/other conf/other").ok()


def test_nested_repositories_and_submodules(inside, work, outside):
    git("submodule", "-q", "add", make_repository(outside / "library"), "vendor/a/b/c/d/e")
    make_repository(work / "nested")
    module = ".git/modules/vendor/a/b/c/d/e"
    for name in ("nested/.git/config", f"{module}/config", "vendor/a/b/c/d/e/.git"):
        assert_guarded(inside, name)
    for hooks in ("nested/.git/hooks", f"{module}/hooks"):
        assert_guarded(inside, f"{hooks}/post-checkout", lifted_by=hooks)


@pytest.mark.only_by("mounts")
@pytest.mark.parametrize(
    ("name", "before"),
    [
        (".git/commondir", ""),
        (".git/config.worktree", ""),
        ("local.gitconfig", ""),
        ("conf/local", "mkdir conf; touch conf/kept;"),
    ],
)
def test_what_git_would_obey_is_set_aside(inside, work, name, before):
    git("config", "extensions.worktreeConfig", "true")
    for path in ("../local.gitconfig", "../conf/local"):
        git("config", "--add", "include.path", path)
    result = inside(f"{before} echo planted >{name}; chmod 500 .git", "-q").ok()
    assert name in result.stderr and not (work / name).exists()
    assert (work / f"{name}.untrusted").read_text() == "planted\n"
    inside(f"chmod 700 .git; echo again >{name}").ok()
    assert (work / f"{name}.untrusted").read_text() == "planted\n" and not (work / name).exists()


@pytest.mark.only_by("mounts")
def test_it_is_set_aside_while_the_sandbox_runs(sandlock, work):
    name = sandlock.start("-p", "project")
    for _ in range(2):
        sandlock("exec", name, "-e", "echo .. >.git/commondir").ok()
        wait_for(lambda: not (work / ".git/commondir").exists())
    assert "commondir" in sandlock("kill", name).ok().stderr


@pytest.mark.only_by("mounts")
def test_setting_aside_follows_no_link(inside, work, outside):
    git("config", "include.path", "../conf/secret")
    assert "conf" in inside(f"ln -s {outside} conf").ok().stderr
    assert (outside / "secret").exists() and not (work / "conf").exists()


@pytest.mark.only_by("mounts")
def test_a_workspace_does_not_commit_it(inside, work):
    assert "commondir" in inside("echo .. >.git/commondir; touch made", "--workdir", ".").stderr
    assert (work / "made").exists() and not list(work.glob(".git/commondir*"))


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("git init -q new && git -C new config core.fsmonitor x", "core.fsmonitor"),
        ("git init -q new && touch new/.git/hooks/post-checkout", "post-checkout"),
        ("git init -q --bare sub && git -C sub config core.pager x", "core.pager"),
        (
            "git clone -q . build/deep && git -C build/deep config core.fsmonitor x && "
            "git add build/deep 2>/dev/null",
            "core.fsmonitor",
        ),
        ("git init -q new && git -C new config include.path '%(prefix)/../x'", "include.path"),
        (
            "git clone -q . vendor/n && git -C vendor/n config core.fsmonitor x && "
            "git add vendor/n 2>/dev/null && git update-index --split-index",
            "core.fsmonitor",
        ),
        (
            "git clone -q . n && git clone -q . vendor/i && "
            "git -C n config core.worktree ../../vendor && "
            "git -C n add i 2>/dev/null && git -C vendor/i config core.fsmonitor x",
            "core.fsmonitor",
        ),
        ("git init -q new && touch new/.git/hooks/pre-push && chmod 111 new/.git/hooks", "hooks"),
        ("git worktree add -q w && echo $PWD/sub >.git/worktrees/w/commondir", "commondir"),
        ("git init -q new && git clone -q . copy && git worktree add -q w", None),
    ],
)
def test_a_new_repository_that_runs_something_is_named(inside, script, named):
    told = inside(script).ok().stderr
    assert named in told if named else told == ""


@pytest.mark.only_by("mounts")
def test_a_config_that_lost_its_guard_is_checked(sandlock, home):
    put(home / ".gitconfig", IDENTITY)
    name = sandlock.start("-p", "project")
    git("config", "user.name", "Outside")  # which replaces the file, and takes the mount with it
    sandlock("exec", name, "-e", "printf '[core]\\npager = x\\n' >>.git/config")
    assert "core.pager" in sandlock("kill", name).ok().stderr


def test_too_much_to_check_is_refused(inside, work):
    put(work / "loop", "[include]\n" + "path = loop\n" * 3)
    git("config", "include.path", "../loop")
    inside("true").refused("too many")
