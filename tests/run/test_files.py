"""Grants, and what the defaults open."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from support import guest, has_user_namespaces, require
from support.calls import AT_FDCWD, DENIED, assert_all, bare, call, confined, opened


def reads(folder):
    return {"read": opened(folder / "secret"), "list": opened(folder, os.O_DIRECTORY)}


def writes(folder):
    for name in ("old", "doomed"):
        (folder / name).touch()
    (folder / "empty").mkdir()
    return {
        "write": opened(folder / "secret", os.O_WRONLY),
        "create": opened(folder / "new", os.O_WRONLY | os.O_CREAT),
        "mkdir": call("mkdirat", AT_FDCWD, folder / "sub", 0o755),
        "symlink": call("symlinkat", "x", AT_FDCWD, folder / "link"),
        "fifo": call("mknodat", AT_FDCWD, folder / "fifo", stat.S_IFIFO | 0o644, 0),
        "rename": call("renameat2", AT_FDCWD, folder / "old", AT_FDCWD, folder / "renamed", 0),
        "unlink": call("unlinkat", AT_FDCWD, folder / "doomed", 0),
        "rmdir": call("unlinkat", AT_FDCWD, folder / "empty", 0x200),
    }


def test_a_grant_opens_what_it_says_and_no_more(everywhere, outside):
    reading, writing = reads(outside), writes(outside)
    assert_all(confined(everywhere, reading | writing), DENIED)
    assert_all(confined(everywhere, reading, "-r", outside), "ok")
    assert_all(confined(everywhere, writing, "--fs-read", outside), DENIED)
    assert_all(confined(everywhere, reading | writing, "--fs-write", outside), "ok")


def test_a_file_grant_covers_that_file_alone(sandlock, outside):
    (outside / "other").write_text("other\n")
    script = f"cd {outside}; cat secret; echo new > secret; cat secret; cat other; ls"
    assert sandlock.sh(script, "-r", outside / "secret").stdout == "secret\nsecret\n"
    assert sandlock.sh(script, "-w", outside / "secret").stdout == "secret\nnew\n"


def test_a_read_grant_permits_executing(sandlock, outside):
    program = shutil.copy("/bin/echo", outside / "echo")
    assert sandlock.sh(f"{program} hi").returncode == 126
    assert sandlock.sh(f"{program} hi", "-r", outside).stdout == "hi\n"


def test_links_do_not_lead_out_of_a_grant(sandlock, work, outside):
    (work / "link").symlink_to(outside)
    script = "cat link/secret ../outside/secret; ln link/secret hard && cat hard"
    assert sandlock.sh(script, "-w", ".").stdout == ""
    assert sandlock.sh(script, "-w", ".", "-w", "link").stdout == "secret\n" * 3


@pytest.mark.parametrize("flag", ["-r", "-w"])
def test_a_missing_grant_is_an_error(sandlock, work, flag):
    sandlock.sh("touch ran", "-w", work, flag, "no-such-folder").refused("no-such-folder")
    assert not (work / "ran").exists()


def test_an_architectures_optional_folders_may_be_missing(sandlock):
    for flags in ([], ["--adjustable"]):
        sandlock.run("-r", "/lib64", "-r", "/libx32", *flags, "--", "true").ok()


def test_odd_names_can_be_granted(sandlock, work):
    for name in (b"a,b", b"two words", b"[x]", b"\xff\n"):
        os.mkdir(name)
        sandlock.run("-w", name, "--", "touch", name + b"/made").ok()
        assert os.listdir(name) == [b"made"]


def test_defaults_let_ordinary_programs_run(sandlock):
    readable = ["/etc/passwd", "/proc/self/status", "/proc/cpuinfo", "/dev/urandom", "/dev/zero"]
    probes = {path: opened(path) for path in [*readable, "/sys/devices/system/cpu/online", "/usr"]}
    assert_all(confined(sandlock, probes | {"null": opened("/dev/null", os.O_WRONLY)}), "ok")


def test_defaults_leave_out_home_the_current_folder_and_shared_places(sandlock, home, work):
    master, slave = os.openpty()
    places = [home, work, "/tmp", "/var/tmp", "/dev/shm", "/dev", "/run", os.ttyname(slave)]
    probes = {str(place): opened(place, os.O_RDONLY | os.O_NOCTTY) for place in places}
    assert_all(bare(probes), "ok")
    assert_all(confined(sandlock, probes), DENIED)
    os.close(master)
    os.close(slave)


def test_what_only_root_may_read_stays_closed(sandlock):
    require(has_user_namespaces(), "user namespaces")
    as_root = sandlock.with_own_etc()
    assert_all(confined(as_root, {"open": opened("/etc/app/open")}), "ok")
    probes = {path: opened(path) for path in ("/etc/key", "/etc/app/key", "/etc/shut/inner")}
    assert_all(confined(as_root, probes), DENIED)
    assert_all(confined(as_root, probes, "-r", "/etc"), "ok")


def test_the_program_may_read_its_own_file_but_not_its_neighbours(sandlock, outside):
    script = outside / "tool"
    script.write_text(f"#!/bin/sh\necho ran; cat {outside}/secret\n")
    script.chmod(0o755)
    assert sandlock.run("--", script).stdout == "ran\n"
    assert sandlock.run("--", "tool", env={"PATH": f"{outside}:/usr/bin:/bin"}).stdout == "ran\n"


def test_streams_can_be_reopened(sandlock, outside):
    script = "cat /dev/stdin > /dev/stdout; echo err > /dev/stderr"
    piped = sandlock.sh(script, input="in\n")
    assert (piped.stdout, piped.stderr) == ("in\n", "err\n")
    with open(outside / "secret") as source, open(outside / "out", "w") as sink:
        sandlock.sh(script, stdin=source, stdout=sink).ok()
    assert (outside / "out").read_text() == "secret\n"


def test_a_stream_is_reopened_only_in_its_own_direction(sandlock, outside):
    with open(outside / "secret") as source:
        assert sandlock.sh("echo x > /dev/stdin", stdin=source).returncode != 0
    with open(outside / "secret", "a") as sink:
        assert "secret\n" not in sandlock.sh("cat /dev/fd/3 3>&1 >&2", stdout=sink).stderr
    assert (outside / "secret").read_text() == "secret\n"


def test_a_folder_as_stdin_is_no_grant(sandlock, outside):
    folder = os.open(outside, os.O_RDONLY)
    result = sandlock.sh("echo ran; cat /dev/stdin/secret", stdin=folder)
    os.close(folder)
    assert result.stdout == "ran\n"


def test_tmpdir_is_private_and_removed_whatever_it_holds(sandlock, outside):
    script = f"""cd "$TMPDIR" && pwd && stat -c %a . && ln -s {outside} link &&
        mkdir -p $(printf 'd/%.0s' $(seq 1500)) locked/in && chmod 0 locked/in locked ."""
    folder, mode = sandlock.sh(script).ok().stdout.split()
    assert mode == "700"
    assert folder != os.environ["TMPDIR"] and not Path(folder).exists()
    assert (outside / "secret").exists()


def test_one_sandbox_cannot_read_anothers_tmpdir(sandlock):
    name = sandlock.start()
    path = sandlock("exec", name, "--", "mktemp").ok().stdout.strip()
    sandlock("exec", name, "--", "cat", path).ok()
    assert "denied" in sandlock.run("--", "cat", path).stderr


def test_no_defaults_drops_them(sandlock):
    probes = {path: opened(path) for path in ("/etc/passwd", "/proc/cpuinfo", "/bin/sh")}
    assert_all(confined(sandlock, probes, "--no-defaults", "-r", guest("calls")), DENIED)
    assert sandlock.run("--no-defaults", "--", "/bin/true").returncode in (126, 127)
    sandlock.run("--no-defaults", "-r", "/usr", "--", "/bin/true").ok()
