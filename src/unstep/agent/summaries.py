"""Shrinks part of a conversation, in pieces if it is too long to send."""

from collections.abc import Awaitable, Callable, Sequence

from unstep.core.errors import ContextOverflow, ModelError
from unstep.core.messages import AssistantMessage, Image, Message, Request, Text, ToolCall, ToolResult, UserMessage
from unstep.core.text import clipped

Ask = Callable[[Request], Awaitable[AssistantMessage]]

CHARACTERS_PER_TOKEN = 3.5
IMAGE_TOKENS = 1500
ASSUMED_WINDOW = 100_000
SMALLEST_PIECE = 1000
CLIPPED_TO = 1500
CUT_OFF = "\n[The summary was cut off here. Ask the user, or look at the files, for what is missing.]"

SYSTEM = (
    "You summarize a coding agent's conversation so that it can carry on without the original. Keep the user's "
    "requests and constraints in their own words, decisions and their reasons, the files read and changed, errors and "
    "fixes, and exactly what remains to do. Be compact. Answer with the summary alone."
)


def estimate_tokens(message: Message) -> int:
    if isinstance(message, ToolResult):
        return int(len(message.text) / CHARACTERS_PER_TOKEN) + IMAGE_TOKENS * len(message.images)
    characters = images = 0
    for part in message.parts:
        if isinstance(part, Image):
            images += 1
        else:
            characters += len(part.arguments if isinstance(part, ToolCall) else part.text)
    return int(characters / CHARACTERS_PER_TOKEN) + IMAGE_TOKENS * images


def _spelled_out(message: Message) -> str:
    if isinstance(message, ToolResult):
        return f"Result: {clipped(message.text, CLIPPED_TO)}"
    if isinstance(message, UserMessage):
        typed, *attached = [part.text for part in message.parts if isinstance(part, Text)] or [""]
        return "\n".join([f"User: {typed}", *(clipped(text, CLIPPED_TO) for text in attached)])
    calls = [f"Agent calls {call.name}: {clipped(call.arguments, CLIPPED_TO)}" for call in message.calls]
    return "\n".join([f"Agent: {message.text}", *calls] if message.text else calls)


async def summarize(ask: Ask, messages: Sequence[Message], window: int | None, focus: str = "") -> str:
    rest = "\n\n".join(map(_spelled_out, messages))
    room = int((window or ASSUMED_WINDOW) * CHARACTERS_PER_TOKEN * 0.5)
    summary = ""
    while rest:
        earlier = f"The summary of what came earlier:\n{clipped(summary, room // 2)}\n\n" if summary else ""
        wish = f" Pay most attention to this: {focus}" if focus else ""
        piece = rest[:room]
        prompt = f"{earlier}<conversation>\n{piece}\n</conversation>\n\nSummarize all of this.{wish}"
        try:
            reply = await ask(Request(system=SYSTEM, messages=(UserMessage.of(prompt),)))
        except ContextOverflow:
            if room <= SMALLEST_PIECE:
                raise
            room = min(room, len(prompt)) // 2
            continue
        if reply.stop == "refused":
            raise ModelError(
                "The provider refused to finish the summary, so nothing was replaced.", hint="Try /rewind."
            )
        if not reply.text.strip():
            raise ModelError("The model returned an empty summary, so nothing was replaced.", hint="Try again.")
        summary, rest = reply.text.strip() + CUT_OFF * (reply.stop == "length"), rest[len(piece) :]
    return summary
