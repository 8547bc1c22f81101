"""Help, the manual, suggestions, colour and completion."""

import re
import shlex
import subprocess

import pytest

from profiles.helpers import effective, put, save
from support import ROOT, SANDLOCK, tool

COMPLETIONS = ROOT / "completions"


@pytest.fixture
def helps(sandlock):
    """Each command's --help, by its name."""
    listing = sandlock("--help").ok().stdout.split("Running:")[1]
    names = re.findall(r"^  (\w+(?: \w+)?)(?:, \w+)?  ", listing, re.M)
    assert {"run", "learn", "profile show"} < set(names)
    return {name: sandlock(*name.split(), "--help").ok().stdout for name in names}


def options_in_help(text):
    rows = re.findall(r"^  (?:(-\w), |    )(--[\w-]+)", text, re.M)
    return {name for row in rows for name in row} - {"", "-h", "--help"}


def options_in_manual(text):
    items = re.findall(r"^\.It (Fl .*)", text, re.M)
    return {"-" + name for item in items for name in re.findall(r"\bFl (\S+)", item)}


def test_the_manual_agrees_with_help(helps):
    page = (ROOT / "man/sandlock.1").read_text()
    sections = dict(re.findall(r"^\.Sh (.*)\n((?:(?!\.Sh ).*\n)*)", page, re.M))
    entries = dict(re.findall(r"^\.Ss (.*)\n((?:(?!\.Ss ).*\n)*)", sections["COMMANDS"], re.M))
    assert entries.keys() == helps.keys()
    for name, entry in entries.items():
        documented = options_in_manual(entry)
        for shared in re.findall(r"^\.Sx ([A-Z]+ OPTIONS)", entry, re.M):
            documented |= options_in_manual(sections[shared])
        assert documented == options_in_help(helps[name]), name


def test_the_profile_manual_has_every_key(sandlock, helps):
    page = (ROOT / "man/sandlock-profile.5").read_text()
    for section in ("program", "filesystem", "network", "limits", "syscalls", "config"):
        save("probe", f"[{section}]\nzzzzzzzzzzzz = 1\n")
        keys = sandlock("profile", "show", "probe").refused().stderr.split("the choices are ")[1]
        assert set(re.findall(r"\w+", keys)) == set(re.findall(rf"\.It {section}\.(\w+)", page))
    assert set(re.findall(r"Ta Fl (\S+)", page)) <= {o[1:] for o in options_in_help(helps["run"])}


@pytest.mark.parametrize(
    ("page", "level"),
    [("sandlock.1", "all"), ("sandlock-profile.5", "all"), ("sandlock-protocol.7", "warning")],
)
def test_the_manual_pages_are_well_formed(page, level):
    command = [tool("mandoc"), "-Tlint", f"-W{level}", ROOT / "man" / page]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    # These two depend on what is installed, and on the clock.
    assert [line for line in lines if not re.search("manual not found|in the future", line)] == []


def test_help_fits_a_terminal_and_its_examples_parse(sandlock, helps):
    for name, text in helps.items():
        assert max(map(len, text.splitlines())) <= 80, name
        assert sandlock("help", *name.split()).ok().stdout == text
        examples = text.split("Examples:\n")[1].split("\n\n")[0].splitlines()
        assert examples
        for example in examples:
            # An unknown option before --help is an error.
            words = shlex.split(example.split(" -- ")[0])[1:]
            assert sandlock(*words, "--help").ok().stdout == text
    first_screen = "\n".join(helps["run"].splitlines()[:24])
    assert re.search(r"^Most used:\n  -p,.*--net-allow.*--explain", first_screen, re.M | re.S)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("rnu", "'run'"),
        ("profile lsit", "'list'"),
        ("profiles", "'profile'"),
        ("run --fs-raed .", "'--fs-read'"),
        ("run --net_allow=x", "'--net-allow'"),
        ("run --memory 1G", "'--max-memory'"),
        ("run --write .", "'--fs-write'"),
        ("run --expl", "'--explain'"),
        ("run -explain", "'--explain'"),
        ("run -p pyhton -- true", "'python'"),
        ("-w . run", "options follow a command"),
        ("run --env= -- true", "needs a value"),
        ("inspect", "NAME is required"),
        ("inspect a b", "'b' was not expected"),
    ],
)
def test_mistakes_get_a_suggestion(sandlock, typed, meant):
    sandlock(*typed.split()).refused(meant)


def test_values_arrive_as_typed(sandlock):
    found = effective(sandlock, "-P7", "--env=A=[b,c]", "--env", "[d,e]", "--env", "-f={}")
    assert found["limits"] == {"processes": 7}
    assert found["program"]["env"] == ["A=[b,c]", "[d,e]", "-f={}"]
    assert sandlock.run("echo", "-w", "--help", "--").ok().stdout == "-w --help --\n"


@pytest.mark.parametrize("words", [["--help"], ["nonsense"], ["run", "--explain", "-e", "ls ."]])
def test_colour_only_on_a_terminal(sandlock, terminal, words):
    def on_terminal(*variables):
        screen = terminal("/usr/bin/env", *variables, SANDLOCK, *words)
        screen.wait()
        return bytes(screen.output)

    assert b"\x1b[1" in on_terminal("NO_COLOR=")
    piped = sandlock(*words)
    for output in (on_terminal("NO_COLOR=1"), on_terminal("TERM=dumb"), piped.raw_stdout):
        assert b"\x1b" not in output
    assert b"\x1b" not in piped.raw_stderr


CASES = [
    ("sandlock insp", "sandlock inspect"),
    ("sandlock kill first-o", "sandlock kill first-one"),
    ("sandlock exec -t 5 first-o", "sandlock exec -t 5 first-one"),
    ("sandlock profile del", "sandlock profile delete"),
    ("sandlock run -p pyt", "sandlock run -p python"),
    ("sandlock run --profile=my-o", "sandlock run --profile=my-own"),
    ("sandlock run --net-lo", "sandlock run --net-local"),
    ("sandlock run --on-exit ke", "sandlock run --on-exit keep"),
    ("sandlock run -r some-f", "sandlock run -r some-file"),
    ("sandlock run -- sha512su", "sandlock run -- sha512sum"),
]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_knows_the_live_names(sandlock, terminal, work, shell):
    sandlock.start("--name", "first-one")
    save("my-own", "")
    put(work / "some-file")
    if shell == "fish":
        for typed, whole in CASES:
            script = f"source {COMPLETIONS}/sandlock.fish; complete -C '{typed}'"
            offered = subprocess.check_output(
                [tool("fish"), "--no-config", "-c", script], text=True
            )
            assert [line.split("\t")[0] for line in offered.splitlines()] == whole.split()[-1:]
        return
    if shell == "bash":
        screen = terminal("/bin/bash", "--norc")
        screen.line(f"source {COMPLETIONS}/sandlock.bash; echo ready-$?")
    else:
        screen = terminal(tool("zsh"), "-f")
        setup = f"bindkey -e; fpath+=({COMPLETIONS}); autoload compinit; compinit -uD"
        screen.line(f"{setup}; echo ready-$?")
    screen.expect("ready-0")
    for typed, whole in CASES:
        screen.line(f"{typed}\t\x01echo got-$? ")
        screen.expect(f"got-0 {re.escape(whole)}\r")


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("stop box", "'kill'"),
        ("signal box -9", "signal NAME 9"),
        ("exec box -w . true", "has set the policy"),
        ("exec -it box sh", "use --tty"),
        ("attach box", "exec box --tty"),
        ("inspect over", "has ended"),
        ("start dev", "--name NAME"),
        ("run --extra-deny-syscall unmae true", "'uname'"),
        ("run --net-allow-bind 9-8 true", "lower port first"),
    ],
)
def test_a_habit_from_other_tools_gets_its_cure(sandlock, line, cure):
    sandlock.start("--name", "box")
    sandlock("wait", sandlock.start("--name", "over", "--", "true")).ok()
    result = sandlock(*line.split())
    assert result.returncode in (125, 127) and cure in result.stderr


def test_a_refused_value_is_in_the_status_line(sandlock):
    status = sandlock.sh("true", "-t", "0").refused("--timeout").status
    assert status["reason"] == "setup_failed" and "--timeout" in status["error"]
