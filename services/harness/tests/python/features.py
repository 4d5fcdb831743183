"""A server with resources, prompts and questions: features.py stdio|http REVISION."""

import socket
import sys
from typing import Annotated, Literal

import anyio
import uvicorn
from mcp.server.mcpserver import (
    Context,
    Elicit,
    ElicitationResult,
    ListRoots,
    MCPServer,
    Resolve,
)
from mcp.shared.exceptions import MCPError, UrlElicitationRequiredError
from mcp_types import (
    Completion,
    ElicitRequest,
    ElicitRequestURLParams,
    InputRequiredResult,
    ListRootsResult,
    ResourceLink,
)
from pydantic import BaseModel, Field

transport, revision = sys.argv[1:]
IS_MODERN = revision == "2026-07-28"


async def one_revision(context, call_next):
    """The SDK speaks both, and a client has no reason to use the second unless it must."""
    if context.method == ("initialize" if IS_MODERN else "server/discover"):
        raise MCPError(-32022, "Unsupported protocol version", {"supported": [revision]})
    return await call_next(context)


server = MCPServer("inn", instructions="Book early.\nNever on Sundays.", middleware=[one_revision])


@server.resource("inn://menu", description="What there is to eat")
def menu() -> str:
    return "Soup"


@server.resource("inn://rooms/{number}")
def room(number: str) -> str:
    return f"Room {number} is free"


@server.tool()
def link():
    return ResourceLink(type="resource_link", name="room", uri="inn://rooms/7")


@server.prompt()
def greet(language: str, words: str = "nothing") -> str:
    """Greet a guest."""
    return f"In {language}, say: {words}"


@server.completion()
async def complete(ref, argument, context):
    known = {"language": ["French", "Old Frisian", "Welsh"], "words": [str(context.arguments)]}
    return Completion(values=[value for value in known[argument.name] if argument.value in value])


class Booking(BaseModel):
    nights: int = Field(ge=1, le=9)
    view: Literal["sea", "yard"]
    breakfast: bool = False


def ask_booking():
    return Elicit("Which <b>room</b>?", Booking)


@server.tool()
def book(booking: Annotated[ElicitationResult[Booking], Resolve(ask_booking)]) -> str:
    return booking.data.model_dump_json() if booking.action == "accept" else booking.action


visits = []


@server.tool()
def pay(context: Context) -> str | InputRequiredResult:
    visit = ElicitRequestURLParams(
        message="Pay first.", url="https://pay.example.org/1", elicitation_id="1"
    )
    if context.input_responses:
        return f"{context.input_responses['visit'].action} for {context.request_state}"
    if IS_MODERN:
        requests = {"visit": ElicitRequest(params=visit)}
        return InputRequiredResult(input_requests=requests, request_state="bill")
    if not visits:
        visits.append(visit)
        raise UrlElicitationRequiredError(visits)
    return "accept for bill"


def ask_roots():
    return ListRoots()


@server.tool()
def where(roots: Annotated[ListRootsResult, Resolve(ask_roots)], context: Context) -> str:
    return f"{roots.roots[0].uri} in {context.protocol_version}"


@server.tool()
async def clean(context: Context) -> str:
    """Reports until it is cancelled."""
    while True:
        await context.report_progress(1, 4, "Sweeping")
        await anyio.sleep(0.2)


@server.tool()
async def extend(context: Context) -> str:
    server.add_tool(lambda: "warm", name="sauna")
    await (
        context.notify_tools_changed() if IS_MODERN else context.session.send_tool_list_changed()
    )
    return "built"


if transport == "http":
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
    uvicorn.Server(config).run([listener])
else:
    server.run()
