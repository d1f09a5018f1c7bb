"""A stored conversation, made fit for the model that reads it now.

Each message is changed in a way that depends on nothing after it, so one request is a prefix of the next.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator

from unstep.core.messages import AssistantMessage, Image, Message, Reasoning, Text, ToolCall, ToolResult, UserMessage
from unstep.models.loose_json import parsed_object
from unstep.models.quirks import ServerQuirks

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")
_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_NO_IMAGE = "[An image was left out: this model cannot read it.]"


def fit_messages(messages: Iterable[Message], model: str, quirks: ServerQuirks) -> Iterator[Message]:
    renamed: dict[str, str] = {}
    for message in messages:
        if isinstance(message, ToolResult):
            yield _fit_result(message, renamed, quirks)
        elif isinstance(message, UserMessage):
            if (prompt := _fit_prompt(message, quirks)).parts:
                yield prompt
        elif reply := _fit_reply(message, message.model == model, renamed, quirks):
            yield reply


def _fit_prompt(message: UserMessage, quirks: ServerQuirks) -> UserMessage:
    parts = tuple(
        Text(text=_NO_IMAGE) if isinstance(part, Image) and not quirks.shows(part) else part
        for part in message.parts
        if isinstance(part, Image) or part.text.strip()
    )
    return message if parts == message.parts else UserMessage(parts=parts)


def _fit_result(result: ToolResult, renamed: dict[str, str], quirks: ServerQuirks) -> ToolResult:
    call_id = renamed.get(result.call_id, result.call_id)
    images = tuple(filter(quirks.shows, result.images))
    text = result.text if result.text.strip() else "(no output)"
    if images != result.images:
        text += f"\n{_NO_IMAGE}"
    if (call_id, text) == (result.call_id, result.text):
        return result
    return ToolResult(call_id=call_id, text=text, images=images, is_error=result.is_error)


def _fit_reply(
    reply: AssistantMessage, own: bool, renamed: dict[str, str], quirks: ServerQuirks
) -> AssistantMessage | None:
    replayed = own and quirks.replays(reply)
    parts: list[Text | Reasoning | ToolCall] = []
    for part in reply.parts:
        if isinstance(part, ToolCall):
            parts.append(call := _fit_call(part, own, replayed, quirks))
            renamed[part.id] = call.id
        elif isinstance(part, Text) and part.text.strip():
            parts.append(part if replayed or not part.native else Text(text=part.text))
        elif isinstance(part, Reasoning) and replayed and part.native:
            parts.append(part)
    if all(isinstance(part, Reasoning) for part in parts):
        return None
    return reply if tuple(parts) == reply.parts else reply.model_copy(update={"parts": tuple(parts)})


def _fit_call(call: ToolCall, own: bool, replayed: bool, quirks: ServerQuirks) -> ToolCall:
    changes: dict[str, object] = {}
    if quirks.wants_short_ids and not _SHORT_ID.fullmatch(call.id):
        changes["id"] = _digest(call.id)[:9]
    elif not own and not _PORTABLE_ID.fullmatch(call.id):  # some models need their own odd ids back
        changes["id"] = f"call_{_digest(call.id)[:24]}"
    if not _TOOL_NAME.fullmatch(call.name):
        changes["name"] = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
    if parsed_object(call.arguments) is None:  # unless it is a bare patch, it never ran, and its result says why
        changes["arguments"] = json.dumps({"input": call.arguments} if call.arguments.startswith("*** ") else {})
    if call.native and not replayed:
        changes["native"] = None
    return call.model_copy(update=changes) if changes else call


def _digest(call_id: str) -> str:
    return hashlib.sha256(call_id.encode("utf-8", "replace")).hexdigest()
