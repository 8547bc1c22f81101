"""The official JavaScript SDK, unmodified. The cases are in js/sdk.test.js."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import BUILD, REAL_PATH, tool

SOURCES = Path(__file__).parent / "js"
# npm's own settings, before a test replaces the home.
NPM_ENVIRONMENT = dict(os.environ)


@pytest.fixture
def project():
    """A copy of js/ with its packages, which are installed again only when the lock changes."""
    folder = BUILD / "tests/e2b-js"
    stamp = folder / "node_modules/installed-lock.json"
    shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
    lock = (SOURCES / "package-lock.json").read_text()
    if not stamp.exists() or stamp.read_text() != lock:
        command = [tool("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(command, cwd=folder, env=NPM_ENVIRONMENT | {"PATH": REAL_PATH}, check=True)
        stamp.write_text(lock)
    return folder


@pytest.mark.once
def test_the_javascript_sdk(project, server):
    done = subprocess.run(
        [tool("node"), "sdk.test.js"], cwd=project, capture_output=True, text=True
    )
    assert done.returncode == 0 and "fail 0" in done.stdout, done.stdout + done.stderr
