"""OAuth for a server over HTTP. The SDK runs the protocol; this keeps the tokens and brings in the browser."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Literal, NoReturn
from urllib.parse import urlsplit

import httpx2
from mcp.client.auth import OAuthClientProvider
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull, OAuthClientMetadata, OAuthToken
from pydantic import AnyUrl, BaseModel, ValidationError

from unstep.config.settings import McpServer
from unstep.core.errors import SignInError
from unstep.core.secrets import Secrets
from unstep.models.keys import forget_key, load_key, save_key
from unstep.system.browser import Callback, ShowAddress, open_page


class SignInNeeded(SignInError):
    """The server wants the user in a browser, which opens only when they ask for it."""


class _Grant(BaseModel):
    """The stored format. One that cannot be read only means signing in again."""

    version: Literal[1] = 1
    client: OAuthClientInformationFull | None = None
    tokens: OAuthToken | None = None


class _Storage:
    """Keeps a grant beside the providers' keys. Nothing is saved until there are tokens."""

    def __init__(self, url: str, grant: _Grant, secrets: Secrets) -> None:
        self._url, self._grant, self._secrets = url, grant, secrets
        self._hide()

    async def get_tokens(self) -> OAuthToken | None:
        if self._grant.tokens:  # or else this is a fresh sign-in, which must not find an earlier one
            self._grant = await asyncio.to_thread(_load, self._url)
            self._hide()
        return self._grant.tokens

    async def set_tokens(self, tokens: OAuthToken) -> None:
        self._grant.tokens = tokens
        self._hide()
        await asyncio.to_thread(save_key, _name(self._url), self._grant.model_dump_json(ensure_ascii=True))

    async def get_client_info(self) -> OAuthClientInformationFull | None:
        return self._grant.client

    async def set_client_info(self, client_info: OAuthClientInformationFull) -> None:
        self._grant.client = client_info

    def _hide(self) -> None:
        if tokens := self._grant.tokens:
            self._secrets.add((tokens.access_token, tokens.refresh_token or ""))


class _SharedAuth(OAuthClientProvider):
    """Takes up tokens that another session has saved. A refresh token works once, and using it twice may revoke all."""

    async def async_auth_flow(self, request: httpx2.Request) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        context = self.context
        async with context.lock:
            if (tokens := await context.storage.get_tokens()) != context.current_tokens:
                context.clear_tokens()
                context.current_tokens, context.client_info = tokens, await context.storage.get_client_info()
        async with aclosing(super().async_auth_flow(request)) as flow:
            with suppress(StopAsyncIteration):
                request = await anext(flow)
                while True:
                    request = await flow.asend((yield request))


async def saved_auth(url: str, secrets: Secrets) -> OAuthClientProvider | None:
    """Uses and renews the tokens of an earlier sign-in, if there was one."""

    async def refuse(*_: object) -> NoReturn:
        raise SignInNeeded("its sign-in has expired")

    grant = await asyncio.to_thread(_load, url)
    if not grant.tokens:
        return None
    metadata = _metadata("http://localhost/callback")
    return _SharedAuth(url, metadata, _Storage(url, grant, secrets), refuse, refuse)


def browser_auth(server: McpServer, callback: Callback, show: ShowAddress, secrets: Secrets) -> OAuthClientProvider:
    """Starts afresh, since a client is registered for one callback address, whose port differs each time."""

    async def visit(page: str) -> None:
        show(page)
        await open_page(page)

    async def code() -> AuthorizationCodeResult:
        return AuthorizationCodeResult.model_validate(await callback.result())

    url, grant = str(server.url), _Grant()
    if server.client_id:
        grant.client = OAuthClientInformationFull(
            client_id=server.client_id,
            client_secret=server.client_secret,
            token_endpoint_auth_method="client_secret_post" if server.client_secret else "none",
        )
    return OAuthClientProvider(url, _metadata(callback.url), _Storage(url, grant, secrets), visit, code)


def forget_tokens(url: str) -> bool:
    return forget_key(_name(url))


def _metadata(callback_url: str) -> OAuthClientMetadata:
    return OAuthClientMetadata(
        client_name="Unstep", redirect_uris=[AnyUrl(callback_url)], token_endpoint_auth_method="none"
    )


def _name(url: str) -> str:
    """Tokens go by the address: another project may give the server's name to another one."""
    parts = urlsplit(url)
    return f"mcp {parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _load(url: str) -> _Grant:
    key = load_key(_name(url))
    try:
        return _Grant.model_validate_json(key.value) if key else _Grant()
    except ValidationError:
        return _Grant()
