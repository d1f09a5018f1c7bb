"""What a server says about its models, filled in from published figures where it says nothing."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import quote

from unstep.core.errors import ModelError
from unstep.core.messages import Usage
from unstep.models import prices
from unstep.models.endpoint import Endpoint
from unstep.models.failures import Failure
from unstep.models.http import HttpConnection
from unstep.models.loose_json import Json, amount, count, mapping, mappings, string
from unstep.models.providers import CLOUDS, CUSTOM, LLAMA_CPP, LM_STUDIO, LOCAL, OLLAMA, VLLM, Provider
from unstep.system.network import is_loopback

_LIST_SECONDS = 10
_PROBE_SECONDS = 2
_WAIT_SECONDS = 1  # how long a request or its reply waits for the list
_MOST_PAGES = 10
_MOST_USABLE = 295_000  # a summary is then made near 250,000 tokens, below the input limit of every larger model
_WINDOW_FIELDS = ("context_length", "max_input_tokens", "max_model_len", "context_window", "max_context_length")
_OWNERS = {"llamacpp": LLAMA_CPP, "library": OLLAMA, "organization_owner": LM_STUDIO, "vllm": VLLM}
_NOT_FOR_CHAT = ("embed", "whisper", "-tts", "tts-", "dall-e", "moderation", "rerank", "transcribe")


@dataclass(frozen=True)
class Listing:
    """Prices are in dollars for a million tokens."""

    name: str
    context_window: int | None = None
    input_price: float | None = None
    output_price: float | None = None
    cache_read_price: float | None = None
    cache_write_price: float | None = None
    id: str = ""  # the server's own name for it

    def cost(self, usage: Usage) -> float | None:
        if self.input_price is None or self.output_price is None:
            return None
        total = usage.input_tokens * self.input_price + usage.output_tokens * self.output_price
        cached = ((usage.cache_read_tokens, self.cache_read_price), (usage.cache_write_tokens, self.cache_write_price))
        total += sum(tokens * (price - self.input_price) for tokens, price in cached if price is not None)
        return max(total, 0) / 1e6


class Catalog:
    """One server's models, with their windows and prices."""

    def __init__(self, endpoint: Endpoint, connection: HttpConnection) -> None:
        self.endpoint = endpoint
        self._connection = connection
        self.software: Provider = LLAMA_CPP if endpoint.provider is LOCAL else endpoint.provider.built_in
        self._listings: list[Listing] = []
        self._lister: asyncio.Task[None] | None = None
        self._published: asyncio.Future[prices.Published | None] | None = None
        self._waited = False
        self._window: int | None = None
        self._probed = False
        self._local: bool | None = None

    async def fetch(self) -> list[Listing]:
        """The server's own list. Raises `Failure`."""
        # A cloud lists what exists, not what is deployed.
        entries = [] if self.software in CLOUDS else await self._entries()
        if self.software is CUSTOM and entries:
            self.software = _OWNERS.get(string(entries[0].get("owned_by")), CUSTOM)
        self._listings = [self._listing(entry) for entry in entries if string(entry.get("id"))]
        return self._listings

    async def choices(self) -> list[Listing]:
        """The models that can hold a conversation. Raises `Failure`."""
        configured = self._configured()
        try:
            served = await self.fetch()
        except Failure as failure:
            if not (configured and failure.kind == "route"):
                raise
            served = []
        chatting = (item for item in served if not any(word in item.id for word in _NOT_FOR_CHAT))
        listings = [*configured.values(), *(item for item in chatting if item.id not in configured)]
        if not self.endpoint.provider.prices_id:
            return listings
        return await asyncio.to_thread(lambda: [self._completed(listing) for listing in listings])

    async def known_ids(self) -> list[str]:
        await self._listed_once()
        return [listing.id for listing in self._listings]

    async def is_local(self) -> bool:
        """Whether it is one of the servers that people run themselves. The first answer stands."""
        if self._local is None:
            if self.software is CUSTOM and is_loopback(self.endpoint.base_url):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._listed_once(), _WAIT_SECONDS)
            self._local = self.software in (LLAMA_CPP, OLLAMA, LM_STUDIO, VLLM)
        return self._local

    def prepare(self) -> None:
        """Load the published figures while the model works."""
        if self._published is None and (prices_id := self.endpoint.provider.prices_id):
            loop = asyncio.get_running_loop()
            self._published = loop.run_in_executor(None, prices.look_up, prices_id, self.endpoint.model)

    async def after_reply(self) -> None:
        """Ask once, now that the server is up and has loaded the model."""
        if self._waited or self.endpoint.official:  # those report a cost or list no prices
            return
        self._waited = True
        if not self._listings and self._lister and self._lister.done():
            self._lister = None
        self._probed = False
        with suppress(TimeoutError):
            await asyncio.wait_for(self._listed_once(), _WAIT_SECONDS)

    async def cost(self, usage: Usage, searches: int = 0) -> float | None:
        if usage.cost is not None:
            return usage.cost
        cost = await self._token_cost(usage)
        if cost is not None and searches and (published := await self._looked_up()):
            cost += searches * (published.price("web_searches_kcount") or 0) / 1000
        return cost

    async def _token_cost(self, usage: Usage) -> float | None:
        if (configured := self._configured().get(self.endpoint.model)) and configured.input_price is not None:
            return configured.cost(usage)
        if self._free(self.endpoint.model):
            return 0.0
        if not usage.input_tokens and not usage.output_tokens:
            return None
        if (listing := self._own_listing()) and (cost := listing.cost(usage)) is not None:
            return cost
        published = await self._looked_up()
        return published.cost(usage) if published else None

    async def context_window(self) -> int | None:
        self._window = self._window or self._configured_window()
        if self._window is None and not self._probed:
            await self._listed_once()
            self._window = self._window or await self._find_window()
            self._probed = True
        return self._window

    async def usable_window(self) -> int | None:
        """Less than the window where the rest would cost more, unless the user has named a window."""
        window = await self.context_window()
        if window is None or self._configured_window():
            return window
        published = await self._looked_up()
        return min(window, (published and published.first_tier) or _MOST_USABLE)

    def learn_window(self, window: int | None) -> None:
        self._window = window or self._window

    async def drops_tools(self) -> bool:
        """llama.cpp leaves the tools out, and says nothing, when the chat template has no place for them."""
        if self.software is not LLAMA_CPP:
            return False
        return mapping((await self._probe("/props")).get("chat_template_caps")).get("supports_tools") is False

    def close(self) -> None:
        if self._lister:
            self._lister.cancel()
            self._lister = None

    async def _entries(self) -> list[Json]:
        first = "/models?limit=1000" if self.endpoint.provider.protocol == "messages" else "/models"
        entries: list[Json] = []
        route = first
        for _ in range(_MOST_PAGES):
            answer = await self._connection.get(route, seconds=_LIST_SECONDS)
            page = mapping(answer)
            entries += mappings(page.get("data", answer))
            if not (page.get("has_more") and string(page.get("last_id")) and "?" in first):
                break
            route = f"{first}&after_id={quote(page['last_id'], safe='')}"
        return [entry for entry in entries if _can_be_offered(entry)]

    def _configured(self) -> dict[str, Listing]:
        models = self.endpoint.provider.models
        return {name: Listing(self.endpoint.name_of(name), **facts.model_dump(), id=name) for name, facts in models}

    def _configured_window(self) -> int | None:
        listing = self._configured().get(self.endpoint.model)
        return listing.context_window if listing else None

    def _listing(self, entry: Json) -> Listing:
        model = entry["id"].removeprefix("models/") if self.endpoint.provider.id == "gemini" else entry["id"]
        windows = (mapping(entry.get("meta")).get("n_ctx"), *map(entry.get, _WINDOW_FIELDS))
        pricing = mapping(entry.get("pricing"))
        rates = [amount(pricing.get(k)) for k in ("prompt", "completion", "input_cache_read", "input_cache_write")]
        per_million = [None if rate is None else round(rate * 1e6, 9) for rate in rates]
        if self._free(model) and not pricing:
            per_million = [0.0] * 4
        read, written, cache_read, cache_write = per_million
        window = next(filter(None, map(count, windows)), None)
        return Listing(self.endpoint.name_of(model), window, read, written, cache_read, cache_write, model)

    def _completed(self, listing: Listing) -> Listing:
        if listing.context_window and listing.input_price is not None:
            return listing
        if not (published := prices.look_up(self.endpoint.provider.prices_id, listing.id)):
            return listing
        listing = replace(listing, context_window=listing.context_window or published.context_window)
        if listing.input_price is not None:
            return listing
        return replace(listing, input_price=published.price("input_mtok"), output_price=published.price("output_mtok"))

    def _free(self, model: str) -> bool:
        return not self.software.hosted and self.software is not CUSTOM and not model.endswith("cloud")

    def _own_listing(self) -> Listing | None:
        model = self.endpoint.model
        own = (listing for listing in self._listings if listing.id in (model, f"{model}:latest"))
        # llama.cpp answers to any name.
        return next(own, self._listings[0] if self.software is LLAMA_CPP and len(self._listings) == 1 else None)

    async def _listed_once(self) -> None:
        async def list_models() -> None:
            with suppress(Failure, ModelError):
                await self.fetch()

        if not self._listings:
            self._lister = self._lister or asyncio.create_task(list_models())
            await asyncio.wait([self._lister])  # unlike awaiting it, this leaves it running for other callers

    async def _looked_up(self) -> prices.Published | None:
        self.prepare()
        return await asyncio.shield(self._published) if self._published else None

    async def _find_window(self) -> int | None:
        if (listing := self._own_listing()) and listing.context_window:
            return listing.context_window
        if self.software in (OLLAMA, LM_STUDIO, LLAMA_CPP):
            return await self._loaded_window() or None
        published = await self._looked_up()
        return published.context_window if published else None

    async def _loaded_window(self) -> int:
        """What the server set aside when it loaded the model, which is often far less than the model could use."""
        names = (self.endpoint.model, f"{self.endpoint.model}:latest")
        if self.software is LLAMA_CPP:
            return count(mapping((await self._probe("/props")).get("default_generation_settings")).get("n_ctx"))
        if self.software is OLLAMA:
            loaded = mappings((await self._probe("/api/ps")).get("models"))
            return next((count(entry.get("context_length")) for entry in loaded if entry.get("name") in names), 0)
        loaded = mappings((await self._probe("/api/v0/models")).get("data"))
        return next((count(entry.get("loaded_context_length")) for entry in loaded if entry.get("id") in names), 0)

    async def _probe(self, route: str) -> Json:
        try:
            return mapping(await self._connection.get(route, seconds=_PROBE_SECONDS, beside_api=True))
        except (Failure, ModelError):
            return {}


def _can_be_offered(entry: Json) -> bool:
    parameters = entry.get("supported_parameters")
    return entry.get("lifecycle") != "retired" and (not isinstance(parameters, list) or "tools" in parameters)
