"""What the SDKs' tests need from the registries. Each is made again when its source changes."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from support import BUILD, REAL_PATH, ROOT, SANDLOCK, tool

JAVASCRIPT = BUILD / "tests/e2b-js"
# An XDG_STATE_HOME that has the template.
PREPARED = BUILD / "tests/e2b-prepared"
# npm's own settings, before a test replaces the home.
REAL_ENVIRONMENT = dict(os.environ)
# How this machine reaches the registries.
FOR_REGISTRIES = ("_CERT", "_CERT_FILE", "_CERTS", "_BUNDLE", "_INDEX_URL")


@contextlib.contextmanager
def unless_current(folder, source):
    """Gives whether to make it, to one process at a time."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.stamp", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        is_stale = stamp.read() != source.read_text() or not folder.exists()
        if is_stale:
            stamp.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
        yield is_stale
        if is_stale:
            stamp.write(source.read_text())


def install_javascript_sdks():
    sources = Path(__file__).parent / "js"
    with unless_current(JAVASCRIPT, sources / "package-lock.json") as is_stale:
        shutil.copytree(sources, JAVASCRIPT, dirs_exist_ok=True)
        if is_stale:
            command = [tool("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            variables = REAL_ENVIRONMENT | {"PATH": REAL_PATH}
            subprocess.run(command, cwd=JAVASCRIPT, env=variables, check=True)


def prepare_template():
    with unless_current(PREPARED, ROOT / "e2b/fleet/prepare.cpp") as is_stale:
        if not is_stale:
            return
        passed = [f"--env={name}" for name in os.environ if name.endswith(FOR_REGISTRIES)]
        variables = os.environ | {"XDG_STATE_HOME": str(PREPARED)}
        command = [SANDLOCK, "serve", "--prepare", *passed]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert "Python, Bash and JavaScript" in done.stderr, done.stdout[-3000:] + done.stderr
