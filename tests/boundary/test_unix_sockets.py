"""Outside Unix sockets are unreachable; the sandbox's own work."""

import os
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
    opened,
    race,
    sends,
)
from support.control import socket_path

STREAM, DGRAM, SEQPACKET = socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_SEQPACKET


def through_a_pair(target, kind):
    """The pair gets descriptors 3 and 4."""
    raw = address(target)[1]
    pair = call("socketpair", socket.AF_UNIX, kind, 0, bytes(8))
    return {
        f"pair {kind} sendto": (pair, call("sendto", 3, b"x", 1, 0, raw, len(raw))),
        f"pair {kind} connect": (pair, call("connect", 3, raw, len(raw))),
    }


@pytest.mark.parametrize("place", ["hidden", "writable", "abstract"])
def test_an_outside_server_is_unreachable(everywhere, serve, outside, place):
    prefix = f"\0{outside}" if place == "abstract" else outside
    stream, packets = serve(f"{prefix}/s"), serve(f"{prefix}/p", SEQPACKET)
    datagram = serve(f"{prefix}/d", DGRAM)
    probes = {
        "stream": connect(stream.target),
        "seqpacket": connect(packets.target, SEQPACKET),
        "datagram": connect(datagram.target, DGRAM),
        **sends(datagram.target),
    }
    # A pair may be of a kind that ignores the address, so only what arrives counts.
    pairs = through_a_pair(datagram.target, DGRAM) | through_a_pair(
        datagram.target, socket.SOCK_RAW
    )
    flags = ["-w", outside] if place == "writable" else []
    for network in ([], ["--net-allow", "tcp://127.0.0.1:1"]):
        assert_all(confined(everywhere, probes, *flags, *network), REFUSED | {"ECONNREFUSED"})
        confined(everywhere, pairs, *flags, *network)
    assert not any(server.reached for server in (stream, packets, datagram))
    assert_all(bare(probes | pairs), "ok")


def test_no_other_name_leads_to_an_outside_server(everywhere, serve, work):
    server = serve(work / "s")
    probes = {
        "relative": connect("s"),
        "symlink": (call("symlinkat", "s", -100, "soft"), connect("soft")),
        "hard link": (call("linkat", -100, "s", -100, "hard", 0), connect("hard")),
        "proc": (call("dup3", opened("s", os.O_PATH), 50, 0), connect("/proc/self/fd/50")),
        "renamed": (call("renameat2", -100, "s", -100, "moved", 0), connect("moved")),
    }
    assert_all(confined(everywhere, probes, "-w", "."), DENIED)
    assert not server.reached


def test_a_name_that_the_sandbox_once_held_is_no_key(everywhere, serve, work):
    code = """
import os, socket, sys
for name in (names := ["s", "\\0" + os.getcwd()]):
    with socket.socket(socket.AF_UNIX) as own: own.bind(name); own.listen()
os.unlink("s"); print(flush=True); sys.stdin.read()
for name in names: print(socket.socket(socket.AF_UNIX).connect_ex(name))
"""
    process = everywhere.popen("run", "-w", ".", "--", PYTHON, "-Sc", code, stdin=subprocess.PIPE)
    read_line(process.stdout)
    servers = [serve(work / "s"), serve(f"\0{work}")]
    assert b"0" not in process.communicate(timeout=30)[0].split()
    assert process.returncode == 0 and not any(server.reached for server in servers)


def test_unix_allow_opens_the_named_socket_alone(everywhere, serve, outside, abi, contained):
    agent, other = serve(outside / "agent"), serve(outside / "other")
    probes = {"agent": connect(agent.target), "other": connect(other.target)}
    results = confined(everywhere, probes, "--unix-allow", agent.target)
    assert results["agent"] == "ok" and agent.reached
    assert results["other"] in DENIED and not other.reached
    if has_datagrams(abi, contained):
        log = serve(outside / "log", DGRAM)
        assert_all(confined(everywhere, sends(log.target), "--unix-allow", log.target), "ok")
        assert [log.recv(9) for _ in range(3)] == [b"x"] * 3


def test_a_missing_socket_is_refused(sandlock):
    sandlock.run("--unix-allow", "missing", "--", "true").refused("missing")


def test_no_grant_reaches_a_control_socket(everywhere, sandlock, private, runtime_dir):
    other = socket_path(sandlock.start())
    probes = {"another's": connect(other), "its own": connect(socket_path("self"))}
    assert_all(confined(everywhere, probes, "--name", "self", "-r", private), DENIED)
    (private / "link").symlink_to(other)
    grants = [
        ["-w", private],
        *(["--unix-allow", p] for p in (other, runtime_dir, private / "link")),
    ]
    for flags in grants:
        if everywhere.run(*flags, "--", "true").returncode != 125:
            assert_all(confined(everywhere, probes, "--name", "self", *flags), DENIED)


def test_the_sandboxs_own_sockets_work(everywhere, work):
    (work / "own.py").write_text("""
import multiprocessing, os, socket
if __name__ == "__main__":
    for name in ("own", os.environ["TMPDIR"] + "/own", "\\0" + os.getcwd()):
        server = socket.socket(socket.AF_UNIX); server.bind(name); server.listen()
        assert os.fsdecode(server.getsockname()) == name
        client = socket.socket(socket.AF_UNIX); client.connect(name)
        read, write = os.pipe()
        socket.send_fds(client, [b"x"], [write])
        os.write(socket.recv_fds(server.accept()[0], 1, 1)[1][0], b"passed")
        print(os.read(read, 6).decode())
    child = multiprocessing.get_context("forkserver").Process(target=print, args=["forked"])
    child.start(); child.join()
""")
    output = everywhere.run("-w", ".", "--", PYTHON, "-u", "own.py").ok().stdout
    assert output.split() == ["passed"] * 3 + ["forked"]


def test_the_sandboxs_own_datagram_sockets_work(sandlock, abi):
    raw = address("own")[1]
    server = (call("socket", socket.AF_UNIX, DGRAM, 0), call("bind", FIRST, raw, len(raw)))
    probe = (*server, *sends("own").values(), call("read", FIRST, bytes(1), 1))
    assert_all(confined(sandlock.at_abi(abi), {"own": probe}, "-w", "."), "ok")


def test_a_socket_is_made_only_where_files_may_be(everywhere, outside):
    raw = address(outside / "new")[1]
    probe = {"bind": call("bind", call("socket", socket.AF_UNIX, STREAM, 0), raw, len(raw))}
    assert_all(confined(everywhere, probe, "-r", outside), DENIED)
    assert not (outside / "new").exists()
    assert_all(confined(everywhere, probe, "-w", outside), "ok")


@pytest.mark.parametrize("mode", ["unix-connect", "unix-link"])
def test_swapping_the_address_gains_nothing(everywhere, serve, outside, mode):
    good, bad = serve(outside / "a").answer(), serve(outside / "b")
    race(everywhere, mode, good.target, bad.target, "-w", ".", "--unix-allow", good.target)
    assert not bad.reached


@pytest.mark.parametrize("mode", ["unix-send", "unix-name", "unix-socket"])
def test_swapping_a_datagrams_address_gains_nothing(sandlock, abi, serve, outside, mode):
    good, bad = serve(outside / "a", DGRAM), serve(outside / "b", DGRAM)
    flags = ["-w", outside, "--unix-allow", good.target]
    race(sandlock.at_abi(abi), mode, good.target, bad.target, *flags)
    assert not bad.reached


def test_a_blocked_call_stalls_no_other(everywhere, serve, outside):
    full, free = serve(outside / "full"), serve(outside / "free")
    full.listen(0)
    code = f"""
import os, socket, threading
def dial(name): socket.socket(socket.AF_UNIX).connect(name)
dial("{full.target}")
blocked = [threading.Thread(target=dial, args=["{full.target}"], daemon=True) for _ in range(40)]
for thread in blocked: thread.start()
for _ in range(20): dial("{free.target}"); os.chmod(".", 0o755)
print(sum(thread.is_alive() for thread in blocked))
"""
    flags = ["-w", ".", "--unix-allow", full.target, "--unix-allow", free.target]
    assert everywhere.run(*flags, "--", PYTHON, "-Sc", code).ok().stdout == "40\n"


def test_an_abstract_name_that_nobody_holds_refuses_as_it_does_bare(everywhere, serve):
    held, free = (f"\0sandlock-test-{os.getpid()}-{end}" for end in ("held\0", "hel"))
    server = serve(held)
    probes = {"held": connect(held), "free": connect(free)}
    assert confined(everywhere, probes) == {"held": "EPERM", "free": "ECONNREFUSED"}
    assert not server.reached
    assert bare(probes) == {"held": "ok", "free": "ECONNREFUSED"}


def test_a_brokered_send_passes_a_tls_record_type_on(sandlock, serve):
    code = f"""
import socket
SOL_TLS, TLS_SET_RECORD_TYPE = 282, 1
with socket.create_connection({serve().target}) as out:
    print(out.sendmsg([b"x"], [(SOL_TLS, TLS_SET_RECORD_TYPE, b"\\x17")]))
"""
    result = sandlock.at_abi(6).run("--net-allow", "127.0.0.1", "--", PYTHON, "-Sc", code)
    assert result.ok().stdout == "1\n"


def test_a_brokered_send_carries_the_supervisors_pid(sandlock):
    """A stated limit below ABI 10. A plain send is never brokered."""
    code = """
import os, socket, struct
ours, theirs = socket.socketpair()
theirs.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
for send in (lambda: ours.send(b"x"), lambda: ours.sendmsg([b"x"])):
    send()
    print(struct.unpack("3i", theirs.recvmsg(1, 99)[1][0][2])[0])
print(os.getpid())
"""
    process = sandlock.at_abi(6).popen("run", "--", PYTHON, "-Sc", code)
    plain, brokered, own = map(int, process.communicate()[0].split())
    assert (plain, brokered) == (own, process.pid)
