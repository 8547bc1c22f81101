"""A sandbox's own loopback, and the way in that `get_host` names."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import PYTHON

from .helpers import bash, refusal

# It echoes a body as it arrives, a WebSocket's bytes, or else the request. It never hangs up first.
ECHO = """
import json, os, socket, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
class Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def log_message(self, *_): pass
    def head(self, status, *lines):
        self.wfile.write("\\r\\n".join([f"HTTP/1.1 {status} Fine", *lines, "", ""]).encode())
        self.close_connection = False
    def do_GET(self):
        print("got", self.path, flush=True)
        if self.headers["Upgrade"] or self.path == "/switch":
            self.head(101, "Upgrade: websocket")
            while data := self.rfile.read1(): self.wfile.write(data.upper())
            self.close_connection = True
            return
        seen = {name.lower(): value for name, value in self.headers.items()}
        body = json.dumps(seen | {"path": self.path, "id": os.environ["E2B_SANDBOX_ID"]}).encode()
        self.head(200, f"Content-Length: {len(body)}", "Connection: keep-alive")
        self.wfile.write(body)
    def do_POST(self):
        self.head(200, "Transfer-Encoding: chunked")
        while line := self.rfile.readline():
            self.wfile.write(line + self.rfile.read(int(line, 16) + 2))
            if int(line, 16) == 0: return
server = ThreadingHTTPServer(("127.0.0.1", 8000), Echo)
print("listening", flush=True)
server.serve_forever()
"""


def listen(box):
    return box.stream("Start", {"process": {"cmd": PYTHON, "args": ["-c", ECHO]}}).expect(
        b"listening"
    )


def host(box, port=8000):
    return f"{port}-{box.id}.{box.server.env['E2B_DOMAIN']}"


def visit(box, path="/", **headers):
    with box.server.open("GET", path, None, {"Host": host(box), **headers}) as response:
        return response.status, json.load(response)


def test_each_sandbox_has_the_same_port_to_itself(serve, anywhere):
    server = serve("--net-allow", "127.0.0.1:1", program=anywhere)
    boxes = [server.create() for _ in range(2)]
    assert "nothing listens" in visit(boxes[0])[1]["message"]
    for box in boxes:
        assert box.sh("exec 3<>/dev/tcp/127.0.0.1/8000")[0] == 1
        listen(box)
        assert box.sh("exec 3<>/dev/tcp/127.0.0.1/8000")[0] == 0
    for box in boxes:
        shown = subprocess.check_output(["curl", "-sS", "--noproxy", "*", f"{host(box)}/a?b=1&b=%"])
        assert json.loads(shown).items() >= {"id": box.id, "path": "/a?b=1&b=%"}.items()
    headers = {"E2b-Sandbox-Port": "8000"}
    assert json.load(boxes[1].open("GET", "/", None, headers))["id"] == boxes[1].id


def test_a_port_that_is_the_hosts_is_never_reached(serve):
    server = serve("--net-allow", "*", "--net-local")
    box = server.create()
    status, body = server.api("GET", "/sandboxes", Host=host(box, server.port))
    assert status == 502 and "nothing listens" in body["message"]
    closed = serve("--net-private=false").create()
    assert closed.sh(f"{PYTHON} -Sc 'import socket; socket.create_server((\"\", 80))'")[0] == 1


def test_a_body_and_a_websocket_go_both_ways_at_once(server, box):
    listen(box)
    piece = b"10000\r\n" + os.urandom(1 << 16) + b"\r\n"
    head = f"POST / HTTP/1.1\r\nHost: {host(box)}\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
    with server.dial(head) as client, ThreadPoolExecutor() as pool:
        pool.submit(client.sendall, piece * 500 + b"0\r\n\r\n")
        response = server.response_on(client)
        assert response.read() == piece[7:-2] * 500

    upgrade = f"GET / HTTP/1.1\r\nHost: {host(box)}\r\nUpgrade: websocket\r\nConnection: upgrade"
    with server.dial(f"{upgrade}\r\n\r\nearly\n".encode()) as client:
        lines = client.makefile("rb")
        assert b" 101 " in lines.readline() and b"EARLY\n" in iter(lines.readline, b"")
        client.sendall(b"later\n")
        assert lines.readline() == b"LATER\n"
        assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
        assert lines.read() == b""


def test_a_port_that_is_not_public_needs_the_token(server):
    box = server.create(network={"allowPublicTraffic": False, "maskRequestHost": "app:${PORT}"})
    listen(box)
    for token in ("", server.key, box.headers["X-Access-Token"], server.create().traffic_token):
        assert visit(box, **{"E2B-Traffic-Access-Token": token})[0] == 403
    status, seen = visit(box, **{"E2B-Traffic-Access-Token": box.traffic_token})
    assert (status, seen["host"]) == (200, "app:8000") and box.traffic_token not in str(seen)
    only_traffic = {"E2b-Sandbox-Id": box.id, "E2B-Traffic-Access-Token": box.traffic_token}
    for method, path, status in (
        ("GET", "/contexts", 200),
        ("POST", "/execute", 401),
        ("GET", "/files", 401),
    ):
        assert server.open(method, path, None, only_traffic).status == status
    assert "maskRequestHost" in refusal(server, network={"maskRequestHost": "a\r\nb: c"})


def test_a_page_cannot_reach_the_control_plane(server, box):
    events = listen(box)
    status, seen = visit(box, "/v2/sandboxes", **{"X-API-Key": server.key}, **box.headers)
    assert (status, seen["id"]) == (200, box.id)
    assert server.key not in str(seen) and box.headers["X-Access-Token"] not in str(seen)
    assert visit(box, **{"X-API-Key": "the app's"})[1]["x-api-key"] == "the app's"
    assert server.api("GET", "/v2/sandboxes", Host=host(box, 49983))[0] == 501
    assert server.api("GET", "/v2/sandboxes", Origin=f"http://{host(box)}")[0] == 403
    assert visit(box, Host=f"8000-{box.id}.rebound.example")[0] == 403

    # Nor does the sandbox get the next request on that connection, whatever it answers.
    later = f"GET /next HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {server.key}\r\n\r\n"
    for path, more, status in (
        ("/", "", 200),
        ("/", "Upgrade: h2c\r\n", 200),
        ("/switch", "", 502),
    ):
        with server.dial(
            f"GET {path} HTTP/1.1\r\nHost: {host(box)}\r\n{more}\r\n{later}".encode()
        ) as client:
            response = server.response_on(client)
            assert response.status == status
            assert status == 502 or response.headers["Connection"] == "close"
    visit(box, "/last")
    assert b"/next" not in events.expect(b"/last").output


@pytest.mark.parametrize("wakes", [False, True])
def test_a_visit_resumes_a_sandbox_that_has_asked_for_that(server, wakes):
    box = server.create(autoPause=True, autoResume={"enabled": wakes})
    listen(box)
    box.act("pause")
    assert visit(box)[0] == (200 if wakes else 502)


def test_a_server_that_speaks_no_http_is_a_502(box):
    script = "import socket; s = socket.create_server(('', 8000)); print('up', flush=True)\n"
    script += (
        "for text in (b'SSH-2.0\\r\\n\\r\\n', b'HTTP/1.1 200 OK\\r\\nA: ' + b'a' * 99999, b''):\n"
    )
    script += "  c = s.accept()[0]; c.recv(9999); c.sendall(text); c.close()"
    box.stream("Start", bash(f'{PYTHON} -c "{script}"')).expect(b"up")
    assert [visit(box)[0] for _ in range(3)] == [502] * 3
