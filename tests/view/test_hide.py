"""--fs-hide, and --fs-except beside each guard."""

import pytest

from profiles.helpers import put
from support import has_user_namespaces, require

CHANGES = [
    "echo x >key",
    "rm key",
    "mv key moved",
    "ln key linked",
    "chmod 600 key",
    "touch keys/new",
    "rmdir keys",
    "echo x >other; mv other key",
]


@pytest.fixture
def sandlock(sandlock, guards_by):
    return sandlock.with_flags("--fs-broker") if guards_by == "broker" else sandlock


@pytest.fixture(autouse=True)
def files(work):
    require(has_user_namespaces(), "user namespaces")
    for name in ("key", "keys/private", "keys/deep/public", "keys/deep/private"):
        put(work / name, f"{name}\n")


def test_a_hidden_path_is_present_readable_and_empty(sandlock):
    script = "test -f key -a -r key -a -d keys && cat key && ls -A keys"
    assert sandlock.sh(script, "-w", ".", "--fs-hide", "key*").ok().stdout == ""
    assert sandlock.sh(script, "-r", ".", "--fs-hide", "key*").ok().stdout == ""
    assert sandlock.sh("cat key", "-r", "key", "--fs-hide", "key").ok().stdout == ""
    assert sandlock.sh(script, "-w", ".").ok().stdout == "key\ndeep\nprivate\n"


@pytest.mark.parametrize("change", CHANGES)
def test_a_hidden_path_cannot_be_changed(sandlock, work, change):
    assert sandlock.sh(change, "-w", ".", "--fs-hide", "key*").returncode != 0
    assert (work / "key").read_text() == "key\n"
    sandlock.sh(change.replace("rmdir", "rm -r"), "-w", ".").ok()


def test_deny_wins_over_hide_and_hide_grants_nothing(sandlock, outside):
    flags = ["-w", ".", "--fs-hide", "key", "--fs-deny", "key"]
    assert "Permission denied" in sandlock.sh("cat key", *flags).stderr
    secret = outside / "secret"
    assert sandlock.sh(f"cat {secret}", "--fs-hide", secret).returncode == 1


@pytest.mark.parametrize("guard", ["--fs-hide", "--fs-deny", "--fs-protect"])
@pytest.mark.parametrize("more", [[], ["--isolate"], ["--workdir", "."]], ids=str)
def test_an_exception_lifts_each_guard(sandlock, work, guard, more):
    flags = ["-w", ".", guard, "key*", "--fs-except", "key", "--fs-except", "keys/*/public", *more]
    script = "cat key keys/deep/public && echo x >>key && echo x >>keys/deep/public"
    assert sandlock.sh(script, *flags).ok().stdout == "key\nkeys/deep/public\n"
    assert (work / "key").read_text() == "key\nx\n"
    assert (work / "keys/deep/public").read_text() == "keys/deep/public\nx\n"
    for name in ("keys/private", "keys/deep/private", "keys/new"):
        assert sandlock.sh(f"echo x >>{name}", *flags).returncode != 0
    shown = sandlock.sh("cat keys/private keys/deep/private", *flags).stdout
    assert ("private" in shown) == (guard == "--fs-protect")


def test_an_exception_in_a_denied_grant_stays_read_only(sandlock):
    flags = ["-r", "keys", "--fs-deny", "keys", "--fs-except", "keys/deep/public"]
    result = sandlock.sh("cat keys/private keys/deep/public; echo x >keys/deep/public", *flags)
    assert (result.returncode, result.stdout) == (2, "keys/deep/public\n")


def test_a_planted_link_does_not_carry_an_exception(sandlock, work):
    (work / "sample").symlink_to("key")
    (work / "samples").symlink_to("keys")
    flags = [
        "-w",
        ".",
        "--fs-hide",
        "key*",
        "--fs-except",
        "sample*",
        "--fs-except",
        "samples/deep",
    ]
    assert sandlock.sh("cat key sample samples/deep/private", *flags).stdout == ""


def test_a_stand_in_goes_over_a_hidden_file(sandlock, work):
    put(work / "key.fake", "fake\n")
    flags = ["-w", ".", "--fs-hide", "key*", "--fs-mount", f"{work}/key:key.fake:ro"]
    assert sandlock.sh("cat key; ls keys", *flags).ok().stdout == "fake\n"
    assert (work / "key").read_text() == "key\n"
