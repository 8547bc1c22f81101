"""Commands, as they appear on the wire."""

import base64
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import SANITIZED, alive, wait_for, wait_gone

from .helpers import bash, frame, peak_memory

MIB = 1 << 20


def select(events, **more):
    return {"process": {"pid": events.pid}, **more}


def send(box, events, data, stream="stdin"):
    return box.call("SendInput", select(events, input={stream: base64.b64encode(data).decode()}))


@pytest.mark.parametrize("more", [{}, {"pty": {}}])
def test_a_timeout_ends_the_tree_and_comes_after_the_output(server, box, more):
    box.sh("setsid sleep 1003 &>/dev/null &")
    script = "trap '' TERM; (setsid sleep 1004 &); echo so far; sleep 1004"
    events = box.stream("Start", bash(script, **more), {"Connect-Timeout-Ms": "1000"})
    assert events.error["code"] == "deadline_exceeded"
    assert not server.running("sleep 1004")
    assert events.output.strip() == b"so far"
    assert server.running("sleep 1003")


def test_a_timeout_holds_when_the_client_has_left(server, box):
    events = box.stream("Start", bash("sleep 1005"), {"Connect-Timeout-Ms": "700"}).started()
    events.close()
    wait_for(lambda: not server.running("sleep 1005"))
    assert box.stream("Connect", select(events)).error["code"] == "deadline_exceeded"


def test_what_a_command_leaves_running_outlives_its_timeout_and_its_pipes(box):
    script = "mkfifo go; (read <go; seq 100000 && echo alive >done) &"
    assert box.stream("Start", bash(script), {"Connect-Timeout-Ms": "1000"}).finish().trailer == {}
    assert box.stream("Start", bash("sleep 9"), {"Connect-Timeout-Ms": "1000"}).error
    assert box.sh("echo >go; until [ -s done ]; do sleep 0.01; done") == (0, "")


def test_silence_brings_keepalives_and_no_timeout(box):
    events = box.stream("Start", bash("cat"), {"Keepalive-Ping-Interval": "1"})
    events.until(lambda events: events.keepalives == 2)
    assert send(box, events, b"still here") == box.call("CloseStdin", select(events)) == (200, {})
    assert events.finish().output == b"still here" and events.end["exitCode"] == 0


def test_the_timeout_of_a_connect_ends_only_that_stream(box):
    events = box.stream("Start", bash("cat", tag="kept")).started()
    late = box.stream("Connect", {"process": {"tag": "kept"}}, {"Connect-Timeout-Ms": "50"})
    assert late.error["code"] == "deadline_exceeded"
    assert [each["pid"] for each in box.call("List", {})[1]["processes"]] == [events.pid]


@pytest.mark.parametrize("count", [1000, 3_000_000])
def test_a_reconnect_gets_the_bounded_output_that_it_missed(box, count):
    events = box.stream("Start", bash(f"echo seen; read; seq {count}; exit 3")).expect(b"seen\n")
    events.close()
    send(box, events, b"\n")
    wait_for(lambda: box.call("List", {})[1]["processes"] == [])
    again = box.stream("Connect", select(events)).finish()
    whole = "".join(f"{number + 1}\n" for number in range(count)).encode()
    assert whole.endswith(again.output) and again.end["exitCode"] == 3
    assert min(len(whole), MIB - 65536) <= len(again.output) <= MIB


def test_a_follower_loses_nothing_and_costs_no_memory(server, box):
    events = box.stream("Start", bash("head -c 64M /dev/zero"))
    before = peak_memory(server.process.pid)
    assert len(events.finish().output) == 64 * MIB
    assert peak_memory(server.process.pid) - before < 16 * MIB


def test_a_stalled_follower_does_not_hold_up_another(box):
    stalled = box.stream("Start", bash("read; head -c 48M /dev/zero")).started()
    reading = box.stream("Connect", select(stalled)).started()
    send(box, stalled, b"\n")
    assert len(reading.finish().output) == 48 * MIB
    assert stalled.error["code"] == "resource_exhausted"


def test_input_is_acknowledged_only_once_written(box):
    data = os.urandom(MIB)
    box.sh("mkfifo go")
    events = box.stream("Start", bash("head -c 1; read <go; cat")).started()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send, box, events, data)
        events.expect(data[:1])
        assert box.sh("true")[0] == 0 and not sending.done()
        box.sh("echo >go")
        assert events.until(lambda events: len(events.output) == MIB).output == data
        assert sending.result() == (200, {})


def test_input_that_was_not_written_is_reported(box):
    events = box.stream("Start", bash("head -c 1")).started()
    status, body = send(box, events, bytes(MIB))
    assert status == 500 and f"of {MIB} bytes" in body["message"]
    closed = box.stream("Start", bash("sleep 1000", stdin=False)).started()
    assert "stdin is closed" in send(box, closed, b"x")[1]["message"]


@pytest.mark.parametrize("more", [{}, {"pty": {}}])
def test_kill_returns_once_the_whole_tree_is_gone(server, box, more):
    script = "trap '' TERM HUP; (setsid sleep 1006 &); echo ready; yes"
    events = box.stream("Start", bash(script, **more)).expect(b"ready")
    pids = wait_for(lambda: server.running("sleep 1006"))
    assert box.call("SendSignal", select(events, signal="SIGNAL_SIGKILL")) == (200, {})
    assert not any(map(alive, pids))
    assert events.finish().end["status"] == "signal: killed"


def test_term_lets_the_command_decide(box):
    events = box.stream("Start", bash("trap 'exit 7' TERM; echo ready; read")).expect(b"ready")
    box.call("SendSignal", select(events, signal="SIGNAL_SIGTERM"))
    assert events.finish().end["exitCode"] == 7


@pytest.mark.parametrize("container", [False, True])
def test_commands_see_and_signal_each_others_groups(serve, sandlock, container):
    server = serve(program=sandlock.in_container() if container else sandlock)
    box = server.create()
    events = box.stream("Start", bash("sleep 1007 & echo $$; wait", pty={})).expect(b"\n")
    assert int(events.output) == events.pid
    pids = server.running("sleep 1007")
    server.create().sh(f"kill -KILL -- -{events.pid}")  # another sandbox's has no effect
    code, shown = box.sh(f"ps -o pgid= -p {events.pid} && kill -- -{events.pid}")
    assert (code, int(shown)) == (0, events.pid)
    assert events.finish().end["status"] == "signal: terminated"
    wait_gone(*pids)


def test_there_is_a_terminal_only_when_asked_for(box):
    script = "test -t 0 || test -t 1 || test -t 2"
    assert box.sh(script)[0] == 1
    assert box.stream("Start", bash(script, pty={})).finish().end["exitCode"] == 0


def test_commands_and_sandboxes_leave_no_descriptors_or_threads(server):
    def held():
        return sum(len(os.listdir(f"/proc/{server.process.pid}/{each}")) for each in ("fd", "task"))

    before = held()
    box = server.create()
    for _ in range(40):
        box.sh("true")
    box.call("/filesystem.Filesystem/CreateWatcher", {})
    running = box.stream("Start", bash("cat")).started()
    assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    assert running.error["code"] == "unavailable"
    wait_for(lambda: held() <= before + SANITIZED)  # ThreadSanitizer starts a thread of its own


def test_input_as_a_stream(box):
    events = box.stream("Start", bash("head -c 4")).started()
    start = frame({"start": {"process": {"pid": events.pid}}})
    data = frame({"data": {"input": {"stdin": "YWI="}}})
    assert "selecting" in box.stream("StreamInput", data).error["message"]
    whole = start + data + frame({"keepalive": {}}) + data
    assert box.stream("StreamInput", whole).finish().trailer == {}
    assert events.finish().output == b"abab"
    assert box.stream("StreamInput", whole).error["code"] == "not_found"


@pytest.mark.unsanitized
def test_it_starts_as_many_commands_at_once_as_it_says(box):
    def start(_):
        events = box.stream("Start", {"process": {"cmd": "/bin/cat"}})
        return events.until(lambda _: events.pid or events.trailer)

    with ThreadPoolExecutor(260) as pool:
        started = list(pool.map(start, range(260)))
    refused = [events.trailer["error"]["code"] for events in started if not events.pid]
    assert refused == ["resource_exhausted"] * 4
    assert len(box.call("List", {})[1]["processes"]) == 256
