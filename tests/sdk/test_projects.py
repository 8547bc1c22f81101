"""Projects and venvs, from Python."""

import pytest

from profiles.helpers import bare, put
from support import PYTHON, has_user_namespaces, require


def test_a_sandbox_runs_the_python_of_its_venv(home):
    bare(PYTHON, "-m", "venv", "--without-pip", home / "venv")
    code = "import sys, sandlock; print(sandlock.Sandbox().run([sys.executable, '-V']).stdout)"
    assert b"Python 3" in bare(home / "venv/bin/python", "-c", code).stdout


@pytest.fixture
def project(work):
    from sandlock import load_profile

    require(has_user_namespaces(), "user namespaces")
    put(work / ".env", "secret\n")
    return load_profile("project")


def test_what_a_run_leaves_for_the_host_is_a_warning(project):
    with pytest.warns(RuntimeWarning, match=".mcp.json"):
        result = project.run(["sh", "-c", "cat .env; touch .mcp.json"])
    assert result.success and result.stdout == b""
    with pytest.warns(RuntimeWarning, match=".vscode"), project:
        assert project.run(["mkdir", ".vscode"]).success


def test_a_file_that_is_a_stream_keeps_its_mode(project, outside):
    script = "cat; chmod 666 /dev/stdin /dev/stdout 2>/dev/null; echo two >&2"
    log = put(outside / "log")
    with open(log, "wb") as out, open(outside / "secret", "rb") as source:
        project.popen(["sh", "-c", script], stdin=source, stdout=out, stderr=out).wait()
    assert log.read_text() == "secret\ntwo\n"
    assert {path.stat().st_mode & 0o777 for path in outside.iterdir()} == {0o644}


def test_output_that_a_file_does_not_take_is_an_error(project, outside):
    log = put(outside / "log")
    with open(log, "rb") as out:
        result = project.popen(["echo", "lost"], stdout=out).wait()
    assert not result.success and "cannot write the command's output" in result.error
    with open(log, "wb") as out:
        assert project.popen(["echo", "kept"], stdout=out).wait().success
