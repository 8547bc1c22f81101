"""Pauses, snapshots, forks and reports, through the Python SDK."""

import datetime
import http.client

import e2b
import pytest
from e2b.api.client.api.sandboxes import get_sandboxes_sandbox_id_logs as first_logs
from e2b.api.client.api.sandboxes import get_v_2_sandboxes_sandbox_id_logs as second_logs
from e2b.api.client_sync import get_api_client

from support import PYTHON, wait_for


@pytest.fixture
def sandbox(server):
    made = e2b.Sandbox.create(envs={"WIDE": "sandbox"})
    made.files.write("/srv/state", "first")
    return made


def ids(*states):
    query = e2b.SandboxQuery(state=list(states))
    return [one.sandbox_id for one in e2b.Sandbox.list(query).next_items()]


def test_pause_and_connect(sandbox):
    command = sandbox.commands.run("cat", background=True, stdin=True, timeout=0)
    assert sandbox.pause() and not sandbox.pause() and not sandbox.is_running()
    assert (ids(e2b.SandboxState.PAUSED), ids(e2b.SandboxState.RUNNING)) == (ids(), [])
    with pytest.raises(e2b.SandboxException, match="paused"):
        sandbox.commands.run("true")
    sandbox.set_paused_retention(3600)
    info = sandbox.get_info()
    assert info.paused_expires_at - info.end_at == datetime.timedelta(hours=1)

    again = e2b.Sandbox.connect(sandbox.sandbox_id)
    again.commands.stream_input(command.pid, ["still ", b"here"])
    again.commands.close_stdin(command.pid)
    assert command.wait().stdout == "still here"

    again.commands.run("sleep 1000", background=True)
    again.pause(mode="filesystem")
    again.connect(on_resume={"action": "reboot", "memory_mb": 256})
    assert (again.commands.list(), again.files.read("/srv/state")) == ([], "first")
    assert again.get_info().memory_mb == 256


def test_a_timeout_pauses_and_traffic_resumes(server):
    sandbox = e2b.Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    assert sandbox.get_info().lifecycle["on_timeout"] == "pause"
    sandbox.set_timeout(0)
    wait_for(lambda: ids(e2b.SandboxState.PAUSED))
    assert sandbox.commands.run("echo awake").stdout == "awake\n"


def test_snapshots(server, sandbox):
    snapshot = sandbox.create_snapshot("tools")
    assert snapshot.names == ["tools:default"] and e2b.Template.exists("tools")
    sandbox.files.write("/srv/state", "second")
    later = sandbox.create_snapshot()
    for template, state in (("tools", "first"), (later.snapshot_id, "second")):
        with e2b.Sandbox.create(template) as made:
            assert made.commands.run("cat /srv/state; echo $WIDE").stdout == f"{state}sandbox\n"
    pages = sandbox.list_snapshots(limit=1)
    assert [pages.next_items(), pages.next_items(), pages.has_next] == [[later], [snapshot], False]
    assert e2b.Sandbox.list_snapshots(name="tools").next_items() == [snapshot]
    with pytest.raises(e2b.SandboxException, match="memory"):
        sandbox.create_snapshot(mode="full")
    assert e2b.Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not e2b.Sandbox.delete_snapshot("tools") and not e2b.Template.exists("tools")


def test_forks(sandbox):
    one, two = sandbox.fork(count=2)
    one.files.write("/srv/state", "one")
    assert [each.files.read("/srv/state") for each in (sandbox, one, two)] == [
        "first",
        "one",
        "first",
    ]


def test_metrics_and_logs(sandbox):
    hog = (
        "import os, time; data = b'x' * (50 << 20); open('held', 'wb').write(data); time.sleep(99)"
    )
    sandbox.commands.run(f'{PYTHON} -c "{hog}"', background=True)
    wait_for(lambda: sandbox.get_metrics()[-1].disk_used >= 50 << 20)
    latest = sandbox.get_metrics()[-1]
    assert 50 << 20 <= latest.mem_used < latest.mem_total and 0 <= latest.cpu_used_pct <= 100
    assert sandbox.get_metrics(start=latest.timestamp + datetime.timedelta(hours=1)) == []

    client = get_api_client(sandbox.connection_config)
    lines = [
        one.line for one in first_logs.sync_detailed(sandbox.sandbox_id, client=client).parsed.logs
    ]
    assert lines[0] == "the sandbox was created" and "held" not in str(lines)
    found = second_logs.sync_detailed(sandbox.sandbox_id, client=client, search="started").parsed
    assert [one.message for one in found.logs] == lines[1:]


def test_get_host_and_the_network(server, sandbox):
    sandbox.commands.run(f"{PYTHON} -m http.server -d /srv 8000", background=True)

    def fetch():
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request("GET", "/state", headers={"Host": sandbox.get_host(8000)})
        return connection.getresponse().read()

    assert sandbox.get_host(8000) == f"8000-{sandbox.sandbox_id}.localhost:{server.port}"
    wait_for(lambda: fetch() == b"first")
    sandbox.update_network({"deny_out": [e2b.ALL_TRAFFIC]})
    assert sandbox.get_info().network["deny_out"] == [e2b.ALL_TRAFFIC]


def test_git(sandbox):
    sandbox.git.init("/srv/project")
    sandbox.files.write("/srv/project/file", "text")
    sandbox.git.add("/srv/project")
    sandbox.git.commit("/srv/project", "First", author_name="A", author_email="a@example.com")
    assert sandbox.git.status("/srv/project").is_clean


def test_what_is_left_gets_a_501_that_names_it(server):
    for attempt, name in (
        (lambda: e2b.Volume.create("disk"), "POST /volumes"),
        (lambda: e2b.Secret.create("key", "made-up"), "POST /secrets"),
        (lambda: e2b.Template.build(e2b.Template().from_base_image(), "built"), "/templates"),
        (lambda: e2b.Sandbox.create(mcp={"fetch": {}}), "'mcp'"),
    ):
        with pytest.raises(Exception, match=f"does not support.*{name}"):
            attempt()
