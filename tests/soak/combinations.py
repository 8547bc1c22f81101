"""Options that are tested apart, taken together, with each way to start and each way to end."""

import contextlib
import os
import random
import shlex
import signal
from pathlib import Path

from support import Sandlock, Terminal, children, process_stat, wait_for
from support.images import Image, busybox
from support.processes import Orphanage

from .crashes import assert_nothing_left

# At most one of each line.
OPTIONS = [
    ["--isolate", "--user 0:0", "--image {image}", "--image host", "--fs-hide /proc"],
    ["-p project", "--private-home", "-w .", "--workdir . --on-exit abort"],
    ["-r . --fs-deny file", "-r . --fs-hide file"],
    ["--fs-broker", "--adjustable", "--ask", "--explain", "--audit {audit}"],
    ["--net-allow name.invalid", "--secret KEY@name.invalid", "--http-allow 'GET name.invalid/*'"],
    ["--net-private", "--net-allow-bind 1024"],
    ["-m 1G", "-P 50", "--max-cpu-time 1m", "--cpu 50", "--max-open-files 32"],
    ["--clean-env", "--no-coredump", "--extra-deny-syscall kill", "--extra-allow-syscall ptrace"],
]
# Each is a script on a terminal.
STARTS = [
    "sandlock run {policy} {command}",
    "sandlock run {policy} --tty {command}",
    "sandlock run {policy} {command} </dev/null",
    "sandlock start {policy} >/dev/null && sandlock exec box {command}",
    "sandlock start {policy} >/dev/null && sandlock exec box --tty {command}",
]
ENDINGS = ["exit", "timeout", "kill", "supervisor", "init"]
STRAY = "trap '' TERM HUP; setsid sleep 60 & echo begun"


def pick_policy(dice: random.Random, top: Path) -> str:
    chosen = " ".join(dice.choice(line) for line in dice.sample(OPTIONS, dice.randint(1, 4)))
    places = {"image": f"oci:{top}/image", "audit": top / "audit"}
    return "--name box --grace 5ms " + chosen.format(**places)


def end_from_outside(sandlock: Sandlock, ending: str) -> None:
    supervisor = sandlock.listed()["box"]["supervisor_pid"]
    if ending == "kill":
        sandlock("kill", "box").ok()
    elif ending == "supervisor":
        os.kill(supervisor, signal.SIGKILL)
    else:
        names = {pid: process_stat(pid) for pid in children(supervisor)}
        (init,) = (pid for pid, stat in names.items() if stat and stat.name == "sandlock-init")
        os.kill(init, signal.SIGKILL)


def try_one(sandlock: Sandlock, line: str, ending: str) -> None:
    script = f'{line}; echo "status $?"; exec sleep 60'
    with contextlib.closing(Terminal("sh", "-c", script, env={"KEY": "made-up-key"})) as terminal:
        if ending not in ("exit", "timeout"):
            assert terminal.expect("begun|status")[0] == "begun", terminal.before
            end_from_outside(sandlock, ending)
        status = int(terminal.expect(r"status (\d+)\r")[1])
        expected = {"exit": 3, "timeout": 124}.get(ending, status)
        assert status == expected != 0 and "outlived" not in terminal.before, terminal.before
        wait_for(lambda: terminal.foreground() == terminal.pid, "the terminal to come back")
        sandlock("kill", "box")


def run(count: int, seed: int) -> None:
    orphans = Orphanage()
    top = Path(os.environ["HOME"]).parent
    Image(busybox()).layout(top / "image")
    (top / "project").mkdir()
    (top / "project/file").touch()
    with contextlib.chdir(top / "project"):
        for number in range(count):
            dice = random.Random(f"{seed}.{number}")
            ending = dice.choice(ENDINGS)
            script = shlex.quote(f"{STRAY}; {'exit 3' if ending == 'exit' else 'sleep 60'}")
            command = f"{'-t 50ms' if ending == 'timeout' else ''} -e {script}"
            line = dice.choice(STARTS).format(policy=pick_policy(dice, top), command=command)
            sandlock = Sandlock()
            try:
                try_one(sandlock, line, ending)
                assert_nothing_left(sandlock, orphans)
            except Exception:
                print(f"round {number} failed, to be ended by {ending}: {line}")
                raise
