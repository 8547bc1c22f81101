"""Reading, combining, listing and writing profiles."""

import os

import pytest
import tomllib

from profiles.helpers import effective, profile_folder, put, save

SAMPLE = """\
# Café settings
[program]
env = { GREETING = "héllo 😀" }

[filesystem]
read = ["/usr"]

[limits]
memory = "512M"
"""


def test_a_profile_grants_what_it_lists(sandlock, outside):
    save("data", f'[filesystem]\nread = ["{outside}"]\n')
    assert sandlock.run("--", "cat", outside / "secret").returncode == 1
    assert sandlock.run("-p", "data", "--", "cat", outside / "secret").ok().stdout == "secret\n"


def test_the_folder_defaults_to_dot_config_and_ignores_a_relative_xdg(sandlock, home, work):
    put(home / ".config/sandlock/profiles/mine.toml", "[limits]\nprocesses = 7\n")
    put(work / "sandlock/profiles/mine.toml", "[limits]\nprocesses = 9\n")
    for xdg in (None, "", "."):
        found = effective(sandlock, "-p", "mine", env={"XDG_CONFIG_HOME": xdg})
        assert found["limits"] == {"processes": 7}


def test_nothing_is_loaded_from_the_current_folder(sandlock, work):
    for name in ("local.toml", "local", "python.toml", "sandlock.toml", ".sandlock.toml"):
        put(work / name, "[limits]\nprocesses = 9\n")
    sandlock.run("-p", "local", "--", "true").refused("no profile 'local'")
    sandlock.run("-p", "./local.toml", "--", "true").refused("--profile-file")
    assert "limits" not in effective(sandlock, "-p", "python")
    assert effective(sandlock) == {"version": 1}


def test_profiles_apply_in_order_and_flags_last(sandlock, work):
    save("a", '[filesystem]\nread = "/usr"\n[limits]\nprocesses = 1\nopen_files = 10\n')
    second = put(work / "b.toml", '[filesystem]\nread = "/etc"\n[limits]\nprocesses = 2\n')
    found = effective(sandlock, "-r", "/dev", "-p", "a", "--profile-file", second)
    assert found["filesystem"]["read"] == ["/usr", "/etc", "/dev"]
    assert found["limits"] == {"processes": 2, "open_files": 10}
    assert effective(sandlock, "--profile-file", second, "-p", "a")["limits"]["processes"] == 1
    assert effective(sandlock, "-P", "5", "-p", "a")["limits"]["processes"] == 5


def test_a_switch_can_be_turned_off_again(sandlock):
    save("on", "[network]\nlocal = true\n")
    save("off", 'extends = "on"\n[network]\nlocal = false\n')
    assert effective(sandlock, "-p", "on")["network"] == {"local": True}
    assert "network" not in effective(sandlock, "-p", "off")
    assert "network" not in effective(sandlock, "-p", "on", "--net-local=false")


def test_exec_and_args_are_the_default_command(sandlock):
    save("hi", '[program]\nexec = "printf"\nargs = ["%s|", "a b", "${HOME}"]\n')
    assert sandlock.run("-p", "hi").ok().stdout == "a b|${HOME}|"
    assert sandlock.run("-p", "hi", "--", "echo", "other").ok().stdout == "other\n"
    assert sandlock.run("-p", "hi", "-e", "echo shell").ok().stdout == "shell\n"


def test_variables(sandlock):
    save(
        "env",
        '[program]\nclean_env = true\n[program.env]\nPLAIN = "${X}"\nKEPT = true\nFLAG = "old"\n'
        'MADE = { expand = "${X}/y" }\n',
    )
    script = 'echo "$PLAIN $KEPT $MADE $FLAG $X"'
    result = sandlock.sh(script, "-p", "env", "--env", "FLAG=new", env={"X": "x", "KEPT": "k"})
    assert result.ok().stdout == "${X} k x/y new \n"


def test_multikernels_profile_loads(sandlock, work):
    save(
        "theirs",
        f"""
[config]
http_inject_ca = []
[determinism]
deterministic_dirs = false
[program]
exec = "/bin/echo"
args = ["ran"]
env = {{ CC = "gcc" }}
cwd = "{work}"
clean_env = true
no_coredump = true
no_huge_pages = false
[filesystem]
read = ["/usr", "/lib", "/lib64", "/bin", "/etc"]
write = ["{work}"]
deny = []
mount = []
on_exit = "commit"
on_error = "keep"
[network]
allow = ["tcp://127.0.0.1:9"]
deny = []
allow_bind = [8080, "9000-9005"]
deny_bind = []
port_remap = false
[http]
ports = []
allow = []
[syscalls]
extra_allow = ["sysv_ipc"]
extra_deny = []
[limits]
memory = "512M"
processes = 50
open_files = 256
""",
    )
    assert sandlock.run("-p", "theirs").ok().stdout == "ran\n"
    assert effective(sandlock, "-p", "theirs")["network"]["allow_bind"] == ["8080", "9000-9005"]
    assert (
        effective(sandlock, "-p", "theirs", "--workdir", work)["filesystem"]["on_error"] == "keep"
    )


def test_extends_takes_names_and_files_and_applies_each_once(sandlock, outside):
    save("base", "[limits]\nprocesses = 1\nopen_files = 11\n")
    put(outside / "sub/left.toml", 'extends = "base"\n[limits]\nprocesses = 2\n')
    put(outside / "right.toml", 'extends = "base"\n[limits]\nmemory = "1G"\n')
    top = put(outside / "top.toml", 'extends = ["sub/left.toml", "right.toml"]\n')
    limits = effective(sandlock, "--profile-file", top)["limits"]
    assert limits == {"processes": 2, "open_files": 11, "memory": "1G"}


def test_a_profile_can_take_a_presets_name_and_extend_it(sandlock):
    save("go", 'extends = "go"\n[limits]\nprocesses = 3\n')
    found = effective(sandlock, "-p", "go")
    assert found["limits"] == {"processes": 3}
    assert any(entry.startswith("GOCACHE=") for entry in found["program"]["env"])


def test_paths_expand_and_may_be_optional(sandlock, home, outside):
    (home / "data").mkdir()
    save(
        "paths",
        '[filesystem]\nread = ["~/data", "${PLACE}/secret", "${UNSET:-~}",\n'
        '  { path = ["~/absent", "${UNSET}/etc", "/usr"], optional = true },\n'
        '  { path = "~/made/here", create = true }]\n',
    )
    read = effective(sandlock, "-p", "paths", env={"PLACE": outside})["filesystem"]["read"]
    assert read == [f"{home}/data", f"{outside}/secret", str(home), "/usr", f"{home}/made/here"]
    assert (home / "made/here").is_dir()


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + SAMPLE.encode(),
        SAMPLE.replace("\n", "\r\n").encode(),
        SAMPLE.replace("\n", "\r").encode(),
        SAMPLE.replace("\n", "\r\n").encode("utf-16"),
        SAMPLE.encode("utf-16-le"),
        b"\xfe\xff" + SAMPLE.encode("utf-16-be"),
        SAMPLE.replace("512M", "512 mb").encode(),
        SAMPLE.replace("512M", "512MiB").encode(),
        SAMPLE.replace('"512M"', "536_870_912").encode(),
        SAMPLE.replace('["/usr"]', '"/usr"').rstrip().encode(),
    ],
    ids=range(10),
)
def test_a_file_reads_the_same_however_it_was_saved(sandlock, saved):
    save("saved", saved)
    assert effective(sandlock, "-p", "saved") == {
        "version": 1,
        "program": {"env": ["GREETING=héllo 😀"]},
        "filesystem": {"read": ["/usr"]},
        "limits": {"memory": "512M"},
    }


@pytest.mark.parametrize(
    ("text", "line", "mention"),
    [
        ('[filesystem]\n\nwirte = ["/tmp"]', 3, "did you mean 'write'"),
        ('[filesytem]\nread = ["/tmp"]', 1, "did you mean 'filesystem'"),
        ('fs_readable = ["/tmp"]', 1, "'read' in [filesystem]"),
        ('[limits]\nmax_memory = "1G"', 2, "'memory' in [limits]"),
        ('[limits]\nextends = "python"', 2, "before any section"),
        ('[filesystem]\nread = [\n  "/usr",\n  7,\n]', 4, "takes text in quotes, not a number"),
        ('[program]\nclean_env = "yes"', 2, "true or false"),
        ('[limits]\nmemory = ["1G"]', 2, "one value"),
        ('[limits]\nmemory = "99999999999T"', 2, "is not a size"),
        ("[limits]\nmemory = -1", 2, "is not a size"),
        ("[limits]\nmemory = 512M", 2, "needs quotes"),
        ("[limits]\nprocesses = 0", 2, "limits.processes"),
        ("[limits]\nmemory = “1G”", 2, "straight quotes"),
        ('[filesystem]\nread = "/no/such/place"', 2, "optional = true"),
        ('[filesystem]\nread = "$HOME/x"', 2, "${NAME}"),
        ('[filesystem]\nread = "${NOT_SET}/etc"', 2, "${NOT_SET} is not set"),
        ('[filesystem]\nread = "${HOME"', 2, "closing"),
        ('[filesystem]\nread = ""', 2, "empty"),
        ('[filesystem]\nread = "/usr\\u0000/x"', 2, "NUL"),
        ('[filesystem]\nread = { path = "/x", optinal = true }', 2, "did you mean 'optional'"),
        ('[network]\nallow = "a b"', 2, "network.allow"),
        ("[program]\nno_huge_pages = true", 2, "program.no_huge_pages"),
        ("[determinism]\nrandom_seed = 1", 2, "determinism.random_seed"),
        ("[determinism]\nrandom_seed = 0", 2, "determinism.random_seed"),
        ("[limits]\nnum_cpus = 2", 2, "limits.num_cpus"),
        ('\nextends = "pyton"', 2, "did you mean 'python'"),
        ('extends = "gone.toml"', 1, "gone.toml"),
        ('extends = "bad"', 1, "cycle"),
        ("```toml\n[limits]\n```", 1, "Markdown fence"),
        ("[limits]\nprocesses\u00a0= 1", 2, "no-break space"),
        ("[limits]\nprocesses = 1 é", 2, "expected"),
        ("version = 2\nnewer = 1", 1, "version 1"),
        ("[limits]\nprocesses = 1\nprocesses = 2", 3, "processes"),
        (b"\n# caf\xe9", 2, "save the file as UTF-8"),
        pytest.param("a." * 100_000 + "a = 1", 1, "too long", id="deep-key"),
        pytest.param("a = " + "[" * 100_000, 1, "nested", id="deep-list"),
    ],
)
def test_a_bad_profile_is_refused_with_file_and_line(sandlock, work, text, line, mention):
    path = save("bad", text)
    sandlock.sh("touch ran", "-w", work, "-p", "bad").refused(f"{path}:{line}: ", mention)
    assert not (work / "ran").exists()


def test_a_cycle_is_spelled_out(sandlock):
    first, second = save("a", 'extends = "b"'), save("b", 'extends = "./a.toml"')
    sandlock.run("-p", "a", "--", "true").refused(f"{first} -> {second} -> {first}")


def test_files_that_are_no_profiles(sandlock, work):
    for path, mention in [("gone", "No such file"), (work, "directory"), ("/dev/zero", "1 MiB")]:
        sandlock.run("--profile-file", path, "--", "true").refused(str(path), mention)


def test_list_show_and_delete(sandlock):
    text = 'description = "My \\u001b[31mbuild"\n# a comment\n'
    save("mine", text)
    save("broken", "[")
    listing = sandlock("profile", "list").ok().stdout
    rows = {line.split()[0]: line for line in listing.splitlines()}
    assert {"python", "node", "rust", "go", "java", "git", "project", "broken"} < set(rows)
    assert "My \\x1b[31mbuild" in rows["mine"]
    assert sandlock("profile", "show", "mine").ok().stdout == text
    assert "filesystem" in tomllib.loads(sandlock("profile", "show", "python").ok().stdout)
    sandlock("profile", "delete", "python").refused("built in")
    sandlock("profile", "delete", "mine", "mein").refused("did you mean 'mine'")
    put(profile_folder().parent / "other.toml")
    sandlock("profile", "delete", "../other").refused("not a profile's name")
    sandlock("profile", "delete", "mine").ok()
    assert os.listdir(profile_folder()) == ["broken.toml"]


def test_inspect_toml_round_trips(sandlock, work):
    odd = os.fsencode(work) + b'/~ ${x} $$ "q" \\ \n \xff'
    os.mkdir(odd)
    flags = ["-r", odd, "-w", ".", "--env", "A=${B}\t\x1b", "--env", "TERM", "--grace", "1.5"]
    flags += ["-m", "1536M", "--net-allow", "127.0.0.1:9", "--clean-env"]
    first = sandlock.start(*flags)
    saved = put(work / "saved.toml", sandlock("inspect", first, "--toml").ok().raw_stdout)
    second = sandlock.start("--profile-file", saved, cwd="/")
    note, _, rest = saved.read_bytes().partition(b"\n")
    assert note == b"# Left out: the value of --env 'A'"
    assert sandlock("inspect", second, "--toml").ok().raw_stdout == rest
    expected = sandlock.inspect(first)["policy"] | {"env": ["TERM"]}
    assert sandlock.inspect(second)["policy"] == expected


def test_a_host_that_is_left_out_does_not_let_denials_open_the_rest(sandlock):
    save("api", '[network]\nallow = [{ url = "${API_URL}", optional = true }]\ndeny = "10.0.0.0/8"')
    sandlock.sh("true", "-p", "api").refused("--net-allow '*'")
    sandlock.sh("true", "-p", "api", "--net-allow", "*").ok()
    sandlock.sh("true", "-p", "api", env={"API_URL": "https://api.test"}).ok()


def test_a_private_loopback_that_is_asked_for_stays(sandlock):
    save("local", "[network]\nlocal = true")
    save("private", "[network]\nprivate = true")
    assert effective(sandlock, "-p", "local", "--net-private")["network"] == {"private": True}
    flags = ["-p", "private", "-p", "project", "--net-allow-bind", "8081"]
    assert effective(sandlock, *flags)["network"]["private"]


def test_the_last_list_of_cores_wins(sandlock):
    save("two", "[limits]\ncpu_cores = [0, 1]")
    save("one", "[limits]\ncpu_cores = [1]")
    assert effective(sandlock, "-p", "two", "-p", "one")["limits"]["cpu_cores"] == [1]
    assert effective(sandlock, "-p", "two", "--cpu-cores", "0")["limits"]["cpu_cores"] == [0]


def test_marks_follow_a_flag_that_switches_the_project_off(sandlock):
    save("marked", '[filesystem]\nas_project = true\ndeny = [{ path = "/k", as_project = false }]')
    assert "deny" not in effective(sandlock, "-p", "marked")["filesystem"]
    assert effective(sandlock, "-p", "marked", "--as-project=false")["filesystem"]["deny"] == ["/k"]
