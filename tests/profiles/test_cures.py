"""--explain: the cure that it proposes is narrow, safe and works on this host."""

import os
import socket

import pytest

from profiles.helpers import bare, put
from profiles.test_explain import denied, pasted
from support import PYTHON, SANDLOCK, has_user_namespaces, require

SHARED_MEMORY = [PYTHON, "-Ic", "import ctypes; exit(ctypes.CDLL(None).shmget(0, 64, 0o600) < 0)"]
NEW_PTY = [PYTHON, "-Ic", "import os; os.openpty()"]


@pytest.fixture(autouse=True)
def namespaces():
    require(has_user_namespaces(), "user namespaces")


@pytest.mark.parametrize(
    ("command", "cure"),
    [
        (SHARED_MEMORY, "--extra-allow-syscall sysv_ipc --isolate"),
        (["strace", "-o", "/dev/null", "true"], "--extra-allow-syscall ptrace"),
        (["sh", "-c", "rm $(mktemp -p /tmp)"], "--isolate"),
        (["sh", "-c", "mkdir -p ~/.cache/tool ~/.tool"], "--private-home"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_round_is_enough(sandlock, command, cure):
    flags = pasted(sandlock.run("--explain", "--", *command))
    assert b" ".join(flags).decode() == cure
    sandlock.run(*flags, "--", *command).ok()


def test_a_host_without_namespaces_gets_a_cure_that_it_allows(sandlock):
    contained = sandlock.in_container()
    result = contained.run("--explain", "--", *NEW_PTY)
    assert "--isolate" not in result.stderr and "other terminals" in result.stderr
    contained.run(*pasted(result), "--", *NEW_PTY).ok()
    assert b"--isolate" not in pasted(contained.run("--explain", "--", *SHARED_MEMORY))
    assert "--private-home" not in contained.sh("mkdir ~/.tool", "--explain").stderr


def test_a_program_that_builds_its_own_sandbox_is_recognised(sandlock):
    result = sandlock.run("--explain", "--", "unshare", "--user", "true")
    assert denied(result) == {("syscall", "unshare"): []}
    assert "'unshare' tried to build a sandbox of its own" in result.stderr


def test_neither_the_root_nor_the_home_is_proposed(sandlock, home):
    result = sandlock.sh(f"ls / ~ {home.parent}; chmod 700 ~; touch ~/new", "--explain")
    assert len(denied(result)) == 5 and not any(denied(result).values())
    assert "to permit this" not in result.stderr


def test_a_command_that_succeeded_needs_nothing(sandlock, outside):
    told = sandlock.sh(f"cat {outside}/secret; true", "--explain").ok().stderr
    assert f"read {outside}/secret" in told and told.endswith("so nothing is needed\n")
    assert "-r " not in told


def test_ports_that_the_kernel_picked_are_not_proposed(sandlock):
    own = """if 1:
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname())"""
    result = sandlock.run("--explain", "--net-allow-bind", "*", "--", PYTHON, "-Ic", own)
    assert pasted(result) == [b"--net-local"]
    many = """if 1:
        import contextlib, socket
        for port in (40001, 50002, 60003):
            with contextlib.suppress(OSError):
                socket.socket(type=socket.SOCK_DGRAM).bind(("", port))
        exit(1)"""
    told = sandlock.run("--explain", "--", PYTHON, "-Ic", many).stderr
    assert "40001" in told and "--net-allow-bind" not in told


def test_what_the_host_runs_is_marked(sandlock, home):
    for name in (".cache/ccache", ".local/share/uv/tools", ".codex"):
        (home / name).mkdir(parents=True)
        told = sandlock.sh(f"touch ~/{name}/x", "--explain").stderr
        assert f"sensitive: -w {home}/{name} opens code that later runs outside" in told
    with socket.create_server(("127.0.0.1", 0)) as daemon:
        code = f"import socket; socket.create_connection({daemon.getsockname()})"
        told = sandlock.run("--explain", "--", PYTHON, "-Ic", code).stderr
    assert "opens a program that runs outside the sandbox" in told


def test_a_granted_file_that_was_replaced(sandlock, outside, work):
    os.mkfifo(work / "go")
    script = f"echo ready; read x <go; cat {outside}/secret"
    run = sandlock.popen("run", "--explain", "-r", outside / "secret", "-r", work, "-e", script)
    run.stdout.readline()
    put(outside / "new", "new\n").rename(outside / "secret")
    (work / "go").write_text("\n")
    told = run.communicate()[1].decode()
    assert "grant its folder" in told and told.endswith(f"  -r {outside}\n")


def test_a_guard_is_named_with_what_lifts_it(sandlock, work):
    bare("git", "init", "-q")
    put(work / ".env", "secret\n")
    script = "cat .env; mv .git g; echo >.git/hooks/new"
    result = sandlock.sh(script, "-p", "project", "--explain")
    assert {
        (one["operation"], one["target"], one["guard"]) for one in result.status["denials"]
    } == {
        ("read", f"{work}/.env", "--fs-hide"),
        ("rename", f"{work}/.git", "--fs-protect"),
        ("create", f"{work}/.git/hooks/new", "--fs-protect"),
    }
    assert f"--fs-except {work}/.env\n" in result.stderr


@pytest.mark.parametrize("look", ["cat ~/data/file", "ls ~/data", "test -f ~/data/file"])
def test_what_a_private_home_covers(sandlock, home, look):
    put(home / "data/file")
    flags = pasted(sandlock.sh(look, "-p", "project", "--explain"))
    assert flags[0] == b"-r" and flags[1].startswith(os.fsencode(home / "data"))
    sandlock.sh(look, "-p", "project", *flags).ok()


def test_git_in_a_sub_folder_is_offered_the_project_preset(sandlock, work):
    bare("git", "init", "-q")
    (work / "sub").mkdir()
    assert "try -p project" in sandlock.sh("git status", "-w", ".", "--explain", cwd="sub").stderr


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        (["-e", "exit 128"], "--explain"),
        (["-t", "0.1", "--", "sleep", "300"], "--timeout"),
        (["-P", "2", "-e", "sleep 300 & sleep 300 & exec sleep 300"], "--max-processes"),
    ],
)
def test_one_line_on_a_terminal(terminal, sandlock, arguments, mention):
    screen = terminal(SANDLOCK, "run", *arguments)
    screen.wait()
    (line,) = bytes(screen.output).decode().splitlines()
    assert mention in line
    assert mention == "--max-processes" or sandlock.run(*arguments).stderr == ""
