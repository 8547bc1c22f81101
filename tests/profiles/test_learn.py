"""`sandlock learn`: what it writes, and that the command then runs under it."""

import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest
import tomllib

from profiles.helpers import bare, put
from support import (
    PYTHON,
    alive,
    has_user_namespaces,
    process_stat,
    read_line,
    require,
    tool,
    wait_for,
    wait_running,
)


@pytest.fixture
def saved(private):
    return private / "learned.toml"


@pytest.fixture
def learn(sandlock, saved):
    def run(*command, **options):
        run.result = sandlock("learn", "-o", saved, "--", *command, **options).ok()
        return tomllib.loads(saved.read_text())

    return run


@pytest.fixture
def replay(sandlock, saved):
    return lambda *command, **options: sandlock.run("--profile-file", saved, *command, **options)


def test_the_profile_is_narrow_and_enough(sandlock, learn, replay, outside, work):
    data, log = put(outside / "data", "x\n"), put(work / "log")
    script = f"cat {data} >> log; cat {outside}/absent; mktemp >/dev/null; ls /usr >/dev/stdout"
    assert learn("sh", "-c", script)["filesystem"] == {"read": [str(data)], "write": [str(log)]}
    assert "unconfined" in learn.result.stderr
    replay().ok()
    assert log.read_text() == "x\nx\n"
    assert replay("--", "cat", outside / "secret").returncode == 1


def test_stdout_holds_only_the_profile(sandlock):
    result = sandlock("learn", "--", "echo", "noise").ok()
    assert tomllib.loads(result.stdout)["program"] == {"exec": "echo", "args": ["noise"]}
    assert "noise" in result.stderr


def test_temporary_names_and_renames_become_their_folder(learn, replay, work):
    put(work / "state/file")
    (work / "scratch").mkdir()
    script = "t=$(mktemp -p state); date >$t; mv $t state/file; rm -r $(mktemp -dp scratch)"
    files = learn("sh", "-ec", script)["filesystem"]
    assert files == {"write": [f"{work}/scratch", f"{work}/state"]}
    replay().ok()


def test_metadata_and_interpreters_are_learned(learn, replay, work, outside):
    shutil.copy("/bin/sh", outside / "shell")
    script = put(outside / "script", f"#!{outside}/shell\nchmod 600 file\n", 0o755)
    put(work / "file")
    files = learn("env", script)["filesystem"]
    assert files == {"read": [str(script), f"{outside}/shell"], "write": [f"{work}/file"]}
    replay().ok()


def test_it_never_widens_to_the_home_folder_or_the_root(learn, replay, home):
    names = [put(home / f"file{n}").name for n in range(20)]
    script = "cd; ls . / .. >/dev/null; cat file*; date >new"
    script += "; mkdir -p .cache/tool; date >.cache/tool/x"
    files = learn("sh", "-ec", script)["filesystem"]
    assert files["read"] == sorted(f"~/{name}" for name in names)
    assert files["write"] == [{"path": "~/.cache/tool", "create": True}, "~/new"]
    assert "left out" in learn.result.stderr
    shutil.rmtree(home / ".cache")
    replay("-e", "cd; cat file*; date >new && date >.cache/tool/x").ok()


def test_many_files_become_their_folder_unless_it_holds_a_secret(learn, work):
    for folder in ("plain", "app"):
        for number in range(10):
            put(work / folder / f"{number}.txt")
    put(work / "app/.env")
    read = learn("cat", *work.glob("*/*.txt"))["filesystem"]["read"]
    assert read == [f"{work}/app/{n}.txt" for n in range(10)] + [f"{work}/plain"]


def test_a_deep_project_stays_readable(learn, work):
    files = [put(work / f"src/{number % 3}/{number}") for number in range(9)]
    assert learn("cat", *files)["filesystem"] == {"read": [f"{work}/src"]}


def test_sensitive_grants_are_pointed_out(learn, home):
    assert learn("cat", put(home / ".ssh/id_rsa"))["filesystem"] == {"read": ["~/.ssh/id_rsa"]}
    assert "keys" in learn.result.stderr


def test_odd_names_survive(learn, replay, work):
    name = os.fsencode(work) + b'/${HOME} "\n[network]\x1b\xff'
    Path(os.fsdecode(name)).write_text("odd")
    assert "network" not in learn("cat", name)
    assert replay("--", "cat", name).ok().stdout == "odd"


def test_network_and_unix_sockets(learn, replay, outside):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"{outside}/server")
        unix.listen()
        port = tcp.getsockname()[1]
        code = f"""if 1:
            import os, socket
            socket.create_connection(("127.0.0.1", {port}))
            socket.socket(socket.AF_UNIX).connect("{outside}/server")
            own = socket.create_server(("127.0.0.1", 0))
            socket.create_connection(own.getsockname())
            path = os.environ["TMPDIR"] + "/own"
            own = socket.create_server(path, family=socket.AF_UNIX)
            socket.socket(socket.AF_UNIX).connect(path)"""
        assert learn(PYTHON, "-Ic", code)["network"] == {
            "allow": [f"tcp://127.0.0.1:{port}"],
            "local": True,
            "unix_allow": [{"path": f"{outside}/server", "optional": True}],
        }
        replay().ok()


def test_names_are_learned_from_dns(sandlock, saved, work):
    require(has_user_namespaces(), "user namespaces")
    inside = sandlock.under("unshare", "-rmn", sys.executable, Path(__file__).with_name("lan.py"))
    code = "import socket; socket.create_connection(('api.test', 8000))"
    inside("learn", "-o", saved, "--", PYTHON, "-Ic", code).ok()
    assert tomllib.loads(saved.read_text())["network"] == {"allow": ["tcp://api.test:8000"]}
    inside("run", "--profile-file", saved).ok()


@pytest.mark.parametrize(
    "before",
    [
        '# mine\n[filesystem]\nread = [\n  "~/a", # why\n]\n[limits]\nprocesses = 9\n',
        '# mine\n[filesystem] # é\nread = "~/a"\n[limits]\nprocesses = 9',
        '# mine\nfilesystem = { read = ["~/a"] }\nlimits.processes = 9\n',
        '# mine\r\nfilesystem.read = ["~/a"]\r\nlimits.processes = 9\r\n',
    ],
    ids=["list", "lone", "inline", "dotted"],
)
def test_merge_adds_only_what_is_missing_and_keeps_the_rest(sandlock, saved, home, before):
    for name in "abc":
        put(home / name)
    put(saved, before, 0o640)
    command = ["learn", "--merge", saved, "-e", "cd; cat a b >> c"]
    sandlock(*command).ok()
    merged = saved.read_text()
    found = tomllib.loads(merged)
    assert sorted(found["filesystem"]["read"]) == ["~/a", "~/b"]
    assert found["filesystem"]["write"] == ["~/c"]
    assert found["limits"] == {"processes": 9} and "# mine" in merged
    assert saved.stat().st_mode & 0o777 == 0o640
    sandlock(*command).ok()
    assert saved.read_text() == merged


def test_bad_requests_run_nothing_and_lose_nothing(sandlock, saved, work):
    put(saved, "[limts]\n")
    sandlock("learn", "--merge", saved, "--", "touch", "ran").refused("limits")
    sandlock("learn", "-o", work / "no/folder", "--", "touch", "ran").refused("no/folder")
    sandlock("learn", "-o", work, "--", "touch", "ran").refused("directory")
    sandlock("learn", "--timeout", "0", "--", "touch", "ran").refused("timeout")
    assert sandlock("learn", "-o", saved, "--", "no-such-program").returncode == 127
    assert saved.read_text() == "[limts]\n" and not os.listdir(work)


def test_a_failed_command_keeps_its_status_and_its_profile(sandlock, outside):
    result = sandlock("learn", "-e", f"cat {outside}/secret; exit 3")
    assert result.returncode == 3 and "incomplete" in result.stderr
    assert tomllib.loads(result.stdout)["filesystem"]["read"] == [f"{outside}/secret"]


def test_timeout_ends_the_whole_tree(sandlock, saved):
    script = "setsid sleep 600 & echo $!; sleep 600"
    result = sandlock("learn", "-o", saved, "--timeout", "1", "-e", script)
    assert result.returncode == 124 and saved.exists()
    assert not alive(int(result.stdout))


def test_a_signal_ends_the_command_and_the_profile_is_still_written(sandlock, saved, outside):
    process = sandlock.popen("learn", "-o", saved, "-e", f"cat {outside}/secret; exec sleep 600")
    read_line(process.stdout)
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM
    assert f"{outside}/secret" in saved.read_text()


def test_job_control(terminal, saved):
    shell = terminal()
    shell.send(f"sandlock learn -o {saved} -e 'echo $((6*7)); read x; echo got-$x; exec cat'\n")
    shell.expect("42\r\n")  # the temporary folder's name may hold a 42 too
    shell.send("\x1a")
    shell.expect("Stopped")
    wait_for(lambda: process_stat(wait_running("sh")).state in "tT")  # or its read takes a key
    shell.send("fg\n")
    shell.expect("exec cat")
    shell.send("it\n")
    shell.expect("got-it")
    shell.send("\x03")
    shell.expect("wrote")
    assert saved.exists()


def test_threads_terminals_and_system_v(learn, replay, outside):
    require(has_user_namespaces(), "user namespaces")
    code = f"""if 1:
        import ctypes, os, threading
        os.openpty()
        libc = ctypes.CDLL(None)
        assert libc.shmctl(libc.shmget(0, 4096, 0o600), 0, None) == 0
        threading.Thread(target=os.execv, args=["/bin/cat", ["cat", "{outside}/secret"]]).start()"""
    found = learn(PYTHON, "-Ic", code)
    assert found["filesystem"] == {"read": [f"{outside}/secret"], "isolate": True}
    assert found["syscalls"] == {"extra_allow": ["sysv_ipc"]}
    assert replay().ok().stdout == "secret\n"


def test_busy_shells_are_not_disturbed_in_a_container(sandlock):
    script = "for i in $(seq 100); do true | cat /dev/null | true >/dev/null; done"
    sandlock.in_container()("learn", "--", "sh", "-ec", script).ok()


@pytest.mark.once
def test_a_cmake_build(learn, replay, work):
    put(work / "src/CMakeLists.txt", "project(p C)\nadd_executable(p p.c)\n")
    put(work / "src/p.c", '#include <stdio.h>\nint main() { puts("built"); }\n')
    (work / "out").mkdir()
    cmake = tool("cmake")
    script = f"{cmake} -Wno-dev -S src -B out/b && {cmake} --build out/b && out/b/p"
    assert learn("sh", "-c", script)["filesystem"]["write"] == [f"{work}/out"]
    shutil.rmtree(work / "out/b")
    assert replay().ok().stdout.endswith("built\n")


@pytest.mark.once
def test_a_python_venv_with_tests(learn, replay, work, outside):
    bare(PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", outside / "venv")
    put(next(outside.glob("venv/lib/*/site-packages")) / "dependency.py", "VALUE = 1\n")
    put(
        work / "test_it.py",
        "import dependency, multiprocessing\n"
        "def test_it(tmp_path):\n"
        "    (tmp_path / 'x').write_text('x')\n"
        "    with multiprocessing.Pool(1) as pool:\n"
        "        assert pool.map(abs, [-1]) == [dependency.VALUE]\n",
    )
    files = learn(outside / "venv/bin/python", "-m", "pytest", "-q")["filesystem"]
    assert files["write"] == ["/dev/shm", str(work)]
    assert len(files["read"]) < 5
    assert "1 passed" in replay().ok().stdout
    assert replay("--", "cat", outside / "secret").returncode == 1


@pytest.mark.once
def test_an_npm_script(learn, replay, work):
    put(work / "package.json", '{"scripts": {"build": "node build.js"}}')
    put(work / "node_modules/dep/lib/a.js", "exports.text = 'made'")
    put(work / "node_modules/dep/index.js", "module.exports = require('./lib/a')")
    put(work / "build.js", "require('fs').writeFileSync('dist/out', require('dep').text)")
    (work / "dist").mkdir()
    command = [tool("npm"), "--offline", "--no-update-notifier", "run", "build"]
    files = learn(*command)["filesystem"]
    assert f"{work}/node_modules" in files["read"] and f"{work}/dist" in files["write"]
    (work / "dist/out").unlink()
    replay().ok()
    assert (work / "dist/out").read_text() == "made"


def test_a_failed_command_does_not_replace_a_profile(sandlock, saved):
    saved.write_text("# dear\n")
    result = sandlock("learn", "-o", saved, "--", "false")
    assert result.returncode == 1 and "[program]" in result.stdout
    assert saved.read_text() == "# dear\n"
    sandlock("learn", "-o", saved, "--", "true").ok()
    assert "[program]" in saved.read_text()


def test_a_missing_program_behind_a_closed_path_is_not_found(sandlock, work):
    (work / "closed").mkdir(0)
    result = sandlock("learn", "--", "no-such-tool", env={"PATH": f"{work}/closed:/bin"})
    assert result.returncode == 127 and "not found" in result.stderr
