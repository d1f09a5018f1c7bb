"""One live session with one server. Importing this imports the SDK, which is slow."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import anyio
import httpx2
import mcp_types as types
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError, SessionNotFoundError

from unstep import __version__
from unstep.config.settings import McpServer
from unstep.core.errors import ToolError, UnstepError
from unstep.core.text import one_line
from unstep.tools.arguments import ToolArguments
from unstep.tools.base import Output
from unstep.tools.mcp.forms import AskForm, Form
from unstep.tools.mcp.oauth import SignInNeeded
from unstep.tools.mcp.results import as_output, prompt_output, resource_output
from unstep.tools.mcp.transports import Transport

START_LIMIT = 60  # `npx` may have to download the server first
_EXTRAS_LIMIT = 5  # for each of the lists that the tools should not wait for
_MAX_PAGES = 50
_CHANGES = (
    types.ToolListChangedNotification,
    types.PromptListChangedNotification,
    types.ResourceListChangedNotification,
)


class Disconnected(ToolError):
    """The session is over. The message is a phrase that says why."""

    def __init__(self, message: str, *, wants_sign_in: bool = False) -> None:
        super().__init__(message)
        self.wants_sign_in = wants_sign_in


class Offer(NamedTuple):
    """All that a server lists."""

    tools: list[types.Tool]
    prompts: list[types.Prompt]
    resources: list[types.Resource]
    instructions: str


class ServerConnection:
    """Lists and uses one server's tools, prompts and resources."""

    def __init__(
        self,
        name: str,
        server: McpServer,
        env: Mapping[str, str],
        auth: httpx2.Auth | None = None,
        ask: AskForm | None = None,
    ) -> None:
        self._name, self._server, self._ask = name, server, ask
        self._transport = Transport(server, env, auth, self._on_exit)
        self._client: Client | None = None
        self.lost: Disconnected | None = None
        self._changed = asyncio.Event()
        # The SDK shields its clean-up from anyio's cancellation, but not from asyncio's.
        self._scope = anyio.CancelScope()

    async def serve(self, take: Callable[[Offer], None], *, patient: bool = False) -> None:
        """Holds the session open until `stop`, passing on each new offer. Raises `Disconnected` if it fails."""
        try:
            with self._scope, anyio.fail_after(None if patient else START_LIMIT) as starting:
                # Older programs die of the SDK's probe for the newest protocol, so they get `initialize` first.
                try:
                    await self._converse("auto" if self._server.url else "legacy", take, starting)
                except Exception as error:
                    if self._server.url or self._client or not _is_refusal(_cause(error)):
                        raise
                    await self._converse("auto", take, starting)
        except Exception as error:  # whatever a server provokes in the SDK costs only that server
            self.lost = self.lost or self._disconnected(error)
        finally:
            self._client = None
        if self.lost:
            raise self.lost

    async def _converse(self, mode: str, take: Callable[[Offer], None], starting: anyio.CancelScope) -> None:
        client = Client(
            self._transport.streams(),
            mode=mode,
            client_info=types.Implementation(name="unstep", version=__version__),
            message_handler=self._on_message,
            elicitation_callback=self._elicit if self._ask else None,
            validate_tool_results=False,  # a result that strays from its schema is still of use to a model
            cache=None,
        )
        async with client as self._client:
            while True:
                take(await _offer(client))
                starting.deadline = math.inf
                await self._changed.wait()
                self._changed.clear()

    def stop(self) -> None:
        self._scope.cancel()

    async def call(self, tool: str, arguments: ToolArguments) -> Output:
        with self._request() as client:
            return as_output(await client.call_tool(tool, arguments, self._server.call_timeout))

    async def prompt(self, name: str, arguments: dict[str, str]) -> Output:
        with self._request() as client, anyio.fail_after(self._server.call_timeout):
            return prompt_output(await client.get_prompt(name, arguments))

    async def read(self, uri: str) -> Output:
        with self._request() as client, anyio.fail_after(self._server.call_timeout):
            return resource_output(await client.read_resource(uri))

    @contextmanager
    def _request(self) -> Iterator[Client]:
        if self._client is None:
            raise self.lost or Disconnected("its connection is closed")
        try:
            yield self._client
        except (RequestTimeoutError, TimeoutError):
            message = f"The server did not answer in {self._server.call_timeout:g} s."
            raise ToolError(message, hint="It may still have done the work.") from None
        except Exception as error:
            gone = isinstance(error, ConnectionClosedError | SessionNotFoundError | SignInNeeded)
            if gone or self._transport.wants_sign_in:
                raise self._lose(error) from error
            if isinstance(error, MCPError):
                raise ToolError(f"The server refused the call: {one_line(error.message, 2000)}") from error
            raise ToolError(f"The server's answer is unusable: {one_line(str(error), 500)}") from error

    async def _on_message(self, message: object) -> None:
        if isinstance(message, _CHANGES):
            self._changed.set()

    def _on_exit(self) -> None:
        if self._client:
            self._lose(EOFError())

    def _lose(self, error: BaseException) -> Disconnected:
        self.lost = self.lost or self._disconnected(error)
        self.stop()
        return self.lost

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        assert self._ask is not None
        if isinstance(params, types.ElicitRequestURLParams):
            answer = await self._ask(Form(self._name, params.message, url=params.url))
        else:
            answer = await self._ask(Form(self._name, params.message, dict(params.requested_schema)))
        return types.ElicitResult(action=answer.action, content=answer.content)

    def _disconnected(self, error: BaseException) -> Disconnected:
        error = _cause(error)
        if isinstance(error, SignInNeeded) or (
            isinstance(error, MCPError | httpx2.HTTPError) and self._transport.wants_sign_in
        ):
            return Disconnected("it needs you to sign in", wants_sign_in=True)
        if isinstance(error, UnstepError):
            return Disconnected(error.message.rstrip("."))
        if isinstance(error, TimeoutError):
            reason = f"it did not start in {START_LIMIT} s"
        elif isinstance(error, OSError) and self._server.command:
            reason = f"cannot run {self._server.command}: {error.strerror}"
        elif isinstance(error, ConnectionClosedError | EOFError):
            reason = "it exited" if self._server.command else str(error.__cause__ or "") or "it cannot be reached"
        else:
            reason = str(error) or type(error).__name__
        words = self._transport.last_words
        return Disconnected(one_line(reason, 300).rstrip(".") + (f" ({words})" if words else ""))


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error.__cause__ if isinstance(error.__cause__, UnstepError) else error


def _is_refusal(error: BaseException) -> bool:
    return isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError)


async def _offer(client: Client) -> Offer:
    has, offer = client.server_capabilities, Offer([], [], [], client.instructions or "")
    if has.tools is not None:
        await _collect(client.list_tools, "tools", offer.tools)
    for kind, lister in (("prompts", client.list_prompts), ("resources", client.list_resources)):
        if getattr(has, kind) is not None:
            with suppress(MCPError, ValueError), anyio.move_on_after(_EXTRAS_LIMIT):
                await _collect(lister, kind, getattr(offer, kind))
    return offer


async def _collect(lister: Callable[..., Awaitable[Any]], kind: str, items: list[Any]) -> None:
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await lister(cursor=cursor)
        items += getattr(page, kind)
        if not (cursor := page.next_cursor):
            break
