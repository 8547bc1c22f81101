"""One case's home folder, and the namespaces in which an ordinary user works there."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import IS_ROOT, SANDLOCK, guest

UID = 54321 if IS_ROOT else os.getuid()
GID = 54321 if IS_ROOT else os.getgid()
SYSTEM_PATH = ["/usr/local/go/bin", "/usr/local/bin", "/usr/bin", "/bin"]
QUIET = {
    "DO_NOT_TRACK": "1",
    "GOTOOLCHAIN": "local",
    "LC_ALL": "C.UTF-8",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "TERM": "xterm",
    "USER": "tester",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "npm_config_update_notifier": "false",
}
# How this machine reaches the registries.
FOR_REGISTRIES = ("_CERT", "_CERT_FILE", "_CERTS", "_BUNDLE", "PROXY", "_INDEX_URL", "_REGISTRY")
FIRST_STEPS = """mkdir -p ~/.local/bin ~/served
git config --global user.name Tester; git config --global user.email tester@example.com
git init -qb main; printf '.env\\n.venv\\n' >.gitignore; echo KEY=made-up >.env
git add -A; git commit -qm first
"""
SERVER = """python3 -m http.server -d ~/served -b 127.0.0.1 8000 >/dev/null 2>&1 &
until curl -so /dev/null http://127.0.0.1:8000/; do sleep 0.05; done
"""


class Stage:
    def __init__(self, folder, case):
        self.folder, self.case = folder, case
        self.home = folder / "home"
        self.sandlock = shutil.copy(SANDLOCK, folder)
        shutil.copy(f"{SANDLOCK}-proxy", folder)
        self.container = shutil.copy(guest("container"), folder)
        for name in ("home/project", "rust", "tmp"):
            (folder / name).mkdir(parents=True)
        accounts = Path("/etc/passwd").read_text()
        (folder / "passwd").write_text(f"tester:x:{UID}:{GID}::{self.home}:/bin/sh\n{accounts}")
        subprocess.run(["chown", "-R", f"{UID}:{GID}", folder], check=True)

    def variables(self):
        path = [*self.case.get("path", []), "~/project/.venv/bin", "~/.local/bin"]
        path += [f"{self.folder}/rust/bin", *SYSTEM_PATH]
        chosen = self.case.get("env", {}) | {"PATH": ":".join(path), "HOME": "~"}
        return QUIET | {name: text.replace("~", str(self.home)) for name, text in chosen.items()}

    def mounts(self):
        mounts = {self.folder / "passwd": "/etc/passwd"}
        if "rust" in self.case.get("presets", []):  # root's own would be out of the user's reach
            sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
            mounts[sysroot] = self.folder / "rust"
        return [shlex.join(["mount", "--bind", str(a), str(b)]) for a, b in mounts.items()]

    def offline_steps(self):
        return ["ip link set lo up"]

    def sh(self, script, *, online=False, timeout=300):
        """Its pid namespace ends whatever it leaves running."""
        variables = self.variables()
        unshare = ["unshare", "--mount", "--ipc", "--pid", "--kill-child", "--mount-proc"]
        steps = self.mounts()
        if online:
            variables |= {k: v for k, v in os.environ.items() if k.upper().endswith(FOR_REGISTRIES)}
        else:
            unshare.append("--net")
            steps += self.offline_steps()
        if IS_ROOT:
            become = [f"--reuid={UID}", f"--regid={GID}", "--clear-groups"]
        else:
            unshare += ["--map-current-user", "--keep-caps"]
            become = ["--inh-caps=-all", "--ambient-caps=-all"]
        assignments = [f"{name}={value}" for name, value in variables.items()]
        user = ["setpriv", *become, "env", "-i", *assignments, "bash", "-ec", script]
        return subprocess.run(
            [*unshare, "sh", "-ec", "\n".join([*steps, '"$@"']), "sh", *user],
            cwd=self.home / "project",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )

    def prepare(self):
        result = self.sh(FIRST_STEPS + self.case["prepare"], online=True, timeout=900)
        subprocess.run(["cp", "-a", self.home, self.folder / "saved"], check=True)
        return result

    def restore(self):
        self.home.rename(tempfile.mkdtemp(prefix="used-", dir=self.folder))
        subprocess.run(["cp", "-a", self.folder / "saved", self.home], check=True)

    def run(self, *wrapper):
        serves = "127.0.0.1:8000" in self.case["run"]
        command = shlex.join([*map(str, wrapper), "bash", "-ec", self.case["run"]])
        return self.sh(SERVER * serves + command)

    def launcher(self, contained, *flags):
        runtime = [f"SANDLOCK_RUNTIME_DIR={self.folder}/tmp/run", f"TMPDIR={self.folder}/tmp"]
        return ["env", *runtime, *[self.container] * contained, self.sandlock, "run", *flags, "--"]

    def run_confined(self, contained, *more):
        presets = [word for name in self.case.get("presets", []) for word in ("-p", name)]
        flags = ["-p", "project", *presets, *self.case.get("flags", []), *more]
        return self.run(*self.launcher(contained, *flags))

    def own_files(self):
        """The state of the real home, but for the project and for what sandlock keeps."""
        spared = [
            self.home / name for name in ("project", ".cache/sandlock", ".local/state/sandlock")
        ]
        return {
            (path, path.lstat().st_mtime_ns)
            for path in self.home.rglob("*")
            if not path.is_dir() and not any(map(path.is_relative_to, spared))
        }
