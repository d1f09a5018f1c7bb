"""The configured servers. Each starts in the background, and one that fails costs only its own tools."""

import asyncio
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from unstep.config.settings import McpServer
from unstep.core.errors import ToolError
from unstep.core.messages import ToolSpec
from unstep.core.text import one_line
from unstep.tools.arguments import ToolArguments
from unstep.tools.base import Output
from unstep.tools.mcp.server_tools import ServerTool, tool_name
from unstep.tools.mcp.variables import expanded
from unstep.tools.schemas import compact

if TYPE_CHECKING:
    import mcp_types as types

    from unstep.tools.mcp.connection import ServerConnection

ServerState = Literal["starting", "ready", "failed", "disabled", "closed"]
_MAX_DESCRIPTION = 2000


class ServerStatus(NamedTuple):
    """What /mcp shows of a server."""

    name: str
    state: ServerState
    tools: tuple[str, ...]
    error: str


class Servers:
    """A session's MCP servers."""

    def __init__(
        self, config: Mapping[str, McpServer], root: Path, env: Mapping[str, str], report: Callable[[str], None]
    ) -> None:
        self._servers = [_Server(name, config[name], root, env, report) for name in sorted(config)]

    def start(self) -> None:
        for server in self._servers:
            server.start()

    async def ready(self, timeout: float) -> None:
        """Waits for the servers that are starting. One that outlasts `timeout` is not waited for again."""
        await asyncio.gather(*(server.wait_once(timeout) for server in self._servers))

    def status(self) -> list[ServerStatus]:
        return [ServerStatus(server.name, server.state, tuple(server.offers), server.error) for server in self._servers]

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(offer.spec for server in self._servers for offer in server.offers.values())

    def find(self, name: str) -> ServerTool | None:
        return next((server.offers[name] for server in self._servers if name in server.offers), None)

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))


class _Server:
    def __init__(
        self, name: str, config: McpServer, root: Path, env: Mapping[str, str], report: Callable[[str], None]
    ) -> None:
        self.name = name
        self.state: ServerState = "disabled" if config.disabled else "starting"
        self.error = ""
        self.offers: dict[str, ServerTool] = {}
        self._config, self._root, self._env, self._report = config, root, env, report
        self._connection: ServerConnection | None = None
        self._task: asyncio.Task[None] | None = None
        self._settled = asyncio.Event()
        self._waited = False

    def start(self) -> None:
        if self.state == "starting" and self._task is None:
            self._connect()

    def _connect(self) -> None:
        self._settled.clear()
        self._connection = None
        self._task = asyncio.create_task(self._run(), name=f"MCP server {self.name}")

    async def wait_once(self, timeout: float) -> None:
        if self._task and not self._waited:
            try:
                await asyncio.wait_for(self._settled.wait(), timeout)
            except TimeoutError:
                self._waited = True

    async def close(self) -> None:
        self.state, self.offers = "closed", {}
        if self._connection:
            self._connection.stop()
        elif self._task:
            self._task.cancel()
        if self._task:
            await asyncio.wait([self._task])

    async def _run(self) -> None:
        try:
            config = expanded(self._config, self._root, self._env)
            await asyncio.to_thread(import_module, "unstep.tools.mcp.connection")
            from unstep.tools.mcp.connection import ServerConnection

            self._connection = ServerConnection(config, self._env)
            await self._connection.serve(self._offer)
        except ToolError as error:
            self._fail(error.message)
        finally:
            self._settled.set()

    def _offer(self, tools: "list[types.Tool]") -> None:
        offers = {}
        for tool in sorted(tools, key=lambda tool: tool.name):
            name = tool_name(self.name, tool.name)
            description = (tool.description or tool.title or tool.name).strip()[:_MAX_DESCRIPTION]
            spec = ToolSpec(name=name, description=description, parameters=compact(tool.input_schema))
            read_only = bool(tool.annotations and tool.annotations.read_only_hint)
            offers[name] = ServerTool(self.name, tool.name, spec, read_only, self._send)
        if self.state in ("starting", "ready"):
            self.state, self.offers = "ready", offers
        self._settled.set()

    def _fail(self, reason: str) -> None:
        """An address that has worked keeps its tools, since networks come back. A program is not started again."""
        if self.state == "starting" or (self.state == "ready" and not self._config.url):
            self.state, self.error, self.offers = "failed", reason, {}
            self._report(f"MCP server {one_line(self.name)} is not available: {one_line(reason)}.")

    async def _send(self, tool: str, arguments: ToolArguments) -> Output:
        from unstep.tools.mcp.connection import Disconnected

        if self.state == "ready" and self._task and self._task.done():
            self._connect()
        await self._settled.wait()
        connection, task = self._connection, self._task
        if connection is None or task is None:
            raise ToolError(f"MCP server {one_line(self.name)} is not connected.")
        try:
            return await connection.call(tool, arguments)
        except Disconnected as error:
            self._fail(error.message)
            connection.stop()
            await asyncio.wait([task])
            outlook = "The next call connects again." if self.offers else "Its tools are gone for this session."
            hint = f"The call may or may not have taken effect. {outlook}"
            raise ToolError(f"MCP server {one_line(self.name)} stopped: {error.message}.", hint=hint) from error
