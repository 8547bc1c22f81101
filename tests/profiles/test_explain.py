"""Denials: what is recorded, what is printed, and that the offered flags work."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from profiles.helpers import put
from support import PYTHON, SANDLOCK, has_user_namespaces, require


def denied(result):
    return {(d["operation"], d["target"]): d["allow"] for d in result.status["denials"]}


def pasted(result):
    """The last line of stderr, as bash reads it."""
    line = result.raw_stderr.splitlines()[-1]
    words = subprocess.check_output([b"/bin/bash", b"-c", b"printf '%s\\0' " + line])
    return words.split(b"\0")[:-1]


@pytest.mark.parametrize(
    ("script", "operation", "target", "flag", "grant"),
    [
        ("cat secret", "read", "secret", "-r", "secret"),
        ("cat link", "read", "secret", "-r", "secret"),
        ("ls .", "list", "", "-r", ""),
        ("./tool", "execute", "tool", "-r", "tool"),
        ("echo x >> secret", "write", "secret", "-w", "secret"),
        ("echo x > new", "create", "new", "-w", ""),
        ("echo x > dangling", "create", "sub/new", "-w", "sub"),
        ("mkdir sub/new/", "create", "sub/new", "-w", "sub"),
        ("mkfifo new", "create", "new", "-w", ""),
        ("ln -s secret new", "create", "new", "-w", ""),
        ("ln secret new", "link", "secret", "-w", ""),
        ("unlink secret", "remove", "secret", "-w", ""),
        ("rmdir sub", "remove", "sub", "-w", ""),
        (f'{PYTHON} -Ic \'import os; os.rename("secret", "tool")\'', "rename", "tool", "-w", ""),
        (
            f"{PYTHON} -Ic 'import os; os.truncate(\"secret\", 0)'",
            "write",
            "secret",
            "-w",
            "secret",
        ),
    ],
)
def test_each_denial_names_the_flag_that_permits_it(
    sandlock, outside, script, operation, target, flag, grant, guards_by
):
    if guards_by == "broker":
        sandlock = sandlock.with_flags("--fs-broker")
        operation = "truncate" if "truncate" in script else operation
    shutil.copy("/bin/true", outside / "tool")
    (outside / "sub").mkdir()
    (outside / "link").symlink_to("secret")
    (outside / "dangling").symlink_to("sub/new")
    result = sandlock.sh(script, "--explain", "--cwd", outside)
    assert result.returncode != 0
    assert denied(result)[operation, str(outside / target)] == [flag, str(outside / grant)]
    assert denied(sandlock.sh(script, "--explain", "--cwd", outside, *pasted(result)).ok()) == {}


def test_repeats_are_counted_and_the_list_is_bounded(sandlock, outside):
    result = sandlock.run("--explain", "--", "cat", *[outside / "secret"] * 3)
    assert result.status["denials"] == [
        {
            "operation": "read",
            "target": f"{outside}/secret",
            "program": os.path.realpath(shutil.which("cat")),
            "count": 3,
            "allow": ["-r", f"{outside}/secret"],
        }
    ]
    files = [put(outside / f"many/{number}") for number in range(600)]
    result = sandlock.run("--explain", "--", "sh", "-c", 'cat "$@" 2>&1', "sh", *files)
    assert len(result.status["denials"]) <= 256
    assert sum(denial["count"] for denial in result.status["denials"]) == 600
    assert len(result.stderr.splitlines()) < 20
    assert pasted(result) == [b"-r", os.fsencode(outside / "many")]


def test_ordinary_errors_and_granted_work_are_no_denials(sandlock, outside, work):
    put(outside / "shut", mode=0)
    put(work / "shut", mode=0)
    (outside / "fixed").mkdir(0o555)
    script = f"""cd {outside}
        cat absent shut secret/x {work}/shut; mkdir fixed fixed/x absent/x; unlink absent; ./secret
        test -r secret; stat secret; cat /etc/passwd >/dev/null; mktemp >/dev/stdout
        cd {work}; mkdir d; date >d/f; mv d/f g; rm -r d g"""
    result = sandlock.sh(script, "--explain", "-w", work).ok()
    assert denied(result) == {}
    assert result.stderr.endswith("nothing was denied\n")


def test_a_commands_own_program_and_streams_are_no_denials(sandlock, outside):
    script = put(outside / "script", "#!/bin/sh\necho out >/dev/stdout\n", 0o755)
    with open(outside / "log", "w") as log:
        assert denied(sandlock.run("--explain", "--", script, stdout=log).ok()) == {}
    assert (outside / "log").read_text() == "out\n"
    result = sandlock.run("--explain", "--", put(script, "#!/bin/sh\necho >>$0\n", 0o755))
    assert denied(result) == {("write", str(script)): ["-w", str(script)]}


def test_what_only_root_may_read(sandlock):
    require(has_user_namespaces(), "user namespaces")
    result = sandlock.with_own_etc().run("--explain", "--", "cat", "/etc/key")
    assert result.returncode == 1
    assert denied(result) == {("read", "/etc/key"): ["-r", "/etc/key"]}


def test_a_hidden_file_gets_no_flag(sandlock, outside):
    secret = outside / "secret"
    result = sandlock.run("--explain", "-r", outside, "--fs-deny", secret, "--", "cat", secret)
    assert denied(result) == {("read", str(secret)): []}


def test_in_a_private_view(sandlock, outside, work):
    require(has_user_namespaces(), "user namespaces")
    put(work / "kept")
    put(work / "hidden")
    flags = ["--explain", "--isolate", "-w", work, "--fs-protect", "kept", "-r", outside]
    script = f"date >new; date >/tmp/x; date >/dev/shm/x; date >kept; date >{outside}/secret"
    assert denied(sandlock.sh(f"cat hidden; {script}", *flags, "--fs-deny", "hidden")) == {
        ("read", f"{work}/hidden"): [],
        ("write", f"{work}/kept"): [],
        ("write", f"{outside}/secret"): ["-w", f"{outside}/secret"],
    }


def test_a_new_terminal_is_offered_isolate(sandlock):
    result = sandlock.run("--explain", "--", PYTHON, "-Ic", "import os; os.openpty()")
    assert pasted(result) == [b"--isolate"]


def test_the_broker_records_without_explain(sandlock, outside):
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"{outside}/server")
        unix.listen()
        code = f"""if 1:
            import os, socket
            os.system("cat {outside}/secret")
            failed = os.system("chmod 600 {outside}/secret")
            failed |= socket.socket().connect_ex({tcp.getsockname()})
            failed |= socket.socket(socket.AF_UNIX).connect_ex("{outside}/server")
            exit(bool(failed))"""
        command = ["--", PYTHON, "-Ic", code]
        result = sandlock.run(*command)
        flags = sorted(allow[0] for allow in denied(result).values())
        assert flags == ["--net-allow", "--unix-allow", "-w"] and "sandlock:" not in result.stderr
        result = sandlock.run("--explain", *command)
        assert "sensitive: --unix-allow" in result.stderr
        sandlock.run(*pasted(result), *command).ok()


def test_sensitive_flags_are_marked(sandlock, home, outside):
    script = f"cat {put(home / '.ssh/key')} {outside}/secret; echo >>{put(home / '.bashrc')}"
    marked = [
        line for line in sandlock.sh(script, "--explain").stderr.split("\n") if "sens" in line
    ]
    assert marked == [
        f"sandlock: sensitive: -r {home}/.ssh/key opens keys or credentials",
        f"sandlock: sensitive: -w {home}/.bashrc opens shell start-up files",
    ]
    assert "whole home folder" in sandlock.sh("touch ~/new", "--explain").stderr


def test_the_summary_offers_better_than_the_plain_flags(sandlock, home, outside):
    sandlock = sandlock.under(PYENV_ROOT=None)
    script = f"cat {put(home / '.pyenv/version')}; mkdir ~/.tool"
    told = sandlock.sh(script, "--explain").stderr
    assert "try -p python" in told and f"yourself and add -w {home}/.tool\n" in told
    (home / ".tool").mkdir()
    flags = ["--explain", "-p", "python", "-w", home / ".tool"]
    sandlock.sh("cat ~/.pyenv/version && touch ~/.tool/x", *flags).ok()
    assert "try -p" not in sandlock.sh("touch ~/.pyenv/x", *flags).stderr

    flags = ["--explain", "-r", outside, "--fs-deny", outside / "secret"]
    told = sandlock.run(*flags, "--", "cat", outside / "secret").stderr
    assert f"win over any grant: --fs-deny {outside}/secret\n" in told

    code = "import socket; socket.create_server(('', 0))"
    told = sandlock.run("--explain", "--", PYTHON, "-Ic", code).stderr
    assert "--net-local" in told and "--net-allow-bind" not in told


def test_hostile_names_are_escaped_and_paste_safely(sandlock, outside, work):
    name = os.fsencode(outside) + b"/$(touch pwned) ' \n\x1b[2J\xff"
    Path(os.fsdecode(name)).write_text("odd")
    command = ["--", "sh", "-c", 'cat "$1" 2>/dev/null', "sh", name]
    result = sandlock.run("--explain", *command)
    assert b"\x1b" not in result.raw_stderr
    assert pasted(result) == [b"-r", name] and not os.listdir(work)


def test_a_busy_shell_runs_under_explain(sandlock):
    script = "for i in $(seq 100); do true | cat /dev/null | true >/dev/null; done"
    assert denied(sandlock.in_container().sh(f"set -e; {script}", "--explain").ok()) == {}


def test_inspect_lists_denials(sandlock, outside):
    name = sandlock.start("--explain")
    sandlock("exec", name, "--", "cat", outside / "secret")
    assert [d["target"] for d in sandlock.inspect(name)["denials"]] == [f"{outside}/secret"]


def test_a_failed_run_on_a_terminal_gets_one_line_of_hint(terminal, outside):
    def hints(script, *flags):
        screen = terminal(SANDLOCK, "run", *flags, "-e", script)
        screen.wait()
        return [line for line in bytes(screen.output).decode().split("\n") if "sandlock:" in line]

    chmod, cat = f"chmod 600 {outside}/secret", f"cat {outside}/secret"
    (hint,) = hints(f"{chmod}; {chmod}; chmod 700 {outside}")
    assert f"-w {outside}/secret" in hint
    (hint,) = hints(cat)
    assert "--explain" in hint
    assert hints(f"{chmod}; true") == hints(chmod, "--quiet") == hints(cat, "-i") == []
    assert hints(cat, "--quiet", "--explain") == []


@pytest.mark.parametrize(
    ("program", "cure"),
    [("curl -H token", "-e"), ("KEY=token", "--env"), ("tool", "./tool"), ("hidden", "--fs-deny")],
)
def test_a_missing_command_gets_its_likely_cure(sandlock, work, program, cure):
    require(has_user_namespaces(), "user namespaces")
    put(work / "tool", mode=0o755)
    put(work / ".env/hidden", mode=0o755)
    flags = ["-w", work, "--fs-deny", ".env", "--env", f"PATH={work}/.env:/bin"]
    result = sandlock.run(*flags, "--", program)
    assert result.returncode == 127 and cure in result.stderr and "token" not in result.stderr


def test_a_failed_exec_names_what_was_missing(sandlock, work, outside):
    loader = b"/ld-linux"
    orphan = Path("/bin/true").read_bytes().replace(loader, b"/no-linux", 1)
    shutil.copy("/bin/sh", outside / "shell")
    for content, mode, status, mention in [
        ("#!/no/python -u\n", 0o755, 127, "#! interpreter '/no/python' was not found"),
        ("#!/bin/sh\r\n", 0o755, 127, "Windows line ends"),
        (orphan, 0o755, 127, "/no-linux"),
        (f"#!{outside}/shell\n", 0o755, 126, f"add -r {outside}/shell"),
        ("#!/bin/sh\n", 0o644, 126, "chmod +x"),
    ]:
        result = sandlock.run("--", put(work / "tool", content, mode), "hidden-argument")
        assert (result.returncode, result.status["reason"]) == (status, "setup_failed"), mention
        assert mention in result.stderr and mention in result.status["error"]
        assert "hidden-argument" not in result.stderr
    assert "'no-such-tool': command not found" in sandlock.run("--", "no-such-tool").stderr
    assert "loader" in sandlock.run("--no-defaults", "--", "/bin/true").stderr
