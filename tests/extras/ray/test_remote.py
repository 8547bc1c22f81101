"""A lasting sandbox on a node."""

import asyncio
import os
import signal
import threading

import pytest

import sandlock.ray
from sandlock import BranchAction, ExitReason, PolicyError, Sandbox, SandboxError
from sandlock.ray import NodeLostError, RemoteSandbox
from support import alive, wait_for_file, wait_gone
from support.cluster import add_node


def sh(line):
    return ["sh", "-c", line]


def test_it_has_the_local_ones_methods(tmp_path):
    (outside := tmp_path / "outside").write_text("text")
    with RemoteSandbox(Sandbox(adjustable=True, name="far"), files={"given": "1\n"}) as remote:
        assert remote.run(sh("echo 2 >>given")).success
        assert asyncio.run(remote.run_async(["cat", "given"], 5)).stdout == b"1\n2\n"
        assert remote.inspect()["name"] == "far" and remote.ports() == {}
        assert not remote.run(["cat", outside]).success
        remote.allow(fs_readable=[outside])
        assert remote.run(["cat", outside]).success
        remote.revoke(fs_readable=[outside])
        assert not remote.run(["cat", outside]).success
        with pytest.raises(PolicyError, match="must be a list"):
            remote.run("ls")

        process = remote.create(["sleep", "600"])
        process.start()
        assert process.is_running and remote.pid == process.pid
        process.send_signal(signal.SIGUSR1)
        assert process.wait().signal == signal.SIGUSR1
        assert remote.spawn(["sleep", "600"]).wait(0).reason is ExitReason.TIMEOUT

        with remote.terminal(sh("read x; stty size")) as terminal:
            terminal.resize(30, 100)
            terminal.write("\n")
            assert b"30 100" in b"".join(iter(terminal.read, b"")) and terminal.eof
    assert remote.outcome and sandlock.list_sandboxes() == []
    with pytest.raises(SandboxError, match="inside `with`"):
        remote.run(["true"])


def test_an_interruption_ends_the_tree_before_it_propagates(tmp_path):
    line = sh("setsid sleep 600 & echo $! >$0; wait")
    with RemoteSandbox(Sandbox(fs_writable=[tmp_path], cwd=tmp_path)) as remote:

        async def cancel():
            task = asyncio.create_task(remote.run_async([*line, "first"]))
            await asyncio.to_thread(wait_for_file, tmp_path / "first")
            task.cancel()
            await task

        with pytest.raises(asyncio.CancelledError):
            asyncio.run(cancel())
        assert not alive(int((tmp_path / "first").read_text()))

        def interrupt():
            wait_for_file(tmp_path / "second")
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            remote.run([*line, "second"])
        assert not alive(int((tmp_path / "second").read_text()))


def test_its_snapshot_serves_other_nodes():
    with RemoteSandbox(Sandbox(image="host", on_exit=BranchAction.ABORT)) as remote:
        remote.run(sh("echo first >~/file"))
        with remote.fork() as fork:
            fork.run(sh("echo second >>~/file"))
            snapshot = fork.snapshot()
    (finished,) = sandlock.ray.map(Sandbox(from_snapshot=snapshot), [sh("cat ~/file")])
    assert finished.result.stdout == b"first\nsecond\n"


def test_when_its_node_dies_it_says_so(cluster):
    doomed = add_node(cluster, labels={"kind": "odd"})
    remote = RemoteSandbox(Sandbox(), ray_options={"label_selector": {"kind": "odd"}})
    with pytest.raises(NodeLostError, match=doomed.node_id), remote:
        process = remote.spawn(["sleep", "600"])
        pid = process.pid
        cluster.remove_node(doomed, allow_graceful=False)
        wait_gone(pid)
        process.wait()
