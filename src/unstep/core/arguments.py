"""What follows a command's name."""

import os
import shlex
from dataclasses import dataclass

from unstep.core.errors import UsageError
from unstep.core.options import OnConflict
from unstep.core.text import one_line


@dataclass(frozen=True)
class Arguments:
    text: str
    usage: str  # names every flag that the command takes

    def wrong(self, problem: str) -> UsageError:
        return UsageError(problem, hint=f"Usage: {self.usage}")

    def _split(self) -> tuple[list[str], list[str]]:
        lexer = shlex.shlex(self.text, posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        if os.sep == "\\":
            lexer.escape = ""
        try:
            tokens = ["--skip" if token == "--skip-conflicts" else token for token in lexer]  # as subcommands name it
        except ValueError:
            raise self.wrong("A quote is not closed.") from None
        end = tokens.index("--") if "--" in tokens else len(tokens)
        flags = [token for token in tokens[:end] if token.startswith("--")]
        for flag in flags:
            if flag not in self.usage.replace("[", " ").replace("]", " ").split():
                raise self.wrong(f"There is no flag {one_line(flag, 40)}.")
        return [token for token in tokens[:end] if token not in flags] + tokens[end + 1 :], flags

    def words(self, most: int | None = None) -> list[str]:
        words = self._split()[0]
        if most is not None and len(words) > most:
            raise self.wrong(f"'{one_line(words[most], 40)}' is one argument too many.")
        return words

    def word(self) -> str:
        return "".join(self.words(1))

    def has(self, flag: str) -> bool:
        return flag in self._split()[1]

    def number(self, word: str, what: str) -> int:
        if not (word.isascii() and word.isdigit() and len(word) < 10):
            raise self.wrong(f"'{one_line(word, 40)}' is not a {what}'s number.")
        return int(word)

    @property
    def on_conflict(self) -> OnConflict:
        return "force" if self.has("--force") else "skip" if self.has("--skip") else "stop"
