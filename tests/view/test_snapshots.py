"""Snapshots, and the workspaces that stand on them."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import PYTHON, children, process_stat, wait_for, wait_running
from support.control import Control
from view.helpers import keep, killed_at, populate, snapshot, states, stored, texts

MUTATE = Path(__file__).with_name("mutate.py")


def record(sandlock, name, script, *flags):
    """A snapshot of a run's files."""
    sandlock.sh(script, "--on-exit", "keep", "--name", "step", *flags).ok()
    sandlock("snapshot", "step", name).ok()
    sandlock("discard", "step").ok()


@pytest.fixture
def base(sandlock, work):
    populate(work, {"a": "1\n", "b": "2\n", "src/c": "3\n"})
    record(sandlock, "base", "echo base >> a; rm b; mkdir made; echo 4 > made/d", "--workdir", ".")


def test_three_tries_from_one_point(sandlock, work, base):
    for name in "xyz":
        sandlock.start("--from", "base", "--name", name, "--on-exit", "keep")
        sandlock("exec", name, "-e", f"echo {name} >> a; echo {name} >> made/d").ok()
    for name in "xyz":
        assert sandlock("exec", name, "--", "cat", "a").stdout == f"1\nbase\n{name}\n"
    sandlock("kill", *"xyz").ok()
    assert sandlock("diff", "y").ok().stdout == "M  a\nD  b\nA  made\nA  made/d\n"
    sandlock("commit", "y").ok()
    assert texts(work) == {"a": "1\nbase\ny\n", "src/c": "3\n", "made/d": "4\ny\n"}
    sandlock("commit", "x").refused("conflict", "'a'")


def test_the_project_changes_only_if_it_is_named(sandlock, work, base):
    before = texts(work)
    assert sandlock.sh("cat made/d", "--from", "base").ok().stdout == "4\n"
    assert texts(work) == before and stored() == ["base"]
    assert "set aside" in sandlock.sh("echo work > f", "--from", "base").ok().stderr
    assert texts(work) == before
    sandlock.sh("true", "--from", "base", "--workdir", ".").ok()
    assert texts(work) == {"a": "1\nbase\n", "src/c": "3\n", "made/d": "4\n"}


def test_a_snapshot_never_changes(sandlock, work):
    name = sandlock.start("--workdir", ".", "--on-exit", "commit")
    sandlock("exec", name, "-e", "echo first > f").ok()
    sandlock("snapshot", name, "s").ok()
    sandlock("exec", name, "-e", "echo second >> f; rm f").ok()
    sandlock("kill", name).ok()
    sandlock.sh("true", "--from", "s", "--on-exit", "commit").ok()
    with open("f", "a") as file:
        file.write("third\n")
    assert sandlock.sh("cat f", "--from", "s").ok().stdout == "first\n"


@pytest.mark.parametrize("seed", range(8))
def test_a_chain_gives_the_tree_of_bare_runs(sandlock, work, seed):
    # Modes are opened up between the steps, and hard links do not last from layer to layer.
    def step(number):
        return (
            f"chmod -R u+rwX .; {PYTHON} -IS {MUTATE} 'step {seed} {number}' 25 run; chmod 755 $PWD"
        )

    for name in ("bare", "project"):
        (work / name).mkdir()
        subprocess.run([PYTHON, "-IS", MUTATE, f"tree {seed}", "60"], cwd=work / name, check=True)
    origin = ["--workdir", "project"]
    for number in range(4):
        subprocess.run(step(number), shell=True, cwd=work / "bare", check=True)
        record(sandlock, f"s{number}", step(number), *origin, "-r", MUTATE)
        origin = ["--from", f"s{number}"]
    sandlock.sh("true", *origin, "--on-exit", "commit").ok()
    assert snapshot(work / "project") == snapshot(work / "bare")


@pytest.mark.unsanitized  # too slow there
def test_a_chain_of_a_hundred(sandlock, work):
    origin = ["--workdir", "."]
    for number in range(100):
        script = f"mkdir -p in/most; echo {number} >> log; touch in/most/{number}"
        record(sandlock, f"s{number}", f"{script}; rm -f in/most/{number - 2}", *origin)
        origin = ["--from", f"s{number}"]
    assert sandlock("diff", "s99").stdout.split()[1::2] == [
        *("in", "in/most", "in/most/98", "in/most/99", "log")
    ]
    sandlock.sh("mv in out", *origin, "--on-exit", "commit").ok()
    log = "".join(f"{number}\n" for number in range(100))
    assert texts(work) == {"out/most/98": "", "out/most/99": "", "log": log}
    sandlock("prune", *stored()).ok()
    assert stored() == []


def test_conflicts_cover_the_whole_chain(sandlock, work, base):
    populate(work, {"a": "theirs\n", "b": "theirs\n", "src/c": "theirs\n"})
    # This sandbox saw the new src/c, but not the new a or b.
    keep(sandlock, work, "echo ours >> src/c; echo ours >> a", "--from", "base")
    sandlock("commit", "draft").refused("sandbox: 'a', 'b';")
    sandlock("commit", "--force", "draft").ok()
    assert texts(work) == {"a": "1\nbase\nours\n", "src/c": "theirs\nours\n", "made/d": "4\n"}


def test_it_is_of_one_instant(sandlock):
    # The first file is never behind the last, and never more than one ahead.
    writer = """if True:
        import itertools, os
        files = [os.open(f"{n:03}", os.O_WRONLY | os.O_CREAT) for n in range(200)]
        for turn in itertools.count():
            for file in files:
                os.pwrite(file, b"%9d\\n" % turn, 0)"""
    name = sandlock.start("--workdir", ".", "--on-error", "abort", "--", PYTHON, "-c", writer)
    wait_for(lambda: sandlock("exec", name, "--", "test", "-s", "199").returncode == 0)
    firsts = set()
    for number in range(5):
        sandlock("snapshot", name, f"s{number}").ok()
        turns = list(map(int, sandlock.sh("cat *", "--from", f"s{number}").ok().stdout.split()))
        assert turns == sorted(turns, reverse=True) and turns[0] - turns[-1] <= 1
        firsts.add(turns[0])
    assert len(firsts) == 5


def test_a_command_waits_for_a_snapshot_and_resume_ends_a_stuck_one(sandlock):
    name = sandlock.start("--workdir", ".")
    with Control(name) as holder:
        assert holder.request("hold")["type"] == "held"
        command = sandlock.popen("exec", name, "--", "true")
        assert sandlock.listed()[name]["state"] == "paused"
        sandlock("resume", name).ok()
        assert command.wait() == 0
        assert "try again" in holder.request("let_go")["message"]


def test_nothing_is_removed_from_under_anything(sandlock, base):
    record(sandlock, "second", "touch e", "--from", "base")
    live = sandlock.start("--from", "second")
    sandlock("discard", "second").refused("needed by", live)
    sandlock("discard", "--force", "base").refused("needed by", "second")
    sandlock("prune", "base").refused("needed by")
    assert "snapshot" in sandlock("prune").ok().stdout
    listed = {entry["name"]: entry for entry in sandlock("list", "-a", "--json").json()}
    assert (listed["second"]["state"], listed["second"]["from"]) == ("snapshot", "base")
    sandlock("kill", live).ok()
    sandlock("discard", "second").ok()
    sandlock("discard", "base").ok()
    assert stored() == []


def test_a_snapshot_wakes_nothing_that_was_slow_to_stop_for_a_pause(sandlock):
    # A parent takes no SIGSTOP until its vfork is over, and this child waits for a FIFO.
    program = """import os, time
os.mkfifo("fifo")
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "fifo", 0, 0)])
time.sleep(600)"""
    sandlock.start("--workdir", ".", "--name", "w", "--on-error", "abort")
    sandlock.popen("exec", "w", "--", PYTHON, "-c", program)
    parent = wait_running("python3")
    (child,) = wait_for(lambda: children(parent))
    sandlock("pause", "w").ok()
    sandlock("snapshot", "w", "s").ok()
    os.kill(child, signal.SIGKILL)
    wait_for(lambda: process_stat(parent).state == "T", "the parent to stop")
    sandlock("resume", "w").ok()
    wait_for(lambda: process_stat(parent).state == "S", "the parent to go on")


def make_newer(name):
    """Returns its record's path and former text."""
    path = Path(os.environ["XDG_STATE_HOME"], "sandlock/workspaces", name, "workspace.json")
    text = path.read_text()
    path.write_text(json.dumps(json.loads(text) | {"version": 99}))
    return path, text


@pytest.mark.parametrize("newer", ["base", "upper"])
def test_a_record_that_cannot_be_read_frees_nothing(sandlock, base, newer):
    sandlock.sh("echo more >> a", "--from", "base", "--on-exit", "keep", "--name", "upper").ok()
    path, text = make_newer(newer)
    sandlock("discard", "base").refused("needed by 'upper'")
    path.write_text(text)
    assert sandlock.sh("cat a made/d", "--workspace", "upper").ok().stdout == "1\nbase\nmore\n4\n"
    make_newer("base")
    make_newer("upper")
    sandlock("prune", "upper", "base").ok()
    assert stored() == []


def test_a_newer_releases_crash_keeps_its_work(sandlock, work):
    keep(sandlock, work, "echo work > f")
    path, text = make_newer("draft")
    path.rename(path.with_name("running.json"))
    assert states(sandlock) == {"draft": "kept"}
    path.write_text(text)
    sandlock("commit", "draft").ok()
    assert texts(work) == {"f": "work\n"}


@pytest.mark.parametrize("call", ["mkdir", "mkdirat", "sendfile", "/^renameat", "utimensat"])
@pytest.mark.parametrize("live", [False, True])
@pytest.mark.untraceable
def test_a_killed_snapshot_is_whole_or_absent(sandlock, call, live):
    sandlock.start("--workdir", ".", "--name", "w", "--on-exit", "keep")
    sandlock("exec", "w", "-e", "mkdir d; echo 1 > d/a; echo 2 > b").ok()
    if not live:
        sandlock("kill", "w").ok()
    for when in range(1, 99):
        killed_at(sandlock, call, when)("snapshot", "w", "s")
        if "s" in states(sandlock):
            break
        assert stored() == ["w"]
    assert when > 1 and sandlock.sh("cat d/a b", "--from", "s").ok().stdout == "1\n2\n"
    if live:
        sandlock("exec", "w", "--", "true").ok()


@pytest.mark.parametrize("when", [1, 3, 5])
def test_a_killed_discard_leaves_no_half(sandlock, base, when):
    assert killed_at(sandlock, "unlinkat", when)("discard", "base").returncode == -9
    sandlock.sh("true", "--from", "base").refused("no kept workspace or snapshot")
    assert stored() == []


def test_it_costs_what_changed(sandlock, work, home):
    populate(work, {f"big/{number}": "x" * 10_000 for number in range(500)})
    record(sandlock, "first", "head -c 1M /dev/urandom > blob", "--workdir", ".")
    record(sandlock, "second", "echo more >> big/7", "--from", "first")
    held = (home / ".local/state/sandlock/workspaces/second").glob("*/upper/**/*")
    assert sorted(path.name for path in held) == ["7", "big"]


def test_odd_entries_are_recorded(sandlock, work):
    bind = f"""{PYTHON} -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'"""
    script = f"{bind}; mkfifo fifo; echo 1 > a; ln a b; truncate -s 1G holes; mkdir shut"
    record(sandlock, "s", f"{script}; echo 2 > shut/c; chmod 0 shut/c shut", "--workdir", ".")
    sandlock.sh("true", "--from", "s", "--on-exit", "commit").ok()
    assert os.path.samefile("a", "b") and os.stat("holes").st_blocks < 100
    assert (work / "socket").is_socket() and (work / "fifo").is_fifo()
    assert snapshot(work)["shut/c"]["mode"] == "----------"


def test_options_see_the_snapshots_files(sandlock, base):
    flags = ["--from", "base", "--cwd", "made", "--fs-deny", "**/d", "--fs-protect", "../b"]
    assert "denied" in sandlock.sh("ls d && cat d", *flags).stderr
    sandlock.sh("! ls b", "--from", "base", "--fs-deny", "b").ok()


def test_a_link_in_a_snapshot_wins_no_grant(sandlock, work, outside):
    (work / "out").mkdir()
    record(sandlock, "s", f"rmdir out; ln -s {outside} out", "--workdir", ".")
    for flags in (["-r", "out"], ["-w", "out"], ["--fs-mount", "/mnt:out"], ["--chroot", "out"]):
        sandlock.sh("true", "--from", "s", *flags).refused("earlier sandbox", "link")
    assert sandlock.sh("cat out/secret", "--from", "s", "-r", outside).stdout == "secret\n"


def test_a_project_starts_though_the_snapshot_deleted_its_secret(sandlock, work):
    populate(work, {"app/.env": "secret", ".env": "secret"})
    record(sandlock, "s", "rm -r app", "--workdir", ".")
    assert sandlock.sh("ls -A; cat .env", "--from", "s", "-p", "project").ok().stdout == ".env\n"


def test_mistakes_are_named(sandlock, work, base):
    keep(sandlock, work, "true")
    sandlock("snapshot", "draft", "base").refused("a snapshot is named 'base'")
    sandlock("snapshot", "draft", "../up").refused("cannot name")
    sandlock("snapshot", "base", "again").refused("--from")
    sandlock("snapshot", "drafy", "s").refused("did you mean 'draft'")
    sandlock("snapshot", sandlock.start(), "s").refused("--workdir")
    sandlock("commit", "base").refused("--from base")
    sandlock.sh("true", "--from", "draft").refused("--workspace")
    sandlock.sh("true", "--workspace", "base").refused("--from")
    sandlock.sh("true", "--from", "base", "--workdir", "src").refused("another --workdir")
    sandlock("run", "--from", "base", "--no-supervisor", "true").refused("needs a supervisor")
    assert states(sandlock) == {"base": "snapshot", "draft": "kept"}
