"""The C++ library installs, and runs its example outside the checkout."""

import os
import shutil
import subprocess

import pytest

from support import BUILD, ROOT, tool
from support.host import SYSTEM_PATH

pytestmark = [pytest.mark.once, pytest.mark.timeout(900)]


def run(*argv, **env):
    """With neither the build's programs nor its package in sight."""
    variables = {**os.environ, "PATH": SYSTEM_PATH, "PYTHONPATH": "", **env}
    variables = {name: value for name, value in variables.items() if value is not None}
    done = subprocess.run(argv, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


def test_find_package(work):
    cmake = tool("cmake")
    run(cmake, "--install", BUILD, "--prefix", work / "first")
    prefix = (work / "first").rename(work / "moved")
    shutil.copytree(ROOT / "examples/cpp", work / "example")
    run(cmake, "-S", "example", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(cmake, "--build", "out")
    assert run("out/example") == (ROOT / "tests/sdk/example.out").read_text()

    (library,) = prefix.glob("**/libsandlock.so")
    exported = run(tool("nm"), "--dynamic", "--defined-only", "--demangle", library)
    assert "Sandbox::run" in exported and "nlohmann" not in exported and "seccomp" not in exported
