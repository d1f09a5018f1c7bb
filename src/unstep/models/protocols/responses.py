"""OpenAI Responses, with nothing stored on the server."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from unstep.core.messages import AssistantMessage, Image, Message, Reasoning, Request, Text, ToolResult, Usage
from unstep.models.failures import Failure, from_payload
from unstep.models.loose_json import Json, count, ends_early, mapping, mappings, string
from unstep.models.partial_reply import Piece, PieceKind
from unstep.models.protocols.base import Exchange, data_url
from unstep.models.sse import WHOLE

_ITEMS: dict[str, PieceKind] = {"message": "text", "reasoning": "reasoning", "function_call": "call"}
_DELTAS: dict[str, PieceKind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", WHOLE)
_WITHOUT_REASONING = ("gpt-3", "gpt-4", "chatgpt-")
_MOST_CACHE_KEY = 64


@dataclass
class _Position:
    """What events have said about which item they belong to."""

    kind: PieceKind
    index: int | None
    ids: set[str]

    def absorbs(self, other: "_Position") -> bool:
        if self.kind != other.kind:
            return False
        if self.index is not None and other.index is not None:
            same = self.index == other.index
        else:
            same = bool(self.ids & other.ids) or not (self.ids and other.ids)
        if same:
            self.index = other.index if self.index is None else self.index
            self.ids |= other.ids
        return same


@dataclass
class ResponsesExchange(Exchange):
    """One request and its reply, as Responses."""

    route = "/responses"
    history_key = "input"

    _positions: list[_Position] = field(default_factory=list)
    _call_cut: bool = False
    _refused: bool = False

    def items(self, history: Iterable[Message]) -> list[Json]:
        return [item for message in history for item in _items(message)]

    def body(self, request: Request, history: Iterable[Message]) -> Json:
        body: Json = {"model": self.endpoint.model, "input": self.items(history), "stream": True, "store": False}
        if request.system:
            body["instructions"] = request.system
        if request.tools:
            body["tools"] = [{"type": "function", **dict(tool), "strict": False} for tool in request.tools]
        if request.web_search:
            body["tools"] = [{"type": "web_search"}]
        if request.cache_key and self.quirks.allows("prompt_cache_key"):
            body["prompt_cache_key"] = request.cache_key[:_MOST_CACHE_KEY]
        effort = self.quirks.effort(request.effort)
        reasoning = {"effort": effort} if effort else {}
        if effort != "none" and not self.endpoint.model.startswith(_WITHOUT_REASONING):
            if self.quirks.allows("summary"):
                reasoning["summary"] = "auto"
            if self.quirks.allows("include"):
                body["include"] = ["reasoning.encrypted_content"]
        return body | ({"reasoning": reasoning} if reasoning else {})

    def take(self, event: Json) -> bool:
        kind = string(event.get("type"))
        if kind == "error" or event.get("error"):
            raise from_payload(event)
        if kind in _DELTAS:
            piece = self._piece(_DELTAS[kind], event.get("output_index"), event.get("item_id"))
            self.reply.extend(piece, string(event.get("delta")))
        elif kind == "response.reasoning_summary_part.added" and event.get("summary_index"):
            self.reply.extend(self._piece("reasoning", event.get("output_index"), event.get("item_id")), "\n\n")
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._take_item(mapping(event.get("item")), event.get("output_index"), done=kind.endswith("done"))
        elif kind in _ENDINGS:
            self._end(kind, mapping(event.get("response") or event.get("reply")))
        return kind in _ENDINGS

    def _piece(self, kind: PieceKind, index: object, *ids: object) -> Piece:
        """OpenAI numbers its items; llama.cpp gives only ids, and gateways may change those from event to event."""
        position = _Position(kind, index if isinstance(index, int) else None, set(filter(None, map(string, ids))))
        number = next((n for n in reversed(range(len(self._positions))) if self._positions[n].absorbs(position)), None)
        if number is None:
            number = len(self._positions)
            self._positions.append(position)
        return self.reply.piece(number, kind)

    def _take_item(self, item: Json, index: object, *, done: bool) -> None:
        if not (kind := _ITEMS.get(string(item.get("type")))):
            return
        piece = self._piece(kind, index, item.get("id"), item.get("call_id"))
        if kind == "call":
            piece.id, piece.name = string(item.get("call_id")), string(item.get("name"))
            self.reply.extend(piece, "")
        if done:
            self._settle(piece, item)

    def _settle(self, piece: Piece, item: Json) -> None:
        if piece.kind == "call":
            text = string(item.get("arguments"))
            self._call_cut |= item.get("status") == "incomplete"
        elif piece.kind == "text":
            text = "".join(string(part.get("text") or part.get("refusal")) for part in mappings(item.get("content")))
            for part in mappings(item.get("content")):
                self._refused |= part.get("type") == "refusal"
                for annotation in mappings(part.get("annotations")):
                    self.reply.cite(annotation)
        else:
            text = "\n\n".join(string(p.get("text")) for p in mappings(item.get("summary") or item.get("content")))
        if text:
            self.reply.settle(piece, text)
        if piece.kind != "reasoning":
            piece.native = {key: item[key] for key in ("id", "phase") if item.get(key)}
        elif item.get("encrypted_content") or item.get("content"):  # an id alone points at nothing that was stored
            piece.native = {
                "item": {key: value for key, value in item.items() if key != "status" and value is not None}
            }

    def _end(self, kind: str, response: Json) -> None:
        status = string(response.get("status")) or kind.removeprefix("response.")
        if status in ("failed", "cancelled") or kind == "response.failed":
            raise from_payload(response.get("error") or f"the response {status}")
        if kind == WHOLE and "output" not in response:
            raise Failure("garbled", json.dumps(response))
        streamed = {piece.kind for piece in self.reply.pieces.values() if piece.size or piece.native}
        for index, item in enumerate(mappings(response.get("output"))):
            if _ITEMS.get(string(item.get("type"))) not in streamed:
                self._take_item(item, index, done=True)
        self.reply.searches = sum(item.get("type") == "web_search_call" for item in mappings(response.get("output")))
        self.reply.usage = _usage(mapping(response.get("usage")))
        # llama.cpp calls a reply completed even when the token limit cut its call.
        cut = self._call_cut or any(call.size and ends_early(call.text) for call in self.reply.calls)
        reason = string(mapping(response.get("incomplete_details")).get("reason"))
        if reason == "content_filter" or self._refused:
            self.reply.stop, self.reply.stop_detail = "refused", reason
        elif cut or (status == "incomplete" and (self.reply.calls or reason in ("", "max_output_tokens"))):
            self.reply.stop = "length"
        else:
            self.reply.stop, self.reply.stop_detail = "done", reason


def _items(message: Message) -> Iterator[Json]:
    if isinstance(message, AssistantMessage):
        yield from _reply_items(message)
    elif isinstance(message, ToolResult):
        output = [_part(Text(text=message.text)), *map(_part, message.images)] if message.images else None
        yield {"type": "function_call_output", "call_id": message.call_id, "output": output or message.text}
    else:
        yield {"role": "user", "content": [_part(part) for part in message.parts]}


def _reply_items(message: AssistantMessage) -> Iterator[Json]:
    parts = list(message.parts)
    while isinstance(parts[-1], Reasoning):  # refused unless the item that it led to follows
        parts.pop()
    reasoned = False
    for part in parts:
        native = part.native or {}
        # An item's id is refused unless the reasoning that led to it comes too.
        identity = {"id": native["id"]} if reasoned and "id" in native else {}
        if isinstance(part, Reasoning):
            if "item" in native:
                reasoned = True
                yield native["item"]
        elif isinstance(part, Text):
            phase = {"phase": native["phase"]} if "phase" in native else {}
            content = [{"type": "output_text", "text": part.text, "annotations": []}]
            yield {"type": "message", "role": "assistant", "status": "completed", "content": content} | identity | phase
        else:
            call = {"call_id": part.id, "name": part.name, "arguments": part.arguments}
            yield {"type": "function_call"} | call | identity


def _part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}


def _usage(usage: Json) -> Usage:
    details = mapping(usage.get("input_tokens_details"))
    return Usage(
        input_tokens=count(usage.get("input_tokens")),
        output_tokens=count(usage.get("output_tokens")),
        cache_read_tokens=count(details.get("cached_tokens")),
        cache_write_tokens=count(details.get("cache_write_tokens")),
    )
