"""Installing the .deb, and its AppArmor profile. This changes the machine, so it needs a guest."""

import shutil
import subprocess
from pathlib import Path

from support import ROOT
from support.host import IN_GUEST

PROFILE = Path("/etc/apparmor.d/usr.bin.sandlock")
LABEL = ["cat", "/proc/self/attr/apparmor/current"]


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options).strip()


def check_profile_is_for_sandlock_alone(program, name):
    assert output(program, "run", "--", *LABEL) == f"{name} (unconfined)"
    assert output(program, "learn", "-o", "/dev/null", "--", *LABEL) == "unconfined"
    assert output(*LABEL) == "unconfined"


def test_the_profile_is_loaded_where_apparmor_knows_the_rule(work):
    assert IN_GUEST
    output("dpkg", "--force-depends", "--install", *ROOT.glob("dist/*.deb"))
    assert output("/usr/bin/sandlock", "run", "--", "echo", "hello") == "hello"
    knows_rule = Path("/etc/apparmor.d/abi/4.0").exists()
    assert PROFILE.exists() == knows_rule
    if knows_rule:
        check_profile_is_for_sandlock_alone("/usr/bin/sandlock", "sandlock")
        folder = work / 'odd "name" *{x}'
        folder.mkdir()
        moved = shutil.copy("/usr/bin/sandlock", folder)
        profile = output(moved, "check", "--apparmor-profile")
        output("apparmor_parser", "-r", input=profile + "\n")
        check_profile_is_for_sandlock_alone(moved, profile.split("\nprofile ")[1].split()[0])
    output("dpkg", "--remove", "sandlock")
    assert not PROFILE.exists()
    loaded = Path("/sys/kernel/security/apparmor/profiles").read_text().splitlines()
    assert "sandlock (unconfined)" not in loaded
