"""Named providers, and each way of proving who is asking."""

import base64
import hashlib
import json
import socket
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.models.server import Answer, document, error
from tests.models.wire import KEY, Chat, Messages, Responses, ask, say
from tests.support import browser
from unstep.config.settings import ProviderSettings
from unstep.core.errors import ModelError, NoModel, NoWorkspace, SignInError
from unstep.models import openrouter
from unstep.models.endpoint import resolve
from unstep.models.failures import Retries
from unstep.models.keys import forget_key, key_name, save_key
from unstep.models.model import open_model
from unstep.models.providers import with_settings

PROTOCOL_NAMES = {Chat: "chat", Messages: "messages", Responses: "responses"}


def providers(**tables):
    return with_settings({name: ProviderSettings(**table) for name, table in tables.items()})


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """The clouds' libraries would otherwise try a metadata service when a test is wrong."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    look_up = socket.getaddrinfo

    def guarded(host, *rest, **options):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
async def named():
    opened = []

    def open_named(name, base_url=None, **tables):
        opened.append(open_model(name, base_url, providers(**tables), retries=Retries(first_delay=0)))
        return opened[-1]

    yield open_named
    for model in opened:
        await model.close()


async def test_a_named_provider_gets_its_key_headers_and_figures(server, named, protocol, monkeypatch):
    monkeypatch.setenv("WORK_KEY", KEY)
    monkeypatch.setenv("GATE_TOKEN", "a-token-for-the-gate")
    monkeypatch.setenv("UNSTEP_API_KEY", "meant-for-another")
    figures = {"big": {"context_window": 900_000, "input_price": 1, "output_price": 2}}
    headers = {"X-Team": "blue", "X-Gate": "Bearer ${GATE_TOKEN}"}
    table = {"protocol": PROTOCOL_NAMES[protocol], "base_url": server.url, "key_env": "WORK_KEY", "headers": headers}
    server.script = [say(protocol)]
    model = named("work", work={**table, "models": figures})

    reply = await model.reply(ask())

    sent = server.seen[0].headers
    assert (sent["authorization"], sent["x-team"], sent["x-gate"]) == (
        f"Bearer {KEY}",
        "blue",
        "Bearer a-token-for-the-gate",
    )
    assert (model.name, reply.usage.cost, await model.usable_window()) == ("work/big", 20e-6, 900_000)
    assert set(model.secrets) == {KEY, "a-token-for-the-gate"}
    assert [listing.name for listing in await model.available()] == ["work/big"]
    assert model.switch("claude-x").name == "work/claude-x"


def test_a_named_providers_key_and_headers_go_to_no_other_host(monkeypatch):
    monkeypatch.setenv("WORK_KEY", KEY)
    known = providers(work={"base_url": "https://work.invalid", "key_env": "WORK_KEY", "headers": {"a": "b"}})
    endpoint = resolve("work/x", "https://other.invalid", known)
    assert (endpoint.key, endpoint.headers) == (None, {})


def test_a_saved_key_stays_with_the_address_that_it_was_saved_for():
    here, there = (providers(work={"base_url": f"https://{host}.invalid"}) for host in ("here", "there"))
    save_key(key_name(here["work"]), KEY)
    assert (resolve("work/x", None, here).secrets, resolve("work/x", None, there).secrets) == ((KEY,), ())
    assert forget_key(key_name(here["work"])) and not resolve("work/x", None, here).secrets


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ({}, r"Add base_url to \[providers.work\]"),
        ({"base_url": "box", "key_env": "WORK_KEY"}, "Set WORK_KEY, or run /login"),
        ({"base_url": "box", "headers": {"a": "${UNSET}"}}, "UNSET}, which is not set"),
        ({"base_url": "box", "headers": {"a": "b\r\nInjected: c"}}, "its a header holds a character"),
        ({"base_url": "box", "headers": {"a b": "c"}}, "its a b header holds a character"),
    ],
)
def test_a_provider_that_is_set_up_wrongly_says_how(table, said):
    with pytest.raises(ModelError, match=said):
        resolve("work/x", None, providers(work=table))


async def test_a_key_command_runs_once_and_again_when_its_key_is_rejected(server, named):
    command = "echo x >> runs; echo key-from-a-command-$(wc -l < runs | tr -d ' ')"
    model = named("work/x", work={"base_url": server.url, "key_command": command})
    server.script = [say(), say(), error(401, "expired"), say(), error(401, "Bad key-from-a-command-3")]
    for _ in range(3):
        await model.reply(ask())
    assert [seen.headers["authorization"][-1] for seen in server.seen if seen.method == "POST"] == list("1112")
    with pytest.raises(ModelError, match=r"rejected the key from key_command: Bad \[key\]"):
        await model.reply(ask())


@pytest.mark.parametrize(
    ("command", "said"),
    [("echo locked >&2; exit 3", "status 3: locked"), ("true", "printed nothing"), ("echo a; echo b", "position 2")],
)
async def test_a_key_command_that_fails_is_named_and_nothing_is_sent(server, named, command, said):
    with pytest.raises(ModelError, match=said):
        await named("work/x", work={"base_url": server.url, "key_command": command}).reply(ask())
    assert not server.seen


async def test_a_key_that_needs_a_workspace_says_so_and_then_works(server, named, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
    words = "anthropic-workspace-id is required when authenticating with an identity-linked API key"
    refusal = error(400, words, type="invalid_request_error")
    server.routes["/v1/messages"] = lambda seen: say(Messages) if "anthropic-workspace-id" in seen.headers else refusal
    with pytest.raises(NoWorkspace, match="ANTHROPIC_WORKSPACE_ID"):
        await named("anthropic").reply(ask())

    assert (await named("anthropic", anthropic={"headers": {"Anthropic-Workspace-Id": "wrkspc_1"}}).reply(ask())).text
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_2")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-One: a:b\nX-Two: c")
    await named("anthropic").reply(ask())
    assert {"anthropic-workspace-id": "wrkspc_2", "x-one": "a:b", "x-two": "c"}.items() <= server.seen[
        -1
    ].headers.items()


async def test_anthropics_auth_token_goes_as_a_bearer_token_alone(server, named, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.origin)
    server.script = [say(Messages)]
    await named(None).reply(ask())
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}" and "x-api-key" not in server.seen[0].headers


@pytest.mark.parametrize(
    ("name", "base_url", "model", "address"),
    [
        ("x", "https://openrouter.ai/api", "x", "https://openrouter.ai/api/v1"),
        ("openai/x", "mine.openai.azure.com", "x", "https://mine.openai.azure.com/openai/v1"),
        ("azure/x", "mine.openai.azure.com", "x", "https://mine.openai.azure.com/openai/v1"),
        ("azure/claude-x", "mine.services.ai.azure.com", "claude-x", "https://mine.services.ai.azure.com/anthropic/v1"),
        ("bedrock/openai.x", None, "openai.x", "https://bedrock-mantle.eu-west-1.api.aws/openai/v1"),
        ("bedrock", None, "anthropic.claude-sonnet-5-5", "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1"),
        ("bedrock/x", "https://gateway.invalid", "bedrock/x", "https://gateway.invalid/v1"),
        ("groq/x", "localhost:4000", "groq/x", "http://localhost:4000/v1"),
        ("groq/x", "api.groq.com", "x", "https://api.groq.com/openai/v1"),
        ("qwen/x", "api.groq.com", "qwen/x", "https://api.groq.com/openai/v1"),
        ("openai/grok-x", "api.x.ai", "grok-x", "https://api.x.ai/v1"),
        ("mistral/x", "openrouter.ai", "mistral/x", "https://openrouter.ai/api/v1"),
    ],
)
def test_addresses_are_completed(monkeypatch, name, base_url, model, address):
    for variable in ("UNSTEP_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(variable, KEY)
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    endpoint = resolve(name, base_url)
    assert (endpoint.model, endpoint.base_url) == (model, address)


@pytest.mark.parametrize(
    ("name", "variables", "said"),
    [
        ("bedrock", {"AWS_BEARER_TOKEN_BEDROCK": KEY}, "Set AWS_REGION"),
        ("bedrock", {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "evil.invalid/"}, "AWS_REGION is evil.invalid/"),
        ("vertex", {}, "Set GOOGLE_CLOUD_PROJECT"),
        ("azure/x", {}, "Set AZURE_OPENAI_ENDPOINT"),
        ("azure", {"AZURE_OPENAI_ENDPOINT": "a.openai.azure.com"}, "Name your deployment"),
        ("azure/x", {"AZURE_OPENAI_ENDPOINT": "http://a.invalid", "AZURE_OPENAI_API_KEY": KEY}, "unencrypted"),
    ],
)
def test_a_cloud_says_what_it_lacks(monkeypatch, name, variables, said):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(ModelError, match=said) as caught:
        resolve(name, None)
    assert not isinstance(caught.value, NoModel)


async def test_bedrock_signs_the_very_request_that_is_sent_with_a_profile(server, named, home, monkeypatch):
    pytest.importorskip("botocore")
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    (home / ".aws").mkdir()
    (home / ".aws/config").write_text("[profile empty]\nregion=eu-west-1\n[profile team]\nregion=eu-west-1\n")
    (home / ".aws/credentials").write_text("[team]\naws_access_key_id=MADEUP\naws_secret_access_key=a-made-up-secret\n")
    server.script = [say(Messages)]
    monkeypatch.setenv("AWS_PROFILE", "empty")
    with pytest.raises(ModelError, match=r"none were found.*aws sso login"):
        await named("bedrock", bedrock={"base_url": server.origin}).reply(ask())

    monkeypatch.setenv("AWS_PROFILE", "team")
    model = named("bedrock", bedrock={"base_url": server.origin})
    assert (await model.reply(ask())).usage.cost > 0

    (seen,) = server.seen
    received = AWSRequest("POST", server.origin + seen.path, {"x-amz-date": seen.headers["x-amz-date"]}, seen.raw)
    received.context["timestamp"] = seen.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("MADEUP", "a-made-up-secret"), "bedrock-mantle", "eu-west-1")
    signature = signer.signature(signer.string_to_sign(received, signer.canonical_request(received)), received)
    assert seen.path == "/anthropic/v1/messages" and seen.headers["authorization"].endswith(f"Signature={signature}")
    assert model.secrets == ("a-made-up-secret",)


async def test_vertex_trades_a_service_account_for_a_token(server, other, named, home, monkeypatch):
    pytest.importorskip("google.auth")
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "p", "client_email": "me@example.invalid"}
    (home / "account.json").write_text(json.dumps({**account, "private_key": key.decode(), "token_uri": other.url}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(home / "account.json"))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "my-project")
    other.script = [document({"access_token": "a-token-from-google", "expires_in": 3600})]
    server.script = [say(Messages), say(Messages), say()]

    claude = named("vertex", vertex={"base_url": server.origin})
    await claude.reply(ask())
    await claude.reply(ask())
    assert len(other.seen) == 1
    await named("vertex/gemini-x", vertex={"base_url": server.origin}).reply(ask())

    first, _, gemini = server.seen
    place = "/v1/projects/my-project/locations/global"
    assert first.path == f"{place}/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict"
    assert first.body["anthropic_version"] == "vertex-2023-10-16" and "model" not in first.body
    assert (gemini.path, gemini.body["model"]) == (f"{place}/endpoints/openapi/chat/completions", "google/gemini-x")
    assert {seen.headers["authorization"] for seen in server.seen} == {"Bearer a-token-from-google"}


async def test_azure_takes_a_managed_identity_or_a_key(server, other, named, monkeypatch):
    pytest.importorskip("azure.identity")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "ManagedIdentityCredential")
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{other.origin}/token")  # as App Service sets it
    monkeypatch.setenv("IDENTITY_HEADER", "made-up")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.origin)
    other.routes["/token"] = document({"access_token": "a-token-from-entra", "expires_on": "4102444800"})
    server.script = [say(Responses)]

    await named("azure/mine").reply(ask())
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    await named("azure/mine").reply(ask())

    server.script = [say()]
    await named("azure/llama", azure={"protocol": "chat"}).reply(ask())

    entra, keyed, chat = server.seen
    assert chat.path == "/openai/v1/chat/completions"
    assert "ai.azure.com" in other.seen[0].path
    assert (entra.path, entra.headers["authorization"]) == ("/openai/v1/responses", "Bearer a-token-from-entra")
    assert keyed.headers["api-key"] == KEY and "authorization" not in keyed.headers


def serve_openrouter(server, outcome="code=the-code"):
    asked = {}

    def page(seen):
        asked.update(parse_qsl(urlsplit(seen.path).query))
        return Answer(status=302, headers={"location": f"{asked['callback_url']}?{outcome}"})

    def exchange(seen):
        digest = base64.urlsafe_b64encode(hashlib.sha256(seen.body["code_verifier"].encode()).digest()).decode()
        proved = digest.rstrip("=") == asked["code_challenge"] and seen.body["code"] == "the-code"
        return document({"key": KEY}) if proved else error(403, "Invalid code or code_verifier")

    server.routes |= {"/auth": page, "/v1/auth/keys": exchange}


async def test_openrouter_gives_a_key_for_a_visit_in_the_browser(server, monkeypatch):
    monkeypatch.setenv("BROWSER", browser.COMMAND)
    provider, shown = providers(openrouter={"base_url": server.url})["openrouter"], []
    serve_openrouter(server)
    assert await openrouter.sign_in(provider, shown.append) == KEY
    assert shown[0].startswith(f"{server.origin}/auth?")
    for outcome, said in (("error=access_denied", "refused: access_denied"), ("code=forged", "Invalid code")):
        serve_openrouter(server, outcome)
        with pytest.raises(SignInError, match=said):
            await openrouter.sign_in(provider, shown.append)
