"""One message type for every provider. These are stored in sessions, so fields are only ever added."""

from typing import Annotated, Any, Literal

from pydantic import Field

from unstep.core.frozen import Frozen

# What a provider wants back unaltered (signatures, item ids). It means nothing to any other model.
Native = dict[str, Any]


class Text(Frozen):
    """Words of the user's or the model's."""

    type: Literal["text"] = "text"
    text: str
    native: Native | None = None


class Image(Frozen):
    """A picture in a prompt or a result."""

    type: Literal["image"] = "image"
    media_type: str
    base64: str


class Reasoning(Frozen):
    """What the model thought before it answered."""

    type: Literal["reasoning"] = "reasoning"
    text: str = ""
    native: Native | None = None


class ToolCall(Frozen):
    """The model's request for a step."""

    type: Literal["tool_call"] = "tool_call"
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be valid JSON
    native: Native | None = None


class Usage(Frozen):
    """What one request, or several, used and cost."""

    input_tokens: int = 0  # includes both kinds of cached tokens
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None  # US dollars; None when the price is unknown


class UserMessage(Frozen):
    """A prompt or a note, with what is attached to it."""

    role: Literal["user"] = "user"
    parts: tuple[Annotated[Text | Image, Field(discriminator="type")], ...]

    @classmethod
    def of(cls, text: str) -> "UserMessage":
        return cls(parts=(Text(text=text),))

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if isinstance(part, Text))


class AssistantMessage(Frozen):
    """A reply. With `stop == "length"` it was cut off, and none of its calls may run."""

    role: Literal["assistant"] = "assistant"
    parts: tuple[Annotated[Text | Reasoning | ToolCall, Field(discriminator="type")], ...]
    model: str = ""
    stop: Literal["done", "length", "refused", "interrupted"] = "done"
    stop_detail: str = ""  # the provider's reason for a refusal; with "done", a reason that is not known to mean that
    usage: Usage = Usage()

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(part for part in self.parts if isinstance(part, ToolCall))


class ToolResult(Frozen):
    """What the model is told of its call."""

    role: Literal["tool"] = "tool"
    call_id: str
    text: str
    images: tuple[Image, ...] = ()
    is_error: bool = False


Message = UserMessage | AssistantMessage | ToolResult


class ToolSpec(Frozen):
    """What the model is told of a tool."""

    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema


class Request(Frozen):
    """All that is sent for one reply."""

    system: str
    messages: tuple[Message, ...]
    situation: str = ""  # the rest of the system prompt, which differs from one project to the next
    tools: tuple[ToolSpec, ...] = ()
    effort: str | None = None
    web_search: bool = False  # the provider runs its own search tool, and the reply ends with its sources
    cache_key: str = ""  # the same for every request of one conversation
