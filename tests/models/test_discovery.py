import socket

import pytest

from tests.models.server import Answer, error
from tests.models.wire import KEY, ask, say
from unstep.core.errors import ModelError
from unstep.models.local.discovery import Candidate, check_key, find_servers
from unstep.models.providers import LLAMA_CPP, LM_STUDIO, OLLAMA, PROVIDERS


async def test_a_server_with_models_is_found_and_can_be_opened(server, other, connect):
    server.lists("qwen:7b", "nomic-embed-text")
    server.script = [say()]
    other.routes["/v1/models"] = Answer([b"<html>someone's web app"])
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        dead = Candidate(LM_STUDIO, f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        (found,) = await find_servers([dead, Candidate(LLAMA_CPP, other.url), Candidate(OLLAMA, server.url)])
    assert [listing.name for listing in found.models] == ["ollama/qwen:7b"]
    assert KEY not in str(server.seen + other.seen)
    assert (await connect(found.models[0].name, found.base_url).reply(ask())).text == "Done."


async def test_the_variable_replaces_the_default_ports(server, monkeypatch):
    server.lists("x")
    monkeypatch.setenv("UNSTEP_LOCAL_SERVERS", f"lmstudio={server.origin}")
    assert [found.provider for found in await find_servers()] == [LM_STUDIO]
    monkeypatch.setenv("UNSTEP_LOCAL_SERVERS", "none")
    assert await find_servers() == []
    monkeypatch.setenv("UNSTEP_LOCAL_SERVERS", "olama")
    with pytest.raises(ModelError, match="ollama=URL"):
        await find_servers()


@pytest.mark.parametrize(("provider", "route"), [("anthropic", "/v1/models"), ("openrouter", "/v1/key")])
async def test_a_wrong_key_is_caught_before_it_is_saved(server, provider, route):
    here = PROVIDERS[provider]._replace(base_url=server.url)
    server.lists("x")
    await check_key(here, KEY)
    server.routes[route] = error(401, f"bad key {KEY}")
    with pytest.raises(ModelError, match="rejected the API key") as caught:
        await check_key(here, KEY)
    assert KEY not in str(caught.value)
