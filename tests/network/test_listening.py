"""--net-allow-bind, --net-deny-bind and --net-local."""

import os
import socket
import subprocess

import pytest

from support import PYTHON, read_line, tool
from support.calls import DENIED, REFUSED, assert_all, confined, connect, listen, race, sends
from support.servers import free_port


@pytest.fixture
def host():
    """A loopback address that no test beside this one uses."""
    return f"127.77.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"


def test_bind_rules_pick_ports(everywhere, host):
    ports = [0, 18080, 18081, 19000, 19005, 19006]
    probes = {port: listen((host, port)) for port in ports}
    for flags, expected in {
        "--net-allow 127.0.0.0/8": [],
        "--net-allow-bind 18080,19000-19005": [18080, 19000, 19005],
        "--net-allow-bind *": ports,
        "--net-allow-bind 18080-19005 --net-deny-bind 18081": [18080, 19000, 19005],
    }.items():
        results = confined(everywhere, probes, *flags.split())
        assert_all(results, DENIED | {"ok"})
        assert [port for port in ports if results[port] == "ok"] == expected, flags
    results = confined(everywhere, probes, "--net-deny-bind", "19000-19005")
    assert [port for port in ports[1:] if results[port] in DENIED] == [19000, 19005]


def test_an_allowed_listener_serves_outside_callers(everywhere, host, serve):
    code = f"""
import socket
server = socket.create_server(("{host}", 18082)); print(flush=True)
server.accept()[0].sendall(b"hello")
"""
    process = everywhere.popen("run", "--net-allow-bind", 18082, "--", PYTHON, "-Sc", code)
    read_line(process.stdout)
    with socket.create_connection((host, 18082), 30) as client:
        assert client.recv(9) == b"hello"
    assert process.wait(30) == 0
    assert_all(
        confined(everywhere, {"out": connect(serve().target)}, "--net-allow-bind", "*"), DENIED
    )


def test_swapping_the_socket_does_not_listen_without_bind(everywhere):
    port = free_port()
    race(everywhere, "listen-fd", port, 0, "--net-allow-bind", port)


def test_net_local_reaches_its_own_listeners(everywhere):
    code = """
import asyncio, socket
async def main():
    for host in ("127.0.0.1", "::1", "localhost"):
        server = await asyncio.start_server(lambda _, writer: writer.write(b"hello\\n"), host, 0)
        reader, _ = await asyncio.open_connection(host, server.sockets[0].getsockname()[1])
        print((await reader.readline()).decode(), end="")
asyncio.run(main())
"""
    assert everywhere.run("--net-local", "--", PYTHON, "-c", code).ok().stdout == "hello\n" * 3


def test_net_local_serves_node(anywhere):
    code = """const server = require("http").createServer((_, out) => out.end("hello"));
        server.listen(0, "127.0.0.1", () => require("http").get(
          `http://127.0.0.1:${server.address().port}`,
          (reply) => reply.on("data", (text) => { console.log(`${text}`); process.exit(); })));"""
    assert anywhere.run("--net-local", "--", tool("node"), "-e", code).ok().stdout == "hello\n"


def test_net_local_reaches_nobody_else(everywhere, serve, host):
    tcp, udp = serve(), serve(kind=socket.SOCK_DGRAM)
    probes = {
        "outside": connect(tcp.target),
        "same port, own address": (*listen((host, tcp.port)), connect(tcp.target)),
        **sends(udp.target),
    }
    assert_all(confined(everywhere, probes, "--net-local"), REFUSED)
    assert not tcp.reached and not udp.reached


def test_a_port_that_the_sandbox_gave_up_is_no_longer_its_own(everywhere, serve, host):
    code = f"""
import socket, sys
with socket.create_server(("{host}", 0)) as server: target = server.getsockname()
print(target[1], flush=True); sys.stdin.read()
print(socket.socket().connect_ex(target))
"""
    process = everywhere.popen(
        "run", "--net-local", "--", PYTHON, "-Sc", code, stdin=subprocess.PIPE
    )
    successor = serve((host, int(read_line(process.stdout))))
    assert int(process.communicate(timeout=30)[0]) != 0
    assert not successor.reached
