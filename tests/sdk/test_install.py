"""Both libraries install, and run their examples outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import BUILD, REAL_HOME, REAL_PATH, ROOT, tool
from support.host import SYSTEM_PATH

pytestmark = [pytest.mark.once, pytest.mark.timeout(900)]

# ccache hashes these, so they must be as they were for the build. Python adds an LC_CTYPE itself.
BUILD_LOCALE = {name: os.environ.get(name) for name in ("LANG", "LC_ALL", "LC_CTYPE")}
if BUILD_LOCALE["LC_CTYPE"] == "C.UTF-8":
    BUILD_LOCALE["LC_CTYPE"] = None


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


def test_wheel(work):
    source = work / "source"
    listed = run(
        "git", "-c", f"safe.directory={ROOT}", "-C", ROOT, "ls-files", "-co", "--exclude-standard"
    )
    for name in listed.splitlines():
        if not name.startswith("tests/") and (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, source / name)

    # The same relative paths as in the checkout, so that the compiler's cache hits.
    options = ["--config-settings=build-dir=build"]
    if ccache := shutil.which("ccache", path=REAL_PATH):
        options.append(f"--config-settings=cmake.define.CMAKE_CXX_COMPILER_LAUNCHER={ccache}")
    cache = os.environ.get("CCACHE_DIR", str(REAL_HOME / ".cache/ccache"))
    pip = [sys.executable, "-m", "pip", "--no-cache-dir", "--disable-pip-version-check"]
    run(
        *pip,
        *("wheel", "--no-build-isolation", "--no-index", "--no-deps", *options, source),
        CCACHE_BASEDIR=str(source),
        CCACHE_DIR=cache,
        PYTHONCOERCECLOCALE="0",
        **BUILD_LOCALE,
        CXX=os.environ.get("CXX", "c++"),  # CMake's choice, and not the one that built Python
    )
    (wheel,) = work.glob("sandlock-*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {"sandlock/sandlock", "sandlock/py.typed", "sandlock/_native.pyi"} <= set(names)
    assert all(name.startswith("sandlock") for name in names)

    example = shutil.copy(source / "examples/example.py", work)
    shutil.rmtree(source)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    run(*pip, "--python", "env/bin/python", "install", "--no-index", wheel)
    assert run("env/bin/python", example) == (ROOT / "tests/sdk/example.out").read_text()
    assert run("env/bin/sandlock", "run", "--", "echo", "hello") == "hello\n"
