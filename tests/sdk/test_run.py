"""run, spawn, create and popen."""

import os
import select
import signal
import threading
from pathlib import Path

import pytest

from sandlock import ExitReason, PolicyError, Sandbox, SandboxError, SandlockError, StdioMode
from sdk.helpers import TREE, gone, open_fds, sh, tree_pids
from support import PYTHON, children, process_stat, wait_for, wait_gone

PIPED = StdioMode.PIPED


def test_output_and_status(box):
    result = box.run(sh("echo out; echo err >&2; exit 3"))
    assert (result.stdout, result.stderr) == (b"out\n", b"err\n")
    assert (result.success, result.exit_code, result.signal) == (False, 3, -1)
    assert result.reason is ExitReason.EXITED and result.error is None and not result.truncated
    assert box.run(["true"]).success


def test_signal(box):
    result = box.run(sh("kill -TERM $$"))
    assert (result.reason, result.signal, result.exit_code) == (ExitReason.SIGNALED, 15, -1)
    assert result.status == 143 and not result.success


def test_usage(box):
    burn = "import time\nx = b'x' * (40 << 20)\nwhile time.process_time() < 0.1: pass"
    result = box.run([PYTHON, "-c", burn])
    assert result.cpu_ms >= 80 and result.wall_ms >= 80 and result.peak_memory_bytes >= 40 << 20


def test_stdin_is_empty_unless_given(box):
    assert box.run(["cat"]).stdout == b""
    for data in (b"a\0\xff", bytearray(b"b"), memoryview(b"c"), b""):
        assert box.run(["cat"], input=data).stdout == bytes(data)
    assert box.run(["cat"], input="é").stdout == "é".encode()
    assert box.run(["true"], input=bytes(1 << 20)).success


def test_arguments_environment_and_folder_arrive_byte_for_byte(box, work):
    (work / "sub").mkdir()
    script = 'printf "%s|" "$@" "$ODD" "$(pwd)"'
    result = box.run([*sh(script), "-", b"\xff", "", Path("a b")], env={"ODD": b"\xfe="}, cwd="sub")
    assert result.stdout == b"\xff||a b|\xfe=|" + bytes(work / "sub") + b"|"


def test_a_program_that_cannot_run_is_a_result(box, work):
    missing = box.run(["no-such-program"])
    assert (missing.success, missing.exit_code) == (False, 127)
    assert missing.reason is ExitReason.SETUP_FAILED and "no-such-program" in missing.error
    (work / "plain").touch()
    assert box.run(["./plain"]).exit_code == 126
    assert box.run(sh("exit 127")).reason is ExitReason.EXITED
    process = box.spawn(["no-such-program"])
    assert process.pid is None and process.wait().exit_code == 127
    process.kill()


def test_timeout_ends_the_tree_and_keeps_the_output(box):
    result = box.run(TREE, timeout=1)
    assert result.reason is ExitReason.TIMEOUT and not result.success
    assert result.stdout == b"begun\n" and gone(tree_pids())


def test_a_descendant_holding_the_pipe_does_not_hang_us(box):
    assert box.run(sh("sleep 600 & echo done")).stdout == b"done\n"


def test_capture_limit(box):
    result = box.run(sh("head -c 3000000 /dev/zero; echo err >&2"), capture_limit=1000)
    assert result.success and result.stdout == bytes(1000) and result.stderr == b"err\n"
    assert result.truncated and result.stdout_truncated and not result.stderr_truncated
    assert not box.run(["printf", "abc"], capture_limit=3).truncated


def test_tens_of_megabytes_on_all_three_streams(box):
    data = os.urandom(1 << 20) * 30
    result = box.run(["tee", "/dev/stderr"], input=data)
    assert result.success and result.stdout == data and result.stderr == data


@pytest.mark.parametrize(
    "arguments",
    [
        {"argv": []},
        {"argv": [""]},
        {"argv": "touch ran"},
        {"argv": ["touch", "ran", "hunter2\0"]},
        {"argv": ["touch", "ran", 7]},
        {"argv": ["touch", "ran", "hunter2\ud800"]},
        *({"timeout": value} for value in (0, -1, float("nan"), float("inf"), 1e30, "1", True)),
        {"env": {"A": "hunter2\0"}},
        {"env": {"A=B": "hunter2"}},
        {"env": {"": "hunter2"}},
        {"env": {"A": None}},
        {"cwd": "a\0"},
        {"capture_limit": -1},
        {"capture_limit": 1 << 70},
    ],
    ids=ascii,
)
def test_bad_input_fails_before_anything_starts(arguments, monkeypatch):
    # Reaching the point of starting a supervisor would be a SandboxError.
    monkeypatch.setenv("SANDLOCK_PROGRAM", "/nonexistent")
    with pytest.raises(PolicyError) as refusal:
        Sandbox().run(**{"argv": ["touch", "ran"]} | arguments)
    assert "hunter2" not in str(refusal.value)
    with pytest.raises(SandboxError, match="/nonexistent"):
        Sandbox().run(["true"])


def test_a_refused_policy_raises_and_leaves_nothing(work):
    before = children(os.getpid())
    sandbox = Sandbox(fs_readable=[work / "missing"])
    for call in (sandbox.run, sandbox.spawn, sandbox.terminal, lambda _: sandbox.__enter__()):
        with pytest.raises(SandlockError, match="missing"):
            call(["true"])
        assert children(os.getpid()) == before


def test_a_supervisor_that_does_not_speak_is_an_error(monkeypatch):
    monkeypatch.setenv("SANDLOCK_PROGRAM", "/bin/false")
    with pytest.raises(SandboxError, match="supervisor"):
        Sandbox().run(["true"])


def test_spawn_and_the_latest_command(box):
    assert box.pid is None and not box.is_running
    with pytest.raises(SandboxError):
        box.wait()
    first = box.spawn(["sleep", "600"]).pid
    box.spawn(TREE)
    pids = tree_pids()
    assert box.is_running and box.pid == pids[0]
    box.pause()
    wait_for(lambda: all(process_stat(pid).state == "T" for pid in pids))
    assert process_stat(first).state != "T"
    box.resume()
    wait_for(lambda: all(process_stat(pid).state != "T" for pid in pids))
    box.kill()
    assert gone(pids) and not gone([first]) and not box.is_running and box.pid is None
    assert box.wait().reason is ExitReason.KILLED and box.wait().stdout == b"begun\n"
    os.kill(first, signal.SIGKILL)


def test_create_parks_until_start(box, work):
    with pytest.raises(SandboxError, match="create"):
        box.start()
    process = box.create(["touch", "ran"])
    assert box.pid == process.pid and process_stat(process.pid).name != "touch"
    assert not (work / "ran").exists()
    box.start()
    assert box.wait().success and (work / "ran").exists()

    box.create(["touch", "never"]).kill()
    assert not (work / "never").exists()
    box.create(["no-such-program"]).start()
    assert box.wait().exit_code == 127


def test_wait_with_a_timeout_ends_the_tree(box):
    process = box.spawn(TREE)
    pids = tree_pids()
    result = process.wait(0.01)
    assert result.reason is ExitReason.TIMEOUT and gone(pids)
    assert process.wait() is result


def test_terminate_gives_a_grace(box):
    process = box.popen(sh("trap 'echo bye; exit' TERM; echo; read x"), PIPED, PIPED)
    with process:
        process.stdout.readline()
        assert process.terminate(30).reason is ExitReason.KILLED
        assert process.stdout.read() == b"bye\n"


def test_kill_from_another_thread_ends_a_run(box):
    results = []
    thread = threading.Thread(target=lambda: results.append(box.run(TREE)))
    thread.start()
    pids = tree_pids()
    wait_for(lambda: box.pid == pids[0])
    box.kill()
    thread.join()
    assert results[0].reason is ExitReason.KILLED and gone(pids)


def test_send_signal(box):
    process = box.spawn(["sleep", "600"])
    with pytest.raises(PolicyError):
        process.send_signal(999)
    process.send_signal(signal.SIGUSR1)
    assert process.wait().signal == signal.SIGUSR1
    process.send_signal(signal.SIGUSR1)


def test_popen_streams(box):
    with box.popen(sh("cat; echo end >&2"), PIPED, PIPED, PIPED) as process:
        for line in (b"one\n", b"two\n"):
            process.stdin.write(line)
            assert process.stdout.readline() == line
        assert process.wait().success  # which closes stdin
        assert process.stderr.read() == b"end\n" and process.stdout.read() == b""
    assert process.stdout.closed and process.pid is None


def test_popen_inherits_or_drops_or_takes_a_file(box, capfd, outside):
    assert box.popen(sh("echo shown; echo lost >&2"), stderr=StdioMode.NULL).wait().success
    assert capfd.readouterr() == ("shown\n", "")
    with open(outside / "secret") as source, open(outside / "copy", "w") as copy:
        assert box.popen(["cat"], source, copy).wait().success
    assert (outside / "copy").read_text() == "secret\n"
    with pytest.raises(ValueError):
        box.popen(["true"], stdout=99)


def test_leaving_or_dropping_a_handle_kills_its_tree(box, work):
    with box.popen(TREE, stdout=StdioMode.NULL):
        pids = tree_pids()
    assert gone(pids)
    (work / "pids").unlink()
    process = box.popen(TREE, stdout=StdioMode.NULL)
    pids = tree_pids()
    del process
    assert gone(pids)


def test_finished_handles_hold_no_descriptor():
    before = open_fds()
    processes = [Sandbox().spawn(["true"]) for _ in range(5)]
    assert all(process.wait().success for process in processes)
    assert open_fds() == before


@pytest.mark.leaves_files
def test_a_killed_supervisor_is_an_error_and_takes_its_tree(work):
    before = set(children(os.getpid()))
    sandbox = Sandbox(fs_writable=[work], grace=0.1)
    process = sandbox.spawn(TREE)
    pids = tree_pids()
    (supervisor,) = set(children(os.getpid())) - before
    os.kill(supervisor, signal.SIGKILL)
    with pytest.raises(SandboxError, match="supervisor"):
        process.wait()
    wait_gone(*pids)
    assert sandbox.run(["true"]).success


def test_pipeline(box, outside):
    reader = Sandbox(fs_readable=[outside])
    secret = outside / "secret"
    result = (reader.cmd(["cat", secret]) | box.cmd(["tr", "a-z", "A-Z"]) | box.cmd(["rev"])).run()
    assert result.success and result.stdout == b"TERCES\n" and len(result.stages) == 3

    result = (box.cmd(["cat", secret]) | reader.cmd(sh("cat; echo last >&2"))).run()
    assert result.stdout == b"" and [stage.exit_code for stage in result.stages] == [1, 0]
    assert b"Permission denied" in result.stderr and result.stderr.endswith(b"last\n")


def test_pipeline_input_output_and_early_end(box, work):
    with open(work / "out", "wb") as out:
        assert (box.cmd(["cat"]) | box.cmd(["rev"])).run(out.fileno(), input=b"ab\n").success
    assert (work / "out").read_bytes() == b"ba\n"
    result = (box.cmd(["yes"]) | box.cmd(["head", "-1"])).run()
    assert result.stdout == b"y\n" and result.stages[0].signal == signal.SIGPIPE
    result = (box.cmd(["no-such-program"]) | box.cmd(["cat"])).run()
    assert not result.success and "no-such-program" in result.error


def test_pipeline_timeout_and_refusal_end_every_stage(box, work):
    result = (box.cmd(TREE) | box.cmd(["head", "-1"])).run(timeout=1)
    assert result.reason is ExitReason.TIMEOUT and result.stdout == b"begun\n"
    assert gone(tree_pids())
    refused = Sandbox(fs_readable=[work / "missing"])
    with pytest.raises(SandlockError, match="missing"):
        (box.cmd(["sleep", "600"]) | refused.cmd(["cat"])).run()


def test_no_stage_runs_if_the_policy_of_another_is_refused(box, work):
    for _ in range(10):
        with pytest.raises(SandlockError, match="missing"):
            (box.cmd(["touch", "ran"]) | Sandbox(fs_readable=["missing"]).cmd(["cat"])).run()
    assert not (work / "ran").exists()
    assert (box.cmd(["touch", "ran"]) | Sandbox().cmd(["cat"])).run().success
    assert (work / "ran").exists()


def test_a_pipeline_sleeps_once_a_stage_has_ended(box):
    steps = (box.cmd(["true"]) | box.cmd(["sleep", "600"]))._run(None, 0.5, None, 1, None)
    turns = 0
    for wait in steps:
        select.select([wait.readable], [], [])
        turns += 1
    assert turns < 20


def test_a_pipeline_takes_a_stdio_mode(box, capfd):
    chain = box.cmd(["echo", "ab"]) | box.cmd(["rev"])
    assert chain.run(PIPED).stdout == b"ba\n"
    assert chain.run(StdioMode.NULL).stdout == b"" and capfd.readouterr() == ("", "")
    assert chain.run(StdioMode.INHERIT).success and capfd.readouterr().out == "ba\n"
