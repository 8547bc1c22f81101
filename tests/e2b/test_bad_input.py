"""Each bad request gets the protocol's error, and harms no other client."""

import json
import os

import pytest

from support import PYTHON, SANITIZED, has_user_namespaces, process_stat, require, wait_for

from .helpers import STREAM, bash, frame, peak_memory

START = "/process.Process/Start"


def answer(data):
    head, _, body = data.partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)


def test_malformed_http(server, box):
    get = f"GET /v2/sandboxes HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {server.key}\r\n".encode()
    post = get.replace(b"GET", b"POST")
    chunked = post + b"Transfer-Encoding: chunked\r\n"
    for request, status in (
        (b"\x16\x03\x01 junk\r\n\r\n", 400),
        (get, 400),
        (get + b"Big: " + b"x" * 40_000 + b"\r\n\r\n", 431),
        (get.replace(b"sandboxes", b"sandboxes?limit=%z") + b"\r\n", 400),
        (post + b"Content-Length: 9\r\n\r\n{", 400),
        (post + b"Content-Length: -1\r\n\r\n", 400),
        (post + b"Content-Length: 99999999999\r\n\r\n", 413),
        (chunked + b"Content-Length: 2\r\n\r\n{}", 400),
        (chunked + b"\r\nzz\r\n", 400),
        (chunked + b"\r\n1;" + b"x" * 400_000, 431),
        (chunked + b"\r\n200000\r\n" + bytes(0x200000), 413),
    ):
        got, body = answer(server.raw(request))
        assert got == body["code"] == status, request[-60:]
    assert server.raw((get + b"\r\n") * 2).count(b"200 OK") == 2
    assert box.sh("echo fine") == (0, "fine\n")


def test_malformed_json(server):
    for body in (
        b"{",
        b"[]",
        b'{"a":"\xff"}',
        b"[" * 100_000,
        b'{"timeout":-1}',
        b'{"timeout":1e99}',
        b'{"timeout":18446744073709551615}',
        b'{"metadata":{"a":1}}',
        b'{"envVars":{"A=B":"secret"}}',
        b'{"envVars":{"A":"secret\\u0000"}}',
        b'{"network":{"denyOut":7}}',
    ):
        response = server.open("POST", "/sandboxes", body, {"X-API-Key": server.key})
        assert response.status == 400 and b"secret" not in response.read(), body[:40]
    assert not server.homes()


def test_malformed_frames(server, box):
    good = frame(bash("touch ran"))
    before = peak_memory(server.process.pid)
    for body, code in (
        (b"", "invalid_argument"),
        (good[:3], "invalid_argument"),
        (good[:-1], "invalid_argument"),
        (good + good, "invalid_argument"),
        (b"\0\xff\xff\xff\xff", "resource_exhausted"),
        (b"\x01" + good[1:], "unimplemented"),
        (b"\x02" + good[1:], "invalid_argument"),
        (frame(b"not json"), "invalid_argument"),
        (frame({}), "invalid_argument"),
        (frame(bash("touch ran\0")), "invalid_argument"),
        (frame(bash("touch ran", pty={"size": {"rows": 70_000}})), "invalid_argument"),
    ):
        assert box.stream("Start", body).error["code"] == code, body
    assert box.stream("Start", good, {"Connect-Timeout-Ms": "-1"}).error
    assert box.open("POST", START, good, {"Content-Type": "application/grpc"}).status == 415
    assert peak_memory(server.process.pid) - before < 16 << 20
    assert box.sh("ls") == (0, "")


@pytest.mark.once
def test_stalled_requests_time_out_and_hold_up_nobody(server, box):
    header = server.dial(b"GET /v2/sandboxes HTTP/1.1\r\nHo")
    body = server.dial(box.head(START, {"Content-Type": STREAM, "Content-Length": 99}) + b"\0")
    assert server.create().sh("echo fine") == (0, "fine\n")
    with header, body:
        assert answer(header.makefile("rb").read())[0] == 408
        assert b"deadline_exceeded" in body.makefile("rb").read()


def test_idle_connections_lock_nobody_out(serve, sandlock):
    server = serve(program=sandlock.under("prlimit", "--nofile=256:256"))
    box = server.create()
    events = box.stream("Start", bash("cat")).started()
    idle = [server.dial() for _ in range(300)]
    assert box.call("CloseStdin", {"process": {"pid": events.pid}})[0] == 200
    assert events.finish().end["exitCode"] == 0
    for client in idle:
        client.close()


def test_a_client_that_does_not_read_is_let_go_after_its_sandbox(server, box):
    def threads():
        return len(os.listdir(f"/proc/{server.process.pid}/task"))

    assert box.sh("truncate -s 1G large")[0] == 0
    with box.open("GET", "/files?path=large") as download:
        assert download.status == 200
        flood = box.stream("Start", bash("yes")).started()
        (pid,) = wait_for(lambda: server.running("yes"))
        wait_for(lambda: process_stat(pid).state == "S")
        assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
        wait_for(lambda: threads() <= 1 + SANITIZED)
        flood.close()


def test_commands_and_watchers_are_bounded(box):
    request = {"process": {"cmd": "/bin/sleep", "args": ["600"]}}
    for _ in range(256):
        last = box.stream("Start", request).started()
        last.close()
    assert box.stream("Start", request).error["code"] == "resource_exhausted"
    kill = {"process": {"pid": last.pid}, "signal": "SIGNAL_SIGKILL"}
    assert box.call("SendSignal", kill)[0] == 200
    assert box.sh("true")[0] == 0

    watch = ("/filesystem.Filesystem/CreateWatcher", {"path": "."})
    assert [box.call(*watch)[0] for _ in range(65)] == [200] * 64 + [429]


def abandon(server, requests):
    """Sends each and leaves, once the server has a thread for it. They must then all go."""

    def threads():
        return len(os.listdir(f"/proc/{server.process.pid}/task"))

    before = threads()
    clients = [server.dial(request) for request in requests]
    wait_for(lambda: threads() >= before + len(clients) - 2)
    for client in clients:
        client.close()
    wait_for(lambda: threads() <= before)


def test_a_kernel_that_never_starts_holds_no_connection(server, box):
    require(has_user_namespaces(), "user namespaces")
    box.sh("printf '#!/bin/sh\\nsleep 1005' >idle; install -D idle .local/bin/python3")
    body = b'{"code": "1"}'
    abandon(server, [box.head("/execute", {"Content-Length": len(body)}) + body] * 10)
    (context,) = json.load(box.open("GET", "/contexts"))
    assert box.open("DELETE", f"/contexts/{context['id']}").status == 204
    assert not server.running("sleep 1005")


def test_a_port_that_never_accepts_holds_no_connection(server, box):
    deaf = "import socket; s = socket.create_server(('', 80), backlog=0); print('up'); input()"
    box.stream("Start", {"process": {"cmd": PYTHON, "args": ["-uc", deaf]}}).expect(b"up")
    abandon(server, [f"GET / HTTP/1.1\r\nHost: 80-{box.id}.localhost\r\n\r\n".encode()] * 10)
