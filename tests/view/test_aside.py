"""Work that nobody asked to discard can be had back."""

import os
import re
import time
from pathlib import Path

import pytest

from view.helpers import paused, populate, states, stored, texts

WORK = {"f": "work\n"}


def way_back(result):
    """Does what the one line on stderr says."""
    [line] = result.stderr.splitlines()
    return re.search(r"`sandlock (.*?)`", line)[1].split()


def lose(sandlock, script="echo work > f"):
    result = sandlock.sh(f"{script}; exit 1", "--workdir", ".")
    return result.status["workspace"]


def marker(name):
    return Path(os.environ["XDG_STATE_HOME"]) / "sandlock/workspaces" / name / "expiring"


@pytest.mark.parametrize(
    ("flags", "fate"),
    [
        (["--on-exit", "keep"], "kept"),
        (["--on-exit", "keep", "--on-error", "abort"], "kept"),
        (["--on-exit", "commit"], "committed"),
        (["--on-exit", "abort"], "gone"),
        (["--on-error", "keep"], "kept"),
        (["--on-error", "abort"], "gone"),
        ([], "aside"),
    ],
)
def test_kill_is_the_normal_end_of_a_sandbox_with_no_command(sandlock, work, flags, fate):
    sandlock.start("--name", "w", "--workdir", ".", *flags)
    sandlock("exec", "w", "-e", "echo work > f").ok()
    killed = sandlock("kill", "w").ok()
    assert texts(work) == (WORK if fate == "committed" else {})
    assert list(states(sandlock).values()) == ([fate] if fate in ("kept", "aside") else [])
    if fate in ("kept", "aside"):
        assert ("w" in stored()) == (fate == "kept") and stored()[0] in killed.stderr
        sandlock("commit", *stored()).ok()
        assert texts(work) == WORK


def test_killing_a_main_command_is_no_normal_end(sandlock, work):
    sandlock.start("--name", "w", "--workdir", ".", "--on-exit", "commit", "--", "sleep", "60")
    sandlock("exec", "w", "-e", "echo work > f").ok()
    killed = sandlock("kill", "w").ok()
    assert texts(work) == {}
    sandlock(*way_back(killed)).ok()
    assert texts(work) == WORK


def test_a_conflict_at_kill_fails_and_keeps_the_work(sandlock, work):
    sandlock.start("--name", "w", "--workdir", ".", "--on-exit", "commit")
    sandlock("exec", "w", "-e", "echo work > f").ok()
    populate(work, {"f": "theirs"})
    sandlock("kill", "w").refused("conflict", "sandlock commit w")
    assert states(sandlock) == {"w": "kept"}


@pytest.mark.parametrize("flags", [[], ["--on-exit", "keep"], ["-q"]])
@pytest.mark.parametrize(("end", "status"), [("exit 1", 1), ("kill -9 $$", 137), ("sleep 60", 124)])
def test_a_failed_run_says_how_to_get_its_work_back(sandlock, work, flags, end, status):
    timeout = ["-t", "0.5"] if status == 124 else []
    result = sandlock.sh(f"echo work > f; {end}", "--workdir", ".", "--name", "w", *flags, *timeout)
    assert result.returncode == status and texts(work) == {}
    sandlock.sh("true", "--workdir", ".", "--name", "w").ok()  # its name is free
    assert states(sandlock) == {result.status["workspace"]: "aside"}
    sandlock(*way_back(result)).ok()
    assert texts(work) == WORK and stored() == []


@pytest.mark.parametrize("script", ["true", ": >> old", "touch new; rm new"])
def test_no_change_leaves_nothing(sandlock, work, script):
    populate(work, {"old": "1"})
    result = sandlock.sh(f"{script}; exit 1", "--workdir", ".")
    assert result.stderr == "" and stored() == []


def test_a_dry_run_that_fails_leaves_nothing(sandlock):
    assert sandlock.sh("echo work > f; exit 1", "--workdir", ".", "--dry-run").stdout == "A  f\n"
    assert stored() == []


@pytest.mark.parametrize("stored_elsewhere", [False, True])
def test_a_crash_loses_no_work(sandlock, work, elsewhere, stored_elsewhere):
    flags = ["--fs-storage", elsewhere] if stored_elsewhere else []
    run = paused(sandlock, "echo work > f", "--workdir", ".", "--name", "w", *flags)
    run.kill()
    run.communicate()
    [(name, state)] = states(sandlock).items()
    assert name.startswith("w.") and state == "aside"
    sandlock("commit", name).ok()
    assert texts(work) == WORK and stored() == [] and list(elsewhere.iterdir()) == []


def test_only_the_newest_twenty_stay(sandlock):
    names = [lose(sandlock) for _ in range(22)]
    assert stored() == sorted(names[2:])


def test_they_expire_after_a_week_unless_work_goes_on_in_them(sandlock):
    old, young, resumed = (lose(sandlock) for _ in range(3))
    for name, days in ((old, 7.1), (young, 6.9), (resumed, 6.9)):
        os.utime(marker(name), (0, time.time() - days * 86400))
    sandlock.sh("true", "--workspace", resumed).ok()
    assert states(sandlock) == {young: "aside", resumed: "kept"}
    sandlock("prune").ok()
    assert stored() == sorted([young, resumed])


def test_their_size_is_bounded(sandlock):
    large = "fallocate -l 1100M large"
    small, first, second = lose(sandlock), lose(sandlock, large), lose(sandlock, large)
    assert first not in stored() and stored() == sorted([small, second])
