"""Changes to a repository's config, and the copy of the user's."""

import random
import subprocess
from pathlib import Path

import pytest

from profiles.helpers import put
from project.helpers import IDENTITY, git

ORIGIN = "https://example.com/origin.git"


@pytest.mark.parametrize(
    "change",
    [
        "remote add x https://example.com/x.git",
        "remote add x git@example.com:me/x.git",
        "remote add x ssh://git@example.com:22/x",
        "checkout -qb s origin/main",
        "branch -u origin/main",
        "config user.name Other",
        "config pull.rebase true",
    ],
)
def test_everyday_changes_go_through(everywhere_with_namespaces, work, outside, change):
    git("remote", "add", "origin", ORIGIN)
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    subprocess.run(["cp", "-a", work, outside / "bare"], check=True)
    git(*change.split(), cwd=outside / "bare")
    result = everywhere_with_namespaces.sh(f"git {change} && ! echo >>.git/config", "-p", "project")
    assert "sandlock" not in result.ok().stderr
    assert (work / ".git/config").read_text() == (outside / "bare/.git/config").read_text()
    assert not (work / ".git/config.lock").exists()


@pytest.fixture
def everywhere_with_namespaces(sandlock, abi):
    return sandlock.at_abi(abi)


def test_a_new_remote_can_be_changed_and_removed(inside, work):
    before = (work / ".git/config").read_text()
    script = "git remote add x a:b && git remote set-url x c:d && git remote rename x y"
    inside(script + " && git remote remove y").ok()
    assert (work / ".git/config").read_text() == before


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ("config core.fsmonitor ./x", "core.fsmonitor"),
        ("config core.hooksPath .", "core.hookspath"),
        ("config include.path ../x", "include.path"),
        ("config core.worktree /", "core.worktree"),
        ("config some.future thing", "some.future"),
        ("config --unset receive.denyDeletes", "receive.denydeletes"),
        ("config remote.origin.uploadpack x", "remote.origin.uploadpack"),
        ("config branch.main.remote ./planted", "branch.main.remote"),
        ("config branch.main.remote planted", "branch.main.remote"),
        ("config branch.main.remote a:b", "branch.main.remote"),
        ("config http.https://me:token@example.com.proxy x", "http.*.proxy"),
        ("remote add x 'ext::sh -c x'", "remote.x.url"),
        ("remote add x helper::a", "remote.x.url"),
        ("remote add x ./planted", "remote.x.url"),
        ("remote add x ./a:b", "remote.x.url"),
        ("remote add x file:///planted", "remote.x.url"),
        ("remote add x ssh://-oProxyCommand=x/y", "remote.x.url"),
        ("remote set-url origin https://example.net/x", "remote.origin.url"),
        ("remote remove origin", "remote.origin.url"),
    ],
)
def test_any_other_change_is_refused_and_named(inside, work, change, key):
    git("remote", "add", "origin", ORIGIN)
    git("config", "receive.denyDeletes", "true")
    before = (work / ".git/config").read_text()
    result = inside(f"git {change}")
    assert result.returncode != 0 and f"refused to change '{key}'" in result.stderr
    assert "token" not in result.stderr.split("sandlock:")[-1]
    assert (work / ".git/config").read_text() == before
    inside(f"git {change}", "--fs-except", ".git/config").ok()


def test_an_explicit_guard_lets_nothing_through(inside):
    assert inside("git config user.name x", "--fs-protect", ".git/config").returncode != 0


def test_a_config_cannot_fill_the_supervisors_memory(sandlock, work):
    put(work / "huge", f'[branch "{"x" * 500_000}"]\n' + "merge\n" * 500_000)
    name = sandlock.start("-p", "project")
    script = "cp huge .git/config.lock; mv .git/config.lock .git/config"
    assert sandlock("exec", name, "-e", script).returncode == 1
    status = Path(f"/proc/{sandlock.listed()[name]['supervisor_pid']}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 200_000


def test_no_odd_text_gets_a_key_past_the_broker(inside, work):
    """Whatever is let through, git itself must read as harmless."""
    pieces = ["[user]", "[core]", '[branch "', '"]', "[branch.", "]", "name", "pager", "merge", "x"]
    pieces += [
        "=",
        "=",
        " ",
        "\t",
        "\n",
        "\n",
        "\r",
        "\r\n",
        "\\",
        "\\\n",
        '"',
        "#",
        ";",
        "\0",
        "\v",
    ]
    pieces += ["\ufeff", "\n[core]\npager=x\n", "\n[user]\nname=x", '\n[branch "b"]\nmerge=']
    chance = random.Random(1)
    first = (work / ".git/config").read_text()
    for number in range(1500):
        tail = "".join(chance.choices(pieces, k=chance.randint(1, 7)))
        put(work / f"tried/{number}", f"{first}[user]\nname={tail}".encode())
    (work / "passed").mkdir()
    put(
        work / "try.py",
        "import os, shutil\n"
        "for name in os.listdir('tried'):\n"
        "    shutil.copyfile('tried/' + name, '.git/config.lock')\n"
        "    try: os.rename('.git/config.lock', '.git/config')\n"
        "    except OSError: continue\n"
        "    shutil.copyfile('.git/config', 'passed/' + name)\n",
    )
    inside("python3 try.py").ok()
    passed = list((work / "passed").iterdir())
    assert 200 < len(passed) < 1400
    put(work / "all", "".join(f"[include]\npath={path}\n" for path in passed))
    put(work / ".git/config", first)
    keys = set(git("config", "-f", "all", "--includes", "--list", "--name-only", "-z").split("\0"))
    known = {
        "",
        "include.path",
        "user.name",
        *git("config", "--local", "--list", "--name-only").split(),
    }
    assert all(key.startswith("branch.") and key.endswith(".merge") for key in keys - known)


def test_the_users_config_arrives_without_its_credentials(inside, work, home):
    put(
        home / ".gitconfig",
        f"""{IDENTITY}[core]\naskPass = /usr/bin/true\nexcludesFile = ~/dot/ignore
        [alias]\nsay = "!echo \\"a  b\\" # c"
        [url "https://me:s3cret@example.com/"]\ninsteadOf = https://example.com/
        [url "ssh://git@example.org/"]\ninsteadOf = org:
        [http]\nextraHeader = Authorization: Basic s3cret
        [github]\ntoken = s3cret\n[sendemail]\nsmtpPass = s3cret\n# s3cret
        [credential]\nhelper = "!f() {{ echo password=s3cret; }}; f"
        [commit]\ngpgSign = true
        [include]\npath = dot/more
        [includeIf "gitdir:{work}/"]\npath = dot/here
        [includeIf "gitdir:/elsewhere/"]\npath = dot/there
        [includeIf "onbranch:main"]\npath = dot/branch\n""",
    )
    put(home / ".config/git/config", "[one]\nxdg = 1\n")
    put(home / "dot/more", "[one]\nmore = 1\nsecret = s3cret\n")
    for name in ("here", "there", "branch"):
        put(home / "dot" / name, f"[one]\n{name} = 1\n")
    put(home / "dot/ignore", "junk\n")
    script = """set -e; touch junk; git status --short; git commit -q --allow-empty -m x; git say
        git config --get-regexp '^one|askpass|insteadof'; ! grep -r s3cret ~/.gitconfig ~/dot"""
    assert inside(script).ok().stdout.splitlines() == [
        "a  b",
        "one.xdg 1",
        "core.askpass /usr/bin/true",
        "url.ssh://git@example.org/.insteadof org:",
        "one.more 1",
        "one.here 1",
        "one.branch 1",
    ]
    assert inside("git config github.token", "-r", home / ".gitconfig").stdout == "s3cret\n"
    assert inside("git config github.token").stdout == ""


def test_the_copy_can_be_changed_and_follows_the_hosts(inside, home, outside):
    (home / ".gitconfig").rename(outside / "gitconfig")
    (home / ".gitconfig").symlink_to(outside / "gitconfig")
    inside("git config --global one.two 3").ok()
    assert inside("git config one.two").stdout == "3\n"
    assert (home / ".gitconfig").read_text() == IDENTITY
    inside(f"ln -sf {outside}/secret ~/.gitconfig").ok()
    git("config", "--global", "user.name", "New")
    assert inside("git config user.name").stdout == "New\n"
    assert (outside / "secret").read_text() == "secret\n"


def test_the_git_preset_alone_reads_includes_and_is_not_put_off_by_askpass(sandlock, home):
    put(home / ".gitconfig", "[core]\naskPass = /usr/bin/true\n[include]\npath = more\n")
    put(home / "more", IDENTITY)
    assert sandlock.sh("git config user.name", "-w", ".", "-p", "git").ok().stdout == "Tester\n"


@pytest.mark.parametrize("guard", ["--fs-deny", "--fs-hide"])
def test_a_guarded_file_of_the_global_config_is_not_copied(inside, home, guard):
    put(home / ".gitconfig", "[alias]\nfirst = status\n[include]\npath = more\n")
    put(home / "more", "[alias]\nsecond = status\n")

    def aliases(*flags):
        return inside("git config --name-only --get-regexp alias", *flags).stdout.split()

    assert aliases() == ["alias.first", "alias.second"]
    assert aliases(guard, home / "more") == ["alias.first"]
    assert "alias.first" not in aliases(guard, home / ".gitconfig")
