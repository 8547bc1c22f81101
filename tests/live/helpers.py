"""What the tests of changing rules, questions and events share."""

import json
import subprocess

from support import PYTHON, read_line
from support.control import Control

# Answers each line of Python with its value, or with the name of its error.
SERVANT = """
import errno, os, socket, subprocess, sys
def read(path): return open(path).read().strip()
def write(path): return open(path, "w").write("x")
def run(*argv): return subprocess.check_output(argv, text=True).strip()
def dial(port, host="127.0.0.1"): return socket.create_connection((host, port)).close()
def serve(port, host=""): return socket.create_server((host, port)).close()
def dial_unix(path): return socket.socket(socket.AF_UNIX).connect(path)
print("ready", flush=True)
for line in sys.stdin:
    try: result = eval(line)
    except OSError as error: result = errno.errorcode.get(error.errno, "no such name")
    print("ok" if result is None or isinstance(result, int) else result, flush=True)
"""


class Servant:
    """One process that runs for as long as its sandbox, and does what it is told."""

    def __init__(self, sandlock, *flags, name="box"):
        command = ["run", "--name", name, *flags, "--", PYTHON, "-ISBc", SERVANT]
        self.process = sandlock.popen(*command, stdin=subprocess.PIPE)
        assert self.result() == "ready"

    def begin(self, function, *args):
        shown = (repr(arg if isinstance(arg, int) else str(arg)) for arg in args)
        self.process.stdin.write(f"{function}({', '.join(shown)})\n".encode())
        self.process.stdin.flush()

    def result(self):
        return read_line(self.process.stdout)

    def __call__(self, function, *args):
        self.begin(function, *args)
        return self.result()

    def end(self):
        self.process.communicate()


class Approver(Control):
    def __init__(self, name="box"):
        super().__init__(name)
        self.send_request("approve")
        assert self.receive()["type"] == "ok"

    def question(self):
        while (message := self.receive())["type"] != "question":
            assert message["type"] != "error", message
        return message

    def answer(self, answer, question=None):
        question = question or self.question()
        self.send_request("answer", question=question["question"], answer=answer)
        return question


def parse_events(text):
    return [json.loads(line) for line in text.splitlines()]


def fields(events, kind, name):
    return [event[name] for event in events if event["event"] == kind]
