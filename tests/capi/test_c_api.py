"""The C API: what it does, that its binary interface holds, and its examples once installed."""

import os
import re
import shutil
import subprocess

import pytest

from support import BUILD, ROOT, tool

HEADER = ROOT / "include/sandlock/sandlock.h"
RELEASED = ROOT / "tests/released/c_api_1.h"
LIBRARY = BUILD / "capi/libsandlock_c.so.1"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def functions_in(path):
    return set(re.findall(r"\b(sandlock_\w+)\(", path.read_text()))


@pytest.fixture
def probe(outside):
    source, linking = ROOT / "tests/capi/probe.c", [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]
    output(tool("cc"), *STRICT, f"-I{RELEASED.parent}", source, *linking, "-o", outside / "probe")
    return outside / "probe"


@pytest.mark.parametrize(
    "scene", ["captures", "confines", "refuses", "streams", "terminal", "lasts"]
)
def test_a_program_built_against_version_1(probe, scene, work):
    (work / "writes.toml").write_text('[filesystem]\nwrite = ["."]\n')
    assert output(probe, scene) == ""


def test_that_program_uses_every_function():
    assert functions_in(RELEASED) <= functions_in(ROOT / "tests/capi/probe.c")


def test_every_option_has_a_name(probe, sandlock):
    version, *names = output(probe, "names").split()
    assert sandlock("--version").stdout == f"sandlock {version}\n"
    assert set(names) == set(sandlock.inspect(sandlock.start())["policy"])


def agrees_with_the_release(header):
    """In one unit, a changed type or constant is a conflict."""
    unit = f'{header}\n#include "{RELEASED}"\n'
    command = [tool("cc"), "-std=c11", "-Werror", "-fsyntax-only", "-x", "c", "-"]
    return subprocess.run(command, input=unit, text=True, capture_output=True).returncode == 0


@pytest.mark.once
def test_the_header_keeps_what_was_released():
    header = HEADER.read_text()
    assert functions_in(RELEASED) <= functions_in(HEADER)
    assert agrees_with_the_release(header)
    assert not agrees_with_the_release(header.replace("int64_t grace_ms", "int grace_ms"))
    assert not agrees_with_the_release(header.replace("ERROR_POLICY 1", "ERROR_POLICY 3"))


@pytest.mark.once
def test_the_library_exports_the_header_and_nothing_else():
    symbols = output(tool("nm"), "--dynamic", "--defined-only", LIBRARY)
    versions = dict(re.findall(r" [^A] (\w+)@*(\w*)$", symbols, re.MULTILINE))
    assert set(versions) == functions_in(HEADER)
    assert {name for name in versions if versions[name] == "SANDLOCK_1"} == functions_in(RELEASED)
    assert "soname: [libsandlock_c.so.1]" in output(tool("readelf"), "--dynamic", LIBRARY)


@pytest.fixture
def installed(outside):
    """The environment of a user of an installed tree, which has been moved since."""
    output(tool("cmake"), "--install", BUILD, "--prefix", outside / "first")
    (found,) = (outside / "first").rename(outside / "moved").glob("**/pkgconfig")
    places = {"PKG_CONFIG_PATH": str(found), "LD_LIBRARY_PATH": str(found.parent)}
    return os.environ | places | {"PATH": "/usr/bin:/bin"}


@pytest.mark.once
def test_the_c_example(installed, work):
    shutil.copy(ROOT / "examples/c/example.c", work)
    flags = output(tool("pkg-config"), "--cflags", "--libs", "sandlock", env=installed).split()
    output(tool("cc"), *STRICT, "example.c", *flags)
    assert output("./a.out", env=installed) == "captured: HELLO\nended by: timeout\n"


@pytest.mark.once
def test_the_go_example(installed, work):
    shutil.copytree(ROOT / "examples/go", work, dirs_exist_ok=True)
    offline = {"GOTOOLCHAIN": "local", "GOPROXY": "off", "GOCACHE": str(BUILD / "tests/go-cache")}
    output(tool("go"), "build", "-o", "example", env=installed | offline)
    assert output("./example", env=installed).splitlines() == [
        "captured: hello from Go",
        "ended by: killed",
        "refused: there is no option 'fs_writeable'; did you mean 'fs_writable'?",
    ]
