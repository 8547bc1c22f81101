"""Starting and stopping, and who may ask for what."""

import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import (
    PATIENCE,
    SANDLOCK,
    descendants,
    has_user_namespaces,
    require,
    wait_for,
    wait_gone,
)

from .helpers import Guest, bash


def test_it_prints_its_exports_and_closes_stdout(serve):
    server = serve()
    url = f"http://127.0.0.1:{server.port}"
    assert server.lines[:2] == [f"export E2B_API_URL={url}", f"export E2B_SANDBOX_URL={url}"]
    assert re.fullmatch(r"export E2B_API_KEY=e2b_[0-9a-f]{40}", server.lines[2])
    assert server.lines[3] == f"export E2B_DOMAIN=localhost:{server.port}"
    assert server.process.stdout.read() == b""
    assert serve().key != server.key


def test_the_key_comes_from_the_environment_or_a_file(serve, sandlock, work):
    (work / "key").write_text(f"e2b_{'b' * 40}\n")
    env = {"E2B_API_KEY": f"e2b_{'a' * 40}"}
    assert serve(env=env).key == env["E2B_API_KEY"]
    assert serve("--key-file", "key", env=env).key == f"e2b_{'b' * 40}"
    sandlock("serve", "--port", 0, "--env", f"K={env['E2B_API_KEY']}", env=env).refused("API key")
    sandlock("serve", "--port", 0, "--key-file", "missing").refused("missing")
    (work / "key").write_text("\n")
    sandlock("serve", "--port", 0, "--key-file", "key").refused("API key")


def test_what_cannot_work_is_refused_at_the_start(server, sandlock):
    sandlock("serve", "--port", server.port).refused("--port 0")
    sandlock("serve", "--port", 65536).refused("--port")
    sandlock("serve", "--port", 0, "-r", "missing").refused("missing")


def test_the_control_plane_needs_the_key(server, box):
    assert server.api("GET", "/v2/sandboxes")[0] == 200
    for key in ("", server.key[:-1], server.key + "0", box.headers["X-Access-Token"]):
        for method, path in (("POST", "/v2/sandboxes"), ("DELETE", f"/sandboxes/{box.id}")):
            status, body = server.api(method, path, **{"X-API-Key": key})
            assert status == body["code"] == 401
    assert len(server.api("GET", "/v2/sandboxes")[1]) == 1


def test_a_sandbox_needs_its_own_token(server, box):
    assert box.call("List", {})[0] == 200
    for token in ("", server.key, server.create().headers["X-Access-Token"]):
        stranger = Guest(server, box.id, token)
        assert stranger.call("List", {})[1]["code"] == "unauthenticated"
        assert stranger.open("GET", "/files?path=/etc/passwd").status == 401


def test_a_token_alone_finds_its_sandbox(server, box):
    other = server.create()
    assert server.api("GET", "/v2/sandboxes", **box.headers)[0] == 200
    del box.headers["E2b-Sandbox-Id"]
    assert box.sh("echo $E2B_SANDBOX_ID") == (0, f"{box.id}\n")
    assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    assert box.open("GET", "/health").status == box.call("List", {})[0] == 502
    assert Guest(server, "", other.traffic_token).call("List", {})[0] == 401


def test_the_host_is_checked_and_there_is_no_cors(server):
    for host, status in (
        (f"localhost:{server.port}", 200),
        (f"rebound.example:{server.port}", 403),
        ("127.0.0.1.example", 403),
        ("localhost:1@example", 403),
        ("", 403),
    ):
        assert server.api("GET", "/v2/sandboxes", Host=host)[0] == status, host
    headers = {"Origin": "http://page.example", "X-API-Key": server.key}
    for method in ("GET", "OPTIONS"):
        response = server.open(method, "/v2/sandboxes", None, headers)
        assert "access-control" not in str(response.headers).lower()


@pytest.mark.parametrize("container", [False, True])
def test_a_sandbox_sees_neither_the_key_nor_the_servers_environment(serve, sandlock, container):
    env = {"E2B_API_KEY": f"e2b_{'c' * 40}", "PASSED": "handed-on", "OTHER": "held-back"}
    program = sandlock.in_container() if container else sandlock
    server = serve("--env", "E2B_API_KEY", "--env", "PASSED", program=program, env=env)
    box = server.create()
    _, seen = box.sh("env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline | tr -cd '[:print:]'")
    assert "handed-on" in seen
    assert server.key not in seen and "held-back" not in seen
    # Requests that fail are the ones that get logged.
    token = box.headers["X-Access-Token"]
    assert server.api("POST", "/v2/sandboxes", {"templateID": "none"})[0] == 400
    assert server.api("GET", "/v2/sandboxes", **{"X-API-Key": token})[0] == 401
    assert box.open("GET", "/files?path=x", headers={"X-Access-Token": server.key}).status == 401
    log = server.stop()
    assert server.key not in log and box.headers["X-Access-Token"] not in log


def test_a_home_is_private(server, box):
    require(has_user_namespaces(), "user namespaces")
    assert box.sh("pwd; echo ~; echo mine | tee file >/tmp/file") == (0, "/home/user\n" * 2)
    (home,) = server.homes()[0].glob("*/root/home/user")
    assert (home / "file").read_text() == "mine\n"
    assert "mine" not in server.create().sh(f"cat file /tmp/file {home}/file")[1]


def test_without_namespaces_the_home_is_elsewhere_and_it_says_so(serve, sandlock):
    server = serve(program=sandlock.in_container())
    box = server.create()
    (home,) = server.homes()
    assert box.sh("echo mine >~/file; pwd") == (0, f"{home}\n")
    assert box.open("GET", "/files?path=file").read() == b"mine\n"
    other = server.create()
    assert other.open("GET", f"/files?path={home}/file").status == 403
    assert "mine" not in other.sh(f"cat {home}/file")[1]
    assert f"{home.parent}, not /home/user" in server.stop()


def test_a_wide_grant_does_not_open_the_other_homes(serve, sandlock):
    require(has_user_namespaces(), "user namespaces")
    server = serve("-r", "/")
    box = server.create()
    assert box.sh("echo mine >file; cat file") == (0, "mine\n")
    (home,) = Path("/tmp").glob(f"sandlock-homes-*/{box.id}")
    assert "mine" not in server.create().sh(f"cat {home}/file")[1]
    sandlock.in_container()("serve", "--port", 0, "-r", "/").refused("TMPDIR")
    sandlock("serve", "--port", 0, "-r", "/", "--fs-mount", "/tmp:/tmp:ro").refused("TMPDIR")


def test_another_root(serve, work):
    require(has_user_namespaces(), "user namespaces")
    for name in ("bin", "lib", "lib64"):
        (work / name).symlink_to(f"usr/{name}")
    (work / "shared").mkdir()
    box = serve("--chroot", work, "--fs-mount", "/usr:/usr:ro", "-w", "/shared").create()
    assert box.sh("echo made >/shared/file; pwd") == (0, "/home/user\n")
    assert box.open("GET", "/files?path=/shared/file").read() == b"made\n"
    assert box.open("GET", "/files?path=/etc/passwd").status == 404
    assert (work / "shared/file").exists()


def test_a_sandbox_is_listed_and_can_be_killed_from_outside(server, box, sandlock):
    assert box.id in sandlock.listed()
    events = box.stream("Start", bash("sleep 1000")).started()
    sandlock("kill", box.id).ok()
    assert events.error["code"] == "unavailable"
    wait_for(lambda: not server.homes())
    assert server.api("GET", f"/sandboxes/{box.id}")[0] == 404
    assert box.open("GET", "/health").status == box.call("List", {})[0] == 502


def test_a_sandbox_expires(server, box):
    box.sh("setsid sleep 1001 &>/dev/null &")
    (pid,) = wait_for(lambda: server.running("sleep 1001"))
    assert server.api("POST", f"/sandboxes/{box.id}/timeout", {"timeout": 1})[0] == 204
    wait_gone(pid)
    wait_for(lambda: not server.homes())
    assert server.api("POST", f"/v2/sandboxes/{box.id}/connect", {})[0] == 404


@pytest.mark.parametrize("has_layer", [True, False])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_sandboxes_end_with_the_server(serve, sandlock, number, has_layer):
    server = serve() if has_layer else serve("--adjustable")
    box = server.create()
    box.sh("mkdir -p a/b; chmod 0 a; trap '' TERM; setsid sleep 1002 &>/dev/null &")
    unread = box.stream("Start", bash("yes", pty={})).started()
    pids = descendants(server.process.pid)
    server.process.send_signal(number)
    status = server.process.wait(PATIENCE)
    wait_gone(*pids)
    unread.close()
    assert not sandlock.listed()
    if number == signal.SIGKILL:
        assert has_layer or server.homes()
        serve()
    else:
        assert status == 0
    assert not server.homes()


def test_a_new_server_leaves_a_live_ones_homes_alone(serve, box):
    box.sh("echo kept >file")
    serve().stop()
    assert box.sh("cat file") == (0, "kept\n")


def test_a_sandbox_that_stops_its_own_init_harms_no_other(server, box):
    stuck = box.stream("Start", bash("read; kill -STOP $PPID; echo stopped; read")).started()
    box.call("SendInput", {"process": {"pid": stuck.pid}, "input": {"stdin": "Cg=="}})
    stuck.expect(b"stopped")
    assert server.create().sh("echo fine") == (0, "fine\n")
    assert server.api("DELETE", f"/sandboxes/{box.id}")[0] == 204
    assert stuck.error["code"] == "unavailable"


def test_installed_inside_a_writable_grant_it_cannot_be_swapped(serve, sandlock, work, outside):
    built = Path(SANDLOCK).parent
    for name in ("bin/sandlock", *(f"libexec/sandlock/sandlock-{x}" for x in ("serve", "files"))):
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(built / Path(name).name, work / name)
    installed = sandlock.under("sh", "-c", f'shift; exec {work}/bin/sandlock "$@"', "sh")
    server = serve("-w", work, program=installed)
    swap = f"""cd {work}; rm bin/sandlock; cp /bin/false bin/sandlock
               ln -sfn {outside} libexec/sandlock/sandlock-files"""
    assert server.create().sh(f"set -e; {swap}") == (0, "")
    box = server.create()
    assert box.open("GET", "/files?path=/etc/passwd").status == 200
    assert box.sh(f"cat {outside}/secret")[0] == 1


def test_the_shell_idiom_works(serve):
    script = 'eval "$(sandlock serve --port 0 & echo pid=$!)"; echo $E2B_API_URL; kill $pid'
    done = subprocess.run(["sh", "-c", script], capture_output=True, timeout=PATIENCE)
    assert done.stdout.startswith(b"http://127.0.0.1:"), done
