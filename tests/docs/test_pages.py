"""The docs agree with each other, and with the tree."""

import os
import re
import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.once

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                path,
                anchor,
            )


def test_the_index_has_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs/README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")} - {"README.md"}


def test_the_layout_is_the_real_one():
    layout = (ROOT / "docs/architecture.md").read_text().split("## Layout")[1]
    described = re.findall(r"^\| `(\w+)/` \|", layout, re.M)
    built = {path.parent.name for path in ROOT.glob("*/CMakeLists.txt")} - {"packaging", "tests"}
    assert set(described) == built
    for at, folder in enumerate(described):
        rules = (ROOT / folder / "CMakeLists.txt").read_text()
        named = re.findall(r"(?:USES|sandlock_uses\(\S+) ([a-z0-9\s]+)", rules)
        assert set(" ".join(named).split()) <= set(described[: at + 1]), folder


@pytest.mark.unsanitized
def test_the_picture_is_of_a_real_session():
    variables = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    drawn = subprocess.check_output(
        [sys.executable, ROOT / "scripts/draw_session.py"], env=variables
    )
    assert drawn == (ROOT / "docs/session.svg").read_bytes()
