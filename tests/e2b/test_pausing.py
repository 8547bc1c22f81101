"""Pauses and snapshots: what lasts, and that nothing is left once it is not needed."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import (
    PATIENCE,
    PYTHON,
    descendants,
    has_user_namespaces,
    process_stat,
    require,
    wait_for,
    wait_gone,
)

from .helpers import Guest, bash, refusal


@pytest.fixture(autouse=True)
def _namespaces():
    require(has_user_namespaces(), "user namespaces")


@pytest.fixture
def stored(sandlock, home):
    """What is in the stores, but for images."""
    return lambda: [*(home / ".local/state/sandlock").glob("[sw]*/*")]


def kill(server):
    pids = descendants(server.process.pid)
    server.process.kill()
    server.process.wait(PATIENCE)
    wait_gone(*pids)


def test_a_paused_sandbox_keeps_its_processes_still(server, box, stored):
    box.sh("setsid sleep 1003 &>/dev/null &")
    (pid,) = wait_for(lambda: server.running("sleep 1003"))
    assert [box.act("pause")[0], box.act("pause")[0]] == [204, 409]
    assert process_stat(pid).state == "T" and box.call("List", {})[0] == 502
    assert box.act("timeout", timeout=5)[0] == 409
    assert [box.act("resume")[0], box.act("resume")[0], box.act("connect")[0]] == [201, 409, 200]
    wait_for(lambda: process_stat(pid).state == "S")
    assert len(stored()) == 1
    box.act("pause")
    assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    assert not stored() and not server.running("sleep 1003")


@pytest.mark.leaves_files
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_its_files_outlast_the_server(serve, stored, number):
    server = serve()
    box = server.create(envVars={"WIDE": "kept"}, metadata={"who": "me"}, memoryMB=512)
    running = server.create()
    for turn in range(3):
        assert box.sh(f"echo {turn} | tee -a ~/file /tmp/file /etc/file")[0] == 0
        assert box.act("pause")[0] == 204
        assert serve().api("GET", "/v2/sandboxes")[1] == []
        kill(server) if number == signal.SIGKILL else server.stop()
        box.server = server = serve()
        (entry,) = server.api("GET", "/v2/sandboxes")[1]
        assert (entry["state"], entry["metadata"], entry["memoryMB"]) == (
            "paused",
            {"who": "me"},
            512,
        )
        assert box.act("connect")[0] == 201
    assert box.sh("cat ~/file /tmp/file /etc/file; echo $WIDE")[1] == "0\n1\n2\n" * 3 + "kept\n"
    assert server.api("GET", f"/sandboxes/{running.id}")[0] == 404
    assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    assert not stored()


def test_the_next_server_holds_it_to_its_own_ceiling(serve, outside):
    server = serve("-r", outside, "--net-allow", "127.0.0.1:1")
    plain, online = server.create(), server.create(network={"allowOut": ["127.0.0.1"]})
    assert plain.sh(f"cat {outside}/secret")[0] == 0
    assert plain.act("pause")[0] == online.act("pause")[0] == 204
    server.stop()
    plain.server = online.server = server = serve()
    assert [plain.act("connect")[0], online.act("connect")[0]] == [201, 404]
    assert plain.sh(f"cat {outside}/secret")[0] == 1
    assert f"{online.id}' is left for another server" in server.stop()
    online.server = serve("--net-allow", "127.0.0.1:1")
    assert online.act("connect")[0] == 201


def test_a_record_of_another_version_is_left_alone(serve, server, box, home, stored):
    box.act("pause")
    server.stop()
    (record,) = home.glob(".local/state/sandlock/serve/*/paused.json")
    record.write_text(record.read_text().replace('"version":1', '"version":2'))
    assert "newer sandlock" in serve().stop() and len(stored()) == 2


def test_a_record_that_cannot_be_read_halts_the_tidying(serve, server, box, home, stored):
    box.sh("echo kept >file")
    box.act("pause")
    server.stop()
    (record,) = home.glob(".local/state/sandlock/serve/*/paused.json")
    whole, before = record.read_text(), stored()
    record.write_text(whole[:20])
    assert "cannot remove the snapshots" in serve().stop() and stored() == before
    record.write_text(whole)
    box.server = server = serve()
    assert box.act("connect")[0] == 201 and box.sh("cat file") == (0, "kept\n")
    assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204 and not stored()


def test_auto_pause_holds_for_the_servers_end_too(serve, server):
    wakes = server.create(autoPause=True, autoResume={"enabled": True})
    sleeps = server.create(autoPause=True, autoPauseMemory=False, timeout=0)
    wakes.sh("echo kept >file")
    server.stop()
    wakes.server = sleeps.server = server = serve()
    assert Guest(server, wakes.id, "wrong").open("GET", "/health").status == 502
    assert wakes.sh("cat file") == (0, "kept\n") and sleeps.call("List", {})[0] == 502


def test_a_paused_sandbox_goes_after_its_retention(server, stored):
    box = server.create(pausedRetentionSeconds=3600)
    box.act("pause")
    path = f"/sandboxes/{box.id}/paused-retention"
    assert server.api("PUT", path, {"pausedRetentionSeconds": 1})[0] == 204
    wait_for(lambda: not stored())
    assert box.act("connect")[0] == 404


def test_a_pause_that_cannot_be_stored_leaves_it_running(server, box, home, stored):
    (home / ".local/state/sandlock/serve" / box.id).touch()
    assert box.act("pause")[0] == 500
    assert box.sh("echo running") == (0, "running\n") and len(stored()) == 2


@pytest.mark.parametrize("on_error", [[], ["--on-error", "keep"]])
def test_a_project_is_committed_at_the_kill_and_not_at_a_pause(serve, work, stored, on_error):
    server = serve("--workdir", work, *on_error)
    box = server.create()
    box.sh(f"echo work >{work}/file")
    box.act("pause")
    server.stop()
    assert not (work / "file").exists()
    assert "--workdir" in serve().stop()
    assert serve("--workdir", work, *on_error).api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    assert (work / "file").read_text() == "work\n" and not stored()


def test_a_snapshot_outlasts_the_server_and_goes_with_its_last_user(serve, server, box, stored):
    for text in ("old", "new"):
        box.sh(f"echo {text} >file")
        assert box.act("snapshots", name="tools")[0] == 201
    for name in ("base", "python", "code-interpreter-v1:v2", "a b", "a:b:c", "x" * 129):
        assert box.act("snapshots", name=name)[0] == 400, name
    server.stop()
    assert len(stored()) == 2
    server = serve()
    made = server.create(templateID="tools:default")
    assert server.api("DELETE", "/templates/tools")[0] == 204
    assert "tools" in refusal(server, templateID="tools")
    assert server.api("DELETE", "/templates/base")[0] == 403
    assert made.sh("cat file") == (0, "new\n")
    assert server.api("DELETE", f"/sandboxes/{made.id}")[0] == 204 and not stored()


def test_a_fork_is_as_narrow_as_its_source(serve, profile, outside, stored):
    profile("narrow", "")
    server = serve("-r", outside)
    for template, status in (("base", 0), ("narrow", 1)):
        box = server.create(templateID=template, memoryMB=256)
        box.act("pause")
        (result,) = box.act("fork")[1]
        fork = Guest(server, result["sandbox"]["sandboxID"], result["sandbox"]["envdAccessToken"])
        assert fork.sh(f"cat {outside}/secret")[0] == status
        assert server.api("GET", f"/sandboxes/{fork.id}")[1]["memoryMB"] == 256
        assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    server.stop()
    assert not stored()


def test_one_idempotency_key_makes_one_thing(server, box):
    def post(path, key, **fields):
        return server.api("POST", path, fields, **{"Idempotency-Key": key})

    for path in ("/v2/sandboxes", f"/sandboxes/{box.id}/fork", f"/sandboxes/{box.id}/snapshots"):
        with ThreadPoolExecutor() as pool:
            first, *rest = pool.map(post, [path] * 4, [path] * 4)
        assert first[0] == 201 and rest == [first] * 3
    assert post("/v2/sandboxes", "/v2/sandboxes", timeout=9)[0] == 409
    assert [post("/v2/sandboxes", "again", templateID=x)[0] for x in ("none", "base")] == [400, 201]
    assert [len(server.api("GET", path)[1]) for path in ("/sandboxes", "/snapshots")] == [4, 1]


def test_a_failed_auto_pause_never_passes_older_files_for_the_present_ones(server, box):
    box.sh("echo old >file")
    box.act("snapshots", name="start")
    made = server.create(templateID="start", autoPause=True)
    made.sh("echo new >file; mkdir -p $(printf 'a/%.0s' {1..300})")
    made.act("timeout", timeout=0)
    wait_for(lambda: server.api("GET", "/v2/sandboxes?state=paused")[1])
    path = f"/sandboxes/{made.id}/paused-retention"
    assert server.api("PUT", path, {"pausedRetentionSeconds": 3600})[0] == 204
    assert made.act("fork")[0] == made.act("connect", memory=False)[0] == 500
    assert made.act("connect")[0] == 201 and made.sh("cat file") == (0, "new\n")


# It has the kernel send it SIGCONT each second. Newer kernels halt a repeating timer whose signal
# is ignored, so each second has a timer of its own.
RESTLESS = """import ctypes, signal, struct, time
libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
for second in range(1, 60):
    libc.timer_create(1, struct.pack("Pii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer))
    libc.timer_settime(timer, 0, struct.pack("4l", 0, 0, second, 0), None)
print("armed", flush=True)
while True: time.sleep(0.01)"""


def test_processes_that_wake_themselves_are_ended(server):
    calm, restless = server.create(), server.create()
    calm.stream("Start", bash("sleep 1004")).started()
    restless.sh("echo kept >file")
    restless.stream("Start", {"process": {"cmd": PYTHON, "args": ["-c", RESTLESS]}}).expect(
        b"armed"
    )
    assert calm.act("pause")[0] == restless.act("pause")[0] == 204
    wait_for(lambda: not server.running("timer_create"))
    assert restless.act("connect")[0] == 201 and restless.sh("cat file") == (0, "kept\n")
    assert server.running("sleep 1004") and f"{restless.id}: its processes ran on" in server.stop()


def test_a_pause_commits_nothing_under_on_error_commit(serve, work):
    server = serve("--workdir", work, "--on-error", "commit")
    box = server.create()
    box.sh(f"touch {work}/file")
    assert [box.act("pause", memory=False)[0], box.act("pause")[0]] == [501, 204]
    assert not (work / "file").exists() and "--on-error commit" in server.stop()
