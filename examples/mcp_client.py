"""What an agent sees of `sandlock mcp`. It needs `pip install mcp`."""

import asyncio
import os

from mcp import Client, StdioServerParameters
from mcp.types import TextContent


async def main() -> None:
    flags = ["mcp", "--workdir", ".", "--on-exit", "abort"]
    server = StdioServerParameters(command="sandlock", args=flags, env=dict(os.environ))
    async with Client(server) as client:
        for tool, arguments in [
            ("run", {"command": "echo hello > greeting"}),
            ("diff", {}),
            ("run", {"command": "touch ~/outside"}),
        ]:
            result = await client.call_tool(tool, arguments)
            print(*(part.text for part in result.content if isinstance(part, TextContent)))


asyncio.run(main())
