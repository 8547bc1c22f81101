"""-p project with a --workdir that is not the current folder, or whose changes are kept."""

from pathlib import Path

import pytest

from profiles.helpers import put
from project.helpers import make_repository
from view.helpers import git


@pytest.fixture
def guards_by():
    """A workspace needs namespaces."""
    return "mounts"


def test_a_dry_run_in_a_sub_folder_makes_no_commit(inside):
    script = "git commit -q --allow-empty -m second"
    assert inside(script, "--workdir", "sub", "--dry-run").returncode != 0
    assert "second" not in git("log")
    inside(script).ok()


def test_a_workdir_elsewhere_is_guarded_too(inside, sandlock, outside):
    other = outside / "other"
    other.mkdir()
    make_repository(other)
    put(other / ".env", "hush")
    script = f"cat {other}/.env; echo x > {other}/.git/hooks/pre-commit"
    assert inside(script, "--workdir", other).stdout == ""
    assert not (other / ".git/hooks/pre-commit").exists()
    assert sandlock.sh(script, "--workdir", other).ok().stdout == "hush"


def test_obeyed_files_among_kept_changes_are_named(inside):
    flags = ["--workdir", ".", "--on-exit", "keep"]
    warning = inside("echo {} > .mcp.json; git init -q lib", *flags).ok().stderr
    assert "/.mcp.json'" in warning and "/lib/.git'" in warning
    assert "obeyed" not in inside("echo 1 > plain", *flags).ok().stderr


@pytest.mark.parametrize(("workdir", "secret"), [("build", ".env"), ("a/b/c", "d/e/.env")])
def test_a_workdir_below_is_searched_as_deep_as_any(inside, sandlock, workdir, secret):
    path = Path(workdir, secret).absolute()
    put(path, "hush")
    assert inside(f"cat {path}", "--workdir", workdir).ok().stdout == ""
    assert sandlock.sh(f"cat {path}", "--workdir", workdir).ok().stdout == "hush"
