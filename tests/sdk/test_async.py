"""asyncio."""

import asyncio
import os
import threading

import pytest

from sandlock import ExitReason, Sandbox, StdioMode
from sdk.helpers import TREE, gone, open_fds, sh, tree_pids
from support import alive

PIPED = StdioMode.PIPED


async def until(probe):
    while not probe():
        await asyncio.sleep(0.002)


def test_commands_run_together_without_threads(box, work):
    count = 12

    async def main():
        os.mkfifo("gate")
        gate = os.open("gate", os.O_RDWR)
        threads, fds = len(os.listdir("/proc/self/task")), open_fds()
        scripts = [f"touch {n}; head -c1 gate; echo {n}" for n in range(count)]
        runs = asyncio.gather(*(box.run_async(sh(script)) for script in scripts))
        await until(lambda: len(os.listdir()) == count + 1)
        assert len(os.listdir("/proc/self/task")) == threads
        os.write(gate, b"x" * count)
        assert [result.stdout for result in await runs] == [b"x%d\n" % n for n in range(count)]
        assert open_fds() == fds
        os.close(gate)

    asyncio.run(main())


@pytest.mark.parametrize("how", ["run", "wait", "pipeline"])
def test_cancel_ends_the_tree_before_it_propagates(box, work, how):
    async def main():
        calls = {
            "run": lambda: box.run_async(TREE, timeout=600),
            "wait": lambda: box.spawn(TREE).wait_async(),
            "pipeline": lambda: (box.cmd(TREE) | box.cmd(["cat"])).run_async(),
        }
        task = asyncio.create_task(calls[how]())
        await asyncio.sleep(0)  # a task that is cancelled before its first step never runs
        await until((work / "pids").exists)
        # The loop goes on during the grace, and more cancels do not cut the clean-up short.
        cancels = 0
        while task.cancel():
            cancels += 1
            await asyncio.sleep(0.005)
        assert task.cancelled() and gone(tree_pids()) and cancels > 1

    asyncio.run(main())


def test_a_caller_that_is_already_cancelled_starts_nothing(monkeypatch):
    monkeypatch.setenv("SANDLOCK_PROGRAM", "/nonexistent")  # a start would be a SandboxError

    async def main():
        asyncio.current_task().cancel()
        await Sandbox().run_async(["true"])

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())


def test_a_retry_never_overlaps_the_attempt_before_it(box, work):
    attempt = ["flock", "--nonblock", "lock", *TREE]

    async def main():
        for _ in range(3):
            task = asyncio.create_task(box.run_async(attempt))
            await until(lambda task=task: task.done() or (work / "pids").exists())
            (work / "pids").unlink()
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(task, 0.001)
        for _ in range(3):
            assert (await box.run_async(attempt, timeout=0.1)).reason is ExitReason.TIMEOUT

    asyncio.run(main())


def test_several_tasks_and_a_thread_wait_for_one_process(box):
    async def main():
        process = box.spawn(["sleep", "600"])
        thread = threading.Thread(target=process.wait)
        thread.start()
        waits = asyncio.gather(process.wait_async(), box.wait_async())
        await asyncio.sleep(0)
        await process.terminate_async()
        assert [result.reason for result in await waits] == [ExitReason.KILLED] * 2
        thread.join()

    asyncio.run(main())


def test_pipes(box):
    data = os.urandom(1 << 20) * 4

    async def main():
        async with box.popen(["tee", "/dev/stderr"], PIPED, PIPED, PIPED) as process:

            async def feed():
                await process.write_async(data)
                return await process.wait_async()

            async def collect(stream):
                chunks = []
                while chunk := await process.read_async(stream):
                    chunks.append(chunk)
                return b"".join(chunks)

            result, out, err = await asyncio.gather(feed(), collect("stdout"), collect("stderr"))
            assert result.success and out == data and err == data

    asyncio.run(main())


def test_terminal_survives_a_cancelled_read(box):
    async def main():
        async with box.terminal(sh("stty -echo; echo; read x; echo got $x")) as terminal:
            assert await terminal.read_async() == b"\r\n"
            assert await terminal.read_async(0.01) == b""
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(terminal.read_async(), 0.01)
            await terminal.write_async("it\n")
            result, text = await asyncio.gather(terminal.wait_async(), terminal.read_async())
            assert result.success and text.startswith(b"got it")

    asyncio.run(main())


def test_async_with():
    async def main():
        async with Sandbox() as sandbox:
            result = await sandbox.run_async(sh("sleep 600 >/dev/null 2>&1 & echo $!"))
            assert alive(int(result.stdout))
        assert not alive(int(result.stdout))

    asyncio.run(main())
