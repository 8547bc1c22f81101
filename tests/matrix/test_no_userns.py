"""A guest whose kernel refuses user namespaces."""

import pytest

from support import SANDLOCK, has_user_namespaces
from support.real_work import build_and_commit

CURE = "kernel.unprivileged_userns_clone=1"


def test_check_names_the_cure(sandlock):
    assert not has_user_namespaces()
    report = sandlock("check", "--json").json()
    assert report["run"]["available"] and CURE in report["namespaces"]["reason"]


def test_a_plain_run_does_real_work(work, outside):
    build_and_commit(SANDLOCK, work, outside, "-w", ".")


@pytest.mark.parametrize(
    "flags",
    ["--isolate", "--workdir .", "--fs-protect kept", "--fs-deny kept", "--user 1:1", "-p project"],
)
def test_a_view_is_refused_and_nothing_runs(sandlock, work, flags):
    (work / "kept").touch()
    (work / ".env").touch()
    sandlock.sh("touch ran", "-w", ".", *flags.split()).refused("namespaces", CURE)
    assert not (work / "ran").exists()
