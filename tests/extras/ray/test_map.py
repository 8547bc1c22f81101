"""Many independent runs."""

import itertools
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import ray

import sandlock
from sandlock import ExitReason, PolicyError, Sandbox
from sandlock import ray as cluster_api
from sandlock.ray import Run
from support import process_stat, wait_for, wait_for_file, wait_gone
from support.cluster import add_node
from support.images import Image, busybox


def sh(line):
    return ["sh", "-c", line]


def results(*args, **options):
    return [finished.result for finished in sorted(cluster_api.map(*args, **options))]


def test_results_come_as_they_finish_with_a_bar(tmp_path, capfd):
    os.mkfifo("go")
    runs = [
        sh("read x <go; echo slow"),
        Run(["cat"], input="in"),
        Run(["sleep", "600"], timeout=0.1),
    ]
    sandbox = Sandbox(fs_writable=[tmp_path], cwd=tmp_path)
    finishing = cluster_api.map(sandbox, runs, progress=True)
    early = sorted(itertools.islice(finishing, 2))
    assert early[0].result.stdout == b"in" and early[1].result.reason is ExitReason.TIMEOUT
    Path("go").write_text("\n")
    assert [(last.position, last.result.stdout) for last in finishing] == [(0, b"slow\n")]
    assert "3/3" in capfd.readouterr().err


def test_a_run_is_confined_and_has_none_of_the_workers_environment(tmp_path):
    (secret := tmp_path / "secret").write_text("text")
    line = sh(f"env | grep RAY; cat {secret}")
    assert results(Sandbox(), [line])[0].stdout == b""
    assert results(Sandbox(fs_readable=[secret]), [line])[0].stdout == b"text"


def test_files_are_sent_along(tmp_path):
    (tmp_path / "tests/sub").mkdir(parents=True)
    (tmp_path / "tests/sub/shared").write_text("shared\n")
    programs = [f"#!/bin/sh\ncat tests/sub/shared; echo {n}; ls" for n in range(2)]
    runs = [Run(["./main"], files={"main": program}) for program in programs]
    found = results(Sandbox(max_processes=3), runs, files={"tests": tmp_path / "tests"})
    assert [result.stdout for result in found] == [b"shared\n%d\nmain\ntests\n" % n for n in (0, 1)]


@pytest.mark.parametrize("root", ["none", "host", "image"])
def test_a_snapshot_is_sent_along_and_removed_afterwards(cluster, tmp_path, root):
    (project := tmp_path / "project").mkdir()
    for name in ("kept", "gone", ".env"):
        (project / name).write_text(f"{name}\n")
    image = {"none": None, "host": "host"}.get(root, Image(busybox()).layout(tmp_path / "layout"))
    changes = "rm gone; echo made >made; ln -s made link"
    check = f"cat kept link {project}/made .env; ls gone; echo >scratch"
    if image:
        changes += "; echo root >'/etc/a b'; rm /etc/group"
        check += "; cat '/etc/a b' /etc/group"
    with Sandbox(workdir=project, image=image, on_exit=sandlock.BranchAction.ABORT) as base:
        assert base.run(sh(changes)).success
        snapshot = base.snapshot()
    sandbox = Sandbox(from_snapshot=snapshot, fs_hidden=[project / ".env"])
    finishing = cluster_api.map(sandbox, [sh(check)] * 6)
    shutil.rmtree(project)  # as on another machine
    for finished in finishing:
        assert finished.result.stdout == b"kept\nmade\nmade\n" + b"root\n" * bool(image), (
            finished.result.stderr
        )
    for node in cluster.lasting:
        assert not list(Path(node.state).glob("sandlock/[rw]*/*"))


def test_a_failure_leaves_no_workspace_on_its_node(cluster, tmp_path):
    (result,) = results(Sandbox(workdir=tmp_path), [sh("echo >made; exit 1")])
    assert result.changes and not result.workspace and not (tmp_path / "made").exists()


def test_limits_are_asked_of_ray():
    sandbox = Sandbox(max_memory="1536M", max_cpu=25)
    with cluster_api.RemoteSandbox(sandbox):

        def in_use():
            total, free = ray.cluster_resources(), ray.available_resources()
            return [total[name] - free.get(name, 0) for name in ("CPU", "memory")]

        wait_for(lambda: in_use() == [0.25, 1536 << 20], "the reservation")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({"SANDLOCK_MAX_LANDLOCK_ABI": "1"}, "Landlock"), ({"PYTHONPATH": ""}, "lacks sandlock")],
    ids=["old kernel", "no package"],
)
def test_a_node_that_cannot_enforce_the_policy_is_left_out_by_name(
    cluster, caplog, variables, cause
):
    unfit = add_node(cluster, labels={"kind": "odd"}, num_gpus=1, **variables)
    only_there = {"label_selector": {"kind": "odd"}}
    with pytest.raises(PolicyError, match=rf"no node can .*\({unfit.node_id}\): .*{cause}"):
        results(Sandbox(), [["true"]], ray_options=only_there)
    with pytest.raises(PolicyError, match=cause):
        cluster_api.RemoteSandbox(Sandbox(), ray_options={"num_gpus": 1}).__enter__()
    caplog.clear()
    finished = list(cluster_api.map(Sandbox(), [["sleep", "0.05"]] * 40))
    assert all(one.result.success and one.node != unfit.node_id for one in finished)
    assert sorted(one.position for one in finished) == list(range(40))
    assert caplog.text.count(f"left out {os.uname().nodename} ({unfit.node_id})") == 1


def test_when_a_node_dies_its_sandboxes_die_and_their_runs_go_elsewhere(cluster, tmp_path):
    doomed = add_node(cluster, labels={"kind": "odd"})
    there = {"label_selector": {"kind": "odd"}}
    line = sh("[ -e pid ] || { setsid sleep 600 & echo $! >pid; wait; }; echo again")
    sandbox = Sandbox(fs_writable=[tmp_path], cwd=tmp_path)
    patient = cluster_api.map(sandbox, [line], ray_options=there)
    with ThreadPoolExecutor(1) as pool:
        finishing = pool.submit(list, patient)
        pid = int(wait_for_file(tmp_path / "pid"))
        cluster.remove_node(doomed, allow_graceful=False)
        wait_gone(pid)
        heir = add_node(cluster, labels={"kind": "odd"})
        (finished,) = finishing.result()
    assert (finished.result.stdout, finished.node) == (b"again\n", heir.node_id)


def test_a_run_that_is_lost_too_often_is_reported_once(tmp_path):
    sandbox = Sandbox(fs_writable=[tmp_path], cwd=tmp_path)
    with ThreadPoolExecutor(1) as pool:
        finishing = pool.submit(results, sandbox, [sh("echo >up; sleep 600")], retries=0)
        wait_for_file(tmp_path / "up")
        os.kill(process_stat(sandlock.list_sandboxes()[0].supervisor_pid).ppid, signal.SIGKILL)
        (result,) = finishing.result()
    assert not result.success and "Ray could not finish it" in result.error


def test_closing_the_generator_ends_the_rest(tmp_path):
    runs = itertools.chain([["true"]], itertools.repeat(sh("echo >up; sleep 600")))
    finishing = cluster_api.map(Sandbox(fs_writable=[tmp_path], cwd=tmp_path), runs)
    assert next(finishing).position == 0
    wait_for_file(tmp_path / "up")
    worker = process_stat(sandlock.list_sandboxes()[0].supervisor_pid).ppid
    finishing.close()
    assert sandlock.list_sandboxes() == []
    assert process_stat(worker).state != "Z"


def test_no_secret_enters_rays_files(cluster, monkeypatch, serve_once):
    token = "made-up-" + os.urandom(16).hex()
    other = token.replace("made", "also-made")[:-1]
    monkeypatch.setenv("KEY", token)
    port, requests = serve_once
    sandbox = Sandbox(secrets=[f"KEY@localhost:{port}"], env={"OTHER": other})
    fetch = sh(f'echo $KEY; curl -s -H "X-Key: $KEY" http://localhost:{port}/')
    runs = [fetch, Run(["absent", other], env={"A": other}, input=other), Run(["echo", token])]
    used, missing, refused = results(sandbox, runs)
    assert used.stdout.startswith(b"sandlock-") and requests == [token] and missing.status == 127
    assert "holds the value of --secret KEY" in refused.error  # and no node is blamed
    with cluster_api.RemoteSandbox(sandbox) as remote, pytest.raises(PolicyError):
        remote.run([f"{token}\0"])
    session = cluster.head_node.get_session_dir_path()
    for text, status in ((token[:-1], 1), ("raylet", 0)):
        assert subprocess.run(["grep", "-rqsF", "-D", "skip", text, session]).returncode == status


def test_bad_input_blames_no_node(caplog):
    for runs in ([[]], ["ls -l"], [Run(["true"], files={"../up": ""})], [Run(["true"], timeout=0)]):
        with pytest.raises(PolicyError):
            results(Sandbox(), runs)
    for sandbox in (
        Sandbox(name="one"),
        Sandbox(on_access=print),
        Sandbox(workdir=".", on_exit=sandlock.BranchAction.KEEP),
    ):
        with pytest.raises(PolicyError):
            cluster_api.map(sandbox, [])
    assert "left out" not in caplog.text


@pytest.fixture
def serve_once():
    """The port of a server, and the keys that it has been sent."""
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(self.headers["X-Key"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        yield server.server_port, keys
