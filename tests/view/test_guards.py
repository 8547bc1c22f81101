"""--fs-deny and --fs-protect."""

import os
import shutil
import subprocess

import pytest

from support import PYTHON, tool
from view.helpers import paused, populate, succeeding, texts

FILES = {".env": "secret", ".env.local": "secret", "app/keys/id": "secret", "app/code": "code"}
DENY = ["--fs-deny", ".env*", "--fs-deny", "app/keys"]
PROTECT = ["--fs-protect", ".env*", "--fs-protect", "app/keys"]
GRANTS = [["-w", "."], ["--workdir", "."], ["-w", ".", "--isolate"], ["-w", ".", "--user", "0:0"]]

READS = [
    "cat .env",
    "cat .env.local",
    "cat app/keys/id",
    "ls app/keys",
    "cat /proc/self/cwd/.env",
    "cat /..$PWD/.env",
    "ln -s .env soft && cat soft",
    "ln .env.local hard && cat hard",
]
WRITES = [
    "echo x >> .env",
    "truncate -s 0 .env",
    "chmod 600 .env",
    "touch .env",
    "touch app/keys/new",
    "chmod 700 app/keys",
    "echo x > other && mv -f other .env",
    f"{PYTHON} -c \"import os; os.link('.env', 'linked')\"",
    "rm app/keys/id",
    "rm .env.local",
    f"{PYTHON} -c \"import os; os.rename('.env', 'moved')\"",
    f"{PYTHON} -c \"import os; os.rename('app', 'old'); os.makedirs('app/keys')\"",
]


@pytest.fixture
def sandlock(sandlock, guards_by):
    return sandlock.with_flags("--fs-broker") if guards_by == "broker" else sandlock


@pytest.fixture
def project(work):
    populate(work, FILES)
    return work


def test_every_attempt_succeeds_without_a_guard(sandlock, project):
    assert succeeding(sandlock, READS + WRITES, "-w", ".") == READS + WRITES


@pytest.mark.parametrize("grant", GRANTS, ids=" ".join)
def test_denied_paths_are_neither_read_nor_changed(sandlock, project, grant):
    assert succeeding(sandlock, [*READS, *WRITES, "cat app/code"], *grant, *DENY) == [
        "cat app/code"
    ]
    assert texts(project).items() >= FILES.items()


@pytest.mark.parametrize("grant", GRANTS, ids=" ".join)
def test_protected_paths_are_read_but_not_changed(sandlock, project, grant):
    assert succeeding(sandlock, READS[:-1] + WRITES, *grant, *PROTECT) == READS[:-1]
    assert texts(project).items() >= FILES.items()


@pytest.mark.only_by("mounts")
@pytest.mark.parametrize("guard", [DENY, PROTECT], ids=["deny", "protect"])
def test_they_hold_on_every_host(everywhere, project, guard):
    reads = READS[:-1] if guard is PROTECT else []
    assert succeeding(everywhere, READS[:-1] + WRITES, "-w", ".", *guard) == reads
    assert texts(project).items() >= FILES.items()


def test_a_pinned_parent_is_no_mount_boundary(sandlock, project):
    code = "import os; os.rename('app/code', 'code'); os.link('code', 'app/again')"
    sandlock.run("-w", ".", *DENY, "--", PYTHON, "-c", code).ok()
    assert (project / "app/again").samefile(project / "code")


def test_a_guard_covers_a_link_and_its_target(sandlock, work):
    populate(work, {"shared/env": "secret", "shared/hooks/commit": "hook"})
    (work / ".env").symlink_to("shared/env")
    (work / "hooks").symlink_to("shared/hooks")
    attempts = [
        "cat .env",
        "cat shared/env",
        "touch shared/hooks/new",
        "ln -sfn . hooks",
        "rm .env",
    ]
    guards = ["--fs-deny", ".env", "--fs-protect", "hooks"]
    assert succeeding(sandlock, attempts, "-w", ".", *guards) == []
    assert succeeding(sandlock, attempts, "-w", ".") == attempts


def test_a_guard_beats_a_narrower_grant(sandlock, project):
    attempts = ["cat .env", "touch app/keys/new"]
    grants = ["-r", ".env", "-w", "app/keys"]
    guards = ["--fs-deny", ".env", "--fs-protect", "app"]
    for wider in ([], ["-w", "."]):
        assert succeeding(sandlock, attempts, *wider, *grants, *guards) == []
    assert succeeding(sandlock, attempts, *grants) == attempts


def test_a_guard_holds_under_every_name(sandlock, project):
    attempts = [f"cat {folder}/{name}" for folder in (".", "/one", "/two") for name in FILES]
    mounts = ["--fs-mount", "/one:.", "--fs-mount", "/two:.:ro"]
    guards = ["--fs-deny", ".env*", "--fs-deny", "/one/app/keys"]
    assert succeeding(sandlock, attempts, *mounts, *guards) == attempts[3::4]


def test_git_commits_with_its_hooks_and_config_protected(sandlock, work):
    git = tool("git")
    subprocess.run([git, "init", "-q"], check=True)
    config = (work / ".git/config").read_text()
    script = """set -e; mkdir src; echo 1 > a; git add a; git mv a src
        git -c user.name=n -c user.email=n@example.com commit -qm first
        git config core.fsmonitor planted || echo x > .git/hooks/pre-commit || echo refused"""
    guards = ["--fs-protect", ".git/hooks", "--fs-protect", ".git/config"]
    result = sandlock.sh(script, "-w", ".", *guards, env={"HOME": None, "XDG_CONFIG_HOME": None})
    assert result.ok().stdout == "refused\n"
    assert subprocess.check_output([git, "log", "--format=%s"]) == b"first\n"
    assert (work / ".git/config").read_text() == config


def test_no_placeholder_is_left_after_sigkill(sandlock, project):
    before = sorted(project.rglob("*"))
    run = paused(
        sandlock, "true", "-w", ".", *DENY, "--fs-deny", "absent", "--fs-protect", "no/such"
    )
    assert sorted(project.rglob("*")) == before
    run.kill()
    run.communicate()
    sandlock("list").ok()
    assert sorted(project.rglob("*")) == before and texts(project) == FILES


def test_globs(sandlock, work, guards_by):
    names = ["a.pem", "x/y/.b.pem", "x/one/key", "[id]/page", "i/page", "star*", "starry", "x/key"]
    populate(work, dict.fromkeys(names, "text"))
    patterns = ["**/*.pem", "x/*/key", r"\[id\]/page", r"star\*"]
    flags = [word for pattern in patterns for word in ("--fs-deny", pattern)]
    readable = succeeding(sandlock, [f"cat '{name}'" for name in names], "-w", ".", *flags)
    assert readable == ["cat 'i/page'", "cat 'starry'", "cat 'x/key'"]
    assert ("walk" in sandlock.sh("true", "-w", ".", *flags).stderr) == (guards_by == "mounts")


def test_a_folder_that_cannot_be_listed_does_not_shelter_a_match(sandlock, work):
    populate(work, {"closed/.env": "secret"})
    (work / "closed").chmod(0)
    attempt = ["chmod 700 closed; cat closed/.env"]
    assert succeeding(sandlock, attempt, "-w", ".", "--fs-deny", "**/.env") == []
    assert succeeding(sandlock, attempt, "-w", ".") == attempt


@pytest.mark.only_by("mounts")
def test_what_is_not_covered_is_said_at_start(sandlock, project):
    def warnings(*flags):
        return sandlock.sh("true", "-w", ".", *flags).ok().stderr

    assert warnings(*DENY) == ""
    assert "'absent' does not exist" in warnings("--fs-protect", "absent")
    assert "matches nothing" in warnings("--fs-deny", "*.pem")
    os.link(project / ".env", project / "twin")
    assert "hard links" in warnings(*DENY)
    os.link(project / "app/keys/id", project / "other-twin")
    assert "app/keys/id' has other hard links" in warnings("--fs-protect", "app")


@pytest.mark.parametrize("abi", [2, None])
def test_inside_a_read_grant_no_namespace_is_needed(sandlock, project, abi):
    confined = sandlock.in_container().at_abi(abi)
    attempts = ["cat .env", "cat app/keys/id", "cat app/code", "ls app"]
    assert succeeding(confined, attempts, "-r", ".", *DENY, *PROTECT) == attempts[2:]
    assert succeeding(confined, attempts, "-r", ".") == attempts


def test_a_denial_holds_through_a_linked_default_grant(sandlock):
    attempts = ["/usr/bin/id", "/bin/id"]
    assert succeeding(sandlock.in_container(), attempts, "--fs-deny", "/bin/id") == []
    assert succeeding(sandlock.in_container(), attempts) == attempts


def test_a_guard_over_the_workdir_is_refused(sandlock, project):
    sandlock.sh("true", "--workdir", "app", "--fs-deny", ".").refused("--workdir")
    sandlock.sh("true", "--workdir", "app", "--fs-protect", "app").refused("--workdir")


def test_the_root_of_a_process_outside_is_no_way_around(sandlock, project):
    script = f"cat /proc/{os.getpid()}/root{project}/.env /proc/$PPID/root{project}/.env"
    assert "secret" in subprocess.check_output(script, shell=True, text=True)
    assert sandlock.sh(script, "-w", ".", *DENY).stderr.count("Permission denied") == 2


def test_a_denied_folder_in_a_read_grant_is_not_listed(anywhere, project):
    assert succeeding(anywhere, ["ls app/keys", "ls app"], "-r", ".", *DENY[2:]) == ["ls app"]


def test_a_denial_in_proc_leaves_the_rest(sandlock):
    attempts = ["cat /proc/version", "cat /proc/self/status"]
    assert succeeding(sandlock, attempts, "--fs-deny", "/proc/version") == attempts[1:]


def test_a_denied_program_is_not_granted_as_its_own_file(sandlock, work):
    shutil.copy("/bin/true", work / "program")
    sandlock.run("--", "./program").ok()
    assert sandlock.run("--fs-deny", "program", "--", "./program").returncode == 126


@pytest.mark.parametrize("flags", [["--workdir", "app"], ["-w", "app", "--cwd", "app"]])
@pytest.mark.parametrize("pattern", ["keys", "app/keys"])
def test_a_relative_rule_holds_from_either_folder(sandlock, project, flags, pattern):
    attempts = ["cat keys/id", "cat code"]
    assert succeeding(sandlock, attempts, *flags, "--fs-deny", pattern) == ["cat code"]


@pytest.mark.parametrize("rules", [["outer"], ["outer", "outer/sub/file"]])
def test_a_protected_folder_is_not_written_through_a_mount(sandlock, work, rules):
    populate(work, {"outer/sub/file": "old", "granted/point/hidden": ""})
    flags = ["-w", "granted", "--fs-mount", f"{work}/granted/point:outer/sub"]
    script = f"echo new > {work}/granted/point/file"
    guards = [word for rule in rules for word in ("--fs-protect", work / rule)]
    assert "Read-only" in sandlock.sh(script, *flags, *guards).stderr
    sandlock.sh(script, *flags).ok()
    assert (work / "outer/sub/file").read_text() == "new\n"
