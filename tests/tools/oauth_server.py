"""An MCP server behind OAuth, both from the SDK. It approves every sign-in at once."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager

import uvicorn
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.shared.auth import OAuthToken

from tests.support.waiting import wait_for


class Authority:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.visits = 0
        self.denies = False

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.visits += 1
        code, fields = secrets.token_hex(), params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 600, client_id=client.client_id, **fields
        )
        outcome = {"error": "access_denied"} if self.denies else {"code": code}
        return construct_redirect_uri(str(params.redirect_uri), state=params.state, **outcome)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        self.access[access] = AccessToken(token=access, client_id=client.client_id, scopes=[])
        self.refresh[refresh] = RefreshToken(token=refresh, client_id=client.client_id, scopes=[])
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.pop(refresh_token, None)  # each works once

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        return await self.exchange_authorization_code(client, None)

    async def load_access_token(self, token):
        return self.access.get(token)


@contextmanager
def serving(transport="http"):
    """Yields the authority, with the server's address as its `url`."""
    authority = Authority()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        authority.url = f"{origin}/{'sse' if transport == 'sse' else 'mcp'}"
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=authority.url,
            validate_token_resource=False,
            client_registration_options=ClientRegistrationOptions(enabled=True),
        )
        mcp = MCPServer("guarded", auth_server_provider=authority, auth=settings, log_level="CRITICAL")

        @mcp.tool()
        def double(number: int) -> int:
            return 2 * number

        app = mcp.sse_app() if transport == "sse" else mcp.streamable_http_app()
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        wait_for(lambda: server.started)
        try:
            yield authority
        finally:
            server.should_exit = True
            thread.join()
