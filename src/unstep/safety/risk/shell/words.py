"""Reads one shell word: its quotes, expansions and substitutions."""

import re
from abc import ABC, abstractmethod
from typing import Self

from unstep.safety.risk.findings import Unreadable
from unstep.safety.risk.shell.tokens import Arithmetic, Parameter, Part, PlainText, Skeleton, Substitution, Word

NO_PARSE = "it does not parse as a shell command"

_MOST_PIECES = 60_000
_BARE = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_PARENTHESIS = re.compile(r"[()]")
_IN_QUOTES = re.compile(r'[^"\\$`]+')
_IN_DOCUMENT = re.compile(r"[^\\$`]+")
_IN_BRACES = re.compile(r"""[^}'"\\$`]+""")
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_ANSI_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.S)
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*)`", re.S)
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!-])", re.A)
_BRACED = re.compile(
    r"\$\{([#!](?=[\w@*]))?(\w+|[@*#?$!-])(?:\[([^\]]*)\])?(:?[-=?+]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@*])?", re.A
)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|0?[0-7]{1,3}|.)", re.S)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "e": "\x1b", "\\": "\\", "'": "'", '"': '"'}


def unescape(text: str) -> str:
    """Backslash escapes as `$'…'`, printf and `echo -e` read them."""

    def character(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "xu" and len(code) > 1:
            return chr(int(code[1:], 16))
        return chr(int(code, 8)) if code[0] in "01234567" else _ESCAPES.get(code, match[0])

    return _ESCAPE.sub(character, text)


class WordReader(ABC):
    """A position in a script, from which words are read."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.at = 0
        self._matches = 0

    @abstractmethod
    def script(self, *, nested: bool = False) -> Skeleton:
        """Commands up to the end or, if nested, through the closing parenthesis."""

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.source, self.at)
        if match:
            self.at = match.end()
            self._matches += 1
            if self._matches > _MOST_PIECES:
                raise Unreadable("it is too long to check")
        return match

    def skip(self, text: str) -> bool:
        found = self.source.startswith(text, self.at)
        self.at += len(text) if found else 0
        return found

    def word(self) -> Word:
        """Empty at an operator or at the end."""
        parts: list[Part] = []
        while True:
            if match := self.take(_BARE):
                extended_glob = match[0][-1] in "?*+@!" and self.source.startswith("(", self.at)
                parts.append(PlainText(match[0][:-1] + "*" if extended_glob else match[0]))
                if extended_glob:
                    self.at = self._closing(self.at) + 1
            elif self.skip("<(") or self.skip(">("):
                form = self.source[self.at - 2]
                parts.append(Substitution(self.script(nested=True), True, form))
            elif not self._quoting(parts):
                return tuple(parts)

    def document(self) -> Word:
        """All that is left, read as the body of a here-document."""
        return tuple(self._quoted(_IN_DOCUMENT, "$`\\"))

    def arithmetic(self) -> Arithmetic | None:
        """At `((`. None if that turns out to open two subshells."""
        end = self._closing(self.at + 1)
        if not self.source.startswith("))", end):
            return None
        inner, self.at = self.source[self.at + 2 : end], end + 2
        return Arithmetic(
            (PlainText(inner, True),) if "$(" not in inner and "`" not in inner else self._of(inner).document()
        )

    def _of(self, source: str) -> Self:
        return type(self)(source)

    def _quoting(self, parts: list[Part]) -> bool:
        if match := self.take(_SINGLE_QUOTED):
            parts.append(PlainText(match[1], True))
        elif match := self.take(_ANSI_QUOTED):
            parts.append(PlainText(unescape(match[1]), True))
        elif self.skip('"') or self.skip('$"'):
            parts += self._quoted(_IN_QUOTES, '$`\\"') or [PlainText("", True)]
            if not self.skip('"'):
                raise Unreadable(NO_PARSE)
        elif self.skip("\\"):
            if not self.skip("\n"):
                parts.append(PlainText(self.source[self.at : self.at + 1], True))
                self.at += 1
        elif self.source.startswith("'", self.at):
            raise Unreadable(NO_PARSE)
        elif part := self._expansion(False):
            parts.append(part)
        else:
            return False
        return True

    def _quoted(self, literal: re.Pattern[str], escapable: str) -> list[Part]:
        parts: list[Part] = []
        while True:
            if match := self.take(literal):
                parts.append(PlainText(match[0], True))
            elif self.skip("\\"):
                escaped = self.source[self.at : self.at + 1]
                self.at += len(escaped)
                if escaped != "\n":
                    parts.append(PlainText(escaped if escaped in escapable else "\\" + escaped, True))
            elif part := self._expansion(True):
                parts.append(part)
            else:
                return parts

    def _expansion(self, quoted: bool) -> Part | None:
        if match := self.take(_VARIABLE):
            return Parameter(match[1], quoted)
        if match := self.take(_BRACED):
            return Parameter(match[2], quoted, match[1] or "", match[3] or "", match[4] or "", self._operand(quoted))
        if match := self.take(_BACKQUOTED):
            inner = re.sub(r'\\([$`\\"])' if quoted else r"\\([$`\\])", r"\1", match[1])
            return Substitution(self._of(inner).script(), quoted)
        if self.source.startswith(("`", "${"), self.at):
            raise Unreadable(NO_PARSE)
        if not self.skip("$"):
            return None
        if self.source.startswith("((", self.at) and (arithmetic := self.arithmetic()):
            return arithmetic
        return Substitution(self.script(nested=True), quoted) if self.skip("(") else PlainText("$", True)

    def _operand(self, quoted: bool) -> Word:
        parts: list[Part] = []
        while not self.skip("}"):
            if match := self.take(_IN_BRACES):
                parts.append(PlainText(match[0], quoted))
            elif not self._quoting(parts):
                raise Unreadable(NO_PARSE)
        return tuple(parts)

    def _closing(self, opening: int) -> int:
        depth = 0
        for match in _PARENTHESIS.finditer(self.source, opening):
            depth += 1 if match[0] == "(" else -1
            if depth == 0:
                return match.start()
        raise Unreadable(NO_PARSE)
