"""The proxy, an approver, a pull, a snapshot or the server is killed at a random instant."""

import contextlib
import http.client
import os
import random
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from image.helpers import Scripted, in_store
from support import PATIENCE, Sandlock, process_stat, read_line, wait_for
from support.images import Image, busybox
from support.processes import Orphanage
from tests.e2b.helpers import Server
from view.helpers import states

from .crashes import assert_nothing_left, ours, strike

TOKEN = "made-up-0123456789abcdef"


def stored():
    """Workspaces, snapshots and the server's records."""
    return [*Path(os.environ["XDG_STATE_HOME"]).glob("sandlock/[sw]*/*")]


def proxies():
    return [pid for pid in ours() if (stat := process_stat(pid)) and stat.name.endswith("proxy")]


def kill_proxy(sandlock, dice):
    """No request gets round it, and the workload never sees the key."""
    with Scripted(Image(busybox())) as api:
        script = f'for n in 1 2 3; do curl -s -H "X-Key: $KEY" {api.address}/; done; echo $KEY'
        flags = ["--secret", f"KEY@{api.address}", "--grace", "5ms"]
        process = sandlock.popen("run", *flags, "-e", script, env={"KEY": TOKEN})
        strike(dice, dice.choice([proxies, proxies, ours]), within=0.1)
        assert TOKEN.encode() not in b"".join(process.communicate(timeout=PATIENCE))
        assert {request.headers["X-Key"] for request in api.requests} <= {TOKEN}


def kill_approver(sandlock, dice):
    """One that never answers has granted nothing, and holds nothing up."""
    Path("secret").write_text(TOKEN)
    script = "echo up; until read line <go; do :; done 2>&-; cat secret secret secret"
    Path("go").touch()
    flags = ["--name", "victim", "--ask", "--ask-timeout", "1h", "-r", "go"]
    process = sandlock.popen("run", *flags, "-e", script)
    assert read_line(process.stdout) == "up"
    approver = sandlock.popen("approve", "victim", stdin=subprocess.PIPE)
    strike(dice, list, within=0.01)
    Path("go").write_text("\n")
    strike(dice, lambda: [approver.pid], within=0.02)
    approver.communicate(timeout=PATIENCE)
    assert process.communicate(timeout=PATIENCE)[0] == b"" and process.returncode == 1


def kill_pull(sandlock, dice):
    """The image is whole or absent."""
    before = in_store()
    with Scripted(Image(busybox(), Cmd=["echo", "whole"])) as registry:
        process = sandlock.popen("image", "pull", registry.ref)
        strike(dice, within=0.15)
        process.communicate(timeout=PATIENCE)
        wait_for(lambda: not ours(), "its helpers to end")
        assert sandlock.run("--image", registry.ref).ok().stdout == "whole\n"
        sandlock("image", "remove", registry.ref).ok()
    sandlock("prune").ok()
    assert in_store() == before


def kill_snapshot(sandlock, dice):
    """It is whole or absent, and the work that it was taken of is kept."""
    sandlock.start("--workdir", ".", "--name", "w", "--on-exit", "keep", "--on-error", "keep")
    sandlock("exec", "w", "-e", "mkdir d; for n in $(seq 50); do echo $n >d/$n; done").ok()
    process = sandlock.popen("snapshot", "w", "s")
    strike(dice, dice.choice([ours, lambda: [process.pid]]), within=0.02)
    process.communicate(timeout=PATIENCE)
    sandlock("kill", "w")
    wait_for(lambda: not ours(), "the sandbox to end")
    found = states(sandlock)
    assert process.returncode != 0 or found["s"] == "snapshot"
    assert found.keys() - {"s"}, found
    for name, state in found.items():
        source = "--from" if state == "snapshot" else "--workspace"
        assert len(sandlock.sh("cat d/*", source, name).ok().stdout.split()) == 50
    sandlock("prune", *found).ok()
    assert not os.listdir()


def kill_server(sandlock, dice):
    """The next one has each sandbox whose pause was confirmed, and clears the rest away."""
    server, paused = Server(sandlock), []

    def work():
        with contextlib.suppress(OSError, http.client.HTTPException, AssertionError, ValueError):
            for _ in range(4):
                box = server.create()
                box.sh("echo $E2B_SANDBOX_ID >/file")
                if box.act("pause")[0] == 204:
                    paused.append(box)

    with ThreadPoolExecutor(2) as pool:
        clients = [pool.submit(work) for _ in range(2)]
        strike(dice, lambda: [server.process.pid], within=0.4)
        server.process.communicate(timeout=PATIENCE)
    assert [client.exception() for client in clients] == [None, None]
    wait_for(lambda: not ours(), "its sandboxes to end")
    heir = Server(sandlock)
    for box in paused:
        box.server = heir
        assert box.act("connect")[0] == 201 and box.sh("cat /file") == (0, f"{box.id}\n")
    for entry in heir.api("GET", "/v2/sandboxes")[1]:
        assert heir.api("DELETE", f"/sandboxes/{entry['sandboxID']}")[0] == 204
    assert heir.stop() == ""


def run(count, seed):
    orphans = Orphanage()
    kills = [kill_proxy, kill_approver, kill_pull, kill_snapshot, kill_server]
    for number in range(count):
        kill, sandlock = kills[number % len(kills)], Sandlock()
        with tempfile.TemporaryDirectory(dir=os.environ["HOME"]) as work, contextlib.chdir(work):
            try:
                kill(sandlock, random.Random(f"{seed}.{number}"))
                assert_nothing_left(sandlock, orphans)
                assert not stored(), stored()
            except Exception:
                print(f"round {number} failed: {kill.__name__}")
                raise
