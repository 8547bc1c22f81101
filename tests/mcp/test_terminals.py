"""The tools for terminals."""

import os
import signal
from pathlib import Path

from support import PYTHON, alive, children, wait_for_file, wait_gone


def emulators(agent):
    found = children(agent.process.pid)
    return [pid for pid in found if b"--screen" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_a_repl_says_whether_it_waits_for_input(agent):
    text = agent.call("terminal_open", command=f"{PYTHON} -Iq")
    row = text.count("\n") - 1  # Python 3.13 starts with an empty line
    assert text.endswith(f"\n>>>\n[waiting for input; the cursor is at row {row}, column 5]")
    assert text.startswith("[terminal 1]\n")
    assert "\n42\n>>>\n[waiting" in agent.call("terminal_type", terminal=1, text="6 * 7\n")
    line = "import time; time.sleep(600)"
    text = agent.call("terminal_type", terminal=1, text=line, keys=["enter"], wait_seconds=1)
    assert "[running, not waiting for input" in text
    assert "KeyboardInterrupt" in agent.call("terminal_type", terminal=1, keys=["ctrl-c"])
    assert "[ended: exit code 7" in agent.call(
        "terminal_type", terminal=1, text="import os; os._exit(7)\n"
    )
    assert "42" in agent.call("terminal_read", terminal=1)
    assert "has ended" in agent.call("terminal_type", terminal=1, text="x", fails=True)


def test_an_editor(agent, work):
    (work / "file").write_text("one\n中文\n")
    text = agent.call("terminal_open", command="vim -N -u NONE -i NONE file", rows=5, cols=40)
    assert text.splitlines()[1:4] == ["one", "中文", "~"]
    agent.call("terminal_type", terminal=1, keys=["down"])
    agent.call("terminal_type", terminal=1, text="Itwo ", keys=["escape"])
    assert "[ended" in agent.call("terminal_type", terminal=1, text=":wq\n")
    assert (work / "file").read_text() == "one\ntwo 中文\n"


def test_a_program_that_queries_its_terminal_is_answered(agent):
    line = r"""stty -echo; printf 'ab\033[6n'; read -rd R place; echo " at ${place#*[}" """
    assert "ab at 1;3\n[ended" in agent.call("terminal_open", command=line)


def test_a_refusal_is_told_once(agent, outside):
    agent.call("terminal_open")
    told = f"[the sandbox refused: read {outside}/secret"
    assert told in agent.call("terminal_type", terminal=1, text=f"cat {outside}/secret\n")
    assert told not in agent.call("terminal_read", terminal=1)


def test_closing_ends_the_tree_and_the_emulator(agent, work):
    agent.call("terminal_open", command="setsid sleep 600 & echo $! >pid; yes", wait_seconds=0)
    pids = [int(wait_for_file(work / "pid")), *emulators(agent)]
    assert len(pids) == 2 and "y\ny\n" in agent.call("terminal_read", terminal=1, wait_seconds=1)
    agent.call("terminal_close", terminal=1)
    assert not any(map(alive, pids))
    assert "no such terminal" in agent.call("terminal_read", terminal=1, fails=True)


def test_the_emulator_is_confined_and_its_death_is_an_error(agent):
    agent.call("terminal_open", command="cat")
    (pid,) = emulators(agent)
    assert "Seccomp:\t2" in Path(f"/proc/{pid}/status").read_text()
    os.kill(pid, signal.SIGKILL)
    wait_gone(pid)
    assert "screen is lost" in agent.call("terminal_read", terminal=1, fails=True)
    agent.call("terminal_close", terminal=1)


def test_the_number_of_terminals_is_bounded(agent):
    for _ in range(16):
        agent.call("terminal_open", command="cat", wait_seconds=0)
    assert "close one" in agent.call("terminal_open", fails=True)
    assert "no such key" in agent.call("terminal_type", terminal=1, keys=["f99"], fails=True)
