"""A sandbox's root is a layer of its own, on this machine's programs or on a template."""

import json
import os
import tarfile

import pytest

from support import has_user_namespaces, require
from support.images import Image, busybox, file, tar

from .helpers import refusal, wheel_index


@pytest.fixture(autouse=True)
def _namespaces():
    require(has_user_namespaces(), "user namespaces")


@pytest.fixture
def image(private):
    own = [file("etc/passwd", "node:x:1000:1000::/home/node:/bin/sh\n"), file("tool", "imaged\n")]
    own.append(file("bin/bash", '#!/bin/sh\nexec /bin/sh "$@"\n', mode=0o755))
    return Image(busybox(), tar(own)).layout(private / "oci")


def test_its_user_is_user_and_its_root_takes_writes(server, box):
    assert box.sh("whoami; id -gn; echo ~user") == (0, "user\nuser\n/home/user\n")
    script = "mkdir /workspace && echo mine | tee -a /workspace/file /etc/profile /var/file ~/file"
    assert box.sh(script) == (0, "mine\n")
    assert box.open("GET", "/files?path=~user/file").read() == b"mine\n"
    _, listing = box.call("/filesystem.Filesystem/ListDir", {"path": "/"})
    assert {"etc", "usr", "workspace"} <= {entry["name"] for entry in listing["entries"]}
    assert server.create().sh("ls /workspace /var/file || grep mine /etc/profile")[0] == 1
    assert not os.path.exists("/var/file")
    assert box.sh("touch /usr/local/new")[0] == box.sh("cat /etc/shadow")[0] == 1


def test_pip_and_npm_install_under_the_servers_rules(serve, outside):
    (outside / "package").mkdir()
    (outside / "package/package.json").write_text(
        json.dumps({"name": "tool", "version": "1.0.0", "bin": "tool.js"})
    )
    (outside / "package/tool.js").write_text("#!/usr/bin/env node\nconsole.log('from npm')")
    with tarfile.open(outside / "tool.tgz", "w:gz") as archive:
        archive.add(outside / "package", "package")
    with wheel_index(outside) as place:
        pip = f"pip install -q --retries 0 --no-index --find-links http://{place}/ thing"
        npm = f"npm install -g --silent --no-audit http://{place}/tool.tgz"
        server = serve("--net-allow", place)
        script = f"{pip} && {npm} && python3 -m thing && bash -lc tool"
        assert server.create().sh(script) == (0, "from pip\nfrom npm\n")
        assert server.create(allow_internet_access=False).sh(pip)[0] == 1


def test_a_fifo_in_a_read_only_grant_stays_closed(serve, outside):
    boxes = [serve(flag, outside).create() for flag in ("-r", "-w")]
    os.mkfifo(outside / "fifo")
    assert [box.sh(f"mkdir /made && exec 3<>{outside}/fifo")[0] for box in boxes] == [1, 0]


@pytest.mark.parametrize("flag", ["-r", "-w"])
def test_a_grant_opens_neither_the_layers_nor_the_tokens_of_others(serve, home, flag):
    server = serve(flag, home)
    box = server.create()
    box.sh("echo mine-alone >file")
    assert server.api("POST", f"/sandboxes/{box.id}/pause")[0] == 204
    (home / "open").write_text("mine-alone\n")
    search = f"grep -rls -e mine-alone -e {box.headers['X-Access-Token']} {home}"
    assert len(os.popen(search).readlines()) == 4
    assert server.create().sh(search)[1] == f"{home}/open\n"


def test_nor_does_it_open_the_layers_in_fs_storage(serve, outside, work):
    server = serve("-r", outside, "--workdir", work, "--fs-storage", outside / "layers")
    server.create().sh("echo secret >file")
    assert len([*outside.glob("layers/*/root/home/user/file")]) == 1
    assert server.create().sh(f"grep -rls secret {outside}")[1] == f"{outside}/secret\n"


def test_a_grant_keeps_the_name_that_it_has_through_a_link(serve, outside, work):
    (work / "link").symlink_to(outside)
    box = serve("-w", "link").create()
    for _ in range(2):
        assert box.sh(f"mkdir -p /layered; cat {work}/link/secret") == (0, "secret\n")
        assert box.act("pause", memory=False)[0] == 204 and box.act("connect")[0] == 201


def test_where_there_is_no_layer_it_says_what_is_missing(serve, sandlock):
    for server, cause in (
        (serve(program=sandlock.in_container()), "namespaces"),
        (serve("--adjustable"), "grants can change"),
    ):
        box = server.create(autoPause=True)
        assert box.sh("mkdir /workspace")[0] == 1
        status, body = server.api("POST", f"/sandboxes/{box.id}/snapshots", {})
        assert status == 501 and "no layer" in body["message"]
        assert server.api("POST", f"/sandboxes/{box.id}/pause")[0] == 204
        assert server.api("POST", f"/sandboxes/{box.id}/connect")[0] == 201
        assert box.sh("echo again") == (0, "again\n")
        said = server.stop()
        assert "no snapshots" in said and cause in said


def test_a_root_that_is_a_workspace(serve, sandlock, work):
    for name in ("usr", "home", "etc", "dev", "proc", "tmp"):
        (work / name).mkdir()
    for name in ("bin", "lib", "lib64"):
        (work / name).symlink_to(f"usr/{name}")
    flags = ["--chroot", work, "--fs-mount", "/usr:/usr:ro", "--workdir", "/"]
    server = serve(*flags, "--on-exit", "abort")
    box = server.create()
    assert box.sh("echo made >/file; whoami; pwd") == (0, "user\n/home/user\n")
    assert server.api("POST", f"/sandboxes/{box.id}/pause", {"memory": False})[0] == 204
    assert server.api("POST", f"/sandboxes/{box.id}/connect")[0] == 201
    assert box.sh("cat /file") == (0, "made\n")
    assert server.stop() == "" and not [*work.glob("file"), *work.glob("*/*")]
    sandlock("serve", "--port", 0, *flags).refused(f"{work}/home/user")


def test_a_preset_is_a_template_without_the_grants_that_it_can_spare(serve, home, monkeypatch):
    (home / ".pyenv").mkdir()
    monkeypatch.delenv("PYENV_ROOT", raising=False)
    box = serve().create(templateID="python")
    assert box.sh("python3 -c 'import multiprocessing; multiprocessing.Lock()'") == (0, "")
    assert box.sh(f"ls {home}/.pyenv")[0] != 0
    assert serve("-r", home).create(templateID="python").sh(f"ls {home}/.pyenv")[0] == 0


@pytest.mark.unsanitized
def test_images_and_snapshots_are_templates_only_if_offered(serve, sandlock, image):
    sandlock.sh("echo added >/more", "--image", image, "--on-exit", "keep", "--name", "w").ok()
    sandlock("snapshot", "w", "grown").ok()
    for name in (image, "grown", "w", "host"):
        assert "--template" in refusal(serve(), templateID=name)
    server = serve("--template", f"small={image}", "--template", "grown")
    script = "whoami; pwd; cat /tool; cat /more 2>/dev/null; touch /bin/new"
    assert server.create(templateID="small").sh(script) == (0, "user\n/home/user\nimaged\n")
    assert server.create(templateID="grown").sh(script)[1].endswith("imaged\nadded\n")
    assert server.create().sh("cat /tool")[0] == 1
    assert serve("--image", image).create().sh("cat /tool") == (0, "imaged\n")
    assert serve("--from", "grown").create(templateID="git").sh("cat /more") == (0, "added\n")


@pytest.mark.unsanitized
def test_a_template_that_cannot_work_is_refused_at_the_start(sandlock, image, work):
    sandlock.sh("touch new", "--workdir", work, "--on-exit", "keep", "--name", "w").ok()
    sandlock("snapshot", "w", "of-project").ok()
    for flags, mention in (
        (["--template", "of-project"], "--workdir"),
        (["--template", "missing"], "missing"),
        (["--template", f"base={image}"], "--image"),
        (["--template", f"a b={image}"], "a b"),
        (["--template", f"small={image}", "-r", "/etc"], "account"),
        (["--template", "all=host", "--no-defaults"], "--no-defaults"),
        (["--workspace", "w"], "--from"),
        (["--prepare", "--workdir", work], "--port"),
    ):
        sandlock("serve", "--port", 0, *flags).refused(mention)
    sandlock.in_container()("serve", "--port", 0, "--image", image).refused("namespaces")
    sandlock("serve", "--prepare", "--image", image).refused("python3-pip")
