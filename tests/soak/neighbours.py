"""Sandboxes that all serve on one port, beside others that run away, each within its own bound."""

import itertools
import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from support import PYTHON, Sandlock, wait_for

PORT = 3000
LIMITS = ["-m", "128M", "-P", "40", "--max-disk", "16M"]
SERVER = f"""import socket, sys
server = socket.create_server(("", {PORT}))
while True:
    with server.accept()[0] as caller:
        caller.recv(4096)
        caller.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + sys.argv[1].encode())
"""
FETCH = f"exec 3<>/dev/tcp/127.0.0.1/{PORT}; echo >&3; tail -n 1 <&3"
RUNAWAYS = {
    "memory": "held = [b'x' * (1 << 20) for _ in range(500)]",
    "processes": "for _ in range(150): os.fork() or (time.sleep(30), os._exit(0))",
    "cpu_time": "while time.process_time() < 10: pass",
    "disk": "file = tempfile.TemporaryFile(buffering=0); file.write(bytes(40 << 20))",
}


def run_away(sandlock: Sandlock, name: str, reason: str) -> None:
    code = f"import os, tempfile, time\n{RUNAWAYS[reason]}\ntime.sleep(30)"
    cpu_time = "300ms" if reason == "cpu_time" else "20s"
    flags = ["--max-cpu-time", cpu_time, "--status-fd", "1"]
    status = json.loads(sandlock("exec", name, *flags, "--", PYTHON, "-c", code).stdout)
    assert status["reason"] == reason, (name, reason, status)


def run(size: int) -> None:
    sandlock = Sandlock()
    names = [f"server-{number}" for number in range(size)]
    for name in names:
        sandlock.start("--name", name, "--net-private", *LIMITS, "--", PYTHON, "-Sc", SERVER, name)
    wait_for(lambda: all(entry["ports"] for entry in sandlock.listed().values()))
    # Any free port of the host's but for the first.
    urls = {name: sandlock("publish", name, PORT).ok().stdout.strip() for name in names}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    is_over = threading.Event()

    def ask_each() -> int:
        for rounds in itertools.count(1):
            for name, url in urls.items():
                with direct.open(url, timeout=60) as reply:
                    assert reply.read().decode() == name
                assert sandlock("exec", name, "--", "bash", "-c", FETCH).ok().stdout == name
            if is_over.is_set():
                return rounds
        raise AssertionError

    # Half run in sandboxes of their own, and half beside a server.
    places = [sandlock.start(*LIMITS) for _ in RUNAWAYS] + names[:4]
    with ThreadPoolExecutor(1) as asker, ThreadPoolExecutor(4) as pool:
        asking = asker.submit(ask_each)
        try:
            for _ in range(max(1, size // 20)):
                list(pool.map(run_away, itertools.repeat(sandlock), places, [*RUNAWAYS] * 2))
        finally:
            is_over.set()
        print(f"  each answered rightly {2 * asking.result()} times")
    sandlock("kill", *sandlock.listed(), timeout=600).ok()
