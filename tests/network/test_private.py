"""A server that names no address, --net-private, and publishing."""

import contextlib
import json
import os
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from support import PATIENCE, PYTHON, SANDLOCK, has_user_namespaces, read_line, require, tool
from support.control import Control
from support.servers import Server, free_port

# Answers each caller with its own word, and then with what the caller sends.
SERVER = """
import socket, sys, threading
word, host, port = sys.argv[1:]
server = socket.create_server((host, int(port)), family=socket.AF_INET6 if ":" in host else 2)
print(server.getsockname()[1], flush=True)
def answer(caller):
    with caller:
        caller.sendall(word.encode())
        while data := caller.recv(65536): caller.sendall(data)
while True: threading.Thread(target=answer, args=[server.accept()[0]]).start()
"""
CLIENT = """
import errno, socket, sys
try: print(socket.create_connection((sys.argv[1], int(sys.argv[2]))).recv(9).decode())
except OSError as error: print(errno.errorcode[error.errno])
"""
MODES = ["--net-local", "--net-private"]


def start_server(program, name, port, *flags, host="0.0.0.0"):
    """The port that the server believes it has."""
    program.start("--name", name, *flags)
    server = program.popen("exec", name, "--", PYTHON, "-Sc", SERVER, name, host, port)
    return int(read_line(server.stdout))


def dial(program, name, port, host="127.0.0.1"):
    return program("exec", name, "--", PYTHON, "-Sc", CLIENT, host, port).ok().stdout.strip()


def hear(port):
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:
        return client.recv(9).decode()


def ports_of(program, name):
    return json.loads(program("ports", name, "--json").ok().stdout)


@pytest.mark.parametrize("mode", MODES)
def test_a_client_dials_only_what_the_sandbox_itself_serves(sandlock, serve, mode):
    port, hosts = start_server(sandlock, "box", 0, mode), serve()

    def sockets_for(wanted):
        with Control("box") as control:
            control.send_request("dial", port=wanted)
            return [socket.socket(fileno=fd) for fd in socket.recv_fds(control, 4096, 2)[1]]

    (dialled,) = sockets_for(port)
    with dialled:
        dialled.settimeout(PATIENCE)
        assert dialled.recv(9) == b"box"
    assert sockets_for(hosts.port) == []


@pytest.mark.parametrize("mode", MODES)
def test_a_server_that_names_no_address_works(everywhere, mode):
    code = """
import socket, sys
for family, host, near in ((2, "", "127.0.0.1"), (10, "::", "::1"), (10, "::", "127.0.0.1")):
    for port in (None, 0, int(sys.argv[1])):
        with socket.socket(family) as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if port is not None: server.bind((host, port))
            server.listen()
            assert server.getsockname()[1] == port or not port
            with socket.create_connection((near, server.getsockname()[1])):
                server.accept()[0].close()
"""
    everywhere.run(mode, "--", PYTHON, "-Sc", code, free_port()).ok()


@pytest.mark.parametrize("mode", MODES)
def test_and_so_does_one_for_datagrams(anywhere, mode):
    code = """
import socket, sys
for family, host, near in ((2, "", "127.0.0.1"), (10, "::", "::1"), (10, "::", "::ffff:127.0.0.1")):
    for port in (0, int(sys.argv[1])):
        server, client = (socket.socket(family, socket.SOCK_DGRAM) for _ in "ab")
        server.bind((host, port))
        port = port or server.getsockname()[1]
        client.sendto(b"ping", (near, port))
        server.sendto(b"pong", server.recvfrom(9)[1])
        data, sender = client.recvfrom(9)
        assert (data, sender[:2]) == (b"pong", (near, port)), sender
        server.close()
"""
    result = anywhere.run(mode, "--", PYTHON, "-Sc", code, free_port())
    # Such a host has no datagrams at all.
    assert (
        result.returncode == 0
        or not json.loads(anywhere("check", "--json").stdout)["datagrams"]["available"]
    )


@pytest.mark.parametrize("mode", [*MODES, "--net-allow-bind=*"])
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_it_is_reachable_on_loopback_only(sandlock, mode, kind):
    """Another machine is a network namespace at the far end of a veth pair."""
    require(has_user_namespaces(), "user namespaces")
    server = f"""
import ctypes, socket, sys
server = socket.socket(type=socket.{kind}); server.bind(("", 7000))
if server.type == socket.SOCK_STREAM: server.listen()
else: ctypes.CDLL(None).connect(server.fileno(), bytes(16), 16)  # which frees it of any device
print(flush=True); sys.stdin.readline(); server.setblocking(False)
try: server.accept() if server.type == socket.SOCK_STREAM else server.recv(9); print("reached")
except BlockingIOError: print("alone")
"""
    caller = f"""
import socket, sys
made = socket.socket(type=socket.{kind})
if made.connect_ex(("192.0.2.1", int(sys.argv[1]))) == 0: made.send(b"x")
"""
    script = """ip link set lo up; mount -t tmpfs none /run; ip netns add far
        ip link add near type veth peer name away netns far
        ip addr add 192.0.2.1/24 dev near; ip link set near up
        ip -n far addr add 192.0.2.2/24 dev away; ip -n far link set away up
        ip neigh add 192.0.2.2 dev near lladdr "$(ip -n far -br link show away | awk '{print $3}')"
        ip -n far neigh add 192.0.2.1 dev away lladdr "$(ip -br link show near | awk '{print $3}')"
        mkfifo in out; $0 run --name box "$2" -- $1 -Sc "$3" <in >out &
        exec 3>in 4<out; read _ <&4
        ip netns exec far $1 -Sc "$4" "$(ss -Hlntu | awk '{ sub(/.*:/, "", $5); print $5 }')"
        echo >&3; cat <&4; wait""".replace("$4", "$4")
    command = ["unshare", "-rnm", "sh", "-ec", script, SANDLOCK, PYTHON, mode, server, caller]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert result.stdout == ("alone\n" if mode in MODES else "reached\n"), result.stderr


def test_a_device_or_a_filter_of_its_own_is_no_way_out(sandlock):
    code = """
import ctypes, socket, struct
def fails(made):
    try: made.bind(("", 7000))
    except PermissionError: return True
everything = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0xffff))
made = socket.socket(type=socket.SOCK_DGRAM)
made.setsockopt(socket.SOL_SOCKET, 26, struct.pack("HP", 1, ctypes.addressof(everything)))
made.setsockopt(socket.SOL_SOCKET, 44, 1)
assert fails(made) and not fails(socket.socket(type=socket.SOCK_DGRAM))
made = socket.socket(); made.setsockopt(socket.SOL_SOCKET, 62, 2)
assert fails(made) and not fails(socket.socket())
"""
    sandlock.run("--net-private", "--net-allow", "127.0.0.1:9", "--", PYTHON, "-Sc", code).ok()


@pytest.mark.parametrize("mode", MODES)
def test_node_listens_on_any_port_and_any_address(anywhere, mode):
    code = """const server = require("http").createServer((_, out) => out.end("hello"));
        server.listen(+process.argv[1], () => fetch(`http://localhost:${server.address().port}`)
          .then((reply) => reply.text()).then((text) => { console.log(text); process.exit(); }));"""
    for port in (0, free_port()):
        assert anywhere.run(mode, "--", tool("node"), "-e", code, port).ok().stdout == "hello\n"


def test_each_has_the_port_to_itself_though_the_host_holds_it(everywhere):
    with Server() as hosts:
        for name in "ab":
            assert start_server(everywhere, name, hosts.port, "--net-private") == hosts.port
        everywhere.start("--net-private", "--name", "c")
        assert [dial(everywhere, name, hosts.port) for name in "abc"] == ["a", "b", "ECONNREFUSED"]
        assert [one["port"] for one in ports_of(everywhere, "a")] == [hosts.port]
        assert not hosts.reached


def real_port(program, name):
    """Of its one listener, as any local program can find it."""
    pids = [pid for group in program.inspect(name)["process_groups"] for pid in group["pids"]]
    links = {os.readlink(path) for pid in pids for path in Path(f"/proc/{pid}/fd").iterdir()}
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    (address,) = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links]
    return int(address.split(":")[1], 16)


def test_no_other_program_gets_in_by_its_stand_in(sandlock):
    start_server(sandlock, "a", 3000, "--net-private")
    assert ports_of(sandlock, "a") == [
        {"port": 3000, "protocol": "tcp", "host_address": None, "host_port": None}
    ]
    port = real_port(sandlock, "a")
    with pytest.raises(ConnectionResetError):
        hear(port)
    sandlock.start("--name=b", "--net-private", "--net-allow=*")
    assert (dial(sandlock, "b", port), dial(sandlock, "a", 3000)) == ("ECONNRESET", "a")


def test_in_a_container_only_a_rule_keeps_them_out(sandlock):
    contained = sandlock.in_container()
    start_server(contained, "a", 3000, "--net-private")
    port = ports_of(contained, "a")[0]["host_port"]
    contained.start("--name=b", "--net-private")
    assert (hear(port), dial(contained, "b", port)) == ("a", "ECONNREFUSED")


def test_accept_behaves_as_it_does_bare(sandlock):
    code = """
import ctypes, errno, fcntl, os, signal, socket, struct, threading
libc = ctypes.CDLL(None, use_errno=True)
def attempt(flags=0):
    fd = libc.accept4(server.fileno(), None, None, flags)
    if fd < 0: print(errno.errorcode[ctypes.get_errno()])
    else: print(os.get_blocking(fd), os.get_inheritable(fd))
server = socket.create_server(("127.0.0.1", 0))
server.setblocking(False); attempt(); server.setblocking(True)
for flags in (0, socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC, -1):
    socket.create_connection(server.getsockname()).close(); attempt(flags)
attempt()
client = socket.create_connection(server.getsockname())
print(server.accept()[1] == client.getsockname())
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05); attempt()
signal.setitimer(signal.ITIMER_REAL, 0)
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 20000)); attempt()
server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, bytes(16))
threading.Timer(0.05, server.shutdown, [socket.SHUT_RDWR]).start(); attempt()
"""
    bare = subprocess.check_output([PYTHON, "-Sc", code], text=True)
    assert sandlock.run("--net-private", "--", PYTHON, "-Sc", code).ok().stdout == bare


def test_a_port_that_the_kernel_picked_is_taken_too(anywhere):
    code = """
import socket
first = socket.create_server(("127.0.0.1", 0))
place = first.getsockname()
try: socket.create_server(place)
except OSError as error: print(error.errno)
first.close(); print(socket.create_server(place).getsockname() == place)
"""
    assert anywhere.run("--net-private", "--", PYTHON, "-Sc", code).ok().stdout == "98\nTrue\n"


def test_localhost_never_leads_past_its_own_server_to_the_hosts(sandlock, serve):
    hosts = serve(("::1", 0))
    start_server(sandlock, "a", hosts.port, "--net-private", "--net-allow=*", host="127.0.0.1")
    assert dial(sandlock, "a", hosts.port, "::1") == "ECONNREFUSED" and not hosts.reached


def test_a_port_that_is_shared_with_the_host_is_not_its_own(everywhere):
    code = """
import socket, sys
server = socket.create_server(("127.0.0.1", 0)); server.setsockopt(1, socket.SO_REUSEPORT, 1)
print(server.getsockname()[1], flush=True); sys.stdin.read()
print(*{socket.socket().connect_ex(server.getsockname()) for _ in range(20)})
"""
    process = everywhere.popen(
        "run", "--net-local", "--", PYTHON, "-Sc", code, stdin=subprocess.PIPE
    )
    with socket.create_server(("127.0.0.1", int(read_line(process.stdout))), reuse_port=True):
        assert process.communicate(timeout=PATIENCE)[0] == b"13\n"


def test_a_rule_still_names_a_service_of_the_hosts(everywhere, serve):
    service = serve()
    threading.Thread(target=lambda: service.accept()[0].sendall(b"host"), daemon=True).start()
    start_server(everywhere, "a", 3000, "--net-private", f"--net-allow=127.0.0.1:{service.port}")
    assert dial(everywhere, "a", 3000) == "a"
    assert dial(everywhere, "a", service.port) == "host"


def test_its_own_sockets_conflict_as_they_would_bare(anywhere):
    code = """
import errno, socket
def bind(host="127.0.0.1", option=socket.SO_KEEPALIVE, family=2):
    made = socket.socket(family); made.setsockopt(socket.SOL_SOCKET, option, 1)
    try: made.bind((host, 80))
    except OSError as error: print(errno.errorcode[error.errno]); return made
    print("ok"); return made
first = bind(); bind().close(); first.listen(); bind("").close(); bind("::1", family=10).close()
first.close()
both = [bind(option=socket.SO_REUSEPORT) for _ in "ab"]
"""
    result = anywhere.run("--net-private", "--", PYTHON, "-Sc", code).ok()
    assert result.stdout.split() == ["ok", "EADDRINUSE", "EADDRINUSE", "ok", "ok", "ok"]


def test_a_stand_in_that_another_has_taken_is_replaced(anywhere):
    code = """
import socket, sys
for _ in range(2):
    with socket.create_server(("127.0.0.1", 3000), reuse_port=True) as server:
        print(flush=True); sys.stdin.readline()
    print(flush=True); sys.stdin.readline()
"""
    flags = ["--name=a", "--port-remap", "--", PYTHON, "-Sc", code]
    process = anywhere.popen("run", *flags, stdin=subprocess.PIPE, bufsize=0)
    read_line(process.stdout)
    first = ports_of(anywhere, "a")[0]["host_port"]
    process.stdin.write(b"\n")
    read_line(process.stdout)
    assert ports_of(anywhere, "a") == []
    with socket.create_server(("127.0.0.1", first), reuse_port=True):
        process.stdin.write(b"\n")
        read_line(process.stdout)
        assert ports_of(anywhere, "a")[0]["host_port"] != first


def test_both_ends_see_the_port_that_was_asked_for(sandlock):
    code = """
import socket
server = socket.create_server(("", 3000))
client = socket.create_connection(("127.0.0.1", 3000))
print(*server.getsockname(), *client.getpeername(), *server.accept()[0].getsockname())
"""
    shown = sandlock.run("--net-private", "--", PYTHON, "-Sc", code).ok().stdout
    assert shown == "0.0.0.0 3000 127.0.0.1 3000 127.0.0.1 3000\n"


def test_a_client_may_register_with_epoll_before_it_connects(everywhere, serve):
    service = serve()
    code = """
import select, socket, sys
server = socket.create_server(("127.0.0.1", 3000))
for port in (3000, int(sys.argv[1])):
    client, poller = socket.socket(), select.epoll()
    client.setblocking(False); poller.register(client, select.EPOLLOUT | select.EPOLLET)
    poller.poll(0); client.connect_ex(("127.0.0.1", port))
    assert poller.poll() == [(client.fileno(), select.EPOLLOUT)]
"""
    flags = ["--net-private", f"--net-allow=127.0.0.1:{service.port}"]
    everywhere.run(*flags, "--", PYTHON, "-Sc", code, service.port).ok()


@pytest.mark.parametrize("host", ["0.0.0.0", "::1"])
def test_a_published_port_carries_bytes_both_ways(anywhere, host):
    port = free_port()
    start_server(anywhere, "a", 3000, "--publish", f"{port}:3000", host=host)
    listed = {"port": 3000, "protocol": "tcp", "host_address": "127.0.0.1", "host_port": port}
    assert ports_of(anywhere, "a") == [listed] and f" {port}:3000" in anywhere("list").stdout
    data = bytes(range(256)) * 20_000
    with socket.create_connection(("127.0.0.1", port), PATIENCE) as client:

        def send():
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)

        threading.Thread(target=send).start()
        assert client.makefile("rb").read() == b"a" + data
    anywhere("kill", "a").ok()
    with pytest.raises(ConnectionRefusedError):
        hear(port)


def test_publish_adds_one_while_it_runs(sandlock):
    with Server() as taken:
        start_server(sandlock, "a", taken.port, "--net-private")
        url = sandlock("publish", "a", taken.port).ok().stdout
        assert url.startswith("http://127.0.0.1:") and hear(int(url.split(":")[2])) == "a"
        assert sandlock("publish", "a", taken.port).stdout == url
        sandlock("publish", "a", f"{taken.port}:80").refused("name another")
        assert not sandlock.sh("echo ran", f"--publish={taken.port}:80").refused("another").stdout
        assert "is taken" in sandlock.sh("true", f"--publish={taken.port}").ok().stderr
    sandlock.start("--name", "closed")
    sandlock("publish", "closed", 3000).refused("--net-private")


def test_a_published_port_leads_to_nobody_else(sandlock, serve):
    service, port = serve(), free_port()
    sandlock.start("--publish", f"{port}:{service.port}")
    with contextlib.suppress(ConnectionResetError):
        assert hear(port) == ""
    assert not service.reached


@pytest.mark.parametrize("given", ["0", "65536", "1:2:3", "a", "80:", "0.0.0.0:80"])
def test_a_wrong_publication_is_refused(sandlock, given):
    sandlock.sh("true", "--publish", given).refused("HOST_PORT:PORT")


def test_port_remap_moves_an_open_port_too(sandlock):
    port = free_port()
    start_server(sandlock, "a", port, "--net-private", "--net-allow-bind", port, host="127.0.0.1")
    start_server(sandlock, "b", port, "--port-remap", "--net-allow-bind", port, host="127.0.0.1")
    assert (hear(port), hear(ports_of(sandlock, "b")[0]["host_port"])) == ("a", "b")


def test_a_project_has_it_unless_it_has_rules_on_listening(anywhere):
    port = free_port()
    start_server(anywhere, "a", port, "-p", "project")
    start_server(anywhere, "b", port, "-p", "project", "--net-local")
    assert (dial(anywhere, "a", port), hear(port)) == ("a", "b")
    for flag in ("--net-private=false", "--net-allow-bind=1", "--ask"):
        refused = anywhere.run("-p", "project", flag, "--", PYTHON, "-Sc", SERVER, "c", "", 3000)
        assert ["--net-local"] in [denial["allow"] for denial in refused.status["denials"]]
    anywhere.sh("true", "--net-local", "--net-private").refused("give one")


@pytest.mark.parametrize("mode", [*MODES, "--publish=3000", "--port-remap"])
def test_a_denied_port_opens_no_other_beside_a_loopback(sandlock, mode):
    def listening(host, port, *flags):
        code = f"import socket; socket.create_server(({host!r}, {port})).close()"
        return sandlock.run(*flags, "--", PYTHON, "-Sc", code).returncode == 0

    closed, port = free_port(), free_port()
    flags = [mode, "--net-deny-bind", closed, "--adjustable-net"]
    assert listening("127.0.0.1", port, *flags) and not listening("127.0.0.1", closed, *flags)
    # No interface has this address, so only the error tells whether the rules let it through.
    code = f"import socket; socket.socket().bind(('192.0.2.1', {port}))"
    assert "PermissionError" in sandlock.run(*flags, "--", PYTHON, "-Sc", code).stderr
    assert "PermissionError" not in sandlock.run(*flags[1:], "--", PYTHON, "-Sc", code).stderr
    shown = sandlock("inspect", sandlock.start(*flags), "--toml").ok().stdout
    assert "deny_bind" in shown and "allow_bind" not in shown
