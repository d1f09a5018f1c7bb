"""What holds on all three protocols."""

import asyncio
import json
import re

import pytest

from tests.models.server import document, error, stream
from tests.models.wire import KEY, LS, PICTURE, Chat, Messages, Responses, answered, ask, dumped, notices, say
from tests.support.waiting import until
from unstep.core.errors import ModelError
from unstep.core.events import CallStreamed, RequestRetried, TextStreamed
from unstep.core.messages import AssistantMessage, Reasoning, Text, ToolCall, ToolResult, UserMessage


async def test_text_and_calls_stream_and_arrive_whole(server, connect, protocol, events):
    server.script = [say(protocol, "a\u2028b\x85c", calls=[("c1", LS), ("c2", '{"command": "pwd"}')])]
    reply = await connect(protocol.model).reply(ask(), events.append)
    assert (reply.text, reply.stop, reply.model) == ("a\u2028b\x85c", "done", protocol.model)
    assert [(c.id, c.name, c.arguments) for c in reply.calls] == [
        ("c1", "bash", LS),
        ("c2", "bash", '{"command": "pwd"}'),
    ]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (10, 5)
    assert "".join(event.text for event in events if isinstance(event, TextStreamed)) == reply.text
    assert CallStreamed(tool="bash", characters=len(LS)) in events
    assert AssistantMessage.model_validate_json(reply.model_dump_json()) == reply


async def test_the_first_request_is_the_one_for_the_reply(server, connect, protocol):
    server.script = [say(protocol)]
    model = connect(protocol.model)
    for _ in range(3):
        await model.reply(ask())
    assert [seen.method for seen in server.seen] == ["POST", "GET", "POST", "POST"]
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("ending", ["close", "short"])
async def test_a_stream_cut_anywhere_never_yields_part_of_a_call(server, connect, protocol, ending):
    whole = b"".join(say(protocol, "", calls=[("c1", '{"command": "rm -rf build/tmp"}')]).chunks)
    model = connect(protocol.model)
    for length in range(0, len(whole), 41):
        cut = stream([], ending=ending)
        cut.chunks = [whole[:length]]
        server.script, events = [cut, say(protocol, "again")], []
        reply = await model.reply(ask(), events.append)
        if reply.calls:
            assert reply.calls[0].arguments == '{"command": "rm -rf build/tmp"}'
        else:
            assert reply.text == "again"
            assert sum(isinstance(event, RequestRetried) for event in events) == 1


async def test_a_server_that_always_breaks_off_is_given_up_on(server, connect, protocol):
    server.script = [stream(protocol.events("half")[:1])]
    with pytest.raises(ModelError, match="broke off its reply"):
        await connect(protocol.model).reply(ask())
    assert len(server.bodies) == 6


async def test_a_call_cut_by_the_output_limit_is_marked_and_goes_back_as_valid_json(server, connect, protocol):
    server.script = [say(protocol, calls=[("c1", '{"command": "rm -rf bu')], cut=True), say(protocol)]
    model = connect(protocol.model)
    reply = await model.reply(ask())
    assert (reply.stop, reply.calls[0].arguments) == ("length", '{"command": "rm -rf bu')
    await model.reply(ask("hello", *answered(reply)))
    assert "rm -rf" not in dumped(server.bodies[1]) and dumped(server.bodies[1]).count('"c1"') == 2


async def test_missing_and_repeated_call_ids_become_unique(server, connect, protocol):
    server.script = [say(protocol, calls=[("same", LS), ("same", LS), ("", LS)])]
    model = connect(protocol.model)
    first = await model.reply(ask())
    second = await model.reply(ask("hello", *answered(first)))
    ids = [call.id for call in first.calls + second.calls]
    assert len(set(ids)) == 6 and all(ids)


async def test_a_call_without_arguments_has_an_empty_object(server, connect, protocol):
    server.script = [say(protocol, calls=[("c1", "")])]
    reply = await connect(protocol.model).reply(ask())
    assert (reply.stop, reply.calls[0].arguments) == ("done", "{}")


async def test_another_models_history_is_made_portable(server, connect, protocol):
    odd = "functions.bash:0|" + "x" * 80
    private = {"signature": "PRIVATE", "field": "reasoning", "item": {"id": "PRIVATE"}, "extra_content": "PRIVATE"}
    parts = (Reasoning(text="PRIVATE", native=private), ToolCall(id=odd, name="a.b c", arguments=LS, native=private))
    server.script = [say(protocol)]
    await connect(protocol.model).reply(ask("hello", *answered(AssistantMessage(parts=parts, model="else/where"))))
    sent = dumped(server.bodies[0])
    first, second = re.findall(r'"(call_[0-9a-f]+)"', sent)
    assert first == second and len(first) <= 40
    assert "PRIVATE" not in sent and odd not in sent and '"a_b_c"' in sent


async def test_empty_replies_and_blank_text_are_left_out(server, connect, protocol):
    server.script = [say(protocol)]
    model = connect(protocol.model)
    thought = Reasoning(text="hm", native={"signature": "s", "field": "reasoning", "item": {}})
    empties = [AssistantMessage(parts=parts, model=model.name) for parts in ((), (Text(text=" \n"),), (thought,))]
    await model.reply(ask("one", *empties, "  ", "two"))
    await model.reply(ask("one", "two"))
    assert server.bodies[0] == server.bodies[1]


async def test_undecodable_bytes_do_not_stop_a_request(server, connect, protocol):
    server.script = [say(protocol)]
    await connect(protocol.model).reply(ask("caf\udce9 é"))
    assert "caf? é" in dumped(server.bodies[0])


async def test_a_character_split_between_two_events_is_joined(server, connect, events):
    halves = [json.dumps({"choices": [{"delta": {"content": half}}]}) for half in ("a\ud83d", "\ude00 \udc80")]
    server.script = [stream([*halves, "[DONE]"])]
    reply = await connect().reply(ask(), events.append)
    assert reply.text == "".join(event.text for event in events) == "a\U0001f600 \ufffd"


def without_marks(value):
    if isinstance(value, dict):
        return {key: without_marks(inner) for key, inner in value.items() if key != "cache_control"}
    return [without_marks(inner) for inner in value] if isinstance(value, list) else value


async def test_each_request_starts_with_the_one_before(server, connect, protocol):
    server.script = [say(protocol, "Looking.", calls=[("c1", LS)])]
    model, history = connect(protocol.model), ["hello"]
    for _ in range(3):
        history += [*answered(await model.reply(ask(*history, cache_key="k"))), "steer"]
    bodies = without_marks(server.bodies)
    lists = [body.pop("input" if protocol is Responses else "messages") for body in bodies]
    assert bodies[0] == bodies[1] == bodies[2]
    assert lists[2][: len(lists[1])] == lists[1] and lists[1][: len(lists[0])] == lists[0]


async def test_a_summary_request_has_no_tools_field(server, connect, protocol):
    server.script = [say(protocol)]
    await connect(protocol.model).reply(ask(tools=()))
    assert "tools" not in server.bodies[0]


WHOLE = {
    Chat: {
        "choices": [
            {"message": {"content": "Hi", "tool_calls": [{"id": "c", "function": {"name": "bash", "arguments": LS}}]}}
        ]
    },
    Messages: {
        "content": [
            {"type": "text", "text": "Hi"},
            {"type": "tool_use", "id": "c", "name": "bash", "input": {"command": "ls"}},
        ],
        "stop_reason": "tool_use",
    },
    Responses: {
        "status": "completed",
        "error": None,
        "output": [
            {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]},
            {"type": "function_call", "call_id": "c", "name": "bash", "arguments": LS},
        ],
    },
}


async def test_a_server_that_does_not_stream_still_works(server, connect, protocol, events):
    server.script = [document(WHOLE[protocol])]
    reply = await connect(protocol.model).reply(ask(), events.append)
    assert (reply.text, reply.calls[0].arguments, reply.stop) == ("Hi", LS, "done")
    assert TextStreamed(text="Hi") in events


async def test_json_that_is_no_reply_is_named(server, connect, protocol):
    server.script = [document({"hello": "world"})]
    with pytest.raises(ModelError, match="did not answer like a model server"):
        await connect(protocol.model).reply(ask())


async def test_the_reply_ends_with_its_last_event_even_if_the_connection_stays_open(server, connect, protocol):
    server.script = [stream(protocol.events("Done."), ending="hang")]
    assert (await asyncio.wait_for(connect(protocol.model).reply(ask()), 20)).text == "Done."


async def test_cancelling_closes_the_connection_and_the_model_still_works(server, connect, protocol):
    server.script = [stream(protocol.events("slow")[:-2], ending="hang"), say(protocol)]
    model, streaming = connect(protocol.model), asyncio.Event()
    task = asyncio.create_task(model.reply(ask(), lambda _: streaming.set()))
    await asyncio.wait_for(streaming.wait(), 20)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(server.left.is_set)
    assert (await model.reply(ask())).text == "Done."


async def test_concurrent_replies_do_not_mix(server, connect, protocol):
    server.script = [lambda body: say(protocol, re.search(r"task \d", dumped(body))[0])]
    model = connect(protocol.model)
    replies = await asyncio.gather(*(model.reply(ask(f"task {number}")) for number in range(4)))
    assert [reply.text for reply in replies] == [f"task {number}" for number in range(4)]


def with_pictures(model):
    call = AssistantMessage(parts=(ToolCall(id="c1", name="read", arguments="{}"),), model=model)
    result = ToolResult(call_id="c1", text="a picture", images=(PICTURE,))
    return ask(UserMessage(parts=(Text(text="look"), PICTURE)), call, result)


async def test_images_from_the_user_and_from_tools_are_sent(server, connect, protocol):
    server.script = [say(protocol)]
    await connect(protocol.model).reply(with_pictures(protocol.model))
    assert dumped(server.bodies[0]).count(PICTURE.base64) == 2


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "unknown variant `image_url`, expected `text`"),
        error(404, "No endpoints found that support image input"),
        error(500, "this model is missing data required for image input"),
        error(400, "Could not process image"),
        error(413, "Request exceeds the maximum size"),
        error(400, "Bad request"),
    ],
)
async def test_a_refused_image_does_not_wedge_the_session(server, connect, protocol, refusal, events):
    server.script = [lambda body: refusal if PICTURE.base64 in dumped(body) else say(protocol)]
    model = connect(protocol.model)
    for _ in range(2):
        assert (await model.reply(with_pictures(model.name), events.append)).text == "Done."
    assert len(server.bodies) == 3 and "image was left out" in dumped(server.bodies[-1])
    assert len(notices(events)) == 1 and "images" in notices(events)[0]


async def test_images_stay_when_leaving_them_out_did_not_help(server, connect, events):
    server.script = [error(400, "Bad request"), error(400, "Bad request"), say()]
    model = connect()
    with pytest.raises(ModelError, match="Bad request"):
        await model.reply(with_pictures(model.name), events.append)
    await model.reply(with_pictures(model.name), events.append)
    assert PICTURE.base64 in dumped(server.bodies[-1]) and not notices(events)


async def test_a_long_conversation_goes_out_the_same_whether_its_start_is_remembered_or_not(server, connect, protocol):
    server.script = [say(protocol)]
    model, messages = connect(protocol.model), [UserMessage.of("go")]
    for number in range(45):
        call = ToolCall(id=f"c{number}", name="bash", arguments=LS)
        result = ToolResult(call_id=call.id, text=f"é{number}", images=(PICTURE,) * (number % 7 == 0))
        messages += [AssistantMessage(parts=(call,)), result, *[UserMessage.of("note")] * (number % 5 == 0)]
        if number == 38:
            messages[2] = messages[2].model_copy(update={"text": "cleared"})
        await model.reply(request := ask(*messages))

    client = model._client
    whole = client._body(client._protocol(client.endpoint, client._quirks, None), request)
    assert server.seen[-1].body == whole and "cleared" in dumped(whole)
