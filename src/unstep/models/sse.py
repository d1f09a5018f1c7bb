"""The JSON values in a reply's body: server-sent events, or one whole document from a server that does not stream."""

import json
from collections.abc import Iterator

from unstep.models.failures import Failure, endless, from_payload, page_words
from unstep.models.loose_json import Json

DONE = "[DONE]"  # the `type` given to the marker that ends a chat stream
WHOLE = "[WHOLE]"  # the `type` given to a reply that came as one document, which is then its `reply`

MOST_BYTES = 64 * 1024 * 1024
MOST_STREAMED = 256 << 20  # each token may come with some hundred bytes of wrapping
_BOM = b"\xef\xbb\xbf"


class EventDecoder:
    """Works on bytes, because text has more line breaks than SSE does, and JSON strings may hold them."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._name = b""
        self._other: list[bytes] = []
        self._held = self._total = 0
        self._after_cr = False
        self._streaming = False

    def feed(self, chunk: bytes) -> Iterator[Json]:
        self._held += len(chunk)
        self._total += len(chunk)
        if self._total > MOST_STREAMED:
            raise endless(f"{MOST_STREAMED >> 20} MB")
        if self._held > MOST_BYTES:
            raise Failure("garbled", f"it sent more than {MOST_BYTES >> 20} MB in one piece")
        lines = (chunk.removeprefix(b"\n") if self._after_cr else chunk).splitlines(keepends=True)
        self._after_cr = chunk.endswith(b"\r")
        for line in lines:
            self._line += line
            if line.endswith((b"\n", b"\r")):
                yield from self._end_line()

    def finish(self) -> Iterator[Json]:
        yield from self._end_line()
        yield from self._end_event()
        if self._other:
            yield from self._document()

    def _end_line(self) -> Iterator[Json]:
        line = bytes(self._line).rstrip(b"\r\n").removeprefix(_BOM)
        self._line.clear()
        field, _, value = line.partition(b":")
        if not line:
            yield from self._end_event()
        elif field in (b"data", b"error"):  # older llama.cpp reports a failure in a field of its own
            self._streaming = True
            self._data.append(value.strip())
            if field == b"error":
                self._name = field
        elif field == b"event":
            self._name = value.strip()
        elif field not in (b"", b"id", b"retry"):
            self._other.append(line)

    def _end_event(self) -> Iterator[Json]:
        lines, name = [line for line in self._data if line], self._name.decode("utf-8", "replace")
        self._data, self._name = [], b""
        if not lines:
            return
        self._held = 0
        try:
            values = [_value(b"\n".join(lines))]
        except ValueError:
            values = _one_value_a_line(lines, name)
        for value in values:
            if name == "error":
                raise from_payload(value)
            if isinstance(value, dict):
                yield {"type": name, **value} if name else value

    def _document(self) -> Iterator[Json]:
        text = b"\n".join(self._other).decode("utf-8", "replace")
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            if self._streaming or text.startswith("{"):
                return  # cut off, which the missing end shows
            raise Failure("garbled", page_words(text)) from None
        if not isinstance(value, dict) or value.get("error"):
            raise from_payload(value)
        yield {"type": WHOLE, "reply": value}


def _value(data: bytes) -> object:
    try:
        return {"type": DONE} if data == b"[DONE]" else json.loads(data.decode("utf-8", "replace"), strict=False)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _one_value_a_line(lines: list[bytes], name: str) -> list[object]:
    """Some servers leave out the blank line between events."""
    try:
        return [_value(line) for line in lines]
    except ValueError:
        text = b" ".join(lines).decode("utf-8", "replace")
        if name == "error":
            return [text]
        if text.startswith("{"):
            # Skipping it could drop a piece from the middle of a command.
            raise Failure("cut", "part of it was not valid JSON") from None
        return []  # a keep-alive, such as "ping"
