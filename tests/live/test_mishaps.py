"""Clients tell the truth when something else goes wrong."""

import os
import signal
import socket
import subprocess
from pathlib import Path

from support import has_user_namespaces, process_stat, read_line, require, wait_for, wait_gone
from support.control import frame, socket_path


def test_exec_reports_output_that_it_could_not_write(sandlock):
    name = sandlock.start()
    with open("/dev/full", "wb") as full:
        client = sandlock.popen(
            "exec", name, "--", "echo", "hi", stdout=full, stderr=subprocess.PIPE
        )
        assert b"No space left" in client.communicate(timeout=30)[1] and client.returncode == 125


def test_nohup_protects_exec(sandlock):
    script = "echo ready; read -r _; echo survived"
    client = sandlock.under("nohup").popen(
        "exec", sandlock.start(), "-e", script, stdin=subprocess.PIPE
    )
    read_line(client.stdout)
    client.send_signal(signal.SIGHUP)
    status = Path(f"/proc/{client.pid}/status")
    wait_for(lambda: "ShdPnd:\t0000000000000000" in status.read_text(), "the signal to be taken")
    assert client.communicate(b"\n", timeout=30)[0] == b"survived\n"


def test_exec_can_be_interrupted_while_the_supervisor_is_stopped(sandlock):
    name = sandlock.start()
    supervisor = sandlock.listed()[name]["supervisor_pid"]
    os.kill(supervisor, signal.SIGSTOP)
    wait_for(lambda: process_stat(supervisor).state == "T", "the stop")
    client = sandlock.popen("exec", name, "--", "true")
    wait_for(lambda: len(os.listdir(f"/proc/{client.pid}/task")) > 1, "the request")
    client.terminate()
    assert client.wait(30) == -signal.SIGTERM
    os.kill(supervisor, signal.SIGCONT)


def test_kill_claims_nothing_if_the_supervisor_dies_meanwhile(sandlock):
    name = sandlock.start("--grace", "200ms", "-e", "trap '' TERM; echo ready; exec sleep 300")
    wait_for(lambda: "ready" in sandlock("logs", name).stdout, "the trap")
    killer = sandlock.popen("kill", name, "--grace", "60", stderr=subprocess.PIPE)
    wait_for(lambda: sandlock.listed()[name]["state"] == "ending", "the grace")
    entry = sandlock.listed()[name]
    os.kill(entry["supervisor_pid"], signal.SIGKILL)
    assert b"died" in killer.communicate(timeout=30)[1] and killer.returncode == 125
    wait_gone(entry["pid"])
    assert not sandlock.listed()


def test_a_flood_of_waiting_requests_is_cut_off(sandlock):
    name = sandlock.start()
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(socket_path(name))
        try:
            client.sendall(frame({"v": 1, "type": "wait"}) * 200_000)
        except (BrokenPipeError, ConnectionResetError):
            assert sandlock.inspect(name)["state"] == "running"
        else:
            raise AssertionError("it took them all")


def test_signal_all_delivers_a_catchable_stop(sandlock):
    name = sandlock.start("-e", "trap 'exit 7' TSTP; echo ready; sleep 300 & wait")
    wait_for(lambda: "ready" in sandlock("logs", name).stdout, "the trap")
    sandlock("signal", name, "TSTP", "--all").ok()
    assert sandlock("wait", name).returncode == 7
    sandlock("kill", name).ok()


def test_a_command_that_stops_its_parent_still_times_out(everywhere):
    name = everywhere.start("--grace", "50ms")
    for _ in range(4):
        script = "while :; do kill -STOP $PPID; done"
        assert everywhere("exec", name, "-t", "50ms", "-e", script).returncode == 124


def test_a_folder_is_no_stream_for_a_sandbox_with_a_view(sandlock, work):
    require(has_user_namespaces(), "user namespaces")
    (work / "secret").write_text("token")
    folder = os.open(work, os.O_RDONLY)
    try:
        peek = ["--", "cat", "/dev/stdin/secret"]
        hidden = sandlock.popen("run", "-w", ".", "--fs-deny", "secret", *peek, stdin=folder)
        assert hidden.communicate(timeout=30)[0] == b"" and hidden.returncode == 125
        assert sandlock.popen("run", "-w", ".", *peek, stdin=folder).communicate()[0] == b"token"
    finally:
        os.close(folder)
