"""Whatever a server sends, the outcome is a reply that can be stored and sent back, or a `Failure`."""

import json
import random

import pytest

from tests.models.test_chat import TWO_CALLS
from tests.models.test_protocols import WHOLE
from tests.models.test_responses import THOUGHT
from tests.models.wire import LS, Chat, Messages, Responses, answered, ask, delta, item, thinking_block
from unstep.core.events import discard
from unstep.core.messages import AssistantMessage
from unstep.models import sse
from unstep.models.endpoint import resolve
from unstep.models.failures import Failure, from_response
from unstep.models.fitting import fit_messages
from unstep.models.partial_reply import PartialReply
from unstep.models.protocols.chat import ChatExchange
from unstep.models.protocols.messages import MessagesExchange
from unstep.models.protocols.responses import ResponsesExchange
from unstep.models.quirks import ServerQuirks

JUNK = [None, True, -1, 0, 7, 1e300, "", "x", "\udc80", [], [None], [{}], {}, {"type": []}]
DETAILS = delta(reasoning="hm", reasoning_details=[{"type": "reasoning.text", "text": "hm", "index": 0}] * 2)
SAMPLES = {
    Chat: (ChatExchange, [DETAILS, *TWO_CALLS["interleaved"]]),
    Messages: (MessagesExchange, thinking_block(9, "hm", "S")),
    Responses: (ResponsesExchange, item(9, THOUGHT, ("reasoning_summary_text", "hm"))),
}


def spoiled(value, chance):
    if chance.random() < 0.04:
        return chance.choice(JUNK)
    if isinstance(value, dict):
        return {key: spoiled(inner, chance) for key, inner in value.items()}
    return [spoiled(inner, chance) for inner in value] if isinstance(value, list) else value


def read(exchange, raw):
    decoder = sse.EventDecoder()
    for event in [*decoder.feed(raw.encode()), *decoder.finish()]:
        exchange.take(event)
    return exchange.reply.message("own")


def test_events_with_wrong_types_never_crash_the_reader(protocol):
    kind, reasoning = SAMPLES[protocol]
    events = reasoning + protocol.events("Hi", calls=[("c", LS)])
    endpoint, chance, replies = resolve(protocol.model, "localhost:9"), random.Random(1), 0
    for number in range(600):
        exchange = kind(endpoint, ServerQuirks(), PartialReply(discard))
        streamed = "".join(f"data: {json.dumps(spoiled(event, chance))}\n\n" for event in events)
        try:
            reply = read(exchange, streamed if number % 4 else json.dumps(spoiled(WHOLE[protocol], chance)))
        except Failure:
            continue
        stored = AssistantMessage.model_validate_json(reply.model_dump_json())
        request = ask("hello", *answered(stored))
        json.dumps(exchange.body(request, fit_messages(request.messages, "own", ServerQuirks())), allow_nan=False)
        replies += 1
    assert replies > 400


@pytest.mark.parametrize("junk", JUNK, ids=ascii)
def test_an_error_body_of_any_shape_is_still_an_error_of_its_status(junk):
    for body in (junk, {"error": junk}, {"error": dict.fromkeys(("message", "code", "type", "metadata"), junk)}):
        assert from_response(503, {}, json.dumps(body).encode()).kind == "busy"
