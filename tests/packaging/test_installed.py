"""`cmake --install` and the .deb carry everything, and work outside the checkout."""

import re
import subprocess

import pytest

from support import BUILD, ROOT, SANDLOCK, read_line, tool

pytestmark = pytest.mark.once

CONTENTS = [
    "bin/sandlock",
    "lib*/**/libsandlock.so",
    "lib*/**/cmake/sandlock/sandlockConfig.cmake",
    "share/bash-completion/completions/sandlock",
    "share/fish/vendor_completions.d/sandlock.fish",
    "share/zsh/*/_sandlock",
    *(f"include/sandlock/{path.name}" for path in ROOT.glob("include/sandlock/*")),
    *(f"share/man/man{path.suffix[1]}/{path.name}" for path in ROOT.glob("man/*")),
    *(f"share/sandlock/presets/{path.name}" for path in ROOT.glob("presets/*")),
]


def output(*command):
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)


def install(folder):
    output(tool("cmake"), "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def unpack_deb(folder):
    tool("dpkg-shlibdeps")
    output(tool("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    (package,) = folder.glob("sandlock_*.deb")
    assert "libc6" in output("dpkg-deb", "--field", package, "Depends")
    output("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root/usr"


def test_the_program_is_hardened():
    elf = output(tool("readelf"), "--wide", "--segments", "--dynamic", "--symbols", SANDLOCK)
    assert all(mark in elf for mark in ("GNU_RELRO", "BIND_NOW", " PIE", "__stack_chk_fail"))
    assert re.search(r"GNU_STACK.* RW ", elf)


@pytest.mark.parametrize("make", [install, unpack_deb])
def test_the_installed_copy_does_the_main_job(make, outside, work):
    prefix = make(outside)
    assert [pattern for pattern in CONTENTS if not any(prefix.glob(pattern))] == []
    program = prefix / "bin/sandlock"
    (work / "Makefile").write_text(f"all:\n\techo built > out\n\t! cat {outside}/secret\n")
    output(program, "run", "-w", ".", "-p", "git", "--", tool("make"))
    assert (work / "out").read_text() == "built\n"
    with subprocess.Popen([program, "serve", "--port", "0"], stdout=subprocess.PIPE) as server:
        try:
            assert read_line(server.stdout).startswith("export E2B_API_URL=")
        finally:
            server.terminate()
