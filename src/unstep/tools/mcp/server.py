"""One configured server: what it offers, and its connection, which is made again when it is lost."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from unstep.config.settings import McpServer
from unstep.core.errors import SignInError, ToolError, UnstepError, UsageError
from unstep.core.messages import ToolSpec
from unstep.core.secrets import Secrets
from unstep.core.text import first_line, one_line
from unstep.system.browser import ShowAddress, listen_for_callback
from unstep.tools.arguments import ToolArguments
from unstep.tools.base import Output
from unstep.tools.mcp.forms import AskForm
from unstep.tools.mcp.prompts import ServerPrompt, as_word
from unstep.tools.mcp.server_tools import ServerTool, tool_name
from unstep.tools.mcp.variables import expanded
from unstep.tools.schemas import compact

if TYPE_CHECKING:
    from unstep.tools.mcp.connection import Offer, ServerConnection

ServerState = Literal["starting", "ready", "failed", "signed out", "disabled", "closed"]

MOST_RESTARTS = 3  # with no call answered in between
_MAX_DESCRIPTION = 2000
_MAX_INSTRUCTIONS = 4000


@dataclass
class Host:
    """What a session lends to its servers."""

    root: Path
    env: Mapping[str, str]
    report: Callable[[str], None]
    secrets: Secrets = field(default_factory=Secrets)
    ask: AskForm | None = None
    on_change: Callable[[], None] = lambda: None  # the prompts or resources may be different now


class Server:
    """Starts in the background. Whatever goes wrong with it costs only what it offers."""

    def __init__(self, name: str, config: McpServer, host: Host) -> None:
        self.name, self.config = name, config
        self.state: ServerState = "disabled" if config.disabled else "starting"
        self.error = ""
        self.signed_in = False  # with tokens of an earlier sign-in
        self.settled = asyncio.Event()
        self._host = host
        self._connection: ServerConnection | None = None
        self._task: asyncio.Task[None] | None = None
        self._losses = 0
        self._withdraw()

    def _withdraw(self) -> None:
        self.tools: dict[str, ServerTool] = {}
        self.prompts: list[ServerPrompt] = []
        self.resources: dict[str, str] = {}  # titles, by URI
        self.instructions = ""

    def start(self) -> None:
        if self.state == "starting" and self._task is None:
            self._connect()

    async def restart(self) -> None:
        await self.close()
        self.state, self.error, self._losses = "starting", "", 0
        self._connect()
        await self.settled.wait()

    async def close(self) -> None:
        self.state = "closed"
        self._withdraw()
        if self._connection:
            self._connection.stop()
        elif self._task:
            self._task.cancel()
        if self._task:
            await asyncio.wait([self._task])
        self.settled.set()

    async def sign_in(self, show: ShowAddress) -> bool:
        """In the browser. Says whether the server asked for it."""
        config, pages = await self._for_oauth(), []
        from unstep.tools.mcp.connection import Disconnected, ServerConnection
        from unstep.tools.mcp.oauth import browser_auth

        def visit(page: str) -> None:
            pages.append(page)
            show(page)

        async with listen_for_callback(config.callback_port) as callback:
            connection = ServerConnection(
                self.name, config, {}, browser_auth(config, callback, visit, self._host.secrets)
            )
            try:
                await connection.serve(lambda offer: connection.stop(), patient=True)
            except Disconnected as error:
                hint = "Try again." if pages else "If it takes no OAuth, give it a token under headers, or a client_id."
                raise SignInError(f"Cannot sign in to {one_line(self.name)}: {error.message}.", hint=hint) from error
        await self.restart()
        return bool(pages)

    async def sign_out(self) -> bool:
        """Says whether there were tokens to forget."""
        config = await self._for_oauth()
        from unstep.tools.mcp.oauth import forget_tokens

        if forgotten := await asyncio.to_thread(forget_tokens, str(config.url)):
            await self.close()
            self.state, self.signed_in = "signed out", False
            self._host.on_change()
        return forgotten

    async def _for_oauth(self) -> McpServer:
        if not self.config.url or self.config.disabled:
            why = "disabled" if self.config.disabled else "a program, and takes its keys from `env` in its settings"
            hint = "Only a server with a url has a sign-in."
            raise UsageError(f"MCP server {one_line(self.name)} is {why}.", hint=hint)
        try:
            return await self._prepared()
        except UnstepError as error:
            raise SignInError(f"MCP server {one_line(self.name)} is not available: {error.message}.") from error

    async def _prepared(self) -> McpServer:
        config = expanded(self.config, self._host.root, self._host.env)
        await asyncio.to_thread(import_module, "unstep.tools.mcp.connection")
        return config

    def _connect(self) -> None:
        self.settled.clear()
        self._connection = None
        self._task = asyncio.create_task(self._run(), name=f"MCP server {self.name}")

    async def _run(self) -> None:
        host = self._host
        try:
            config = await self._prepared()
            from unstep.tools.mcp.connection import ServerConnection
            from unstep.tools.mcp.oauth import saved_auth

            auth = await saved_auth(config.url, host.secrets) if config.url else None
            self.signed_in = auth is not None
            self._connection = ServerConnection(self.name, config, host.env, auth, host.ask)
            await self._connection.serve(self._take)
        except UnstepError as error:
            self._fail(error.message.rstrip("."))
        finally:
            self.settled.set()

    def _take(self, offer: "Offer") -> None:
        if self.state not in ("starting", "ready"):
            return
        self.state = "ready"
        self._withdraw()
        for tool in sorted(offer.tools, key=lambda tool: tool.name):
            name = tool_name(self.name, tool.name)
            description = (tool.description or tool.title or tool.name).strip()[:_MAX_DESCRIPTION]
            spec = ToolSpec(name=name, description=description, parameters=compact(tool.input_schema, constraints=True))
            read_only = bool(tool.annotations and tool.annotations.read_only_hint)
            self.tools[name] = ServerTool(self.name, tool.name, spec, read_only, self._call)
        self.prompts = [
            ServerPrompt(
                f"{as_word(self.name)}:{as_word(prompt.name)}",
                first_line(prompt.description or prompt.title or prompt.name, 200),
                {argument.name: bool(argument.required) for argument in prompt.arguments or ()},
                partial(self._prompt, prompt.name),
            )
            for prompt in offer.prompts
        ]
        self.resources = {each.uri: first_line(each.title or each.name, 80) for each in offer.resources}
        self.instructions = offer.instructions.strip()[:_MAX_INSTRUCTIONS]
        self.settled.set()
        self._host.on_change()

    def _fail(self, reason: str) -> None:
        """A server that has worked keeps its tools: networks come back, and a program is started again."""
        if self.state not in ("starting", "ready"):
            return
        name, lost = one_line(self.name), self._connection and self._connection.lost
        self._losses += 1
        if lost and lost.wants_sign_in:
            self.state = "signed out"
            self._host.report(
                f"MCP server {name} needs you to sign in: run /login {name}, or `agent mcp login {name}`."
            )
        elif self.state == "ready" and (self.config.url or self._losses <= MOST_RESTARTS):
            return
        else:
            self.state, self.error = "failed", reason
            self._host.report(f"MCP server {name} is not available: {one_line(reason)}.")
        self._withdraw()
        self._host.on_change()

    async def _call(self, tool: str, arguments: ToolArguments) -> Output:
        return await self._use(lambda connection: connection.call(tool, arguments))

    async def _prompt(self, name: str, arguments: dict[str, str]) -> Output:
        return await self._use(lambda connection: connection.prompt(name, arguments))

    async def read(self, uri: str) -> Output:
        return await self._use(lambda connection: connection.read(uri))

    async def _use(self, request: Callable[["ServerConnection"], Awaitable[Output]]) -> Output:
        if self._task and self._connection and self._connection.lost:
            await asyncio.wait([self._task])
        if self.state == "ready" and self._task and self._task.done():
            self._connect()
        if self._task:
            await self.settled.wait()
        connection, task = self._connection, self._task
        if self.state != "ready" or connection is None or task is None:
            raise ToolError(f"MCP server {one_line(self.name)} is not connected.")
        try:
            output = await request(connection)
        except ToolError as error:
            if error is not connection.lost:
                raise
            await asyncio.wait([task])
            outlook = "The next call connects again." if self.tools else "Its tools are gone until the user mends that."
            hint = f"The call may or may not have taken effect. {outlook}"
            raise ToolError(f"MCP server {one_line(self.name)} stopped: {error.message}.", hint=hint) from error
        self._losses = 0
        return output
