"""Real frameworks as clients of `sandlock serve`, with their defaults and a scripted model."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from support import SANDLOCK

from .agents import WORKS
from .stage import FOR_REGISTRIES, Stage

HEADING = "| Client of `serve` | Version | With namespaces |\n|---|---|---|\n"
# What pip installs, and the program in clients/.
CLIENTS = {
    "smolagents": ("smolagents[e2b]", "code_agent.py"),
    "openai-agents": ("openai-agents[e2b]", "sandbox_agent.py"),
    "e2b-2.8": ("e2b==2.8.*", "old_sdk.py"),
}
OFF = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OPENAI_AGENTS_DISABLE_TRACING": "1"}


def judge(folder, name):
    """Its version, and the result."""
    wanted, program = CLIENTS[name]
    for helper in ("serve", "files"):
        shutil.copy(f"{SANDLOCK}-{helper}", folder)
    shutil.copy(Path(__file__).parent / "clients" / program, folder)
    serve = f"SANDLOCK_RUNTIME_DIR={folder}/tmp/run {folder}/sandlock serve"
    prepare = f"python3 -m venv .venv; pip install -q {shlex.quote(wanted)}"
    if name == "smolagents":
        names = [one for one in os.environ if one.upper().endswith(FOR_REGISTRIES)]
        passed = shlex.join(f"--env={one}" for one in names if "PROXY" not in one.upper())
        prepare += f"\nPATH=/usr/bin:/bin {serve} --prepare {passed}"
    stage = Stage(folder, {"prepare": prepare, "env": OFF})
    if (prepared := stage.prepare()).returncode != 0:
        print(prepared.stderr[-3000:], file=sys.stderr)
        return ["", "could not be prepared"]
    package = wanted.partition("[")[0].partition("=")[0]
    version = stage.sh(f"pip show {package} | sed -n 's/^Version: //p'").stdout.strip()
    done = stage.sh(f'eval "$({serve} --port 0 &)"; python {folder}/{program}')
    if done.returncode != 0:
        print(done.stdout[-3000:], done.stderr[-3000:], file=sys.stderr)
    return [version, WORKS if done.returncode == 0 else "fails"]
