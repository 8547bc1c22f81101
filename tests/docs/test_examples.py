"""Runs each example of the docs as it is written, with no network.

The reader's own programs are stand-ins that succeed, and each image is a small one. A block that
needs more is listed with the test that does the same.
"""

import contextlib
import json
import os
import re
import select
import shutil
import subprocess
import sys
import textwrap

import pytest

from support import BUILD, ROOT, SANITIZED, read_line, require, tool, wait_for
from support.authority import Authority
from support.images import Image, busybox, file, tar
from support.offline import OFFLINE

pytestmark = pytest.mark.once

PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/recipes.md"})]
BLOCK = re.compile(r"^```(\w*)\n((?:.*\n)*?)```|(?<=\n\n)((?:    .*\n|\n(?=    ))+)", re.M)

# By how a block begins. None is for what is no example to run.
ELSEWHERE = {
    "./dev ": ".ci/run",
    "pip install": "tests/packaging/test_packages.py",
    "npm install": "tests/packaging/test_packages.py",
    "cc example.c": "tests/capi/test_c_api.py",
    "cmake -B": "tests/sdk/test_install.py",
    "find_package": "tests/sdk/test_install.py",
    "#include <sandlock": "tests/sdk/test_install.py",
    "pollfd ready": "tests/unit/client.cpp",
    "$ sandlock serve --prepare": "tests/e2b/test_sdks.py",
    "from e2b_code_interpreter": "tests/e2b/sdk/test_interpreter.py",
    "echo 'OPTIONS=": "tests/e2b/test_exposure.py",
    "$ sandlock run --explain": "tests/profiles/test_explain.py",
    "caller    ": None,
    "dev: '": None,
}
PROGRAMS = "claude gh pytest npm python pip apt-get make".split()
SCRIPTS = "agent tool grade set-up attempt first-idea second-idea".split()
SUCCEED = "#!/bin/sh\n"
# A server or an agent, which the rest of its example looks at.
LISTEN = '#!/bin/sh\n[ "$2" != dev ] || exec sleep 600\n'
READ_ON = "#!/bin/sh\nwhile read path; do cat $path; done; true\n"


def blocks():
    for page in PAGES:
        for found in BLOCK.finditer(page.read_text()):
            language, text = found[1] or "sh", found[2] or textwrap.dedent(found[3])
            if not text.startswith(tuple(ELSEWHERE)):
                yield pytest.param(language, text, id=f"{page.stem}: {text.strip()[:50]}")


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.fixture
def stage(sandlock, work, outside, home, monkeypatch):
    """Fills a project, and gives the reference of the one image."""
    for name in PROGRAMS:
        put(outside / "bin" / name, LISTEN)
    put(outside / "bin/my-agent", READ_ON)
    for name in SCRIPTS:
        put(work / name, READ_ON if name == "agent" else SUCCEED)
    for path in (work / ".env", work / ".env.test", work / "deploy", work.parent / "docs/page"):
        put(path, "")
    put(home / ".config/npm-token", "made-up-" * 5)
    (work / "my-project").mkdir()
    (work / "alpine/bin").mkdir(parents=True)
    shutil.copy(tool("busybox"), work / "alpine/bin/sh")
    monkeypatch.setenv("PATH", f"{outside}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("GH_TOKEN", "made-up-" * 6)
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    tools = tar(file(f"bin/{name}", SUCCEED, mode=0o755) for name in PROGRAMS)
    return Image(busybox(), tools).layout(outside / "layout")


def run(*command, **options):
    options.setdefault("input", "")
    done = subprocess.run([*OFFLINE, *command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextlib.contextmanager
def begin(line):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*OFFLINE, "sh", "-c", f"exec {line}"], **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def answer_no(agent, approver):
    def has_asked():
        agent.stdin.write(f"{os.environ['HOME']}/.config/npm-token\n".encode())
        agent.stdin.flush()
        return select.select([approver.stdout], [], [], 0.1)[0]

    approver.stdin.write(b"n\n" * 99)
    approver.stdin.flush()
    wait_for(has_asked)


def run_beside_an_agent(sandlock, first, *rest):
    """The agent ends with its stdin, at the latest after the last line."""
    with begin(first) as agent:
        wait_for(sandlock.listed)
        for line in rest:
            if not re.search("# (while|in another)", line):
                run("sh", "-c", line)
                continue
            with begin(line) as watcher:
                if "events" in line:
                    assert '"start"' in read_line(watcher.stdout)
                else:
                    answer_no(agent, watcher)
                agent.communicate()
        agent.stdin.close()
        assert agent.wait() == 0


def run_server(text, work):
    put(work / "serve.key", "made-up-" * 5)
    certificate, key = Authority(work).issue("boxes.example.com")
    shutil.copy(certificate, "boxes.pem")
    shutil.copy(key, "boxes.key")
    with begin(text) as server:
        assert read_line(server.stdout).startswith("export E2B_API_URL=https://")


def run_shell(sandlock, text, work):
    if text.startswith("sandlock serve"):
        run_server(text, work)
    elif re.match(r"sandlock run .*agent\nsandlock (allow|approve|events)", text):
        run_beside_an_agent(sandlock, *text.splitlines())
    else:
        run("sh", "-ec", text)


@pytest.mark.leaves_files
@pytest.mark.parametrize(("language", "text"), list(blocks()))
def test_example(sandlock, stage, work, language, text):
    text = re.sub(r"python:3\.12|node:22|debian:12", stage, text)
    text = re.sub("/home/me/project|/srv/fixtures", str(work), text)
    if language in ("python", "js"):
        require(not SANITIZED, "the packages, which a sanitized build leaves out")
    if language == "sh":
        run_shell(sandlock, text, work)
    elif language == "python":
        run(sys.executable, "-c", "from sandlock import *\n" + text)
    elif language == "js":
        (work / "node_modules").symlink_to(BUILD / "node")
        opening = "" if text.startswith("import") else 'import { run } from "sandlock";\n'
        run(tool("node"), "--input-type=module", "-e", opening + text)
    elif language == "toml":
        put(work / "example.toml", text)
        run("sandlock", "run", "--profile-file", "example.toml", "--", "true")
    else:
        (server,) = json.loads(text)["mcpServers"].values()
        ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
        assert '"result"' in run(server["command"], *server["args"], input=ping)


def test_what_is_tested_elsewhere_is_still_there():
    starts = [
        found[2] or found[3].lstrip()
        for page in PAGES
        for found in BLOCK.finditer(page.read_text())
    ]
    for start, test in ELSEWHERE.items():
        assert any(text.startswith(start) for text in starts), start
        assert test is None or (ROOT / test).exists()
