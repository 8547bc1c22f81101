"""`allow` and `revoke`."""

import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tomllib

from live.helpers import Servant
from support import SANDLOCK, has_user_namespaces, require, tool
from support.control import Control
from support.servers import free_port
from view.helpers import populate


def test_files_for_a_process_that_runs_already(everywhere, outside):
    servant = Servant(everywhere, "--adjustable")
    secret, new = outside / "secret", outside / "new"

    def attempts():
        made = servant("write", new)
        return [servant("read", secret), made, servant("os.chmod", secret, 0o644)]

    assert attempts() == ["EACCES", "EACCES", "EPERM"]
    everywhere("allow", "box", "-r", outside).ok()
    assert attempts() == ["secret", "EACCES", "EPERM"]
    everywhere("allow", "box", "-w", "../outside").ok()
    assert attempts() == ["secret", "ok", "ok"]
    everywhere("revoke", "box", "-w", outside).ok()
    assert attempts() == ["secret", "EACCES", "EPERM"]
    assert "stay open" in everywhere("revoke", "box", "-r", outside).ok().stderr
    assert attempts() == ["EACCES", "EACCES", "EPERM"]


def test_a_grant_from_the_start_is_revoked_too(anywhere, outside):
    shutil.copy("/bin/echo", outside)
    servant = Servant(anywhere, "--adjustable", "-w", outside, "-w", ".")
    assert servant("run", outside / "echo", "ran") == "ran"
    anywhere("revoke", "box", "-w", outside).ok()
    assert servant("run", outside / "echo", "ran") == "EACCES"
    assert servant("os.rename", outside / "secret", "taken") == "EACCES"
    assert servant("os.link", outside / "secret", "taken") == "EXDEV"
    assert servant("os.truncate", outside / "secret", 0) == "EACCES"
    assert anywhere("exec", "box", "--", "cat", outside / "secret").returncode == 1


def test_programs_in_a_new_grant_run(anywhere, outside):
    shutil.copy("/bin/echo", outside)
    populate(outside, {"script": "#!/bin/sh\necho $0 $1"})
    (outside / "script").chmod(0o755)
    servant = Servant(anywhere, "--adjustable")
    assert servant("run", outside / "echo", "ran") == "EACCES"
    anywhere("allow", "box", "-r", outside).ok()
    assert servant("run", outside / "echo", "ran") == "ran"
    assert servant("run", outside / "script", "ran") == f"{outside}/script ran"


def test_sockets_for_a_process_that_runs_already(everywhere, serve, outside):
    server, local, port = serve(), serve(outside / "socket"), free_port()
    rules = ["--net-allow", f"127.0.0.1:{server.port}", "--net-allow-bind", port]
    rules += ["--unix-allow", local.target]
    servant = Servant(everywhere, "--adjustable")

    def attempts():
        reached = servant("dial", server.port), servant("dial_unix", local.target)
        return {*reached, servant("serve", port, "127.0.0.1")}

    assert attempts() == {"EACCES"}
    everywhere("allow", "box", *rules).ok()
    assert attempts() == {"ok"}
    everywhere("revoke", "box", *rules).ok()
    assert attempts() == {"EACCES"}


def test_lone_denials_keep_their_meaning(sandlock, serve):
    closed, other = serve(), serve()
    servant = Servant(sandlock, "--adjustable", "--net-deny", f"127.0.0.1:{closed.port}")

    def attempts():
        return [servant("dial", closed.port), servant("dial", other.port)]

    sandlock("allow", "box", "--net-allow", f"127.0.0.1:{closed.port}").ok()
    assert attempts() == ["EACCES", "ok"]
    sandlock("revoke", "box", "--net-allow", "*", "--net-allow", f"127.0.0.1:{closed.port}").ok()
    assert attempts() == ["EACCES", "EACCES"]
    assert "deny" not in sandlock("inspect", "box", "--toml").ok().stdout
    sandlock("allow", "box", "--net-allow", "127.0.0.1").ok()
    assert attempts() == ["EACCES", "ok"]


def test_a_saved_policy_opens_nothing_that_was_revoked(sandlock, work, monkeypatch):
    monkeypatch.setenv("KEY", "made-up-value")
    server = ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler)
    place = f"localhost:{server.server_port}"
    fetch = ["--", tool("curl"), "-sf", f"http://{place}/"]

    def fetches_after(flags, revoked):
        name = sandlock.start("--adjustable-net", *flags)
        sandlock("exec", name, *fetch).ok()
        sandlock("revoke", name, *revoked).ok()
        (work / "saved.toml").write_text(sandlock("inspect", name, "--toml").ok().stdout)
        saved = sandlock.run("--profile-file", "saved.toml", *fetch)
        assert saved.returncode != 125, saved
        return saved.returncode == 0

    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rule = ["--net-allow", place]
        assert not fetches_after([*rule, "--http-deny", f"* {place}/admin"], rule)
        rule = ["--http-allow", f"GET {place}/*"]
        others = ["--secret", f"KEY@{place}", "--http-allow", "GET other.test/*"]
        others += ["--http-port", server.server_port]
        assert not fetches_after([*rule, *others], rule)
        server.shutdown()


def test_the_network_is_replaced_whole_but_for_its_first_denials(sandlock, serve):
    ports = [serve().port for _ in range(3)]
    never, first, second = (f"127.0.0.1:{port}" for port in ports)
    servant = Servant(sandlock, "--adjustable", "--net-allow", first, "--net-deny", never)

    def reached_under(**rules):
        with Control("box") as control:
            assert control.request("set_network", rules=rules)["type"] == "ok"
        return [servant("dial", port) == "ok" for port in ports]

    assert reached_under(net_allow=[never, second]) == [False, False, True]
    assert reached_under(net_allow=["127.0.0.1"], net_deny=[second]) == [False, True, False]
    assert reached_under(net_allow=["127.0.0.1"]) == [False, True, True]
    assert reached_under() == [False, False, False]


def test_replacing_the_network_changes_nothing_else(sandlock, serve, outside):
    server = serve()
    allowed = {"net_allow": [f"127.0.0.1:{server.port}"]}
    for name, flags, rules in (
        ("fixed", [], allowed),
        ("loose", ["--adjustable"], allowed | {"fs_readable": [str(outside)]}),
    ):
        servant = Servant(sandlock, *flags, name=name)
        with Control(name) as control:
            assert control.request("set_network", rules=rules)["type"] == "error"
        assert servant("dial", server.port) == servant("read", outside / "secret") == "EACCES"


def test_guards_still_win(anywhere, outside):
    populate(outside, {"open": "open", "fixed": "fixed"})
    guards = ["--fs-deny", outside / "secret", "--fs-protect", outside / "fixed"]
    servant = Servant(anywhere, "--adjustable", *guards)
    anywhere("allow", "box", "-r", outside / "secret").refused("--fs-deny")
    anywhere("allow", "box", "-w", outside / "fixed").refused("--fs-protect")
    anywhere("allow", "box", "-w", outside).ok()
    assert servant("write", outside / "open") == "ok"
    assert servant("read", outside / "secret") == "EACCES"
    assert servant("write", outside / "fixed") == "EROFS"


def test_a_project_is_shown_what_its_private_places_cover(anywhere, home, outside):
    populate(home, {"notes/one": "one"})
    servant = Servant(anywhere, "--adjustable", "-p", "project")
    assert {servant("read", path) for path in (home / "notes/one", outside / "secret")} == {
        "ENOENT"
    }
    anywhere("allow", "box", "-r", home / "notes", "-r", outside / "secret").ok()
    assert [servant("read", home / "notes/one"), servant("read", outside / "secret")] == [
        "one",
        "secret",
    ]
    assert servant("write", home / "notes/two") == "EACCES"
    anywhere("allow", "box", "-w", home).refused("private")


def test_what_a_mount_covers_is_refused_plainly(sandlock):
    require(has_user_namespaces(), "user namespaces")
    Servant(sandlock, "--adjustable", "--isolate")
    sandlock("allow", "box", "-r", "/tmp").refused("private")


def test_inspect_prints_the_policy_as_it_stands(sandlock, work, outside):
    sandlock.start("--name", "box", "--adjustable", "-w", ".", "--net-allow", "old.test:1")
    sandlock("allow", "box", "-r", outside, "--net-allow", "new.test:2").ok()
    sandlock("revoke", "box", "-w", ".", "--net-allow", "old.test:1").ok()
    text = sandlock("inspect", "box", "--toml").ok().stdout
    profile = tomllib.loads(text)
    assert profile["filesystem"] == {"read": [str(outside)]}
    assert profile["network"] == {"allow": ["new.test:2"]}
    (work / "now.toml").write_text(text)
    sandlock.run("--profile-file", "now.toml", "--", "cat", outside / "secret").ok()


@pytest.mark.parametrize("clean", [["--clean-env"], []])
def test_a_saved_policy_passes_no_variable_that_had_a_stand_in(sandlock, work, clean):
    env = {"TOKEN": "real", "PASSED": "passed"}
    flags = [*clean, "--env", "TOKEN=dummy", "--env", "PASSED"]
    name = sandlock.start(*flags, "--private-home", "--home-file", ".rc=hush", env=env)
    text = sandlock("inspect", name, "--toml").ok().stdout
    assert "TOKEN" in text and ".rc" in text and "dummy" not in text and "hush" not in text
    (work / "saved.toml").write_text(text)
    saved = sandlock.sh("echo $TOKEN $PASSED", "--profile-file", "saved.toml", env=env)
    assert saved.ok().stdout == "passed\n"


def test_a_limited_sandbox_is_not_given_the_cgroups(sandlock):
    name = sandlock.start("--adjustable", "-m", "1G")
    sandlock("allow", name, "-w", "/sys/fs").refused("limits")
    sandlock("allow", name, "-r", "/sys/fs").ok()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("allow -r ../outside -r absent", "No such file"),
        ("allow -r ../outside --unix-allow ../outside/secret", "not a socket"),
        ("allow -r ../outside --net-allow a..b", "--net-allow"),
        ("allow -r planted", "could have made this link"),
        ("allow", "name a rule"),
        ("allow --fs-deny x", "--fs-deny"),
        ("revoke -w . -r /usr", "no such rule"),
        ("revoke -w sub", "only whole rules"),
    ],
)
def test_a_refused_change_changes_nothing(sandlock, work, outside, command, words):
    (work / "sub").mkdir()
    (work / "planted").symlink_to(outside)
    sandlock.start("--name", "box", "--adjustable", "-w", ".")
    before = sandlock.inspect("box")["policy"]
    verb, *flags = command.split()
    sandlock(verb, "box", *flags).refused(words)
    assert sandlock.inspect("box")["policy"] == before
    assert sandlock("exec", "box", "--", "cat", outside / "secret").returncode == 1


def test_other_sandboxes_have_fixed_rules(sandlock, outside):
    sandlock("allow", sandlock.start(), "-r", outside).refused("--adjustable")


def test_a_revoked_grant_that_another_covers_is_pointed_out(sandlock, outside):
    sandlock.start("--name", "box", "--adjustable", "-r", outside, "-r", outside / "secret")
    assert "can still be read" in sandlock("revoke", "box", "-r", outside / "secret").ok().stderr


@pytest.mark.untraceable
def test_nothing_inside_can_change_the_rules(everywhere, outside, runtime_dir):
    everywhere.start("--name", "box", "--ask", "-w", runtime_dir)
    everywhere("allow", "box", "--unix-allow", runtime_dir / "box.sock").refused("control socket")
    for words in (["allow", "box", "-r", outside], ["approve", "box"], ["events", "box"]):
        assert everywhere("exec", "box", "--", SANDLOCK, *words).returncode == 125
    assert everywhere("exec", "box", "--", "cat", outside / "secret").returncode == 1
