"""One live session with one server. Importing this imports the SDK, which is slow."""

import asyncio
from collections.abc import Callable, Mapping

import anyio
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from unstep import __version__
from unstep.config.settings import McpServer
from unstep.core.errors import ToolError
from unstep.core.text import one_line
from unstep.tools.arguments import ToolArguments
from unstep.tools.base import Output
from unstep.tools.mcp.results import as_output
from unstep.tools.mcp.transports import Transport

START_LIMIT = 60  # `npx` may have to download the server first
_MAX_PAGES = 50


class Disconnected(ToolError):
    """The session is over. The message is a phrase that says why."""


class ServerConnection:
    """Lists and calls one server's tools."""

    def __init__(self, server: McpServer, env: Mapping[str, str]) -> None:
        self._server = server
        self._transport = Transport(server, env)
        self._client: Client | None = None
        self._ending = Disconnected("its connection is closed")
        self._tools_changed = asyncio.Event()
        # The SDK shields its clean-up from anyio's cancellation, but not from asyncio's.
        self._scope = anyio.CancelScope()

    async def serve(self, offer: Callable[[list[types.Tool]], None]) -> None:
        """Holds the session open until `stop`, passing on each list of tools. Raises `Disconnected` if it fails."""
        try:
            with self._scope, anyio.fail_after(START_LIMIT) as starting:
                async with self._new_client() as self._client:
                    while True:
                        offer(await _all_tools(self._client))
                        starting.deadline = float("inf")
                        await self._tools_changed.wait()
                        self._tools_changed.clear()
        except Exception as error:  # whatever a server provokes in the SDK costs only that server
            self._ending = self._disconnected(error)
            raise self._ending from error
        finally:
            self._client = None

    def stop(self) -> None:
        self._scope.cancel()

    async def call(self, tool: str, arguments: ToolArguments) -> Output:
        if self._client is None:
            raise self._ending
        try:
            return as_output(await self._client.call_tool(tool, arguments, self._server.call_timeout))
        except RequestTimeoutError:
            message = f"The server did not answer in {self._server.call_timeout:g} s."
            raise ToolError(message, hint="It may still have done the work.") from None
        except (ConnectionClosedError, SessionNotFoundError) as error:
            raise self._disconnected(error) from error
        except MCPError as error:
            raise ToolError(f"The server refused the call: {one_line(error.message, 2000)}") from error
        except Exception as error:
            raise ToolError(f"The server's answer is unusable: {one_line(str(error), 500)}") from error

    def _new_client(self) -> Client:
        return Client(
            self._transport.streams(),
            client_info=types.Implementation(name="unstep", version=__version__),
            message_handler=self._on_message,
            validate_tool_results=False,  # a result that strays from its schema is still of use to a model
            cache=None,
        )

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._tools_changed.set()

    def _disconnected(self, error: BaseException) -> Disconnected:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            reason = f"it did not start in {START_LIMIT} s"
        elif isinstance(error, OSError) and self._server.command:
            reason = f"cannot run {self._server.command}: {error.strerror}"
        elif isinstance(error, ConnectionClosedError):
            reason = "it exited" if self._server.command else str(error.__cause__ or "") or "it cannot be reached"
        else:
            reason = str(error) or type(error).__name__
        words = self._transport.last_words
        return Disconnected(one_line(reason, 300).rstrip(".") + (f" ({words})" if words else ""))


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES if client.server_capabilities.tools is not None else 0):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools
