"""--http-allow, --http-deny, and the credentials that rules add."""

import socket
import ssl

import pytest

from live.helpers import Approver, Servant, fields, parse_events
from network.island import PUBLIC
from proxy.helpers import CURL, VALUE, VERSIONS, WITH_KEY, basic, send_raw
from support import PYTHON
from support.authority import Authority

STATUS = f"{CURL} --path-as-is -go /dev/null -w '%{{http_code}} '"


def statuses(program, flags, requests, more=""):
    """`requests` are "METHOD URL"."""
    pairs = (request.split() for request in requests)
    script = "; ".join(f"{STATUS} {more} -X {method} '{url}'" for method, url in pairs)
    return [int(word) for word in program.sh(script, *flags).stdout.split()]


@pytest.mark.parametrize("version", VERSIONS)
def test_only_what_a_rule_allows_and_none_denies_is_sent(ashore, web, version):
    flags = ["--http-allow=GET api.test/docs/*", "--http-allow=post api.test/v1/chat"]
    flags += ["--http-allow=* *.test/open", "--http-deny=* */docs/admin/*"]
    expected = {
        "GET https://api.test/docs/a?b=c": 200,
        "GET http://api.test/docs/": 200,
        "POST https://api.test/v1/chat": 200,
        "PUT https://other.test/open": 200,
        "POST https://api.test/docs/a": 403,
        "GET https://api.test/docs": 403,
        "POST https://api.test/v1/chat/more": 403,
        "GET https://twin.test/docs/a": 403,
        f"GET https://{PUBLIC}/docs/a": 403,
        "GET https://api.test/docs/admin/users": 403,
        "GET https://api.test/docs/admin": 403,
    }
    assert statuses(ashore, flags, expected, version) == list(expected.values())
    assert sum(len(origin.requests) for origin in web.values()) == 4


def test_denials_alone_leave_the_other_requests_open(ashore, web):
    requests = ["GET https://api.test/", "GET https://other.test/", "DELETE https://api.test/x"]
    requests += [f"DELETE https://{PUBLIC}/x"]
    flags = ["--http-deny", "DELETE api.test"]
    assert statuses(ashore, flags, requests) == [200, 200, 403, 403]
    assert statuses(ashore, [*flags, "--net-allow", "api.test:443"], requests) == [200, 0, 403, 403]


def test_a_secrets_host_is_open_until_a_rule_names_it(ashore, web):
    requests = ["GET https://api.test/a", "GET https://api.test/b"]
    flags = ["--secret", "KEY@api.test", "--http-allow"]
    assert statuses(ashore, [*flags, "GET other.test"], requests) == [200, 200]
    assert statuses(ashore, [*flags, "GET api.test/a"], requests) == [200, 403]


def test_http_port_chooses_what_is_filtered(sandlock, plain, origins):
    free = origins()
    flags = ["--http-allow=GET localhost/ok", f"--http-port={plain.port}"]
    flags += [f"--net-allow=localhost:{free.port}"]
    requests = [
        f"GET {plain.url}/ok",
        f"GET {plain.url}/no",
        f"GET http://localhost:{free.port}/no",
    ]
    assert statuses(sandlock, flags, requests) == [200, 403, 200]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_path_is_sent_as_it_was_judged(sandlock, api, version):
    flags = [f"--http-allow=GET {api.place}/docs/*", f"--http-deny=* {api.place}/docs/admin*"]
    sent = {
        "/docs/a/../b?x=/../%2e": "/docs/b?x=/../%2e",
        "//docs///%61%2db/./": "/docs/a-b/",
        "/other/%2e%2E/docs/@scope%2fname": "/docs/@scope%2Fname",
    }
    refused = ["/docs/../x", "/docs/%2e%2e/x", "/docs/..%2fx", "/docs/%252e%252e/x", "/docs/..;/x"]
    refused += ["/docs/..\\x", "/docs/%5c", "/docs/%00", "/docs/%zz", "/docs%2fa", "/docs/%61dmin"]
    refused += [
        "/docs//admin",
        "/docs/ADMIN",
        "/docs/;a/admin",
        "/docs/%2fadmin",
        "/docs/%2561dmin",
    ]
    requests = [f"GET {api.url}{path}" for path in [*sent, *refused]]
    assert statuses(sandlock, flags, requests, version) == [200] * len(sent) + [403] * len(refused)
    assert [request.target for request in api.requests] == list(sent.values())


def test_with_no_rule_a_path_is_left_alone(sandlock, api):
    assert statuses(sandlock, api.flags, [f"GET {api.url}//a/..%2f%zz"]) == [200]
    assert api.targets == ["GET //a/..%2f%zz"]


HOST = "Host: localhost\r\n"
POST = f"POST /ok HTTP/1.1\r\n{HOST}"
AMBIGUOUS = {
    "two framings": f"{POST}Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "two lengths": f"{POST}Content-Length: 0\r\nContent-Length: 1\r\n\r\nx",
    "a list of lengths": f"{POST}Content-Length: 1, 1\r\n\r\nx",
    "a signed length": f"{POST}Content-Length: +1\r\n\r\nx",
    "an odd coding": f"{POST}Transfer-Encoding: chunked, identity\r\n\r\n0\r\n\r\n",
    "a twin of a coding": f"{POST}Transfer_Encoding: chunked\r\n\r\n",
    "chunks in 1.0": f"POST /ok HTTP/1.0\r\n{HOST}Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "a space before a colon": f"{POST}Content-Length : 1\r\n\r\nx",
    "a folded header": f"{POST}X: a\r\n Content-Length: 1\r\n\r\n",
    "a bare line feed": f"{POST}X: a\nContent-Length: 1\r\n\r\n",
    "a bare return": f"{POST}X: a\rContent-Length: 1\r\n\r\n",
    "a NUL": f"{POST}X: a\0b\r\n\r\n",
    "two hosts": f"{POST}Host: other.test\r\n\r\n",
    "no host": "POST /ok HTTP/1.1\r\n\r\n",
    "a user in the host": "POST /ok HTTP/1.1\r\nHost: localhost@other.test\r\n\r\n",
    "another host in the URL": f"POST http://other.test/ok HTTP/1.1\r\n{HOST}\r\n",
    "a fragment": f"POST /ok#/../no HTTP/1.1\r\n{HOST}\r\n",
    "a small method": f"post /ok HTTP/1.1\r\n{HOST}\r\n",
    "another method in a header": f"{POST}X-HTTP-Method-Override: DELETE\r\n\r\n",
    "another method in the query": f"POST /ok?_method=DELETE HTTP/1.1\r\n{HOST}\r\n",
    "another path in a header": f"{POST}X_Original_URL: /no\r\n\r\n",
    "a GET with a body": f"GET /ok HTTP/1.1\r\n{HOST}Content-Length: 1\r\n\r\nx",
    "a tunnel": f"CONNECT localhost:22 HTTP/1.1\r\n{HOST}\r\n",
    "a huge head": f"{POST}X: {'a' * 70000}\r\n\r\n",
    "a huge path": f"POST /ok{'a' * 9000} HTTP/1.1\r\n{HOST}\r\n",
    "no HTTP": "\0\0\0\0",
}


@pytest.mark.parametrize("kind", AMBIGUOUS)
def test_an_ambiguous_request_is_refused(sandlock, plain, kind):
    flags = [f"--http-allow=* {plain.place}/ok*"]
    result = send_raw(sandlock, flags, f"{POST}\r\n{AMBIGUOUS[kind]}", "localhost", plain.port)
    first, second = result.ok().stdout.split("HTTP/1.1 ")[1:]
    assert first.startswith("200") and second[:3] in ("400", "403", "431"), second
    assert plain.targets == ["POST /ok"]
    assert [denial["operation"] for denial in result.status["denials"]] == ["http"]


def test_each_request_on_a_connection_is_judged_and_framed_anew(sandlock, plain):
    inner = f"DELETE /no HTTP/1.1\r\n{HOST}\r\n"
    text = f"{POST}Transfer-Encoding: Chunked\r\nConnection: transfer-encoding\r\n\r\n"
    text += f"{len(inner):x};a=b\r\n{inner}\r\n0\r\nX-Trailer: 1\r\n\r\n"
    text += f"{POST}Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n{inner}"
    result = send_raw(sandlock, [f"--http-allow=POST {plain.place}"], text, "localhost", plain.port)
    assert [one[:3] for one in result.stdout.split("HTTP/1.1 ")[1:]] == ["200", "200", "403"]
    assert [request.body.decode() for request in plain.requests] == [inner, ""]
    assert [one["connection"] + one["upgrade"] for one in plain.requests] == ["", ""]


def test_a_refusal_names_its_rule_to_the_client_to_explain_and_to_the_log(sandlock, api, private):
    flags = [f"--http-allow=GET {api.place}/a", "--http-deny=* */admin/*", "--explain"]
    script = f"{CURL} '{api.url}/b?token=hush' {api.url}/admin/x; false"
    result = sandlock.sh(script, *flags, "--audit", private / "audit")
    cure = f"--http-allow 'GET {api.place}/b'"
    assert cure in result.stdout and "--http-deny '* */admin/*'" in result.stdout
    assert cure in result.stderr and "--http-deny '* */admin/*'" in result.stderr
    log = (private / "audit").read_text()
    refused = [one for one in fields(parse_events(log), "refusal", "target") if "GET" in one]
    assert refused == [f"GET {api.place}/b", f"GET {api.place}/admin/x"]
    assert "hush" not in log + result.stderr


@pytest.mark.parametrize("version", VERSIONS)
def test_approve_decides_a_request(sandlock, api, version):
    box = Servant(sandlock, "--ask", f"--http-allow=GET {api.place}/a")
    approver = Approver()

    def fetch(path, answer=None):
        # curl tries ::1 first, even where /etc/hosts does not call that localhost.
        box.begin("run", "sh", "-c", f"{STATUS} -4 {version} {api.url}{path}")
        if answer:
            assert approver.answer(answer)["target"] == f"GET {api.place}{path}"
        return int(box.result())

    assert [fetch("/b", "once"), fetch("/b", "sandbox"), fetch("/b")] == [200, 200, 200]
    assert [fetch("/c", "no"), fetch("/c")] == [403, 403]


def test_rules_change_while_it_runs(sandlock, api, origins, work):
    first, other = f"GET {api.place}/a", origins()
    box = Servant(sandlock, "--adjustable-net", "--http-allow", first)

    def fetch(url):
        return int(box("run", "sh", "-c", f"{STATUS} {url}; true"))

    url, rule = f"http://localhost:{other.port}/b", f"GET localhost:{other.port}/b"
    assert fetch(url) == 0
    sandlock("allow", "box", "--http-allow", rule).ok()
    assert [fetch(url), fetch(url + "c")] == [200, 403]
    sandlock("revoke", "box", "--http-allow", rule).ok()
    assert fetch(url) == 0
    sandlock("allow", "box", "--net-allow", f"localhost:{other.port}").ok()
    assert fetch(url) == 200
    sandlock("revoke", "box", "--http-allow", first).refused("the last")
    sandlock("allow", "box", "-r", work).refused("--adjustable")
    Servant(sandlock, "--adjustable-net", name="bare")
    sandlock("allow", "bare", "--http-allow", rule).refused("started with such a rule")


BYPASS = """
import errno, socket, sys
where = (sys.argv[1], int(sys.argv[2]))
text = b"DELETE /no HTTP/1.1\\r\\nHost: localhost\\r\\n\\r\\n"
def attempt(kind, action):
    try: action(socket.socket(type=kind)); print("ok")
    except OSError as error: print(errno.errorcode[error.errno])
attempt(socket.SOCK_DGRAM, lambda made: made.sendto(b"quic", where))
attempt(socket.SOCK_DGRAM, lambda made: made.connect(where))
attempt(socket.SOCK_STREAM, lambda made: made.sendto(text, socket.MSG_FASTOPEN, where))
"""


@pytest.mark.parametrize("kind", ["--http-deny=DELETE localhost", "--secret=KEY@localhost"])
def test_no_other_route_reaches_a_filtered_port(sandlock, abi, plain, serve, kind):
    quic = serve(("127.0.0.1", plain.port), socket.SOCK_DGRAM)
    program = sandlock.at_abi(abi).with_flags("--net-allow", "*")
    command = ["--", PYTHON, "-Sc", BYPASS, "127.0.0.1", plain.port]
    assert "ok" not in program.run(f"{kind}:{plain.port}", *command).ok().stdout
    assert not quic.reached and not plain.requests
    assert program.run(*command).ok().stdout.split()[:2] == ["ok", "ok"] and quic.reached


def test_every_spelling_of_an_address_is_filtered(sandlock, plain):
    hosts = ["localhost", "127.0.0.1", "0.0.0.0", "[::ffff:127.0.0.1]"]
    flags = ["--net-allow=*", f"--http-deny=DELETE localhost:{plain.port}"]
    requests = [f"DELETE http://{host}:{plain.port}/" for host in hosts]
    assert statuses(sandlock, flags, requests) == [403] * len(hosts)
    assert not plain.requests


def test_the_sandboxs_own_server_is_not_filtered(ashore):
    script = "import socket as s; a = s.create_server(('127.0.0.1', 8080))\n"
    script += (
        "b = s.create_connection(('127.0.0.1', 8080)); b.send(b'\\0'); print(a.accept()[0].recv(9))"
    )
    flags = ["--net-local", "--http-allow=GET api.test", "--http-port=8080"]
    assert ashore.run(*flags, "--", PYTHON, "-Sc", script).ok().stdout == "b'\\x00'\n"


@pytest.mark.parametrize(
    ("shape", "given", "header", "target"),
    [
        ("bearer", "", f"Bearer {VALUE}", "/v1/a?k=1"),
        ("bearer", "-u a:b", f"Bearer {VALUE}", "/v1/a?k=1"),
        ("bearer add-only", "-u a:b", basic("a:b"), "/v1/a?k=1"),
        ("basic:me", "", basic(f"me:{VALUE}"), "/v1/a?k=1"),
        ("header:Authorization", "", VALUE, "/v1/a?k=1"),
        ("apikey:authorization", "", VALUE, "/v1/a?k=1"),
        ("query:k", "", "", "/v1/a?k=made-up%2FValue%2B0123456789_abcdefghijklmnop"),
        ("query:k add-only", "", "", "/v1/a?k=1"),
    ],
)
def test_a_credential_is_added_where_its_rule_says(sandlock, api, shape, given, header, target):
    kind, _, mode = shape.partition(" ")
    flags = [f"--http-allow=* {api.place}", "--credential=api=env:KEY"]
    flags += [f"--http-auth=GET {api.place}/v1/* {kind} api {mode}"]
    script = f"echo ${{KEY-unset}}; {CURL} {given} '{api.url}/v1/a?k=1'; {CURL} {api.url}/v1/../b"
    shown = sandlock.sh(script, *flags).ok().stdout
    assert [(one["authorization"], one.target) for one in api.requests] == [
        (header, target),
        ("", "/b"),
    ]
    assert shown.startswith("unset\n")
    assert "0123456789" not in shown and basic(f"me:{VALUE}") not in shown


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["--http-allow", "example.com"], "GET example.com/docs/*"),
        (["--http-allow", "GET https://example.com/"], "no scheme"),
        (["--http-allow", "GET example.com/*/a"], "only at the end"),
        (["--http-deny", "GET example.com/a?b"], "'?'"),
        (["--http-port", "0"], "1 to 65535"),
        (["--http-port", "8080"], "--http-allow"),
        (["--http-ca", "a", "--http-deny", "* a.test"], "go together"),
        (["--http-ca-out", "a"], "--secret"),
        (["--http-inject-ca", "absent", "--http-deny", "* a.test"], "absent"),
        (["--credential", f"a=literal:{VALUE}"], "env:VAR"),
        (["--credential", "a=env:KEY", "--http-deny", "* a.test"], "no --http-auth uses"),
        (["--http-auth", "* a.test bearer a", "--http-deny", "* a.test"], "--credential"),
        (["--http-auth", "* * bearer a"], "name a host"),
        (["--http-auth", "* a.test header:Host a"], "header:NAME"),
    ],
    ids=lambda one: " ".join(one)[:40] if isinstance(one, list) else "",
)
def test_a_wrong_rule_is_refused(sandlock, flags, mention):
    result = sandlock.run(*flags, "--", "echo", "ran").refused(mention)
    assert not result.stdout and VALUE not in result.stderr


def test_the_users_own_authority_signs_and_its_key_stays_out(anywhere, api, work, authority):
    own = Authority(work, "own")
    flags = [*api.flags, "-r", work, "--http-ca", own.pem, "--http-key"]
    script = f"cat {own.key}; {CURL} --cacert {own.pem} {WITH_KEY} {api.url}/"
    assert "PRIVATE" not in anywhere.sh(script, *flags, own.key).ok().stdout
    assert api.requests[0]["authorization"] == f"Bearer {VALUE}"
    anywhere.sh("true", *flags, authority.key).refused("the key of --http-ca")


@pytest.mark.parametrize("more", [[], ["-p", "project"]], ids=["plain", "project"])
def test_a_bundle_is_shown_with_the_authority_and_stays_as_it_was(anywhere, api, work, more):
    bundle = Authority(work, "own").pem
    before = bundle.read_text()
    script = f"{CURL} --capath /nowhere --cacert {bundle} {api.url}/"
    flags = [*api.flags, "-r", work, *more]
    assert anywhere.sh(script, *flags).returncode != 0
    flags += ["--http-inject-ca", bundle, "--http-ca-out", "out.pem"]
    shown = anywhere.sh(f"{script} && cat {bundle}", *flags).ok().stdout
    written = (work / "out.pem").read_text()
    assert before in shown and written in shown and bundle.read_text() == before
    assert ssl.PEM_cert_to_DER_cert(written)


def test_a_bundle_opens_no_file(anywhere, api, outside):
    anywhere.sh("true", *api.flags, "--http-inject-ca", outside / "secret").refused("-r")


def test_a_profile_has_the_same_options(sandlock, plain, work):
    (work / "key").write_text(VALUE)
    (work / "p.toml").write_text(f"""
        [http]
        ports = [{plain.port}]
        allow = ["GET localhost/*"]
        deny = ["* */no"]
        secrets = [
          {{ variable = "INSIDE", file = "${{PWD}}/key", url = "${{BASE:-{plain.url}/v1}}" }},
          {{ variable = "ABSENT", host = "a.test", optional = true }},
        ]
        [config]
        http_ca_out = "ca.pem"
    """)
    requests = [f"GET {plain.url}/a", f"GET {plain.url}/no"]
    flags = ["--profile-file", "p.toml"]
    assert statuses(sandlock, flags, requests, '-H "X: $INSIDE"') == [200, 403]
    assert plain.requests[0]["x"] == VALUE and (work / "ca.pem").exists()
    (work / "q.toml").write_text(sandlock("profile", "show", "--resolved", *flags).ok().stdout)
    assert statuses(sandlock, ["--profile-file", "q.toml"], requests) == [200, 403]
    wrong = sandlock.run(*flags, "--", "true", env={"BASE": "ftp://me:hush@a.test"})
    assert "hush" not in wrong.refused("p.toml:7", "${BASE").stderr


def test_a_denied_address_opens_nothing_beside_a_secret(sandlock, api, plain):
    denial = ["--net-deny", "192.0.2.1"]
    assert statuses(sandlock, denial, [f"GET {plain.url}"]) == [200]
    requests = [f"GET {api.url}", f"GET {plain.url}"]
    assert statuses(sandlock, [*denial, *api.flags], requests) == [200, 0]


def test_revoking_a_rule_never_leaves_its_port_open_and_unfiltered(sandlock, api, plain):
    rule = f"GET {plain.place}/a"
    flags = ["--adjustable-net", f"--http-allow=GET {api.place}/a", "--http-allow", rule]
    Servant(sandlock, *flags, "--net-allow", plain.place)
    sandlock("revoke", "box", "--http-allow", rule).refused("no filter")
    sandlock("revoke", "box", "--http-allow", rule, "--net-allow", plain.place).ok()


def test_a_bundle_is_not_reached_by_a_planted_link(sandlock, api, work, authority):
    (work / "real.pem").write_text(authority.pem.read_text())
    (work / "link.pem").symlink_to("real.pem")
    flags = [*api.flags, "-w", work, "--http-inject-ca"]
    sandlock.sh("true", *flags, "link.pem").refused("could have made")
    sandlock.sh("true", *flags, "real.pem").ok()
