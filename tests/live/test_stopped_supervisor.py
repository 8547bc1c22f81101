"""A client with a deadline does not wait for ever on a supervisor that is stopped."""

from support import read_line, wait_gone
from support.processes import stopped


def test_exec_gives_up_whether_or_not_the_command_had_started(sandlock):
    name = sandlock.start()
    supervisor = sandlock.listed()[name]["supervisor_pid"]
    started = sandlock.popen("exec", "-t", 2, name, "-e", "echo $$; exec sleep 300")
    pid = int(read_line(started.stdout))
    with stopped(supervisor):
        sandlock("exec", "-t", 1, name, "--", "true").refused("stopped", f"-CONT {supervisor}")
        assert b"stopped" in started.communicate(timeout=60)[1] and started.returncode == 125
    wait_gone(pid)
    sandlock("exec", "-t", 60, name, "--", "true").ok()
