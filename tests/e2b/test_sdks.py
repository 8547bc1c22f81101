"""Runs the tests in sdk/, where the SDKs have nothing but loopback and a bare environment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import REAL_PATH, ROOT, has_user_namespaces, require
from support.offline import OFFLINE

from .installs import install_javascript_sdks, prepare_template

FILES = sorted(path.name for path in (Path(__file__).parent / "sdk").glob("test_*.py"))
PASSED = ("CI", "SANDLOCK_BUILD")


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.once] * ("script" in x or "table" in x)) for x in FILES],
)
def test_offline(name):
    require(has_user_namespaces(), "user namespaces")
    if name in ("test_javascript.py", "test_table.py"):
        install_javascript_sdks()
    if name in ("test_javascript.py", "test_interpreter.py"):
        prepare_template()
    variables = {name: os.environ[name] for name in PASSED if name in os.environ}
    variables |= {"PATH": REAL_PATH, "HOME": os.environ["HOME"], "PYTHONDONTWRITEBYTECODE": "1"}
    command = [*OFFLINE, sys.executable, "-m", "pytest", "-q", f"tests/e2b/sdk/{name}"]
    done = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20000:] + done.stderr
