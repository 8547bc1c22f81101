"""Rules on addresses and ports, against servers on loopback."""

import socket
import subprocess

import pytest

from support import PYTHON, read_line
from support.calls import (
    DENIED,
    FIRST,
    REFUSED,
    address,
    assert_all,
    bare,
    call,
    confined,
    connect,
    has_datagrams,
    listen,
    race,
    sends,
)

STREAM, DGRAM = socket.SOCK_STREAM, socket.SOCK_DGRAM
MPTCP, SCTP = 262, 132


def reachable(sandlock, servers, *flags):
    results = confined(sandlock, {name: connect(s.target) for name, s in servers.items()}, *flags)
    assert_all(results, DENIED | {"ok"})
    return {name for name, result in results.items() if result == "ok"}


def test_the_network_is_off_by_default(everywhere, serve):
    tcp, tcp6, udp = serve(), serve(("::1", 0)), serve(kind=DGRAM)
    probes = {
        "tcp": connect(tcp.target),
        "tcp6": connect(tcp6.target),
        "udp": connect(udp.target, DGRAM),
        "listen": listen(("127.0.0.1", 0)),
        **sends(udp.target),
    }
    assert_all(confined(everywhere, probes), REFUSED)
    assert not any(server.reached for server in (tcp, tcp6, udp))
    assert_all(bare(probes), "ok")


def test_a_failed_send_opens_no_port(everywhere):
    """The kernel binds a UDP socket before it notices that a write has no destination."""
    code = """
import contextlib, os, select, socket, sys
with contextlib.suppress(OSError):
    own = socket.socket(type=socket.SOCK_DGRAM)
    with contextlib.suppress(OSError): os.write(own.fileno(), b"x")
    print(own.getsockname()[1], flush=True); sys.stdin.read()
    sys.exit(len(select.select([own], [], [], 0)[0]))
print(0)
"""
    process = everywhere.popen("run", "--", PYTHON, "-Sc", code, stdin=subprocess.PIPE)
    if port := int(read_line(process.stdout)):
        with socket.socket(type=DGRAM) as sender:
            sender.sendto(b"x", ("127.0.0.1", port))
    process.communicate(timeout=30)
    assert process.returncode == 0


def test_rules_pick_hosts_and_ports(everywhere, serve):
    a, b = serve(("127.0.1.1", 0)), serve(("127.0.1.1", 0))
    servers = {"a": a, "b": b, "c": serve(("127.0.2.1", a.port)), "6": serve(("::1", 0))}
    for flags, expected in {
        f"--net-allow 127.0.1.1:{a.port}": "a",
        f"--net-allow tcp://127.0.1.1:{a.port},{b.port}": "ab",
        "--net-allow 127.0.1.1": "ab",
        "--net-allow 127.0.2.0/24": "c",
        f"--net-allow :{a.port}": "ac",
        f"--net-allow [::1]:{servers['6'].port} --net-allow 127.0.2.1": "c6",
        "--net-allow *": "abc6",
        "--net-deny 127.0.1.0/24": "c6",
        "--net-deny [::1] --net-deny 127.0.2.1": "ab",
        "--net-allow 127.0.0.0/8 --net-deny 127.0.1.1": "c",
        "--net-allow 127.0.1.1 --net-deny 127.0.0.0/8": "",
    }.items():
        assert reachable(everywhere, servers, *flags.split()) == set(expected), flags


def test_a_rule_may_name_its_transport(everywhere, serve, abi, contained):
    tcp = serve(("127.0.3.1", 0))
    udp, other = serve(tcp.target, DGRAM), serve(kind=DGRAM)
    rule = f"127.0.3.1:{tcp.port}"
    datagrams = sends(udp.target) | {"connect": connect(udp.target, DGRAM)}
    assert_all(confined(everywhere, datagrams, "--net-allow", f"tcp://{rule}"), REFUSED)
    assert not udp.reached
    if not has_datagrams(abi, contained):
        everywhere.run("--net-allow", f"udp://{rule}", "--", "true").refused("udp")
        return
    assert not reachable(everywhere, {"tcp": tcp}, "--net-allow", f"udp://{rule}")
    for spelling in (rule, f"udp://{rule}"):
        assert_all(confined(everywhere, datagrams, "--net-allow", spelling), "ok")
        assert [udp.recv(9) for _ in range(3)] == [b"x"] * 3

    elsewhere = serve(("127.0.3.2", tcp.port), DGRAM)
    good, bad = address(udp.target)[1], address(elsewhere.target)[1]
    made = call("socket", socket.AF_INET, DGRAM, 0)
    probes = sends(other.target) | {
        "after a good connect": (
            made,
            call("connect", FIRST, good, 16),
            call("sendto", FIRST, b"x", 1, 0, bad, 16),
        ),
        "with no family": call("sendto", made, b"x", 1, 0, bytes(2) + bad[2:], 16),
    }
    assert_all(confined(everywhere, probes, "--net-allow", rule), REFUSED | {"EINVAL"})
    batch = [word for to in (good, bad) for word in (to, 16, [b"x", 1], 1, 0, 0, 0, 0)]
    confined(everywhere, {"mixed": call("sendmmsg", made, batch, 2, 0)}, "--net-allow", rule)
    assert not other.reached and not elsewhere.reached


def test_other_spellings_of_a_closed_address_are_closed(everywhere, serve):
    v4, v6 = serve(), serve(("::1", 0))
    probes = {
        "mapped": connect(("::ffff:127.0.0.1", v4.port)),
        "0.0.0.0": connect(("0.0.0.0", v4.port)),
        "mapped 0.0.0.0": connect(("::ffff:0.0.0.0", v4.port)),
        "::": connect(("::", v6.port)),
    }
    flags = ["--net-deny", "127.0.0.0/8", "--net-deny", "[::1]"]
    assert_all(confined(everywhere, probes, *flags), DENIED)
    assert not v4.reached and not v6.reached
    assert_all(bare(probes), "ok")


@pytest.mark.parametrize("rules", ["", "--net-allow 127.0.4.1", "--net-local"])
def test_side_doors_are_closed(everywhere, serve, rules):
    server = serve()
    probes = {
        "mptcp": connect(server.target, STREAM, MPTCP),
        "sctp": call("socket", socket.AF_INET, STREAM, SCTP),
        "raw": call("socket", socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP),
        "ping": call("socket", socket.AF_INET, DGRAM, socket.IPPROTO_ICMP),
        "packet": call("socket", socket.AF_PACKET, socket.SOCK_RAW, 0),
        "vsock": call("socket", socket.AF_VSOCK, STREAM, 0),
        "vsock, high bits": call("socket", socket.AF_VSOCK | 1 << 32, STREAM, 0),
        "listen without bind": call("listen", call("socket", socket.AF_INET, STREAM, 0), 1),
        **sends(server.target, STREAM, socket.MSG_FASTOPEN),
    }
    if rules == "--net-local":
        del probes["listen without bind"]  # it is kept to loopback
    assert_all(confined(everywhere, probes, *rules.split()), REFUSED)
    assert not server.reached


def test_an_allowed_connection_behaves_as_it_does_bare(everywhere, serve):
    server, closed = serve().answer(), socket.socket()
    closed.bind(("127.0.0.1", 0))
    code = f"""
import os, select, socket
for blocking in (True, False):
    s = socket.socket(); s.setblocking(blocking)
    s.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    assert s.connect_ex({server.target}) in ((0,) if blocking else (0, 115))
    select.select([], [s], [])
    assert s.getpeername() == {server.target} and os.get_blocking(s.fileno()) == blocking
    assert s.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY) and not s.get_inheritable()
    s.setblocking(True); s.sendmsg([b"GET ", b"/"]); print(s.recv(999).split()[-1].decode())
print(socket.socket().connect_ex({closed.getsockname()}))
"""
    with closed:
        result = everywhere.run("--net-allow", "127.0.0.1", "--", PYTHON, "-Sc", code)
    assert result.ok().stdout.split() == ["hello", "hello", "111"]


def test_swapping_the_address_gains_nothing(everywhere, serve, abi, contained):
    good, bad = serve().answer(), serve()
    race(everywhere, "ip-connect", good.port, bad.port, "--net-allow", f"127.0.0.1:{good.port}")
    assert not bad.reached
    if has_datagrams(abi, contained):
        good, bad = serve(kind=DGRAM), serve(kind=DGRAM)
        for mode in ["ip-send"] if contained else ["ip-send", "ip-name", "ip-socket"]:
            race(everywhere, mode, good.port, bad.port, "--net-allow", f"127.0.0.1:{good.port}")
        assert good.reached and not bad.reached


def test_a_connect_that_hangs_stalls_nothing(everywhere, serve):
    full, free = serve(), serve()
    full.listen(0)
    code = f"""
import socket, threading
def dial(target): s = socket.socket(); s.connect(target); return s
first = dial({full.target})
blocked = [threading.Thread(target=dial, args=[{full.target}], daemon=True) for _ in range(20)]
for thread in blocked: thread.start()
for _ in range(20): dial({free.target})
print(any(thread.is_alive() for thread in blocked))
"""
    result = everywhere.run("--net-allow", "127.0.0.1", "--", PYTHON, "-Sc", code)
    assert result.ok().stdout == "True\n"


@pytest.mark.parametrize(
    "flags",
    [
        "--net-allow https://example.test",
        "--net-allow example.test:99999",
        "--net-allow 10.0.0.0/33",
        "--net-deny example.test",
        "--net-allow-bind 9-1",
        "--net-deny-bind http",
    ],
)
def test_a_bad_rule_is_refused(sandlock, flags):
    assert sandlock.run(*flags.split(), "--", "echo", "ran").refused(flags.split()[0]).stdout == ""
