"""What a first run can offer: model servers on this machine, and a provider whose key works."""

import asyncio
import os
from collections.abc import Sequence
from typing import NamedTuple

from unstep.core.errors import ModelError
from unstep.core.text import one_line
from unstep.models.catalog import Listing
from unstep.models.client import Client
from unstep.models.endpoint import Endpoint, home_url, normal_url
from unstep.models.failures import Retries
from unstep.models.headers import extra_headers
from unstep.models.keys import Key, clean_key
from unstep.models.providers import LLAMA_CPP, LM_STUDIO, OLLAMA, VLLM, Provider

_SECONDS = 1.5
_USUAL = (OLLAMA, LM_STUDIO, LLAMA_CPP)


class Candidate(NamedTuple):
    """An address at which a model server may be running."""

    provider: Provider
    address: str


class Found(NamedTuple):
    """A running server, with its models."""

    provider: Provider
    address: str
    models: tuple[Listing, ...]

    @property
    def base_url(self) -> str | None:
        """What `open_model` needs beside a model's name."""
        return None if self.address == home_url(self.provider) else self.address


def usual_candidates() -> list[Candidate]:
    """The default ports, unless UNSTEP_LOCAL_SERVERS is `none` or a list such as `ollama=URL,llamacpp=URL`."""
    named = os.environ.get("UNSTEP_LOCAL_SERVERS")
    if named is None:
        return [Candidate(provider, home_url(provider)) for provider in _USUAL]
    return [_candidate(entry.strip()) for entry in named.split(",") if entry.strip() not in ("", "none")]


async def find_servers(candidates: Sequence[Candidate] | None = None) -> list[Found]:
    """Those that answer with at least one model. No key is sent."""
    answers = await asyncio.gather(*map(_probe, usual_candidates() if candidates is None else candidates))
    return [found for found in answers if found.models]


async def check_key(provider: Provider, text: str) -> None:
    """Raises `ModelError` unless the provider takes the key. Costs nothing."""
    if not (key := clean_key(text)):
        raise ModelError("The key is empty.", hint="Paste the whole key.")
    client = Client(
        Endpoint(provider, "", home_url(provider), Key(key, ""), headers=extra_headers(provider)),
        Retries(),
    )
    try:
        await client.check_key()
    finally:
        await client.close()


def _candidate(entry: str) -> Candidate:
    name, _, address = entry.partition("=")
    for provider in (*_USUAL, VLLM):
        if provider.id == name.strip() and address:
            return Candidate(provider, normal_url(address.strip(), provider))
    raise ModelError(
        f"UNSTEP_LOCAL_SERVERS has the entry {one_line(entry, 80)}.",
        hint="Write `none`, or entries such as ollama=URL, lmstudio=URL, llamacpp=URL, with commas between them.",
    )


async def _probe(candidate: Candidate) -> Found:
    client = Client(Endpoint(candidate.provider, "", candidate.address), Retries())
    try:
        return Found(*candidate, tuple(await asyncio.wait_for(client.available(), _SECONDS)))
    except (ModelError, TimeoutError):
        return Found(*candidate, ())
    finally:
        await client.close()
