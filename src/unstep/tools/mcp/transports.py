"""Opens the line to a server, and says why it failed."""

import logging
import os
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from unstep.config.settings import McpServer
from unstep.core.errors import ToolError
from unstep.core.text import one_line

# With no handler of their own, the SDK's complaints about a server would go to the user's terminal.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())

_KEPT_BYTES = 4096


class Transport:
    """One server's pipes or HTTP client."""

    def __init__(self, server: McpServer, env: Mapping[str, str]) -> None:
        self._server = server
        self._env = env
        self._stderr = b""
        self._status = 0  # of the latest HTTP answer to a message

    @property
    def last_words(self) -> str:
        """What the server said that may explain a failure."""
        if self._status in (401, 403):
            return f"HTTP {self._status}: give it a token under headers"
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
            opened = sse_client(server.url, server.headers, timeout=30, sse_read_timeout=86400)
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
            async with stdio_client(parameters, stderr) as streams:
                yield streams

    def _drain(self, reader: int) -> None:
        while chunk := os.read(reader, 65536):
            self._stderr = (self._stderr + chunk)[-_KEPT_BYTES:]
        os.close(reader)

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = response.status_code

        timeout = httpx2.Timeout(30, read=None)
        async with (
            httpx2.AsyncClient(headers=self._server.headers, timeout=timeout, event_hooks={"response": [note]}) as http,
            streamable_http_client(url, http_client=http, keep_open_on_network_error=True) as streams,
        ):
            yield streams
