"""Runs the tests of Ray and Inspect, in the environment that has those."""

from pathlib import Path

import pytest

from support import has_user_namespaces, require
from support.extras import run_with_extras

HERE = Path(__file__).parent
pytestmark = [pytest.mark.once, pytest.mark.timeout(900)]


@pytest.mark.parametrize("folder", ["inspect", "ray"])
def test_offline(sandlock, folder):
    require(has_user_namespaces(), "user namespaces")
    assert "passed" in run_with_extras("-m", "pytest", "-q", f"--confcutdir={HERE}", HERE / folder)
    sandlock("prune").ok()  # Ray kills the supervisors of a node that dies, whose sockets stay
