"""A server's prompt, as a slash command."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from unstep.core.errors import UsageError
from unstep.core.text import listed, one_line
from unstep.tools.base import Output

_WORD = re.compile(r"""(?:([\w.-]+)=)?(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+))""")


def as_word(name: str) -> str:
    """A server's or a prompt's name, as it is typed."""
    return re.sub(r"[^\w.-]+", "-", name)


@dataclass(frozen=True)
class ServerPrompt:
    """A prompt that a server offers."""

    name: str  # SERVER:PROMPT, without the slash
    description: str
    arguments: dict[str, bool]  # whether each is required
    get: Callable[[dict[str, str]], Awaitable[Output]]

    @property
    def argument_hint(self) -> str:
        return one_line(" ".join(name if needed else f"[{name}]" for name, needed in self.arguments.items()), 120)

    async def expand(self, text: str) -> Output:
        """Values go in order or as NAME=VALUE. The last one needs no quotes."""
        values: dict[str, str] = {}
        words: list[str] = []
        for word in _WORD.finditer(text):
            value = "".join(word.groups("")[1:])
            if word[1] in self.arguments:
                values[word[1]] = value
            else:
                words.append(word[0] if word[1] else value)
        unfilled = [name for name in self.arguments if name not in values]
        usage = f"Usage: /{self.name} {self.argument_hint}".strip()
        if words and not unfilled:
            raise UsageError("There are too many arguments.", hint=usage)
        if len(words) > len(unfilled):
            words[len(unfilled) - 1 :] = [" ".join(words[len(unfilled) - 1 :])]
        values |= zip(unfilled, words, strict=False)
        if absent := [name for name, needed in self.arguments.items() if needed and name not in values]:
            raise UsageError(f"This prompt needs {listed(absent)}.", hint=usage)
        return await self.get(values)
