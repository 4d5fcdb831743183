"""A server of the MCP project's SDK, with the SDK's own authorization server.

It prints its origin. With the argument `open` it asks for no sign-in, is mounted at `/mcp/`, and
also speaks the old SSE transport at `/old/sse`.
"""

import secrets
import socket
import sys
import time

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.routing import Mount

listener = socket.create_server(("127.0.0.1", 0))
ORIGIN = f"http://127.0.0.1:{listener.getsockname()[1]}"


class Provider:
    """Only stores. The SDK checks the client, the callback, PKCE and the scopes."""

    def __init__(self):
        self.clients, self.asked, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.renewals = 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        ticket = secrets.token_hex(8)
        self.asked[ticket] = (client, params)
        return f"{ORIGIN}/consent?ticket={ticket}"

    def consent(self, ticket):
        client, params = self.asked.pop(ticket)
        code = secrets.token_hex(16)
        self.codes[code] = AuthorizationCode(
            code=code,
            expires_at=time.time() + 300,
            client_id=client.client_id,
            **params.model_dump(exclude={"state"}),
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self.issue(client, code.scopes, code.resource)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        del self.refresh[token.token]
        self.renewals += 1
        return self.issue(client, scopes, token.resource)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        for tokens in (self.access, self.refresh):
            for key in [key for key, it in tokens.items() if it.client_id == token.client_id]:
                del tokens[key]

    def issue(self, client, scopes, resource):
        access, refresh = (f"dummy-{secrets.token_hex(16)}" for _ in range(2))
        grant = {"client_id": client.client_id, "scopes": scopes, "resource": resource}
        self.access[access] = AccessToken(token=access, **grant)
        self.refresh[refresh] = RefreshToken(token=refresh, **grant)
        return OAuthToken(
            access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes)
        )


def guarded_app():
    provider = Provider()
    auth = AuthSettings(
        issuer_url=ORIGIN,
        resource_server_url=f"{ORIGIN}/mcp",
        validate_token_resource=True,
        required_scopes=["notes"],
        client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["notes"]),
        revocation_options=RevocationOptions(enabled=True),
    )
    server = MCPServer("notes", auth_server_provider=provider, auth=auth, log_level="CRITICAL")

    @server.tool()
    def whoami() -> str:
        """Quote the caller's token, as a careless server would."""
        return f"you sent {get_access_token().token}"

    @server.tool()
    def expire() -> str:
        """End every access token."""
        provider.access.clear()
        return "expired"

    @server.custom_route("/consent", ["GET", "POST"])
    async def consent(request):
        if request.method == "POST":
            return RedirectResponse(provider.consent(request.query_params["ticket"]), 303)
        icon = '<link rel="icon" href="data:,">'
        return HTMLResponse(f'{icon}<form method="post"><button id="allow">Allow</button></form>')

    @server.custom_route("/counts", ["GET"])
    async def counts(request):
        return JSONResponse({"renewals": provider.renewals, "grants": len(provider.refresh)})

    return server.streamable_http_app()


def open_app():
    server = MCPServer("open", log_level="CRITICAL")

    @server.tool()
    def hello() -> str:
        return "hello"

    mounted = server.streamable_http_app(streamable_http_path="/")
    routes = [Mount("/mcp", mounted), Mount("/old", server.sse_app())]
    return Starlette(routes=routes, lifespan=lambda _: server.session_manager.run())


app = open_app() if sys.argv[1:] == ["open"] else guarded_app()
print(ORIGIN, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
