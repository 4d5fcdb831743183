"""A sidecar written with the MCP project's SDK: stdio, or HTTP if given an argument."""

import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("python")


@server.tool(meta={"ui": {"resourceUri": "ui://python/sum"}})
def add(a: int, b: int, context: Context) -> str:
    """Add two numbers."""
    return f"{a + b} for {context.request_context.meta['planck/call']['agent']}"


@server.tool()
def die() -> str:
    """Stop at once."""
    os._exit(1)


@server.tool(meta={"planck/hook": "prompt", "planck/automatic": True})
def brief(task: str) -> str:
    return f"Python knows that you were asked: {task}"


@server.tool(meta={"planck/hook": "persistence"}, name="mirror")
def mirror(messages: list) -> str:
    return "ok"


if sys.argv[1:]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([listener])
else:
    server.run()
