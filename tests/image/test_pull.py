"""Getting an image: from files and from registries, and what the store then holds."""

import base64
import contextlib
import gzip
import json
import shutil
import socket
import subprocess
import threading
import time
import urllib.parse

import pytest

from image.helpers import Scripted, docker_registry, in_store, log_in, push
from network.island import PUBLIC, Island
from support import PATIENCE, SANDLOCK, children, tool, wait_gone
from support.authority import Authority
from support.images import Image, busybox, digest, file, index_of, tar
from view.helpers import killed_at

BASIC = base64.b64encode(b"me:pass word").decode()
WHOLE = ["ID", "name-ID"]


def saying(text, **settings):
    return Image(busybox(), Cmd=["echo", text], **settings)


def says(sandlock, reference, **options):
    return sandlock.run("--image", reference, **options).ok().stdout.strip()


def test_a_layout_and_an_archive_of_it(sandlock, work):
    saying("one").layout(work / "oci", "v1")
    assert says(sandlock, "oci:oci") == "one"
    saying("two").layout(work / "oci", "v2")
    subprocess.run(["tar", "-cf", "oci.tar", "-C", "oci", "."], check=True)
    for source in ("oci:oci", "oci-archive:oci.tar"):
        assert [says(sandlock, f"{source}:{tag}") for tag in ("v1", "v2")] == ["one", "two"]
        sandlock.run("--image", source).refused("v1, v2")
        sandlock.run("--image", f"{source}:v3").refused("v1, v2")
    saying("three").layout(work / "oci", "v1")
    assert says(sandlock, "oci:oci:v1") == "three"


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_what_docker_saves(sandlock, work, packed):
    note = tar([file("note", "saved")])
    image = Image(busybox(), note, tar([file(".wh.note")]), note, Cmd=["cat", "/note"])
    (work / "app.tar").write_bytes(packed(image.saved()))
    assert says(sandlock, "docker-archive:app.tar") == "saved"
    assert says(sandlock, "docker-archive:app.tar:app:v1") == "saved"
    (work / "app.tar").write_bytes(image.saved().replace(b'"cat"', b'"rev"'))
    sandlock.run("--image", "docker-archive:app.tar").refused("does not match its digest")


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("Python:3", "name an image as"),
        ("app:", "name an image as"),
        ("app@sha256:12", "name an image as"),
        ("127.0.0.1:1/app/../x", "name an image as"),
        ("127.0.0.1:1/app:a\r\nX: y", "name an image as"),
        ("me:hunter2@127.0.0.1/app", "name an image as"),
        ("docker-daemon:app:v1", "docker save"),
        ("oci:", "a path must follow"),
        ("oci:missing", "No such file"),
        ("oci:.", "index.json"),
        ("oci-archive:.", "not a file"),
        ("docker-archive:/bin/sh", "no tar archive"),
    ],
)
def test_a_wrong_reference(sandlock, reference, message):
    assert "hunter2" not in sandlock.sh("true", "--image", reference).refused(message).stderr
    assert in_store() == []


def test_a_registry_gives_this_platform_and_then_is_not_needed(sandlock, private):
    ours, other = saying("ours"), saying("other", architecture="s390x")
    with docker_registry(private) as address:
        push(address, "team/app", "latest", [other, ours], index_of(other, ours))
        push(address, "team/app", "other", [other], index_of(other))
        push(address, "team/app", "lone", [other])
        pulled = sandlock("image", "pull", f"{address}/team/app").ok()
        assert pulled.stdout == ours.id + "\n" and "unpacking layer 1 of 1" in pulled.stderr
        by_digest = f"localhost:{address.split(':')[1]}/team/app@{digest(ours.manifest)}"
        assert "layer" not in sandlock("image", "pull", by_digest).ok().stderr
        for tag, message in (("other", "linux/s390x"), ("lone", "linux/s390x"), ("no", "404")):
            sandlock("image", "pull", f"{address}/team/app:{tag}").refused(message)
    for reference in (f"docker://{address}/team/app:latest", by_digest):
        result = sandlock.run("--image", reference).ok()
        assert (result.stdout, result.stderr) == ("ours\n", "")


def test_a_tag_moves_only_on_a_pull_and_prune_takes_the_old_image(sandlock):
    with Scripted(saying("old")) as registry:
        assert says(sandlock, registry.ref) == "old"
        registry.image = saying("new")
        assert says(sandlock, registry.ref) == "old"
        assert sandlock("image", "pull", "-q", registry.ref).ok().stderr == ""
    assert says(sandlock, registry.ref) == "new" and in_store() == ["ID", *WHOLE]
    sandlock("prune").ok()
    assert says(sandlock, registry.ref) == "new" and in_store() == WHOLE


def test_list_and_remove(sandlock, make):
    first, second = make(tag="a"), make(tag="b")
    [identity] = {sandlock("image", "pull", one).ok().stdout.strip() for one in (first, second)}
    sandlock.sh("true", "--image", first, "--on-exit", "keep", "--name", "w").ok()
    [listed] = sandlock("image", "list", "--json").json()
    assert (listed["id"], listed["references"]) == (identity, [first, second])
    assert listed["needed_by"] == ["w"] and first in sandlock("image", "list").stdout
    sandlock("image", "remove", first).ok()
    sandlock("image", "remove", first).refused("image list")
    sandlock("image", "remove", second).refused("needed by 'w'")
    sandlock("prune", second).refused("needed by 'w'")
    sandlock("discard", "w").ok()
    sandlock("image", "remove", identity[:12]).ok()
    assert in_store() == []


def test_a_record_that_cannot_be_read_holds_every_image(sandlock, make, home):
    image = make()
    sandlock.sh("true", "--image", image, "--on-exit", "keep", "--name", "w").ok()
    (home / ".local/state/sandlock/workspaces/w/workspace.json").write_text('{"version": 99}')
    sandlock("image", "remove", image).refused("needed by 'w'")
    sandlock("discard", "w").ok()
    sandlock("image", "remove", image).ok()
    assert in_store() == []


@pytest.mark.untraceable
def test_a_store_that_cannot_be_listed_does_not_pass_for_an_empty_one(sandlock, make, home):
    image = make()
    sandlock.sh("true", "--image", image, "--on-exit", "keep", "--name", "w").ok()
    failing = [tool("strace"), "-fo/dev/null", "-einject=openat:error=EIO"]
    failing += ["-P", home / ".local/state/sandlock/workspaces"]
    result = subprocess.run([*failing, SANDLOCK, "image", "remove", image], capture_output=True)
    assert result.returncode == 125 and b"cannot list" in result.stderr
    assert sandlock.sh("echo whole", "--workspace", "w").ok().stdout == "whole\n"
    sandlock("prune", "w", image).ok()


def test_tls_and_a_password(sandlock, private, home):
    with docker_registry(private) as address:
        push(address, "app", "v1", [saying("private")])
    authority = Authority(private)
    pem, key = authority.issue("127.0.0.1")
    subprocess.run(["htpasswd", "-Bbc", private / "users", "me", "pass word"], capture_output=True)
    auth = {"htpasswd": {"realm": "test", "path": str(private / "users")}}
    tls = {"tls": {"certificate": str(pem), "key": str(key)}}
    with docker_registry(private, auth=auth, http=tls) as address:
        reference = f"{address}/app:v1"
        sandlock.run("--image", reference).refused("not trusted", "SSL_CERT_FILE")
        trusting = sandlock.under(SSL_CERT_FILE=authority.pem)
        trusting.run("--image", reference).refused("401", f"docker login {address}")
        log_in(home, {"auths": {address: {"auth": base64.b64encode(b"me:wrong").decode()}}})
        assert "wrong" not in trusting.run("--image", reference).refused("401", "again").stderr
        log_in(home, {"auths": {f"https://{address}/v1/": {"auth": BASIC}}})
        assert says(trusting, reference) == "private"

        (private / "trust" / address).mkdir(parents=True)
        shutil.copy(authority.pem, private / "trust" / address / "ca.crt")
        as_etc = 'mount -t tmpfs none /etc; mkdir /etc/docker; ln -s "$0" /etc/docker/certs.d; "$@"'
        sandlock("image", "pull", reference).refused("not trusted")
        (private / "certs").symlink_to(private / "trust" / address)
        sandlock.under(SSL_CERT_DIR=f"/none:{private}/certs")("image", "pull", reference).ok()
        with_etc = sandlock.under("unshare", "-Urm", "sh", "-ec", as_etc, private / "trust")
        with_etc("image", "pull", reference).ok()


def sign_token(pem, key):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    certificate = "".join(pem.read_text().splitlines()[1:-1])
    access = [{"type": "repository", "name": "app", "actions": ["pull"]}]
    claims = {"iss": "test", "aud": "the registry", "exp": int(time.time()) + 600, "access": access}
    parts = ({"alg": "RS256", "x5c": [certificate]}, claims)
    text = b".".join(encoded(json.dumps(part).encode()) for part in parts)
    signature = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", key], input=text)
    return (text + b"." + encoded(signature)).decode()


@pytest.mark.parametrize("login", ["file", "helper", "identity token"])
def test_token_authentication(sandlock, private, home, login):
    with docker_registry(private) as address:
        push(address, "app", "v1", [saying("private")])
    pem, key = private / "signer.pem", private / "signer.key"
    signer = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=signer"]
    subprocess.run([*signer, "-out", pem, "-keyout", key], check=True, capture_output=True)

    def issue(request, _):
        body = request.rfile.read(int(request.headers["Content-Length"] or 0)).decode()
        form = dict(urllib.parse.parse_qsl(body or request.path.partition("?")[2]))
        assert (form["scope"], form["service"]) == ("repository:app:pull", "the registry")
        if request.headers["Authorization"] != f"Basic {BASIC}" and "a&b" not in form.values():
            return request.reply(401)
        return request.reply(200, json.dumps({"access_token": sign_token(pem, key)}).encode())

    keeper = private / "docker-credential-test"
    keeper.write_text("""#!/bin/sh\necho '{"Username": "me", "Secret": "pass word"}'""")
    keeper.chmod(0o755)
    with Scripted(saying(""), issue) as tokens:
        realm = {"realm": f"http://{tokens.address}/token", "service": "the registry"}
        auth = {"token": realm | {"issuer": "test", "rootcertbundle": str(pem)}}
        with docker_registry(private, auth=auth) as address:
            sandlock.run("--image", f"{address}/app:v1").refused("401", "docker login")
            entry = {"auth": BASIC} if login == "file" else {"identitytoken": "a&b"}
            log_in(
                home, {"credsStore": "test"} if login == "helper" else {"auths": {address: entry}}
            )
            assert says(sandlock, f"{address}/app:v1", env={"PATH": private}) == "private"


def test_a_login_does_not_follow_a_redirect(sandlock, home):
    image = saying("moved")

    def redirect(request, _):
        if request.headers["Authorization"] != f"Basic {BASIC}":
            return request.reply(401, WWW_Authenticate='Basic realm="x"')
        return request.is_layer and request.reply(307, Location=f"//{cdn.address}{request.path}")

    with Scripted(image) as cdn, Scripted(image, redirect) as registry:
        log_in(home, {"auths": {registry.address: {"auth": BASIC}}})
        assert says(sandlock, registry.ref) == "moved"
    assert [request.headers["Authorization"] for request in cdn.requests] == [None]


def asks_for_login(request, _):
    is_known = request.headers["Authorization"] == f"Basic {BASIC}"
    return not is_known and request.reply(401, WWW_Authenticate='Basic realm="x"')


def test_podmans_login_for_the_nearest_namespace_is_sent(sandlock, private):
    other = {"auth": base64.b64encode(b"other:wrong").decode()}
    with Scripted(saying("mine"), asks_for_login) as registry:
        logins = {registry.address + path: other for path in ("", "/aaa", "/te", "/team/app/x")}
        logins[f"{registry.address}/team"] = {"auth": BASIC}
        (private / "xdg/containers").mkdir()
        (private / "xdg/containers/auth.json").write_text(json.dumps({"auths": logins}))
        assert says(sandlock, f"{registry.address}/team/app:v1") == "mine"
    assert {one.headers["Authorization"] for one in registry.requests} == {None, f"Basic {BASIC}"}


def test_a_registry_that_has_spoken_tls_gets_no_plain_request(sandlock, private, home):
    authority, openings = Authority(private), []
    tls = authority.context("127.0.0.1", protocols=["http/1.1"])

    class DropsOne(Scripted):
        def get_request(self):
            caller, address = super().get_request()
            openings.append(caller.recv(1, socket.MSG_PEEK))
            if len(openings) == 3 or openings[-1] != b"\x16":
                caller.recv(9999)
                caller.close()
                raise OSError
            return tls.wrap_socket(caller, server_side=True), address

    with DropsOne(saying("safe"), asks_for_login) as registry:
        log_in(home, {"auths": {registry.address: {"auth": BASIC}}})
        assert says(sandlock, registry.ref, env={"SSL_CERT_FILE": authority.pem}) == "safe"
    assert len(openings) > 3 and set(openings) == {b"\x16"}


def test_a_manifest_over_4_mib_is_refused(sandlock):
    with Scripted(
        saying(""), lambda one, body: one.reply(200, body + b" " * (4 << 20))
    ) as registry:
        sandlock("image", "pull", registry.ref).refused()
    assert in_store() == []


@pytest.mark.parametrize("part", ["manifest", "config", "layer"])
@pytest.mark.parametrize("harm", [bytes.swapcase, lambda data: data + b" ", lambda data: data[:-1]])
def test_every_digest_is_verified(sandlock, part, harm):
    image = saying("x")
    original = {"manifest": image.manifest, "config": image.config}

    def tamper(request, body):
        is_it = request.is_layer if part == "layer" else body == original[part]
        return is_it and request.reply(200, harm(body), Docker_Content_Digest=digest(body))

    with Scripted(image, tamper) as registry:
        for reference in (registry.ref, f"{registry.address}/app@{digest(image.manifest)}"):
            sandlock.run("--image", reference).refused(part, "digest")
    assert in_store() == []


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_it_retries_and_resumes(sandlock, takes_ranges):
    mishaps, ranges = [429, 503, "cut"], []

    def falter(request, body):
        if not request.is_layer:
            return False
        ranges.append(request.headers["Range"])
        if not mishaps:
            return takes_ranges and request.reply(206, body[1000:])
        if (mishap := mishaps.pop(0)) == "cut":
            return request.reply(200, body[:1000], Content_Length=len(body))
        return request.reply(mishap, Retry_After=1 if mishap == 429 else 0)

    with Scripted(saying("at last"), falter) as registry:
        assert says(sandlock, registry.ref) == "at last"
    assert ranges == [None, None, None, "bytes=1000-"]


@pytest.mark.parametrize(("status", "wait", "tries"), [(404, 0, 1), (429, 9999, 1), (500, 0, 4)])
def test_it_gives_up(sandlock, status, wait, tries):
    said = json.dumps({"errors": [{"message": "no\x1b[2J"}]}).encode()
    with Scripted(saying(""), lambda one, _: one.reply(status, said, Retry_After=wait)) as registry:
        sandlock("image", "pull", registry.ref).refused(str(status), r"no\x1b[2J")
    assert len(registry.requests) == tries


@contextlib.contextmanager
def stalling(image):
    """A registry that holds back the layer, and the two events that say so and let it go."""
    reached, released = threading.Event(), threading.Event()

    def stall(request, _):
        if request.is_layer:
            reached.set()
            released.wait(PATIENCE)

    with Scripted(image, stall) as registry:
        try:
            yield registry, reached, released
        finally:
            released.set()


def test_pulls_at_once_fetch_once(sandlock):
    with stalling(saying("shared")) as (registry, reached, released):
        runs = [sandlock.popen("run", "--image", registry.ref) for _ in range(4)]
        assert reached.wait(PATIENCE)
        sandlock("prune").ok()
        released.set()
        assert [run.communicate()[0] for run in runs] == [b"shared\n"] * 4
    assert sum(request.is_layer for request in registry.requests) == 1 and in_store() == WHOLE


def test_a_killed_pull_leaves_no_helper_and_no_image(sandlock):
    with stalling(saying("again")) as (registry, reached, released):
        pull = sandlock.popen("image", "pull", registry.ref)
        assert reached.wait(PATIENCE)
        [helper] = children(pull.pid)
        pull.kill()
        pull.wait()
        wait_gone(helper)
        assert sandlock("image", "list", "--json").json() == []
        sandlock("prune").ok()
        assert in_store() == []
        released.set()
        assert says(sandlock, registry.ref) == "again"


@pytest.mark.parametrize(
    ("call", "when"), [("wait4", 1), ("wait4", 2), ("syncfs", 1), ("rename", 1), ("rename", 2)]
)
def test_a_pull_killed_at_any_step_is_made_good(sandlock, work, call, when):
    reference = saying("whole").layout(work / "oci")
    assert killed_at(sandlock, call, when)("image", "pull", reference).returncode == -9
    assert says(sandlock, reference) == "whole" and in_store() == WHOLE


@pytest.fixture
def island(private):
    (private / "island").mkdir()
    made = Island(private / "island")
    yield made
    made.close()


def on_island(island, registry, host, port, tls=None):
    """Moves a scripted registry to an address that is not loopback."""
    island.records[host] = PUBLIC
    listener = island.serve(PUBLIC, port)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                caller, address = listener.accept()
                with contextlib.suppress(OSError):
                    caller = tls.wrap_socket(caller, server_side=True) if tls else caller
                    registry.process_request(caller, address)

    threading.Thread(target=serve, daemon=True).start()


def test_a_bare_name_means_docker_hub(sandlock, island, private):
    authority, host = Authority(private), "registry-1.docker.io"
    with Scripted(saying("official")) as registry:
        on_island(island, registry, host, 443, authority.context(host))
        there = sandlock.under(*island.enter, SSL_CERT_FILE=authority.pem)
        there("image", "pull", "python:3.12").ok()
    assert registry.requests[0].path == "/v2/library/python/manifests/3.12"
    assert says(sandlock, "docker://docker.io/library/python:3.12") == "official"


def test_plain_http_is_for_loopback_only(sandlock, island, private):
    authority, targets = Authority(private), ["http://registry.test:5000/x", "https://127.0.0.1/x"]
    there = sandlock.under(*island.enter, SSL_CERT_FILE=authority.pem)
    redirect = Scripted(saying(""), lambda one, _: one.reply(302, Location=targets.pop()))
    with Scripted(saying("")) as plain, redirect:
        on_island(island, plain, "registry.test", 5000)
        on_island(island, redirect, "registry.test", 443, authority.context("registry.test"))
        there("image", "pull", "registry.test:5000/app").refused("plain HTTP")
        for _ in range(2):
            there("image", "pull", "registry.test/app").refused("sends us to")
    assert plain.requests == []


def test_a_corporate_proxy(sandlock, island, private):
    authority, asked = Authority(private), []
    gateway, tls = island.serve("127.0.0.1", 3128), authority.context("registry.test")

    def tunnel():
        with contextlib.suppress(OSError):
            while True:
                caller, address = gateway.accept()
                asked.append(caller.recv(9999).decode())
                caller.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                registry.process_request(tls.wrap_socket(caller, server_side=True), address)

    with Scripted(saying("")) as registry:
        threading.Thread(target=tunnel, daemon=True).start()
        variables = {"HTTPS_PROXY": "http://me:pass%20word@127.0.0.1:3128", "no_proxy": None}
        there = sandlock.under(*island.enter, SSL_CERT_FILE=authority.pem, **variables)
        there.under(NO_PROXY=".test")("image", "pull", "registry.test/app").refused("not resolve")
        there.under(NO_PROXY=None)("image", "pull", "registry.test/app").ok()
    assert asked[0].startswith("CONNECT registry.test:443 ") and BASIC in asked[0]


def test_a_manifest_of_too_many_values_is_refused(sandlock):
    def padded(count):
        padding = b'{"padding":[%s0],' % (b"0," * count)
        return lambda one, body: "manifests" in one.path and one.reply(200, padding + body[1:])

    with Scripted(saying(""), padded(200_000)) as registry:
        sandlock("image", "pull", registry.ref).refused("200000 values")
    with Scripted(saying(""), padded(190_000)) as registry:
        sandlock("image", "pull", registry.ref).ok()
