"""Running Ray and Inspect: offline, with a bare environment and their reports off."""

import os
import subprocess
import tempfile

from support import BUILD, ROOT
from support.offline import OFFLINE_AND_ALONE

EXTRAS_PYTHON = BUILD / "extras/bin/python"
_KEPT = ("PATH", "HOME", "LC_ALL", "SANDLOCK_RUNTIME_DIR", "XDG_STATE_HOME", "CI", "SANDLOCK_BUILD")


def run_with_extras(*arguments: object, package: object = BUILD / "python") -> str:
    """Gives Python's stdout. `package` is the folder that has sandlock."""
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="slx-", dir="/tmp") as scratch:
        variables = {name: os.environ[name] for name in _KEPT if name in os.environ} | {
            "PYTHONPATH": f"{package}:{ROOT}/tests",
            "TMPDIR": scratch,
            "RAY_USAGE_STATS_ENABLED": "0",
            "INSPECT_DISPLAY": "none",
        }
        command = [*OFFLINE_AND_ALONE, str(EXTRAS_PYTHON), *map(str, arguments)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-30000:] + done.stderr[-5000:]
    return done.stdout
