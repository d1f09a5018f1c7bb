"""A reply while it arrives."""

import json
import secrets
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from unstep.core.events import CallStreamed, Emit, ReasoningStreamed, TextStreamed
from unstep.core.messages import AssistantMessage, Reasoning, Text, ToolCall, Usage
from unstep.models.failures import endless
from unstep.models.loose_json import Json, parsed_object, string

Stop = Literal["done", "length", "refused"]
PieceKind = Literal["text", "reasoning", "call"]

MOST_CHARACTERS = 4_000_000  # about a million tokens


@dataclass
class Piece:
    """One part of a reply: text, reasoning or a call."""

    kind: PieceKind
    id: str = ""
    name: str = ""
    native: Json = field(default_factory=dict)
    chunks: list[str] = field(default_factory=list)
    size: int = 0
    half: str = ""  # the first half of a surrogate pair whose second is in the next event

    @property
    def text(self) -> str:
        return "".join(self.chunks)


class PartialReply:
    """The pieces of a reply that have come so far."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self.pieces: dict[Hashable, Piece] = {}
        self._size = 0
        self.usage = Usage()
        self.stop: Stop | None = None  # None until the server says that the reply is over
        self.stop_detail = ""
        self.used_ids: set[str] = set()  # by the calls of earlier replies
        self.searches = 0  # that the provider ran
        self.sources: dict[str, str] = {}  # titles of the pages that those found, by address

    def end(self, reason: str, stops: Mapping[str, Stop]) -> None:
        """`stops` says what the known reasons mean. Any other is kept, for the user to see."""
        self.stop = stops.get(reason.lower(), "done")
        self.stop_detail = reason if self.stop == "refused" or reason.lower() not in stops else ""

    def cite(self, source: Json) -> None:
        if url := string(source.get("url")):
            self.sources.setdefault(url, string(source.get("title")))

    def piece(self, key: Hashable, kind: PieceKind) -> Piece:
        return self.pieces.get(key) or self.pieces.setdefault(key, Piece(kind))

    @property
    def calls(self) -> list[Piece]:
        return [piece for piece in self.pieces.values() if piece.kind == "call"]

    def extend(self, piece: Piece, text: str) -> None:
        text, piece.half = piece.half + text, ""
        if not text.isascii():
            if "\ud800" <= text[-1] <= "\udbff":
                text, piece.half = text[:-1], text[-1]
            text = _whole_characters(text)
        self._size += len(text)
        if self._size > MOST_CHARACTERS:
            raise endless(f"{MOST_CHARACTERS:,} characters")
        piece.chunks.append(text)
        piece.size += len(text)
        if piece.kind == "call":
            self._emit(CallStreamed(tool=_whole_characters(piece.name), characters=piece.size))
        elif text:
            self._emit(TextStreamed(text=text) if piece.kind == "text" else ReasoningStreamed(text=text))

    def settle(self, piece: Piece, text: str) -> None:
        """Take the server's final word on a piece, and show whatever of it was not streamed."""
        streamed = piece.text
        if not text.startswith(streamed):
            piece.chunks = [_whole_characters(text)]
        elif text != streamed:
            piece.half = ""
            self.extend(piece, text[len(streamed) :])

    def end_without_reason(self) -> None:
        """The stream is over. If the server did not say why, only whole arguments show that no call was cut."""
        if self.pieces and all(parsed_object(call.text) is not None for call in self.calls):
            self.stop = self.stop or "done"

    def message(self, model: str) -> AssistantMessage:
        parts: list[Text | Reasoning | ToolCall] = []
        taken = self.used_ids
        for piece in self.pieces.values():
            text, native = piece.text, _storable(piece.native) if piece.native else None
            if piece.kind == "text" and text:
                parts.append(Text(text=text, native=native))
            elif piece.kind == "reasoning" and (text or native):
                parts.append(Reasoning(text=text, native=native))
            elif piece.kind == "call" and self.stop != "refused":  # a filter may have stopped it half-way
                usable = piece.id and piece.id.isprintable() and piece.id not in taken
                call_id = piece.id if usable else f"call_{secrets.token_hex(12)}"
                taken.add(call_id)
                arguments = text if text.strip() or self.stop == "length" else "{}"
                parts.append(
                    ToolCall(id=call_id, name=_whole_characters(piece.name), arguments=arguments, native=native)
                )
        if self.sources:
            lines = (f"- {title} {url}" if title else f"- {url}" for url, title in self.sources.items())
            parts.append(Text(text=_whole_characters("\n".join(["\n\nSources:", *lines]))))
        stop, detail = self.stop or "length", _whole_characters(self.stop_detail)
        return AssistantMessage(parts=tuple(parts), model=model, stop=stop, stop_detail=detail, usage=self.usage)


def _storable(native: Json) -> Json | None:
    return parsed_object(_whole_characters(json.dumps(native, ensure_ascii=False)))


def _whole_characters(text: str) -> str:
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
