"""Each preset with its real toolchain, offline."""

import os
import shutil
from pathlib import Path

import pytest

from profiles.helpers import bare, effective, put
from support import PYTHON, REAL_HOME, has_user_namespaces, require, tool

LANGUAGES = ["python", "node", "rust", "go", "java", "git"]
ALL = [word for name in LANGUAGES for word in ("-p", name)]
IDENTITY = "[user]\n\tname = Tester\n\temail = tester@example.com\n"


def on_path(*folders):
    return {"PATH": ":".join([*map(str, folders), os.environ["PATH"]])}


@pytest.fixture
def repository(work, home):
    require(has_user_namespaces(), "user namespaces")
    put(home / ".gitconfig", IDENTITY)
    bare("git", "init", "-q", work)
    put(work / ".gitignore", ".env*\n")
    put(work / ".env", "TOKEN=hidden\n")
    put(work / ".env.local", "TOKEN=hidden\n")


def test_project_hides_secrets_and_protects_git(sandlock, repository, work):
    config = (work / ".git/config").read_text()
    attempts = "cat .env .env.local; echo x >.git/hooks/pre-commit; git config core.pager x"
    assert "hidden" not in sandlock.sh(attempts, "-p", "project").stdout
    assert not (work / ".git/hooks/pre-commit").exists()
    assert (work / ".git/config").read_text() == config
    script = "echo x >file && git add . && git commit -qm one && git log --format=%an"
    result = sandlock.sh(script, "-p", "project").ok()
    assert (result.stdout, result.stderr) == ("Tester\n", "")
    assert "hidden" in sandlock.sh(attempts, "-w", ".", "-p", "git").ok().stdout
    assert (work / ".git/hooks/pre-commit").exists()


def test_project_protects_the_git_file_of_a_worktree(sandlock, work):
    require(has_user_namespaces(), "user namespaces")
    put(work / ".git", "gitdir: /elsewhere\n")
    sandlock.sh("echo x >.git; rm .git; touch made", "-p", "project").ok()
    assert (work / ".git").read_text() == "gitdir: /elsewhere\n"


def test_project_is_silent_where_there_is_nothing_to_hide(sandlock):
    assert sandlock.sh("touch made", "-p", "project").ok().stderr == ""


def test_project_refuses_the_home_folder(sandlock, home, work):
    (work / "link").symlink_to(home)
    for folder in (home, home.parent, "/", work / "link"):
        sandlock.run("-p", "project", "--", "true", cwd=folder).refused("home folder")


def test_no_preset_grants_credentials_or_writes_what_the_host_runs(sandlock, home):
    secrets = {
        name: put(home / name, text)
        for name, text in {
            ".ssh/id_ed25519": "hidden",
            ".netrc": "hidden",
            ".npmrc": "hidden",
            ".pypirc": "hidden",
            ".git-credentials": "hidden",
            ".config/git/credentials": "hidden",
            ".config/pip/pip.conf": "hidden",
            ".local/share/uv/credentials/c": "hidden",
            ".local/share/keyrings/login": "hidden",
            ".cargo/credentials.toml": "hidden",
            ".gradle/gradle.properties": "hidden",
            ".cargo/config.toml": '[registry]\ntoken = "hidden"\n',
            ".gitconfig": '[url "https://me:hidden@example.com"]\n',
            ".config/go/env": "GOPROXY=https://me:hidden@example.com\n",
            ".m2/settings.xml": "hidden",
            ".config/uv/uv.toml": 'index-url = "https://me:hidden@example.com"\n',
            "src/private": "hidden",
        }.items()
    }
    code = [
        put(home / name, "code\n", 0o755)
        for name in (
            ".pyenv/shims/x",
            ".nvm/versions/x",
            ".cargo/bin/cargo",
            ".cargo/registry/x",
            ".rustup/x",
            ".local/bin/python3",
            ".local/lib/python3/x",
            "go/pkg/mod/x",
            ".m2/repository/x",
        )
    ]
    caches = [put(home / name, "code\n") for name in (".npm/x", ".cache/go-build/x", "bin/go")]
    caches[-1].chmod(0o755)
    env = on_path(home / ".local/bin", home / ".cargo/bin", home / "bin")
    env |= dict.fromkeys(["PYENV_ROOT", "CARGO_HOME", "RUSTUP_HOME", "NVM_DIR", "GOPATH"])
    assert sandlock.run(*ALL, "--", "cat", *secrets.values(), env=env).stdout == ""
    assert sandlock.run(*ALL, "--", "cat", *code, env=env).ok().stdout == "code\n" * len(code)
    sandlock.run(*ALL, "--", "tee", *code, *caches, input="changed", env=env)
    assert {path.read_text() for path in code + caches} == {"code\n"}


def test_a_planted_link_does_not_widen_the_next_run(sandlock, work, outside):
    env = {"VIRTUAL_ENV": work / ".venv"} | on_path(work / "env/bin")
    (work / ".venv").symlink_to(outside)
    put(work / "env/bin/python", "", 0o755)
    (work / "env/lib").symlink_to(outside)
    assert sandlock.run("-p", "python", "--", "cat", outside / "secret", env=env).returncode == 1
    sandlock.run("-p", "python", "--", "cat", outside / "secret", env={"VIRTUAL_ENV": outside}).ok()


def test_a_planted_link_opens_no_more_of_the_work_tree(sandlock, work, outside):
    bare("git", "init", "-q", work)
    secret = put(work / "other/secret")
    (work / "sub").mkdir()
    for link, target in ((work / "sub/.venv", secret), (work / ".venv", outside / "secret")):
        link.symlink_to(target.parent)
        command = ["-p", "python", "--", "cat", target]
        assert sandlock.run(*command, cwd="sub", env={"VIRTUAL_ENV": link}).returncode == 1
        sandlock.run(*command, cwd="sub", env={"VIRTUAL_ENV": target.parent}).ok()


def test_a_link_planted_in_the_cache_does_not_widen_the_next_run(sandlock, work, outside):
    (work / "env/bin").mkdir(parents=True)
    plant = f"""c=$PIP_CACHE_DIR; mkdir -p $c/bin; ln -s {PYTHON} $c/bin/python3
        ln -s {outside} $c/lib; ln -s $c/bin/python3 env/bin/python3"""
    sandlock = sandlock.under(**on_path(work / "env/bin"))
    sandlock.sh(plant, "-w", ".", "-p", "python").ok()
    assert sandlock.run("-p", "python", "--", "cat", outside / "secret").returncode == 1


def test_each_project_has_a_cache_of_its_own(sandlock, work):
    folders = [work / name for name in ("a/b", "a+b", "a%43%b", "x" * 255)]
    caches = set()
    for folder in folders:
        folder.mkdir(parents=True)
        caches.update(effective(sandlock, "-p", "go", cwd=folder)["filesystem"]["write"])
    assert len(caches) == len(folders)


def test_python_with_a_venv_and_multiprocessing(sandlock, repository, work, home):
    venv = home / "envs/one"
    bare(PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", venv)
    put(next(venv.glob("lib/*/site-packages")) / "dependency.py", "VALUE = 1\n")
    launcher = "import pytest\nif __name__ == '__main__':\n    exit(pytest.main())\n"
    put(venv / "bin/pytest", f"#!{venv}/bin/python\n{launcher}", 0o755)
    put(
        work / "test_it.py",
        "import dependency, multiprocessing\n"
        "def test_it():\n"
        "    for method in ('fork', 'forkserver'):\n"
        "        with multiprocessing.get_context(method).Pool(1) as pool:\n"
        "            assert pool.map(abs, [-1]) == [dependency.VALUE]\n",
    )
    env = on_path(venv / "bin")
    assert sandlock.sh("pytest", "-p", "project", env=env).returncode != 0
    result = sandlock.run("-p", "project", "-p", "python", "--", "pytest", env=env)
    assert "1 passed" in result.ok().stdout


@pytest.mark.parametrize("prefix", [".pyenv/versions/3", ".local/share/uv/python/cpython-3"])
def test_python_kept_in_the_home_folder(sandlock, home, prefix):
    real = Path(PYTHON).resolve()
    (home / prefix / "bin").mkdir(parents=True)
    shutil.copy(real, home / prefix / "bin/python3")
    library = home / prefix / "lib" / real.name
    library.mkdir(parents=True)
    for entry in Path("/usr/lib", real.name).iterdir():
        (library / entry.name).symlink_to(entry)
    command = ["--", home / prefix / "bin/python3", "-Ic", "import os; print(os.__file__)"]
    env = {"PYENV_ROOT": None}
    assert sandlock.run(*command, env=env).returncode != 0
    assert sandlock.run("-p", "python", *command, env=env).ok().stdout == f"{library}/os.py\n"


@pytest.mark.once
def test_node_from_nvm(sandlock, work, home):
    prefix = home / ".nvm/versions/node/v1"
    put(prefix / "lib/node_modules/tool/cli.js", "#!/usr/bin/env node\nconsole.log(6 * 7)", 0o755)
    (prefix / "bin").mkdir()
    (prefix / "bin/tool").symlink_to("../lib/node_modules/tool/cli.js")
    (prefix / "bin/node").symlink_to(tool("node"))
    put(work / "dep/package.json", '{"name": "dep", "version": "1.0.0"}')
    put(work / "package.json", '{"scripts": {"test": "tool"}, "dependencies": {"dep": "file:dep"}}')
    env = on_path(prefix / "bin", Path(tool("npm")).parent)
    assert sandlock.sh("tool", "-w", ".", env=env).returncode != 0
    script = "npm install --offline --no-audit && npm test"
    assert "42" in sandlock.sh(script, "-w", ".", "-p", "node", env=env).ok().stdout
    assert (work / "node_modules/dep").exists() and not (home / ".npm").exists()


@pytest.mark.parametrize("flags", [["-w", "."], ["-p", "project"]], ids=str)
def test_a_shim_in_asdfs_layout(sandlock, home, flags):
    """The manager is a stand-in that reads what asdf reads."""
    manager = """#!/bin/sh -e
        read plugin version <~/.tool-versions; ls ~/.asdf/plugins/$plugin
        exec ~/.asdf/installs/$plugin/$version/bin/$2"""
    put(home / ".local/bin/asdf", manager, 0o755)
    put(home / ".tool-versions", "nodejs 20\n")
    put(home / ".asdf/plugins/nodejs/bin")
    put(home / ".asdf/shims/tool", "#!/bin/sh\nexec asdf exec tool\n", 0o755)
    put(home / ".asdf/installs/nodejs/20/bin/tool", "#!/bin/sh\necho 42\n", 0o755)
    env = on_path(home / ".asdf/shims", home / ".local/bin")
    assert sandlock.sh("tool", *flags, env=env).returncode != 0
    assert sandlock.sh("tool", *flags, "-p", "node", env=env).ok().stdout == "bin\n42\n"


@pytest.mark.once
def test_rust(sandlock, work, home):
    put(work / "Cargo.toml", '[package]\nname = "p"\nversion = "0.1.0"\n')
    put(work / "src/main.rs", 'fn main() { println!("{}", 6 * 7); }\n')
    put(home / ".cargo/config.toml", f'[build]\ntarget-dir = "{work}/built"\n')
    env = on_path(Path(tool("cargo")).parent) | {"CARGO_HOME": None}
    env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", REAL_HOME / ".rustup")
    command = ["-w", ".", "--", "cargo", "run", "-q", "--offline"]
    assert sandlock.run(*command, env=env).returncode != 0
    assert sandlock.run("-p", "rust", *command, env=env).ok().stdout == "42\n"
    assert (work / "built").is_dir()


@pytest.mark.once
def test_go(sandlock, work, home):
    put(work / "go.mod", "module example.com/p\n")
    put(work / "main.go", "package main\nfunc main() { println(6 * 7) }\n")
    env = on_path(Path(tool("go")).parent) | {"GOPROXY": "off", "GOCACHE": None}
    command = ["-w", ".", "--", "go", "run", "."]
    assert sandlock.run(*command, env=env).returncode != 0
    assert sandlock.run("-p", "go", *command, env=env, timeout=150).ok().stderr == "42\n"
    assert not (home / ".cache/go-build").exists()


@pytest.mark.once
def test_java(sandlock, work):
    put(
        work / "Main.java",
        "class Main { public static void main(String[] a) throws Exception {\n"
        '  System.out.println(java.io.File.createTempFile("made", "").delete()); } }\n',
    )
    sandlock.run("-w", ".", "-p", "java", "--", tool("javac"), "Main.java").ok()
    command = ["-r", ".", "--", tool("java"), "Main"]
    assert sandlock.run(*command).returncode != 0
    assert sandlock.run("-p", "java", *command).ok().stdout == "true\n"
