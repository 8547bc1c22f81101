"""record.py BIN FOLDER: stores what the release in BIN writes and sends, as fixtures in FOLDER.

Run it as root, once for each release that changes a format. BIN holds `sandlock`, and `client` from
client.cpp.
"""

import json
import os
import re
import shutil
import stat
import struct
import subprocess
import sys
from pathlib import Path

# The fixtures hold this path, and the tests put their own in its place.
PLACE = Path("/var/tmp/sandlock-fixture")
EDITS = """echo new >added; echo changed >edited; rm removed; chmod 755 script; ln -s edited link
    rm -r replaced; mkdir replaced; echo fresh >replaced/fresh"""
FILES = ["edited", "removed", "script", "untouched", "replaced/stale"]
TRACED = re.compile(r'(sendmsg|recvmsg)\(\d+<[^>]*?(\d+)[^>]*>, .*?iov_base="([^"]*)".*\) = \d')


def describe_tree():
    entries = []
    for path in sorted(
        [*PLACE.glob("project*/**/*"), *PLACE.glob("state/**/*"), PLACE / "project"]
    ):
        info = path.lstat()
        entry = {"path": str(path.relative_to(PLACE)), "mode": info.st_mode}
        entry |= {"inode": info.st_ino, "mtime_ns": info.st_mtime_ns}
        if path.is_symlink():
            entry["target"] = os.readlink(path)
        elif names := os.listxattr(path):
            entry["attributes"] = {name: os.getxattr(path, name).hex() for name in names}
        if stat.S_ISREG(info.st_mode):
            entry["text"] = path.read_text()
        entries.append(entry)
    return entries


def write_lines(path, items):
    path.write_text("".join(json.dumps(item) + "\n" for item in items))


def record_workspaces(out):
    for name in FILES:
        (PLACE / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        (PLACE / "project" / name).write_text("old\n")
    flags = ["--workdir", "project", "--cwd", "project", "--on-exit", "keep", "--name", "draft"]
    subprocess.run(["sandlock", "run", *flags, "-e", EDITS], check=True)
    write_lines(out / "kept-workspace.jsonl", describe_tree())
    killer = ["strace", "-o", "/dev/null", "-e", "inject=/^renameat:signal=KILL:when=4"]
    subprocess.run([*killer, "sandlock", "commit", "draft"])
    write_lines(out / "interrupted-commit.jsonl", describe_tree())


def record_profiles(out):
    flags = "-r /usr/share -w /var/tmp --fs-deny /var/tmp/*.key --net-allow tcp://example.com:443"
    flags += " --net-allow-bind 8000-8010 -m 1G -P 64 --env K=V --clean-env --grace 500ms"
    with open(out / "profile.toml", "w") as file:
        command = ["sandlock", "profile", "show", "--resolved", *flags.split()]
        subprocess.run(command, stdout=file, check=True)
    (PLACE / "input").write_text("learnt\n")
    (PLACE / "output").mkdir()
    line = f"cp {PLACE}/input {PLACE}/output/copy"
    subprocess.run(["sandlock", "learn", "-o", out / "learned.toml", "-e", line], check=True)


def record_ended(out):
    subprocess.run(["sandlock", "start", "--name", "done", "-e", "echo bye; exit 3"], check=True)
    subprocess.run(["sandlock", "wait", "done"])
    shutil.copy(PLACE / "run/done.ended", out)


def frames_of(command, connections):
    """What one client sends and receives, in order."""
    trace = ["strace", "-o", "trace", "-y", "-x", "-s", "99999", "-e", "trace=sendmsg,recvmsg"]
    subprocess.run([*trace, *command], stdin=subprocess.DEVNULL)
    unread = {}
    for call, socket, text in TRACED.findall(Path("trace").read_text().replace('\\"', r"\x22")):
        data = unread.get((call, socket), b"") + text.encode().decode("unicode_escape").encode("l1")
        while len(data) >= 4 and len(data) >= (end := 4 + struct.unpack("!I", data[:4])[0]):
            number = connections.setdefault(socket, len(connections))
            yield {"connection": number, call.removesuffix("msg"): json.loads(data[4:end])}
            data = data[end:]
        unread[call, socket] = data


def record_messages(out):
    write_lines(out / "library-messages.jsonl", frames_of(["client"], {}))
    commands = [
        ["start", "--name", "cli", "--tty", "--", "sleep", "600"],
        ["list"],
        ["inspect", "cli"],
        ["exec", "cli", "--env", "K=V", "-t", "5m", "-e", "exit 3"],
        ["pause", "cli"],
        ["resume", "cli"],
        ["signal", "cli", "CONT", "--all"],
        ["logs", "cli"],
        ["kill", "cli", "--grace", "0"],
    ]
    connections = {}
    frames = [frame for words in commands for frame in frames_of(["sandlock", *words], connections)]
    write_lines(out / "cli-messages.jsonl", frames)


def main():
    programs, out = (Path(name).resolve() for name in sys.argv[1:])
    out.mkdir(exist_ok=True)
    PLACE.mkdir()
    os.chdir(PLACE)
    os.environ.clear()
    os.environ |= {"PATH": f"{programs}:/usr/bin:/bin", "HOME": f"{PLACE}/home"}
    os.environ |= {"XDG_STATE_HOME": f"{PLACE}/state", "SANDLOCK_RUNTIME_DIR": f"{PLACE}/run"}
    try:
        for step in (record_workspaces, record_profiles, record_ended, record_messages):
            step(out)
    finally:
        shutil.rmtree(PLACE)


if __name__ == "__main__":
    main()
