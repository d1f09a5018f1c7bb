"""Getting one reply from one server, through its refusals and its bad moments."""

import asyncio
import copy
from contextlib import suppress
from dataclasses import replace

from unstep.core.errors import ModelError
from unstep.core.events import Emit, Noticed, RequestRetried
from unstep.core.messages import AssistantMessage, Request, UserMessage
from unstep.core.options import ProtocolName
from unstep.models.catalog import Catalog, Listing
from unstep.models.constraints import in_words
from unstep.models.endpoint import Endpoint
from unstep.models.explanations import explain, reason
from unstep.models.failures import Failure, Retries
from unstep.models.fitting import fit_messages
from unstep.models.http import HttpConnection
from unstep.models.loose_json import Json
from unstep.models.partial_reply import PartialReply
from unstep.models.prefix import EncodedPrefix
from unstep.models.protocols.base import Exchange
from unstep.models.protocols.chat import ChatExchange
from unstep.models.protocols.messages import MessagesExchange
from unstep.models.protocols.responses import ResponsesExchange
from unstep.models.providers import CUSTOM
from unstep.models.quirks import ServerQuirks
from unstep.models.truncation import TruncationCheck

_EXCHANGES: dict[ProtocolName, type[Exchange]] = {
    "chat": ChatExchange,
    "messages": MessagesExchange,
    "responses": ResponsesExchange,
}
# Gemini refuses most keywords, and llama.cpp makes a grammar of them that a pattern or a large bound can break.
_PLAIN_SCHEMAS = ("gemini", "vertex", "llamacpp", "local", "lmstudio", "ollama")
_MOST_CONCESSIONS = 8  # in one request
_WORTH_A_PREFIX = 40  # messages; a shorter request, such as a summary's, does not displace the conversation
_CHECK_SECONDS = 10
_TAIL_SECONDS = 3


class Client:
    """Sends requests, and adapts or repeats those that fail."""

    def __init__(self, endpoint: Endpoint, retries: Retries) -> None:
        self._retries = retries
        self._protocol = _EXCHANGES[endpoint.provider.protocol]
        headers = self._protocol.headers(endpoint) | endpoint.headers
        self._connection = HttpConnection(endpoint.base_url, headers, endpoint.credentials)
        self._quirks = ServerQuirks(refused={"constraints"} if endpoint.provider.id in _PLAIN_SCHEMAS else set())
        self.catalog = Catalog(endpoint, self._connection)
        self._truncation = TruncationCheck(self.catalog)
        self._prefix = EncodedPrefix()
        self._told: set[str] = set()

    @property
    def endpoint(self) -> Endpoint:
        return self.catalog.endpoint

    async def reply(self, request: Request, emit: Emit, retries: Retries | None = None) -> AssistantMessage:
        if not self.endpoint.model:
            await self._take_first_model()
        self.catalog.prepare()
        request = await self._arranged(request)
        partial_reply = await self._reply_with_retries(request, emit, retries or self._retries)
        await self.catalog.after_reply()
        partial_reply.usage = partial_reply.usage.model_copy(
            update={"cost": await self.catalog.cost(partial_reply.usage, partial_reply.searches)}
        )
        message = partial_reply.message(self.endpoint.name)
        for warning in (*self._quirks.warnings(request), await self._truncation.warning(request, message)):
            if warning and warning not in self._told:
                self._told.add(warning)
                emit(Noticed(text=warning, level="warning"))
        return message

    async def _arranged(self, request: Request) -> Request:
        """A local server reuses what it has read only up to the first difference, and reading is what takes the time.

        Most chat templates put the tools after the system prompt, so there the situation must come after both.
        """
        if not request.situation:
            return request
        if await self.catalog.is_local():
            changes: Json = {"messages": (UserMessage.of(request.situation), *request.messages)}
        else:
            changes = {"system": f"{request.system}\n\n{request.situation}"}
        return request.model_copy(update=changes | {"situation": ""})

    async def available(self) -> list[Listing]:
        try:
            return await self.catalog.choices()
        except Failure as failure:
            raise explain(failure, self.endpoint) from None

    async def check_key(self) -> None:
        route = "/key" if self.endpoint.provider.id == "openrouter" else "/models"  # its list is open to anyone
        try:
            await self._connection.get(route, seconds=_CHECK_SECONDS)
        except Failure as failure:
            if failure.kind not in ("forbidden", "route"):  # a restricted key may reply without being able to list
                raise explain(failure, self.endpoint) from None

    async def close(self) -> None:
        self.catalog.close()
        await self._connection.close()

    async def _take_first_model(self) -> None:
        if not (listings := await self.available()):
            raise ModelError(f"{self.endpoint.title} lists no model.", hint="Load one there, or name one with --model.")
        self.catalog.endpoint = replace(self.endpoint, model=listings[0].id)

    async def _take_name_whole(self) -> bool:
        """A server may call a model openai/gpt-oss-20b, where "openai" is no provider but part of the name."""
        endpoint = self.endpoint
        if not endpoint.provider.hosted or endpoint.official or endpoint.name not in await self.catalog.known_ids():
            return False
        self.catalog = Catalog(replace(endpoint, provider=CUSTOM, model=endpoint.name), self._connection)
        self._protocol, self._truncation = ChatExchange, TruncationCheck(self.catalog)
        return True

    async def _reply_with_retries(self, request: Request, emit: Emit, retries: Retries) -> PartialReply:
        # A guess at what the server refused is kept only if the request then works.
        protocol, quirks = self._protocol, self._quirks
        prefix = self._prefix if len(request.messages) >= _WORTH_A_PREFIX else EncodedPrefix()
        attempt, conceded, waited, renewable = 1, 0, 0.0, self.endpoint.credentials
        while True:
            exchange = protocol(self.endpoint, quirks, PartialReply(emit))
            newest = request.model_copy(update={"messages": prefix.rest(exchange, request.messages)})
            content = prefix.encode(exchange, self._body(exchange, newest))
            if not (failure := await self._attempt(exchange, content)):
                if conceded:
                    self._protocol, self._quirks = protocol, quirks
                results = (message.call_id for message in newest.messages if message.role == "tool")
                exchange.reply.used_ids = prefix.call_ids.union(results)
                return exchange.reply
            exchange.opens = True
            body = self._body(exchange, request)
            if conceded < _MOST_CONCESSIONS and (adapted := self._adapt(failure, exchange, request, body)):
                protocol, quirks, conceded = type(adapted), adapted.quirks, conceded + 1
                continue
            if failure.kind == "model" and await self._take_name_whole():
                return await self._reply_with_retries(request, emit, retries)
            if failure.kind in ("key", "forbidden") and renewable:
                renewable.expire()
                renewable = None
                continue
            attempts = retries.allowed(failure, answered_before=self._connection.answered, waited=waited)
            if attempt >= attempts:
                raise await self._error(failure)
            delay = retries.delay(failure, attempt)
            attempt, waited = attempt + 1, waited + delay
            emit(RequestRetried(reason=reason(failure, self.endpoint), attempt=attempt, attempts=attempts, delay=delay))
            await asyncio.sleep(delay)

    def _body(self, exchange: Exchange, request: Request) -> Json:
        if not exchange.quirks.allows("constraints"):
            request = request.model_copy(update={"tools": tuple(map(in_words, request.tools))})
        return exchange.body(request, fit_messages(request.messages, self.endpoint.name, exchange.quirks))

    async def _attempt(self, exchange: Exchange, content: bytes) -> Failure | None:
        """After the finish reason, a connection that drops or stalls has lost only the token counts."""

        def take(event: Json) -> bool:
            last = exchange.take(event)
            if not timeout.expired():
                timeout.reschedule(asyncio.get_running_loop().time() + _TAIL_SECONDS if exchange.reply.stop else None)
            return last

        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as timeout:
                    await self._connection.stream(exchange.route, content, take)
        except Failure as failure:
            if not (exchange.reply.stop and failure.kind == "cut" and not failure.detail):
                return failure
        return None if exchange.reply.stop else Failure("cut")

    def _adapt(self, failure: Failure, tried: Exchange, request: Request, body: Json) -> Exchange | None:
        """Another way to put the request, if the failure suggests one."""
        if failure.kind == "route" and isinstance(tried, ResponsesExchange) and not self.endpoint.official:
            # Most gateways that stand in for OpenAI have only this.
            return ChatExchange(self.endpoint, tried.quirks, tried.reply)
        if failure.kind not in ("rejected", "busy", "overflow", "credit") or tried.reply.pieces:
            return None
        adapted = type(tried)(self.endpoint, copy.deepcopy(tried.quirks), tried.reply)
        while adapted.quirks.concede(failure, request, body):
            if self._body(adapted, request) != body:
                return adapted
        return None

    async def _error(self, failure: Failure) -> ModelError:
        if failure.kind == "overflow":
            self.catalog.learn_window(failure.window)
        known = await self.catalog.known_ids() if failure.kind in ("model", "route") else []
        return explain(failure, self.endpoint, known)
