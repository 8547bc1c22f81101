"""The layers of the source tree."""

import graphlib
import json
import re
import shlex
import subprocess
from collections import defaultdict

import pytest

from support import BUILD, ROOT

pytestmark = pytest.mark.once


def test_no_folders_include_each_other():
    layers = [path.name for path in (BUILD / "layers").iterdir()] + ["cli", "e2b"]
    uses = defaultdict(set)
    for source in (path for layer in layers for path in (ROOT / layer).rglob("*.[ch]pp")):
        folder = str(source.parent.relative_to(ROOT))
        uses[folder] |= set(re.findall(r'#include "(.+)/', source.read_text())) - {folder}
    assert "rules" in uses["broker/core"]
    graphlib.TopologicalSorter(uses).prepare()


def test_a_layer_can_include_only_those_that_it_names(work):
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    words = shlex.split(
        next(c["command"] for c in commands if "sandlock_rules.dir" in c["command"])
    )
    paths = [word for word in words if word.startswith("-I")]

    def can_include(header):
        (work / "probe.cpp").write_text(f'#include "{header}"\n')
        command = ["c++", "-std=c++20", "-E", *paths, "probe.cpp"]
        return subprocess.run(command, capture_output=True).returncode == 0

    assert can_include("policy/units.hpp")
    assert (ROOT / "confine/bpf.hpp").exists() and not can_include("confine/bpf.hpp")
