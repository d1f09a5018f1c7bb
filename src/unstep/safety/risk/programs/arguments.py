"""Splits a program's arguments into options and operands."""

import re
from collections.abc import Collection, Sequence

_CLUSTER = re.compile(r"-[A-Za-z0-9]")


class ProgramArguments:
    """A program's options and operands."""

    def __init__(
        self, words: Sequence[str], valued: Collection[str] = (), *, stop_after: int | None = None, bundles: bool = True
    ) -> None:
        """`valued` are the options that take a value. Past `stop_after` operands, every word is an operand.

        Without `bundles`, `-count` is one option and not `-c -o unt`.
        """
        self._bundles = bundles
        self.options: list[tuple[str, str | None]] = []
        self.operands: list[str] = []
        self.passed: list[str] = []  # the operands after `--`
        rest = list(reversed(words))
        while rest:
            word = rest.pop()
            if word == "--":
                self.passed = rest[::-1]
                self.operands += self.passed
                return
            if word.startswith("-") and word != "-":
                self._option(word, rest, valued)
                continue
            self.operands.append(word)
            if stop_after is not None and len(self.operands) > stop_after:
                self.operands += reversed(rest)
                return

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.options)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names and value is not None]

    def value(self, *names: str) -> str:
        return "".join(self.values(*names)[-1:])

    def _option(self, word: str, rest: list[str], valued: Collection[str]) -> None:
        name, equals, value = word.partition("=")
        if word in valued:
            self.options.append((word, rest.pop() if rest else ""))
            return
        self.options.append((name, value if equals else None))
        if name in valued or len(word) == 2 or not self._bundles or not _CLUSTER.match(word):
            return
        for index, letter in enumerate(word[1:], 2):
            if f"-{letter}" in valued:
                self.options.append((f"-{letter}", word[index:] or (rest.pop() if rest else "")))
                return
            if not letter.isalnum():
                return
            self.options.append((f"-{letter}", None))
