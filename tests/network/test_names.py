"""Rules on names. Every test stays on an island with its own resolver."""

import socket
import struct
import subprocess

import pytest

from live.helpers import Approver, Servant, fields, parse_events
from network.island import LINK_LOCAL, PRIVATE, PUBLIC, PUBLIC_TOO, RESOLVER, Island, wire
from support import PYTHON, has_user_namespaces, read_line, require, tool
from support.calls import DENIED, FIRST, address, assert_all, call, confined, connect

# Prints the address that it reached for each HOST:PORT, or "no".
DIAL = """
import socket, sys
for line in sys.stdin:
    host, port = line.split(":")
    try: print(socket.create_connection((host, int(port))).getpeername()[0], flush=True)
    except OSError: print("no", flush=True)
"""


@pytest.fixture
def island(outside):
    require(has_user_namespaces(), "user namespaces")
    made = Island(outside)
    made.records |= {"good.test": PUBLIC, "a.b.good.test": PUBLIC, "other.test": PUBLIC_TOO}
    for host in (PUBLIC, PUBLIC_TOO, PRIVATE, LINK_LOCAL, "127.0.0.1"):
        made.serve(host, 8000).answer()
    yield made
    made.close()


@pytest.fixture
def ashore(sandlock, island):
    return sandlock.under(*island.enter)


@pytest.fixture
def program(ashore, abi, contained):
    return (ashore.in_container() if contained else ashore).at_abi(abi)


def dial(program, rules, *targets):
    flags = [word for rule in rules for word in ("--net-allow", rule)]
    lines = "".join(f"{target}{'' if ':' in target else ':8000'}\n" for target in targets)
    return program.run(*flags, "--", PYTHON, "-Sc", DIAL, input=lines).ok().stdout.split()


def was_asked(island, word):
    return any(word.encode() in query.lower() for query in island.asked)


def test_a_name_opens_that_host_and_port_alone(program, island):
    closed_port = island.serve(PUBLIC, 8001)
    targets = ["good.test", "GOOD.test.", "good.test:8001", "a.b.good.test", "other.test"]
    results = dial(program, ["good.test:8000"], *targets, PUBLIC_TOO)
    assert results == [PUBLIC, PUBLIC, "no", "no", "no", "no"]
    assert not closed_port.reached
    assert was_asked(island, "good") and not was_asked(island, "other")


def test_a_wildcard_opens_sub_domains_and_no_inner_address(program, island):
    inner = {"p.good.test": PRIVATE, "l.good.test": LINK_LOCAL, "lo.good.test": "127.0.0.1"}
    island.records |= inner | {"zero.good.test": "0.0.0.0", "notgood.test": PUBLIC_TOO}
    refused = ["good.test", "notgood.test", *inner, "zero.good.test", *inner.values()]
    results = dial(program, ["*.good.test"], "a.b.good.test", *refused)
    assert results == [PUBLIC] + ["no"] * len(refused)
    assert dial(program, ["p.good.test"], "p.good.test") == [PRIVATE]


def test_aliases_and_the_hosts_file_are_followed(program, island):
    island.records["alias.test"] = "other.test"
    assert dial(program, ["alias.test"], "alias.test", "other.test") == [PUBLIC_TOO, "no"]
    results = dial(program, ["listed.test", "localhost:8000"], "listed.test", "localhost")
    assert results == [PUBLIC_TOO, "127.0.0.1"]


def test_an_address_that_changes_mid_run_still_works(program, island):
    command = ["run", "--net-allow", "good.test", "--", PYTHON, "-Sc", DIAL]
    process = program.popen(*command, stdin=subprocess.PIPE, bufsize=0)
    for host in (PUBLIC, PUBLIC_TOO):
        island.records["good.test"] = host
        process.stdin.write(b"good.test:8000\n")
        assert read_line(process.stdout) == host
    process.communicate(timeout=30)


def test_a_denied_address_wins_over_a_name(program):
    command = ["--net-allow", "good.test", "--net-deny", PUBLIC, "--", PYTHON, "-Sc", DIAL]
    assert program.run(*command, input="good.test:8000\n").stdout == "no\n"


def test_open_rules_resolve_every_name(program):
    assert dial(program, ["*"], "other.test") == [PUBLIC_TOO]
    assert dial(program, [":8000"], "other.test") == [PUBLIC_TOO]


def test_without_a_name_rule_nothing_is_asked(program, island):
    assert dial(program, [], "good.test") == ["no"]
    assert dial(program, [PUBLIC], "good.test", PUBLIC) == ["no", PUBLIC]
    assert island.asked == []


def test_no_handmade_query_carries_another_name_out(program, island):
    def query(*names, extra=b""):
        questions = b"".join(name + b"\0\1\0\1" for name in names)
        return struct.pack("!6H", 7, 0x100, len(names), 0, 0, 0) + questions + extra

    good = wire("good.test")
    queries = [
        query(wire("hunter2.test")),
        query(wire("good.test.hunter2.test")),
        query(b"\x11good.test\0hunter2\0"),
        query(good, wire("hunter2.test")),
        query(good, extra=b"hunter2"),
    ]
    elsewhere = island.serve(PUBLIC_TOO, 53, socket.SOCK_DGRAM)
    probes = {}
    for number, data in enumerate(queries):
        for host in (RESOLVER, PUBLIC_TOO):
            for kind, prefix in ((socket.SOCK_DGRAM, b""), (1, struct.pack("!H", len(data)))):
                probes[f"{number} {host} {kind}"] = (
                    call("socket", socket.AF_INET, kind, 0),
                    call("connect", FIRST, address((host, 53))[1], 16),
                    call("write", FIRST, prefix + data, len(prefix + data)),
                    call("ppoll", [3 | 1 << 32], 1, [0, 20_000_000], 0, 0),
                )
    assert "ok" in confined(program, probes, "--net-allow", "good.test").values()
    assert not was_asked(island, "hunter2") and not elsewhere.reached


def test_only_loopback_is_open_under_net_local(program):
    probes = {host: connect((host, 8000)) for host in (PUBLIC, PRIVATE)}
    assert_all(confined(program, probes, "--net-local"), DENIED)


CLIENTS = {
    "curl": ["-sS", "URL"],
    "node": ["-e", "fetch('URL').then((r) => r.text()).then((t) => process.stdout.write(t))"],
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("abi", [2, None])
def test_real_clients_need_no_proxy_settings(program, client):
    def fetch(host):
        words = [word.replace("URL", f"http://{host}:8000/") for word in CLIENTS[client]]
        return program.run(
            "--clean-env", "--net-allow", "good.test:8000", "--", tool(client), *words
        )

    assert fetch("good.test").ok().stdout == "hello\n"
    assert fetch("other.test").returncode != 0


def test_git_clones_by_name(ashore, island, outside):
    script = """git init -q origin && cd origin && git -c user.name=T -c user.email=t@example.com \
        commit -qm first --allow-empty && git update-server-info"""
    subprocess.run(script, shell=True, check=True, cwd=outside)
    server = [PYTHON, "-um", "http.server", "-b", PUBLIC, "-d", outside, 8002]
    with subprocess.Popen(map(str, [*island.enter, *server]), stdout=subprocess.PIPE) as process:
        try:
            read_line(process.stdout)
            clone = (
                "git clone -q http://good.test:8002/origin/.git && git -C origin log --format=%s"
            )
            result = ashore.sh(clone, "--clean-env", "-w", ".", "--net-allow", "good.test")
        finally:
            process.kill()
    assert result.ok().stdout == "first\n"


def test_a_name_is_allowed_and_revoked_while_it_runs(program, island):
    servant = Servant(program, "--adjustable")
    assert servant("dial", 8000, "good.test") == "no such name"
    program("allow", "box", "--net-allow", "good.test:8000").ok()
    assert servant("dial", 8000, "good.test") == "ok"
    program("revoke", "box", "--net-allow", "good.test:8000").ok()
    assert servant("dial", 8000, "good.test") == "no such name"
    assert servant("dial", 8000, PUBLIC) == "EACCES"


def test_a_name_is_asked_about_before_it_leaves(program, island):
    servant = Servant(program, "--ask")
    with Approver() as approver:
        servant.begin("dial", 8000, "other.test")
        assert approver.answer("no")["target"] == "other.test"
        assert servant.result() == "no such name" and not was_asked(island, "other")
        servant.begin("dial", 8000, "good.test")
        asked = [approver.answer("once")["target"] for _ in range(2)]
        assert (asked, servant.result()) == (["good.test", "good.test:8000"], "ok")
        servant.begin("dial", 8000, "a.b.good.test")
        approver.answer("sandbox")
        assert servant.result() == "ok"


@pytest.mark.parametrize("rule", ["good.test", "*"])
def test_the_audit_has_each_name(program, work, rule):
    servant = Servant(program, "--audit", "log", "--net-allow", rule)
    assert servant("dial", 8000, "good.test") == "ok"
    events = parse_events((work / "log").read_text())
    assert set(fields(events, "lookup", "name")) == {"good.test"}
    assert fields(events, "connect", "target") == ["good.test:8000"]
    assert fields(events, "connect", "address") == [f"{PUBLIC}:8000"]


def test_a_name_that_leads_inside_is_asked_about_by_its_address(ashore, island):
    island.records["inner.good.test"] = LINK_LOCAL
    servant = Servant(ashore, "--ask", "--net-allow", "*.good.test")
    with Approver() as approver:
        servant.begin("dial", 8000, "inner.good.test")
        question = approver.answer("no")
    assert question["target"] == f"{LINK_LOCAL}:8000" and question["sensitive"]


def test_an_audit_leaves_a_name_server_that_a_rule_opens_alone(ashore):
    rules = ["--net-allow", RESOLVER, "--net-allow", PUBLIC]
    assert Servant(ashore, "--audit", "log", *rules)("dial", 8000, "good.test") == "ok"


def test_a_lasting_sandbox_takes_commands_after_a_lookup(program):
    name = program.start("--net-allow", "good.test:8000")
    for _ in range(3):
        done = program("exec", name, "--", PYTHON, "-Sc", DIAL, input="good.test:8000\n")
        assert done.ok().stdout == f"{PUBLIC}\n"


@pytest.mark.parametrize(("denial", "asks"), [(":53", False), ("udp://*", True), (RESOLVER, True)])
def test_only_closing_port_53_stops_the_look_ups_of_an_open_network(ashore, island, denial, asks):
    result = ashore.run("--net-deny", denial, "--", PYTHON, "-Sc", DIAL, input="good.test:8000\n")
    assert result.ok().stdout.strip() == (PUBLIC if asks else "no")
    assert bool(island.asked) == asks
