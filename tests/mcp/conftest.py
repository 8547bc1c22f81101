import itertools
import json
import os
import subprocess

import pytest

from support import read_line


class Client:
    """MCP by hand, for what the official clients would not send."""

    def __init__(self, process):
        self.process = process
        self.ids = itertools.count(1)

    def send_line(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def send(self, method, params=None, **fields):
        message = {"jsonrpc": "2.0", "method": method, "params": params or {}} | fields
        self.send_line(json.dumps(message).encode())

    def receive(self):
        return json.loads(read_line(self.process.stdout))

    def ask(self, method, params=None):
        self.send(method, params, id=(number := next(self.ids)))
        answer = self.receive()
        assert answer["id"] == number
        return answer

    def begin(self, tool, /, **arguments):
        self.send(
            "tools/call", {"name": tool, "arguments": arguments}, id=(number := next(self.ids))
        )
        return number

    def call(self, tool, /, *, fails=False, **arguments):
        result = self.ask("tools/call", {"name": tool, "arguments": arguments})["result"]
        (content,) = result["content"]
        assert fails is None or result["isError"] == fails, content
        return content["text"]

    def run(self, command, **options):
        return self.call("run", command=command, **options)

    def close(self):
        """Gives what the server told its user."""
        _, said = self.process.communicate()
        assert self.process.returncode == 0, said
        return said.decode()


@pytest.fixture(autouse=True)
def _threads_are_left_at_exit(private, monkeypatch):
    """The server exits without joining them, since one may be stuck on the client."""
    if options := os.environ.get("TSAN_OPTIONS"):
        monkeypatch.setenv("TSAN_OPTIONS", f"{options}:report_thread_leaks=0")


@pytest.fixture
def connect(sandlock):
    clients = []

    def start(*flags, program=sandlock):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        clients.append(Client(program.popen("mcp", "--grace=0.1", *flags, **streams)))
        clients[-1].greeting = clients[-1].ask("initialize", {"protocolVersion": "2025-06-18"})
        return clients[-1]

    yield start
    for client in clients:
        if client.process.returncode is None:
            client.close()


@pytest.fixture
def agent(connect):
    return connect("-w", ".", "--name", "agent")
