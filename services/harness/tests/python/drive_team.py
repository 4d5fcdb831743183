"""Drives a team with the MCP project's SDK, given the binary's path or the URL of /mcp."""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from mcp.types import Implementation


def transport(target):
    if target.startswith("http://"):
        client = create_mcp_http_client({"Authorization": f"Bearer {os.environ['KEY']}"})
        return streamable_http_client(target, http_client=client)
    return stdio_client(StdioServerParameters(command=target, args=["mcp"], env=dict(os.environ)))


async def drive(client):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        return result.structured_content or result.content[0].text

    team = (await call("list_teams"))["default_team"]
    session = (await call("start_session", team=team))["session_id"]
    await call("send_prompt", session_id=session, text="Have Ann write a word down.")
    questions = []
    while True:
        result = await call("wait_for_result", session_id=session)
        if result["status"] == "question":
            questions.append(result["question"])
            await call("send_prompt", session_id=session, text="walrus")
        elif result["status"] != "working":
            break
    bead = (await call("bd_create", title="Review the word")).split()[1]
    await call("bd_claim", id=bead)
    search = await call("search_workspace", query="walrus")
    return {
        "questions": questions,
        "result": result,
        "search": search,
        "board": await call("bd_list"),
    }


async def main():
    me = Implementation(name="driver", version="1")
    async with Client(transport(sys.argv[1]), client_info=me) as client:
        print(json.dumps(await drive(client)))


asyncio.run(main())
