"""Opens the line to a server, and says why it failed."""

import asyncio
import logging
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from unstep.config.settings import McpServer
from unstep.core.errors import ToolError
from unstep.core.text import one_line
from unstep.system.network import proxy_for, tls_context

# With no handler of their own, the SDK's complaints about a server would go to the user's terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())

_KEPT_BYTES = 4096


class Transport:
    """One server's pipes or HTTP client."""

    def __init__(
        self, server: McpServer, env: Mapping[str, str], auth: httpx2.Auth | None, on_exit: Callable[[], None]
    ) -> None:
        self._server = server
        self._env = env
        self._auth = auth
        self._on_exit = on_exit
        self._stderr = b""
        self._status = 0  # of the latest HTTP answer to a message

    @property
    def wants_sign_in(self) -> bool:
        return self._status == 401 and "authorization" not in map(str.lower, self._server.headers)

    @property
    def last_words(self) -> str:
        """What the server said that may explain a failure."""
        if self._status in (401, 403) and self._server.headers:
            return f"HTTP {self._status}: check the token in its headers"
        if self._status >= 400:
            return f"HTTP {self._status}"
        lines = [line.strip() for line in self._stderr.decode(errors="replace").splitlines() if line.strip()]
        errors = [line for line in lines if "error" in line.lower()]
        return one_line((errors or lines or [""])[-1], 300)

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Any]:
        server = self._server
        if not server.url:
            opened = self._stdio()
        elif server.type == "sse":
            opened = sse_client(server.url, sse_read_timeout=86400, httpx_client_factory=self._client)
        else:
            opened = self._http(server.url)
        async with opened as streams:
            yield streams

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        server = self._server
        if not os.path.isdir(str(server.cwd)):
            raise ToolError(f"its folder {server.cwd} does not exist")
        parameters = StdioServerParameters(
            command=str(server.command), args=list(server.args), env={**self._env, **server.env}, cwd=server.cwd
        )
        reader, writer = os.pipe()
        threading.Thread(target=self._drain, args=(reader,), name="MCP stderr", daemon=True).start()
        with open(writer, "w") as stderr:
            async with stdio_client(parameters, stderr) as (read, write), anyio.create_task_group() as tasks:
                relayed, received = anyio.create_memory_object_stream[Any]()
                tasks.start_soon(self._relay, read, relayed)
                yield received, write
                tasks.cancel_scope.cancel()

    async def _relay(self, read: Any, relayed: Any) -> None:
        """The SDK tells only a waiting call that the server has gone. This notices it between calls too."""
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async with relayed:
                async for message in read:
                    await relayed.send(message)
            self._on_exit()

    def _drain(self, reader: int) -> None:
        while chunk := os.read(reader, 65536):
            self._stderr = (self._stderr + chunk)[-_KEPT_BYTES:]
        os.close(reader)

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        async with (
            self._client() as http,
            streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
        ):
            yield streams

    def _client(self, headers: object = None, timeout: object = None, auth: object = None) -> httpx2.AsyncClient:
        """The arguments are those that the SDK gives a factory, and are not used."""

        async def note(response: httpx2.Response) -> None:
            # Not the requests of OAuth, nor a refusal of the optional stream of notifications.
            request = response.request
            if self._server.type == "sse" or (request.method == "POST" and request.url == self._server.url):
                self._status = response.status_code

        return httpx2.AsyncClient(
            headers=self._server.headers,
            auth=self._auth,
            transport=_ByProxy(),
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [note]},
        )


class _ByProxy(httpx2.AsyncBaseTransport):
    """Chooses the proxy for each request, since the sign-in may be on another host than the server."""

    def __init__(self) -> None:
        self._pools: dict[str | None, httpx2.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        proxy, tls = proxy_for(str(request.url)), await asyncio.to_thread(tls_context)
        if proxy not in self._pools:
            self._pools[proxy] = httpx2.AsyncHTTPTransport(verify=tls, proxy=proxy)
        return await self._pools[proxy].handle_async_request(request)

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()
