"""Control commands leave job control and a terminal's output as they found them."""

import subprocess

from support import process_stat, read_line, wait_for, wait_running

CTRL_Z = "\x1a"


def test_pause_and_resume_leave_an_inner_shells_job_in_the_foreground(sandlock, terminal):
    name = sandlock.start("--tty", "--", "bash", "--norc")
    client = terminal("sandlock", "attach", name)
    client.line("sleep 300")
    job = wait_running("sleep")
    for _ in range(15):
        sandlock("pause", name).ok()
        sandlock("resume", name).ok()
        assert sandlock.inspect(name)["foreground"]["pgid"] == job


def test_a_stopped_job_that_reads_the_terminal_can_be_killed(sandlock, terminal):
    shell = terminal()
    for _ in range(8):
        shell.line("sandlock run --name job -- cat")
        shell.wait_foreground("cat")
        shell.send(CTRL_Z)
        shell.expect("Stopped")
        sandlock("kill", "job").ok()
        assert not sandlock.listed()


def test_ctrl_z_works_after_a_requested_stop(sandlock, terminal):
    shell = terminal()
    shell.line("sandlock run --name job -- sleep 300")
    pid = shell.wait_foreground("sleep")
    for signal in ("STOP", "STOP", "CONT"):
        sandlock("signal", "job", signal).ok()
        wait_for(lambda s=signal: (process_stat(pid).state == "T") == (s == "STOP"), signal)
    shell.send(CTRL_Z)
    shell.expect("Stopped")
    sandlock("kill", "job").ok()


def test_a_viewer_costs_the_owner_no_output(sandlock, terminal):
    script = "echo ready; read -r _; seq 200000"
    owner = sandlock.popen("run", "--tty", "--name", "o", "-e", script, stdin=subprocess.PIPE)
    read_line(owner.stdout)
    viewer = terminal("sandlock", "attach", "o")
    viewer.expect("ready")
    viewer.line("")
    viewer.expect("\n10000\r")
    seen = 0
    while seen < (seen := len(viewer.output)):  # the viewer runs as far ahead as it is let
        viewer.read(0.05)
    assert len(owner.communicate(timeout=60)[0].split()) == 200000


def test_a_run_whose_reader_leaves_returns_with_nothing_left(sandlock):
    script = "trap '' TERM HUP; while :; do echo line; done"
    run = sandlock.popen("run", "--tty", "--grace", "200ms", "-e", script)
    read_line(run.stdout)
    run.stdout.close()
    assert run.wait(30) == 141 and not sandlock.listed()
