"""How providers end a reply badly, in their own words."""

import json
from itertools import pairwise

import pytest

from tests.models.server import document, error, stream
from tests.models.wire import (
    LS,
    Messages,
    Responses,
    answered,
    ask,
    block,
    chat,
    delta,
    dumped,
    ending,
    fragment,
    item,
    message_events,
    notices,
    say,
    text_item,
)
from unstep.core.errors import ModelError
from unstep.core.events import RequestRetried
from unstep.core.messages import AssistantMessage, ToolCall, ToolSpec
from unstep.models.endpoint import resolve
from unstep.models.explanations import explain
from unstep.models.failures import Failure, Retries, from_payload, from_response


def failed(code, message, **fields):
    return stream([ending("failed", error={"code": code, "message": message, **fields})])


@pytest.mark.parametrize(
    "code", ["misalignment_policy_violation", "bio_policy", "cyber_policy", "data_residency_mismatch"]
)
@pytest.mark.parametrize("in_stream", [True, False])
async def test_a_policy_stop_is_never_retried(server, connect, code, in_stream):
    why = {"misalignment": {"detailed_explanation": "It was about to send an image of the disk away."}}
    refusal = document({"error": {"code": code, "message": "Blocked.", **why}}, 403, x_should_retry="true")
    server.script = [failed(code, "Blocked.", **why) if in_stream else refusal, say(Responses)]
    with pytest.raises(ModelError, match=r"usage policy.*send an image of the disk away.*/undo"):
        await connect(Responses.model).reply(ask())
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    "slip",
    [
        chat(delta(content="I will now fix the file."), reason="function_call_filter: MALFORMED_FUNCTION_CALL"),
        error(
            400,
            "Failed to call a function. Please adjust your prompt.",
            code="tool_use_failed",
            type="invalid_request_error",
        ),
        stream([{"error": {"message": "Failed to call a function.", "code": "tool_use_failed", "status_code": 400}}]),
    ],
)
async def test_a_malformed_call_is_tried_again(server, connect, slip):
    server.script = [slip, chat(fragment(LS, "bash", id="a"))]
    assert [call.name for call in (await connect().reply(ask())).calls] == ["bash"]


def anthropic_refusal():
    events = message_events(*block(0, {"type": "text", "text": "Half"}), reason="refusal")
    events[-2]["delta"]["stop_details"] = {"type": "refusal", "category": "cyber", "explanation": "Looks like malware."}
    return stream(events)


REFUSAL_ITEM = {"type": "message", "id": "m", "content": [{"type": "refusal", "refusal": "Half"}]}


@pytest.mark.parametrize(
    ("name", "answer", "stop", "detail"),
    [
        (
            "gemini/x",
            chat(delta(content="Half"), reason="content_filter: RECITATION"),
            "refused",
            "content_filter: RECITATION",
        ),
        ("x", chat(delta(content="Half"), reason="guardrail_intervened"), "done", "guardrail_intervened"),
        ("x", chat(delta(content="Half"), reason="STOP"), "done", ""),
        (Messages.model, anthropic_refusal(), "refused", "cyber: Looks like malware."),
        (
            Messages.model,
            stream(message_events(*block(0, {"type": "text", "text": "Half"}), reason="new")),
            "done",
            "new",
        ),
        (Responses.model, stream([*item(0, REFUSAL_ITEM), ending()]), "refused", ""),
        (
            Responses.model,
            stream([*text_item(0, "Half"), ending("incomplete", incomplete_details={"reason": "steered"})]),
            "done",
            "steered",
        ),
    ],
)
async def test_a_refusal_or_an_unknown_ending_is_named(server, connect, name, answer, stop, detail):
    server.script = [answer]
    reply = await connect(name).reply(ask())
    assert (reply.text, reply.stop, reply.stop_detail) == ("Half", stop, detail)


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        ("Please try again in 34.337s. Visit https://example.invalid", 34.337),
        ("Please try again in 20ms.", 0.02),
        ("Please try again in 1m30.5s.", 90.5),
        ("Please retry after 7 seconds.", 7),
        ("Try again in 2 minutes", 120),
        ("Try again in a moment", None),
    ],
)
def test_a_wait_is_read_from_the_text(text, wait):
    assert from_payload({"code": "rate_limit_exceeded", "message": text}).wait == wait


async def test_a_rate_limit_in_mid_stream_waits_as_long_as_it_says(server, connect, events):
    limit = "Rate limit reached on tokens per min (TPM): Limit 500, Used 400, Requested 200. Please try again in 2ms."
    server.script = [*[failed("rate_limit_exceeded", limit)] * 8, say(Responses)]
    assert (await connect(Responses.model).reply(ask(), events.append)).text == "Done."
    assert [event.delay for event in events if isinstance(event, RequestRetried)] == [0.002] * 8


def test_waiting_lasts_some_minutes_in_all():
    retries, limited = Retries(), Failure("limited", "Please try again in 100s.")
    assert [retries.allowed(limited, answered_before=True, waited=spent) for spent in (200, 300)] == [12, 1]
    overloaded = from_payload({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    attempts = retries.allowed(overloaded, answered_before=True)
    assert 200 < sum(retries.delay(overloaded, attempt) for attempt in range(1, attempts)) < 360


async def test_effort_none_works_on_a_model_that_cannot_stop_thinking(server, connect, events):
    words = (
        '"thinking.type.disabled" is not supported for this model. To turn thinking off on this model, send '
        '"thinking": {"type": "between_tools"}; progress updates between tool calls come back as thinking blocks.'
    )
    refusal = error(400, words, type="invalid_request_error")
    server.script = [lambda body: refusal if body["thinking"]["type"] == "disabled" else say(Messages)]
    model = connect(Messages.model)
    for _ in range(2):
        await model.reply(ask(effort="none"), events.append)
    assert [body["thinking"] for body in server.bodies[1:]] == [{"type": "between_tools"}] * 2
    assert not notices(events)


async def test_mistrals_rules_on_order_and_ids_do_not_wedge_a_session(server, connect):
    def mistral(body):
        roles = [message["role"] for message in body["messages"]]
        (call_id,) = (message["tool_call_id"] for message in body["messages"] if message["role"] == "tool")
        if ("tool", "user") in pairwise(roles):
            problem = "Unexpected role 'user' after role 'tool'"
        elif not (call_id.isalnum() and len(call_id) == 9):
            problem = f"Tool call id was {call_id} but must be a-z, A-Z, 0-9, with a length of 9."
        else:
            return say()
        return document({"object": "error", "message": problem, "type": "invalid_request_message_order"}, 400)

    server.script = [mistral]
    earlier = AssistantMessage(parts=(ToolCall(id="toolu_01ABCDEFG", name="bash", arguments=LS),), model="other")
    assert (await connect().reply(ask("go", *answered(earlier), "go on"))).text == "Done."
    *_, asked, result, _, _ = server.bodies[-1]["messages"]
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"]


async def test_openrouter_is_asked_for_no_more_than_the_account_can_afford(server, connect, events):
    poor = (
        "This request requires more credits, or fewer max_tokens. You requested up to 65536 tokens, but can only afford"
    )
    server.script = [error(402, f"{poor} 30000", code=402), say(), error(402, f"{poor} 12", code=402)]
    model = connect("openrouter/a/b")
    await model.reply(ask(cache_key="session-1"), events.append)
    assert (server.bodies[-1]["max_tokens"], server.bodies[-1]["session_id"]) == (27_000, "session-1")
    assert "low on credit" in notices(events)[0]
    with pytest.raises(ModelError, match="out of credit"):
        await model.reply(ask())


def test_a_404_from_the_providers_own_host_is_not_blamed_on_the_address(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    body = json.dumps({"error": {"message": "Your organization must be verified to use it."}}).encode()
    said = str(explain(from_response(404, {}, body), resolve("openai/x", None), ["x"]))
    assert "denied access" in said and "must be verified" in said and "base URL" not in said


async def test_the_dialects_of_mistral_groq_and_gemini_lose_nothing(server, connect):
    thinking = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}]
    signature = {"google": {"thought_signature": "c2ln"}}
    groq = {"choices": [{"delta": {}, "finish_reason": "stop"}], "x_groq": {"usage": {"prompt_tokens": 7}}}
    server.script = [
        chat(delta(content=thinking), delta(content="Hi"), num_cached_tokens=4),
        stream([delta(content="Hi"), groq, "[DONE]"]),
        chat(delta(content="Hi", extra_content=signature)),
    ]
    model = connect("gemini/x")
    mistral = await model.reply(ask())
    assert ([part.text for part in mistral.parts], mistral.usage.cache_read_tokens) == (["Hmm.", "Hi"], 4)
    assert (await model.reply(ask())).usage.input_tokens == 7
    await model.reply(ask("hello", await model.reply(ask()), "more"))
    assert server.bodies[-1]["messages"][2]["extra_content"] == signature


@pytest.mark.parametrize(
    ("name", "refuses", "kept"), [("x", False, True), ("x", True, False), ("gemini/x", False, False)]
)
async def test_formats_and_bounds_are_keywords_where_allowed_and_else_words(server, connect, name, refuses, kept):
    day = {"type": "string", "description": "The day.", "format": "date"}
    tool = ToolSpec(name="t", description="d", parameters={"type": "object", "properties": {"format": day}})
    refusal = error(400, "Invalid schema for function 't': 'date' is not a valid format.")
    server.script = [lambda body: refusal if refuses and '"format": "date"' in dumped(body) else say()]
    await connect(name).reply(ask(tools=(tool,)))
    sent = server.bodies[-1]["tools"][0]["function"]["parameters"]["properties"]["format"]
    assert sent == (day if kept else {"type": "string", "description": 'The day. (format: "date")'})


@pytest.mark.parametrize(
    ("name", "usable"),
    [("openai/gpt-6.2-sol", 272_000), ("openai/gpt-5.2", 295_000), ("anthropic/claude-haiku-5-5", 100_000)],
)
async def test_a_conversation_stays_below_the_first_price_tier(connect, name, usable):
    assert await connect(name).usable_window() == pytest.approx(usable, abs=1)


PAGE = {"url": "https://example.invalid/news", "title": "News"}
CITED = {
    "type": "message",
    "content": [{"type": "output_text", "text": "Found.", "annotations": [{"type": "url_citation", **PAGE}]}],
}
SEARCHES = {
    Messages.model: stream(
        message_events(
            *block(
                0,
                {"type": "server_tool_use", "id": "s", "name": "web_search"},
                {"type": "input_json_delta", "partial_json": "{}"},
            ),
            *block(1, {"type": "web_search_tool_result", "content": [{"type": "web_search_result", **PAGE}]}),
            *block(2, {"type": "text", "text": "Found."}),
        )
    ),
    Responses.model: stream([*item(1, CITED), ending(output=[{"type": "web_search_call"}, CITED])]),
    "openrouter/a/b": chat(
        delta(content="Found.", annotations=[{"type": "url_citation", "url_citation": PAGE}]), cost=0.0101
    ),
}


@pytest.mark.parametrize("name", SEARCHES)
async def test_a_search_uses_the_providers_tool_lists_its_sources_and_is_paid_for(server, connect, name):
    server.script = [SEARCHES[name]]
    reply = await connect(name).reply(ask(tools=(), web_search=True))
    assert "web_search" in server.bodies[0]["tools"][0]["type"]
    assert (reply.text, reply.calls) == ("Found.\n\nSources:\n- News https://example.invalid/news", ())
    assert 0.01 < reply.usage.cost < 0.011
