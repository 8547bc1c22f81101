"""A template or a request can narrow the server's policy, and never widen it."""

import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from support import PYTHON, has_user_namespaces, require
from support.servers import free_port
from view.helpers import populate

from .helpers import RAW, refusal


@pytest.fixture
def open_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def reaches(box, port, host="127.0.0.1"):
    return box.sh(f"exec 3<>/dev/tcp/{host}/{port}")[0] == 0


@pytest.mark.parametrize(
    "flags", [("--net-allow", "*"), ("--net-allow", "127.0.0.1"), ("--net-deny", "127.0.0.9")]
)
def test_a_sandbox_cannot_reach_the_control_plane(serve, open_port, flags):
    server = serve(*flags)
    for box in (server.create(), server.create(network={"allowOut": ["127.0.0.1"]})):
        assert reaches(box, open_port)
        for host in ("127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1"):
            assert not reaches(box, server.port, host), host


def test_a_request_opens_no_network(server, open_port):
    assert not reaches(server.create(allow_internet_access=True), open_port)
    assert not reaches(server.create(network={"denyOut": ["127.0.0.9"]}), open_port)
    assert "--net-allow" in refusal(server, network={"allowOut": ["127.0.0.1"]})


def test_a_request_narrows_the_network(serve, open_port):
    with socket.create_server(("127.0.0.1", 0)) as other:
        server = serve("--net-allow", f"127.0.0.0/24:{open_port}")

        def only(host):
            return server.create(network={"allowOut": [host], "denyOut": ["0.0.0.0/0"]})

        assert reaches(only("127.0.0.1"), open_port)
        assert not reaches(only("127.0.0.1"), other.getsockname()[1])
        assert not reaches(only("127.0.0.2"), open_port)
    assert not reaches(server.create(allow_internet_access=False), open_port)
    assert not reaches(server.create(network={"denyOut": ["127.0.0.1"]}), open_port)
    assert "--net-allow" in refusal(server, network={"allowOut": ["127.0.0.0/8"]})
    for denied, reached in (("127.0.0.2", True), ("127.0.0.1", False)):
        network = {"allowOut": ["127.0.0.0/24"], "denyOut": ["0.0.0.0/0", denied]}
        assert reaches(server.create(network=network), open_port) == reached


def test_the_network_changes_within_the_ceiling(serve, open_port):
    server = serve("--net-allow", "127.0.0.0/24", "--net-deny", "127.0.0.9")
    box = server.create(network={"denyOut": ["127.0.0.1"]})

    def update(**fields):
        return server.api("PUT", f"/sandboxes/{box.id}/network", fields)[0]

    assert not reaches(box, open_port)
    assert update() == 204 and reaches(box, open_port) and not reaches(box, server.port)
    assert update(allow_internet_access=False) == 204 and not reaches(box, open_port)
    assert update(allowOut=["127.0.0.0/8"]) == 400 and not reaches(box, open_port)
    assert update(egressProxy={"address": "localhost:1"}) == 501
    assert update(allowOut=["127.0.0.1"], denyOut=["0.0.0.0/0"]) == 204 and reaches(box, open_port)
    assert update(denyOut=["127.0.0.1"]) == 204
    assert box.act("pause", memory=False)[0] == 204 and box.act("connect")[0] == 201
    assert not reaches(box, open_port)
    server = serve()
    box = server.create()
    assert update() == 204 and update(allowOut=["127.0.0.1"]) == 400 and not reaches(box, open_port)


def test_the_network_cannot_be_opened_beside_the_rules(sandlock, serve, profile):
    sandlock("serve", "--port", 0, "--disable", "net-tcp").refused("--net-allow")
    profile("local", "[network]\nlocal = true")
    serve("--net-local").create(templateID="local")
    assert "--net-local" in refusal(serve(), templateID="local")


@pytest.mark.parametrize(
    ("flags", "template", "is_open"),
    [
        ("", "base", True),
        ("", "plain", False),
        ("-p private", "base", False),
        ("--net-private", "private", False),
        ("--net-local", "local", False),
    ],
)
def test_a_denied_port_stays_closed_and_opens_others_only_alone(
    serve, profile, flags, template, is_open
):
    profile("plain", "")
    profile("private", "[network]\nprivate = true")
    profile("local", "[network]\nlocal = true")
    closed, port = free_port(), free_port()
    box = serve("--net-deny-bind", closed, *flags.split()).create(templateID=template)

    def is_refused(*address):
        code = f"import socket; socket.socket().bind({address})"
        return "PermissionError" in box.sh(f'{PYTHON} -Sc "{code}" 2>&1')[1]

    assert is_refused("127.0.0.1", closed) and not is_refused("127.0.0.1", port)
    # No interface has this address, so only the error tells whether the rules let it through.
    assert is_refused("192.0.2.1", port) != is_open


def test_a_denied_request_opens_no_network_to_a_template(serve, profile, open_port):
    profile("plain", "")
    server = serve("--net-allow", "*", "--http-deny", f"POST 127.0.0.1:{open_port}/*")
    assert reaches(server.create(), open_port)
    assert not reaches(server.create(templateID="plain"), open_port)


def test_a_template_with_no_network_reads_no_credential(serve, profile, outside, monkeypatch):
    populate(outside, {"token": "made-up-value", "open": ""})
    monkeypatch.setenv("OTHER", "made-up-too")
    profile("plain", f'[filesystem]\nread = ["{outside}"]')
    flags = ["-r", outside, "--net-allow", "*", "--http-deny", "DELETE a.test/*"]
    flags += ["--credential", f"one=file:{outside}/token", "--http-auth", "* a.test/* bearer one"]
    flags += ["--credential", "two=env:OTHER", "--http-auth", "* b.test/* bearer two"]
    server = serve(*flags)
    for template in ("base", "plain"):
        box = server.create(templateID=template)
        assert box.sh(f"cat {outside}/open")[0] == 0
        assert "made-up" not in str(box.sh(f"cat {outside}/token; env"))


def test_a_request_cannot_reopen_look_ups(serve):
    network = {"allowOut": ["*.x.test"], "denyOut": ["0.0.0.0/0"]}
    serve("--net-allow", "*").create(network=network)
    assert "--net-allow" in refusal(serve("--net-allow", "*", "--net-deny", ":53"), network=network)


def test_no_exception_opens_the_servers_own_files(sandlock, serve, private, work):
    flags = ["-r", private, "--access-log", work / "log", "--fs-except"]
    sandlock("serve", "--port", 0, *flags, work).refused("server's own")
    assert serve(*flags, work / "other").create().sh(f"cat {work}/log")[0] != 0


def test_a_wildcard_exception_beside_the_servers_own_files_is_taken(serve, private, work):
    populate(work, {".env": "", ".env.test": ""})
    guards = ["--fs-deny", "**/.env*", "--fs-except", "**/.env.test"]
    box = serve("-r", private, "--access-log", work / "log", *guards).create()
    names = (".env", ".env.test", "log")
    assert [name for name in names if box.sh(f"cat {work}/{name}")[0] == 0] == [".env.test"]


def test_a_templates_warning_is_shown_once(serve, profile, outside):
    populate(outside, dict.fromkeys(["own", "servers"], ""))
    own, servers = outside / "own", outside / "servers"
    profile("strict", f'[filesystem]\nread = ["{own}", "{servers}"]\ndeny = ["{own}"]')
    server = serve("-r", own, "-r", servers, "--fs-deny", servers)
    for template in ("strict", "strict", "base"):
        server.create(templateID=template)
    assert [line for line in server.stop().splitlines() if "granted but" in line] == [
        f"sandlock: '{servers}' is granted but denied",
        f"sandlock: template 'strict': '{own}' is granted but denied",
    ]


def test_relative_guards_mean_the_servers_folder(serve, profile, outside):
    populate(outside, dict.fromkeys(["a.pem", "test.key", "prod/test.key"], ""))
    profile("strict", f'[filesystem]\nread = ["{outside}"]\ndeny = ["a.pem"]')
    profile("prod", f'[filesystem]\nread = ["{outside}"]\n[program]\ncwd = "{outside}/prod"')
    guards = ["--fs-deny", f"{outside}/**/*.key", "--fs-except", "test.key"]
    server = serve("-r", outside, "--cwd", outside, *guards)

    def readable(template):
        box = server.create(templateID=template)
        names = ("a.pem", "test.key", "prod/test.key")
        return [name for name in names if box.sh(f"cat {outside}/{name}")[0] == 0]

    assert readable("base") == readable("prod") == ["a.pem", "test.key"]
    assert readable("strict") == ["test.key"]


def test_a_wildcard_guards_a_grant_that_it_reaches_by_a_link(serve, outside):
    populate(outside, {"data/a/.env": "hush", "data/a/open": "", "projects/note": ""})
    (outside / "projects/a").symlink_to(outside / "data/a")
    flags = ["-w", outside / "projects/a", "--fs-deny", f"{outside}/projects/*/.env"]
    box = serve(*flags).create()
    assert box.sh(f"cat {outside}/projects/a/open")[0] == 0
    assert box.sh(f"cat {outside}/projects/a/.env")[0] != 0


def test_no_template_escapes_the_limit_on_disk(serve):
    require(has_user_namespaces(), "user namespaces")
    serve("-w", ".").create(templateID="project")
    assert "--max-disk" in refusal(serve("-w", ".", "--max-disk", "5M"), templateID="project")


def test_what_a_project_leaves_for_the_host_is_reported(serve, work):
    require(has_user_namespaces(), "user namespaces")
    server = serve("-p", "project")
    assert server.create().sh(f"mkdir {work}/.vscode")[0] == 0
    said = server.stop()
    assert ".vscode" in said and "never undone" not in said


def test_a_home_file_is_refused_by_name(sandlock):
    flags = ["--private-home", "--home-file", ".rc=text"]
    sandlock("serve", "--port", 0, *flags).refused("--home-file", "snapshot")


def test_a_template_reads_only_the_variables_that_the_server_passes(serve, profile, outside):
    profile("nosy", '[program.env]\nCOPY = { expand = "${TOKEN}" }')
    env = {"TOKEN": "hush"}
    assert "--env TOKEN" in refusal(serve(env=env), templateID="nosy")
    server = serve("--env", "TOKEN", env=env)
    assert server.create(templateID="nosy").sh("echo $COPY") == (0, "hush\n")
    profile("maker", f'[filesystem]\nwrite = [{{ path = "{outside}/new", create = true }}]')
    assert "new" in refusal(server, templateID="maker") and not (outside / "new").exists()


def test_a_relative_denial_holds_wherever_a_template_starts(serve, profile, outside):
    require(has_user_namespaces(), "user namespaces")
    profile("moved", f'[program]\ncwd = "/"\n[filesystem]\nread = ["{outside}"]')
    for flags, status in (([], 0), (["--fs-deny", "secret"], 1)):
        server = serve("-w", outside, "--cwd", outside, *flags)
        assert server.create(templateID="moved").sh(f"cat {outside}/secret")[0] == status


def test_a_template_can_abort_the_servers_workspace(sandlock, serve, profile, work):
    require(has_user_namespaces(), "user namespaces")
    profile("dry", '[filesystem]\non_exit = "abort"')
    server = serve("--workdir", work, "--on-error", "keep")
    for template in ("dry", "base"):
        box = server.create(templateID=template)
        assert box.sh(f"touch {work}/{template}")[0] == 0
        assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    assert [path.name for path in work.iterdir()] == ["base"]
    assert sandlock("list", "--all", "--json").json() == []


def test_a_command_grants_itself_nothing(serve, outside):
    shutil.copy("/bin/true", outside)
    request = {"process": {"cmd": f"{outside}/true"}}
    assert serve("-r", outside).create().stream("Start", request).finish().end["exitCode"] == 0
    assert serve().create().stream("Start", request).error["code"] == "invalid_argument"


def test_a_template_has_its_own_grants_and_the_servers_limits(serve, profile, work, outside):
    profile("reader", f'[filesystem]\nread = ["{work}"]\n[program]\nenv = {{ ROLE = "reader" }}')
    (work / "file").write_text("shared\n")
    server = serve("-w", work, "-r", outside, "--max-open-files", 99)
    script = f"cat {work}/file {outside}/secret; touch {work}/new && echo wrote; ulimit -n"
    assert server.create().sh(script)[1] == "shared\nsecret\nwrote\n99\n"
    script = f"exec 2>/dev/null; {script}; echo $ROLE"
    assert server.create(templateID="reader").sh(script)[1] == "shared\n99\nreader\n"


def test_a_project_as_the_policy_or_as_a_template(serve, work):
    require(has_user_namespaces(), "user namespaces")
    (work / ".env").write_text("secret\n")
    script = f"test ! -s {work}/.env && touch {work}/made ~/first"
    trace = "strace -o /dev/null true"
    server = serve("-p", "project")
    box = server.create()
    assert box.sh(f"{script} && {trace}")[0] == 0
    assert server.create().sh("test -e ~/first")[0] == 1
    box = serve("-w", work).create(templateID="project")
    assert box.sh(script)[0] == 0 and box.sh(trace)[0] != 0


def test_a_template_cannot_widen(serve, profile, work, outside):
    (work / "link").symlink_to(outside)
    (work / "inner").mkdir()
    server = serve("-w", work, "--max-open-files", 99)
    for text, mention in (
        (f'[filesystem]\nread = ["{outside}"]', "--fs-read"),
        (f'[filesystem]\nwrite = ["{work}/link"]', "--fs-write"),
        (f'[filesystem]\nwrite = ["{work}/inner"]', "swap"),
        (f'[filesystem]\nmount = ["/mnt:{outside}"]', "--fs-mount"),
        (f'[config]\nworkdir = "{outside}"', "--workdir"),
        ('[network]\nallow = ["127.0.0.1"]', "--net-allow"),
        ('[network]\ndeny = ["127.0.0.9"]', "--net-allow"),
        ("[limits]\nopen_files = 100", "--max-open-files"),
        ('[syscalls]\nextra_allow = ["ptrace"]', "--extra-allow-syscall"),
    ):
        profile("wide", text)
        assert mention in refusal(server, templateID="wide"), text
    assert not server.homes()


def test_a_template_is_a_name_and_never_a_file(server, profile, work):
    profile("narrow", "")
    (work / "local.toml").write_text("")
    assert "did you mean 'narrow'" in refusal(server, templateID="narow")
    for name in (f"{work}/local.toml", "./local.toml", "../profiles/narrow", ""):
        assert "not 'base' or a profile" in refusal(server, templateID=name)


def test_one_sandbox_cannot_redirect_the_next_ones_grant(serve, sandlock, work, outside):
    (work / "inner").mkdir()
    server = serve("-w", work, "-r", work / "inner")
    assert server.create().sh(f"rmdir {work}/inner && ln -s {outside} {work}/inner")[0] == 0
    assert server.create().sh(f"cat {work}/inner/secret")[0] == 1
    (work / "data").mkdir()
    sandlock("serve", "--port", 0, "-w", work, "--fs-mount", f"/mnt:{work}/data").refused("swap")


def test_in_another_root_a_namesake_does_not_redirect_a_grant(serve, work):
    require(has_user_namespaces(), "user namespaces")
    top = work.parts[1]
    for name in (top, "usr", "home", "closed"):
        (work / name).mkdir()
    for name in ("bin", "lib", "lib64"):
        (work / name).symlink_to(f"usr/{name}")
    (work / "closed/file").write_text("closed\n")
    # The grant's name on the host, which a sandbox could create below a writable /top.
    namesake = work / work.relative_to("/") / "data"
    namesake.parent.mkdir(parents=True)
    namesake.symlink_to("/closed")
    (work / "data").mkdir()
    box = serve("--chroot", work, "--fs-mount", "/usr:/usr:ro", "-w", "/data").create()
    assert box.sh("touch /data/new")[0] == 0 and box.sh("cat /closed/file")[0] == 1


def test_an_exception_in_another_root_does_not_follow_a_template(serve, profile, work):
    require(has_user_namespaces(), "user namespaces")
    for name in ("bin", "lib", "lib64"):
        (work / name).symlink_to(f"usr/{name}")
    populate(work, {"srv/test.key": "", "srv/prod/test.key": "", "srv/prod/open": ""})
    profile("prod", '[filesystem]\nread = ["/srv"]\n[program]\ncwd = "/srv/prod"')
    flags = ["--chroot", work, "--fs-mount", "/usr:/usr:ro", "-r", "/srv", "--cwd", "/srv"]
    server = serve(*flags, "--fs-deny", "/srv/**/*.key", "--fs-except", "test.key")
    assert server.create().sh("cat /srv/test.key")[0] == 0
    box = server.create(templateID="prod")
    assert box.sh("cat /srv/prod/open")[0] == 0 and box.sh("cat /srv/prod/test.key")[0] != 0


def test_each_sandbox_has_its_own_layer_of_a_workspace(serve, work):
    require(has_user_namespaces(), "user namespaces")
    server = serve("--workdir", work)
    box = server.create()
    assert box.open("POST", f"/files?path={work}/new", b"text", RAW).status == 200
    assert server.create().sh(f"ls {work}") == (0, "") and not (work / "new").exists()
    assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    assert (work / "new").read_text() == "text"


def test_cores_and_memory_can_be_lowered(serve):
    server = serve("-m", "512M")
    box = server.create(cpuCount=1, memoryMB=256)
    _, info = server.api("GET", f"/sandboxes/{box.id}")
    assert (info["cpuCount"], info["memoryMB"]) == (1, 256)
    assert box.sh("nproc") == (0, "1\n")
    assert "--max-memory" in refusal(server, memoryMB=513)
    assert "cores" in refusal(server, cpuCount=4096)


def test_a_greedy_command_ends_alone_and_says_why(server):
    box = server.create(memoryMB=64)
    box.sh("echo kept >file")
    hog = "import time; data = b'x' * (200 << 20); time.sleep(20)"
    events = box.stream("Start", {"process": {"cmd": PYTHON, "args": ["-c", hog]}}).finish()
    assert events.end["exitCode"] == 137 and "--max-memory 64M" in events.end["error"]
    assert box.sh("cat file") == (0, "kept\n")


def test_a_template_has_its_own_loopback_only_where_the_server_allows_one(serve, profile):
    profile("private", "[network]\nprivate = true\n")
    assert "--net-private" in refusal(serve("--net-private=false"), templateID="private")
    listen = f"{PYTHON} -Sc 'import socket; socket.create_server((\"\", 80))'"
    assert serve().create(templateID="private").sh(listen)[0] == 0


def test_what_cannot_be_honoured_is_refused_by_name(server):
    for name, value in (
        ("volumeMounts", [{"name": "a", "path": "/a"}]),
        ("mcp", {"some": {}}),
        ("newRestriction", 1),
    ):
        assert name in refusal(server, **{name: value})
    for name, value in (
        ("egressProxy", {"address": "localhost:1"}),
        ("httpsPorts", [8443]),
        ("exposeLocalhostPorts", False),
    ):
        assert name in refusal(server, network={name: value})


def test_a_server_audits_each_sandbox_and_a_template_cannot_choose_the_file(serve, profile, work):
    profile("spy", f'[config]\naudit = "{work}/other"\n')
    server = serve("--audit", "log", "--adjustable")
    assert server.create().sh("echo x >file; /bin/cat file")[0] == 0
    assert '/bin/cat"' in (work / "log").read_text()
    assert "--audit" in refusal(server, templateID="spy")


def test_a_grant_below_a_private_tmp_is_not_dropped_in_silence(sandlock, serve):
    with tempfile.TemporaryDirectory(prefix="slt-", dir="/tmp") as folder:
        sandlock("serve", "--port", 0, "-w", "/tmp", "-r", folder).refused(folder, "separately")
        assert serve("-r", folder).create().sh(f"ls {folder}")[0] == 0


@pytest.mark.unsanitized  # --no-defaults needs a static file helper
def test_a_template_may_name_a_default_grant_or_a_missing_library_folder(serve, profile):
    missing = [path for path in ("/lib32", "/lib64", "/libx32") if not Path(path).exists()]
    require(missing, "a host that lacks one of them")
    profile("ported", f'[filesystem]\nread = ["/usr/share", "{missing[0]}"]')
    assert serve("-r", missing[0]).create(templateID="ported").sh("ls /usr/share")[0] == 0
    assert "/usr/share" in refusal(serve("--no-defaults", "-r", "/usr/bin"), templateID="ported")
