"""Callers whose limits, umask or folder would trip sandlock itself."""

import pytest

from support import has_user_namespaces, require
from support.host import unsupervised


def after(sandlock, line):
    return sandlock.under("sh", "-c", f'{line}; exec "$@"', "sh")


@pytest.mark.parametrize("mask", ["0177", "0777"])
@pytest.mark.parametrize("flags", ["-w .", "--workdir .", "--isolate -w .", "-w . -p python"])
def test_a_umask_that_shuts_the_owner_out_is_the_commands_alone(sandlock, work, mask, flags):
    require(has_user_namespaces(), "user namespaces")
    strict = after(sandlock, f"umask {mask}").under(SANDLOCK_RUNTIME_DIR=work.parent / "fresh/run")
    script = 'set -e; umask; umask 77; echo x >"$TMPDIR/file"; cp "$TMPDIR/file" .'
    assert strict.sh(script, *flags.split()).ok().stdout == f"{mask}\n"
    assert (work / "file").read_text() == "x\n"


@pytest.mark.parametrize("way", [["run", *unsupervised()], ["learn", "-o", "/dev/null"]])
def test_that_umask_reaches_a_command_with_no_supervisor(sandlock, way):
    assert after(sandlock, "umask 177")(*way, "-e", "umask").ok().stdout == "0177\n"


@pytest.mark.unsanitized  # ASan cannot follow a change of stacks
def test_a_small_stack_is_the_commands_alone(sandlock, work):
    require(has_user_namespaces(), "user namespaces")
    small = after(sandlock, "ulimit -s 128")
    deep = "d/" * 200
    script = f"mkdir -p {deep}; touch {deep}file; ulimit -s"
    result = small.sh(script, "--workdir", ".", "--on-exit", "keep", "--name", "deep")
    assert result.ok().stdout == "128\n"
    small("diff", "--patch", "deep").ok()
    small("commit", "deep").ok()
    assert (work / deep / "file").exists()
    assert small.run("--tty", "--", "echo", "hi").ok().stdout == "hi\r\n"


@pytest.mark.parametrize("flags", ["-p python", "-p project", "-w .", "--workdir .", "--cwd sub"])
def test_a_deleted_folder_is_named_as_the_cause(sandlock, flags):
    lost = after(sandlock, "mkdir gone; cd gone; rmdir ../gone")
    lost.run(*flags.split(), "--", "true").refused("current folder has been deleted")
    lost.run("--", "true").ok()


def test_a_memory_limit_with_no_unit_is_pointed_out(sandlock):
    result = sandlock.run("-m", 512, "--", "sleep", 600)
    assert result.status["reason"] == "memory"
    assert "512 bytes, so did you mean 512M?" in result.status["error"]
    assert "512M" in sandlock("start", "-m", 512).stderr
    assert sandlock.run("-m", "512M", "--", "true").ok().stderr == ""
