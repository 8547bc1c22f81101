"""The threat model names tests that exist."""

import re

from support import ROOT


def test_every_cited_test_exists():
    cited = re.findall(r"`(\w+)/(\w+): (\w+)`", (ROOT / "docs/threat-model.md").read_text())
    assert len(cited) > 20
    for area, file, name in cited:
        assert f"def test_{name}(" in (ROOT / "tests" / area / f"test_{file}.py").read_text(), name
