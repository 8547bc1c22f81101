"""Which .env files a project hides."""

import os
import shutil
import subprocess

import pytest

from profiles.helpers import put
from project.helpers import commit_all, git, make_repository


def test_secrets_read_as_empty_down_to_the_stated_depth(inside, work):
    hidden = [".env", ".env.local", ".env-prod", ".envrc", "apps/web/.env", "a/b/c/d/.env.test"]
    shown = ["a/b/c/d/e/.env", "node_modules/p/.env", "apps/web/dist/.env", ".env.example"]
    for name in hidden + shown:
        put(work / name, f"{name}\n")
    put(work / ".envs/prod", "secret\n")
    result = inside(f"cat {' '.join(hidden + shown)} && ls .envs").ok()
    assert (result.stdout.split(), result.stderr) == (shown, "")
    assert inside("cat ../.env ../apps/web/.env", cwd=work / "sub").ok().stdout == ""
    assert inside("cat .env", "--fs-except", ".env").ok().stdout == ".env\n"


def test_a_venv_named_env_is_left_alone(inside, work):
    put(work / ".env/pyvenv.cfg", "home\n")
    assert inside("touch .env/new && cat .env/pyvenv.cfg").ok().stdout == "home\n"


@pytest.mark.parametrize("version", [2, 3, 4])
@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_a_tracked_file_is_hidden_once_it_has_edits(inside, work, version, hashing):
    shutil.rmtree(work / ".git")
    make_repository(work, f"--object-format={hashing}")
    # Around the ends of the hash's blocks.
    names = [f"sub/.env.{size}" for size in (1, 47, 48, 56, 111, 112, 5000)]
    for name in names:
        put(work / name, "x" * int(name.split(".")[-1]))
    commit_all()
    git("update-index", "--skip-worktree", "README")
    git("update-index", "--index-version", version)
    whole = "".join((work / name).read_text() for name in names)
    result = inside(f"cat {' '.join(names)}; git status --short").ok()
    assert (result.stdout, result.stderr) == (whole, "")

    put(work / names[1], "y" * 47)
    result = inside(f"cat {names[1]}").ok()
    assert result.stdout == "" and "--skip-worktree" in result.stderr
    git("update-index", "--skip-worktree", names[1])
    assert inside(f"cat {names[1]}; git status --short").ok().stderr == ""


@pytest.mark.parametrize("version", ["2", "4"])
def test_an_index_is_read_to_its_end_however_large(inside, work, version):
    put(work / "zz/.env", "tracked\n")
    commit_all()
    blob = git("rev-parse", "HEAD:zz/.env").strip()
    names = [f"many/{number}{'x' * (number % 50)}" for number in range(5000)] + ["y" * 200_000]
    lines = "".join(f"100644 {blob}\t{name}\n" for name in names)
    subprocess.run(["git", "update-index", "--index-info"], input=lines, text=True, check=True)
    git("update-index", "--index-version", version)
    assert inside("cat zz/.env").ok().stdout == "tracked\n"
    put(work / "zz/.env", "edited\n")
    assert inside("cat zz/.env").ok().stdout == ""


def test_the_index_is_read_past_the_whole_of_a_tracked_folder(inside, work):
    """It sorts after `.env.local`, and fills more than one piece of the index."""
    names = [".env.local", *(f".env/{number:0200}" for number in range(600))]
    for name in names:
        put(work / name, "tracked\n")
    commit_all()
    assert inside(f"cat {names[0]} {names[-1]}").ok().stdout == "tracked\n" * 2


def test_git_works_around_tracked_templates_and_ignored_secrets(inside, work):
    put(work / ".gitignore", ".env\n")
    put(work / ".env.example", "KEY=\n")
    put(work / ".env.test", "KEY=test\n")
    commit_all()
    put(work / ".env", "KEY=secret\n")
    script = """set -e; git diff --exit-code; echo B= >>.env.example; git add -A; git stash -q
        git stash pop -q; git commit -qam two; git rebase -q --force-rebase HEAD~1
        git reset -q --hard HEAD~1; git status --short"""
    assert inside(script).ok().stdout == ""
    assert (work / ".env").read_text() == "KEY=secret\n"


def test_a_folder_of_tracked_and_secret_files(inside, work):
    put(work / ".envs/local/app", "open\n")
    commit_all()
    put(work / ".envs/production/app", "secret\n")
    assert inside("cat .envs/*/app; touch .envs/pyvenv.cfg").stdout == "open\n"
    assert not (work / ".envs/pyvenv.cfg").exists()


def test_a_link_hides_its_target_unless_git_tracks_that(inside, work):
    put(work / "sub/.env.sample", "open\n")
    commit_all()
    put(work / "config/real.dist", "secret\n")
    (work / ".env").symlink_to("config/real.dist")
    (work / "sub/.env").symlink_to(".env.sample")
    os.mkfifo(work / ".env.pipe")
    assert inside("cat .env config/real.dist sub/.env .env.pipe").ok().stdout == "open\n"


@pytest.mark.parametrize(
    "trick",
    [
        "git add -f sub/.env",
        "git update-index --add --cacheinfo 100644,$(git hash-object -w README),sub/.env",
        "mv sub node_modules",
        "touch sub/pyvenv.cfg sub/CACHEDIR.TAG",
        "git init -q sub && git -C sub add -f .env",
        "chmod 000 sub",
        "chmod 100 sub",
        "chmod 400 sub",
        "ln -s .env sub/.env.example",
        "rm .git/index; mkfifo .git/index",
    ],
)
def test_one_run_cannot_expose_a_secret_to_the_next(inside, work, trick):
    put(work / "sub/.env", "secret\n")
    inside(trick)
    assert "secret" not in inside("chmod 700 sub; cat */.env */.env.example; echo").ok().stdout


@pytest.mark.only_by("mounts")
def test_a_stand_in_takes_a_secrets_place(inside, work):
    put(work / ".env", "secret\n")
    put(work / ".env.fake", "fake\n")
    assert inside("cat .env", "--fs-mount", f"{work}/.env:.env.fake:ro").ok().stdout == "fake\n"


@pytest.mark.only_by("mounts")
def test_a_stand_in_cannot_be_swapped_for_a_link(inside, work, outside):
    put(work / ".env", "secret\n")
    put(work / "fake", "fake\n")
    flags = ["--fs-mount", f"{work}/.env:fake:ro"]
    assert inside(f"ln -sf {outside}/secret fake", *flags).returncode == 1
    inside(f"ln -sf {outside}/secret fake").ok()
    inside("cat .env", *flags).refused("planted")


def test_a_new_repository_does_not_unhide_the_outer_secrets(inside, work):
    put(work / ".env", "secret\n")
    script = "git init -q; cat ../.env"
    assert [inside(script, "-r", "..", cwd=work / "sub").stdout for _ in range(2)] == ["", ""]
