"""--secret: where the value goes, and where it never does."""

import base64
import gzip
import json
import os
import re
import signal
import socket
import subprocess
import urllib.parse
from pathlib import Path

import pytest

from live.helpers import Servant
from network.island import PUBLIC
from proxy.helpers import (
    CURL,
    HIDDEN,
    VALUE,
    VERSIONS,
    WITH_KEY,
    basic,
    proxy_of,
    send_raw,
    status_of,
)
from support import (
    IS_ROOT,
    PYTHON,
    children,
    descendants,
    has_user_namespaces,
    read_line,
    require,
    wait_for,
    wait_gone,
)
from support.authority import Authority
from support.origin import Response
from support.servers import free_port


def test_the_host_gets_the_value_and_the_sandbox_only_a_placeholder(everywhere, api):
    result = everywhere.sh(f'echo "$KEY"; {CURL} {WITH_KEY} {api.url}/', *api.flags).ok()
    placeholder = result.stdout.split()[0]
    assert placeholder.startswith(HIDDEN) and len(placeholder) == len(VALUE)
    assert api.requests[0]["authorization"] == f"Bearer {VALUE}"
    assert f"Bearer {placeholder}\n" in result.stdout and VALUE not in result.stdout


@pytest.mark.parametrize(
    "flags",
    [
        ["--clean-env"],
        ["--isolate"],
        ["-p", "project"],
        ["-p", "project", "--adjustable"],
        ["--workdir", "."],
        ["--tty"],
        ["--no-defaults", "-r", "/usr", "-r", "/etc"],
        ["--no-defaults", "--isolate", "-r", "/usr", "-r", "/etc"],
        ["--no-defaults", "--fs-broker", "-r", "/usr", "-r", "/etc"],
    ],
    ids=" ".join,
)
def test_it_needs_no_other_flag_in_any_view(sandlock, api, flags):
    sandlock.sh(f"{CURL} {WITH_KEY} {api.url}/", *api.flags, *flags).ok()
    assert api.requests[0]["authorization"] == f"Bearer {VALUE}"


def test_a_placeholder_is_new_in_each_run_unless_the_home_lasts(sandlock, api):
    def placeholders(*flags):
        return {sandlock.sh("echo $KEY", *api.flags, *flags).ok().stdout for _ in range(2)}

    assert len(placeholders()) == 2
    assert len(placeholders("--private-home")) == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_it_is_swapped_in_any_header_and_in_basic_authentication(sandlock, api, version):
    script = f'{CURL} {version} -u "me:$KEY" -H "X-Key: <$KEY,$KEY>" -d "$KEY" "{api.url}/?$KEY"'
    shown = sandlock.sh(f"echo $KEY; {script}", *api.flags).ok().stdout
    (request,), placeholder = api.requests, shown.split()[0]
    assert request["authorization"] == basic(f"me:{VALUE}")
    assert request["x-key"] == f"<{VALUE},{VALUE}>"
    assert (request.body.decode(), request.target) == (placeholder, f"/?{placeholder}")
    assert basic(f"me:{placeholder}") in shown and VALUE not in shown
    assert (request.version == "HTTP/2") == (version == "--http2")


@pytest.mark.parametrize("version", VERSIONS)
def test_an_echo_is_masked_wherever_it_is_and_however_it_is_split(sandlock, api, version):
    value = VALUE.encode()
    forms = [value, urllib.parse.quote(VALUE, safe="").encode()]
    forms += [base64.b64encode(b"x" * offset + value + b"yz") for offset in range(3)]

    def pieces():
        for at in range(1, len(value)):
            yield from (b"[" + value[:at], value[at:] + b"]")
        yield from (bytes([byte]) for byte in b" ".join(forms))

    fields = {"location": f"/?{VALUE}", "set-cookie": f"k={VALUE}"}
    api.routes["/"] = lambda _: Response(pieces(), fields=fields, trailers={"x-end": VALUE})
    # This request carries no key: a server may give back what an earlier one left.
    shown = sandlock.sh(f"echo $KEY; {CURL} -i {version} {api.url}/", *api.flags).ok().stdout
    placeholder = shown.split()[0]
    assert shown.count(f"[{placeholder}]") == len(value) - 1
    assert f"k={placeholder}" in shown
    assert not any(form[4:-4].decode() in shown for form in forms)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_compressed_echo_is_not_asked_for_and_not_passed_on(sandlock, api, version):
    packed = gzip.compress(VALUE.encode())
    api.routes["/"] = lambda _: Response(packed, fields={"content-encoding": "gzip"})
    script = f"{CURL} -i {version} --compressed {WITH_KEY} {api.url}/"
    result = sandlock.sh(script, *api.flags)
    assert status_of(result) == 502 and VALUE not in result.stdout
    assert api.requests[0]["accept-encoding"] == "identity"


def test_only_its_own_host_gets_it_even_after_a_redirect(ashore, web):
    web["api"].routes["/go"] = lambda _: Response(
        status=302, fields={"location": "https://other.test/came"}
    )
    urls = "https://api.test/go https://twin.test/ https://other.test/ http://api.test/"
    flags = ["--secret", "KEY@api.test", "--net-allow", "*"]
    ashore.sh(f"{CURL} --location-trusted {WITH_KEY} {urls}", *flags).ok()
    requests = [request for origin in web.values() for request in origin.requests]
    assert len(requests) == 5
    assert [request.target for request in requests if VALUE in str(request)] == ["/go"]


def test_each_secret_goes_to_its_own_hosts(ashore, web):
    flags = ["--secret=KEY@api.test", "--secret=KEY@other.test", "--secret=TWO@twin.test"]
    urls = "https://api.test/ https://twin.test/ https://other.test/"
    ashore.sh(f'{CURL} -H "X: $KEY $TWO" {urls}', *flags, env={"TWO": "another-made-up"}).ok()
    seen = [request["x"] for request in web["api"].requests + web["other"].requests]
    assert [(VALUE in one, "another-made-up" in one) for one in seen] == [
        (True, False),
        (False, True),
        (True, False),
    ]


def test_it_opens_that_host_and_port_alone(ashore, web):
    script = f"for url in $URLS; do {CURL} -o /dev/null $url && echo $url; done; true"
    urls = "https://api.test https://other.test http://api.test https://twin.test"
    result = ashore.sh(script, "--secret", "KEY@api.test", env={"URLS": urls}).ok()
    assert result.stdout.split() == ["https://api.test"]


def test_plain_http_carries_it_only_to_loopback(sandlock, ashore, web, plain):
    sandlock.sh(f"{CURL} {WITH_KEY} {plain.url}/", *plain.flags).ok()
    assert plain.requests[0]["authorization"] == f"Bearer {VALUE}"
    result = ashore.sh(f"{CURL} -i {WITH_KEY} http://api.test/", "--secret", "KEY@api.test:80")
    assert status_of(result) == 403 and "only to loopback" in result.stdout
    assert not web["plain api"].requests


@pytest.mark.parametrize(
    ("address", "name", "host", "status"),
    [
        ("api.test", "api.test", "api.test", 200),
        ("api.test", "api.test", "API.test.:443", 200),
        ("api.test", "api.test", "twin.test", 403),
        ("api.test", "twin.test", "api.test", 403),
        ("api.test", "api.test", "api.test:444", 403),
        ("api.test", PUBLIC, "api.test", 403),
        ("other.test", "api.test", "api.test", 403),
    ],
)
def test_the_name_in_tls_the_host_and_the_address_must_agree(
    ashore, web, address, name, host, status
):
    flags = ["--secret=KEY@api.test", "--secret=KEY@other.test", "--net-allow=twin.test"]
    text = f"GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"
    assert status_of(send_raw(ashore, flags, text, address, 443, name)) == status
    assert len(web["api"].requests + web["other"].requests) == (status == 200)


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("flaw", ["stranger", "name"])
def test_the_real_server_must_prove_itself(sandlock, origins, authority, outside, flaw, version):
    signer = Authority(outside, "stranger") if flaw == "stranger" else authority
    origin = origins(signer.context("elsewhere.test" if flaw == "name" else "localhost"))
    script = f"{CURL} -ik {version} {WITH_KEY} https://localhost:{origin.port}/"
    flags = ["--secret", f"KEY@localhost:{origin.port}"]
    result = sandlock.sh(script, *flags)
    assert status_of(result) == 502 and "certificate is not trusted" in result.stdout
    assert not origin.requests
    if flaw == "stranger":
        assert status_of(sandlock.sh(script, *flags, env={"SSL_CERT_FILE": signer.pem})) == 200


def test_the_sandbox_cannot_stand_in_for_a_server_that_has_stopped(sandlock):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    assert Servant(sandlock, "--net-local", name="a")("serve", port, "127.0.0.1") == "ok"
    box = Servant(sandlock, "--net-local", "--secret", f"KEY@localhost:{port}")
    assert box("serve", port, "127.0.0.1") == "EACCES"
    assert box("dial", port) == "ECONNREFUSED"


def test_nor_can_it_be_published_in_that_servers_place(sandlock):
    port = free_port()
    secret = ["--secret", f"KEY@localhost:{port}"]
    sandlock.sh("true", *secret, "--publish", f"{port}:3000").refused("secret", str(port))
    name = sandlock.start(*secret, "--net-private")
    sandlock("publish", name, f"{port}:3000").refused("secret")
    sandlock("publish", name, f"{free_port()}:3000").ok()
    sandlock.sh("true", "--publish", f"{port}:3000").ok()


def memory_of(pid):
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(one, 16) for one in line.split()[0].split("-"))
            if line.split()[1].startswith("rw"):
                memory.seek(start)
                yield memory.read(end - start)


@pytest.mark.unsanitized
@pytest.mark.parametrize("source", ["KEY", "KEY=file:key", "KEY=fd:{fd}", "profile"])
@pytest.mark.parametrize("how", [["run"], ["run", "--tty"], ["start", "--isolate"]], ids=" ".join)
def test_the_value_is_in_no_process_of_the_sandbox_and_in_no_record(
    sandlock, api, work, private, source, how
):
    (work / "key").write_text(VALUE + "\n")
    table = f'{{ variable = "KEY", url = "{api.url}", optional = true }}'
    (work / "p.toml").write_text(f"[http]\nsecrets = [{table}]\n")
    os.mkfifo(work / "done")
    script = f"{CURL} {WITH_KEY} {api.url}/; cat key; env; echo >done; exec sleep 1000"
    with open(work / "key") as file:
        flags = ["--secret", f"{source.format(fd=file.fileno())}@{api.place}"]
        flags = ["--profile-file", "p.toml"] if source == "profile" else flags
        if "=" not in source:
            (work / "key").unlink()
        flags += ["--name=box", "-w.", f"--audit={private}/audit", "--audit-args"]
        variables = {"TWIN": f"<{VALUE}>", "KEY": None if "=" in source else VALUE}
        caller = sandlock.popen(
            *how, *flags, "--", "sh", "-c", script, env=variables, pass_fds=[file.fileno()]
        )
    (work / "done").read_text()
    assert api.requests[0]["authorization"] == f"Bearer {VALUE}"

    supervisor = sandlock.inspect("box")["supervisor_pid"]
    proxy = proxy_of(supervisor)
    inside = [pid for pid in descendants(supervisor) if pid != proxy]
    assert len(inside) >= 2
    for pid in inside if IS_ROOT else inside[-1:]:  # init lets only root read it
        assert not any(VALUE.encode() in region for region in memory_of(pid)), pid
    assert not IS_ROOT or any(VALUE.encode() in region for region in memory_of(proxy))
    shown = [sandlock(command, "box").raw_stdout for command in ("inspect", "logs", "events")]
    shown += [path.read_bytes() for path in private.glob("[rt]*/**/*") if path.is_file()]
    sandlock("kill", "--grace=0", "box").ok()
    shown += [*caller.communicate(), (private / "audit").read_bytes()]
    assert not any(VALUE.encode() in text or b"PRIVATE KEY" in text for text in shown)
    assert any(b"TWIN=<" + HIDDEN.encode() in text for text in shown)


def test_a_later_command_gets_the_placeholder_too(sandlock, api):
    sandlock.start("--name", "box", *api.flags)
    script = f'echo "$KEY $COPY"; {CURL} {WITH_KEY} {api.url}/'
    shown = sandlock("exec", "--env=KEY", f"--env=COPY={VALUE}", "box", "--", "sh", "-c", script)
    assert shown.ok().stdout.count(HIDDEN) == 3 and VALUE not in shown.stdout
    assert api.requests[0]["authorization"] == f"Bearer {VALUE}"


def test_the_file_of_a_value_is_closed_even_within_a_grant(anywhere, api, work):
    (work / "key").write_text(VALUE + "\r\n")
    flags = ["-w", ".", "--secret", f"KEY=file:key@{api.place}"]
    assert VALUE in anywhere.sh("cat key", "-w", ".").ok().stdout
    script = f"cat key; ln key copy; mv key moved; cat copy moved; {CURL} {WITH_KEY} {api.url}/"
    assert VALUE not in anywhere.sh(script, *flags, env={"KEY": None}).ok().stdout
    assert api.requests[0]["authorization"] == f"Bearer {VALUE}"


@pytest.mark.parametrize(
    ("flags", "variables", "mention"),
    [
        (["--secret", "KEY"], {}, "API_KEY@api.example.com"),
        (["--secret", "KEY@*"], {}, "one host"),
        (["--secret", "KEY@https://a.test"], {}, "one host"),
        (["--secret", f"{VALUE}@a.test"], {}, "a variable's name"),
        (["--secret", f"KEY={VALUE}@a.test"], {}, "env:VAR"),
        (["--secret", "made_up_Value@a.test"], {}, "not set"),
        (["--secret", "KEY=file:absent@a.test"], {}, "'absent'"),
        (["--secret", "KEY=file:/dev/zero@a.test"], {}, "longer than 8192"),
        (["--secret", "KEY=fd:77@a.test"], {}, "descriptor 77"),
        (["--secret", "KEY@a.test"], {"KEY": ""}, "empty"),
        (["--secret", "KEY@a.test"], {"KEY": f"{VALUE}\r\nX: y"}, "control character"),
        (["--secret", "KEY@a.test", "--secret", "KEY=env:HOME@b.test"], {}, "two sources"),
        (["--secret", "KEY@a.test", "--env", f"KEY={VALUE}"], {}, "--env"),
        (["--secret", "KEY@a.test", "--env", f"COPY={VALUE}"], {}, "--env holds the value"),
        (["--secret", "KEY@a.test", "--disable", "net-tcp"], {}, "net-tcp"),
        (["--secret", "KEY@a.test", "--no-supervisor"], {}, "needs a supervisor"),
        (["--secret", "KEY@a.test", "--", "echo", VALUE], {}, "the command holds the value"),
    ],
    ids=lambda one: " ".join(one)[:40] if isinstance(one, list) else "",
)
def test_a_mistake_is_refused_without_showing_the_value(sandlock, flags, variables, mention):
    command = [] if "--" in flags else ["--", "echo", "ran"]
    result = sandlock("run", *flags, *command, env=variables).refused(mention)
    assert not result.stdout and not re.search("made.up.Value", result.stderr)


def test_a_short_value_works_with_a_warning(sandlock, api):
    result = sandlock.sh(f"echo $KEY; {CURL} {WITH_KEY} {api.url}/", *api.flags, env={"KEY": "ab"})
    assert result.ok().stdout.startswith(HIDDEN) and "shorter than 8" in result.stderr
    assert api.requests[0]["authorization"] == "Bearer ab"


def test_the_proxy_runs_only_if_needed_and_is_confined(sandlock, api):
    sandlock.start("--name", "bare", "--net-allow", api.place)
    assert len(children(sandlock.inspect("bare")["supervisor_pid"])) == 1
    sandlock.start("--name", "box", *api.flags)
    status = Path(f"/proc/{proxy_of(sandlock.inspect('box')['supervisor_pid'])}/status").read_text()
    assert re.search(r"^Seccomp:\s2$", status, re.M) and re.search(r"^NoNewPrivs:\s1", status, re.M)
    assert re.search(r"^CapPrm:\s0+$", status, re.M)


def test_the_sandbox_cannot_signal_or_read_the_proxy(everywhere, api):
    box = Servant(everywhere, "-r", "/proc", *api.flags)
    proxy = proxy_of(everywhere.inspect("box")["supervisor_pid"])
    assert box("os.kill", proxy, int(signal.SIGKILL)) == "EPERM"
    assert box("read", f"/proc/{proxy}/mem") == "EACCES"
    assert box("dial", api.port) == "ok"


def test_if_the_proxy_dies_its_hosts_are_closed(sandlock, api, serve):
    other = serve()
    box = Servant(sandlock, *api.flags, "--net-allow", f"127.0.0.1:{api.port},{other.port}")
    assert box("dial", api.port) == "ok"
    proxy = proxy_of(sandlock.inspect("box")["supervisor_pid"])
    os.kill(proxy, signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{proxy}").exists())  # a zombie's threads can hold its sockets
    assert box("dial", api.port) == "ECONNREFUSED"
    assert box("dial", other.port) == "ok"
    assert b"the proxy died" in box.process.communicate()[1]


@pytest.mark.leaves_files
def test_the_proxy_ends_with_a_supervisor_that_is_killed(sandlock, api):
    command = ["--", PYTHON, "-Suc", "print('up'); input()"]
    caller = sandlock.popen("run", *api.flags, *command, stdin=subprocess.PIPE)
    assert read_line(caller.stdout) == "up"
    proxy = proxy_of(caller.pid)
    caller.kill()
    wait_gone(proxy)


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: urllib.parse.quote(text, safe=""),
        urllib.parse.quote,
        lambda text: text.replace("/", "\\/"),
        lambda text: text.replace("+", "\\u002B"),
    ],
)
def test_an_escaped_echo_is_masked(sandlock, api, spell):
    api.routes["*"] = lambda _: Response(spell(VALUE).encode())
    assert sandlock.sh(f"{CURL} {WITH_KEY} {api.url}", *api.flags).ok().stdout.startswith(HIDDEN)


def test_no_exception_opens_the_file_of_a_value(anywhere, api, work):
    (work / "key").write_text(VALUE)
    flags = ["-r", work, "--secret", f"INSIDE=file:{work}/key@{api.place}", "--fs-except"]
    anywhere.sh("true", *flags, work / "key").refused("holds a secret")
    anywhere.sh("true", *flags, work / "other").ok()


def test_it_works_in_a_root_of_the_sandboxs_own(sandlock, api):
    require(has_user_namespaces(), "user namespaces")
    result = sandlock.sh(f"{CURL} {WITH_KEY} {api.url}", *api.flags, "--chroot", "/").ok()
    assert api.requests[0]["authorization"] == f"Bearer {VALUE}" and VALUE not in result.stdout


def by_code(letters, case):
    return lambda text: "".join(f"\\u{ord(c):04{case}}" if c in letters else c for c in text)


ENCODERS = {
    "json": lambda text: json.dumps(text)[1:-1],
    "go": lambda text: by_code("<>&", "x")(json.dumps(text)[1:-1]),
    "gson": lambda text: by_code("<>&='", "x")(json.dumps(text)[1:-1]),
    "dotnet": by_code("\"<>&'+`", "X"),
    "quote_plus": urllib.parse.quote_plus,
    "encodeURIComponent": lambda text: urllib.parse.quote(text, safe="!'()*"),
    "base64url": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
}


def test_a_password_is_masked_as_each_usual_encoder_writes_it(sandlock, api):
    password = 'ma~de"up $!&=+/ words(*)?>'
    api.routes["*"] = lambda _: Response("\n".join(f(password) for f in ENCODERS.values()).encode())
    shown = sandlock.sh(f"{CURL} {api.url}", *api.flags, env={"KEY": password}).ok().stdout
    for (name, encode), line in zip(ENCODERS.items(), shown.splitlines(), strict=True):
        assert len(line) == len(encode(password)) and encode(password)[2:-4] not in line, name


@pytest.mark.parametrize("order", [["KEY", "PART"], ["PART", "KEY"]], ids=" ".join)
def test_a_value_that_holds_another_is_masked_whole(sandlock, api, order):
    values = {"PART": "made-up-name", "KEY": "made-up-name:the-private-half"}
    whole = values["KEY"].encode()
    api.routes["*"] = lambda _: Response(iter([whole, b" ", whole[:15], whole[15:]]))
    flags = [*api.flags, *(f"--secret={name}@{api.place}" for name in order)]
    shown = sandlock.sh(f"echo $KEY; {CURL} {api.url}", *flags, env=values).ok().stdout
    assert len(shown.split()) == 3 and len(set(shown.split())) == 1
