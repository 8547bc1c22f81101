"""--private-home."""

import os

import pytest

from profiles.helpers import bare, put
from support import PYTHON, tool


@pytest.fixture
def private_home(sandlock):
    return lambda script, *flags, **options: sandlock.sh(
        script, "--private-home", *flags, **options
    )


def own_files(home):
    return {path for path in home.rglob("*") if not path.is_relative_to(home / ".local")}


def test_it_lasts_belongs_to_one_folder_and_leaves_the_real_one_alone(private_home, home, work):
    put(home / ".bashrc", "real\n")
    before = own_files(home)
    private_home("mkdir -p ~/.cache/tool && echo kept >~/.bashrc && chmod 600 ~/.bashrc").ok()
    assert private_home("echo $HOME; cat ~/.bashrc").stdout == f"{home}\nkept\n"
    assert private_home("ls -A ~", cwd=work / "sub").stdout == ""
    assert own_files(home) == before and (home / ".bashrc").read_text() == "real\n"


@pytest.mark.parametrize(
    "make", ["mkdir ~/.local ~/.local/state", "test -d ~/.local/state || mkdir -p ~/.local/state"]
)
def test_the_folders_above_its_own_store_are_its_own_too(private_home, home, make):
    script = f"{make} && mkdir ~/.local/state/tool && ls ~/.local/state"
    assert private_home(script).ok().stdout == "tool\n"
    assert os.listdir(home / ".local/state") == ["sandlock"]


def test_grants_show_through(private_home, home, outside):
    for name in ("read/file", "written/file", "one", "secret"):
        put(home / name, f"{name}\n")
    (home / "link").symlink_to(outside)
    flags = ["-r", home / "read", "-w", home / "written", "-r", home / "one", "-r", home / "link"]
    script = "cd; cat read/file one link/secret; echo new >written/file"
    assert private_home(script, *flags).ok().stdout == "read/file\none\nsecret\n"
    assert (home / "written/file").read_text() == "new\n"
    for attempt in ("cat secret", "touch read/new", "echo x >one", "chmod 600 one"):
        assert private_home(f"cd; {attempt}", *flags).returncode != 0, attempt


def test_a_project_in_the_home_folder(inside, home):
    put(home / "src/other/secret", "secret\n")
    start = put(home / "src/one/.env", "secret\n").parent
    assert inside("touch made; cat .env; ls ..", cwd=start).ok().stdout == "one\n"
    assert (start / "made").exists()


@pytest.mark.parametrize(
    "plant", ["ln -s {outside} ~/data", "touch ~/data", "mkdir -p ~/data/file/x"]
)
def test_what_a_run_left_in_a_grants_place_does_not_misdirect_it(
    private_home, home, outside, plant
):
    private_home(plant.format(outside=outside) + "; chmod 0 ~").ok()
    granted = put(home / "data/file", "granted\n")
    assert private_home("cat ~/data/file", "-r", granted).ok().stdout == "granted\n"
    assert [path.name for path in outside.iterdir()] == ["secret"]


def test_a_grant_of_the_whole_home_keeps_its_meaning(inside, home):
    put(home / "notes", "real\n")
    assert (
        inside("cat ~/notes; touch ~/.new; ! echo x >~/notes", "-r", home).ok().stdout == "real\n"
    )
    assert not (home / ".new").exists()
    assert "not private" in inside("echo x >~/notes", "-w", home).ok().stderr
    assert (home / "notes").read_text() == "x\n"


def test_a_cache_is_copy_on_write(sandlock, private_home, home, guards_by):
    put(home / ".store/old", "old\n")
    flags = ["--home-cache", home / ".store"]
    first = sandlock.start("--private-home", *flags)
    sandlock("exec", first, "-e", "cd ~/.store; echo more >>old; echo new >new").ok()
    beside = private_home("cd ~/.store; touch beside; cat old", *flags).ok().stdout
    assert beside == ("old\n" if guards_by == "mounts" else "old\nmore\n")
    sandlock("kill", first).ok()
    put(home / ".store/later", "later\n")
    assert private_home("cat ~/.store/*", *flags).stdout == "later\nnew\nold\nmore\n"
    assert {path.read_text() for path in (home / ".store").iterdir()} == {"old\n", "later\n"}
    assert private_home("cat ~/.store/old", *flags, "--fs-hide", home / ".store/old").stdout == ""
    sandlock.sh("true", *flags).refused("--private-home")


def test_a_program_in_the_home_folder_is_found(sandlock, home, outside):
    put(home / ".local/share/agent/1", "#!/bin/sh\necho ran; ! echo >>$0\n", 0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/agent").symlink_to("../share/agent/1")
    sandlock = sandlock.under(PATH=f"{home}/.local/bin:/usr/bin:/bin")
    for _ in range(2):
        assert sandlock.run("-p", "project", "--", "agent").ok().stdout == "ran\n"
    name = sandlock.start("-p", "project")
    for program in ("agent", "agent", put(outside / "tool", "#!/bin/sh\necho ran\n", 0o755)):
        assert sandlock("exec", name, "--", program).ok().stdout == "ran\n"
    flags = ["-p", "project", "--fs-deny", home / ".local/share"]
    assert sandlock.run(*flags, "--", "agent").returncode in (126, 127)


@pytest.mark.parametrize("flags", [[], ["-p", "project"]], ids=str)
def test_a_program_brings_its_venv(sandlock, home, flags):
    venv = home / ".local/share/pipx/venvs/server"
    bare(PYTHON, "-m", "venv", "--without-pip", venv)
    put(next(venv.glob("lib/*/site-packages")) / "dependency.py", "print('loaded')\n")
    put(venv / "token", "secret\n")
    put(venv / "bin/server", f"#!{venv}/bin/python\nimport dependency\n", 0o755)
    (home / "server").symlink_to(venv / "bin/server")
    result = sandlock.run(*flags, "--explain", "--", venv / "bin/python", "-c", "import dependency")
    assert result.ok().stdout == "loaded\n" and str(venv) not in result.stderr
    assert sandlock.run(*flags, "--", home / "server").ok().stdout == "loaded\n"
    code = f"open('{venv}/token')"
    assert sandlock.run(*flags, "--", venv / "bin/python", "-c", code).returncode == 1
    hidden = [*flags, "--fs-deny", venv / "lib/*/site-packages/dependency.py"]
    assert sandlock.run(*hidden, "--", home / "server").returncode == 1


@pytest.mark.parametrize("flags", [["--clean-env"], ["-p", "project"]], ids=str)
def test_a_program_brings_its_npm_package(sandlock, home, flags):
    prefix = home / ".npm-global"
    package = prefix / "lib/node_modules/server"
    put(package / "cli.js", "#!/usr/bin/env node\nrequire('dependency')\n", 0o755)
    put(package / "node_modules/dependency/index.js", "console.log('loaded')\n")
    (prefix / "bin").mkdir()
    (prefix / "bin/server").symlink_to("../lib/node_modules/server/cli.js")
    (prefix / "bin/node").symlink_to(tool("node"))
    result = sandlock.run(*flags, "--", "server", env={"PATH": f"{prefix}/bin:/usr/bin"})
    assert result.ok().stdout == "loaded\n"


def test_a_planted_venv_opens_nothing(sandlock, work, outside):
    put(work / "env/pyvenv.cfg")
    put(work / "env/bin/tool", "#!/bin/sh\ncat env/lib/secret\n", 0o755)
    (work / "env/lib").symlink_to(outside)
    assert sandlock.run("-w", ".", "--", "env/bin/tool").returncode == 1


def test_swapping_a_venvs_folder_for_a_link_opens_nothing(sandlock, work, outside):
    put(work / "env/pyvenv.cfg")
    put(work / "env/lib/x")
    put(work / "env/bin/tool", f"#!/bin/sh\ncat {outside}/secret\n", 0o755)
    (work / "env/link").symlink_to(outside)
    swap = """if 1:
        import ctypes
        while True:
            ctypes.CDLL(None).renameat2(-100, b"env/lib", -100, b"env/link", 2)"""
    name = sandlock.start("-w", ".", "-t", "60", "--", PYTHON, "-c", swap)
    assert {sandlock("exec", name, "--", "env/bin/tool").stdout for _ in range(60)} == {""}


def test_prune_knows_homes(sandlock, private_home, work, outside):
    def pruned(*arguments):
        return [line.split() for line in sandlock("prune", *arguments).stdout.splitlines()[1:]]

    (outside / "gone").mkdir()
    for folder in (work, outside / "gone"):
        private_home("touch ~/x", cwd=folder).ok()
    (outside / "gone").rmdir()
    assert {(kind, name, result) for kind, name, _, result in pruned()} == {
        ("home", str(work), "kept"),
        ("home", f"{outside}/gone", "removed"),
    }
    name = sandlock.start("--private-home")
    sandlock("prune", work).refused("is using")
    sandlock("kill", name).ok()
    assert pruned(work)[0][-1] == "removed" and private_home("ls -A ~").stdout == ""


def test_places_outside_the_home_are_not_named(private_home, outside):
    script = "echo ${XDG_CACHE_HOME:-none} $XDG_DATA_HOME"
    env = {"XDG_CACHE_HOME": outside, "XDG_DATA_HOME": "/usr/share"}
    assert private_home(script, env=env).stdout == "none /usr/share\n"


def test_a_given_file_keeps_its_changes_until_its_text_changes(private_home):
    script = "cat ~/.tool/settings; echo + >>~/.tool/settings"
    runs = [private_home(script, f"--home-file=.tool/settings={text}") for text in "aab"]
    assert [run.ok().stdout for run in runs] == ["a", "a+\n", "b"]


@pytest.mark.parametrize(
    "plant", ["ln -s {} ~/.tool", "mkdir ~/.tool; ln -s {}/secret ~/.tool/secret"]
)
def test_a_given_file_follows_no_planted_link(private_home, outside, plant):
    private_home(plant.format(outside)).ok()
    assert private_home("cat ~/.tool/secret", "--home-file=.tool/secret=new").ok().stdout == "new"
    assert (outside / "secret").read_text() == "secret\n"


@pytest.mark.parametrize("given", ["../a=b", "/a=b", "~/a=b", "a//b=c", "a"])
def test_a_given_file_must_lie_in_the_home(private_home, given):
    private_home("true", "--home-file", given).refused("below the home")
