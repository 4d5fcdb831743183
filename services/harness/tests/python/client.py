"""Uses the bundled sidecar with the MCP project's SDK, given the binary's path or a URL."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

CALLS = {
    "search_workspace": {"query": "skill"},
    "read": {"path": "src/skills.rs"},
    "update_memory": {"content": "From Python."},
}


def transport(target):
    if target.startswith("http://"):
        headers = {"Authorization": f"Bearer {os.environ['PLANCK_SIDECAR_TOKEN']}"}
        return streamable_http_client(target, http_client=create_mcp_http_client(headers))
    return stdio_client(
        StdioServerParameters(command=target, args=["sidecar"], env=dict(os.environ))
    )


async def main():
    async with Client(transport(sys.argv[1])) as client:
        report = {"tools": [tool.name for tool in (await client.list_tools()).tools]}
        for name, arguments in CALLS.items():
            report[name] = (await client.call_tool(name, arguments)).content[0].text
    print(json.dumps(report))


asyncio.run(main())
