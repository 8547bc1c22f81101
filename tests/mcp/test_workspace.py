"""The tools for the workspace, and that none of them widens the policy or commits."""

import re
import signal

import pytest

from support import alive
from support.images import Image, busybox


def stored(sandlock):
    return {entry["name"]: entry["state"] for entry in sandlock("list", "--all", "--json").json()}


def test_diff_snapshot_and_restore(connect, sandlock, work):
    (work / "old").write_text("1\n")
    agent = connect("--workdir", ".", "--name", "agent")
    assert agent.call("diff") == "[no changes]"
    agent.run("echo 2 >old; git init -q")
    agent.call("snapshot", name="two")
    pid = agent.run("mkdir sub; echo 3 >sub/new; sleep 600 & echo $!").split()[0]
    agent.call("snapshot", name="three")
    assert agent.call("diff").startswith("M  old\nA  sub\nA  sub/new\ndiff --git a/old b/old\n")
    assert "old" not in agent.call("diff", path=f"{work}/sub/")

    agent.call("restore", name="two")
    assert not alive(int(pid)) and agent.run("ls") == "old\n[exit code 0]"
    assert "-1\n+2\n" in agent.call("diff")
    agent.call("restore", name="three")
    agent.run("echo 4 >last")
    assert "'three', 'two'" in agent.call("restore", name="four", fails=True)

    assert "sandlock diff agent" in agent.close()
    assert [path.name for path in work.iterdir()] == ["old"] and (work / "old").read_text() == "1\n"
    sandlock("commit", "agent").ok()
    assert [(work / name).read_text() for name in ("old", "sub/new", "last")] == [
        "2\n",
        "3\n",
        "4\n",
    ]


@pytest.mark.parametrize("end", [signal.SIGTERM, signal.SIGKILL], ids=lambda end: end.name)
def test_however_the_server_ends_the_work_is_kept_and_not_committed(connect, sandlock, work, end):
    agent = connect("--workdir", ".", "--name", "agent")
    agent.run("echo >made")
    agent.process.send_signal(end)
    agent.process.communicate()
    sandlock("wait", "agent")
    assert stored(sandlock) == {"agent": "kept"} and not (work / "made").exists()


def test_a_session_that_changes_nothing_leaves_nothing(connect, sandlock):
    agent = connect("--workdir", ".")
    agent.call("snapshot", name="first")
    agent.call("restore", name="first")
    assert agent.close() == "" and stored(sandlock) == {}


def test_it_goes_on_in_a_kept_workspace(connect, sandlock):
    sandlock.sh("echo >earlier", "--workdir", ".", "--on-exit=keep", "--name=work").ok()
    agent = connect("--workspace", "work")
    agent.call("snapshot", name="start")
    agent.run("rm earlier")
    agent.call("restore", name="start")
    agent.close()
    assert sandlock("diff", "work").stdout == "A  earlier\n"


@pytest.mark.parametrize("flag", ["--on-exit", "--on-error"])
def test_a_policy_that_commits_is_refused(sandlock, flag):
    sandlock("mcp", "--workdir", ".", flag, "commit").refused("sandlock commit")


def test_a_credential_cannot_come_from_a_descriptor(sandlock):
    secret = ["--credential", "k=fd:7", "--http-auth", "GET localhost:1/* bearer k"]
    secret += ["--http-allow", "GET localhost:1/*"]
    sandlock("mcp", *secret).refused("env: or file:")


def test_there_is_no_workspace_tool_without_a_workspace(agent):
    names = {tool["name"] for tool in agent.ask("tools/list")["result"]["tools"]}
    assert "run" in names and not names & {"diff", "snapshot", "restore"}


def test_the_users_snapshots_are_out_of_reach(connect, sandlock):
    sandlock.sh("echo >theirs", "--workdir", ".", "--on-exit=keep", "--name=work").ok()
    sandlock("snapshot", "work", "theirs").ok()
    agent = connect("--workdir", ".")
    agent.call("restore", name="theirs", fails=True)
    agent.call("snapshot", name="theirs")
    agent.close()
    assert sandlock("diff", "theirs").stdout == "A  theirs\n"


def test_a_restore_undoes_nothing_that_the_user_did(connect, sandlock, outside, private):
    agent = connect("--workdir", ".", "--adjustable", "-r", outside, "--name", "agent")
    (private / "later").write_text("text")
    agent.call("snapshot", name="early")
    agent.call("read_file", path=f"{outside}/secret")
    sandlock("revoke", "agent", "-r", outside).ok()
    sandlock("allow", "agent", "-r", private / "later").ok()
    agent.call("restore", name="early")
    agent.call("read_file", path=f"{outside}/secret", fails=True)
    agent.call("read_file", path=f"{private}/later")
    for command in ("pause", "kill"):
        sandlock(command, "agent").ok()
        agent.call("restore", name="early", fails=True)
    assert sandlock.listed() == {}
    assert "kept as 'agent'" in agent.close()


@pytest.mark.parametrize(
    ("flags", "revoked"),
    [
        ("--net-deny-bind 8080", ["--net-allow-bind", "*"]),
        ("--net-deny 127.0.0.2", ["--net-allow", "*"]),
        ("--net-allow 127.0.0.1:9 --http-deny=POST~localhost/*", ["--net-allow", "127.0.0.1:9"]),
        ("--secret KEY@a.test --http-allow=GET~b.test/*", ["--http-allow", "* a.test:443/*"]),
    ],
)
def test_a_restore_brings_back_no_rule_that_was_implied(
    connect, sandlock, monkeypatch, flags, revoked
):
    monkeypatch.setenv("KEY", "made-up-value")
    flags = [flag.replace("~", " ") for flag in flags.split()]
    agent = connect("--workdir", ".", "--adjustable-net", "--name", "agent", *flags)
    agent.call("snapshot", name="early")

    def network_rules():
        policy = sandlock.inspect("agent")["policy"]
        return {key: policy[key] for key in policy if key.startswith(("net_", "http_"))}

    first = network_rules()
    sandlock("revoke", "agent", *revoked).ok()
    narrowed = network_rules()
    agent.call("restore", name="early")
    assert network_rules() == narrowed != first
    sandlock("allow", "agent", *revoked).ok()
    assert network_rules() == first


@pytest.mark.parametrize("name", ["sandlock", "sandlock-proxy"])
def test_a_restore_runs_no_program_that_the_model_has_replaced(connect, installed, outside, name):
    agent = connect("--workdir", ".", "-w", installed.folder, program=installed)
    agent.call("snapshot", name="early")
    agent.call("restore", name="early")
    path = installed.folder / name
    agent.run(f"rm {path}; printf '#!/bin/sh\\n: > {outside}/ran' > {path}; chmod +x {path}")
    assert "have changed" in agent.call("restore", name="early", fails=True)
    assert not (outside / "ran").exists()


def test_a_restore_follows_no_link_in_what_the_user_has_allowed_since(
    connect, sandlock, outside, home
):
    (home / "inner").mkdir()
    agent = connect("--workdir", ".", "--adjustable", "--name", "agent")
    for folder in (home / "inner", home):
        sandlock("allow", "agent", "-w", folder).ok()
    agent.call("snapshot", name="early")
    agent.call("restore", name="early")
    agent.run(f"rmdir {home}/inner && ln -s {outside} {home}/inner")
    assert "no longer leads" in agent.call("restore", name="early", fails=True)
    agent.call("read_file", path=f"{outside}/secret", fails=True)


@pytest.mark.parametrize("is_mended", [True, False])
def test_a_restore_that_fails_loses_nothing(connect, sandlock, outside, is_mended):
    (key := outside / "key").write_text("made-up-" * 5)
    secret = ["--credential", f"k=file:{key}", "--http-auth", "GET localhost:1/* bearer k"]
    secret += ["--http-allow", "GET localhost:1/*"]
    agent = connect("--workdir", ".", "--name", "agent", *secret)
    agent.run("echo good >file")
    agent.call("snapshot", name="good")
    agent.run("echo later >file")
    key.rename(outside / "gone")
    agent.call("restore", name="good", fails=True)
    if is_mended:
        (outside / "gone").rename(key)
        agent.call("restore", name="good")
        assert agent.call("read_file", path="file") == "good\n"
        return
    names = re.findall(r"'(agent\.\S+)'", agent.close())
    held = [sandlock.run("--from", name, "--", "cat", "file").stdout for name in names]
    assert held == ["later\n", "good\n"]


def test_a_restore_is_a_way_out_of_a_full_workspace(connect):
    agent = connect("--workdir", ".", "--max-disk", "10M")
    agent.call("snapshot", name="small")
    assert "--max-disk" in agent.run("head -c 15M /dev/zero >big; sleep 600", fails=True)
    agent.call("restore", name="small")
    assert agent.run("ls") == "[exit code 0]"


@pytest.mark.parametrize("folder", ["cwd", "real"])
def test_a_restore_follows_no_link_that_the_model_made(connect, outside, private, folder):
    granted = private / folder / "docs"
    granted.mkdir(parents=True)
    (private / "real").mkdir(exist_ok=True)
    agent = connect("--workdir", ".", "-w", private / "real", "-r", granted)
    agent.run(f"rmdir {granted} && ln -s {outside} {granted}")
    agent.call("snapshot", name="linked")
    agent.call("restore", name="linked", fails=True)
    agent.call("read_file", path=f"{outside}/secret", fails=True)


@pytest.mark.parametrize(
    "guard", [["--fs-hide", "*/.env"], ["--fs-deny", "*/.env"], ["-p", "project"]], ids=" ".join
)
def test_neither_diff_nor_restore_shows_a_guarded_file(connect, work, guards_by, guard):
    for name in ("sub", "linked"):
        (work / name).mkdir()
    (work / "sub/.env").write_text("KEY=hunter2\n")
    (work / "target").write_text("KEY=hunter2\n")
    (work / "linked/.env").symlink_to("../target")
    agent = connect("--workdir", ".", *guard, *["--fs-broker"] * (guards_by == "broker"))
    for attempt in ("echo x >sub/.env", "mv sub moved", "rm -rf sub linked", "echo x >target"):
        seen = agent.run(attempt, fails=None) + agent.call("diff")
        agent.call("snapshot", name="now")
        seen += agent.call("restore", name="now", fails=None)
        seen += agent.run("cat target */.env", fails=None) + agent.call("diff", fails=None)
        assert "hunter2" not in seen, attempt


def test_an_image_with_no_bash(connect, outside, sandlock):
    agent = connect("--image", Image(busybox()).layout(outside / "layout"))
    agent.call("write_file", path="/etc/note", content="one\n")
    agent.call("snapshot", name="one")
    agent.run("rm /etc/note")
    agent.call("restore", name="one")
    assert agent.call("read_file", path="/etc/note") == "one\n"
    assert "note" in agent.call("list_files", path="/etc") and "+one" in agent.call("diff")
    assert "waiting for input" in agent.call("terminal_open")
    agent.close()
    assert stored(sandlock) == {}
