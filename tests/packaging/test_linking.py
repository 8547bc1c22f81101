"""How the programs are linked."""

import re
import subprocess

import pytest

from support import BUILD, ROOT, tool

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    "name", ["sandlock", "sandlock-serve", "sandlock-files", "sandlock-proxy", "sandlock-image"]
)
def test_a_program_is_hardened_and_needs_nothing_of_the_host(name):
    command = [tool("readelf"), "--wide", "--segments", "--dynamic", "--symbols"]
    elf = subprocess.check_output([*command, BUILD / "bin" / name], text=True)
    assert all(mark in elf for mark in ("GNU_RELRO", "BIND_NOW", " PIE", "__stack_chk_fail"))
    assert re.search(r"GNU_STACK.* RW ", elf)
    assert "(NEEDED)" not in elf
    assert "__nss_database" not in elf, "NSS would load the host's libraries"


def test_a_library_that_is_shared_only_makes_the_link_dynamic(work):
    shared = subprocess.check_output([tool("c++"), "-print-file-name=libvterm.so"], text=True)
    for folder, options in [("static", []), ("dynamic", [f"-DVTERM_LIBRARY={shared.strip()}"])]:
        command = [tool("cmake"), "-G", "Ninja", "-S", ROOT, "-B", work / folder, *options]
        said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert ("linking dynamically" in said and "libvterm" in said) == bool(options)
        assert ("-static-pie" in (work / folder / "build.ninja").read_text()) != bool(options)
