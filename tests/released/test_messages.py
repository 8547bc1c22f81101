"""A supervisor answers each release's recorded requests as that release's own did."""

import json
import os
import socket
from pathlib import Path

import pytest

from support.control import Control, frame

RECORDINGS = sorted(Path(__file__).parent.glob("v*/*-messages.jsonl"))
# Any other field may hold another value of the same type.
STABLE = {"v", "type", "fds", "reason", "exit_code", "signal", "status", "state", "captured", "tty"}


def assert_like(got, recorded, key=""):
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert_like(got[name], value, name)
    elif key in STABLE:
        assert got == recorded, key
    elif key != "input_waiting":
        assert type(got) is type(recorded), key


class Replayed:
    """One connection. The event `exited` may come before or after a reply."""

    def __init__(self, control):
        self.control, self.early = control, []

    def send(self, body):
        with open(os.devnull, "r+") as null:
            fds = [null.fileno()] * body.get("fds", 0)
            socket.send_fds(self.control, [frame(json.dumps(body).encode())], fds)

    def expect(self, recorded):
        def is_same_kind(got):
            return (got["type"] == "exited") == (recorded["type"] == "exited")

        while not any(map(is_same_kind, self.early)):
            self.early.append(self.control.receive())
        got = next(filter(is_same_kind, self.early))
        self.early.remove(got)
        assert_like(got, recorded)


def start_supervisor(sandlock):
    ours, theirs = socket.socketpair()
    with theirs:
        sandlock.under("sh", "-c", 'exec "$@" 3<&0', "sh").popen(
            "supervise", stdin=theirs, start_new_session=False
        )
    return Control(ours)


@pytest.mark.parametrize(
    "recording", RECORDINGS, ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_recorded_requests_get_the_recorded_answers(sandlock, recording):
    connections, name = {}, None
    for event in map(json.loads, recording.read_text().splitlines()):
        number, sent = event["connection"], event.get("send")
        if number not in connections:
            creates = sent["type"] == "create"
            name = sent.get("name") if creates else name
            connections[number] = Replayed(start_supervisor(sandlock) if creates else Control(name))
        if sent:
            connections[number].send(sent)
        else:
            connections[number].expect(event["recv"])
    assert len(connections) > 5
    for connection in connections.values():
        assert connection.early == []
        connection.control.close()
