"""Start-up beside multikernel/sandlock and nono, which get nothing but loopback."""

import json
import os
import shutil
import subprocess
import sys

from bench.harness import Bench
from bench.harness.measuring import CALLERS_PATH, Figure
from support import BUILD, ROOT
from support.offline import OFFLINE_AND_ALONE

PASSED = ("PATH", "HOME", "TMPDIR", "XDG_STATE_HOME", "SANDLOCK_RUNTIME_DIR", "SANDLOCK_BUILD")


def measure(bench: Bench) -> None:
    # Copies, since an ordinary user may be unable to reach the checkout.
    copies = bench.folder.parent / "peers"
    theirs = next(BUILD.glob("multikernel/lib/python3*/site-packages"))
    shutil.copytree(theirs, copies / "multikernel", ignore=shutil.ignore_patterns("pip", "setup*"))
    shutil.copytree(BUILD / "python", copies / "sandlock")
    if nono := shutil.which("nono", path=CALLERS_PATH):
        shutil.copy(nono, copies)
    variables = {name: os.environ[name] for name in PASSED if name in os.environ}
    variables |= {"PYTHONPATH": f"{ROOT}:{ROOT}/tests", "PYTHONDONTWRITEBYTECODE": "1"}
    # multikernel/sandlock leaves System V segments behind.
    command = [*OFFLINE_AND_ALONE, sys.executable, "-m", "bench.harness.beside_peers", str(copies)]
    output = subprocess.check_output(command + ["--quick"] * bench.quick, env=variables)
    bench.figures += [Figure(**fields) for fields in json.loads(output)]
