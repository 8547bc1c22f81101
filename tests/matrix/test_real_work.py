"""The packaged program at work on a guest's kernel."""

from pathlib import Path

from support import IS_ROOT, SANDLOCK
from support.real_work import build_and_commit


def test_the_guest_is_as_strict_as_a_desktop():
    assert Path("/proc/sys/kernel/yama/ptrace_scope").read_text() == "1\n"
    assert not IS_ROOT


def test_a_guarded_project(work, outside):
    build_and_commit(SANDLOCK, work, outside, "-p", "project")


def test_a_workspace(work, outside):
    build_and_commit(SANDLOCK, work, outside, "--workdir", ".", "--isolate")
