"""Real clients trust the sandbox's authority with no setting, and reach a corporate proxy."""

import os
import select
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from network.island import PRIVATE
from proxy.helpers import (
    CURL,
    HTTP2_GREETING,
    HTTP2_SETTINGS,
    VALUE,
    VERSIONS,
    WITH_KEY,
    basic,
    send_raw,
    status_of,
)
from support import PYTHON, REAL_HOME, tool, wait_for
from support.origin import Response, echo

GO = """package main
import ("net/http"; "os")
func main() {
    request, _ := http.NewRequest("GET", os.Args[1], nil)
    request.Header.Set("Authorization", "Bearer " + os.Getenv("KEY"))
    if _, err := http.DefaultClient.Do(request); err != nil { panic(err) }
}"""
JAVA = """import java.net.http.*;
class Fetch { public static void main(String[] arguments) throws Exception {
    HttpClient.newHttpClient().send(HttpRequest.newBuilder(java.net.URI.create(arguments[0]))
        .header("Authorization", "Bearer " + System.getenv("KEY")).build(),
        HttpResponse.BodyHandlers.ofString());
} }"""
HEADER = "{'Authorization': 'Bearer ' + __import__('os').environ['KEY']}"
PYTHON_CLIENTS = {
    "urllib": f"import sys, urllib.request as r; r.urlopen(r.Request(sys.argv[1], None, {HEADER}))",
    "requests": f"import sys, pip._vendor.requests as r; r.get(sys.argv[1], headers={HEADER})",
    "httpx": f"import sys, httpx; httpx.Client(http2=True).get(sys.argv[1], headers={HEADER})",
}


def was_authorized(api):
    return api.requests[0]["authorization"] == f"Bearer {VALUE}"


@pytest.mark.parametrize("client", PYTHON_CLIENTS)
def test_python(sandlock, api, client):
    sandlock.run(*api.flags, "--", sys.executable, "-Bc", PYTHON_CLIENTS[client], api.url).ok()
    assert was_authorized(api)


@pytest.mark.parametrize(
    "code",
    [
        "fetch(process.argv[1], { headers })",
        "require('https').get(process.argv[1], { headers }, () => process.exit())",
        "require('http2').connect(process.argv[1]).request(headers)"
        ".on('response', () => process.exit())",
    ],
    ids=["fetch", "https", "http2"],
)
def test_node(sandlock, api, code):
    code = f"const headers = {{ authorization: 'Bearer ' + process.env.KEY }}; {code}"
    sandlock.run(*api.flags, "--", tool("node"), "-e", code, api.url).ok()
    assert was_authorized(api)


@pytest.mark.once
def test_go(sandlock, api, work):
    (work / "fetch.go").write_text(GO)
    build = [tool("go"), "build", "-gcflags=all=-N -l -dwarf=false", "fetch.go"]
    subprocess.run(build, check=True, env=os.environ | {"CGO_ENABLED": "0"})
    sandlock.run(*api.flags, "--", "./fetch", api.url).ok()
    assert was_authorized(api) and api.requests[0].version == "HTTP/2"


def test_java(sandlock, api, work):
    (work / "Fetch.java").write_text(JAVA)
    sandlock.run(*api.flags, "-r", work, "--", tool("java"), "Fetch.java", api.url).ok()
    assert was_authorized(api) and api.requests[0].version == "HTTP/2"


@pytest.fixture
def with_cargo(sandlock, api):
    variables = {"PATH": f"{Path(tool('cargo')).parent}:{os.environ['PATH']}"}
    variables["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", REAL_HOME / ".rustup")
    variables |= dict.fromkeys(["CARGO_HOME", "CARGO_HTTP_CAINFO"])
    flags = [*api.flags, "-p", "project", "-p", "rust"]
    if Path(tool("cargo")).resolve().is_relative_to("/usr/bin"):  # it may ignore SSL_CERT_FILE
        flags += ["--http-inject-ca", "/etc/ssl/certs/ca-certificates.crt"]
    return sandlock.with_flags(*flags).under(**variables)


@pytest.mark.once
def test_cargo_reaches_a_registry(with_cargo, api):
    api.routes["*"] = lambda _: Response(status=404)
    with_cargo.sh(f"cargo search --index sparse+{api.url}/ x")
    assert api.targets


@pytest.mark.once
def test_cargo_logs_in_to_git(with_cargo, api, work):
    api.routes["*"] = lambda _: Response(status=401, fields={"www-authenticate": "Basic"})
    (work / "src").mkdir()
    (work / "src/lib.rs").touch()
    (work / "Cargo.toml").write_text(
        f'[package]\nname = "p"\nversion = "0.1.0"\n[dependencies]\nq.git = "{api.url}/q"\n'
    )
    helper = "!echo username=me; echo password=$KEY #"
    with_cargo.sh(f"git config --global credential.helper '{helper}'; cargo fetch")
    assert basic(f"me:{VALUE}") in [request["authorization"] for request in api.requests]


def test_git(sandlock, api, work, outside):
    git = ["git", "-C", outside, "-c", "user.name=T", "-c", "user.email=t@example.com"]
    for step in ("init -q", "add secret", "commit -qm first", "update-server-info"):
        subprocess.run([*git, *step.split()], check=True)

    def serve_file(request):
        if request["authorization"] != basic(f"me:{VALUE}"):
            return Response(status=401, fields={"www-authenticate": 'Basic realm="git"'})
        path = outside / ".git" / request.target.partition("?")[0].lstrip("/")
        return Response(path.read_bytes()) if path.is_file() else Response(status=404)

    api.routes["*"] = serve_file
    sandlock.sh(f'git clone -q "https://me:$KEY@{api.place}/" copy', *api.flags, "-w", work).ok()
    assert (work / "copy/secret").exists() and VALUE not in (work / "copy/.git/config").read_text()


@pytest.fixture
def corporate(island, origins, web):
    """A proxy that needs a login, and is the only one to know where far.test and away.test are."""

    def tunnel(request):
        host, port = request.target.split(":")
        origin = far[host, int(port)]

        def carry(link):
            link.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            with socket.create_connection(("127.0.0.1", origin.port)) as server:
                while data := (ready := select.select([link, server], [], [])[0][0]).recv(65536):
                    (server if ready is link else link).sendall(data)

        return Response(take_over=carry)

    def respond(request):
        if request["proxy-authorization"] != basic("staff:word"):
            return Response(status=407, fields={"proxy-authenticate": 'Basic realm="staff"'})
        return tunnel(request) if request.method == "CONNECT" else echo(request)

    island.records["proxy.test"] = PRIVATE
    gateway = origins(None, island.serve(PRIVATE, 3128))
    gateway.routes["*"] = respond
    gateway.far = far = {}
    return gateway


@pytest.fixture
def behind(ashore, corporate, origins, authority):
    for host in ("far.test", "away.test"):
        corporate.far[host, 443] = origins(authority.context(host))
    address = "http://staff:word@proxy.test:3128"
    return ashore.under(https_proxy=address, http_proxy=address)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("login", ["--proxy-basic", "--proxy-anyauth"])
def test_a_secret_goes_through_the_callers_proxy_unseen(behind, corporate, version, login):
    script = f"{CURL} {version} {login} {WITH_KEY} https://far.test/"
    assert VALUE not in behind.sh(script, "--secret", "KEY@far.test").ok().stdout
    assert was_authorized(corporate.far["far.test", 443])
    assert set(corporate.targets) == {"CONNECT far.test:443"}


def test_the_callers_proxy_opens_only_what_the_rules_do(behind, corporate):
    flags = ["--secret", "KEY@far.test"]
    script = f"{CURL} {WITH_KEY} https://away.test/"
    result = behind.sh(script, *flags)
    assert "403" in result.stderr and not corporate.requests
    assert result.status["denials"][0]["allow"] == ["--net-allow", "away.test:443"]
    assert status_of(behind.sh(f"{CURL} -i http://away.test/", *flags)) == 403
    behind.sh(script, *flags, "--net-allow", "away.test:443").ok()
    assert VALUE not in str(corporate.far["away.test", 443].requests[0])


def test_a_tunnel_with_a_body_is_refused(behind, corporate):
    head = "CONNECT far.test:443 HTTP/1.1\r\nHost: far.test:443\r\nConnection: close\r\n"
    for rest, status in (("Content-Length: 1\r\n\r\nx", 403), ("\r\n", 407)):
        sent = send_raw(behind, ["--secret=KEY@far.test"], head + rest, "proxy.test", 3128)
        assert status_of(sent) == status


IN_A_TUNNEL = f"""
import socket, ssl, sys
link = socket.create_connection(("proxy.test", 3128))
link.sendall(b"CONNECT far.test:443 HTTP/1.1\\r\\nHost: far.test:443\\r\\n\\r\\n")
assert b" 200 " in link.recv(999)
if sys.argv[1] == "tls": ssl.create_default_context().wrap_socket(link, server_hostname="far.test")
link.sendall({HTTP2_GREETING!r})
print(link.recv(9)[3])
"""


def test_what_comes_with_a_tunnels_opening_is_http2_and_never_tls(behind, corporate):
    heard = []

    def greet(link):
        link.sendall(b"HTTP/1.1 200 Fine\r\n\r\n" + HTTP2_SETTINGS)
        heard.append(link.recv(3))
        link.makefile("rb").read()

    corporate.routes["*"] = lambda _: Response(take_over=greet)
    command = ["--secret=KEY@far.test", "--", PYTHON, "-Sc", IN_A_TUNNEL]
    assert behind.run(*command, "plain").ok().stdout == "4\n"
    assert "wrap_socket" in behind.run(*command, "tls").stderr
    wait_for(lambda: len(heard) == 2)
    assert heard == [b"PRI", b""]


def test_rules_hold_through_the_callers_proxy(behind, corporate):
    flags = ["--http-allow=GET far.test/ok", "--secret=KEY@far.test:80"]
    urls = [f"{scheme}://far.test/{path}" for scheme in ("https", "http") for path in ("ok", "no")]
    each = f"{CURL} -o /dev/null -w '%{{http_code}} '"
    script = "; ".join([*(f"{each} {url}" for url in urls), f"{each} {WITH_KEY} {urls[2]}"])
    assert behind.sh(script, *flags).stdout.split() == ["200", "403", "200", "403", "403"]
    assert corporate.far["far.test", 443].targets == ["GET /ok"]
    assert corporate.targets[-1] == "GET http://far.test/ok"


def test_a_proxy_that_only_the_policy_names_needs_a_rule(ashore, behind, corporate):
    flags = ["--secret=KEY@far.test", "--env=https_proxy=http://staff:word@proxy.test:3128"]
    script = f"{CURL} {WITH_KEY} https://far.test/"
    assert ashore.sh(script, *flags).returncode != 0 and not corporate.requests
    ashore.sh(script, *flags, "--net-allow=proxy.test:3128").ok()
    assert was_authorized(corporate.far["far.test", 443])


def test_a_kind_of_proxy_that_cannot_be_used_is_named(sandlock, api):
    result = sandlock.sh("true", *api.flags, env={"ALL_PROXY": "socks5://me:hush@localhost:1"})
    assert "ALL_PROXY" in result.stderr and "hush" not in result.stderr
