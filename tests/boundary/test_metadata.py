"""Modes, owners, times, attributes and sizes change only inside the writable grants."""

import contextlib
import fcntl
import os
import shutil
import struct
import subprocess

import pytest

from support import PYTHON, has_user_namespaces, landlock_abi, read_line, require, tool
from support.calls import (
    AT_FDCWD,
    DENIED,
    FIRST,
    REFUSED,
    X86,
    assert_all,
    bare,
    call,
    command,
    confined,
    opened,
    race,
    verdicts,
)

AT_EMPTY_PATH, AT_SYMLINK_NOFOLLOW = 0x1000, 0x100
FCHMODAT2, SETXATTRAT, REMOVEXATTRAT, FILE_SETATTR = 452, 463, 466, 469
FS_IOC_SETFLAGS, FS_IOC_FSSETXATTR = 0x40086602, 0x401C5820
IDS = (os.getuid(), os.getgid())
TIMES = [1000, 0, 2000, 0]
ATTRIBUTE = ("user.new", b"v", 1, 0)


def by_path(path, tag):
    """`tag` picks the attributes to remove, since each can be removed only once."""
    probes = {
        "fchmodat": call("fchmodat", AT_FDCWD, path, 0o600),
        "fchownat": call("fchownat", AT_FDCWD, path, *IDS, 0),
        "utimensat": call("utimensat", AT_FDCWD, path, TIMES, 0),
        "utimensat now": call("utimensat", AT_FDCWD, path, 0, 0),
        "setxattr": call("setxattr", path, *ATTRIBUTE),
        "removexattr": call("removexattr", path, f"user.{tag}"),
        "truncate": call("truncate", path, 1),
        "O_TRUNC": opened(path, os.O_RDONLY | os.O_TRUNC),
    }
    if X86:
        probes["chmod"] = call("chmod", path, 0o600)
        probes["chown"] = call("chown", path, *IDS)
        probes["utime"] = call("utime", path, [1000, 2000])
        probes["utimes"] = call("utimes", path, TIMES)
        probes["futimesat"] = call("futimesat", AT_FDCWD, path, TIMES)
    return probes


def by_descriptor(fd):
    return {
        "fchmod": call("fchmod", fd, 0o600),
        "fchown": call("fchown", fd, *IDS),
        "fchownat": call("fchownat", fd, "", *IDS, AT_EMPTY_PATH),
        "futimens": call("utimensat", fd, 0, TIMES, 0),
        "fsetxattr": call("fsetxattr", fd, *ATTRIBUTE),
        "fremovexattr": call("fremovexattr", fd, "user.fd"),
    }


def changes(file, link):
    """Every long-standing way to change `file`, which `link` points to."""
    # Descriptor 50 is an O_PATH handle, which needs no grant.
    handle = call("dup3", opened(file, os.O_PATH), 50, 0)
    ways = {"path": file, "link": link, "proc": "/proc/self/fd/50", "dev": "/dev/fd/50"}
    ways["root"] = f"/proc/self/root{file}"
    for tag in (*ways, "fd", "l"):
        os.setxattr(file, f"user.{tag}", b"v")
    probes = {
        f"{name} by {way}": (handle, probe)
        for way, path in ways.items()
        for name, probe in by_path(path, way).items()
    }
    probes |= {f"{name} by fd": probe for name, probe in by_descriptor(opened(file)).items()}
    return probes | {
        "chmod in a folder": call("fchmodat", opened(file.parent, os.O_PATH), file.name, 0o600),
        "chmod after chdir": (call("chdir", file.parent), by_path(file.name, "")["fchmodat"]),
        "chmod of the folder": call("fchmodat", AT_FDCWD, file.parent, 0o750),
        "fchmod in mode 3": call("fchmod", opened(file, 3), 0o600),
        "chown by handle": call("fchownat", opened(file, os.O_PATH), "", *IDS, AT_EMPTY_PATH),
        "lchown": call("fchownat", AT_FDCWD, file, *IDS, AT_SYMLINK_NOFOLLOW),
        "lsetxattr": call("lsetxattr", file, *ATTRIBUTE),
        "lremovexattr": call("lremovexattr", file, "user.l"),
    }


def optional_changes(file):
    """Those that a kernel or a file system may lack."""
    os.setxattr(file, "user.at", b"v")
    with open(file) as stream:
        flags = bytearray(8)
        with contextlib.suppress(OSError):
            fcntl.ioctl(stream, 0x80086601, flags)
    no_dump = struct.unpack("q", flags)[0] | 0x40
    return {
        "fchmodat2": call(FCHMODAT2, AT_FDCWD, file, 0o600, 0),
        "fchmodat2 by handle": call(FCHMODAT2, opened(file, os.O_PATH), "", 0o600, AT_EMPTY_PATH),
        "setxattrat": call(SETXATTRAT, AT_FDCWD, file, 0, "user.new", [b"v", 1], 16),
        "removexattrat": call(REMOVEXATTRAT, AT_FDCWD, file, 0, "user.at"),
        "file_setattr": call(FILE_SETATTR, AT_FDCWD, file, [0x80, 0, 0], 24, 0),
        "openat2 O_TRUNC": call("openat2", AT_FDCWD, file, [os.O_TRUNC, 0, 0], 24),
        "SETFLAGS": call("ioctl", opened(file), FS_IOC_SETFLAGS, [no_dump]),
        "SETFLAGS, high bits": call("ioctl", opened(file), FS_IOC_SETFLAGS | 1 << 32, [no_dump]),
        "SETFLAGS in mode 3": call("ioctl", opened(file, 3), FS_IOC_SETFLAGS, [no_dump]),
        "FSSETXATTR": call("ioctl", opened(file), FS_IOC_FSSETXATTR, [0x80, 0, 0, 0]),
    }


def state(file):
    info = file.stat()
    attributes = sorted(os.listxattr(file))
    return info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns, attributes


@pytest.fixture
def file(outside, work):
    (work / "link").symlink_to(outside / "secret")
    return outside / "secret"


@pytest.mark.parametrize("readable", [False, True], ids=["hidden", "readable"])
def test_nothing_outside_can_change(everywhere, file, work, readable):
    usual, optional = changes(file, work / "link"), optional_changes(file)
    before = state(file), state(file.parent)
    flags = ["-w", work, *(["-r", file.parent] if readable else [])]
    assert_all(confined(everywhere, usual, *flags), DENIED)
    assert_all(confined(everywhere, optional, *flags), REFUSED | {"ENOTTY"})
    assert (state(file), state(file.parent)) == before


def test_everything_inside_can_change(everywhere, file, work, abi):
    def usable(probes):
        """Until Landlock can judge them, the opens that POSIX leaves undefined are refused."""
        since = {"O_TRUNC": 3, "mode 3": 5}
        odd = [word for word in since if min(abi or 99, landlock_abi()) < since[word]]
        return {name: probe for name, probe in probes.items() if not any(w in name for w in odd)}

    flags = ["-w", file.parent, "-r", work]
    assert_all(confined(everywhere, usable(changes(file, work / "link")), *flags), "ok")
    # Callers of the newest calls fall back to older ones on ENOSYS, as the broker itself may.
    expected = {k: v.replace("ENOSYS", "ok") for k, v in bare(optional_changes(file)).items()}
    results = confined(everywhere, usable(optional_changes(file)), *flags)
    assert all(result in (expected[name], "ENOSYS") for name, result in results.items()), results


def test_changes_have_the_effect_that_they_have_bare(everywhere, work):
    code = """
import os
open("f", "w").write("text"); os.symlink("/etc/passwd", "l"); os.mkfifo("p")
os.chmod("f", 0o4751); os.chmod("p", 0o600); os.setxattr("f", "user.big", b"v" * 2000)
os.utime("f", ns=(1, 1_000_000_007)); os.utime("l", (5, 6), follow_symlinks=False)
os.lchown("l", -1, os.getgid()); os.truncate("f", 2); os.utime("f", ns=(1, 1_000_000_007))
for unnamed in os.memfd_create("m"), os.open(".", os.O_TMPFILE | os.O_RDWR), os.pipe()[0]:
    os.fchmod(unnamed, 0o640); print(oct(os.fstat(unnamed).st_mode))
gone = os.open("gone", os.O_CREAT | os.O_RDWR); os.unlink("gone"); os.fchmod(gone, 0o600)
for name in "flp":
    info = os.lstat(name); print(oct(info.st_mode), info.st_size, name == "p" or info.st_mtime_ns)
print(len(os.getxattr("f", "user.big")))
os.symlink("loop", "loop")
for wrong in "missing", "f/x", "f/", "loop", "", "n" * 300, 999:
    try: os.chmod(wrong, 0o600)
    except OSError as error: print(error.errno)
"""
    (work / "bare").mkdir()
    unprivileged = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    expected = subprocess.check_output([*unprivileged, PYTHON, "-c", code], cwd="bare", text=True)
    assert everywhere.run("-w", ".", "--", PYTHON, "-c", code).ok().stdout == expected


def test_the_broker_lends_no_privilege(everywhere, work):
    (work / "mine").touch()
    (work / "locked").mkdir()
    (work / "locked/file").touch()
    (work / "locked").chmod(0)
    probes = {
        "give away": call("fchownat", AT_FDCWD, "mine", 54322, 54322, 0),
        "trusted attribute": call("setxattr", "mine", "trusted.x", b"v", 1, 0),
        "immutable": call("ioctl", opened("mine"), FS_IOC_SETFLAGS, [0x80010]),
        "through a locked folder": call("fchmodat", AT_FDCWD, "locked/file", 0o600),
    }
    results = confined(everywhere, probes, "-w", ".")
    if results["immutable"] == "ok":
        subprocess.run(["chattr", "-i", "mine"], check=True)
    assert_all(results, REFUSED | {"ENOTTY"})


def test_a_grant_ends_at_its_edge(everywhere, work, file):
    for name in ("in", "inner"):
        (work / name).mkdir()
    paths = ["inner", "in/..", "in/../inner", "/dev/null", file.parent]
    probes = {str(path): call("fchownat", AT_FDCWD, path, -1, -1, 0) for path in paths}
    assert_all(bare(probes), "ok")
    assert_all(confined(everywhere, probes, "-w", "in", "-w", file), DENIED)


def test_an_inherited_stream_cannot_be_changed(everywhere, file):
    with open(file) as stream:
        probes = by_descriptor(0) | {"by name": call("fchmodat", AT_FDCWD, "/dev/stdin", 0o600)}
        assert_all(confined(everywhere, probes, stdin=stream), DENIED)


def test_a_caller_that_hides_from_the_broker_gains_nothing(everywhere, file):
    undumpable = call("prctl", 4, 0)
    before = state(file)
    probes = {name: (undumpable, probe) for name, probe in by_path(file, "").items()}
    assert "ok" not in confined(everywhere, probes, "-r", file).values()
    assert state(file) == before


def test_a_workload_cannot_answer_its_own_calls(everywhere):
    allow_all = struct.pack("HBBI", 6, 0, 0, 0x7FFF0000)
    probes = {"plain": call("seccomp", 1, 0, [1, allow_all])}
    assert_all(confined(everywhere, probes), "ok")
    probes = {"listener": (call("seccomp", 1, 8, [1, allow_all]), call("close", FIRST))}
    assert_all(confined(everywhere, probes), REFUSED | {"EBUSY"})


@pytest.mark.parametrize("mode", ["chmod-path", "chmod-link", "chmod-fd"])
def test_swapping_the_target_gains_nothing(anywhere, outside, work, mode):
    (work / "mine").touch()
    before = state(outside / "secret")
    race(anywhere, mode, work / "mine", outside / "secret", "-w", work, "-r", outside)
    assert state(outside / "secret") == before


def test_tar_cp_and_venv_keep_metadata(everywhere, work):
    script = f"""mkdir -p a/d b && echo x > a/d/f && ln -s d/f a/l && chmod 751 a/d/f a/d &&
        touch -hd 2001-02-03 a/d/f a/l a/d && tar cf a.tar a && tar xpf a.tar -C b && cp -a a c &&
        {PYTHON} -m venv --without-pip env && env/bin/python -c pass"""
    assert everywhere.sh(script, "-w", ".").ok().stderr == ""
    for name in ("d", "d/f", "l"):
        found = [(work / top / name).lstat() for top in ("a", "b/a", "c")]
        assert len({(info.st_mode, info.st_mtime) for info in found}) == 1


def waiting_run(sandlock, probes, *flags):
    """The probes, which start when the run's input is closed."""
    script = 'echo ready; read _; exec "$@"'
    argv = ["sh", "-c", script, "sh", *command(probes)]
    process = sandlock.popen("run", *flags, "-r", argv[4], "--", *argv, stdin=subprocess.PIPE)
    assert read_line(process.stdout) == "ready"
    return lambda: verdicts(probes, process.communicate()[0].decode())


def changes_to(path):
    probes = by_path(path, "none")
    del probes["removexattr"]
    return probes


@pytest.mark.parametrize("moved", ["granted", "."])
def test_a_grant_stays_with_its_inode(everywhere, work, moved):
    """Its folder, or the folder above, is swapped with another from outside."""
    for name in ("a/granted/file", "b/granted/file"):
        (work / name).parent.mkdir(parents=True)
        (work / name).write_text("text")
    impostor, original = work / "a/granted/file", work / "b/granted/file"
    probes = {f"impostor {name}": probe for name, probe in changes_to(impostor).items()}
    probes |= {f"original {name}": probe for name, probe in changes_to(original).items()}
    del probes["original O_TRUNC"]  # which old kernels refuse anywhere
    finish = waiting_run(everywhere, probes, "-w", "a/granted")
    for source, target in [(f"a/{moved}", "aside"), (f"b/{moved}", f"a/{moved}")]:
        (work / source).rename(work / target)
    (work / "aside").rename(work / "b" / moved)
    before = impostor.stat()
    results = finish()
    assert_all({name: got for name, got in results.items() if "impostor" in name}, DENIED)
    assert_all({name: got for name, got in results.items() if "original" in name}, "ok")
    assert impostor.stat() == before


def test_a_granted_file_that_is_replaced_is_no_longer_granted(sandlock, work):
    for name in ("file", "other"):
        (work / name).write_text("text")
    probes = {name: call("fchmodat", AT_FDCWD, name, 0o600) for name in ("file", "aside")}
    finish = waiting_run(sandlock, probes, "-w", "file")
    (work / "file").rename(work / "aside")
    (work / "other").rename(work / "file")
    assert finish() == {"file": "EPERM", "aside": "ok"}


def test_an_open_file_can_be_changed_wherever_it_goes_in_a_grant(anywhere):
    code = """
import os, threading
os.mkdir("closed")
unreachable = [os.open(name, os.O_CREAT) for name in ("deleted", "closed/file")]
unreachable.append(os.open(".", os.O_TMPFILE | os.O_RDWR))
os.unlink("deleted"); os.chmod("closed", 0)
for fd in unreachable: os.fchmod(fd, 0o600)
os.chmod("closed", 0o700)
moving = os.open("0", os.O_CREAT)
mover = threading.Thread(target=lambda: [os.rename(f"{n}", f"{n + 1}") for n in range(500)])
mover.start()
while mover.is_alive(): os.fchmod(moving, 0o600)
"""
    anywhere.run("-w", ".", "--", PYTHON, "-Sc", code).ok()


def test_a_program_that_cannot_be_read_is_refused_unless_no_broker_is_needed(sandlock, work):
    """The kernel hides its memory, and so its arguments, from the broker."""
    require(has_user_namespaces(), "user namespaces")
    program = shutil.copy(tool("chmod"), work)
    (work / "file").touch()
    os.chmod(program, 0o111)
    assert sandlock.run("-w", ".", "--", program, "600", "file").returncode == 1
    sandlock.run("-w", ".", "--isolate", "--", program, "600", "file").ok()


def test_a_grant_below_anothers_closed_folder_can_be_changed(sandlock, work):
    (work / "closed/project").mkdir(parents=True)
    if os.geteuid() == 0:  # nobody else could grant it if it were closed
        os.chown(work / "closed", 54322, 54322)
        (work / "closed").chmod(0o700)
    sandlock.sh("touch file && chmod 751 file", "-w", ".", cwd=work / "closed/project").ok()
    assert (work / "closed/project/file").stat().st_mode & 0o777 == 0o751


def test_a_stream_is_not_taken_for_its_namesake_in_the_view(sandlock, work, outside):
    require(has_user_namespaces(), "user namespaces")
    (work / "scratch").mkdir()
    code = f"""
import os
os.chmod({str(work / "scratch")!r}, 0o700); os.chmod({str(outside)!r}, 0)
try: os.fchmod(0, 0o666)
finally: os.chmod({str(outside)!r}, 0o700)
"""
    flags = ["--fs-mount", f"{outside}:{work}/scratch", "-w", work]
    with open(outside / "secret") as stream:
        result = sandlock.run(*flags, "--", PYTHON, "-Sc", code, stdin=stream)
    assert "Operation not permitted" in result.stderr
    assert (outside / "secret").stat().st_mode & 0o777 == 0o644
