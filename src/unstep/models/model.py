"""A model, whoever serves it."""

from dataclasses import replace

from unstep.core.events import Emit, discard
from unstep.core.messages import AssistantMessage, Request
from unstep.models.catalog import Listing
from unstep.models.client import Client
from unstep.models.endpoint import GENERAL_KEY, Endpoint, qualified, resolve
from unstep.models.failures import Retries
from unstep.models.local.download import local_name
from unstep.models.local.server import LocalServer
from unstep.models.providers import LOCAL, PROVIDERS, Provider, Providers, split_name

__all__ = ["Listing", "Model", "open_model"]


class Model:
    """One model of one provider, ready to be asked."""

    def __init__(self, endpoint: Endpoint, base_url: str | None, retries: Retries, providers: Providers) -> None:
        self.base_url = base_url  # as it was given, if it was
        self._retries, self._providers = retries, providers
        self._server = LocalServer(endpoint.model) if endpoint.provider is LOCAL else None
        if self._server:
            self.base_url = None
            endpoint = replace(endpoint, model=split_name(local_name(self._server.path))[1], key=self._server.key)
        self._client = Client(endpoint, retries)

    @property
    def name(self) -> str:
        """As the user would type it."""
        return self.endpoint.name

    @property
    def provider(self) -> Provider:
        return self.endpoint.provider

    @property
    def endpoint(self) -> Endpoint:
        return self._client.endpoint

    @property
    def secrets(self) -> tuple[str, ...]:
        return self.endpoint.secrets

    async def reply(self, request: Request, emit: Emit = discard, retries: Retries | None = None) -> AssistantMessage:
        if self._server and (address := await self._server.start(emit)) != self.endpoint.base_url:
            previous, self._client = self._client, Client(replace(self.endpoint, base_url=address), self._retries)
            await previous.close()
        return await self._client.reply(request, emit, retries)

    async def context_window(self) -> int | None:
        """Asks the server the first time, and never raises."""
        return self._server.window if self._server else await self._client.catalog.context_window()

    async def usable_window(self) -> int | None:
        """How much of the window a conversation should fill. Never raises."""
        return self._server.window if self._server else await self._client.catalog.usable_window()

    async def available(self) -> list[Listing]:
        if self._server:
            files = sorted(self._server.path.parent.glob("*.gguf"))
            return [Listing(local_name(file), input_price=0, output_price=0) for file in files]
        return await self._client.available()

    def switch(self, name: str) -> "Model":
        """Another model. This one's base URL and UNSTEP_API_KEY go with it only if it has the same provider."""
        name = qualified(name.strip(), self.provider, self._providers)
        same = split_name(name, self._providers)[0] == self._providers[self.provider.id]
        base_url = self.base_url if same else None
        endpoint = resolve(name, base_url, self._providers, general_key=same and self._has_general_key)
        return Model(endpoint, base_url, self._retries, self._providers)

    def reopened(self, providers: Providers) -> "Model":
        """The same model at the same address, with the key and the settings that there are now."""
        endpoint = resolve(self.name, self.base_url, providers, general_key=self._has_general_key)
        return Model(endpoint, self.base_url, self._retries, providers)

    @property
    def _has_general_key(self) -> bool:
        return self.endpoint.key is not None and self.endpoint.key.source == GENERAL_KEY

    async def close(self) -> None:
        if self._server:
            self._server.stop()
        await self._client.close()


def open_model(
    name: str | None, base_url: str | None = None, providers: Providers = PROVIDERS, *, retries: Retries | None = None
) -> Model:
    """Sends nothing. With no name, takes the first provider that has a key."""
    return Model(resolve(name, base_url, providers), base_url, retries or Retries(), providers)
