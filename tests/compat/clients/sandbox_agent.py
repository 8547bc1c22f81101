"""The OpenAI Agents SDK's SandboxAgent on its E2B client."""

import asyncio
import io

from agents import RunConfig, Runner
from agents.extensions.sandbox import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import SandboxAgent, SandboxRunConfig
from agents.testing import ScriptedModel, assistant_message, function_call

COMMANDS = [
    {"cmd": "echo 6 7 >factors; pwd; whoami"},
    {"cmd": "tr ' ' x <factors; tty", "tty": True},
]


async def run_agent():
    steps = [[function_call("exec_command", one, call_id=str(n))] for n, one in enumerate(COMMANDS)]
    agent = SandboxAgent(name="Worker", model=ScriptedModel([*steps, [assistant_message("Done.")]]))
    options = E2BSandboxClientOptions(sandbox_type="e2b")
    config = RunConfig(sandbox=SandboxRunConfig(client=E2BSandboxClient(), options=options))
    result = await Runner.run(agent, "Do the task.", run_config=config)
    seen = str(result.to_input_list())
    assert result.final_output == "Done."
    assert all(text in seen for text in ("/workspace\\nuser", "6x7", "/dev/pts/")), seen


async def pause_and_resume(sandbox_type):
    client = E2BSandboxClient()
    options = E2BSandboxClientOptions(sandbox_type=sandbox_type, pause_on_exit=True)
    async with await client.create(options=options) as session:
        await session.write("note", io.BytesIO(b"kept"))
    async with await client.resume(session.state) as again:
        assert (await again.read("note")).read() == b"kept"
        assert again.state.sandbox_id == session.state.sandbox_id


asyncio.run(run_agent())
for kind in ("e2b", "e2b_code_interpreter"):
    asyncio.run(pause_and_resume(kind))
