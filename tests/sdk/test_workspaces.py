"""Deferred writes, snapshots, forks and images."""

import gc
import pickle
import warnings

import pytest

from sandlock import BranchAction, PolicyError, Sandbox, SandboxError, connect, pull_image
from sdk.helpers import sh
from support import has_user_namespaces, require
from support.images import Image, busybox
from view.helpers import populate, states, stored, texts

WORK = sh("echo work > f")


@pytest.fixture(autouse=True)
def namespaces():
    require(has_user_namespaces(), "user namespaces")


def in_a_block(box):
    with box:
        box.run(WORK)


@pytest.mark.parametrize("ending", ["commit", "abort"])
@pytest.mark.parametrize(
    "run", [lambda box: box.run(WORK), lambda box: box.spawn(WORK).wait(), in_a_block]
)
def test_deferred_writes_wait_for_a_decision(work, run, ending):
    box = Sandbox(workdir=work, on_exit=BranchAction.DEFER, name="named")
    assert not box.pending
    run(box)
    assert box.pending and texts(work) == {}
    getattr(box, ending)()
    assert texts(work) == ({"f": "work\n"} if ending == "commit" else {})
    assert not box.pending and stored() == []
    with pytest.raises(SandboxError, match="no writes are pending"):
        box.commit()


def test_a_conflict_leaves_them_pending(work):
    box = Sandbox(workdir=work, on_exit=BranchAction.DEFER)
    box.run(WORK)
    populate(work, {"f": "theirs"})
    with pytest.raises(SandboxError, match="conflict"):
        box.commit()
    assert box.pending
    (work / "f").unlink()
    box.commit()
    assert texts(work) == {"f": "work\n"}


def test_pending_writes_are_not_crowded_out(work):
    boxes = [Sandbox(workdir=work, on_exit=BranchAction.DEFER) for _ in range(25)]
    for box in boxes:
        box.run(WORK)
    Sandbox(workdir=work).run(sh("touch g; exit 1"))
    boxes[0].commit()
    assert texts(work) == {"f": "work\n"}


def test_a_failure_is_set_aside_unless_abort_was_given(sandlock, work, caplog):
    failing = sh("echo work > f; exit 1")
    explicit = pickle.loads(pickle.dumps(Sandbox(workdir=work, on_error=BranchAction.ABORT)))
    assert explicit.run(failing).workspace is None and stored() == []
    box = Sandbox(workdir=work)
    assert (box.on_exit, box.on_error) == (BranchAction.COMMIT, BranchAction.ABORT)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        name = box.run(failing).workspace
    assert f"sandlock commit {name}" in caplog.text and not box.pending
    with pytest.raises(KeyError), box:
        box.run(WORK)
        raise KeyError
    assert states(sandlock) == {name: "aside", box.outcome.workspace: "aside"}


def test_terminate_is_as_kill(sandlock, work):
    box = connect(sandlock.start("--workdir", work, "--on-exit", "commit"))
    box.run(WORK)
    assert Sandbox(from_snapshot=box.snapshot("s")).run(["cat", "f"]).stdout == b"work\n"
    box.terminate()
    assert texts(work) == {"f": "work\n"}


def test_forks_go_their_own_ways(work):
    with Sandbox(workdir=work, on_exit=BranchAction.ABORT, env={"WHO": "parent"}) as parent:
        parent.run(WORK)
        forks = [parent.fork(on_exit=BranchAction.DEFER, env={"WHO": who}) for who in "ab"]
        parent.run(["rm", "f"])
    for fork in forks:
        with fork:
            fork.run(sh("echo $WHO >> f"))
    later = forks[0].fork()
    assert later.run(["cat", "f"]).stdout == b"work\na\n" and texts(work) == {}
    later.abort()
    forks[0].abort()
    forks[1].commit()
    assert texts(work) == {"f": "work\nb\n"}
    del later
    del forks, fork
    gc.collect()
    assert stored() == []


def test_a_snapshot_needs_a_workspace(work):
    with pytest.raises(SandboxError, match="inside `with`"):
        Sandbox(workdir=work).snapshot()
    with Sandbox() as box, pytest.raises(PolicyError, match="no workspace"):
        box.fork()


@pytest.mark.parametrize("cache", [None, "cache"])
def test_an_image(work, cache):
    made = Image(busybox(), Entrypoint=["echo"], Cmd=["hi"], Env=["A=b"], WorkingDir="/etc")
    image = pull_image(made.layout(work / "oci"), cache_dir=cache)
    assert image.rootfs.startswith(str(work / "cache")) == bool(cache)
    assert (image.config.env, image.config.working_dir) == (("A=b",), "/etc")
    assert Sandbox(image=image).run(image.config.default_cmd()).stdout == b"hi\n"
    with Sandbox(image=image) as box:
        box.run(sh("echo $A > /installed"))
        assert box.fork().run(["cat", "/installed"]).stdout == b"b\n"


def test_an_image_by_its_reference(work):
    assert (
        Sandbox(image=Image(busybox()).layout(work / "oci")).run(["ls", "/home"]).stdout == b"app\n"
    )
    with pytest.raises(SandboxError, match="No such file"):
        pull_image("oci:missing")
    with pytest.raises(PolicyError, match="name an image as"):
        Sandbox(image="Not A Name")
