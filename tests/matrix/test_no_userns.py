"""A guest whose kernel refuses user namespaces."""

import pytest

from support import SANDLOCK, has_user_namespaces
from support.real_work import build_and_commit

CURE = "kernel.unprivileged_userns_clone=1"


def test_check_names_the_cure(sandlock):
    assert not has_user_namespaces()
    report = sandlock("check", "--json").json()
    assert report["run"]["available"] and CURE in report["namespaces"]["reason"]


@pytest.mark.parametrize("flags", ["-w .", "-p project"])
def test_a_run_does_real_work(work, outside, flags):
    build_and_commit(SANDLOCK, work, outside, *flags.split())


def test_the_broker_keeps_the_guards(sandlock, work):
    (work / ".env").write_text("secret")
    name = sandlock.start("-p", "project")
    assert sandlock.inspect(name)["guards"] == "broker"
    assert sandlock("exec", name, "--", "cat", ".env").ok().stdout == ""


@pytest.mark.parametrize("flags", ["--isolate", "--workdir .", "--user 1:1"])
def test_a_view_is_refused_and_nothing_runs(sandlock, work, flags):
    sandlock.sh("touch ran", "-w", ".", *flags.split()).refused("namespaces", CURE)
    assert not (work / "ran").exists()
