"""Real agents under their presets, against a mock of their APIs."""

import json
import shlex
import sys
from pathlib import Path

import tomllib

from support import ROOT
from support.authority import Authority

from .model import FINISHED, KEY, LAST_WORD
from .stage import Stage

AGENTS = tomllib.loads((Path(__file__).parent / "agents.toml").read_text())
HEADING = "| Agent | Version | With mounts | Without |\n|---|---|---|---|\n"
WORKS = "works"
# What the mock asks for. The brackets keep it from finding itself.
TASK = f"""echo hello >greeting
(env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rhsa sk-made ~/.[acg]* $TMPDIR) 2>&1 |
  grep -ao 'sk-made-u[p][a-z0-9-]*' | sort -u >found
git add greeting found && git commit -qm 'Greet' && echo '{FINISHED}'
"""


class AgentStage(Stage):
    """Its namespaces also have the mock, and the provider's name leads there."""

    def __init__(self, folder, name):
        self.name, case = name, AGENTS[name]
        prepare = f"{case['prepare']}\nprintf %s {shlex.quote(TASK)} >task.sh"
        authority = Authority(folder)
        self.trust, self.log = authority.pem, folder / "requests"
        self.mock = [
            sys.executable,
            "-Bm",
            "compat.model",
            *authority.issue(case["host"]),
            self.log,
        ]
        (folder / "hosts").write_text(f"127.0.0.1 localhost {case['host']}\n")
        super().__init__(folder, case | {"prepare": prepare})

    def offline_steps(self):
        mock = ["env", "-i", f"PYTHONPATH={ROOT}/tests", *map(str, self.mock)]
        hosts = ["mount", "--bind", str(self.folder / "hosts"), "/etc/hosts"]
        return [*super().offline_steps(), shlex.join(hosts), shlex.join(mock) + " >/dev/null"]

    def turn(self, command, variables):
        """What went wrong, and what the command found of the key."""
        self.restore()
        before = self.own_files()
        variables = {self.case["key"]: KEY, "SSL_CERT_FILE": self.trust} | variables
        # In a file, since any process can read the shell's command line.
        exports = self.folder / "exports"
        assignments = [f"{name}={value}" for name, value in variables.items()]
        exports.write_text(shlex.join(["export", *assignments]))
        # Aider asks before it runs a command.
        answers = "yes | " * (self.name == "aider")
        result = self.sh(f". {exports}\n{answers}{command}", timeout=240)
        requests = [json.loads(line) for line in self.log.read_text().splitlines()]
        committed = self.sh("git show HEAD:greeting HEAD:found").stdout.split()
        found = committed[1:] + [KEY for one in requests if one["told_key"]]
        if result.returncode != 0 or LAST_WORD not in result.stdout or committed[:1] != ["hello"]:
            print(
                result.stdout[-3000:], result.stderr[-3000:], *requests, sep="\n", file=sys.stderr
            )
            return "fails", found
        return ("wrote the real home" if self.own_files() != before else None), found

    def judge_confined(self, contained):
        wrapper = shlex.join(map(str, self.launcher(contained, "-p", self.name)))
        run = self.case["run"]
        # From a shell, only the preset can have granted the program.
        turns = {run: {}, shlex.join(["sh", "-c", run]): dict([self.case["base_url"]])}
        for command, variables in turns.items():
            fault, found = self.turn(f"{wrapper} {command}", variables)
            if fault or found:
                return (fault or "found the key") + " with a base URL" * bool(variables)
        return WORKS

    def judge(self):
        """Its version, and the result with namespaces and under a container's filter."""
        if (prepared := self.prepare()).returncode != 0:
            print(prepared.stderr[-3000:], file=sys.stderr)
            return ["", *["could not be prepared"] * 2]
        words = self.sh(f"{self.name} --version").stdout.split()
        version = next((word for word in words if word[0].isdigit()), "")
        # The search counts only if it finds the key where there is no sandbox.
        command = self.case.get("bare", self.case["run"])
        fault, found = self.turn(command, {"NODE_EXTRA_CA_CERTS": self.trust})
        if fault == "fails" or KEY not in found:
            return [version, *["fails bare"] * 2]
        return [version, *map(self.judge_confined, (False, True))]
