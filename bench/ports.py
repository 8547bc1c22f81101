"""Connecting and streaming on a sandbox's own loopback, beside the same work bare."""

import contextlib
import resource
import socket
import subprocess
import threading

from bench.harness import Bench, Contender
from support import PYTHON

CONNECT = """import socket, time
server = socket.create_server(("127.0.0.1", 0)); place = server.getsockname()
start = time.perf_counter()
for _ in range(1000):
    with socket.socket() as client: client.connect(place); server.accept()[0].close()
print((time.perf_counter() - start) * 1000)
"""
STREAM = """import os, socket, sys, time
server = None if sys.argv[1:] else socket.create_server(("127.0.0.1", 0))
if server and os.fork() == 0:
    caller, room = server.accept()[0], bytearray(1 << 16)
    while caller.recv_into(room): pass
    os._exit(0)
client = socket.create_connection(server.getsockname() if server else ("127.0.0.1", sys.argv[1]))
data, start = bytes(1 << 16), time.perf_counter()
for _ in range(4000): client.sendall(data)
print(4000 * len(data) / 1e6 / (time.perf_counter() - start))
"""


def printed(*argv: object) -> Contender:
    return lambda: float(subprocess.check_output([str(word) for word in argv]))


def drain(server: socket.socket) -> None:
    room = bytearray(1 << 16)
    with contextlib.suppress(OSError):
        while True:
            with server.accept()[0] as caller:
                while caller.recv_into(room):
                    pass


def compare_connects(bench: Bench, title: str) -> None:
    contenders = {
        mode: printed(bench.sandlock, "run", mode, "--", PYTHON, "-Sc", CONNECT)
        for mode in ("--net-local", "--net-private")
    }
    contenders["bare"] = printed(PYTHON, "-Sc", CONNECT)
    bench.compare(title, contenders, against="bare", rounds=11, unit="µs", at_most=3)


def measure(bench: Bench) -> None:
    compare_connects(bench, "Connecting to its own server")
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        count = min(5000, most - 100)
        for _ in range(count):
            stack.enter_context(socket.create_server(("127.77.0.1", 0)))
        compare_connects(bench, f"The same among {count:,} listeners")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drain, args=[server], daemon=True).start()
        port = server.getsockname()[1]
        confined = (bench.sandlock, "run", "--net-private", f"--net-allow=127.0.0.1:{port}", "--")
        for where, arguments in (("inside", []), ("outward", [port])):
            command = (PYTHON, "-Sc", STREAM, *arguments)
            contenders = {"sandlock": printed(*confined, *command), "bare": printed(*command)}
            title = f"A stream under --net-private, {where}"
            bench.compare(title, contenders, against="bare", rounds=31, unit="MB/s", at_least=0.95)
        server.shutdown(socket.SHUT_RDWR)
