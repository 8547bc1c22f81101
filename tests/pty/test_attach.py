"""Terminals that survive a disconnect."""

import hashlib
import os
import re
import signal

import pytest

from support import PYTHON, SANDLOCK, SANITIZED, read_line, tool, wait_for, wait_gone, wait_running
from support.processes import proc_number, stopped

CTRL_C, DETACH = "\x03", "\x1d"


@pytest.fixture
def attach(terminal):
    def start(name, *flags, **options):
        client = terminal(SANDLOCK, "attach", name, *flags, **options)
        wait_for(lambda: client.is_raw() or client.process.poll() is not None, "raw mode")
        return client

    return start


@pytest.fixture
def box(sandlock):
    flags = ["--tty", "-w", ".", "--grace", "0", "--env", "PS1=inner> "]
    return sandlock.start(*flags, "--", "bash", "--norc")


def start_job(client, command):
    client.line(command)
    return wait_running(os.path.basename(command.split()[0]))


def assert_responds(client):
    client.line("echo $((6 * 7))=answer")
    client.expect("42=answer")


def test_ctrl_c_stops_the_job_after_detaches_and_killed_clients(box, attach):
    for leave in ["detach", "kill", "hang up"] * 2:
        first = attach(box)
        job = start_job(first, "sleep 3600")
        if leave == "detach":
            first.send(DETACH)
            assert first.wait() == 0
        else:
            first.process.kill() if leave == "kill" else first.hang_up()
            first.wait()
        second = attach(box)
        second.send(CTRL_C)
        wait_gone(job)
        assert_responds(second)
        second.close()


def test_ctrl_c_stops_a_server(sandlock, attach):
    client = attach(sandlock.start("--tty", "--net-local", "--grace", "0", "--", "bash", "--norc"))
    job = start_job(client, f"{PYTHON} -m http.server -b 127.0.0.1 0")
    client.expect("Serving HTTP")
    client.send(CTRL_C)
    wait_gone(job)
    assert_responds(client)


def test_ctrl_c_works_under_a_flood_and_when_repeated(box, attach):
    client = attach(box)
    job = start_job(client, "timeout --foreground 60 yes")
    client.expect(r"(y\r\n){100}")
    # Nothing is read meanwhile, so every buffer on the way back is full.
    os.write(client.master, CTRL_C.encode() * 20)
    wait_gone(job)
    client.expect("inner> ")
    # A late SIGINT may discard a line that bash has half read.
    client.line("")
    assert_responds(client)


def test_input_arrives_in_order_and_exactly_once(sandlock, attach):
    data = b"".join(b"\x1b[%d;" % number for number in range(60_000)) + b"."
    script = f"stty raw -echo; echo up; head -c {len(data)} | sha256sum; sleep 300"
    name = sandlock.start("--tty", "--", "sh", "-c", script)
    client = attach(name)
    client.expect("up")
    client.send(data)
    client.expect(hashlib.sha256(data).hexdigest())


def test_input_that_was_not_delivered_is_reported(sandlock, attach):
    client = attach(sandlock.start("--tty", "--", "sh", "-c", "stty raw; echo up; sleep 300"))
    client.expect("up")
    client.send(b"x" * 200_000 + DETACH.encode())
    client.expect("not delivered|undelivered")
    client.wait()


def test_detaching_works_while_the_supervisor_is_stuck(sandlock, box, attach):
    client = attach(box)
    client.expect("inner>")
    with stopped(sandlock.listed()[box]["supervisor_pid"]):
        client.resize(30, 90)
        client.send(DETACH)
        assert client.wait() == 0
        late = attach(box)
        late.send(DETACH)
        assert late.wait() == 0
    assert client.modes() == late.modes() == client.initial_modes


@pytest.mark.parametrize("keys", ["\x1b[93;5u", "\x1b[93;5:1u", "\x1b[93;133u", "\x1b[27;5;93~"])
def test_the_detach_key_is_known_in_other_encodings(box, attach, keys):
    client = attach(box)
    client.line(r"printf '\033[>1u'")
    client.expect(r"\x1b\[>1u")
    client.send(keys)
    assert client.wait() == 0
    client.expect(r"\x1b\[(<\d*|=0(;1)?)u")


def test_the_detach_key_can_be_changed(sandlock, attach):
    name = sandlock.start("--tty", "--", "cat", "-v")
    client = attach(name, "--detach-key", "ctrl-a")
    client.line(DETACH + "x")
    client.expect(r"\^\]x")
    client.send("\x01")
    assert client.wait() == 0
    sandlock("attach", name, "--detach-key", "nonsense").refused("nonsense")


def test_attach_exits_with_the_commands_status(box, terminal):
    client = terminal(SANDLOCK, "connect", box)
    client.expect("inner>")
    client.line("echo $((6 * 7))=last; exit 7")
    assert client.wait() == 7
    assert b"42=last" in client.output


def test_a_sandbox_without_a_terminal_is_refused(sandlock, terminal):
    client = terminal(SANDLOCK, "attach", sandlock.start("--", "sleep", 300))
    assert client.wait() == 125 and b"--tty" in client.output
    assert client.modes() == client.initial_modes


def test_a_full_screen_program_is_shown_at_once(sandlock, attach, work):
    (work / "note").write_text("first line\nwide 日本語 é\n")
    name = sandlock.start("--tty", "-w", ".", "--", "vim", "-u", "NONE", "-i", "NONE", "-n", "note")
    first = attach(name)
    first.expect_screen("first line")
    first.send("Gothird line")
    first.expect_screen("third line")
    # Paused, vim cannot redraw, so the picture has to come from the supervisor.
    sandlock("pause", name).ok()
    second = attach(name)
    wait_for(lambda: second.screen() == first.screen(), "the same screen")
    sandlock("resume", name).ok()
    second.send("!")
    second.expect_screen("third line!")


def test_the_screen_is_right_after_much_unwatched_output(sandlock, attach):
    script = r"printf '\033[1;1Hheader\033[2;24r\033[2;1H'; seq 200000; printf end; sleep 300"
    name = sandlock.start("--tty", "--", "sh", "-c", script)
    wait_for(lambda: sandlock("logs", name).stdout.endswith("end"))
    client = attach(name)
    client.expect_screen("end")
    assert client.screen() == ["header", *map(str, range(199_979, 200_001)), "end"]


def test_attaching_sets_the_size(box, attach):
    client = attach(box, rows=33, cols=111)
    client.expect("inner>")
    client.line("stty size")
    client.expect("33 111")


# The alternate screen, a hidden cursor, mouse reports and bracketed paste.
SWITCHED = {"1049": "h", "25": "l", "1002": "h", "1006": "h", "2004": "h"}


def private_modes(output):
    changes = re.findall(r"\x1b\[\?([\d;]+)([hl])", output.decode("latin-1"))
    last = {mode: state for modes, state in changes for mode in modes.split(";")}
    return {mode: last.get(mode) for mode in SWITCHED}


@pytest.mark.parametrize("way", ["detach", "exit", "kill", "crash", "TERM", "HUP", "INT", "QUIT"])
def test_the_local_terminal_is_put_back_on_every_way_out(sandlock, attach, way):
    switch = "".join(rf"\033[?{mode}{state}" for mode, state in SWITCHED.items())
    name = sandlock.start("--tty", "--", "sh", "-c", f"printf '{switch}up'; read _")
    wait_for(lambda: "up" in sandlock("logs", name).stdout)
    client = attach(name)
    wait_for(lambda: client.read() and private_modes(client.output) == SWITCHED, "the modes")
    if way in ("detach", "exit"):
        client.send(DETACH if way == "detach" else "\r")
    elif way == "kill":
        sandlock("kill", name).ok()
    elif way == "crash":
        os.kill(sandlock.listed()[name]["supervisor_pid"], signal.SIGKILL)
    else:
        client.process.send_signal(signal.Signals[f"SIG{way}"])
    client.wait()
    assert client.modes() == client.initial_modes
    assert all(state != SWITCHED[mode] for mode, state in private_modes(client.output).items())
    sandlock.run("--", "true").ok()  # clears up after a crash


def test_several_clients_share_the_terminal(box, attach):
    clients = [attach(box) for _ in range(3)]
    for client in clients:
        client.expect("inner>")
    clients[1].line("echo $((6 * 7))=answer")
    for client in clients:
        client.expect("42=answer")


def test_a_stalled_client_blocks_nobody_and_costs_no_memory(sandlock, box, attach):
    stalled, active = attach(box), attach(box)
    stalled.expect("inner>")
    supervisor = sandlock.listed()[box]["supervisor_pid"]
    before = proc_number(supervisor, "status", "VmHWM")
    with stopped(stalled.pid):
        active.line("head -c 16000000 /dev/zero | tr '\\0' x; echo; echo $((6 * 7))=answer")
        active.expect("42=answer")
        assert SANITIZED or proc_number(supervisor, "status", "VmHWM") - before < 8 << 10
    stalled.expect("42=answer")


@pytest.mark.untraceable
def test_the_loop_does_not_wait_for_the_renderer(sandlock, private, attach):
    """The thread that forks a renderer waits for it, and then kills it."""
    log = private / "trace"
    traced = sandlock.under(tool("strace"), "-fo", log, "-e", "trace=kill")
    starter = traced.popen("start", "--tty", "--", "sh", "-c", "echo drawn; sleep 300")
    name = read_line(starter.stdout)
    wait_for(lambda: "drawn" in sandlock("logs", name).stdout)
    attach(name).expect_screen("drawn")
    supervisor = sandlock.inspect(name)["supervisor_pid"]
    killers = wait_for(lambda: re.findall(r"^(\d+) +kill\(\d+, SIGKILL", log.read_text(), re.M))
    assert str(supervisor) not in killers
