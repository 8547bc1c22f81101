"""A call that the broker makes gives what the kernel would have given."""

import os
import random
import shutil
import signal
import subprocess

import pytest

from support import PYTHON, SANDLOCK, read_line
from support.calls import AT_FDCWD, bare, call, confined, opened
from view.helpers import populate, snapshot

FLAGS = ["--fs-broker", "-w", ".", "--fs-deny", "**/*.key", "--fs-hide", "**/.env"]


@pytest.fixture(autouse=True)
def namespaces():
    """None are needed."""


def make_tree(folder):
    populate(folder, {"file": "text", "dir/inner": "text", "dir/sub/deep": "text"})
    links = {"to-file": "file", "to-dir": "dir/sub", "dangling": "absent", "loop": "loop"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (folder / "empty").mkdir()


def random_probes(seed):
    dice = random.Random(seed)
    names = ["file", "dir", "dir/sub", "to-file", "to-dir", "dangling", "loop", "empty", "new"]
    tails = ["", "", "", "", "/", "/.", "/inner", "/new", "//deep", "/../file"]
    flags = [os.O_CREAT, os.O_EXCL, os.O_NOFOLLOW, os.O_APPEND]

    def path():
        return dice.choice(names) + dice.choice(tails)

    def mode():
        return dice.choice([os.O_RDONLY, os.O_WRONLY, os.O_RDWR]) + sum(
            flag for flag in flags if dice.random() < 0.3
        )

    makers = [
        lambda: opened(path(), mode()),
        lambda: opened(path(), mode()),
        lambda: opened(path(), os.O_DIRECTORY),
        lambda: opened(path(), os.O_TMPFILE | os.O_WRONLY),
        lambda: call("mkdirat", AT_FDCWD, path(), 0o775),
        lambda: call("unlinkat", AT_FDCWD, path(), dice.choice([0, 0x200])),
        lambda: call("symlinkat", dice.choice(names), AT_FDCWD, path()),
        lambda: call("linkat", AT_FDCWD, path(), AT_FDCWD, path(), dice.choice([0, 0x400])),
        lambda: call("renameat2", AT_FDCWD, path(), AT_FDCWD, path(), dice.choice([0, 0, 1, 2])),
        lambda: call("newfstatat", AT_FDCWD, path(), bytes(256), dice.choice([0, 0x100])),
        lambda: call("truncate", path(), 1),
    ]
    return {str(number): dice.choice(makers)() for number in range(150)}


@pytest.mark.parametrize("seed", range(6))
def test_random_calls_do_what_they_do_bare(sandlock, work, seed):
    probes = random_probes(seed)
    for name in ("bare", "inside"):
        make_tree(work / name)
    expected = bare(probes, cwd=work / "bare")
    found = confined(sandlock, probes, *FLAGS, cwd=work / "inside")
    # Of a call that is wrong in two ways, either fault may be named.
    assert {name for name in probes if found[name] == "ok"} == {
        name for name in probes if expected[name] == "ok"
    }
    assert sum(found[name] != expected[name] for name in probes) <= len(probes) // 20
    assert snapshot(work / "inside") == snapshot(work / "bare")


@pytest.mark.parametrize("mask", ["000", "027", "277"])
def test_the_callers_umask_counts(anywhere, work, mask):
    anywhere.sh(f"umask {mask}; touch file; mkdir folder; mkfifo fifo", *FLAGS).ok()
    modes = [(work / name).stat().st_mode & 0o777 for name in ("file", "folder", "fifo")]
    assert modes == [full & ~int(mask, 8) for full in (0o666, 0o777, 0o666)]


@pytest.mark.parametrize("flags", [[], ["--isolate"]], ids=["", "isolate"])
def test_proc_self_is_the_workloads(sandlock, flags):
    code = """import os, threading
def own(name): return open(f"/proc/{name}/stat").read().split()[0]
assert own("self") == str(os.getpid())
assert b"MARK=1" in open("/proc/self/environ", "rb").read()
assert "python" in open("/proc/self/maps").read() and os.listdir("/proc/self/fd")
assert open("/proc/mounts").read()
def check(): print(own("thread-self") == str(threading.get_native_id()))
threading.Thread(target=check).start()"""
    result = sandlock.run(*FLAGS, *flags, "--env", "MARK=1", "--", PYTHON, "-c", code)
    assert result.ok().stdout == "True\n"


def test_streams_and_pipes_are_reopened(anywhere):
    script = "cat /dev/stdin <(echo two) >/dev/stdout; echo three >/dev/stderr"
    result = anywhere.run(*FLAGS, "--", "bash", "-c", script, input="one\n").ok()
    assert (result.stdout, result.stderr) == ("one\ntwo\n", "three\n")


def test_a_fifo_waits_for_its_other_end_and_stalls_nobody(anywhere):
    script = """mkfifo one two; (exec 3<one 4>two; cat <&3 >&4) & exec 3>one 4<two
        cat /etc/passwd >/dev/null; echo through >&3; exec 3>&-; cat <&4"""
    assert anywhere.sh(script, *FLAGS).ok().stdout == "through\n"


@pytest.mark.once
@pytest.mark.unsanitized
def test_only_so_many_opens_wait_at_once(sandlock):
    code = """import errno, os, queue, threading
def read():
    try:
        os.close(os.open("fifo", os.O_RDONLY))
        results.put("opened")
    except OSError as error:
        results.put(errno.errorcode[error.errno])
os.mkfifo("fifo")
results = queue.Queue()
threading.stack_size(1 << 18)
for _ in range(1025):
    threading.Thread(target=read).start()
first = results.get()
os.open("fifo", os.O_RDWR | os.O_NONBLOCK)
print(first, "opened" in [results.get() for _ in range(1024)])"""
    assert sandlock.run(*FLAGS, "--", PYTHON, "-c", code).ok().stdout == "ENOBUFS True\n"


def test_a_signal_ends_the_wait_for_a_fifo(sandlock, work):
    os.mkfifo(work / "fifo")
    code = """import os, signal
signal.signal(signal.SIGALRM, lambda *_: os._exit(7))
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
open("fifo")"""
    assert sandlock.run(*FLAGS, "--", PYTHON, "-c", code).returncode == 7


@pytest.mark.parametrize("how", ["-i", "--tty"])
def test_dev_tty_is_the_callers_terminal(terminal, how):
    script = "echo mine >/dev/tty; setsid -w sh -c 'true </dev/tty' 2>/dev/null || echo none"
    session = terminal(SANDLOCK, "run", how, *FLAGS, "--", "sh", "-c", script)
    session.expect("mine")
    session.expect("none")


def test_an_exec_keeps_the_signal_mask_and_a_failed_one_returns(anywhere, work):
    populate(work, {"no-program": "text"})
    (work / "no-program").chmod(0o755)
    code = """import os, signal, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
try: os.execv("no-program", ["x"])
except OSError as error: print(error.errno, flush=True)
argv = ["grep", "SigBlk", "/proc/self/status"]
threading.Thread(target=os.execv, args=["/bin/grep", argv]).start()"""
    number, _, mask = anywhere.run(*FLAGS, "--", PYTHON, "-c", code).ok().stdout.split()
    assert (number, int(mask, 16)) == ("8", 1 << signal.SIGUSR1 - 1)


def test_a_program_runs_as_soon_as_it_is_written(sandlock):
    sandlock.sh(
        "set -e; for n in $(seq 100); do cat /bin/true >p; chmod +x p; ./p; done", *FLAGS
    ).ok()


@pytest.mark.parametrize("shell", ["dash", "bash"])
def test_a_shell_whose_children_keep_ending_sees_no_open_fail(anywhere, shell):
    script = """set -e; for n in $(seq 600); do
        : & : & : >file; : <file; [ -e file ]; [ "$(echo f*)" = file ]; cd .; done; wait"""
    assert anywhere.run(*FLAGS, "--", shutil.which(shell), "-c", script).ok().stderr == ""


def test_stopping_and_continuing_loses_no_exec(sandlock):
    script = "echo $$; set -e; for n in $(seq 300); do /bin/true; done; echo done"
    run = sandlock.popen("run", *FLAGS, "--", "sh", "-c", script, stderr=subprocess.STDOUT)
    group = int(read_line(run.stdout))
    for _ in range(5000):
        try:
            os.killpg(group, signal.SIGSTOP)
            os.killpg(group, signal.SIGCONT)
        except ProcessLookupError:
            break
    assert read_line(run.stdout) == "done" and run.wait() == 0


def test_a_supervisor_that_is_stopped_gives_no_wrong_descriptor(sandlock):
    code = """import os, select
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    file = os.open("/dev/null", os.O_RDONLY)
    assert file == 3, file
    os.close(file)"""
    run = sandlock.popen("run", *FLAGS, "--", PYTHON, "-c", code, stdin=subprocess.PIPE)
    read_line(run.stdout)
    for _ in range(500):
        run.send_signal(signal.SIGSTOP)
        if not os.WIFSTOPPED(os.waitpid(run.pid, os.WUNTRACED)[1]):
            break
        run.send_signal(signal.SIGCONT)
    assert run.communicate()[1] == b""


def test_a_socket_is_reached_by_the_name_that_it_reports(anywhere, work):
    (work / "run").mkdir()
    code = """import socket
server = socket.create_server("run/x.sock", family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect(server.getsockname())"""
    anywhere.run(*FLAGS, "--", PYTHON, "-c", code).ok()
