"""Noticing a server that leaves out part of a request and says nothing."""

from collections.abc import Iterator

from unstep.core.messages import AssistantMessage, Request
from unstep.models.catalog import Catalog
from unstep.models.providers import CUSTOM, LLAMA_CPP, LM_STUDIO, OLLAMA, VLLM

_USUAL_CHARACTERS_A_TOKEN = 4.6  # code and prose mostly stay below this
_MOST_CHARACTERS_A_TOKEN = 6
_SMALLEST_WINDOW = 512
_SMALLEST_REAL_COUNT = 1500  # proxies and mocks make up small round numbers

_OLLAMA_FIX = "restart it with OLLAMA_CONTEXT_LENGTH=32768 or more"
_FIXES = {
    OLLAMA: f"To give it a larger context window, {_OLLAMA_FIX}.",
    LM_STUDIO: "Load the model again with a larger context length.",
    LLAMA_CPP: "Restart it with a larger --ctx-size.",
    VLLM: "Restart it with a larger --max-model-len.",
    CUSTOM: f"Give it a larger context window; if it is Ollama, {_OLLAMA_FIX}.",
}


class TruncationCheck:
    """Each kind is named once."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._tools_checked = False
        self._cut_named = False

    async def warning(self, request: Request, reply: AssistantMessage) -> str:
        software, title = self._catalog.software, self._catalog.endpoint.title
        if request.tools and not self._tools_checked:
            self._tools_checked = True
            if not reply.calls and await self._catalog.drops_tools():
                self._cut_named = True  # the missing tools would look like a cut
                return (
                    f"{title} leaves the tools out, because this model's chat template has no place for them, so the "
                    "model can talk but not act. Use a model that is trained to call tools."
                )
        read = reply.usage.input_tokens
        if self._cut_named or software.hosted or read < _SMALLEST_WINDOW - 8:
            return ""
        characters = sum(map(len, _texts(request)))
        if not await self._is_cut(request, read, characters):
            return ""
        self._cut_named = True
        return (
            f"{title} is silently cutting the input: it read {read:,} of about {characters // 4:,} tokens, "
            f"so the model misses part of the conversation. {_FIXES[software]}"
        )

    async def _is_cut(self, request: Request, read: int, characters: int) -> bool:
        if _fills_a_window(read):
            return characters > read * _USUAL_CHARACTERS_A_TOKEN
        if read < _SMALLEST_REAL_COUNT or characters < read * _MOST_CHARACTERS_A_TOKEN:
            return False
        if window := await self._catalog.context_window():
            return characters // 4 > window >= read
        # Long runs of one character make few tokens, but no word makes less than one.
        return sum(len(text.split()) for text in _texts(request)) > read


def _fills_a_window(tokens: int) -> bool:
    return any(abs(tokens - (_SMALLEST_WINDOW << doublings)) <= 8 for doublings in range(10))


def _texts(request: Request) -> Iterator[str]:
    """Without reasoning, which chat templates drop on purpose."""
    yield request.system
    for tool in request.tools:
        yield tool.description
    for message in request.messages:
        yield message.text
        if isinstance(message, AssistantMessage):
            yield from (call.arguments for call in message.calls)
