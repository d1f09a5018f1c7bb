"""Anthropic Messages."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import quote

from unstep.core.messages import (
    AssistantMessage,
    Image,
    Message,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from unstep.models.endpoint import Endpoint
from unstep.models.failures import Failure, from_payload
from unstep.models.loose_json import Json, count, mapping, mappings, string
from unstep.models.partial_reply import Stop
from unstep.models.protocols.base import Exchange
from unstep.models.sse import WHOLE

# Nothing here needs a later version, and every gateway knows this one.
_VERSION = "2023-06-01"
_VERTEX_VERSION = "vertex-2023-10-16"
_SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 5}
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576, "max": 24576}
_SMALLEST_BUDGET = 1024
_STOPS: dict[str, Stop] = {
    "end_turn": "done",
    "tool_use": "done",
    "stop_sequence": "done",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refused",
}


@dataclass
class MessagesExchange(Exchange):
    """One request and its reply, as Messages."""

    _counts: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def headers(endpoint: Endpoint) -> dict[str, str]:
        version = {"anthropic-version": _VERSION}
        if not endpoint.key:
            return version
        key, bearer = {"x-api-key": endpoint.key.value}, Exchange.headers(endpoint)
        if endpoint.key.source == "ANTHROPIC_AUTH_TOKEN" or endpoint.provider.id in ("bedrock", "vertex"):
            return version | bearer
        return version | key | ({} if endpoint.official else bearer)  # gateways differ in which they read

    @property
    def route(self) -> str:
        if self.endpoint.provider.id == "vertex":
            return f"/models/{quote(self.endpoint.model, safe='@')}:streamRawPredict"
        return "/messages"

    def items(self, history: Iterable[Message]) -> list[Json]:
        return _turns(history, self.opens)

    def body(self, request: Request, history: Iterable[Message]) -> Json:
        generation = _generation(self.endpoint.model)
        limit = self.quirks.output_limit or (64_000 if generation and generation >= (4, 5) else 32_000)
        messages = self.items(history)
        body: Json = {"model": self.endpoint.model, "max_tokens": limit, "messages": messages, "stream": True}
        if self.endpoint.provider.id == "vertex":
            del body["model"]
            body["anthropic_version"] = _VERTEX_VERSION
        if request.system:
            body["system"] = [{"type": "text", "text": request.system}]
        if request.tools:
            body["tools"] = [self._tool(tool) for tool in request.tools]
        if request.web_search:
            body["tools"] = [_SEARCH]
        if self.quirks.allows("cache_control"):
            # A mark looks back only 20 blocks, so the end of the previous request keeps one too.
            prompts = [message["content"] for message in messages if message["role"] == "user"]
            for blocks in filter(None, (body.get("system"), *prompts[-2:])):
                blocks[-1]["cache_control"] = {"type": "ephemeral"}
        return body | self._thinking(self.quirks.effort(request.effort), generation, limit)

    def _tool(self, tool: ToolSpec) -> Json:
        eager = {"eager_input_streaming": True} if self.quirks.allows("eager_input_streaming") else {}
        return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters, **eager}

    def _thinking(self, effort: str | None, generation: tuple[int, int] | None, limit: int) -> Json:
        if effort == "none":
            return {"thinking": {"type": "disabled" if self.quirks.allows("disabled") else "between_tools"}}
        if self.quirks.allows("adaptive") and (generation is None or generation >= (4, 6)):
            thinking = {"type": "adaptive"} | ({"display": "summarized"} if self.quirks.allows("display") else {})
            if effort:
                return {"thinking": thinking, "output_config": {"effort": effort}}
            return {"thinking": thinking} if generation else {}
        budget = min(_BUDGETS.get(effort or "", 0), limit * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= _SMALLEST_BUDGET else {}

    def take(self, event: Json) -> bool:
        kind = event.get("type")
        if kind == "error":
            raise from_payload(event)
        if kind == "message_start":
            self._count(mapping(event.get("message")))
        elif kind == "content_block_start":
            self._start(count(event.get("index")), mapping(event.get("content_block")))
        elif kind == "content_block_delta":
            self._extend(count(event.get("index")), mapping(event.get("delta")))
        elif kind == "message_delta":
            self._count(event)
            self._end(mapping(event.get("delta")))
        elif kind == "message_stop":
            self.reply.end_without_reason()
        elif kind == WHOLE:
            self._take_whole(event["reply"])
        return kind in ("message_stop", WHOLE)

    def _take_whole(self, reply: Json) -> None:
        if not isinstance(reply.get("content"), list):
            raise Failure("garbled", json.dumps(reply))
        for index, block in enumerate(mappings(reply["content"])):
            self._start(index, block)
        self._count(reply)
        self._end({**reply, "stop_reason": reply.get("stop_reason") or "end_turn"})

    def _start(self, index: int, block: Json) -> None:
        kind = block.get("type")
        if kind == "text":
            self.reply.extend(self.reply.piece(index, "text"), string(block.get("text")))
        elif kind == "thinking":
            self.reply.piece(index, "reasoning")
            self._extend(index, block)
        elif kind == "redacted_thinking":
            self.reply.piece(index, "reasoning").native["redacted"] = string(block.get("data"))
        elif kind == "web_search_tool_result":
            self.reply.searches += isinstance(block.get("content"), list)  # one that failed is free
            for result in mappings(block.get("content")):
                self.reply.cite(result)
        elif kind == "tool_use":
            piece = self.reply.piece(index, "call")
            piece.id, piece.name = string(block.get("id")), string(block.get("name"))
            self.reply.extend(piece, json.dumps(block["input"], ensure_ascii=False) if block.get("input") else "")

    def _extend(self, index: int, delta: Json) -> None:
        if not (piece := self.reply.pieces.get(index)):
            return  # a block of a kind that is not ours to read
        if signature := string(delta.get("signature")):
            piece.native["signature"] = piece.native.get("signature", "") + signature
        if text := string(delta.get("text") or delta.get("thinking") or delta.get("partial_json")):
            self.reply.extend(piece, text)

    def _end(self, ending: Json) -> None:
        reason, details = string(ending.get("stop_reason")), mapping(ending.get("stop_details"))
        if reason == "schema_enforcement_failed":
            raise Failure("cut", "its tool call did not follow the schema")
        if reason:
            self.reply.end(reason, _STOPS)
        if reason == "refusal":
            self.reply.stop_detail = ": ".join(filter(None, map(string, map(details.get, ("category", "explanation")))))

    def _count(self, holder: Json) -> None:
        self._counts |= {name: count(n) for name, n in mapping(holder.get("usage")).items() if count(n)}
        read, written = (self._counts.get(f"cache_{verb}_input_tokens", 0) for verb in ("read", "creation"))
        self.reply.usage = Usage(
            input_tokens=self._counts.get("input_tokens", 0) + read + written,
            output_tokens=self._counts.get("output_tokens", 0),
            cache_read_tokens=read,
            cache_write_tokens=written,
        )


def _generation(model: str) -> tuple[int, int] | None:
    """(4, 5) for claude-haiku-4-5-20251001. Only a first guess at what it accepts: a refusal corrects it."""
    found = re.search(r"claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)", model)
    return (int(found[1]), int(found[2] or 0)) if found else None


def _turns(history: Iterable[Message], opens: bool) -> list[Json]:
    turns: list[Json] = []
    for message in history:
        role = "assistant" if isinstance(message, AssistantMessage) else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        blocks = turns[-1]["content"]
        if isinstance(message, ToolResult):
            blocks.insert(sum(block["type"] == "tool_result" for block in blocks), _result(message))
        else:
            blocks += [block for part in message.parts for block in _blocks(part)]
    if turns and turns[0]["role"] == "assistant" and opens:
        turns.insert(0, {"role": "user", "content": [{"type": "text", "text": "Begin."}]})
    if turns and turns[-1]["role"] == "assistant":  # most models cannot be given the start of their reply
        turns.append({"role": "user", "content": [{"type": "text", "text": "Continue."}]})
    return turns


def _result(result: ToolResult) -> Json:
    images = [block for image in result.images for block in _blocks(image)]
    content = [{"type": "text", "text": result.text}, *images] if images else result.text
    return {"type": "tool_result", "tool_use_id": result.call_id, "content": content, "is_error": result.is_error}


def _blocks(part: Text | Image | Reasoning | ToolCall) -> Iterator[Json]:
    if isinstance(part, Text):
        yield {"type": "text", "text": part.text}
    elif isinstance(part, Image):
        yield {"type": "image", "source": {"type": "base64", "media_type": part.media_type, "data": part.base64}}
    elif isinstance(part, ToolCall):
        yield {"type": "tool_use", "id": part.id, "name": part.name, "input": json.loads(part.arguments)}
    elif part.native and "redacted" in part.native:
        yield {"type": "redacted_thinking", "data": part.native["redacted"]}
    elif part.native and "signature" in part.native:
        yield {"type": "thinking", "thinking": part.text, "signature": part.native["signature"]}
