"""Reasoning that a server without a parser for it leaves at the start of the text, between <think> tags."""

from collections.abc import Iterator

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
