"""docs/e2b.md lists every public call of the pinned SDKs, and no other."""

import inspect
import re

import e2b
import e2b_code_interpreter
from e2b.sandbox_async.commands import command as async_command
from e2b.sandbox_async.commands import pty as async_pty
from e2b.sandbox_async.filesystem import filesystem as async_files
from e2b.sandbox_sync.commands import command, pty
from e2b.sandbox_sync.filesystem import filesystem as files

from support import ROOT

from ..installs import JAVASCRIPT

PARTS = [
    *(command.Commands, pty.Pty, files.Filesystem, e2b_code_interpreter.Sandbox),
    *(
        async_command.Commands,
        async_pty.Pty,
        async_files.Filesystem,
        e2b_code_interpreter.AsyncSandbox,
    ),
]
# These classes send nothing, or are the SDKs' own plumbing.
LOCAL = re.compile(
    r"Config$|Client$|Factory$|Info$|^(ReadyCmd|Result|Execution|OutputMessage|LogEntry)"
)
HOLDERS = {"Filesystem": "files", "SandboxApi": "Sandbox", "TemplateBase": "Template"}


def plain(name, call):
    """The same for both languages."""
    name = re.sub(r"^Async|.*(?=Paginator)|\$\d$", "", name)
    return HOLDERS.get(name, name).lower(), call.replace("_", "").lower()


def python_calls():
    exported = [getattr(e2b, name) for name in e2b.__all__]
    for kind in [*filter(inspect.isclass, exported), *PARTS]:
        for base in (one for one in kind.__mro__ if one.__module__.startswith("e2b")):
            for call in vars(base):
                if not call.startswith("_") and inspect.isroutine(getattr(kind, call, None)):
                    yield kind.__name__, call


def javascript_calls():
    for package in ("e2b", "@e2b/code-interpreter"):
        text = (JAVASCRIPT / f"node_modules/{package}/dist/index.d.ts").read_text()
        for name, body in re.findall(
            r"^declare (?:abstract )?class (\w+)(.*?)^}", text, re.M | re.S
        ):
            for call in re.findall(r"^  (?:static |abstract )*(\w+)[(<]", body, re.M):
                if call != "constructor":
                    yield name, call


def test_the_table_is_whole():
    found = [*python_calls(), *javascript_calls()]
    calls = {plain(name, call) for name, call in found if not LOCAL.search(name)}
    table = (ROOT / "docs/e2b.md").read_text().partition("## Every call")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` \| (.*?) \| (?:Yes|No)\b", table, re.M)
    listed = {plain(name, call) for name, cell in rows for call in re.findall(r"`(\w+)`", cell)}
    assert (sorted(calls - listed), sorted(listed - calls)) == ([], [])
