"""The official Python SDK, unmodified."""

import asyncio
import hashlib
import io
import os
import signal
import urllib.error
import urllib.request
from datetime import timedelta

import e2b
import pytest

from support import PATIENCE, SANITIZED, wait_for, wait_gone

from ..helpers import peak_memory


@pytest.fixture
def sandbox(server):
    return e2b.Sandbox.create(envs={"WIDE": "sandbox", "BOTH": "sandbox"})


def read_until(handle, text):
    seen = b""
    for _, _, data in handle:
        seen += data
        if text in seen:
            return
    raise AssertionError(seen)


def test_lifecycle(server):
    sandbox = e2b.Sandbox.create(timeout=100, metadata={"who": "me"})
    info = sandbox.get_info()
    assert (info.metadata, info.template_id) == ({"who": "me"}, "base")
    assert info.end_at - info.started_at == timedelta(seconds=100)
    again = e2b.Sandbox.connect(sandbox.sandbox_id, timeout=10)
    assert again.is_running() and again.get_info().end_at == info.end_at
    again.set_timeout(50)
    assert again.get_info().end_at < info.end_at
    assert sandbox.kill() and not server.homes()
    assert not sandbox.kill() and not sandbox.is_running()
    with pytest.raises(e2b.NotFoundException):
        e2b.Sandbox.connect(sandbox.sandbox_id)
    for use in (sandbox.commands.run, sandbox.files.read, sandbox.files.list):
        with pytest.raises(e2b.SandboxException, match="was not found"):
            use("true")


def test_list_filters_and_pages(server):
    odd = {"a b&=": "c+%20é"}
    ids = [e2b.Sandbox.create(metadata=odd if n % 2 else {}).sandbox_id for n in range(5)]

    def pages(**options):
        paginator, found = e2b.Sandbox.list(**options), []
        while paginator.has_next:
            found.append([each.sandbox_id for each in paginator.next_items()])
        return found

    assert pages(limit=2, order="asc") == [ids[:2], ids[2:4], ids[4:]]
    assert pages(limit=1, query=e2b.SandboxQuery(metadata=odd)) == [[ids[3]], [ids[1]]]
    assert pages(query=e2b.SandboxQuery(state=[e2b.SandboxState.PAUSED])) == [[]]
    assert pages(query=e2b.SandboxQuery(template="other")) == [[]]
    last = e2b.Sandbox.get_info(ids[4]).started_at
    assert pages(query=e2b.SandboxQuery(started_after=last)) == [[ids[4]]]


def test_clear_errors(sandbox):
    with pytest.raises(e2b.AuthenticationException):
        e2b.Sandbox.create(api_key="e2b_" + "0" * 40)
    for use in (sandbox.commands.run, sandbox.files.read, sandbox.files.list):
        with pytest.raises(e2b.InvalidArgumentException, match="rootless"):
            use("true", user="root")
    with pytest.raises(e2b.InvalidArgumentException, match="nowhere"):
        sandbox.commands.run("true", cwd="nowhere")


def test_commands(sandbox):
    sandbox.files.make_dir("sub")
    script = "echo $WIDE $BOTH $E2B_SANDBOX_ID ${PWD#~}; echo é >&2"
    result = sandbox.commands.run(script, envs={"BOTH": "command"}, cwd="~/sub", user="user")
    assert result.stdout == f"sandbox command {sandbox.sandbox_id} /sub\n"
    assert (result.stderr, result.error) == ("é\n", None)
    with pytest.raises(e2b.CommandExitException) as failure:
        sandbox.commands.run("exit 3")
    assert failure.value.exit_code == 3

    cat = sandbox.commands.run("cat", background=True, stdin=True)
    assert [each.pid for each in sandbox.commands.list()] == [cat.pid]
    sandbox.commands.send_stdin(cat.pid, "typed")
    sandbox.commands.close_stdin(cat.pid)
    assert cat.wait().stdout == "typed"
    sleeper = sandbox.commands.run("sleep 1000", background=True)
    assert sleeper.kill() and not sleeper.kill()


def test_a_timeout_ends_a_daemonised_child(server, sandbox):
    handle = sandbox.commands.run("setsid -f sleep 1008; sleep 1009", background=True, timeout=1.5)
    wait_for(lambda: len(server.running("sleep 1008")) > 0)
    with pytest.raises(e2b.TimeoutException):
        handle.wait()
    wait_for(lambda: not server.running("sleep 100"))


def test_a_reconnect_gets_what_it_missed(sandbox):
    script = "read; echo missed; touch said; read"
    handle = sandbox.commands.run(script, background=True, stdin=True)
    handle.disconnect()
    sandbox.commands.run("true")
    sandbox.commands.send_stdin(handle.pid, "\n")
    wait_for(lambda: sandbox.files.exists("said"))
    again = sandbox.commands.connect(handle.pid)
    sandbox.commands.send_stdin(handle.pid, "\n")
    assert again.wait().stdout == "missed\n"


def test_ctrl_c_in_a_terminal_across_a_reconnect(server, sandbox):
    terminal = sandbox.pty.create(e2b.PtySize(rows=24, cols=80), timeout=0)
    sandbox.pty.send_stdin(terminal.pid, b"sleep $((1000+10))\n")
    wait_for(lambda: server.running("sleep 1010"))
    terminal.disconnect()
    again = sandbox.pty.connect(terminal.pid, timeout=PATIENCE)
    sandbox.pty.send_stdin(terminal.pid, b"\x03")
    wait_for(lambda: not server.running("sleep 1010"))
    sandbox.pty.resize(terminal.pid, e2b.PtySize(rows=31, cols=101))
    sandbox.pty.send_stdin(terminal.pid, b"echo $? $(stty size)\n")
    read_until(again, b"130 31 101")
    assert sandbox.pty.kill(terminal.pid)


def test_files(sandbox):
    files = sandbox.files
    home = sandbox.commands.run("echo -n ~").stdout
    assert files.write("a/b/text", "héllo", metadata={"Kind": "note"}).path == f"{home}/a/b/text"
    info = files.get_info("~/a/b/text")
    assert (info.size, info.mode, info.permissions) == (6, 0o644, "-rw-r--r--")
    assert (info.type, info.owner, info.metadata) == (e2b.FileType.FILE, "user", {"kind": "note"})
    data = os.urandom(300_000)
    for options in ({}, {"gzip": True}, {"use_octet_stream": True}):
        files.write("bytes", data, **options)
        assert files.read("bytes", format="bytes") == data
        data = data[1:]
    names = ['odd/q"uote', "odd/back\\slash; é", "odd/empty"]
    files.write_files([{"path": name, "data": name * ("empty" not in name)} for name in names])
    assert [files.read(name) for name in names] == [*names[:2], ""]

    assert [each.name for each in files.list("a", depth=2)] == ["b", "text"]
    assert files.make_dir("c/d") and not files.make_dir("c/d")
    assert files.rename("a/b", "e/f").type == e2b.FileType.DIR
    assert files.read("e/f/text") == "héllo"
    files.remove("e")
    assert not files.exists("e") and files.exists("a")
    with pytest.raises(e2b.FileNotFoundException):
        files.read("e")


def test_watch(sandbox):
    sandbox.files.write("top/old/file", "")
    handle = sandbox.files.watch_dir("top", recursive=True, include_entry=True)
    sandbox.files.write("top/old/file", "changed")
    sandbox.commands.run("cd top; mkdir -p new/deep; touch new/deep/x; mv old moved; rm moved/file")
    events = handle.get_new_events()
    seen = {(event.name, event.type.value) for event in events}
    assert seen >= {
        ("old/file", "write"),
        ("new/deep/x", "create"),
        ("old", "rename"),
        ("moved", "create"),
    }
    assert events[0].entry.name == "file" and not any("#" in name for name, _ in seen)
    sandbox.files.write("top/moved/later", "")
    assert [event.name for event in handle.get_new_events()] == ["moved/later"]
    handle.stop()


def test_signed_urls(sandbox):
    def fetch(url, data=None):
        request = urllib.request.Request(url, data, {"Content-Type": "application/octet-stream"})
        try:
            return urllib.request.build_opener().open(request).read()
        except urllib.error.HTTPError as error:
            return error.code

    e2b.Sandbox.create()
    fetch(sandbox.upload_url("a b+c"), b"signed")
    url = sandbox.download_url("a b+c", use_signature_expiration=100)
    assert fetch(url) == b"signed"
    assert fetch(url, b"a read signature") == 401
    assert fetch(url.replace("path=a", "path=b")) == 401
    assert fetch(url.replace("expiration=", "expiration=9")) == 401
    assert fetch(sandbox.download_url("a b+c", use_signature_expiration=-100)) == 401
    sandbox.kill()
    assert fetch(url) == 401


class Noise(io.RawIOBase):
    def __init__(self, size):
        self.left = size
        self.block = os.urandom(1_000_003)
        self.digest = hashlib.sha1()

    def readable(self):
        return True

    def read(self, size=-1):
        piece = self.block[: min(self.left, size if size > 0 else self.left)]
        self.block = self.block[len(piece) :] or os.urandom(7) * 142_857
        self.left -= len(piece)
        self.digest.update(piece)
        return piece


@pytest.mark.once
def test_500_mb_stream_in_constant_memory(server, sandbox):
    noise = Noise(500_000_000)
    before = peak_memory(server.process.pid)
    sandbox.files.write("large", noise, request_timeout=0)
    assert sandbox.files.get_info("large").size == 500_000_000
    digest = hashlib.sha1()
    for piece in sandbox.files.read("large", format="stream"):
        digest.update(piece)
    assert digest.digest() == noise.digest.digest()
    assert peak_memory(server.process.pid) - before < (96 if SANITIZED else 16) << 20


def test_async(server):
    async def session(number):
        sandbox = await e2b.AsyncSandbox.create()
        events = asyncio.Queue()
        watch = await sandbox.files.watch_dir("~", on_event=events.put_nowait)
        await sandbox.files.write("file", str(number))
        assert (await events.get()).name == "file"
        await watch.stop()

        handle = await sandbox.commands.run("read; cat file", background=True, stdin=True)
        await handle.disconnect()
        again = await sandbox.commands.connect(handle.pid)
        await sandbox.commands.send_stdin(handle.pid, "\n")
        assert (await again.wait()).stdout == await sandbox.files.read("file") == str(number)

        screen = bytearray()
        terminal = await sandbox.pty.create(e2b.PtySize(rows=9, cols=70), on_data=screen.extend)
        await sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
        await terminal.wait()
        assert b"9 70" in screen
        with pytest.raises(e2b.TimeoutException):
            await sandbox.commands.run("sleep 1000", timeout=0.2)
        assert await sandbox.kill()

    async def main():
        await asyncio.wait_for(asyncio.gather(*map(session, range(8))), PATIENCE)

    asyncio.run(main())


def test_a_quiet_command_outlasts_keepalives(server, monkeypatch):
    monkeypatch.setattr("e2b.sandbox_sync.commands.command.KEEPALIVE_PING_INTERVAL_SEC", 1)
    sandbox = e2b.Sandbox.create()
    assert sandbox.commands.run("sleep 2.2; echo woke", request_timeout=2).stdout == "woke\n"


def test_kill_does_not_hang_on_a_stopped_supervisor(sandbox, sandlock):
    [entry] = sandlock.listed().values()
    command = sandbox.commands.run("sleep 300", background=True)
    os.kill(entry["supervisor_pid"], signal.SIGSTOP)
    with pytest.raises(e2b.SandboxException, match="stopped"):
        command.kill()
    assert sandbox.kill()
    wait_gone(entry["supervisor_pid"])
