"""Sandboxes that stay up: `with`, `connect` and `list_sandboxes`."""

import contextlib
import copy
import os
import pickle
import socket
import threading

import pytest

from sandlock import (
    ExitReason,
    PolicyError,
    Sandbox,
    SandboxError,
    SandlockError,
    StdioMode,
    connect,
    list_sandboxes,
)
from sdk.helpers import TREE, gone, open_fds, sh, tree_pids
from support import PYTHON, alive, process_stat, wait_for
from support.processes import stopped


def test_with_serves_every_call_from_one_sandbox():
    sandbox = Sandbox()
    write, read = sh("echo kept >$TMPDIR/note"), sh("cat $TMPDIR/note")
    assert sandbox.run(write).success and not sandbox.run(read).success
    with sandbox:
        assert sandbox.run(write).success and sandbox.run(read).stdout == b"kept\n"
        server = int(sandbox.run(sh("sleep 600 >/dev/null 2>&1 & echo $!")).stdout)
        assert sandbox.run(sh(f"kill -0 {server}")).success
        with pytest.raises(SandboxError, match="already"):
            sandbox.__enter__()
    assert not alive(server) and not sandbox.run(read).success


def test_leaving_ends_what_still_runs(work):
    with pytest.raises(KeyError), Sandbox(fs_writable=[work], grace=0.1) as sandbox:
        process = sandbox.spawn(TREE)
        pids = tree_pids()
        raise KeyError
    assert gone(pids) and process.wait().reason is ExitReason.KILLED


def test_a_timeout_or_kill_ends_one_command_only(work):
    with Sandbox(fs_writable=[work], grace=0.1) as sandbox:
        bystander = sandbox.spawn(["sleep", "600"])
        assert sandbox.run(["sleep", "600"], timeout=0.05).reason is ExitReason.TIMEOUT
        parent = sandbox.spawn(sh("setsid sleep 600 >/dev/null 2>&1 & echo $!"))
        daemon = int(parent.wait().stdout)
        assert alive(daemon)
        parent.kill()
        assert not alive(daemon) and bystander.is_running


def test_a_command_that_stops_its_parent_still_times_out():
    with Sandbox(grace=0.01) as sandbox:
        for _ in range(20):  # the stop races with the report of the exec
            result = sandbox.run(sh("kill -STOP $PPID; sleep 600"), timeout=0.03)
            assert result.reason is ExitReason.TIMEOUT


def test_an_option_changed_inside_with_is_refused(outside):
    sandbox = Sandbox(fs_readable=[outside])
    with sandbox:
        assert sandbox.run(["cat", outside / "secret"]).success
        sandbox.fs_readable.clear()
        with pytest.raises(PolicyError, match="inside `with`"):
            sandbox.run(["true"])
    assert not sandbox.run(["cat", outside / "secret"]).success


def test_sandboxes_show_in_the_list(sandlock):
    with Sandbox() as lasting, Sandbox(name="fresh").spawn(["sleep", "600"]) as process:
        assert set(sandlock.listed()) == {"fresh", lasting.name}
        listed = {entry.name: entry for entry in list_sandboxes()}
        assert listed["fresh"].pid == process.pid and listed["fresh"].command == ["sleep", "600"]
        assert listed["fresh"].state == "running" and listed["fresh"].started_at
        assert listed[lasting.name].pid is None
        assert lasting.inspect()["policy"] == sandlock.inspect(lasting.name)["policy"]
        with pytest.raises(SandlockError, match="fresh"):
            Sandbox(name="fresh").run(["true"])
    assert list_sandboxes() == [] and lasting.name is None


def test_a_name_is_free_as_soon_as_run_returns():
    sandbox = Sandbox(name="again")
    assert all(sandbox.run(["true"]).success for _ in range(20))


def test_a_name_that_passed_to_another_sandbox_is_not_used(sandlock, outside):
    with Sandbox(name="taken") as sandbox:
        process = sandbox.spawn(["sleep", "600"])
        sandlock("kill", "taken").ok()
        assert process.wait().reason is ExitReason.KILLED
        sandlock.start("--name", "taken", "-r", outside)
        with pytest.raises(SandboxError, match="has ended"):
            sandbox.run(["cat", outside / "secret"])
    assert sandbox.outcome.reason is ExitReason.KILLED and "taken" in sandlock.listed()


def test_connect_runs_under_that_sandbox_and_leaves_it_up(sandlock, outside, home):
    (home / "private").touch()
    name = sandlock.start("-r", outside, "--", "sleep", "600")
    with connect(name) as sandbox:
        assert sandbox.run(["cat", outside / "secret"]).stdout == b"secret\n"
        assert not sandbox.run(["cat", home / "private"]).success
        main = sandbox.pid
        assert main == sandlock.listed()[name]["pid"]
        spawned = sandbox.spawn(["sleep", "600"]).pid
        assert sandbox.pid == spawned
    assert not alive(spawned) and alive(main)

    sandbox = connect(name)
    sandbox.pause()
    wait_for(lambda: process_stat(main).state == "T")
    sandbox.resume()
    with pytest.raises(TimeoutError):
        sandbox.wait(0.01)
    sandbox.kill()
    assert not alive(main) and not sandbox.is_running
    assert sandbox.wait().reason is ExitReason.KILLED
    with pytest.raises(SandboxError, match=name):
        connect(name)


def test_connect_waits_for_the_main_command(sandlock, work):
    os.mkfifo(work / "gate")
    sandbox = connect(sandlock.start("-r", work, "--", *sh("read x <gate; exit 9")))
    (work / "gate").write_text("\n")
    assert sandbox.wait().exit_code == 9


def test_a_copy_holds_the_policy_and_nothing_that_runs():
    with Sandbox(env={"A": "hunter2"}) as sandbox:
        sandbox.run(sh("touch $TMPDIR/note"))
        for other in (copy.deepcopy(sandbox), pickle.loads(pickle.dumps(sandbox))):
            assert other.run(sh("echo $A; ls $TMPDIR")).stdout == b"hunter2\n"
        assert "hunter2" not in repr(sandbox)


def test_leaving_with_ends_only_its_own_commands_and_frees_their_descriptors():
    sandbox = Sandbox()
    with sandbox.spawn(["sleep", "600"]) as earlier:
        before = open_fds()
        with sandbox:
            handles = [sandbox.spawn(["true"]) for _ in range(5)]
            assert all(handle.wait().success for handle in handles)
        assert earlier.is_running and open_fds() == before


def test_a_limit_ends_the_command_and_not_the_sandbox():
    with Sandbox(max_memory="64M") as sandbox:
        hog = [PYTHON, "-c", "import time; x = b'x' * (200 << 20); time.sleep(600)"]
        assert sandbox.run(hog).reason is ExitReason.MEMORY
        busy = [PYTHON, "-c", "import time\nwhile time.process_time() < 20: pass"]
        assert sandbox.run(busy, max_cpu_time=0.2).reason is ExitReason.CPU_TIME
        assert sandbox.run(["true"], max_cpu_time=5).success
        pipeline = sandbox.cmd(["true"]) | sandbox.cmd(busy)
        assert pipeline.run(max_cpu_time=0.2).reason is ExitReason.CPU_TIME
    assert sandbox.outcome.reason is ExitReason.EXITED
    assert sandbox.outcome.peak_memory_bytes > 60 << 20


@pytest.mark.parametrize("is_lasting", [False, True])
def test_ports_gives_the_hosts_for_each_that_has_moved(is_lasting):
    code = "import socket; s = socket.create_server(('', 3000)); print(flush=True); s.accept()"
    sandbox = Sandbox(port_remap=True)
    with sandbox if is_lasting else contextlib.nullcontext():
        assert sandbox.ports() == {}
        process = sandbox.popen([PYTHON, "-Sc", code], stdout=StdioMode.PIPED)
        process.stdout.readline()
        socket.create_connection(("127.0.0.1", sandbox.ports()[3000])).close()
        assert process.wait().success


def test_a_kill_shortens_a_termination_under_way(sandlock, work):
    name = sandlock.start("-w", work, "--", *TREE)
    pids, sandbox = tree_pids(), connect(name)
    slow = threading.Thread(target=sandbox.terminate, args=(600,))
    slow.start()
    wait_for(lambda: sandlock.listed()[name]["state"] == "ending")
    sandbox.kill()
    slow.join()
    assert gone(pids)


def test_a_timeout_holds_while_the_supervisor_is_stopped(sandlock):
    name = sandlock.start()
    sandbox = connect(name)
    with (
        stopped(sandlock.listed()[name]["supervisor_pid"]),
        pytest.raises(SandboxError, match="stopped"),
    ):
        sandbox.run(["true"], timeout=1)
    assert connect(name).run(["true"], timeout=60).success


def test_a_great_many_variables_arrive():
    variables = {f"V{number}": str(number) for number in range(30_000)}
    printed = Sandbox().run(["env"], env=variables).stdout.decode().splitlines()
    assert {f"{name}={value}" for name, value in variables.items()} <= set(printed)
