"""`allow`, `revoke` and `on_access`."""

import asyncio
import threading

import pytest

import sandlock as sdk
from sandlock import Answer, PolicyError, Sandbox, SandboxError
from support import wait_for


@pytest.fixture
def cat(outside):
    return ["cat", str(outside / "secret")]


def test_allow_and_revoke(outside, cat):
    with Sandbox(adjustable=True) as sandbox:
        assert sandbox.allow(fs_readable=[outside]) == [] and sandbox.run(cat).success
        assert "stay open" in sdk.connect(sandbox.name).revoke(fs_readable=outside)[0]
        assert not sandbox.run(cat).success
        with pytest.raises(PolicyError, match="cannot change"):
            sandbox.allow(isolate=True)
        with pytest.raises(TypeError):
            sandbox.allow(readable=[outside])
    with pytest.raises(SandboxError, match="inside `with`"):
        sandbox.allow(fs_readable=[outside])


@pytest.mark.parametrize(
    ("reply", "asked", "works"),
    [
        (Answer.SANDBOX, 1, True),
        ("once", 2, True),
        (True, 2, True),
        (None, 1, False),
        (7, 1, False),
    ],
)
def test_the_callback_decides(cat, reply, asked, works):
    requests = []
    with Sandbox(on_access=lambda request: requests.append(request) or reply) as sandbox:
        assert [sandbox.run(cat).success for _ in range(2)] == [works, works]
    assert [(one.operation, one.target) for one in requests] == [("read", cat[1])] * asked
    assert requests[0].program.endswith("cat") and requests[0].allow == ["-r", cat[1]]


def test_each_fresh_sandbox_asks_and_leaves_no_thread(cat):
    before = threading.active_count()
    sandbox = Sandbox(on_access=lambda _: True)
    assert all(sandbox.run(cat).stdout == b"secret\n" for _ in range(10))
    assert (sandbox.cmd(cat) | sandbox.cmd(["cat"])).run().stdout == b"secret\n"
    wait_for(lambda: threading.active_count() == before)


@pytest.mark.parametrize("is_async", [False, True])
def test_one_that_throws_means_no(cat, caplog, is_async):
    def fail(_):
        raise ValueError("on purpose")

    async def fail_later(request):
        fail(request)

    result = Sandbox(on_access=fail_later if is_async else fail).run(cat)
    assert not result.success and result.denials[0].target == cat[1]
    assert "on purpose" in caplog.text


def test_coroutines_run_side_by_side_on_the_callers_loop(outside):
    (outside / "other").touch()

    async def main():
        loops, both = [], asyncio.Event()

        async def decide(_):
            loops.append(asyncio.get_running_loop())
            if len(loops) == 2:
                both.set()
            await both.wait()
            return Answer.ONCE

        async with Sandbox(on_access=decide) as sandbox:
            runs = [sandbox.run_async(["cat", outside / name]) for name in ("secret", "other")]
            assert all(result.success for result in await asyncio.gather(*runs))
        assert loops == [asyncio.get_running_loop()] * 2

    asyncio.run(main())


def test_a_connected_handle_answers_until_it_is_closed(cat):
    with Sandbox(ask=True) as sandbox:
        with sdk.connect(sandbox.name, on_access=lambda _: True):
            assert sandbox.run(cat).success
        assert not sandbox.run(cat).success
    with Sandbox() as sandbox, pytest.raises(SandboxError, match="--ask"):
        sdk.connect(sandbox.name, on_access=lambda _: True)


def test_a_coroutine_answers_a_blocking_call_inside_a_loop(cat):
    async def decide(_):
        return True

    async def main():
        assert Sandbox(on_access=decide, ask_timeout=3600).run(cat).success

    asyncio.run(main())
