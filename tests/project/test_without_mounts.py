"""-p project where the broker gives the guards and the private places."""

import os

import pytest

from profiles.helpers import put
from project.helpers import git
from support import PYTHON

pytestmark = pytest.mark.only_by("broker")


def test_secrets_that_appear_later_are_hidden(sandlock, abi, work):
    put(work / ".env", "first")
    program = sandlock.at_abi(abi)
    name = program.start("-p", "project")
    program("exec", name, "-e", "mkdir made").ok()
    for path in (".env.local", "app/.env", "made/.env", "draft"):
        put(work / path, "secret")
    put(work / ".env.example", "template")
    (work / "draft").rename(work / ".env")
    script = "cat .env .env.local app/.env made/.env .env.example"
    assert program("exec", name, "-e", script).ok().stdout == "template"
    assert program("exec", name, "-e", "mv app node_modules").returncode != 0


def test_what_git_would_obey_cannot_be_made(sandlock, work):
    git("config", "--add", "include.path", "../conf/local")
    name = sandlock.start("-p", "project")
    git("config", "user.name", "Outside")  # which replaces the file
    for attempt in (
        "echo .. >.git/commondir",
        "echo x >>.git/config",
        "echo x >.git/hooks/pre-commit",
        "mkdir -p conf && echo x >conf/local",
        "rmdir conf; ln -s . conf",
        "mkdir -p other && touch other/local && mv -T other conf",
    ):
        assert sandlock("exec", name, "-e", attempt).returncode != 0, attempt
    sandlock("exec", name, "-e", "git config user.name Inside && echo x >.git/other").ok()


def test_a_scaffold_in_a_new_folder_is_the_sandboxs_own(inside):
    script = """set -e; mkdir -p app/.vscode; echo a >app/.vscode/tasks.json
        echo b >app/draft; mv app/draft app/.env; mv app site
        cat site/.vscode/tasks.json site/.env"""
    result = inside(script).ok()
    assert result.stdout == "a\nb\n" and ".vscode" in result.stderr


@pytest.mark.parametrize("place", ["/tmp", "/var/tmp", "/dev/shm", "~"])
def test_programs_are_built_and_run_in_a_private_place(inside, place):
    folder = f"{place}/slt-{os.getpid()}-inside"
    script = f"""set -e; mkdir -p {folder}/a/b; cd {folder}/a; test "$(pwd -P)" = {folder}/a
        cp /bin/echo b/; ln -s {folder}/a/b/echo link; ./link one; {folder}/a/../a/b/echo two
        printf '#!%s -n\\n' {folder}/a/link >script; chmod +x script; ./script three; echo
        test "$(realpath link)" = {folder}/a/b/echo
        ls -l {folder} >/dev/null; df {folder} >/dev/null
        cd /; mv {folder}/a {folder}/c; rm -r {folder}"""
    result = inside(script).ok()
    assert (result.stdout, result.stderr) == ("one\ntwo\n./script three\n", "")


def test_a_command_may_start_in_a_private_place(sandlock):
    name = sandlock.start("-p", "project")
    script = f"""{PYTHON} -m venv --without-pip /tmp/v
        echo '#!/tmp/v/bin/python' >/tmp/s
        echo 'import os, sys; print(sys.prefix, os.getcwd(), *sys.argv)' >>/tmp/s
        chmod +x /tmp/s"""
    sandlock("exec", name, "-e", script).ok()
    result = sandlock("exec", name, "--cwd", "/tmp/v", "--", "/tmp/s", "a b")
    assert result.ok().stdout == "/tmp/v /tmp/v /tmp/s a b\n"


def test_a_socket_in_the_private_tmp(inside):
    code = """import socket
server = socket.create_server('/tmp/own.sock', family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect('/tmp/own.sock')"""
    inside(f'{PYTHON} -c "{code}"').ok()
    assert not os.path.exists("/tmp/own.sock")


def test_only_its_own_terminals_open(inside):
    master, slave = os.openpty()
    try:
        assert "denied" in inside(f"echo x >{os.ttyname(slave)}").stderr
        assert "/dev/pts/" in inside("script -qc 'echo $(tty) >/dev/tty' /dev/null").ok().stdout
    finally:
        os.close(master)
        os.close(slave)


def test_the_hosts_ipc_stays_closed(inside):
    assert "not permitted" in inside("ipcmk -M 1").stderr


@pytest.mark.parametrize("place", ["/tmp", "$TMPDIR"])
def test_a_tree_from_a_private_place_stays_the_sandboxs_own(inside, place):
    script = f"mkdir {place}/x; echo own >{place}/x/.env; mv {place}/x .; cat x/.env; rm -r x"
    assert inside(script).ok().stdout == "own\n"


def test_a_folder_of_a_cache_is_not_empty_before_it_is_listed(inside, home):
    put(home / ".store/sub/file", "cached")
    script = "cd ~/.store; rmdir sub; cat sub/file; rm -r sub; mkdir sub; ls sub"
    assert inside(script, "--home-cache", home / ".store").ok().stdout == "cached"
