"""`sandlock serve`, driven by E2B's SDKs for Python, which get nothing but loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

from bench.harness import Bench
from bench.harness.measuring import Figure
from support import BUILD, ROOT
from support.offline import OFFLINE

# An XDG_STATE_HOME that keeps the template from one run to the next.
PREPARED = BUILD / "bench-e2b"
FOR_REGISTRIES = ("_CERT", "_CERT_FILE", "_CERTS", "_BUNDLE", "_INDEX_URL")
PASSED = ("PATH", "HOME", "TMPDIR", "XDG_STATE_HOME", "SANDLOCK_RUNTIME_DIR", "SANDLOCK_BUILD")


def prepared_packages(bench: Bench) -> Path:
    pattern = "sandlock/workspaces/code-interpreter-v1/*/root/home/user/.local"
    if not any(PREPARED.glob(pattern)):
        passed = [f"--env={name}" for name in os.environ if name.endswith(FOR_REGISTRIES)]
        variables = os.environ | {"XDG_STATE_HOME": str(PREPARED)}
        command = [bench.sandlock, "serve", "--prepare", *passed]
        subprocess.run(command, env=variables, check=True, capture_output=True)
    return next(PREPARED.glob(pattern))


def measure(bench: Bench) -> None:
    variables = {name: os.environ[name] for name in PASSED if name in os.environ}
    variables |= {"PYTHONPATH": f"{ROOT}:{ROOT}/tests", "PYTHONDONTWRITEBYTECODE": "1"}
    arguments = [bench.sandlock, str(PREPARED), str(prepared_packages(bench))]
    command = [*OFFLINE, sys.executable, "-m", "bench.harness.e2b_client", *arguments]
    output = subprocess.check_output(command + ["--quick"] * bench.quick, env=variables)
    bench.figures += [Figure(**fields) for fields in json.loads(output)]
