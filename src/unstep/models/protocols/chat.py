"""OpenAI-compatible chat completions, and the dialects of those who serve it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from unstep.core.messages import AssistantMessage, Image, Message, Reasoning, Request, Text, ToolCall, ToolResult, Usage
from unstep.models.failures import Failure, from_payload
from unstep.models.loose_json import Json, amount, count, mapping, mappings, parsed_object, string
from unstep.models.partial_reply import Piece, PieceKind, Stop
from unstep.models.protocols.base import Exchange, data_url
from unstep.models.sse import DONE, WHOLE

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Splits streamed text into reasoning and answer."""

    def __init__(self) -> None:
        self._awaited = _OPEN  # empty once the answer has begun
        self._held = ""

    def feed(self, text: str) -> Iterator[tuple[bool, str]]:
        """Pieces of the text, each with whether it is reasoning. Holds back what may be half a tag."""
        text, self._held = self._held + text, ""
        if self._awaited == _OPEN:
            if text.lstrip().startswith(_OPEN):
                text, self._awaited = text.lstrip().removeprefix(_OPEN), _CLOSE
            elif _OPEN.startswith(text.lstrip()):
                self._held = text
                return
            else:
                self._awaited = ""
        if self._awaited == _CLOSE:
            thought, closed, text = text.partition(_CLOSE)
            if closed:
                text, self._awaited = text.lstrip("\n"), ""
            elif "<" in thought and _CLOSE.startswith(tail := thought[thought.rindex("<") :]):
                thought, self._held = thought.removesuffix(tail), tail
            yield True, thought
        yield False, text

    def finish(self) -> Iterator[tuple[bool, str]]:
        held, self._held = self._held, ""
        yield self._awaited == _CLOSE, held if held.strip() else ""


_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_FOREIGN_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_STOPS: dict[str, Stop] = {
    **dict.fromkeys(
        ("", "stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed"), "done"
    ),
    **dict.fromkeys(("tool_calls", "tool_call", "tool_use", "function_call"), "done"),
    "null": "done",  # as text, where no reason is meant
    **dict.fromkeys(("length", "max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(
        ("content_filter", "safety", "refusal", "sensitive", "recitation", "prohibited_content"), "refused"
    ),
}
_BROKEN = {
    "error", "abort", "insufficient_system_resource", "network_error",
    "function_call_filter", "malformed_function_call", "unexpected_tool_call",
}  # fmt: skip
_BRIDGE = {"role": "assistant", "content": "Noted."}


@dataclass
class ChatExchange(Exchange):
    """One request and its reply, as chat completions."""

    route = "/chat/completions"

    _open_calls: dict[int | None, Piece] = field(default_factory=dict)
    _tags: ThinkTags = field(default_factory=ThinkTags)

    def items(self, history: Iterable[Message]) -> list[Json]:
        messages = list(self._messages(history))
        return list(_bridged(messages)) if self.quirks.wants_bridge else messages

    def body(self, request: Request, history: Iterable[Message]) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        messages: list[Json] = [*system, *self.items(history)]
        body: Json = {"model": self._model(), "messages": messages, "stream": True}
        if request.tools:
            body["tools"] = [{"type": "function", "function": dict(tool)} for tool in request.tools]
        if request.web_search:
            body["tools"] = [{"type": "openrouter:web_search"}]
        if self.quirks.output_limit:
            body["max_tokens"] = self.quirks.output_limit
        if request.cache_key and self.endpoint.provider.id == "openrouter":
            body["session_id"] = request.cache_key  # keeps the conversation with the host that has it cached
        if self.quirks.allows("stream_options"):
            body["stream_options"] = {"include_usage": True}
        if self._caches_on_request():
            _mark_for_caching(messages)
        return body | self._effort(self.quirks.effort(request.effort))

    def _model(self) -> str:
        model = self.endpoint.model
        return f"google/{model}" if self.endpoint.provider.id == "vertex" and "/" not in model else model

    def _caches_on_request(self) -> bool:
        claude = self.endpoint.provider.id == "openrouter" and self.endpoint.model.lstrip("~").startswith("anthropic/")
        return claude and self.quirks.allows("cache_control")

    def _effort(self, effort: str | None) -> Json:
        provider = self.endpoint.provider.id
        if effort is None:
            return {}
        if provider == "openrouter":
            return {"reasoning": {"effort": effort}}
        if effort == "none" and provider == "deepseek":
            return {"thinking": {"type": "disabled"}}
        if effort == "none" and provider in ("llamacpp", "local", "vllm"):
            return {"chat_template_kwargs": {"enable_thinking": False}}
        return {"reasoning_effort": effort}

    def _messages(self, history: Iterable[Message]) -> Iterator[Json]:
        # A result cannot hold an image, and many chat templates refuse two user messages in a row.
        waiting: list[Text | Image] = []
        for message in history:
            if isinstance(message, ToolResult):
                yield {"role": "tool", "tool_call_id": message.call_id, "content": message.text}
                if message.images:
                    waiting += [Text(text=f"From the result of {message.call_id}:"), *message.images]
            elif isinstance(message, AssistantMessage):
                yield from _user(waiting)
                waiting = []
                yield self._assistant(message)
            else:
                waiting += message.parts
        yield from _user(waiting)

    def _assistant(self, message: AssistantMessage) -> Json:
        wire: Json = {"role": "assistant", "content": message.text}
        for part in message.parts:
            if isinstance(part, Reasoning) and part.native:
                if "extra_content" in part.native:
                    wire["extra_content"] = part.native["extra_content"]
                if "details" in part.native:
                    wire["reasoning_details"] = part.native["details"]
                elif "field" in part.native:
                    wire[part.native["field"]] = part.text
        if self.endpoint.provider.id == "deepseek" or self.quirks.wants_reasoning:
            wire.setdefault("reasoning_content", "")
        if calls := [_call(call) for call in message.calls]:
            if self.endpoint.provider.id in ("gemini", "vertex"):
                calls[0].setdefault("extra_content", wire.get("extra_content", _FOREIGN_CALL))
            wire["tool_calls"] = calls
        return wire

    def take(self, event: Json) -> bool:
        if event.get("type") == DONE:
            self._take_text(self._tags.finish())
            self.reply.end_without_reason()
            return True
        whole = event.get("type") == WHOLE
        chunk = event["reply"] if whole else event
        choice = next(iter(mappings(chunk.get("choices"))), {})
        if chunk.get("error") or choice.get("error") or chunk.get("object") == "error":
            raise from_payload(choice if choice.get("error") else chunk)
        if whole and not choice:
            raise Failure("garbled", json.dumps(chunk))
        self._take_delta(mapping(choice.get("delta") or choice.get("message")), whole)
        if usage := mapping(chunk.get("usage") or choice.get("usage") or mapping(chunk.get("x_groq")).get("usage")):
            self.reply.usage = _usage(usage)
        finish = string(choice.get("finish_reason"))
        kind = finish.partition(":")[0]  # Gemini adds a reason of its own, as in "content_filter: RECITATION"
        if _BROKEN.intersection(finish.lower().split(": ")):
            self.reply.stop = None
            raise Failure("cut", f"its finish reason was {finish}")
        if kind == "model_context_window_exceeded" and not self.reply.pieces:
            raise Failure("overflow", kind)
        if (finish or whole) and self.reply.stop in (None, "done"):
            self._take_text(self._tags.finish())
            self.reply.end(kind, _STOPS)
            self.reply.stop_detail = self.reply.stop_detail and finish
        return whole

    def _take_delta(self, delta: Json, whole: bool) -> None:
        for name in _REASONING_FIELDS:
            if thought := string(delta.get(name)):
                piece = self.reply.piece("reasoning", "reasoning")
                piece.native.setdefault("field", name)
                self.reply.extend(piece, thought)
                break
        for detail in mappings(delta.get("reasoning_details")):
            _add_detail(self.reply.piece("reasoning", "reasoning").native.setdefault("details", []), detail)
        if extra := delta.get("extra_content"):  # Gemini's signature of a reply with no call
            self.reply.piece("reasoning", "reasoning").native["extra_content"] = extra
        for annotation in mappings(delta.get("annotations")):
            self.reply.cite(mapping(annotation.get("url_citation")))
        content = delta.get("content")
        for part in mappings(content):  # Mistral's reasoning
            self._take_text((True, string(inner.get("text"))) for inner in mappings(part.get("thinking")))
        text = string(content) or "".join(string(part.get("text")) for part in mappings(content))
        if text := text or string(delta.get("refusal")):
            self._take_text(self._tags.feed(text))
        for position, fragment in enumerate(mappings(delta.get("tool_calls"))):
            self._take_call({**fragment, "index": position} if whole else fragment)

    def _take_text(self, pieces: Iterable[tuple[bool, str]]) -> None:
        for is_reasoning, text in pieces:
            if text:
                kind: PieceKind = "reasoning" if is_reasoning else "text"
                self.reply.extend(self.reply.piece(kind, kind), text)

    def _take_call(self, fragment: Json) -> None:
        function = mapping(fragment.get("function"))
        call_id, name = string(fragment.get("id")), string(function.get("name"))
        given = function.get("arguments")
        arguments = json.dumps(given, ensure_ascii=False) if isinstance(given, dict | list) else string(given)
        index = fragment.get("index") if isinstance(fragment.get("index"), int) else None
        piece = self._open_calls.get(index)
        if piece and call_id and not name:
            piece = next((call for call in self.reply.calls if call.id == call_id != piece.id), piece)
        if piece is None or _starts_another(piece, call_id, name, arguments):
            if not (call_id or name or arguments):
                return
            piece = self.reply.piece(len(self.reply.pieces), "call")
        self._open_calls[index] = self._open_calls[None] = piece
        piece.id, piece.name = piece.id or call_id, piece.name or name
        if extra := fragment.get("extra_content"):
            piece.native["extra_content"] = extra
        self.reply.extend(piece, arguments)
        if arguments and self.reply.stop == "done":  # some servers give a finish reason after each call
            self.reply.stop = None


def _starts_another(piece: Piece, call_id: str, name: str, arguments: str) -> bool:
    """Servers leave out the index, send 0 for every call, reuse ids, or repeat the name in each fragment."""
    if not name or not piece.name:
        return False
    if name != piece.name or (call_id and piece.id and call_id != piece.id):
        return True
    return arguments.lstrip().startswith("{") and parsed_object(piece.text) is not None


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams a block in fragments, with the signature in the last, and wants the block back."""
    last = details[-1] if details else {}
    name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(string(detail.get("type")))
    if name and not last.get("signature") and all(last.get(key) == detail.get(key) for key in ("type", "index")):
        text = string(last.get(name)) + string(detail.get(name))
        last.update({key: value for key, value in detail.items() if value}, **{name: text})
    else:
        details.append(dict(detail))


def _bridged(messages: list[Json]) -> Iterator[Json]:
    previous = ""
    for message in messages:
        if (previous, message["role"]) == ("tool", "user"):
            yield dict(_BRIDGE)
        previous = message["role"]
        yield message


def _user(parts: list[Text | Image]) -> Iterator[Json]:
    if any(isinstance(part, Image) for part in parts):
        yield {"role": "user", "content": [_part(part) for part in parts]}
    elif parts:
        yield {"role": "user", "content": "\n\n".join(part.text for part in parts if isinstance(part, Text))}


def _part(part: Text | Image) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    return {"type": "image_url", "image_url": {"url": data_url(part)}}


def _call(call: ToolCall) -> Json:
    wire = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    extra = (call.native or {}).get("extra_content")
    return {**wire, "extra_content": extra} if extra else wire


def _mark_for_caching(messages: list[Json]) -> None:
    """The system prompt, the end of this request, and the end of the one before it."""
    before_reply = [index - 1 for index, message in enumerate(messages) if message["role"] == "assistant" and index]
    for index in {0, *before_reply[-1:], len(messages) - 1} if messages else ():
        message = messages[index]
        if message["role"] != "assistant":
            if isinstance(message["content"], str):
                message["content"] = [{"type": "text", "text": message["content"]}]
            for part in [part for part in message["content"] if part["type"] == "text"][-1:]:
                part["cache_control"] = {"type": "ephemeral"}


def _usage(usage: Json) -> Usage:
    details = mapping(usage.get("prompt_tokens_details"))
    read = count(usage.get("prompt_tokens"))
    cost = amount(usage.get("cost"))
    if cost is not None and usage.get("is_byok"):  # OpenRouter then charges only its fee
        cost += amount(mapping(usage.get("cost_details")).get("upstream_inference_cost")) or 0
    return Usage(
        input_tokens=read,
        # Gemini counts thinking in the total alone.
        output_tokens=max(count(usage.get("completion_tokens")), count(usage.get("total_tokens")) - read),
        cache_read_tokens=count(
            details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("num_cached_tokens")
        ),
        cache_write_tokens=count(details.get("cache_write_tokens")),
        cost=cost,
    )
