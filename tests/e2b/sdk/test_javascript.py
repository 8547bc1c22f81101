"""The official JavaScript SDKs, unmodified. The cases are in js/."""

import subprocess

import pytest

from support import tool

from ..installs import JAVASCRIPT


@pytest.mark.parametrize("name, fixture", [("sdk", "server"), ("interpreter", "prepared")])
def test_the_javascript_sdks(request, name, fixture):
    request.getfixturevalue(fixture)
    command = [tool("node"), f"{name}.test.js"]
    done = subprocess.run(command, cwd=JAVASCRIPT, capture_output=True, text=True)
    assert done.returncode == 0 and "fail 0" in done.stdout, done.stdout + done.stderr
