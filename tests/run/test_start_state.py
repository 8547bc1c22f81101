"""What a command starts with: arguments, environment, folder, descriptors and signals."""

import os
import subprocess

from support import PYTHON

ODD = [b"", b"a b", b"a,b", b"[x,y]", b"--help", b"--", b"++", b"-t", b"\xff\xfe\n", b"$HOME 'q\""]


def variables(result):
    return dict(line.split("=", 1) for line in result.ok().stdout.split("\0") if line)


def test_arguments_arrive_byte_for_byte(sandlock):
    arguments = [*ODD, b"x" * 100_000, *[b"many"] * 5000]
    expected = b"".join(argument + b"\0" for argument in arguments)
    assert sandlock.run("--", "printf", r"%s\0", *arguments).raw_stdout == expected
    name = sandlock.start()
    assert sandlock("exec", name, "--", "printf", r"%s\0", *arguments).raw_stdout == expected


def test_env_sets_and_passes_through(sandlock):
    caller = sandlock.under(KEPT="kept", PASSED="passed", CHANGED="old")
    flags = ["--env", "CHANGED=a=b,c", "--env", "PASSED", "--env", "EMPTY=", "--env", "UNSET"]
    seen = variables(caller.run(*flags, "--", "env", "-0"))
    assert (seen["KEPT"], seen["CHANGED"], seen["EMPTY"]) == ("kept", "a=b,c", "")
    seen = variables(caller.run("--clean-env", *flags, "--", "env", "-0"))
    assert (seen["PASSED"], seen["CHANGED"]) == ("passed", "a=b,c")
    assert not {"KEPT", "UNSET"} & set(seen)


def test_a_cleaned_variable_cannot_be_read_back_through_proc(sandlock):
    caller = sandlock.under(TOKEN="hunter2")
    script = """p=$$; for _ in 1 2 3; do
        cat /proc/$p/environ /proc/$p/task/*/environ /proc/$p/cmdline
        (exec 3< /proc/$p/mem) && echo " memory of $((p - $$))"
        p=$(awk '/^PPid/ { print $2 }' /proc/$p/status); done"""
    assert "hunter2" in caller.sh(script).stdout
    cleaned = caller.sh(script, "--clean-env").stdout
    assert "PATH=" in cleaned and "hunter2" not in cleaned
    assert cleaned.count(" memory of ") == cleaned.count(" memory of 0") + 3  # in command lines


def test_cwd(sandlock, work):
    (work / "sub").mkdir()
    assert sandlock.run("--", "pwd").stdout == f"{work}\n"
    assert sandlock.run("-r", ".", "--cwd", "sub", "--", "pwd").stdout == f"{work}/sub\n"
    sandlock.run("--cwd", "missing", "--", "pwd").refused("missing")


def test_exec_shell(sandlock):
    assert sandlock.run("-e", "echo a b | wc -w").stdout == "2\n"
    assert sandlock.run("--exec-shell", "exit 3").returncode == 3
    sandlock.run("-e", "true", "--", "true").refused()


def test_only_the_three_streams_are_open(sandlock, outside):
    with open(outside / "secret") as file:
        result = sandlock.sh("ls /proc/$$/fd; :", pass_fds=[file.fileno()])
    assert result.stdout.split() == ["0", "1", "2"]


def test_closed_streams_are_not_filled_with_our_descriptors(sandlock, work):
    closing = sandlock.under("sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh")
    script = 'found=$(readlink /proc/$$/fd/0 /proc/$$/fd/1 /proc/$$/fd/2); echo "$found" > out'
    closing.sh(script, "-w", ".").ok()
    assert set((work / "out").read_text().split()) <= {"/dev/null"}


def test_signals_start_at_their_defaults(sandlock):
    spoil = """
import os, signal, sys
for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
    signal.signal(number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
os.execv(sys.argv[1], sys.argv[1:])
"""
    spoiled = sandlock.under(PYTHON, "-c", spoil)
    result = spoiled.run("--", "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").ok()
    assert result.stdout.split()[1::2] == ["0" * 16] * 2
    assert spoiled.sh("exit 7").returncode == 7


def test_limits_and_umask_are_the_callers(sandlock):
    wrapper = ["sh", "-c", 'umask 027; ulimit -Sn 200; exec "$@"', "sh"]
    script = "umask; cat /proc/self/limits"
    expected = subprocess.check_output([*wrapper, "sh", "-c", script], text=True)
    assert sandlock.under(*wrapper).sh(script).stdout == expected


def test_streams_stay_apart_and_unchanged(sandlock):
    data = os.urandom(3 << 20)
    result = sandlock.sh("cat; echo err >&2", input=data)
    assert (result.raw_stdout == data, result.stderr) == (True, "err\n")


def test_the_callers_pipes_stay_blocking(sandlock):
    read, write = os.pipe()
    sandlock.run("--", "true", stdin=read, stdout=write).ok()
    assert os.get_blocking(read) and os.get_blocking(write)
    os.close(read)
    os.close(write)
