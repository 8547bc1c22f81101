"""client.py MODE: the official Python client uses each tool, and cancels a call."""

import os
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters


async def main(mode):
    shared = Path.home() / "shared"
    shared.mkdir()
    flags = ["mcp", "--workdir", ".", "-w", str(shared)]
    server = StdioServerParameters(command="sandlock", args=flags, env=dict(os.environ))
    async with Client(server, mode=mode) as client:
        unused = {tool.name for tool in (await client.list_tools()).tools}

        async def call(tool, /, **arguments):
            unused.discard(tool)
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result
            return result.content[0].text

        await call("snapshot", name="empty")
        await call("write_file", path="note", content="é\n")
        assert await call("read_file", path="note") == "é\n"
        assert "note" in await call("list_files") and "+é" in await call("diff")
        await call("terminal_open", command="cat")
        assert "hi\nhi" in await call("terminal_type", terminal=1, text="hi\n")
        assert "waiting for input" in await call("terminal_read", terminal=1, wait_seconds=0)
        await call("terminal_close", terminal=1)
        await call("restore", name="empty")
        assert (await client.call_tool("run", {"command": "cat note"})).is_error

        pid = shared / "pid"
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: call("run", command=f"echo $$ >{pid}; exec sleep 600"))
            while not (pid.exists() and pid.read_text()):
                await anyio.sleep(0.01)
            group.cancel_scope.cancel()
        while Path("/proc", pid.read_text().strip()).exists():
            await anyio.sleep(0.01)
        assert not unused
        print(client.protocol_version)


anyio.run(main, sys.argv[1])
