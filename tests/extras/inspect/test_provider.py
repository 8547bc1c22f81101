"""What Inspect's checks leave open: the policy, the life of a sample, and whole evaluations."""

import subprocess
import sys

import anyio
import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash_session, text_editor
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentSpec,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)

import sandlock
from sandlock.inspect_ai import SandlockConfig, SandlockEnvironment
from support import guest


def sh(line):
    return ["sh", "-c", line]


@pytest.mark.anyio
async def test_a_sample_has_only_what_its_profile_grants(start, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", "made-up")
    (secret := tmp_path / "secret").write_text("text")
    (profile := tmp_path / "profile.toml").write_text(f'[filesystem]\nread = ["{secret}"]\n')
    plain, granted = await start(), await start(str(profile))
    assert "made-up" not in (await plain.exec(sh("env; cat /proc/*/environ"))).stdout
    with pytest.raises(OSError):
        await plain.read_file(str(secret))
    assert await granted.read_file(str(secret)) == "text"
    with pytest.raises(PermissionError):
        await granted.write_file(str(secret), "mine")


@pytest.mark.anyio
async def test_samples_share_no_file_and_write_no_project(start, tmp_path):
    config = SandlockConfig(options={"workdir": str(tmp_path)})
    first, second = await start(config), await start(config)
    for name in ("here", "/tmp/there", "/var/tmp/there", "-"):
        await first.write_file(name, "text")
        assert await first.read_file(name) == "text"
        with pytest.raises(FileNotFoundError):
            await second.read_file(name)
    await SandlockEnvironment.sample_cleanup("task", config, {"default": first}, False)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(SandboxUnavailableError):
        await first.exec(["true"])


@pytest.mark.anyio
async def test_a_server_outlasts_the_timeout_of_the_command_that_started_it(start):
    sample = await start()
    await sample.exec(sh("(sleep 1.5; echo >alive) >/dev/null 2>&1 &"), timeout=1)
    assert (await sample.exec(sh("until [ -e alive ]; do sleep 0.05; done"), timeout=30)).success


@pytest.mark.anyio
async def test_a_cancel_ends_the_tree(start):
    sample = await start()
    async with anyio.create_task_group() as group:
        group.start_soon(sample.exec, sh("setsid sleep 600 & echo $! >pid; wait"))
        await sample.exec(sh("until [ -s pid ]; do sleep 0.01; done"))
        group.cancel_scope.cancel()
    assert not (await sample.exec(sh("kill -0 $(cat pid)"))).success


@pytest.mark.anyio
async def test_limits_users_and_connecting(start):
    sample = await start(SandlockConfig(options={"max_cpu_time": 1}))
    with pytest.raises(OutputLimitExceededError):
        await sample.exec(["head", "-c", "20000000", "/dev/zero"])
    assert "--max-cpu-time" in (await sample.exec(sh("while :; do :; done"))).stderr
    assert (await sample.exec(["whoami"], user="user")).stdout == "user\n"
    with pytest.raises(SandboxUserUnsupportedError):
        await sample.exec(["true"], user="root")
    command = (await sample.connection()).command.split()
    assert b"user" in subprocess.check_output(command, input=b"whoami; exit\n")


def test_without_namespaces_a_sample_has_a_folder(tmp_path):
    script = """if 1:
        import asyncio, os
        from sandlock.inspect_ai import SandlockEnvironment as Provider
        async def main():
            samples = await Provider.sample_init("task", None, {})
            await samples["default"].write_file("sub/file", "text")
            result = await samples["default"].exec(["sh", "-c", "pwd; cat sub/file; ls ~"])
            await Provider.sample_cleanup("task", None, samples, False)
            folder, text = result.stdout.split()
            print(text, result.success, os.path.exists(folder))
        asyncio.run(main())"""
    done = subprocess.run([guest("container"), sys.executable, "-c", script], capture_output=True)
    assert done.stdout == b"text False False\n", done.stderr
    assert b"only a sample's own folder is writable" in done.stderr


def test_the_tools_that_inspect_puts_into_a_sandbox(tmp_path):
    def answer(output):
        output.usage = ModelUsage()  # or it would fetch a tokenizer
        return output

    calls = [
        ("text_editor", {"command": "view", "path": "/home/user/given.txt"}),
        ("bash_session", {"action": "type_submit", "input": "echo $((6 * 7))"}),
    ]
    outputs = [ModelOutput.for_tool_call("mockllm/model", *call) for call in calls]
    outputs.append(ModelOutput.from_content("mockllm/model", "done"))
    config = SandlockConfig(options={"max_memory": "1G"})
    task = inspect_ai.Task(
        dataset=[Sample(input="go", files={"/home/user/given.txt": "from the sample"})],
        solver=[use_tools(text_editor(), bash_session(wait_for_output=5)), generate()],
        sandbox=SandboxEnvironmentSpec("sandlock", config),
    )
    model = get_model("mockllm/model", custom_outputs=list(map(answer, outputs)))
    (log,) = inspect_ai.eval(task, model=model, log_dir=str(tmp_path))
    assert log.status == "success", log.error
    told = [message.text for message in log.samples[0].messages if message.role == "tool"]
    assert "from the sample" in told[0] and "42" in told[1]
    assert read_eval_log(log.location).eval.sandbox.config == config
    assert sandlock.list_sandboxes() == []
