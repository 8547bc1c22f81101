"""The library is a good guest in any host."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sandlock import Sandbox
from sdk.helpers import host_argv, in_host, open_fds, sh, tree_pids
from support import SANDLOCK, children, read_line, wait_for, wait_for_file, wait_gone
from support.processes import wakeups


def test_32_threads_making_500_runs_leak_nothing(box):
    fds, processes = open_fds(), children(os.getpid())
    with ThreadPoolExecutor(32) as pool:
        outputs = list(pool.map(lambda n: box.run(["echo", str(n)]).stdout, range(500)))
    assert outputs == [b"%d\n" % n for n in range(500)]
    assert open_fds() == fds and children(os.getpid()) == processes


def test_other_threads_run_during_a_wait(box, work):
    os.mkfifo("gate")
    thread = threading.Thread(
        target=lambda: (wait_for_file(work / "waiting"), (work / "gate").write_text("open"))
    )
    thread.start()
    assert box.run(sh("echo yes >waiting; cat gate")).stdout == b"open"
    thread.join()


def test_a_sandbox_outlives_the_thread_that_started_it():
    sandbox = Sandbox()
    with ThreadPoolExecutor(1) as pool:
        process = pool.submit(Sandbox().popen, ["cat"], 1, 1).result()
        pool.submit(sandbox.__enter__).result()
        thread = pool.submit(threading.get_native_id).result()
    wait_for(lambda: not os.path.exists(f"/proc/self/task/{thread}"))
    with process:
        process.stdin.write(b"alive\n")
        assert process.stdout.readline() == b"alive\n"
    assert sandbox.run(["true"]).success
    sandbox.__exit__(None)


@pytest.mark.parametrize("enter", ["", "sb.__enter__()"])
@pytest.mark.parametrize("forks", [False, True])
def test_a_sandbox_dies_with_its_host(enter, forks):
    script = f"""
        sb = Sandbox(fs_writable=["."], grace=0.1); {enter}
        sb.spawn(TREE)
        if not {forks} or os.fork():
            print("ready", flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    with subprocess.Popen(host_argv(script), stdin=-1, stdout=-1) as host:
        read_line(host.stdout)
        pids = tree_pids()
        host.kill()
        wait_gone(*pids)


@pytest.mark.parametrize(
    "call",
    [
        "sb.run(TREE, timeout=600)",
        "sb.spawn(TREE).wait()",
        "sb.__enter__().run(TREE)",
        "sb.terminal(TREE).wait()",
        "(sb.cmd(TREE) | sb.cmd(['cat'])).run()",
        "import asyncio; asyncio.run(sb.run_async(TREE))",
    ],
)
def test_keyboard_interrupt_ends_the_tree_before_it_propagates(call):
    script = f"""
        sb = Sandbox(fs_writable=["."], grace=0.3)
        try:
            {call}
        except KeyboardInterrupt:
            print([pid for pid in open("pids").read().split() if os.path.exists("/proc/" + pid)])
    """
    with subprocess.Popen(host_argv(script), stdout=-1) as host:
        tree_pids()
        wait_for(lambda: "poll" in open(f"/proc/{host.pid}/wchan").read())
        host.send_signal(signal.SIGINT)
        assert host.communicate()[0] == b"[]\n"


def test_handlers_mask_and_children_are_left_alone():
    in_host("""
        import subprocess
        def state():
            keys = ("SigBlk", "SigIgn", "SigCgt", "Threads")
            return [line for line in open("/proc/self/status") if line.startswith(keys)]

        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        child = subprocess.Popen(["sh", "-c", "exit 7"])
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        before = state()
        inner = Sandbox().run(["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]).stdout
        assert inner.split()[1::2] == [b"0" * 16] * 2, inner
        with Sandbox() as sb, sb.terminal(["cat"]) as terminal:
            terminal.write("x")
        assert state() == before
        assert os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1]) == 7
    """)


def test_a_host_that_ignores_or_reaps_every_child():
    in_host("""
        def reap(*_):
            try:
                while os.waitpid(-1, os.WNOHANG)[0]: pass
            except ChildProcessError: pass

        for handler in (signal.SIG_IGN, reap):
            signal.signal(signal.SIGCHLD, handler)
            assert all(Sandbox().run(["sh", "-c", "exit 3"]).exit_code == 3 for _ in range(10))
            with Sandbox() as sb:
                assert sb.run(["true"]).success
    """)


def test_a_storm_of_signals_breaks_nothing():
    in_host("""
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        for _ in range(10):
            with Sandbox() as sb:
                assert sb.run(["cat"], input=b"x" * 99999).stdout == b"x" * 99999
            assert Sandbox().spawn(["true"]).wait().success
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)


def test_a_host_with_closed_streams_passes_on_no_descriptor_of_ours(work):
    in_host("""
        os.closerange(0, 3)
        probe = ["sh", "-c", "x=$(readlink /proc/$$/fd/[012]); echo $x >>seen"]
        sb = Sandbox(fs_writable=["."])
        assert sb.run(["echo", "hi"]).stdout == b"hi\\n" and sb.run_interactive(probe) == 0
        with sb, sb.popen(["cat"], 1, 1, 1), sb.terminal(["cat"]):
            assert sb.run_interactive(probe) == 0
            assert not any(os.path.exists(f"/proc/self/fd/{fd}") for fd in range(3))
    """)
    assert (work / "seen").read_text().split() == ["/dev/null"] * 6


def test_the_hosts_descriptors_do_not_reach_the_sandbox():
    read_end, write_end = os.pipe2(os.O_NONBLOCK)
    with Sandbox() as sandbox:
        assert sandbox.run(sh("ls /proc/$$/fd; true")).stdout.split() == [b"0", b"1", b"2"]
        os.close(write_end)
        assert os.read(read_end, 1) == b""
    os.close(read_end)


def test_a_forked_child_uses_the_sandbox_and_cannot_end_it():
    in_host("""
        with Sandbox() as sb, sb.spawn(["sleep", "600"]) as process:
            if (child := os.fork()) == 0:
                assert sb.run(["true"]).success and sb.spawn(["true"]).wait().success
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
            assert process.is_running and sb.run(["true"]).success
    """)


def test_running_out_of_descriptors_is_an_error_that_leaks_nothing():
    in_host("""
        import resource
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        before = os.listdir("/proc/self/fd")
        outcomes = set()
        for limit in (*range(3, 16), 256):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            try:
                outcomes.add(Sandbox().run(["echo"], input=b"x").success)
            except SandlockError:
                outcomes.add(False)
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
            assert os.listdir("/proc/self/fd") == before, limit
            assert not open(f"/proc/self/task/{os.getpid()}/children").read(), limit
        assert outcomes == {True, False}
    """)


def test_exit_with_daemon_threads_and_live_handles():
    script = """
        import threading
        def work():
            while True:
                Sandbox().spawn(["true"]).wait()
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        sb = Sandbox(fs_writable=["."], grace=0.1).__enter__()
        sb.spawn(TREE)
        while not os.path.exists("pids"):
            sb.run(["true"])
    """
    done = subprocess.run(host_argv(script), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    wait_gone(*tree_pids())


@pytest.mark.once
def test_the_mcp_client_talks_to_a_confined_stdio_server(work, outside):
    from mcp import ClientSession, StdioServerParameters
    from mcp.client.stdio import stdio_client

    (work / "server.py").write_text(
        "from mcp.server import MCPServer\n"
        "server = MCPServer('files')\n"
        "@server.tool()\n"
        "def read(path: str) -> str:\n"
        "    try: return open(path).read()\n"
        "    except OSError as error: return error.strerror\n"
        "server.run()\n"
    )
    (work / "granted").write_text("x" * 300000)
    grants = [word for path in (work, sys.prefix, sys.base_prefix) for word in ("-r", str(path))]
    server = StdioServerParameters(
        command=SANDLOCK,
        args=["run", *grants, "--", sys.executable, "server.py"],
        env=dict(os.environ),
    )

    async def main():
        async with stdio_client(server, sys.__stderr__) as streams, ClientSession(*streams) as mcp:
            await mcp.initialize()
            paths = (work / "granted", outside / "secret")
            answers = [await mcp.call_tool("read", {"path": str(path)}) for path in paths]
            return [answer.content[0].text for answer in answers]

    assert asyncio.run(main()) == ["x" * 300000, "Permission denied"]


def test_an_interruption_while_leaving_with_waits_for_the_tree(work):
    script = """
        sb = Sandbox(fs_writable=["."], grace=600)
        try:
            with sb:
                sb.run(["sh", "-c", '"$@" >/dev/null 2>&1 &', "sh", *TREE])
                sys.stdin.readline()
        except KeyboardInterrupt:
            print([pid for pid in open("pids").read().split() if os.path.exists("/proc/" + pid)])
    """
    with subprocess.Popen(host_argv(script), stdin=-1, stdout=-1) as host:
        pids = tree_pids()
        host.stdin.write(b"\n")
        host.stdin.flush()
        wait_for(lambda: "poll" in open(f"/proc/{host.pid}/wchan").read())
        slept = wakeups(host.pid)
        host.send_signal(signal.SIGINT)
        wait_for(lambda: wakeups(host.pid) > slept, "the host to go on waiting")
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        assert host.communicate()[0] == b"[]\n"


def test_a_thread_may_change_the_environment_while_supervisors_start():
    in_host("""
        import threading
        def churn():
            while not done.is_set():
                for number in range(300):
                    os.environ[f"CHURN{number}"] = "x"
                for number in range(300):
                    del os.environ[f"CHURN{number}"]

        done = threading.Event()
        sys.setswitchinterval(1e-4)
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(40):
            seen = [name for name in Sandbox().run(["env"]).stdout.split() if b"CHURN" in name]
            numbers = [int(name[5:-2]) for name in seen]
            # As it was at one instant.
            assert not seen or numbers == list(range(numbers[0], numbers[-1] + 1)), numbers
        done.set()
    """)
