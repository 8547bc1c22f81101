"""Guards that the broker keeps: what they cover beyond mounts, and what gains nothing."""

import os
import shutil
import signal

import pytest

from live.helpers import Servant
from support import PYTHON, guest
from support.calls import (
    AT_FDCWD,
    FIRST,
    assert_all,
    bare,
    call,
    command,
    confined,
    listen,
    opened,
    race,
    verdicts,
)
from view.helpers import populate, succeeding, texts

GUARDS = ["--fs-deny", "**/*.key", "--fs-hide", "**/.env", "--fs-protect", "conf/hooks"]
FLAGS = ["--fs-broker", "-w", ".", *GUARDS]


@pytest.fixture(autouse=True)
def namespaces():
    """None are needed."""


def test_inspect_says_what_keeps_the_guards(sandlock):
    def kind(program, *flags):
        return program.inspect(program.start("-w", ".", *flags))["guards"]

    assert kind(sandlock) == "none"
    assert kind(sandlock, "--fs-deny", "/etc/hostname") == "landlock"
    assert kind(sandlock, *GUARDS, "--fs-broker") == "broker"
    assert kind(sandlock.in_container(), *GUARDS) == "broker"


def test_a_policy_without_guards_traps_no_open(anywhere, work):
    populate(work, {"file": "text"})
    servant = Servant(anywhere, "-w", ".")
    servant.process.send_signal(signal.SIGSTOP)
    os.waitpid(servant.process.pid, os.WUNTRACED)
    try:
        assert servant("read", "file") == "text"
    finally:
        servant.process.send_signal(signal.SIGCONT)


def test_openat2_seems_to_be_missing(anywhere):
    probe = {"openat2": call("openat2", AT_FDCWD, ".", [0, 0, 0], 24)}
    assert_all(bare(probe), "ok")
    assert_all(confined(anywhere, probe, *FLAGS), "ENOSYS")


def test_names_that_the_host_makes_or_replaces_later(everywhere, work):
    populate(work, {".env": "first"})
    name = everywhere.start(*FLAGS)
    later = {"new/deep/a.key": "secret", "new/.env": "secret", "conf/hooks/h": "hook", "open": "o"}
    populate(work, later | {"draft": "secret"})
    (work / "draft").rename(work / ".env")
    script = "cat .env new/.env new/deep/a.key conf/hooks/h open; echo x >conf/hooks/h"
    result = everywhere("exec", name, "-e", script)
    assert result.stdout == "hooko"
    assert "Permission denied" in result.stderr and "Read-only" in result.stderr


def test_names_that_the_sandbox_would_make(everywhere, work):
    attempts = [
        "echo x >a.key",
        "echo x >.env",
        "mkfifo b.key",
        "ln -s /dev/null c.key",
        "touch plain && ln plain d.key",
        "touch plain && mv plain e.key",
        "ln -s f.key dangling && echo x >dangling",
        "mkdir -p one/hooks && mv -T one conf",
        "mkdir two && ln -sT two conf",
        "mkdir three && ln -s three via && mv -T via conf",
        "mkdir -p conf/hooks",
    ]
    assert succeeding(everywhere, attempts, *FLAGS) == []
    assert not list(work.glob("*.key")) and not (work / "conf/hooks").exists()
    assert_all(confined(everywhere, {"socket": listen("g.key")}, *FLAGS), "EACCES")
    for attempt in attempts:
        everywhere.sh(f"rm -rf * .env; {attempt}", "--fs-broker", "-w", ".").ok()


def test_no_other_way_to_a_file_gains_anything(everywhere, work):
    populate(work, {"a/b/id.key": "secret", "a/b/open": "open"})

    def probes(name):
        path, handle = f"a/b/{name}", opened(f"a/b/{name}", os.O_PATH)
        held = call("dup3", handle, 100, 0)
        return {
            "reopened": (held, opened("/proc/self/fd/100")),
            "by thread": (held, opened("/proc/thread-self/fd/100")),
            "by /dev/fd": (held, opened("/dev/fd/100")),
            "linked": (held, call("linkat", AT_FDCWD, "/dev/fd/100", AT_FDCWD, "twin", 0x400)),
            "changed": (held, call("fchmodat", AT_FDCWD, "/proc/self/fd/100", 0o644)),
            "from its folder": (opened("a/b", os.O_PATH), call("openat", FIRST, name, 0, 0)),
            "from within": (call("chdir", "a/b"), opened(f"../b/./{name}")),
            "by the root": opened(f"/proc/self/root{work}/{path}"),
            "truncated": call("truncate", path, 4),
            "opened to truncate": opened(path, os.O_WRONLY | os.O_TRUNC),
        }

    assert_all(confined(everywhere, probes("id.key"), *FLAGS), {"EACCES", "EXDEV"})
    assert_all(confined(everywhere, probes("open"), *FLAGS), "ok")
    assert (work / "a/b/id.key").read_text() == "secret"


def test_no_parent_of_a_guarded_file_is_moved(anywhere, work):
    populate(work, {"a/b/.env": "secret", "c/d/plain": "", "e/plain": ""})
    moves = {
        "parent": call("renameat2", AT_FDCWD, "a/b", AT_FDCWD, "a/x", 0),
        "grandparent": call("renameat2", AT_FDCWD, "a", AT_FDCWD, "x", 0),
        "exchanged": call("renameat2", AT_FDCWD, "c", AT_FDCWD, "a", 2),
        "closed first": (
            call("fchmodat", AT_FDCWD, "a/b", 0o300),
            call("renameat2", AT_FDCWD, "a", AT_FDCWD, "x", 0),
        ),
    }
    assert_all(confined(anywhere, moves, *FLAGS), "EBUSY")
    anywhere.sh("mv c/d e/ && mv e f", *FLAGS).ok()


def test_a_granted_folder_that_the_host_moves_takes_no_secret_along(sandlock, work):
    populate(work, {"app/id": "secret"})
    name = sandlock.start("--fs-broker", "-w", "app", "--fs-deny", "app/id")
    (work / "app").rename(work / "moved")
    assert sandlock("exec", name, "--", "cat", work / "moved/id").stdout == ""


def test_a_hard_link_that_was_there_is_covered(anywhere, work):
    populate(work, {"id.key": "secret"})
    os.link(work / "id.key", work / "twin")
    assert succeeding(anywhere, ["cat twin"], *FLAGS) == []
    assert succeeding(anywhere, ["cat twin"], "--fs-broker", "-w", ".") == ["cat twin"]


@pytest.mark.parametrize("guard", ["--fs-deny", "--fs-hide", "--fs-protect"])
def test_a_hard_link_into_a_guarded_folder_is_covered(anywhere, work, guard):
    populate(work, {"keys/sub/id": "secret"})
    os.link(work / "keys/sub/id", work / "twin")
    attempts = ["echo x >>twin", *["grep secret twin"] * (guard != "--fs-protect")]
    flags = ["--fs-broker", "-w", "."]
    assert succeeding(anywhere, attempts, *flags, guard, "keys") == []
    assert succeeding(anywhere, attempts, *flags) == attempts


def test_a_guarded_sandbox_dumps_no_core(anywhere):
    script = "ulimit -H -c; ulimit -c 1 2>/dev/null || echo fixed"
    assert anywhere.sh(script, *FLAGS).ok().stdout == "0\nfixed\n"


def test_a_hidden_file_is_empty_to_stat_too(anywhere, work):
    populate(work, {".env": "secret", "sub/.env/inner": "secret"})
    script = "stat -c %s .env; cp .env copy; ls -A sub/.env; test -e sub/.env/inner || echo absent"
    assert anywhere.sh(script, *FLAGS).ok().stdout == "0\nabsent\n"
    assert (work / "copy").read_text() == ""


def test_a_denied_program_is_not_run(everywhere, work):
    shutil.copy("/bin/true", work / "run.key")
    populate(work, {"script": f"#!{work}/run.key\n"})
    (work / "script").chmod(0o755)
    by_descriptor = "import os; os.execve(os.open('run.key', os.O_PATH), ['x'], {})"
    attempts = ["./run.key", "./script", f'{PYTHON} -c "{by_descriptor}"']
    assert succeeding(everywhere, attempts, *FLAGS) == []
    assert succeeding(everywhere, attempts, *FLAGS, "--fs-except", "run.key") == attempts
    for program in attempts[:2]:
        assert everywhere.run(*FLAGS, "--", program).returncode == 126


@pytest.mark.parametrize("mode", ["read-path", "read-link", "read-fd", "exec-path", "exec-link"])
def test_a_racing_thread_gains_nothing(anywhere, work, mode):
    populate(work, {"ok.bin": "open", "id.key": "secret"})
    if mode.startswith("exec"):
        for name, program in (("ok.bin", "/bin/true"), ("id.key", "/bin/false")):
            shutil.copy(program, work / name)
    race(anywhere, mode, "ok.bin", "id.key", *FLAGS)
    (work / "next").unlink(missing_ok=True)
    unguarded = anywhere.run("-w", ".", "--", guest("race"), mode, "ok.bin", "id.key")
    assert unguarded.returncode == 1


def test_the_grants_stay_the_outer_wall(everywhere, outside, work):
    (work / "out").symlink_to(outside)
    attempts = ["cat out/secret", "ls out/", "touch out/new", "mv out/secret ."]
    assert succeeding(everywhere, attempts, *FLAGS) == []
    assert texts(outside) == {"secret": "secret\n"}
    assert succeeding(everywhere, attempts, *FLAGS, "-w", outside) == attempts


def test_the_supervisors_own_files_are_out_of_reach(anywhere):
    name = anywhere.start(*FLAGS, "-w", "/proc")
    supervisor = anywhere.inspect(name)["supervisor_pid"]
    threads = os.listdir(f"/proc/{supervisor}/task")
    folders = [f"/proc/{pid}" for pid in (*threads, os.getpid())]
    folders += [f"/proc/{supervisor}/task/{pid}" for pid in threads]
    names = ["environ", "mem", "maps", "fd/0", "cwd", "root/etc/passwd"]
    script = "".join(
        f"true <{folder}/{name} && echo {name}\n" for folder in folders for name in names
    )
    assert anywhere("exec", name, "--", "bash", "-c", script).stdout == ""
    own = anywhere(
        "exec", name, "--", "bash", "-c", script.replace(folders[0] + "/", "/proc/self/")
    )
    assert set(own.stdout.split()) == set(names)
    anywhere("exec", name, "--", "cat", f"/proc/{supervisor}/stat").ok()


def test_the_workload_cannot_rely_on_landlock_rules_that_the_broker_would_pass(sandlock):
    probe = {"ruleset": call("landlock_create_ruleset", 0, 0, 1)}
    assert_all(confined(sandlock, probe, *FLAGS), "EOPNOTSUPP")
    assert_all(confined(sandlock, probe), "ok")


def test_explain_names_the_guard(anywhere, work, outside):
    populate(work, {"id.key": "", ".env": ""})
    script = f"cat id.key .env {outside}/secret; mkdir -p conf/hooks"
    denials = anywhere.sh(script, *FLAGS, "--explain").status["denials"]
    assert {
        os.path.basename(one["target"]): one.get("guard") or one["allow"] for one in denials
    } == {
        "id.key": "--fs-deny",
        ".env": "--fs-hide",
        "hooks": "--fs-protect",
        "secret": ["-r", str(outside / "secret")],
    }


def test_a_link_that_appears_later_is_guarded_for_every_call(sandlock, work):
    populate(work, {"data": "text"})
    name = sandlock.start(*FLAGS)
    (work / "later.key").symlink_to("data")
    for path, verdict in (("later.key", "EACCES"), ("data", "ok")):
        probes = {
            "open": opened(path),
            "truncate": call("truncate", path, 4),
            "chmod": call("fchmodat", AT_FDCWD, path, 0o600),
        }
        assert_all(verdicts(probes, sandlock("exec", name, "--", *command(probes)).stdout), verdict)
