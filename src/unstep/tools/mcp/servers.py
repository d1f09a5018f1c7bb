"""The configured servers, and all that they offer together."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from unstep.config.settings import McpServer
from unstep.core.errors import ToolError, UsageError
from unstep.core.messages import Image, Text, ToolSpec
from unstep.core.text import counted, listed, one_line
from unstep.tools.mcp.prompts import ServerPrompt, as_word
from unstep.tools.mcp.server import Host, Server
from unstep.tools.mcp.server_tools import ServerTool

MAX_RESOURCES = 20  # in one prompt
_MENTION = re.compile(r"""(?<![^\s(\[{,;"'`])@([\w.-]+):(\S+)""")


class Servers:
    """A session's MCP servers."""

    def __init__(self, config: Mapping[str, McpServer], host: Host) -> None:
        self.host = host
        self._servers = {name: Server(name, config[name], host) for name in sorted(config)}
        self._given_up: set[str] = set()

    def __iter__(self) -> Iterator[Server]:
        return iter(self._servers.values())

    def __contains__(self, name: str) -> bool:
        return name in self._servers

    def named(self, name: str) -> Server:
        if name not in self._servers:
            hint = f"There are: {listed(list(self._servers), 20)}." if self._servers else "`agent mcp add` adds one."
            raise UsageError(f"There is no MCP server {one_line(name, 60)}.", hint=hint)
        return self._servers[name]

    def start(self) -> None:
        for server in self:
            server.start()

    async def ready(self, timeout: float | None) -> list[str]:
        """Waits for the servers that are starting, and names those that still are."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                for server in self:
                    if server.state == "starting":
                        await server.settled.wait()
        return [server.name for server in self if server.state == "starting"]

    async def ready_or_reported(self, timeout: float) -> None:
        """One that outlasts `timeout` is named, and is not waited for again."""
        if set(await self.ready(0)) - self._given_up:
            for name in sorted(set(await self.ready(timeout)) - self._given_up):
                self._given_up.add(name)
                self.host.report(f"MCP server {one_line(name)} is still starting. Its tools come when it is ready.")

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(tool.spec for server in self for tool in server.tools.values())

    def find(self, name: str) -> ServerTool | None:
        return next((server.tools[name] for server in self if name in server.tools), None)

    def instructions(self) -> str:
        """For the end of the system prompt."""
        return "".join(
            f"\n\n# How to use the tools of MCP server {one_line(server.name)}, in its own words\n{server.instructions}"
            for server in self
            if server.instructions
        )

    def prompts(self) -> dict[str, ServerPrompt]:
        """By their slash commands."""
        return {f"/{prompt.name}": prompt for server in self for prompt in server.prompts}

    async def find_prompt(self, command: str) -> ServerPrompt | None:
        """Waits for its server to start."""
        for server in self:
            if server.state == "starting" and command.startswith(f"/{as_word(server.name)}:"):
                await server.settled.wait()
        return self.prompts().get(command)

    def resources(self) -> dict[str, str]:
        """Titles, by the mentions that attach them."""
        return {
            f"@{as_word(server.name)}:{uri}": title
            for server in self
            for uri, title in server.resources.items()
            if uri.isprintable() and " " not in uri
        }

    async def attach(self, prompt: str) -> list[Text | Image]:
        """The resources that `@SERVER:URI` names, or why they cannot be read."""
        servers = {as_word(server.name): server for server in self}
        mentions = [(servers[name], uri) for name, uri in dict.fromkeys(_MENTION.findall(prompt)) if name in servers]
        parts: list[Text | Image] = []
        for server, uri in mentions[:MAX_RESOURCES]:
            uri = uri if uri in server.resources else uri.rstrip(".,;:!?)]}\"'`")
            try:
                output = await server.read(uri)
                parts += [
                    Text(text=f'<resource server="{as_word(server.name)}">\n{output.text}\n</resource>'),
                    *output.images,
                ]
            except ToolError as error:
                self.host.report(problem := f"{one_line(uri, 200)} is not attached. {error.message}")
                parts.append(Text(text=f"[{problem}]"))
        if len(mentions) > MAX_RESOURCES:
            self.host.report(f"Only the first {MAX_RESOURCES} resources are attached.")
        return parts

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self))


def describe(server: Server) -> str:
    """How it stands, for a list of servers."""
    if server.state == "ready":
        offered = {"prompt": len(server.prompts), "resource": len(server.resources)}
        counts = [counted(len(server.tools), "tool"), *(counted(n, noun) for noun, n in offered.items() if n)]
        return ", ".join(counts) + (f": {listed(list(server.tools), 8)}" if server.tools else "")
    if server.state == "signed out":
        return f"signed out: run /login {one_line(server.name)}, or `agent mcp login {one_line(server.name)}`"
    return f"{server.state}: {one_line(server.error)}" if server.error else server.state
