"""Serving other machines: --host, TLS, the access log and the unit."""

import json
import shlex
import socket
import ssl
import subprocess

import pytest

from network.island import PRIVATE, PUBLIC, Island
from support import PATIENCE, ROOT, has_user_namespaces, require, wait_for
from support.authority import Authority

from .helpers import bash

KEY = "e2b_" + "d" * 40
# A second namespace, as another container has, joined to the island by a pair of devices.
NEIGHBOUR = """set -e; PATH=$PATH:/sbin; export island=$$
unshare --net sh -ec 'ip link add near type veth peer name far netns $island
  nsenter -t $island -n sh -ec "ip addr add 10.9.0.1/24 dev far; ip link set far up"
  ip addr add 10.9.0.2/24 dev near; ip link set near up; "$@"; ip link del near' sh "$@"
"""


@pytest.fixture
def key_file(outside):
    (outside / "key").write_text(KEY)
    return outside / "key"


@pytest.fixture
def tls(outside):
    authority = Authority(outside)
    certificate, key = authority.issue("boxes.test", "*.boxes.test", "127.0.0.1")
    return authority.pem, ["--tls-cert", certificate, "--tls-key", key]


def test_another_address_needs_a_key_file_and_tls_or_its_waiver(sandlock, key_file, tls):
    def attempt(*flags):
        return sandlock("serve", "--port", 0, *flags)

    _, flags = tls
    attempt("--host", "0.0.0.0", *flags).refused("--key-file")
    attempt("--host", "::", "--key-file", key_file).refused("--insecure-no-tls")
    attempt("--host", "example.com").refused("not an address")
    attempt(*flags[:2]).refused("--tls-key")
    attempt(*flags, "--insecure-no-tls").refused("not both")
    attempt("--tls-cert", key_file, "--tls-key", flags[3]).refused("--tls-cert")
    attempt("--tls-cert", tls[0], "--tls-key", flags[3]).refused("--tls-key")
    attempt("--domain", "a b").refused("--domain")


@pytest.mark.parametrize("has_tls", [True, False])
def test_a_client_in_another_namespace(serve, sandlock, outside, key_file, tls, has_tls):
    require(has_user_namespaces(), "user namespaces")
    authority, flags = tls if has_tls else (tls[0], ["--insecure-no-tls"])
    island = Island(outside, as_root=True)
    try:
        enter = [*map(str, island.enter)]
        flags += ["--host", "0.0.0.0", "--key-file", key_file, "--domain", "boxes.test"]
        server = serve(*flags, "--net-allow", "*", "-r", outside, program=sandlock.under(*enter))
        scheme, domain = "https" if has_tls else "http", f"boxes.test:{server.port}"
        assert server.env["E2B_API_URL"] == f"{scheme}://{domain}"

        def curl(name, path, *more):
            command = ["curl", "-sS", "--cacert", authority, "--connect-to", "::10.9.0.1:", *more]
            command = [*enter, "sh", "-c", NEIGHBOUR, "sh", *command]
            return subprocess.check_output([*map(str, command), f"{scheme}://{name}{domain}{path}"])

        assert json.loads(curl("", "/health")) == {"status": "ok"}
        assert json.loads(curl("api.", "/sandboxes", "-d{}"))["code"] == 401
        made = json.loads(curl("api.", "/sandboxes", "-d{}", f"-HX-API-Key: {KEY}"))
        name, token = made["sandboxID"], f"-HX-Access-Token: {made['envdAccessToken']}"
        assert made["domain"] == domain
        assert curl(f"49983-{name}.", f"/files?path={outside}/secret", token) == b"secret\n"

        def inside(script):
            return sandlock("exec", name, "--", "bash", "-c", script)

        assert inside(f"cat {tls[1][3]}").returncode == int(has_tls)
        other = island.serve("0.0.0.0", 8001).port
        for address in (PUBLIC, PRIVATE, "127.0.0.1", "127.0.0.9"):
            inside(f"exec 3<>/dev/tcp/{address}/{other}").ok()
            assert inside(f"exec 3<>/dev/tcp/{address}/{server.port}").returncode == 1
        server.stop()
    finally:
        island.close()


def test_tls_notices_a_client_that_leaves_and_outlasts_one_that_babbles(serve, tls):
    authority, flags = tls
    server = serve(*flags)
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as plain:
        plain.sendall(b"GET /health HTTP/1.1\r\n\r\n")
        assert b"HTTP" not in plain.makefile("rb").read()
    server.tls = ssl.create_default_context(cafile=authority)
    box = server.create()
    assert len(box.sh("head -c 20000000 /dev/zero")[1]) == 20_000_000
    box.stream("/filesystem.Filesystem/WatchDir", {"path": "~"}).until(lambda e: e.step()).close()
    wait_for(lambda: not server.running("sandlock-files"))


def test_the_access_log_holds_no_secret(serve, work):
    server = serve("--access-log", "log")
    box = server.create(envVars={"TOKEN": "hush"})
    box.stream("Start", bash("true hush")).finish()
    box.open("GET", "/files?path=hush&signature=hush").read()
    server.open("GET", "/hush", None, {"Host": f"80-{box.id}.localhost"}).read()
    server.api("GET", '/odd%0a"', **{"X-API-Key": "hush"})
    wait_for(lambda: (work / "log").read_text().count("\n") == 5)
    text = (work / "log").read_text()
    for secret in ("hush", server.key, box.headers["X-Access-Token"]):
        assert secret not in text
    lines = [json.loads(line) for line in text.splitlines()]
    assert {
        (one.get("path", one.get("port")), one["status"], one.get("sandbox")) for one in lines
    } == {
        ("/v2/sandboxes", 201, None),
        ("/process.Process/Start", 200, box.id),
        ("/files", 404, box.id),
        (80, 502, box.id),
        ('/odd%0a"', 401, None),
    }
    assert {one["client"] for one in lines} == {"127.0.0.1"}
    assert (work / "log").stat().st_mode & 0o777 == 0o600


def test_the_units_commands_start_a_server(serve, home):
    lines = (ROOT / "packaging/sandlock-serve.service").read_text().splitlines()
    unit = dict(line.split("=", 1) for line in lines if "=" in line and not line.startswith("#"))

    def words(name):
        text = unit[name].replace("%E", f"{home}/.config")
        return [word for word in shlex.split(text.replace("$$", "$")) if word != "$OPTIONS"]

    keys = set()
    for _ in range(2):
        subprocess.run(words("ExecStartPre"), check=True)
        keys.add(serve(*words("ExecStart")[2:]).key)
    assert keys == {(home / ".config/sandlock/serve.key").read_text().strip()}
    assert unit["StandardOutput"] == "null"  # where the key is printed
