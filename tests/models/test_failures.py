import socket
import ssl
import subprocess
import sys
from email.utils import formatdate

import pytest

from tests.models.server import Answer, Server, document, error, stream
from tests.models.wire import KEY, ask, chat, say
from unstep.core.errors import ContextOverflow, ModelError
from unstep.core.events import RequestRetried
from unstep.models.failures import Failure, Retries, from_response


async def failure_of(model, emit=lambda _: None):
    with pytest.raises(ModelError) as caught:
        await model.reply(ask(), emit)
    assert "\n" not in str(caught.value) and caught.value.hint and KEY not in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "rejected the API key in UNSTEP_API_KEY"),
        (document([{"error": {"code": 400, "message": "Please pass a valid API key"}}], 400), "rejected the API key"),
        (error(402, "Insufficient Balance"), "out of credit"),
        (error(429, "You exceeded your quota", type="insufficient_quota"), "out of credit"),
        (error(429, "None left", code="credit_balance_exhausted"), "out of credit"),
        (error(429, "Limit", details={"error_code": "enforced_spend_limit_reached"}), "out of credit"),
        (error(400, "Your credit balance is too low"), "out of credit"),
        (error(403, "Country not supported"), "denied access (HTTP 403): Country not supported."),
        (error(400, "registry/gemma does not support tools"), "needs a model that can call tools"),
        (document({"message": '"auto" tool choice requires --enable-auto-tool-choice'}, 400), "Start vLLM with"),
        (error(400, "Provider returned error", metadata={"raw": "the real cause"}), "the real cause"),
        (error(500, "Failed to parse tool call arguments as JSON"), "rejected the request"),
        (error(500, "model requires more system memory (20 GiB) than is available"), "more system memory"),
        (error(404, "No endpoints found matching your data policy"), "rejected the request"),
        (document({"error": "busy"}, 503, x_should_retry="false"), "busy"),
        (document({"error": "slow down"}, 429, retry_after="3600"), "wait 60 min"),
        (document({"error": {"message": "Bad", "code": 400}}), "rejected the request"),
        (Answer([b"404 page not found"], 404), "usually ends in /v1"),
        (Answer([b"<!DOCTYPE html>\n<title>Sign in &amp; go</title>\n<p>Hello"]), "like a model server: Sign in & go."),
        (error(400, "\x1b[2Jgone\n" + "x" * 283 + KEY + "y" * 9000), "\\x1b[2Jgone x"),
    ],
)
async def test_a_lasting_failure_gets_one_sentence_and_no_retry(server, connect, answer, said):
    server.script = [answer]
    text = str(await failure_of(connect()))
    assert said in text and len(text) < 500 and KEY[:6] not in text
    assert len(server.bodies) == 1


async def test_a_missing_key_is_not_called_wrong(server, connect, monkeypatch):
    monkeypatch.delenv("UNSTEP_API_KEY")
    server.script = [error(401, "Unauthorized")]
    assert "needs an API key. Set UNSTEP_API_KEY" in str(await failure_of(connect()))
    assert "authorization" not in server.seen[0].headers


async def test_a_password_in_the_base_url_is_not_shown(server, connect):
    server.script = [error(400, "Bad hunter2-secret")]
    model = connect(url=server.url.replace("//", "//me:hunter2-secret@") + "?token=also-secret")
    assert "secret" not in str(await failure_of(model))
    assert server.seen[0].path == "/v1/chat/completions?token=also-secret"


@pytest.mark.parametrize(
    "answer",
    [
        error(404, "The model `qwen3-codr` does not exist", code="model_not_found"),
        error(404, "model: qwen3-codr", type="not_found_error"),
        error(400, "qwen3-codr is not a valid model ID"),
        error(400, "Model Not Exist"),
        error(404, "Not Found"),
    ],
)
async def test_an_unknown_model_gets_the_nearest_name(server, connect, answer):
    server.script = [answer]
    server.lists("llama3", "qwen3-coder")
    text = str(await failure_of(connect("ollama/qwen3-codr")))
    assert "no model named qwen3-codr" in text and "Did you mean ollama/qwen3-coder?" in text


@pytest.mark.parametrize(
    ("answer", "window"),
    [
        (error(400, "Too long", code="context_length_exceeded"), None),
        (error(400, "prompt is too long: 213462 tokens > 200000 maximum"), 200_000),
        (error(400, "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"), 200_000),
        (error(400, "This model's maximum context length is 16384 tokens. However, you requested 20000"), 16_384),
        (error(400, "You passed 1015 input tokens. However, the model's context length is only 1024 tokens"), 1024),
        (error(400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)"), 1048575),
        (error(400, "Too long", type="exceed_context_size_error", n_prompt_tokens=9000, n_ctx=8192), 8192),
        (stream([{"error": {"message": "Context size has been exceeded.", "code": 500}}]), None),
        (error(400, "prompt too long; exceeded max context length by 12 tokens"), None),
        (error(400, "The input (9000 tokens) is longer than the model's context length (8192 tokens)."), 8192),
        (error(400, "Prompt too long", code="1261"), None),
        (error(400, "Prompt exceeds max length", code="1261"), None),
        (error(400, "invalid params, context window exceeds limit (2013)"), None),
        (error(400, "<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]"), 30_720),
        (error(400, "prompt token count of 140000 exceeds the limit of 128000"), 128_000),
        (error(400, "Input length 140000 exceeds the maximum allowed input length of 131040 tokens."), 131_040),
        (error(400, "Input tokens exceed the configured limit of 272000 tokens."), 272_000),
        (error(400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length"), 32_768),
        (error(400, "Too many tokens in the request"), None),
        (error(429, "Request too large for gpt-5.5 on tokens per min (TPM): Limit 30000, Requested 41000."), 30_000),
        (chat(reason="model_context_window_exceeded"), None),
        (Answer([b"<html><title>413 Request Entity Too Large</title>"], 413), None),
    ],
)
async def test_an_overflow_is_recognised_and_teaches_the_window(server, connect, answer, window):
    server.script = [answer]
    model = connect()
    overflow = await failure_of(model)
    assert isinstance(overflow, ContextOverflow)
    assert overflow.window == await model.context_window() == window


async def test_passing_failures_are_retried_in_sight(server, connect, events):
    limited = document({"error": {"message": f"Too many tokens for {KEY}"}}, 429, retry_after_ms="1")
    page = Answer([b"<html><head><title>502 Bad Gateway</title></head>\n<body>..."], 502)
    server.script = [limited, error(529, "Overloaded"), page, document({}, 400, x_should_retry="true"), say()]
    assert (await connect().reply(ask(), events.append)).text == "Done."
    retries = [event for event in events if isinstance(event, RequestRetried)]
    assert [(retry.attempt, retry.attempts) for retry in retries] == [(2, 12), (3, 12), (4, 6), (5, 6)]
    assert retries[0].delay == 0.001 and retries[0].reason.endswith("Too many tokens for [key]")
    assert retries[2].reason.endswith("(HTTP 502): 502 Bad Gateway")


@pytest.mark.parametrize(("status", "attempts"), [(500, 6), (503, 12), (529, 12), (429, 12)])
async def test_retries_are_bounded(server, connect, status, attempts):
    server.script = [error(status, "not now")]
    assert f"HTTP {status}" in str(await failure_of(connect()))
    assert len(server.bodies) == attempts


@pytest.mark.parametrize(
    ("header", "wait"), [("1.5", 1.5), (formatdate(0, usegmt=True), 0), ("soon", None), ("nan", None), ("-1", None)]
)
def test_retry_after_is_read_in_every_form(header, wait):
    assert from_response(429, {"retry-after": header}, b"").wait == wait


def test_geminis_wait_is_read_from_the_body():
    assert from_response(429, {}, b'[{"error": {"details": [{"retryDelay": "34s"}]}}]').wait == 34


def test_delays_double_up_to_a_limit():
    for attempt, longest in enumerate([0.5, 1, 2, 4, 8, 16, 32, 60, 60], 1):
        assert longest * 0.75 <= Retries().delay(Failure("busy"), attempt) <= longest


async def test_a_dead_server_is_named_after_one_retry(connect, events):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        text = str(await failure_of(connect("ollama/qwen", address), events.append))
    assert f"Ollama at http://{address}/v1 cannot be reached: connection refused. Start it with `ollama serve`" in text
    assert len(events) == 1


@pytest.mark.parametrize("status", [301, 302, 307, 308])
async def test_a_redirect_never_takes_the_key_elsewhere(server, other, connect, protocol, status):
    server.script = [Answer(status=status, headers={"location": f"{other.url}/there?key={KEY}"})]
    assert f"{other.url}/there" in str(await failure_of(connect(protocol.model)))
    assert not other.seen


async def test_a_redirect_within_the_server_is_followed_but_not_for_ever(server, connect):
    moved = Answer(status=308, headers={"location": "/moved"})
    server.script = [moved, say(), moved]
    model = connect()
    assert (await model.reply(ask())).text == "Done."
    assert "redirects" in str(await failure_of(model))


async def test_loopback_does_not_go_through_the_proxy(server, other, connect, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, other.origin)
    server.script = [say()]
    assert (await connect().reply(ask())).text == "Done."
    assert not other.seen


async def test_other_hosts_do_go_through_the_proxy(server, connect, monkeypatch):
    monkeypatch.setenv("http_proxy", server.origin.removeprefix("http://"))
    server.script = [say()]
    await connect(url="http://models.invalid/v1").reply(ask())
    assert server.seen[0].path == "http://models.invalid/v1/chat/completions"


@pytest.mark.skipif(sys.platform == "win32", reason="needs the openssl command")
async def test_tls_needs_a_trusted_certificate(connect, tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", tmp_path / "key.pem", "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, tmp_path / "key.pem")
    secure = Server()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    secure.script = [say()]
    with secure:
        url = secure.url.replace("http", "https")
        assert "set SSL_CERT_FILE" in str(await failure_of(connect(url=url)))
        assert not secure.seen
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert (await connect(url=url).reply(ask())).text == "Done."
