"""Each name of multikernel/sandlock works here, or says that it is lacking."""

import dataclasses
import importlib
import inspect
from pathlib import Path

import pytest

import sandlock as package
from sandlock import BranchAction, ExitReason, PolicyError, Sandbox, StdioMode
from sdk.helpers import sh
from support import ROOT, wait_for

LACKS = "is a feature of multikernel/sandlock that this sandlock lacks"
PAGE = (ROOT / "docs/multikernel.md").read_text()
THEIRS = Path(__file__).with_name("multikernel-0.9.0.txt").read_text().splitlines()[1:]
# Its keywords that ours are given under, in the tests below.
ALIASES = {"cmd", "args", "policy", "name"}


def test_every_name_is_there_or_says_why_not():
    stage = Sandbox().cmd(["true"])
    with Sandbox().spawn(["true"]) as process:
        owners = {
            "": package,
            "Sandbox": Sandbox(),
            "Process": process,
            "Result": process.wait(),
            "Change": package.Change("A", "path"),
            "Image": package.Image("/"),
            "ImageConfig": package.ImageConfig(),
            "Stage": stage,
            "Pipeline": stage | stage,
            "GatherPipeline": stage.as_("a") | stage,
        }
    unexplained = []
    for name, *parameters in map(str.split, THEIRS):
        owner, _, member = name.rpartition(".")
        try:
            found = getattr(owners[owner], member)
        except (AttributeError, ImportError) as error:
            unexplained += [name] * (LACKS not in str(error))
            continue
        if parameters:
            assert set(parameters) <= ALIASES | set(inspect.signature(found).parameters), name
    assert unexplained == ["Sandbox.fs_mount_ro", "Process.ports"]
    assert "`fs_mount_ro`" in PAGE and "`ports()`" in PAGE


def test_its_keywords():
    sandbox = Sandbox()
    assert sandbox.run(cmd=["echo", "a"], timeout=5).stdout == b"a\n"
    assert sandbox.cmd(args=["echo", "b"]).run(timeout=5).stdout == b"b\n"
    assert sandbox.run_interactive(cmd=["false"]) == 1
    assert sandbox.popen(cmd=["true"], stdin=StdioMode.NULL).wait(timeout=5).success
    sandbox.spawn(cmd=["true"])
    sandbox.create(cmd=["false"])
    sandbox.start()
    assert sandbox.wait().exit_code == 1
    assert package.load_profile(name="python").name is None
    with pytest.raises(TypeError):
        sandbox.run(["true"], cmd=["false"])


def test_a_wait_of_zero_takes_what_has_ended_and_ends_the_rest(box):
    assert box.spawn(["sleep", "600"]).wait(timeout=0).reason is ExitReason.TIMEOUT
    process = box.spawn(["true"])
    wait_for(lambda: not process.is_running)
    assert process.wait(timeout=0).success


def test_its_modules():
    from sandlock.inputs import inputs
    from sandlock.sandbox import Sandbox as Same

    assert Same is Sandbox is package.sandbox.Sandbox and package.inputs is inputs
    for name in ("mcp", "guard", "handler", "presets"):
        with pytest.raises(ImportError, match=LACKS):
            importlib.import_module(f"sandlock.{name}")
    with pytest.raises(ImportError, match=LACKS):
        from sandlock import Checkpoint  # noqa: F401


@pytest.mark.parametrize(
    ("name", "value"), [("policy_fn", print), ("random_seed", 0), ("gpu_devices", [])]
)
def test_a_lacking_option_is_never_ignored(name, value):
    sandbox = Sandbox(**{name: None})
    with pytest.raises(TypeError, match=f"{name} {LACKS}"):
        Sandbox(**{name: value})
    with pytest.raises(TypeError, match=LACKS):
        setattr(sandbox, name, value)
    with pytest.raises(TypeError, match=LACKS):
        sandbox.fork(4)


@pytest.mark.parametrize(
    "words",
    [
        *(
            f"run {flag}"
            for flag in ("--gpu=0", "--num-cpus 2", "--time-start x", "--random-seed 1")
        ),
        *(
            f"run --{flag}"
            for flag in ("no-huge-pages", "no-randomize-memory", "deterministic-dirs")
        ),
        "run --net-allow icmp://localhost",
        "learn --collapse",
    ],
)
def test_a_lacking_flag_says_so_and_suggests_no_other(sandlock, words):
    assert "did you mean" not in sandlock(*words.split(), "--", "true").refused(LACKS).stderr


def test_its_short_flag_for_cpu(sandlock):
    assert sandlock.inspect(sandlock.start("-c", "50"))["policy"]["max_cpu"] == 50


def test_read_only_mounts(outside, work):
    (work / "in").mkdir()
    given, assigned = Sandbox(fs_mount_ro={f"{work}/in": outside}), Sandbox()
    assigned.fs_mount_ro = {f"{work}/in": outside}
    for sandbox in (given, assigned, dataclasses.replace(given)):
        result = sandbox.run(sh(f"cat {work}/in/secret; touch {work}/in/new"))
        assert result.stdout == b"secret\n" and not result.success
    assert Sandbox(fs_mount={f"{work}/in": outside}).run(["touch", f"{work}/in/new"]).success


def test_a_conflict_is_its_exception(work):
    sandbox = Sandbox(workdir=work, on_exit=BranchAction.DEFER)
    sandbox.run(sh("echo in >file"))
    (work / "file").write_text("out")
    with pytest.raises(package.BranchConflictError):
        sandbox.commit()
    sandbox.abort()


def test_confine_raises_what_either_project_catches():
    for kind in (package.ConfinementError, PolicyError):
        with pytest.raises(kind):
            package.confine(policy=Sandbox(max_memory="1G"))


def test_its_small_functions(sandlock):
    assert package.parse_ports([443, "80, 9000-9002", "80"]) == [80, 443, 9000, 9001, 9002]
    for wrong in (65536, -1, "9-8", "", "a", True):
        with pytest.raises(ValueError):
            package.parse_ports([wrong])
    sandlock.at_abi(package.min_landlock_abi()).run("true").ok()
    sandlock.at_abi(package.min_landlock_abi() - 1).run("true").refused()
