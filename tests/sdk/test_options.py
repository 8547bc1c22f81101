"""Policy options, profiles and confining the caller."""

import dataclasses
import socket
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

import sandlock as package
from sandlock import (
    BranchAction,
    Change,
    DryRunResult,
    ExitReason,
    PolicyError,
    Protection,
    Sandbox,
    SandboxError,
    StdioMode,
    _native,
    landlock_abi_version,
    list_profiles,
    load_profile,
)
from sandlock._command import StrPath
from sdk.helpers import in_host, sh
from support import PYTHON, has_user_namespaces, landlock_abi, require, wait_for

TYPES = {
    ("switch", False): [bool],
    ("text", False): [str | None, package.Image | str | None],
    ("path", False): [StrPath | None],
    ("number", False): [int | None],
    ("size", False): [str | int | None],
    ("duration", False): [float | str | None],
    ("action", False): [BranchAction],
    ("path", True): [Sequence[StrPath]],
    ("number", True): [Sequence[int]],
    ("text", True): [Sequence[str], Sequence[str | int], Sequence[str | Protection]],
    ("variable", True): [Mapping[str, StrPath]],
    ("mount", True): [Mapping[str, StrPath]],
}


def test_the_types_agree_with_the_table_of_options():
    hints = typing.get_type_hints(Sandbox)
    assert list(hints) == [*(name for name, _, _ in _native.options()), "name", "on_access"]
    for name, kind, is_list in _native.options():
        assert hints[name] in TYPES[kind, is_list], name


def test_the_stub_agrees_with_the_module():
    stub = {}
    source = (Path(package.__file__).parent / "_native.pyi").read_text()
    exec(
        "from __future__ import annotations\n" + source.replace("._command", "sandlock._command"),
        stub,
    )

    def public(names):
        return {name for name in names if not name.startswith("_")}

    imported = {"annotations", "Any", "Callable", "Sequence", "Command"}
    assert public([*stub, *stub["__annotations__"]]) - imported == public(dir(_native))
    for name in ("Approval", "Policy", "Process", "Sandbox"):
        assert public(dir(stub[name])) == public(dir(getattr(_native, name)))


def test_grants(outside):
    secret, new = outside / "secret", outside / "new"
    assert not Sandbox().run(["cat", secret]).success
    assert Sandbox(fs_readable=[outside]).run(["cat", secret]).success
    assert not Sandbox(fs_readable=[outside]).run(["touch", new]).success
    assert Sandbox(fs_writable=(bytes(outside),)).run(["touch", new]).success


def test_a_lone_string_is_one_path_and_not_its_characters(work, outside):
    sandbox = Sandbox(fs_writable=str(work))
    assert sandbox.run(["touch", "new"]).success
    assert not sandbox.run(["cat", outside / "secret"]).success


def test_environment_and_folder(monkeypatch, outside):
    monkeypatch.setenv("OUTER", "1")
    show = sh("echo $OUTER,$INNER,$(pwd)")
    sandbox = Sandbox(env={"INNER": "2"}, cwd=outside)
    assert sandbox.run(show).stdout.decode() == f"1,2,{outside}\n"
    assert dataclasses.replace(sandbox, clean_env=True).run(show).stdout.startswith(b",2,")


def test_kernel_options():
    assert not Sandbox(extra_deny_syscalls=["uname"]).run(["uname"]).success
    with Sandbox(disable=["net-tcp"], allow_degraded=list(Protection)) as sandbox:
        assert sandbox.run(["uname"]).success
        policy = sandbox.inspect()["policy"]
    assert policy["disable"] == ["net-tcp"] and len(policy["allow_degraded"]) == len(Protection)


@pytest.mark.parametrize(
    "option",
    [
        {"fs_readable": [""]},
        {"fs_readable": ["a\0"]},
        {"fs_readable": [3]},
        {"fs_readable": iter(["/"])},
        {"clean_env": "false"},
        {"max_memory": "lots"},
        {"max_memory": 0},
        {"max_memory": 1 << 70},
        {"max_processes": True},
        {"max_processes": 1.5},
        {"cpu_cores": [-1]},
        {"net_allow_bind": [70000]},
        {"net_deny": ["example.com"]},
        {"disable": ["fs-refr"]},
        {"env": {"A": "b\0"}},
        {"env": ["A=b"]},
        {"fs_mount": {"/a:/b": "/c"}},
        {"on_exit": "perhaps"},
        {"grace": -1},
        {"name": ""},
        {"name": "a/b"},
    ],
    ids=lambda option: next(iter(option)),
)
def test_a_bad_option_is_refused_by_name(option):
    with pytest.raises(PolicyError, match=next(iter(option))):
        Sandbox(**option)


def test_an_option_that_we_lack_is_refused():
    with pytest.raises(TypeError, match="policy_fn"):
        Sandbox(policy_fn=print)


def test_network_rules_and_denials():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        dial = [PYTHON, "-c", f"import socket; socket.create_connection({server.getsockname()})"]
        assert Sandbox(net_allow=[address]).run(dial).success
        result = Sandbox(net_local=True).run(dial)
    (denial,) = (denial for denial in result.denials if address in denial.target)
    assert not result.success and denial.count == 1 and denial.allow[0] == "--net-allow"


def test_explain_records_file_denials(outside):
    result = Sandbox(explain=True).run(["cat", outside / "secret"])
    (denial,) = (denial for denial in result.denials if denial.target == str(outside / "secret"))
    assert denial.allow[0] == "-r" and "cat" in denial.program


def test_limits():
    limited = Sandbox(max_open_files=77, max_file_size="1M", cpu_cores=[0], no_coredump=True)
    shown = limited.run(sh("ulimit -n; ulimit -f; ulimit -c; nproc")).stdout
    assert shown.split() == [b"77", b"2048", b"0", b"1"]
    grow = [PYTHON, "-c", "import time; x = b'x' * (200 << 20); time.sleep(600)"]
    assert Sandbox(max_memory=64 << 20).run(grow).reason is ExitReason.MEMORY


@pytest.fixture
def project(work):
    require(has_user_namespaces(), "user namespaces")
    for name in ("changed", "deleted"):
        (work / name).write_text("old\n")
    return work


EDIT = sh("echo new >added; echo new >changed; rm deleted")
EDITS = {Change("A", "added"), Change("M", "changed"), Change("D", "deleted")}


def files(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_dry_run(project):
    before = files(project)
    result = Sandbox(workdir=project).dry_run(EDIT)
    assert isinstance(result, DryRunResult) and result.success and set(result.changes) == EDITS
    assert files(project) == before
    with pytest.raises(PolicyError, match="workdir"):
        Sandbox(fs_writable=[project]).dry_run(EDIT)
    assert Sandbox(workdir=project, on_exit=BranchAction.ABORT).run(EDIT).success
    assert files(project) == before
    assert set(Sandbox(workdir=project).run(EDIT).changes) == EDITS
    assert files(project) == {"added": "new\n", "changed": "new\n"}


def test_with_commits_unless_it_raises(project):
    before, sandbox = files(project), Sandbox(workdir=project)
    with pytest.raises(KeyError), sandbox:
        assert sandbox.run(EDIT).success
        raise KeyError
    assert files(project) == before
    with sandbox:
        assert sandbox.run(EDIT).success and files(project) == before
    assert files(project) == {"added": "new\n", "changed": "new\n"}
    assert set(sandbox.outcome.changes) == EDITS


def test_a_conflict_raises_and_loses_neither_side(project, sandlock):
    with pytest.raises(SandboxError, match="changed"), Sandbox(workdir=project, name="ws") as box:
        assert box.run(EDIT).success
        (project / "changed").write_text("theirs\n")
    assert (project / "changed").read_text() == "theirs\n"
    assert "added" in sandlock("diff", "ws").ok().stdout
    sandlock("discard", "ws").ok()


def test_a_workspace_that_was_killed_from_outside_does_not_pass_for_committed(project, sandlock):
    with pytest.raises(SandboxError, match="on_exit"), Sandbox(workdir=project) as sandbox:
        assert sandbox.run(EDIT).success
        sandlock("kill", sandbox.name).ok()


def test_nor_does_one_whose_kill_is_still_under_way(project, sandlock):
    with pytest.raises(SandboxError, match="on_exit"), Sandbox(workdir=project, grace=0.2) as box:
        stubborn = box.popen(sh("trap '' TERM; echo up; sleep 600"), stdout=StdioMode.PIPED)
        with stubborn.stdout as out:
            assert out.readline() == b"up\n"
        sandlock.popen("kill", box.name, "--grace", 600)
        wait_for(lambda: box.inspect()["state"] == "ending")


def test_a_long_list_of_changes_arrives_whole(project):
    # Larger than a frame may be.
    folder = "/".join(["d" * 250] * 15)
    script = sh(f"mkdir -p {folder}; cd {folder}; seq 5000 | xargs touch")
    assert len(Sandbox(workdir=project).dry_run(script).changes) == 5015
    with Sandbox(workdir=project, on_exit=BranchAction.ABORT) as sandbox:
        assert sandbox.run(script).success
    assert len(sandbox.outcome.changes) == 5015


def test_view_options(project, outside):
    sandbox = Sandbox(
        fs_writable=[project],
        fs_denied=[project / "deleted"],
        fs_protected=[project / "changed"],
        fs_mount={"/mnt": f"{outside}:ro"},
        isolate=True,
        uid=7,
        gid=8,
    )
    result = sandbox.run(sh("id -u; id -g; cat /mnt/secret deleted; echo x >changed; cat changed"))
    assert result.stdout == b"7\n8\nsecret\nold\n"


def test_profiles(home, outside, monkeypatch):
    folder = home / ".config/sandlock/profiles"
    folder.mkdir(parents=True)
    (folder / "mine.toml").write_text(
        f'[filesystem]\nread = ["{outside}"]\n[limits]\nopen_files = 99\nfile_size = "1M"\n'
        '[program]\nclean_env = true\nenv = { A = "b=c" }\n'
    )
    assert {"mine", "python"} <= set(list_profiles())
    for sandbox in (load_profile("mine"), load_profile(folder / "mine.toml")):
        assert sandbox.fs_readable == [str(outside)] and sandbox.env == {"A": "b=c"}
        assert sandbox.run(sh(f"cat {outside}/secret; ulimit -n")).stdout == b"secret\n99\n"
    changed = load_profile("mine", fs_readable=[home], max_open_files=50, clean_env=False)
    assert len(changed.fs_readable) == 2 and changed.max_open_files == 50 and not changed.clean_env
    with pytest.raises(PolicyError, match="mine"):
        load_profile("mien")
    with pytest.raises(TypeError, match="num_cpus"):
        load_profile("mine", num_cpus=5)


def test_cpu_and_disk_keep_multikernels_names(sandlock, outside):
    profile = outside / "limits.toml"
    profile.write_text('[limits]\ncpu = 50\ndisk = "4M"\n')
    for sandbox in (Sandbox(max_cpu=50, max_disk="4M"), load_profile(profile)):
        with sandbox:
            limits = sandlock("stats", sandbox.name, "--json").json()[0]["limits"]
        assert (limits["cpu_percent"], limits["disk_bytes"]) == (50, 4 << 20)


def test_landlock_abi_version(monkeypatch):
    assert landlock_abi_version() == landlock_abi()
    monkeypatch.setenv("SANDLOCK_MAX_LANDLOCK_ABI", "1")
    assert landlock_abi_version() == 1


def test_confine(work, outside):
    printed = in_host(f"""
        import subprocess
        def readable():
            return not subprocess.run(
                ["cat", "{outside}/secret"], capture_output=True).returncode

        for option in ({{"max_memory": "1G"}}, {{"net_local": True}}, {{"clean_env": True}}):
            try:
                confine(Sandbox(**option))
            except PolicyError:
                print("refused")
        assert readable()
        confine(Sandbox(fs_writable=["."], allow_degraded=list(Protection)))
        assert not readable()
        open("new", "w").close()
        try:
            open("{outside}/secret")
        except PermissionError:
            print("denied")
    """)
    assert printed.split() == ["refused"] * 3 + ["denied"] and (work / "new").exists()
