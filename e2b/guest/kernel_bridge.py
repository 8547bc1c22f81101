"""Runs inside a sandbox, between `sandlock serve` and one Jupyter kernel: LANGUAGE FOLDER.

Its stdin is a socket with the frames of e2b/wire/envelope.hpp. It sends End once the kernel is up.
A message is then a cell, and the answer is E2B's lines of JSON and another End. An End from the
server interrupts the cell.
"""

from __future__ import annotations

import importlib.util
import json
import os
import re
import shlex
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from typing import Any, NoReturn

MESSAGE, END, FAILED = 0, 2, 4
INVALID, NOT_FOUND = 0, 3  # as in e2b/wire/failure.hpp
LARGEST_FRAME = 128 << 10
START_PATIENCE = 60
# tslab does not say when it has bound its sockets. If a request comes before that, it prints
# this and lives on, but may never answer again.
STUMBLE = b"UnhandledPromiseRejection"
START_ATTEMPTS = 8
# A kernel ignores a signal that comes just before its cell begins.
INTERRUPT_INTERVAL = 2
PORTS = ("shell_port", "iopub_port", "stdin_port", "control_port", "hb_port")
COLOURS = re.compile(r"\x1b\[[0-9;]*m")
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
}
# E2B's results have a table's columns, and a list or a dictionary, as data.
PYTHON_SET_UP = """
def _set_up():
    import json
    from IPython.core.formatters import BaseFormatter

    def as_json(value):
        try:
            return json.loads(json.dumps(value, allow_nan=False))
        except (TypeError, ValueError, RecursionError):
            return None

    def as_columns(table):
        rows = json.loads(table.to_json(orient="values", date_format="iso", default_handler=str))
        return {str(name): [row[at] for row in rows] for at, name in enumerate(table.columns)}

    class Tables(BaseFormatter):
        format_type, print_method, _return_type = "e2b/data", "_repr_e2b_data_", dict

    display = get_ipython().display_formatter
    tables = display.formatters["e2b/data"] = Tables(parent=display)
    display.active_types = [*display.active_types, "e2b/data"]
    for module in ("pandas", "pandas.core.frame"):
        tables.for_type_by_name(module, "DataFrame", as_columns)
    for kind in (list, dict):
        display.formatters["application/json"].for_type(kind, as_json)

_set_up()
del _set_up
"""


class Server:
    def __init__(self) -> None:
        self.socket = socket.socket(fileno=os.dup(0))

    def send(self, flag: int, payload: bytes = b"") -> None:
        self.socket.sendall(struct.pack(">BI", flag, len(payload)) + payload)

    def send_line(self, kind: str, **fields: Any) -> None:
        line = json.dumps({"type": kind, **fields}).encode() + b"\n"
        for at in range(0, len(line), LARGEST_FRAME):
            self.send(MESSAGE, line[at : at + LARGEST_FRAME])

    def fail(self, code: int, text: str) -> NoReturn:
        self.send(FAILED, bytes([code]) + text.encode(errors="replace"))
        sys.exit(1)

    def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            piece = self.socket.recv(size - len(data))
            if not piece:
                sys.exit(0)
            data += piece
        return bytes(data)

    def receive(self) -> tuple[int, bytes]:
        flag, size = struct.unpack(">BI", self.read(5))
        return flag, self.read(size)


def kernel_command(server: Server, language: str) -> list[str]:
    if importlib.util.find_spec("ipykernel") is None:
        server.fail(NOT_FOUND, "the sandbox has no Jupyter kernel")
    if language == "python":
        module = ["-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return [sys.executable, *module, "--HistoryManager.enabled=False"]
    specs = importlib.import_module("jupyter_client.kernelspec").KernelSpecManager().get_all_specs()
    for _, found in sorted(specs.items()):
        if found["spec"].get("language", "").lower() == language:
            return list(found["spec"]["argv"])
    server.fail(NOT_FOUND, f"the sandbox has no Jupyter kernel for {language}")


def make_connection(language: str, folder: str) -> dict[str, Any]:
    connection = {"key": os.urandom(16).hex(), "signature_scheme": "hmac-sha256"}
    if language != "javascript":
        numbers = {name: number for number, name in enumerate(PORTS, 1)}
        return {**connection, **numbers, "transport": "ipc", "ip": f"{folder}/k"}
    # Its kernels know only TCP.
    holders = {name: socket.create_server(("127.0.0.1", 0)) for name in PORTS}
    numbers = {name: holder.getsockname()[1] for name, holder in holders.items()}
    for holder in holders.values():
        holder.close()
    return {**connection, **numbers, "transport": "tcp", "ip": "127.0.0.1"}


def variables_code(language: str, variables: dict[str, str]) -> tuple[str, str]:
    """What sets them for one cell, and what then puts the old ones back."""
    given = json.dumps(json.dumps(variables))
    if language == "python":
        begin = f"""import json, os
shell.old_variables = {{name: os.environ.get(name) for name in json.loads({given})}}
os.environ.update(json.loads({given}))"""
        end = """import os
for name, value in shell.old_variables.items():
    os.environ.pop(name, None) if value is None else os.environ.update({name: value})"""
        run = "exec({!r}, dict(shell=get_ipython()))".format
        return run(begin), run(end)
    if language == "javascript":
        old = "globalThis[Symbol.for('old variables')]"
        return (
            f"{old} = Object.keys(JSON.parse({given})).map(name => [name, process.env[name]]);"
            f"void Object.assign(process.env, JSON.parse({given}))",
            f"for (const [name, value] of {old}) {{ delete process.env[name];"
            "if (value !== undefined) process.env[name] = value }",
        )
    names = shlex.join(variables)
    words = shlex.join(f"{name}={value}" for name, value in variables.items())
    # A line of the shell's input holds no control character.
    escaped = "".join(f"\\x{byte:02x}" for byte in words.encode(errors="replace"))
    return (
        f"_old_variables=$(declare -p -- {names} 2>/dev/null); eval export -- $'{escaped}'",
        f'unset -v -- {names}; eval "$_old_variables"; unset _old_variables',
    )


def result_fields(data: dict[str, Any]) -> dict[str, Any]:
    fields = {FIELDS[kind]: value for kind, value in data.items() if kind in FIELDS}
    text = fields.get("text")
    # E2B shows a string with no quotes.
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        fields["text"] = text[1:-1]
    return {**fields, "extra": {kind: data[kind] for kind in data if kind not in FIELDS}}


class Kernel:
    def __init__(self, server: Server, language: str, cwd: str, folder: str) -> None:
        self.server, self.language = server, language
        command = kernel_command(server, language)
        connection, path = make_connection(language, folder), f"{folder}/connection.json"
        with open(path, "w") as file:
            json.dump(connection, file)
        try:
            self.process = subprocess.Popen(
                [word.replace("{connection_file}", path) for word in command],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            server.fail(INVALID, f"cannot start the kernel: {error}")
        self.last_words = b""
        self.listener = threading.Thread(target=self.keep_last_words, daemon=True)
        self.listener.start()
        # Only now, so that these load while the kernel does.
        self.zmq = importlib.import_module("zmq")
        sessions = importlib.import_module("jupyter_client.session")
        self.session = sessions.Session(key=connection["key"].encode(), username="user")
        self.shell = self.connect(self.zmq.DEALER, connection, "shell_port")
        self.output = self.connect(self.zmq.SUB, connection, "iopub_port")
        self.output.subscribe(b"")
        self.poller = self.zmq.Poller()
        for source in (self.shell, self.output, server.socket.fileno()):
            self.poller.register(source, self.zmq.POLLIN)

    def keep_last_words(self) -> None:
        assert self.process.stderr
        while piece := os.read(self.process.stderr.fileno(), 1 << 16):
            self.last_words = (self.last_words + piece)[-2000:]

    def connect(self, kind: int, connection: dict[str, Any], port: str) -> Any:
        made = self.zmq.Context.instance().socket(kind)
        made.linger, made.reconnect_ivl, made.rcvhwm = 0, 5, 0
        separator = "-" if connection["transport"] == "ipc" else ":"
        made.connect(f"{connection['transport']}://{connection['ip']}{separator}{connection[port]}")
        return made

    def take(self, source: Any) -> Any:
        return self.session.recv(source, mode=0)[1]

    def has_stumbled(self) -> bool:
        return STUMBLE in self.last_words

    def await_start(self, deadline: float) -> bool:
        """Output is lost until our subscription has arrived, which only some output shows."""
        has_answered = False
        self.session.send(self.shell, "kernel_info_request", {})
        while not (has_answered and self.output.poll(0)):
            if self.has_stumbled() or self.process.poll() is not None:
                return False
            if time.monotonic() > deadline:
                return False
            if self.shell.poll(100):
                self.take(self.shell)
                has_answered = True
                self.session.send(self.shell, "kernel_info_request", {})
        if self.language == "python":
            self.submit(PYTHON_SET_UP, silent=True)
        return True

    def end(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.listener.join(1)
        self.shell.close()
        self.output.close()

    def submit(self, code: str, silent: bool = False) -> str:
        content = {"code": code, "silent": silent, "store_history": not silent}
        content.update(allow_stdin=False, stop_on_error=False, user_expressions={})
        return str(self.session.send(self.shell, "execute_request", content)["header"]["msg_id"])

    def relay(self, kind: str, content: dict[str, Any]) -> None:
        send = self.server.send_line
        if kind == "stream":
            name = "stderr" if content["name"] == "stderr" else "stdout"
            send(name, text=content["text"], timestamp=time.time_ns())
        elif kind in ("execute_result", "display_data"):
            fields = result_fields(content["data"])
            send("result", is_main_result=kind == "execute_result", **fields)
        elif kind == "error":
            traceback = COLOURS.sub("", "\n".join(content["traceback"]))
            send("error", name=content["ename"], value=content["evalue"], traceback=traceback)
        elif kind == "execute_input":
            send("number_of_executions", execution_count=content["execution_count"])

    def follow(self, cell: str) -> None:
        """Until the kernel is idle again."""
        has_begun, interrupt_at = False, None
        while True:
            ready = dict(self.poller.poll(100))
            if self.server.socket.fileno() in ready:
                self.server.receive()
                interrupt_at = time.monotonic()
            if has_begun and interrupt_at is not None and interrupt_at <= time.monotonic():
                os.killpg(self.process.pid, signal.SIGINT)
                interrupt_at += INTERRUPT_INTERVAL
            if self.shell in ready:
                self.take(self.shell)
            if self.output not in ready:
                if self.process.poll() is not None:
                    self.server.fail(INVALID, f"it exited with status {self.process.returncode}")
                continue
            message = self.take(self.output)
            if message["parent_header"].get("msg_id") != cell:
                continue
            if message["content"].get("execution_state") == "idle":
                return
            has_begun = True
            self.relay(message["msg_type"], message["content"])

    def run(self, code: str, variables: dict[str, str]) -> None:
        before, after = variables_code(self.language, variables)
        if variables:
            self.submit(before, silent=True)
        self.follow(self.submit(code))
        if variables:
            self.submit(after, silent=True)


def start_kernel(server: Server, language: str, cwd: str, folder: str) -> Kernel:
    deadline = time.monotonic() + START_PATIENCE
    for _ in range(START_ATTEMPTS):
        kernel = Kernel(server, language, cwd, folder)
        if kernel.await_start(deadline):
            return kernel
        kernel.end()
        if not kernel.has_stumbled() or time.monotonic() > deadline:
            break
    words = kernel.last_words.decode(errors="replace")
    server.fail(INVALID, f"the kernel did not start: {words}")


def main() -> None:
    server = Server()
    # A snapshot has no use for these sockets, so they go where it does not look.
    try:
        folder = tempfile.mkdtemp(prefix="kernel-", dir="/dev/shm")
    except OSError:
        folder = tempfile.mkdtemp(prefix="kernel-")
    kernel = start_kernel(server, sys.argv[1], sys.argv[2], folder)
    server.send(END)
    while True:
        flag, payload = server.receive()
        if flag == MESSAGE:  # an interruption can come after its cell's end
            kernel.run(**json.loads(payload))
            server.send(END)


main()
