import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

from support import PATIENCE, alive, wait_for_file

# Leaves a daemon that ignores SIGTERM, names both processes in the file `pids`, and stays.
TREE = [
    "sh",
    "-c",
    "trap '' TERM; d=$(setsid sleep 600 >/dev/null 2>&1 & echo $!); echo begun;"
    "echo $$ $d >pids.new; mv pids.new pids; exec sleep 600",
]


def sh(script):
    return ["sh", "-c", script]


def tree_pids():
    return [int(pid) for pid in wait_for_file(Path("pids").absolute()).split()]


def gone(pids):
    return not any(map(alive, pids))


def open_fds():
    return len(os.listdir("/proc/self/fd"))


def host_argv(script):
    prelude = f"import os, signal, sys\nfrom sandlock import *\nTREE = {TREE!r}\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(script)]


def in_host(script, **options):
    """Runs a script in a Python of its own, and gives what it printed."""
    done = subprocess.run(
        host_argv(script), capture_output=True, text=True, timeout=4 * PATIENCE, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def read_until(terminal, pattern):
    seen = b""
    deadline = time.monotonic() + PATIENCE
    while not re.search(pattern, seen):
        assert time.monotonic() < deadline and not terminal.eof, seen
        seen += terminal.read(1)
    return seen
