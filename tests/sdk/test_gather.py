"""Many producers, each in a sandbox of its own, and one consumer."""

import asyncio
import functools
import operator

import pytest

from sandlock import ExitReason, PolicyError, Sandbox
from sdk.helpers import sh
from support import BUILD, PYTHON, ROOT, alive


def producers(box, count):
    return functools.reduce(
        operator.add, (box.cmd(["echo", str(n)]).as_(f"n{n}") for n in range(count))
    )


def test_the_consumer_reads_each_by_name_and_has_none_of_their_grants(outside):
    reader = Sandbox(fs_readable=[outside]).cmd(["cat", outside / "secret"])
    flood = Sandbox().cmd(sh("seq 200000; echo said >&2; exit 3"))
    script = f"""if 1:
        import os
        from sandlock import inputs
        print(list(inputs), "no" in inputs, inputs["secret"] * 2, len(inputs["flood"]))
        open("{outside}/secret")"""
    consumer = Sandbox(fs_readable=[BUILD / "python", ROOT / "python"]).cmd([PYTHON, "-c", script])
    result = (flood.as_("flood") + reader.as_("secret") | consumer).run(60)
    assert result.stdout == b"['flood', 'secret'] False secret\nsecret\n 1288895\n"
    assert result.stderr.startswith(b"said\n") and b"PermissionError" in result.stderr
    assert [stage.exit_code for stage in result.stages] == [3, 0, 1]


@pytest.mark.parametrize("count", [1, 2, 17])
def test_the_consumer_has_those_descriptors_and_no_other(box, count):
    line = "for pair in ${_SANDLOCK_GATHER//,/ }; do echo ${pair%:*}=$(cat <&${pair#*:}); done"
    consumer = box.cmd(["bash", "-c", f"{line}; exec ls /proc/self/fd"])
    words = asyncio.run((producers(box, count) | consumer).run_async()).stdout.decode().split()
    assert words[:count] == [f"n{n}={n}" for n in range(count)]
    assert sorted(map(int, words[count:])) == list(range(count + 3))  # one is ls's own


def test_a_timeout_ends_them_all(box):
    stuck = box.cmd(sh("echo $$ >&2; exec sleep 600"))
    result = (stuck.as_("a") + stuck.as_("b") | stuck).run(timeout=1)
    assert result.reason is ExitReason.TIMEOUT
    assert not any(alive(int(pid)) for pid in result.stderr.split())


def test_a_consumer_that_is_missing_holds_no_producer_up(box):
    flood = box.cmd(["yes"])
    assert (flood.as_("a") + flood.as_("b") | box.cmd(["absent"])).run().exit_code == 127


def test_what_is_refused_runs_nothing(box, work):
    touch = box.cmd(["touch", "ran"])
    wrong = [touch.as_("a") + touch.as_(name) for name in ("a", "", "b:4", "b,c")]
    for gather in (*wrong, producers(box, 17) + touch.as_("more")):
        with pytest.raises(PolicyError):
            (gather | touch).run()
    with pytest.raises(PolicyError):
        (touch.as_("a") | Sandbox(fs_readable=["absent"]).cmd(["true"])).run()
    assert not (work / "ran").exists()
