import itertools

import pytest

from unstep.core.errors import ModelError
from unstep.core.events import discard
from unstep.models.failures import Failure
from unstep.models.partial_reply import PartialReply
from unstep.models.sse import DONE, MOST_BYTES, EventDecoder

STREAM = (
    '\ufeff: keep-alive\n\nevent: named\nid: 1\ndata: {"a":\ndata: "é\u2028\x85"}\n\n'
    'data: ping\n\ndata:{"b": 1}\ndata: {"c": 2}\n\ndata: [DONE]'
)


def decode(chunks):
    decoder = EventDecoder()
    return [event for chunk in chunks for event in decoder.feed(chunk)] + list(decoder.finish())


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_are_the_same_wherever_the_bytes_are_split(newline):
    raw = STREAM.replace("\n", newline).encode()
    expected = [{"type": "named", "a": "é\u2028\x85"}, {"b": 1}, {"c": 2}, {"type": DONE}]
    for at in range(1, len(raw)):
        assert decode([raw[:at], raw[at:]]) == expected
    assert decode([bytes([byte]) for byte in raw]) == expected


@pytest.mark.parametrize("raw", [b"event: error\ndata: it broke\n\n", b'error: {"message": "it broke"}\n\n'])
def test_an_error_event_is_a_failure(raw):
    with pytest.raises(Failure) as caught:
        decode([raw])
    assert caught.value.detail == "it broke"


def test_an_endless_line_is_refused():
    with pytest.raises(Failure, match="garbled"):
        decode([b"data: ", b"x" * MOST_BYTES])


def test_endless_events_are_refused(monkeypatch):
    monkeypatch.setattr("unstep.models.sse.MOST_STREAMED", 1 << 20)
    with pytest.raises(ModelError, match="no end in sight"):
        decode(itertools.repeat(b"data: {}\n\n" + b": padding\n" * 1000))


def test_endless_text_is_refused():
    reply = PartialReply(discard)
    with pytest.raises(ModelError, match="no end in sight"):
        for number in itertools.count():
            reply.extend(reply.piece(number, "text"), "again " * 10_000)
