"""A running `sandlock serve`, and a bare client for what the SDKs will not send."""

import base64
import contextlib
import http.client
import json
import os
import re
import socket
import struct
from pathlib import Path

from support import PATIENCE, descendants, read_line
from support.repository import serve_folder, write_wheel

RAW = {"Content-Type": "application/octet-stream"}
STREAM = "application/connect+json"


def frame(payload, flag=0):
    data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return struct.pack(">BI", flag, len(data)) + data


def bash(script, **more):
    return {"process": {"cmd": "/bin/bash", "args": ["-c", script]}, **more}


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def refusal(server, **fields):
    status, body = server.api("POST", "/v2/sandboxes", fields)
    assert status in (400, 501), body
    return body["message"]


@contextlib.contextmanager
def wheel_index(folder):
    """Serves the folder, with a wheel of `thing` in it. Gives HOST:PORT."""
    write_wheel(folder)
    with serve_folder(folder) as place:
        yield place


class Server:
    tls = None  # a client's context, for a server that speaks it

    def __init__(self, sandlock, *flags, env=None):
        env = {"E2B_API_KEY": None, **(env or {})}
        self.process = sandlock.popen("serve", "--port", 0, *flags, env=env)
        try:
            self.lines = [read_line(self.process.stdout) for _ in range(4)]
        except AssertionError:
            raise AssertionError(self.process.stderr.read().decode()) from None
        self.env = dict(line.removeprefix("export ").split("=") for line in self.lines)
        self.key = self.env["E2B_API_KEY"]
        self.port = int(self.env["E2B_API_URL"].rpartition(":")[2])

    def stop(self):
        """Gives what it wrote to stderr."""
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0
        return self.process.stderr.read().decode()

    def homes(self):
        """Each sandbox's folder on the host: its home, or else its layer."""
        layers = Path(os.environ["XDG_STATE_HOME"]).glob("sandlock/workspaces/e2b*")
        return [*Path(os.environ["TMPDIR"]).glob("sandlock-homes-*/e2b*"), *layers]

    def running(self, text):
        """The pids, as we see them, of its descendants with `text` in their command line."""
        found = []
        for pid in descendants(self.process.pid):
            try:
                if text.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" "):
                    found.append(pid)
            except OSError:
                continue
        return found

    def open(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        if self.tls:
            connection.sock = self.tls.wrap_socket(self.dial(), server_hostname="127.0.0.1")
        connection.request(method, path, body, {"Connection": "close", **(headers or {})})
        return connection.getresponse()

    def api(self, method, path, body=None, **headers):
        """The status and the parsed body."""
        data = None if body is None else json.dumps(body)
        with self.open(method, path, data, {"X-API-Key": self.key, **headers}) as response:
            return response.status, json.loads(response.read() or "null")

    def create(self, **fields):
        status, body = self.api("POST", "/v2/sandboxes", fields)
        assert status == 201, body
        return Guest(self, body["sandboxID"], body["envdAccessToken"], body["trafficAccessToken"])

    def dial(self, data=b""):
        client = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        client.sendall(data)
        return client

    @staticmethod
    def response_on(client):
        response = http.client.HTTPResponse(client)
        response.begin()
        return response

    def raw(self, data):
        """Sends bytes and no more. Gives everything that comes back."""
        with self.dial(data) as client:
            client.shutdown(socket.SHUT_WR)
            return client.makefile("rb").read()


class Guest:
    def __init__(self, server, name, token, traffic_token=None):
        self.server = server
        self.id = name
        self.traffic_token = traffic_token
        self.headers = {"E2b-Sandbox-Id": name, "X-Access-Token": token}

    def open(self, method, path, body=None, headers=None):
        return self.server.open(method, path, body, self.headers | (headers or {}))

    def act(self, action, **fields):
        """A POST to the control plane."""
        return self.server.api("POST", f"/sandboxes/{self.id}/{action}", fields)

    def head(self, path, headers):
        """The header of a POST, as bytes."""
        fields = {"Host": "localhost", **self.headers, **headers}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        return f"POST {path} HTTP/1.1\r\n{lines}\r\n".encode()

    def call(self, method, body):
        path = method if method.startswith("/") else f"/process.Process/{method}"
        with self.open("POST", path, json.dumps(body), {"Content-Type": "application/json"}) as got:
            return got.status, json.loads(got.read())

    def stream(self, method, body, headers=None):
        path = method if method.startswith("/") else f"/process.Process/{method}"
        data = body if isinstance(body, bytes) else frame(body)
        return Events(self.open("POST", path, data, {"Content-Type": STREAM, **(headers or {})}))

    def sh(self, script):
        """The exit code and the output."""
        events = self.stream("Start", bash(script)).finish()
        assert events.trailer == {}, events.trailer
        return events.end["exitCode"], events.output.decode()


class Events:
    def __init__(self, response):
        assert response.status == 200, response.read()
        self.response = response
        self.output = bytearray()
        self.keepalives = 0
        self.pid = self.end = self.trailer = None

    def step(self):
        flag, size = struct.unpack(">BI", self.response.read(5))
        message = json.loads(self.response.read(size))
        if flag == 2:
            self.trailer = message
            assert self.response.read() == b""
        event = message.get("event", message)
        self.pid = event.get("start", {}).get("pid", self.pid)
        self.end = event.get("end", self.end)
        self.keepalives += "keepalive" in event
        self.output += b"".join(map(base64.b64decode, event.get("data", {}).values()))
        return message

    def until(self, condition):
        while not condition(self):
            assert self.trailer is None, (self.trailer, self.end, self.output[-200:])
            self.step()
        return self

    def started(self):
        return self.until(lambda events: events.pid)

    def expect(self, text):
        return self.until(lambda events: text in events.output)

    def finish(self):
        return self.until(lambda events: events.trailer is not None)

    @property
    def error(self):
        return self.finish().trailer["error"]

    def close(self):
        self.response.close()
