"""Under -p project a program finds a whole machine, and none of it is the host's."""

import os
import re
import shutil
import subprocess
import tempfile

import pytest

from profiles.helpers import bare, put
from support import IS_ROOT, PYTHON, SANDLOCK, require, tool
from support.host import unsupervised


@pytest.mark.parametrize("place", ["/tmp", "/var/tmp", "/dev/shm"])
def test_temporary_places_are_private_unless_granted(inside, place):
    with tempfile.NamedTemporaryFile(dir=place) as ours:
        inside(f"! test -e {ours.name} && echo x >{ours.name}", "-p", "python").ok()
        assert os.path.getsize(ours.name) == 0
        inside(f"echo x >>{ours.name}; touch $TMPDIR/x; rm $TMPDIR/x", "-w", place).ok()
        assert os.path.getsize(ours.name) == 2


@pytest.fixture
def first_terminal(guards_by):
    """Without a devpts of its own, its number is the host's to choose."""
    return "/dev/pts/0" if guards_by == "mounts" else r"/dev/pts/\d+"


def test_shells_and_terminals_work(inside, home, first_terminal):
    put(home / ".bashrc", "echo real\n")
    script = f"""zsh -c 'cat <<< hi' && {PYTHON} -c 'import os; print(os.ttyname(os.openpty()[1]))'
        bash -ic true 2>&1 | grep -v 'job control\\|process group'; touch $XDG_RUNTIME_DIR/x"""
    assert re.fullmatch(f"hi\n{first_terminal}\n", inside(script).ok().stdout)


@pytest.mark.only_by("mounts")
def test_system_v_ipc_is_private_unless_asked_for(sandlock):
    made = bare("ipcmk", "-M", "64").stdout.split()[-1].decode()
    try:
        script = "ipcmk -M 64 >/dev/null; ipcs -m | grep -c ^0x"
        assert sandlock.sh(script, "-p", "project").stdout == "1\n"
        flags = ["-p", "project", "--extra-allow-syscall", "sysv_ipc"]
        assert f"shmid={made}" in sandlock.sh(f"ipcs -m -i {made}", *flags).stdout
    finally:
        bare("ipcrm", "-m", made)


@pytest.mark.parametrize("flags", ["-p project", "--isolate", "-p project --isolate"])
@pytest.mark.parametrize("how", ["-i", "--tty"])
def test_the_terminal_has_a_name(terminal, flags, how, first_terminal):
    session = terminal(SANDLOCK, "run", *flags.split(), how, "-e", "tty; echo named >$(tty)")
    assert session.wait() == 0
    assert re.fullmatch(f"{first_terminal}\r\nnamed\r\n", session.output.decode())


def test_the_callers_terminal_and_files_keep_their_modes(terminal, sandlock, outside):
    session = terminal(
        SANDLOCK, "run", "-p", "project", "-e", "chmod 666 $(tty) || chmod 666 /dev/stdin"
    )
    assert session.wait() == 1
    log = put(outside / "log", mode=0o600)
    name = sandlock.start("-p", "project")
    attempt = "cat; chmod 666 /dev/stdout /dev/stdin 2>/dev/null; echo two >&2"
    for command in (["run", "-p", "project"], ["exec", name]):
        with open(log, "w") as out, open(outside / "secret") as source:
            sandlock(*command, "-e", attempt, stdin=source, stdout=out, stderr=out)
        assert (log.read_text(), log.stat().st_mode & 0o777) == ("secret\ntwo\n", 0o600)
        assert (outside / "secret").stat().st_mode & 0o777 == 0o644


@pytest.mark.only_by("mounts")
@pytest.mark.parametrize("flags", ["-p project", "--isolate"])
def test_the_hostname_resolves(sandlock, flags):
    command = [PYTHON, "-c", "import socket as s; print(s.gethostbyname(s.gethostname()))"]
    rename = f'{PYTHON} -c \'import socket; socket.sethostname("in-no-file")\'; exec "$@"'
    renamed = sandlock.under("unshare", "-Uru", "sh", "-ec", rename, "sh")
    assert renamed.run(*flags.split(), "--", *command).ok().stdout == "127.0.0.1\n"


@pytest.mark.unsanitized
def test_debuggers_and_sanitizers_trace_their_own(inside, sandlock, work):
    put(work / "main.c", "int main(void) { return 0; }\n")
    bare("gcc", "-g", "-fsanitize=address", "main.c", "-o", "checked")
    bare("gcc", "-g", "main.c", "-o", "plain")
    debug = f"{tool('gdb')} -q -batch -ex 'break main' -ex run -ex continue ./plain"
    result = inside(f"./checked && {debug}").ok()
    assert "Breakpoint 1, main" in result.stdout and "exited normally" in result.stdout
    for script in ("./checked", debug):
        assert "--extra-allow-syscall ptrace" in sandlock.sh(script, "-w", ".", "--explain").stderr


def test_nothing_outside_can_be_traced_or_changed(inside, outside):
    other = subprocess.Popen(["sleep", "300"], cwd=outside)
    try:
        attach = (
            "import ctypes, sys; exit(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))"
        )
        for pid in (other.pid, "$PPID"):
            assert inside(f"{PYTHON} -c '{attach}' {pid}").returncode == 255
        for path in (f"/proc/{other.pid}/cwd/secret", outside / "secret"):
            assert inside(f"chmod 666 {path}", "-r", outside).returncode == 1
    finally:
        other.kill()
        other.wait()


@pytest.mark.only_by("mounts")
def test_unpacking_needs_no_broker(sandlock, work):
    name = sandlock.start("-p", "project")
    pid = sandlock.listed()[name]["supervisor_pid"]
    script = (
        "mkdir copy; tar -c --numeric-owner sub | tar -xp --numeric-owner -C copy; chmod 600 README"
    )
    sandlock("exec", name, "-e", script).ok()
    # The broker's thread starts with its first call.
    waits = [
        open(f"/proc/{pid}/task/{task}/wchan").read() for task in os.listdir(f"/proc/{pid}/task")
    ]
    assert not [wait for wait in waits if "seccomp" in wait]


def test_the_folders_above_seem_empty_to_a_runtime_that_lists_them(inside):
    code = "import os; print(os.listdir(os.open('{}', os.O_RDONLY | os.O_DIRECTORY)))"
    assert inside(f'{PYTHON} -c "{code.format("/")}"').ok().stdout == "[]\n"
    assert inside(f'{PYTHON} -c "{code.format("/var")}"').returncode == 1
    assert inside("ls /").returncode == 2


@pytest.mark.once
def test_ssh_reads_the_systems_includes(sandlock, outside):
    """As an ordinary user, in a mount namespace where root owns a configuration."""
    require(IS_ROOT, "root, to own the files")
    put(outside / "ssh/ssh_config", "Include /etc/ssh/ssh_config.d/*.conf\n")
    put(outside / "ssh/ssh_config.d/one.conf", "Port 2222\n")
    put(outside / "passwd", "user:x:54321:54321::/nonexistent:/bin/sh\n")
    put(outside / "project/.env")
    bare("chown", "-R", "54321", outside / "project", outside.parent / "home")
    outside.parent.chmod(0o755)
    shutil.copy(SANDLOCK, outside)
    script = f"""mount --bind {outside}/ssh /etc/ssh; mount --bind {outside}/passwd /etc/passwd
        cd {outside}/project
        exec setpriv --reuid 54321 --regid 54321 --clear-groups env -i HOME=$HOME TMPDIR=$HOME \\
            SANDLOCK_RUNTIME_DIR=$HOME/run ../sandlock run -p project -- {tool("ssh")} -G host"""
    assert b"\nport 2222\n" in bare("unshare", "-m", "sh", "-ec", script).stdout


def test_with_nothing_to_guard_it_runs_without_a_supervisor(sandlock, outside):
    result = sandlock("run", *unsupervised(), "-p", "project", "--", "true", cwd=outside).ok()
    assert "no private home, /tmp or loopback" in result.stderr
    sandlock("run", *unsupervised(), "-p", "project", "--", "true").refused("supervisor")


def test_many_can_start_in_one_project_at_once(sandlock, work, home):
    put(work / ".env", "secret\n")
    put(home / ".cargo/registry/crate", "crate\n")
    shutil.rmtree(work / ".git/hooks")
    script = "cat .env ~/.cargo/registry/crate; git config user.name; touch ~/.cargo/registry/$$"
    command = ["run", "-p", "project", "-p", "rust", "-e", script]
    runs = [sandlock.popen(*command, env={"CARGO_HOME": None}) for _ in range(24)]
    assert {run.communicate() for run in runs} == {(b"crate\nTester\n", b"")}
