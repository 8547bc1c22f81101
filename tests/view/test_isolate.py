"""--isolate, --chroot, --fs-mount and --user."""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import PYTHON, SANDLOCK, tool, wait_gone
from view.helpers import changes, paused, populate, succeeding, texts


@pytest.fixture
def in_tmp():
    with tempfile.TemporaryDirectory(prefix="slt-", dir="/tmp") as folder:
        populate(Path(folder), {"read/a": "1\n", "write/b": "2\n", "file": "3\n", "other": "4\n"})
        yield Path(folder)


@pytest.fixture
def root(private):
    """A root file system with sh, cat and ls."""
    folder = private / "root"
    programs = ["/bin/sh", "/bin/cat", "/bin/ls"]
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs], text=True))
    for path in {*programs, *libraries}:
        (folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path[1:])
    populate(folder, {"etc/marker": "inside\n", "data/file": "data\n"})
    return folder


def test_tmp_and_shm_are_private(sandlock, in_tmp, elsewhere):
    mark = f"{in_tmp.name}-mark"
    script = f"""set -e; test ! -e {in_tmp}; test ! -e {elsewhere}
        touch /tmp/{mark} /dev/shm/{mark}; echo $TMPDIR"""
    assert sandlock.sh(script, "--isolate", "-w", "/dev/shm").ok().stdout == "/tmp\n"
    assert not Path("/tmp", mark).exists() and not Path("/dev/shm", mark).exists()


def test_grants_under_tmp_stay_visible_and_keep_their_rights(sandlock, in_tmp):
    script = "cat read/a file write/b; echo new > write/b; ls; echo x > read/a || echo x > file"
    grants = ["-r", "read", "-w", "write", "-r", "file"]
    result = sandlock.sh(script, "--isolate", *grants, cwd=in_tmp)
    assert result.stdout.split() == ["1", "3", "2", "file", "read", "write"]
    assert texts(in_tmp) == {"read/a": "1\n", "write/b": "new\n", "file": "3\n", "other": "4\n"}


def test_processes_ipc_and_hostname_are_private(sandlock):
    kinds = ["pid", "ipc", "uts", "mnt"]
    script = f"""hostname; cd /proc; echo [0-9]*; cd self/ns; readlink {" ".join(kinds)}"""
    name, pids, *spaces = sandlock.sh(script, "--isolate", "--name", "box").ok().stdout.splitlines()
    assert name == "box" != socket.gethostname()
    assert len(pids.split()) == 2
    assert len(spaces) == 4 and not {os.readlink(f"/proc/self/ns/{k}") for k in kinds} & {*spaces}


IN_PROC = {
    "version": "grep -q Linux /proc/version",
    "empty version": "cat /proc/version && ! grep -q Linux /proc/version",
    "status": "cat /proc/self/status",
    "name": "echo x > /proc/self/comm",
    "setting": "test -w /proc/sys/kernel/ns_last_pid",
}


@pytest.mark.parametrize(
    ("guards", "left"),
    [
        ("", "version, status, name, setting"),
        ("--fs-deny /proc/v*", "status, name, setting"),
        ("--fs-hide /proc/version", "empty version, status, name, setting"),
        ("--fs-protect /proc/sys", "version, status, name"),
        ("--fs-protect /proc", "version, status"),
        ("--fs-deny /proc", ""),
        ("--fs-hide /proc", ""),
        ("--fs-hide /proc --fs-except /proc/version", "version"),
        ("--fs-deny /proc/{outsider}", "version, status, name, setting"),
    ],
)
def test_guards_hold_in_the_private_proc(sandlock, guards, left):
    flags = ["--isolate", "-r", "/", "-w", "/proc", *guards.format(outsider=os.getpid()).split()]
    expected = [IN_PROC[name] for name in left.split(", ") if name]
    assert succeeding(sandlock, [*IN_PROC.values()], *flags) == expected


def test_multiprocessing_and_ptys(sandlock):
    code = """if True:
        import multiprocessing, os
        master, slave = os.openpty()
        print(os.ttyname(slave), end=' ')
        with multiprocessing.Pool(2) as pool:
            print(pool.map(abs, [-1, -2]))"""
    assert sandlock.run("--isolate", "--", PYTHON, "-c", code).ok().stdout == "/dev/pts/0 [1, 2]\n"


def test_tmux(terminal):
    window = terminal(
        SANDLOCK, "run", "-i", "--isolate", "--", tool("tmux"), "-f", "/dev/null", "new", "sh"
    )
    window.expect_screen("[0]")
    window.line("echo $((6 * 7))")
    window.expect_screen("42")
    window.line("exit")
    assert window.wait() == 0


def test_read_only_mounts_guard_metadata(sandlock, work, outside):
    populate(work, {"file": ""})
    before = (outside / "secret").stat()
    script = "chmod 600 $0; touch $0; chown $(id -u) $0"
    for path, errors in ((outside / "secret", 3), (work / "file", 0)):
        result = sandlock.run(
            "--isolate", "-r", outside, "-w", work, "--", "sh", "-c", script, path
        )
        assert result.stderr.count("Read-only file system") == errors
    assert (outside / "secret").stat().st_ctime_ns == before.st_ctime_ns
    assert (work / "file").stat().st_mode & 0o777 == 0o600


def test_exec_joins_the_view(sandlock):
    name = sandlock.start("--isolate", "--user", "7:8")
    sandlock("exec", name, "--", "sh", "-c", "echo first > /tmp/note").ok()
    seen = sandlock("exec", name, "--", "sh", "-c", "cat /tmp/note; id -u; hostname").ok()
    assert seen.stdout.split() == ["first", "7", name]


@pytest.mark.parametrize("flags", [[], ["--isolate"]])
@pytest.mark.parametrize(("uid", "gid"), [(0, 0), (1234, 5678)])
def test_user_is_an_identity_with_no_capabilities(sandlock, work, uid, gid, flags):
    script = f"""set -e; touch file; chown {uid}:{gid} file; id -u; id -g; stat -c %u:%g file
        grep -E 'Cap(Prm|Eff|Amb)' /proc/self/status | cut -f2 | uniq"""
    result = sandlock.sh(script, "-w", ".", "--user", f"{uid}:{gid}", *flags).ok()
    assert result.stdout.split() == [str(uid), str(gid), f"{uid}:{gid}", "0" * 16]
    assert (work / "file").stat().st_uid == os.geteuid()


@pytest.mark.parametrize("flags", [[], ["--isolate"]])
def test_chroot(sandlock, root, outside, flags):
    (root / "data/out").symlink_to(outside)
    before = sorted(root.rglob("*"))
    script = f"""cat /etc/marker /data/file /../etc/marker; pwd; cat /proc/self/comm
        echo null > /dev/null && echo tmp > $TMPDIR/x && cat $TMPDIR/x
        cat {outside}/secret /data/out/secret; echo x > /data/file"""
    result = sandlock.sh(script, "--chroot", root, "-r", "/data", *flags)
    assert result.stdout.split() == ["inside", "data", "inside", "/", "cat", "tmp"]
    assert sorted(root.rglob("*")) == before and (root / "data/file").read_text() == "data\n"
    sandlock.sh("echo x > file", "--chroot", root, "-w", "/data", "--cwd", "/data", *flags).ok()
    assert (root / "data/file").read_text() == "x\n"


def test_sandlock_writes_nothing_in_a_chroot(sandlock, root):
    (root / "run").mkdir()
    sandlock.sh("true", "--chroot", root, "--fs-mount", "/etc:/etc:ro").ok()
    assert list((root / "run").iterdir()) == []


def test_in_a_chroot_grants_and_programs_are_its_own(sandlock, root, outside):
    (root / "data/out").symlink_to(outside)
    sandlock.sh("true", "--chroot", root, "-r", "/data/out").refused("inside --chroot")
    assert "denied" in sandlock.sh("cat /data/file", "--chroot", root).stderr
    shutil.copy(root / "bin/cat", root / "data/only-here")
    assert (
        sandlock.run("--chroot", root, "--", "/data/only-here", "/etc/marker").stdout == "inside\n"
    )
    assert sandlock.run("--chroot", root, "--", "id").returncode == 127


def test_everything_at_once(sandlock, root, work):
    populate(work, {".env": "secret", "code": "1\n"})
    flags = ["--chroot", root, "--fs-mount", "/src/app:.", "--workdir", ".", "--fs-deny", ".env*"]
    script = "pwd; cat .env code; echo 2 > code; echo x > .env.new"
    result = sandlock.sh(script, *flags, "--isolate", "--user", "0:0").ok()
    assert result.stdout.split() == ["/src/app", "1"]
    assert changes(result) == {"M code"} and texts(work) == {".env": "secret", "code": "2\n"}


@pytest.mark.parametrize("flags", [[], ["--isolate"]])
def test_mounts(sandlock, work, outside, flags):
    populate(work, {"host/file": "host\n", "covered/file": "covered\n", "single": "single\n"})
    mounts = [
        "/sandlock-test/rw:host",
        f"/usr/sandlock-test:{outside}:ro",
        f"{work}/covered:host:ro",
        "/etc/passwd:single:ro",
    ]
    flags = [*flags, *(word for mount in mounts for word in ("--fs-mount", mount))]
    script = f"""cat /usr/sandlock-test/secret {work}/covered/file /etc/passwd
        echo new > new; chmod 600 new; echo x > /usr/sandlock-test/secret; echo x > {outside}/secret
        echo x > {work}/covered/file; mkdir /sandlock-test/other; /usr/bin/pwd"""
    result = sandlock.sh(script, *flags, "-w", "/usr/sandlock-test", "--cwd", "/sandlock-test/rw")
    assert result.stdout.split() == ["secret", "host", "single", "/sandlock-test/rw"]
    assert len(result.stderr.splitlines()) == 4, result.stderr
    assert texts(work / "host") == {"file": "host\n", "new": "new\n"}
    assert texts(outside) == {"secret": "secret\n"}
    assert not Path("/sandlock-test").exists() and not Path("/usr/sandlock-test").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--fs-mount", "relative:."], "VIRTUAL"),
        (["--fs-mount", "/x:missing"], "missing"),
        (["--fs-mount", "/:."], "--chroot"),
        (["--fs-mount", "/etc/passwd:."], "file"),
        (["--fs-mount", "/x:.", "--fs-deny", "."], "--fs-deny"),
        (["--chroot", "/etc/passwd"], "not a folder"),
    ],
)
def test_bad_requests(sandlock, flags, message):
    sandlock.sh("true", *flags).refused(message)


def test_no_mount_point_is_made_in_a_writable_folder(sandlock, work, outside):
    sandlock.sh("true", "-w", ".", "--fs-mount", f"{work}/new:{outside}").refused("create")
    assert list(work.iterdir()) == []


def test_no_mount_reaches_the_host(work):
    populate(work, {".env": "secret"})
    script = f"""mount --make-rshared /; before=$(cat /proc/self/mountinfo)
        {SANDLOCK} run --workdir . --fs-deny .env --isolate -- true &&
        test "$before" = "$(cat /proc/self/mountinfo)" """
    subprocess.run(["unshare", "-Urm", "sh", "-c", script], check=True)


@pytest.mark.parametrize(
    "flags",
    [
        ["--isolate"],
        ["--user", "0:0"],
        ["--chroot", "/"],
        ["--fs-mount", "/x:."],
    ],
    ids=" ".join,
)
def test_a_host_without_namespaces_refuses_by_name(sandlock, work, flags):
    populate(work, {"file": ""})
    result = sandlock.in_container().sh("touch ran", "-w", ".", *flags)
    result.refused(flags[0], "namespaces", "seccomp")
    assert not (work / "ran").exists()


def test_check_says_so_beforehand(sandlock):
    assert "seccomp=unconfined" in sandlock.in_container()("check").stdout
    assert "seccomp=unconfined" not in sandlock("check").ok().stdout


def test_an_allowed_socket_under_tmp_stays_visible(sandlock, in_tmp):
    path = in_tmp / "agent"
    code = f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        sandlock.run("--isolate", "--unix-allow", path, "--", PYTHON, "-c", code).ok()
        assert sandlock.run("--isolate", "-r", in_tmp, "--", PYTHON, "-c", code).returncode == 1


@pytest.mark.parametrize("abi", [4, None])
@pytest.mark.parametrize("flags", [["--workdir", "."], ["--fs-mount", "/src:.", "--cwd", "/src"]])
def test_its_own_sockets_work_in_a_view(sandlock, work, flags, abi):
    code = """if True:
        import os, socket
        server = socket.socket(socket.AF_UNIX); server.bind('socket'); server.listen()
        socket.socket(socket.AF_UNIX).connect(os.path.abspath('socket'))"""
    sandlock.at_abi(abi).run(*flags, "--", PYTHON, "-c", code).ok()
    assert (work / "socket").is_socket()


def test_a_bind_in_a_workdir_does_not_reach_the_real_folder(sandlock, work):
    code = "import socket; socket.socket(socket.AF_UNIX).bind('socket')"
    sandlock.run("--workdir", ".", "--dry-run", "--", PYTHON, "-c", code).ok()
    assert list(work.iterdir()) == []


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_nothing_outlives_an_isolated_sandbox(sandlock, number, status):
    run = paused(sandlock, "setsid sleep 600 & true", "--isolate", "--name", "box")
    pids = [pid for group in sandlock.inspect("box")["process_groups"] for pid in group["pids"]]
    assert len(pids) >= 2
    run.send_signal(number)
    assert run.wait() == status
    wait_gone(*pids)
    assert sandlock.listed() == {}


def test_the_hosts_null_device_is_not_passed_in(sandlock):
    flags = "import os; print(os.fstatvfs(0).f_flag & os.ST_RDONLY)"
    assert sandlock.run("--isolate", "--", PYTHON, "-c", flags).ok().stdout == "1\n"


def test_a_file_that_exec_passes_as_input_keeps_its_mode(sandlock, outside):
    file = outside / "input"
    file.write_text("text")
    file.chmod(0o600)
    name = sandlock.start("--isolate")
    with file.open() as stream:
        result = sandlock("exec", name, "-e", "chmod 777 /dev/stdin; cat", stdin=stream)
    assert result.stdout == "text" and file.stat().st_mode & 0o777 == 0o600


def test_a_file_that_exec_passes_as_input_is_read_on_by_the_next_command(sandlock, outside):
    file = outside / "input"
    file.write_text("a\nb\n" + "c" * 200_000)
    name = sandlock.start("--isolate")
    with file.open() as stream:
        scripts = ["read x; echo $x", "true", "read x; echo $x", "wc -c", "wc -c"]
        said = [sandlock("exec", name, "-e", one, stdin=stream).ok().stdout for one in scripts]
    assert said == ["a\n", "", "b\n", "200000\n", "0\n"]
