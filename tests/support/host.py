"""Where things are on this machine, and what it can do."""

import ctypes
import functools
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SANDLOCK_BUILD", ROOT / "build")).resolve()
SANDLOCK = str(Path(os.environ.get("SANDLOCK_BIN", BUILD / "bin/sandlock")).resolve())
SANITIZED = BUILD.name in ("asan", "tsan")
IN_GUEST = "SANDLOCK_TEST_GUEST" in os.environ  # a machine that is thrown away afterwards
IS_ROOT = os.geteuid() == 0
# The system's, which the default grants cover.
PYTHON = "/usr/bin/python3"
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# As they were before a test replaced them.
REAL_HOME = Path(os.environ.get("HOME", "/"))
REAL_PATH = os.environ.get("PATH", SYSTEM_PATH)


def require(probe: object, what: str) -> None:
    """Skips the test unless `probe` is true. CI turns every skip into a failure."""
    if not probe:
        import pytest

        pytest.skip(f"needs {what}")


def tool(name: str) -> str:
    """The path of a program that the test needs; the system's copy if there is one."""
    found = shutil.which(name, path=f"{SYSTEM_PATH}:/usr/local/go/bin:{REAL_PATH}")
    require(found, name)
    return str(found)


def guest(name: str) -> str:
    """The program built from tests/guests/NAME.cpp."""
    path = BUILD / "tests/guests" / name
    assert path.exists(), f"{path} is not built; run ./dev test"
    return str(path)


@functools.cache
def landlock_abi() -> int:
    create_ruleset, version = 444, 1
    return max(0, int(ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), version)))


def unsupervised() -> list[str]:
    """--no-supervisor, and what it needs on this kernel."""
    return ["--no-supervisor", *["--allow-degraded", "signal-scope"] * (landlock_abi() < 6)]


@functools.cache
def has_user_namespaces() -> bool:
    probe = ["unshare", "--user", "--map-root-user", "--mount", "--net", "true"]
    return subprocess.run(probe, capture_output=True).returncode == 0


def private_environment(folder: Path) -> dict[str, str]:
    """Makes a home, a TMPDIR and a runtime folder in `folder`, and gives the variables for them."""
    for name in ("run", "tmp", "home", "xdg"):
        (folder / name).mkdir(mode=0o700)
    return {
        "SANDLOCK_RUNTIME_DIR": f"{folder}/run",
        "TMPDIR": f"{folder}/tmp",
        "HOME": f"{folder}/home",
        "XDG_RUNTIME_DIR": f"{folder}/xdg",
        "XDG_CONFIG_HOME": f"{folder}/home/.config",
        "XDG_CACHE_HOME": f"{folder}/home/.cache",
        "XDG_DATA_HOME": f"{folder}/home/.local/share",
        "XDG_STATE_HOME": f"{folder}/home/.local/state",
        "PATH": f"{Path(SANDLOCK).parent}:{SYSTEM_PATH}",
        "LC_ALL": "C.UTF-8",
        "TERM": "xterm-256color",
    }
