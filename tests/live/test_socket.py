"""The control socket: where it lives, who may use it, and clients that misbehave."""

import contextlib
import os
import resource
import socket
import stat
import subprocess

import pytest

from support import IS_ROOT, PYTHON, REAL_HOME, ROOT, require, wait_for
from support.control import Control, frame, socket_path
from support.processes import proc_number


def test_the_folder_is_made_private(sandlock, work):
    sandlock.under(SANDLOCK_RUNTIME_DIR=work / "new").run("--", "true").ok()
    assert stat.S_IMODE((work / "new").stat().st_mode) == 0o700


def test_a_folder_that_is_not_ours_alone_is_refused(sandlock, work, runtime_dir):
    (work / "open").mkdir(mode=0o755)
    (work / "link").symlink_to(runtime_dir)
    (work / "file").touch()
    folders = ["open", "link", "file"]
    if IS_ROOT:
        (work / "theirs").mkdir(mode=0o700)
        os.chown(work / "theirs", 54322, 54322)
        folders.append("theirs")
    for folder in folders:
        misled = sandlock.under(SANDLOCK_RUNTIME_DIR=work / folder)
        assert misled.run("--", "echo", "ran").refused(folder).stdout == ""
        misled("list").refused(folder)


def test_a_folder_too_long_for_a_socket_address_works(sandlock, work):
    deep = sandlock.under(SANDLOCK_RUNTIME_DIR=work / ("d" * 150))
    name = deep.start()
    assert name in deep.listed()
    deep("kill", name).ok()


def test_a_login_shell_and_a_cron_job_find_the_same_folder(sandlock):
    login = sandlock.under(SANDLOCK_RUNTIME_DIR=None, HOME=REAL_HOME)
    cron = login.under(XDG_RUNTIME_DIR=None, XDG_STATE_HOME=None, TMPDIR=None)
    name = login.start()
    try:
        assert name in cron.listed()
        with open("/proc/net/unix") as table:
            (path,) = {line.split()[-1] for line in table if f"/{name}.sock" in line}
        assert not path.startswith(("/tmp/", "/dev/shm/"))
    finally:
        login("kill", name).ok()


@pytest.mark.once
def test_another_user_is_turned_away_even_if_the_modes_let_them_in(sandlock, private, runtime_dir):
    require(IS_ROOT, "root, to act as two users")
    name = sandlock.start()
    ask = f"""
import socket
client = socket.socket(socket.AF_UNIX); client.connect({socket_path(name)!r}); print("connected")
client.sendall({frame({"type": "status"})!r}); print(client.recv(4096))
"""
    for path in (private, runtime_dir, socket_path(name)):
        os.chmod(path, 0o777)
    theirs = subprocess.run([ROOT / "tests/as-user", PYTHON, "-c", ask], capture_output=True)
    runtime_dir.chmod(0o700)
    assert b"connected" in theirs.stdout and b"supervisor_pid" not in theirs.stdout
    assert b"supervisor_pid" in subprocess.check_output([PYTHON, "-c", ask])


MALFORMED = [
    b"\xff\xff\xff\xff",
    b"\x80\x00\x00\x00",
    ((16 << 20) + 1).to_bytes(4, "big"),
    b"GET / HTTP/1.1\r\n\r\n",
    *map(frame, [b"", b"[]", b"{", b"\xff", b'{"type": "status"}', b'{"v": 1}', b"[" * 100_000]),
    frame({"v": 2, "type": "status"}),
    frame({"type": "status", "fds": 3}),
]


def test_a_malformed_frame_gets_an_error_and_a_hang_up(sandlock):
    name = sandlock.start()
    with Control(name) as bystander:
        for junk in MALFORMED:
            with Control(name) as client:
                client.sendall(junk)
                assert client.receive()["type"] == "error", junk[:40]
                assert client.receive() is None
        assert bystander.request("status")["sandbox"]["name"] == name


WRONG = [
    {"type": "nonsense"},
    {"type": "create", "policy": {"fs_writable": ["/"]}},
    {"type": "spawn"},
    {"type": "spawn", "argv": []},
    {"type": "spawn", "argv": [1]},
    {"type": "spawn", "argv": ["true"], "streams": ["fd", "fd", "fd"]},
    {"type": "spawn", "argv": ["true"], "timeout_ms": -1},
    {"type": "spawn", "argv": ["true"], "tty": {"rows": 0, "cols": 1 << 40}},
    {"type": "spawn", "argv": ["true"], "main": True},
    {"type": "signal", "signal": 1000},
    {"type": "signal", "signal": -1},
    {"type": "signal", "signal": 15, "target": "nonsense"},
    {"type": "resize", "rows": 10, "cols": 10},
    {"type": "attach"},
    {"type": "start"},
    {"type": "kill", "grace_ms": "soon"},
]


def test_a_wrong_request_is_refused_and_changes_nothing(sandlock):
    name = sandlock.start("--", "sleep", 300)
    for request in WRONG:
        with Control(name) as client:
            client.sendall(frame(request))
            assert client.receive()["type"] == "error", request
    assert sandlock.listed()[name]["processes"] == 1


def test_frames_may_be_split_or_run_together(sandlock):
    with Control(sandlock.start()) as client:
        for byte in frame({"type": "status", "from the future": 1}):
            client.send(bytes([byte]))
        client.sendall(frame({"type": "inspect"}) + frame({"type": "status"}))
        assert [client.receive()["type"] for _ in range(3)] == ["status", "inspect", "status"]


def test_silent_and_slow_clients_harm_nobody(sandlock):
    name = sandlock.start()
    supervisor = sandlock.listed()[name]["supervisor_pid"]
    descriptors = len(os.listdir(f"/proc/{supervisor}/fd"))
    memory = proc_number(supervisor, "status", "VmRSS")
    with contextlib.ExitStack() as stack:
        for number in range(100):
            client = stack.enter_context(Control(name))
            if number % 2:
                socket.send_fds(client, [(16 << 20).to_bytes(4, "big") + b"{"], [0])
        assert sandlock("exec", name, "--", "echo", "hi").stdout == "hi\n"
        assert proc_number(supervisor, "status", "VmRSS") - memory < 32 << 10
    wait_for(lambda: len(os.listdir(f"/proc/{supervisor}/fd")) <= descriptors + 1)


def test_a_client_that_never_reads_harms_nobody(sandlock):
    name = sandlock.start()
    with Control(name) as greedy:
        greedy.setblocking(False)
        greedy.send(frame({"type": "status"}) * 3000)
        assert sandlock("exec", name, "--", "echo", "hi").stdout == "hi\n"


def test_a_supervisor_out_of_descriptors_recovers(sandlock):
    name = sandlock.start()
    # Only now, since the limit also counts what this user's other tests have in flight on sockets.
    resource.prlimit(sandlock.listed()[name]["supervisor_pid"], resource.RLIMIT_NOFILE, (64, 64))
    with contextlib.ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(Control(name))
        sandlock("list").ok()
    wait_for(lambda: sandlock("exec", name, "--", "true").returncode == 0)


def test_a_reply_repeats_its_requests_id_and_may_overtake(sandlock):
    name = sandlock.start()
    with Control(name) as control:
        control.sendall(frame({"type": "wait", "id": 7}) + frame({"type": "status", "id": 8}))
        assert control.receive()["id"] == 8
        assert control.request("no such type", id=9)["id"] == 9
        sandlock("kill", name).ok()
        assert control.receive()["id"] == 7


def test_a_subscriber_is_told_each_change_of_state(sandlock):
    name = sandlock.start()
    with Control(name) as control:
        assert control.request("subscribe", id=1)["state"] == "running"
        assert control.receive()["id"] == 1
        for verb, state in [("pause", "paused"), ("resume", "running"), ("kill", "ending")]:
            sandlock(verb, name).ok()
            assert control.receive() == {"v": 1, "type": "state", "event": True, "state": state}
