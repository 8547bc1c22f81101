"""The proxy streams, and meets its limits on either side."""

import contextlib
import hashlib
import os
import re
import subprocess
import threading
from pathlib import Path

import pytest

from proxy.helpers import (
    CURL,
    HTTP2_GREETING,
    HTTP2_SETTINGS,
    VALUE,
    VERSIONS,
    WITH_KEY,
    proxy_of,
    send_raw,
    status_of,
)
from support import PATIENCE, PYTHON, SANITIZED, read_line
from support.origin import Response
from support.servers import Server

GET = "GET / HTTP/1.1\r\nHost: localhost\r\n"
LAST_GET = GET + "Connection: close\r\n\r\n"


def raw(*pieces):
    return lambda _: Response(take_over=lambda link: [link.sendall(one) for one in pieces])


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("ending", [b"\n\n", b"."], ids=["events", "no newline"])
def test_each_piece_arrives_before_the_next_is_sent(sandlock, api, version, ending):
    heard = threading.Semaphore(0)

    def events():
        for number in range(3):
            yield b"data: %d%s" % (number, ending)
            assert heard.acquire(timeout=PATIENCE)

    api.routes["/"] = lambda _: Response(events(), fields={"content-type": "text/event-stream"})
    script = f"{CURL} -N {version} {WITH_KEY} {api.url}/"
    caller = sandlock.popen("run", *api.flags, "--", "sh", "-c", script)
    for number in range(3):
        assert caller.stdout.read(7 + len(ending)) == b"data: %d%s" % (number, ending)
        heard.release()
    assert caller.wait() == 0


@pytest.mark.parametrize("version", VERSIONS)
def test_a_value_is_masked_across_a_pause(sandlock, api, version):
    heard = threading.Event()

    def pieces():
        yield b"<" + VALUE[:20].encode()
        assert heard.wait(PATIENCE)
        yield VALUE[20:].encode() + b">"

    api.routes["/"] = lambda _: Response(pieces())
    script = f"echo $KEY; {CURL} -N {version} {api.url}/"
    caller = sandlock.popen("run", *api.flags, "--", "sh", "-c", script)
    placeholder = read_line(caller.stdout)
    assert caller.stdout.read(1) == b"<"
    heard.set()
    assert caller.stdout.read().decode() == placeholder + ">"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_large_body_passes_whole_in_constant_memory(sandlock, api, version):
    # This server's HTTP/2 is slow.
    megabytes = 2049 if version == "--http1.1" and not SANITIZED else 64
    block = os.urandom(1 << 20)
    api.routes["/down"] = lambda _: Response(block for _ in range(megabytes))
    sandlock.start("--name", "box", *api.flags)
    script = f"""{CURL} {version} {WITH_KEY} {api.url}/down | (head -c 8M | md5sum; wc -c)
        head -c {megabytes}M /dev/zero | {CURL} {version} -T - -o /dev/null {api.url}/up"""
    shown = sandlock("exec", "box", "-e", script, timeout=170).ok().stdout.split()
    assert shown[0] == hashlib.md5(block * 8).hexdigest()
    assert int(shown[2]) + (8 << 20) == api.requests[1].size == megabytes << 20
    status = Path(f"/proc/{proxy_of(sandlock.inspect('box')['supervisor_pid'])}/status").read_text()
    assert SANITIZED or int(re.search(r"VmHWM:\s+(\d+)", status)[1]) < 32 << 10


def test_streams_share_one_connection_and_a_stalled_one_holds_up_no_other(sandlock, api):
    fast_is_done = threading.Event()
    api.routes["/slow"] = lambda _: Response(b"slow" if fast_is_done.wait(PATIENCE) else b"")
    api.routes["/fast"] = lambda _: Response(b"x" * (4 << 20))
    api.routes["/last"] = lambda _: Response(fast_is_done.set() or b"")
    script = f"{CURL} --http2 -Z --parallel-max 2 -w '%{{num_connects}} %{{size_download}}\\n'"
    script += "".join(f" -o /dev/null {api.url}/{one}" for one in ("slow", "fast", "last"))
    rows = [line.split() for line in sandlock.sh(script, *api.flags).ok().stdout.splitlines()]
    assert sum(int(row[0]) for row in rows) == 1
    assert sorted(int(row[1]) for row in rows) == [0, 4, 4 << 20]


def test_http2_without_tls_and_grpc_trailers_work(sandlock, origins):
    origin = origins(only_http2=True)
    message = b"\0\0\0\0" + bytes([len(VALUE)]) + VALUE.encode()
    fields = {"content-type": "application/grpc"}
    origin.routes["/"] = lambda _: Response(iter([message]), 200, fields, {"grpc-status": "0"})
    script = f"echo $KEY; {CURL} -i --http2-prior-knowledge {WITH_KEY} localhost:{origin.port}/"
    shown = sandlock.sh(script, "--secret", f"KEY@localhost:{origin.port}").ok().stdout
    assert origin.requests[0]["authorization"] == f"Bearer {VALUE}"
    assert shown.count(shown.split()[0]) == 2 and "grpc-status: 0" in shown


SLOW_TO_SPEAK = f"""
import socket, sys
link = socket.create_connection(("localhost", int(sys.argv[1])))
if input() == "speak": link.sendall({HTTP2_GREETING!r})
try: print(link.recv(9)[3:4])
except ConnectionResetError: print(b"")
"""


@pytest.mark.parametrize(
    ("greeting", "word", "heard"),
    [(HTTP2_SETTINGS, b"speak\n", b"\4"), (b"220 mail\r\n", b"wait\n", b"")],
    ids=["http2", "smtp"],
)
def test_only_a_server_of_http2_may_speak_first(sandlock, greeting, word, heard):
    with Server() as server:
        flags = ["--secret", f"KEY@localhost:{server.port}"]
        command = ["run", *flags, "--", PYTHON, "-Sc", SLOW_TO_SPEAK, server.port]
        client = sandlock.popen(*command, stdin=subprocess.PIPE)
        server.settimeout(PATIENCE)
        with server.accept()[0] as caller:
            caller.sendall(greeting)
            assert client.communicate(word, PATIENCE)[0].decode().strip() == repr(heard)


def test_a_client_gets_http1_from_a_server_that_has_no_http2(sandlock, origins, authority):
    origin = origins(authority.context("localhost", protocols=["http/1.1"]))
    script = f"{CURL} -i --http2 https://localhost:{origin.port}/"
    shown = sandlock.sh(script, "--secret", f"KEY@localhost:{origin.port}").ok().stdout
    assert shown.startswith("HTTP/1.1 200")


WEBSOCKET = r"""
import os, socket, ssl, sys
link = socket.create_connection(("localhost", int(sys.argv[1])))
link = ssl.create_default_context().wrap_socket(link, server_hostname="localhost")
link.sendall(f"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    f"Sec-WebSocket-Extensions: permessage-deflate\r\nX-Key: {os.environ['KEY']}\r\n\r\n".encode())
lines = link.makefile("rb")
print(os.environ["KEY"], lines.readline().split()[1].decode())
while lines.readline().strip(): pass
while head := lines.read(2):
    size = head[1] if head[1] < 126 else int.from_bytes(lines.read(2), "big")
    print(hex(head[0]), lines.read(size).decode().strip("."))
    if head[0] == 0x80: link.sendall(b"\x81\x82\0\0\0\0hi")
"""


def test_a_websocket_keeps_its_frames_and_loses_the_value(sandlock, api):
    def frame(kind, text):
        size = bytes([len(text)]) if len(text) < 126 else b"\x7e" + len(text).to_bytes(2, "big")
        return bytes([kind]) + size + text.encode()

    def converse(link):
        link.sendall(b"HTTP/1.1 101 Fine\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        # It ends as the value starts, and the client must have it all before it answers.
        link.sendall(frame(0x01, VALUE[:9]) + frame(0x89, VALUE) + frame(0x80, VALUE[9:] + "made"))
        link.sendall(frame(0x81, link.recv(8)[6:].decode() + VALUE + "." * 300))

    api.routes["/"] = lambda _: Response(take_over=converse)
    shown = sandlock.run(*api.flags, "--", PYTHON, "-Sc", WEBSOCKET, api.port).ok().stdout
    key = shown.split()[0]
    assert shown.splitlines() == [
        f"{key} 101",
        f"0x1 {key[:9]}",
        f"0x89 {key}",
        f"0x80 {key[9:]}made",
        f"0x81 hi{key}",
    ]
    assert (api.requests[0]["x-key"], api.requests[0]["sec-websocket-extensions"]) == (VALUE, "")


def test_responses_without_a_body_keep_the_connection(sandlock, plain):
    plain.routes["/none"] = lambda _: Response(b"", 204)
    plain.routes["/stream"] = lambda _: Response(iter([b"body"]))
    requests = ["-I /a", "-I /stream", "/none", "-H Expect:100-continue -d a /b", "/stream"]
    each = "-o /dev/null -w '%{http_code}:%{num_connects} '"
    script = " --next ".join(f"{each} {one.replace('/', plain.url + '/')}" for one in requests)
    shown = sandlock.sh(f"{CURL} {script}", *plain.flags).ok().stdout
    assert shown.split() == ["200:1", "200:0", "204:0", "200:0", "200:0"]


@pytest.mark.parametrize(
    ("sent", "body"),
    [
        (b"HTTP/1.0 200 OK\r\n\r\nto the end", "to the end"),
        (b"HTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok", "ok"),
        (b"HTTP/1.1 103 Hint\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok", "ok"),
        (b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok", "ok"),
    ],
)
def test_the_ways_of_old_servers_are_understood(sandlock, plain, sent, body):
    plain.routes["/"] = raw(sent)
    assert sandlock.sh(f"{CURL} {plain.url}/", *plain.flags).ok().stdout == body


@pytest.mark.parametrize(
    "sent",
    [
        b"HTTP/1.1 200 OK\r\nX: " + b"a" * 70000 + b"\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        b"HTTP/1.1 101 Fine\r\nUpgrade: other\r\n\r\n" + VALUE.encode(),
        VALUE.encode() + b"\r\n\r\n",
    ],
    ids=["huge", "two lengths", "odd coding", "unasked upgrade", "no HTTP"],
)
def test_a_malformed_response_becomes_a_502(sandlock, plain, sent):
    plain.routes["/"] = raw(sent)
    result = send_raw(sandlock, plain.flags, LAST_GET, "localhost", plain.port)
    assert status_of(result) == 502 and VALUE not in result.stdout


@pytest.mark.parametrize(
    "framing", [b"Content-Length: 999\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nff\r\n"]
)
def test_a_response_that_is_cut_off_looks_so(sandlock, plain, framing):
    plain.routes["/"] = raw(b"HTTP/1.1 200 OK\r\n" + framing + VALUE[:-1].encode())
    result = sandlock.sh(f"{CURL} {plain.url}/", *plain.flags)
    assert result.returncode == 18 and VALUE[:8] not in result.stdout


@pytest.mark.parametrize("version", VERSIONS)
def test_a_refused_upload_still_gets_its_answer(sandlock, api, version):
    script = f"head -c 20M /dev/zero | {CURL} {version} -H Expect: --data-binary @- {api.url}/"
    assert "--http-allow" in sandlock.sh(script, f"--http-allow=GET {api.place}").stdout
    assert not api.requests


def test_the_server_learns_that_the_client_has_left(sandlock, plain):
    has_left = threading.Event()

    def wait(link):
        link.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        with contextlib.suppress(OSError):
            link.recv(1)
        has_left.set()

    plain.routes["/"] = lambda _: Response(take_over=wait)
    sandlock.start("--name", "box", *plain.flags)
    code = f"import urllib.request as r; r.urlopen('{plain.url}/')"
    sandlock("exec", "box", "--", PYTHON, "-Sc", code).ok()
    assert has_left.wait(PATIENCE)


@pytest.mark.once
def test_a_slow_head_from_either_side_is_given_up(sandlock, plain):
    plain.routes["/"] = lambda _: Response(
        take_over=lambda link: link.sendall(b"HTTP/1.1 200 OK\r\n") or link.recv(1)
    )
    code = f"""import socket
links = [socket.create_connection(("localhost", {plain.port})) for _ in range(2)]
links[0].send({GET!a}.encode()); links[1].send({LAST_GET!a}.encode())
for link in links: print(link.recv(99).split()[1].decode())"""
    assert sandlock.run(*plain.flags, "--", PYTHON, "-Sc", code).ok().stdout == "408\n502\n"


def test_connections_past_the_limit_are_refused_until_others_close(sandlock, serve):
    port = serve().port
    code = f"""import socket
def dial():
    try: return socket.create_connection(("127.0.0.1", {port}))
    except ConnectionRefusedError: return None
links = [dial() for _ in range(520)]
print(sum(map(bool, links)), flush=True)
links.clear()
while not dial(): pass"""
    flags = ["--secret", f"KEY@127.0.0.1:{port}"]
    caller = sandlock.popen("run", *flags, "--", PYTHON, "-Sc", code, stdin=subprocess.PIPE)
    assert read_line(caller.stdout) == "512"
    assert caller.wait(PATIENCE) == 0
