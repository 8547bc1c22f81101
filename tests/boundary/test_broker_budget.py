"""What the broker holds for a workload is bounded, and no option or detour weakens its verdicts."""

import os
import socket
import subprocess

import pytest

from support import PYTHON, SANDLOCK, read_line
from support.host import unsupervised


def test_blocked_sends_do_not_grow_the_supervisor(sandlock):
    code = """
import socket, sys, threading
data, pairs = bytes(16 << 20), [socket.socketpair() for _ in range(10)]
print(flush=True); sys.stdin.readline()
for end, _ in pairs: threading.Thread(target=end.sendmsg, args=[[data]], daemon=True).start()
for _, other in pairs: other.recv(1)
print(flush=True); sys.stdin.read()
"""
    process = sandlock.at_abi(6).popen("run", "--", PYTHON, "-Sc", code, stdin=subprocess.PIPE)

    def resident():
        read_line(process.stdout)
        with open(f"/proc/{process.pid}/statm") as statm:
            return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident()
    os.write(process.stdin.fileno(), b"\n")
    assert resident() - before < 28 << 20
    process.communicate(timeout=30)


def test_blocked_sends_cannot_starve_the_limits_of_descriptors():
    code = """
import socket, threading, time
refused, data = threading.Event(), bytes(1 << 20)
def send(end, peer):
    try: socket.send_fds(end, [data], [0] * 20)
    except OSError: refused.set()
for _ in range(30): threading.Thread(target=send, args=socket.socketpair(), daemon=True).start()
assert refused.wait(30)
held = b"x" * (200 << 20)
time.sleep(30)
"""
    command = ["prlimit", "--nofile=256", SANDLOCK, "run", "-m", "100M", "--", PYTHON, "-Sc", code]
    environment = os.environ | {"SANDLOCK_MAX_LANDLOCK_ABI": "6"}
    result = subprocess.run(command, env=environment, capture_output=True, timeout=60)
    assert b"--max-memory" in result.stderr and result.returncode == 137


def test_a_long_blocking_send_arrives_whole(everywhere):
    code = """
import os, socket, threading
one, other = socket.socketpair()
parts = [os.urandom(300_001) for _ in range(5)]
sender = threading.Thread(target=lambda: (print(one.sendmsg(parts)), one.close()))
sender.start()
print(other.makefile("rb").read() == b"".join(parts))
"""
    assert everywhere.run("--", PYTHON, "-Sc", code).ok().stdout.split() == ["1500005", "True"]


@pytest.mark.parametrize("flags", [os.O_RDONLY | os.O_TRUNC, os.O_ACCMODE | os.O_TRUNC])
def test_explain_keeps_the_guards_on_open(everywhere, outside, flags):
    (file := outside / "file").write_text("whole")
    code = f"import os; os.open({str(file)!r}, {flags})"
    assert everywhere.run("--explain", "-r", outside, "--", PYTHON, "-Sc", code).returncode == 1
    assert file.read_text() == "whole"
    everywhere.sh(f": >{file}", "--explain", "-w", outside).ok()
    assert file.read_text() == ""


def test_a_nested_run_does_not_inherit_the_outer_brokers_sockets(sandlock, serve, outside):
    server = serve(outside / "agent")
    connect = [PYTHON, "-Sc", f"import socket; socket.socket(1).connect({str(server.target)!r})"]
    outer = ["--unix-allow", server.target, "--"]
    assert sandlock.run(*outer, SANDLOCK, "run", *unsupervised(), "--", *connect).returncode == 1
    assert not server.reached
    sandlock.run(*outer, *connect).ok()


def test_an_accepted_socket_does_not_keep_its_listeners_name(everywhere, serve, work):
    code = """
import os, socket, sys
name = "\\0" + os.getcwd()
listener = socket.socket(1); listener.bind(name); listener.listen()
client = socket.socket(1); client.connect(name)
accepted = listener.accept()[0]
try: accepted.bind("")
except OSError: pass
listener.close(); print(flush=True); sys.stdin.read()
sys.exit(socket.socket(1).connect_ex(name) == 0)
"""
    process = everywhere.popen("run", "--", PYTHON, "-Sc", code, stdin=subprocess.PIPE)
    read_line(process.stdout)
    server = serve(f"\0{work}")
    process.communicate(timeout=30)
    assert process.returncode == 0 and not server.reached


def test_a_second_connect_tells_how_the_first_went(everywhere):
    code = """
import errno, select, socket, sys
for port in sys.argv[1:]:
    client = socket.socket(); client.setblocking(False); target = ("127.0.0.1", int(port))
    first = client.connect_ex(target); select.select([], [client], [])
    last = client.connect_ex(target) if first == errno.EINPROGRESS else first
    print(errno.errorcode.get(last, "EISCONN"))
"""
    with socket.create_server(("127.0.0.1", 0)) as listening, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ports = [each.getsockname()[1] for each in (listening, closed)]
        result = everywhere.run("--net-allow", "tcp://127.0.0.1", "--", PYTHON, "-Sc", code, *ports)
    assert result.ok().stdout.split() == ["EISCONN", "ECONNREFUSED"]
