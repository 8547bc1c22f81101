"""Runs the blocks of docs/recipes.md as they are written."""

import json
import os
import re
import subprocess
import sys

import pytest

from support import BUILD, ROOT, SANITIZED, has_user_namespaces, require

PAGE = (ROOT / "docs/recipes.md").read_text()
RECIPES = {
    section.split("\n")[0]: re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
    for section in PAGE.split("\n## ")[1:]
}


def sh(script):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, input="")
    assert done.returncode == 0, done
    return done.stdout + done.stderr


@pytest.fixture
def stand_in(outside, monkeypatch):
    """Puts a shell script on PATH in place of the reader's own program."""
    monkeypatch.setenv("PATH", f"{outside}:{os.environ['PATH']}")

    def add(name, script):
        (outside / name).write_text(f"#!/bin/sh\n{script}\n")
        (outside / name).chmod(0o755)

    return add


def test_no_recipe_goes_untested():
    assert len(RECIPES) == 5


def test_coding_agent(terminal, stand_in, work):
    require(has_user_namespaces(), "user namespaces")
    (recipe,) = RECIPES["Confine a coding agent in a project"]
    sh("git init -q; echo hunter2 > .env; echo hunter2 > ~/key")
    script = (
        'cat .env ~/key; env; echo x > .git/hooks/x; echo task?; read task; echo "$task" > done'
    )
    stand_in("my-agent", script)
    variables = {"AGENT_API_KEY": "hunter2-the-key", "OTHER": "hunter2"}
    session = terminal("sh", "-c", recipe, env=variables)
    session.expect(r"task\?")
    session.line("fix it")
    assert session.wait() == 0
    assert b"AGENT_API_KEY=" in session.output and b"hunter2" not in session.output
    assert (work / "done").read_text() == "fix it\n" and not (work / ".git/hooks/x").exists()


def test_mcp_server(stand_in, work, outside):
    (recipe,) = RECIPES["Wrap a stdio MCP server"]
    entry = json.loads(recipe.replace("/path/to/notes", str(work)))["mcpServers"]["notes"]
    stand_in("notes-server", f"cat {outside}/secret; tee {work}/requests")
    request = b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'
    assert subprocess.check_output([entry["command"], *entry["args"]], input=request) == request
    assert (work / "requests").read_bytes() == request


def test_loopback_tests(serve, work):
    (recipe,) = RECIPES["Run tests with only loopback"]
    (work / "test_it.py").write_text(f"""
import socket, unittest
class Test(unittest.TestCase):
    def test(self):
        with socket.create_server(("127.0.0.1", 0)) as own:
            socket.create_connection(own.getsockname()).close()
        self.assertRaises(ConnectionRefusedError, socket.create_connection, {serve().target})
""")
    assert "Ran 1 test" in sh(recipe)


def test_preview(work):
    require(has_user_namespaces(), "user namespaces")
    dry_run, keep = RECIPES["Preview a build's writes"]
    (work / "Makefile").write_text("all:\n\t@echo built > result\n")
    assert re.search(r"A\s+result", sh(dry_run)) and not (work / "result").exists()
    assert "+built" in sh(keep) and (work / "result").exists()


def test_python_terminal():
    require(not SANITIZED, "the Python package, which a sanitized build leaves out")
    (recipe,) = RECIPES["Drive a terminal from Python"]
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    assert b"42\r\n" in subprocess.check_output([sys.executable, "-c", recipe], env=environment)
