"""The rule data in ../rules/. A program's table is parsed only when a command names it."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from unstep.core.approval import Score
from unstep.safety.risk.programs.arguments import ProgramArguments

_FOLDER = Path(__file__).parent.parent / "rules"
_TABLE = re.compile(r'^(?=\["[^"]+"\]$)', re.M)
_VERSIONED = re.compile(r"(\.(exe|cmd|bat|phar|js|cjs|mjs|py)|@[^/]*|-?[\d.]+)$")


class Level(NamedTuple):
    """What it means when a call fits one of a rule's lists."""

    score: Score
    network: bool
    changes_folder: bool  # it writes where it is run


# From mild to strict: of two patterns that fit equally well, the later wins.
LEVELS = {
    "read": Level(Score.READS, False, False),
    "query": Level(Score.READS, True, False),
    "download": Level(Score.UNDOABLE, True, False),
    "edit": Level(Score.UNDOABLE, False, True),
    "fetch": Level(Score.UNDOABLE, True, True),
    "run": Level(Score.OPAQUE, False, False),
    "online": Level(Score.OPAQUE, True, False),
    "build": Level(Score.OPAQUE, True, True),
    "ask": Level(Score.IRREVERSIBLE, True, False),
    "never": Level(Score.CATASTROPHIC, True, False),
}


class Pattern(NamedTuple):
    """Such as `repo delete|archive --yes !--dry-run`; docs/internals/risk.md has the syntax."""

    words: tuple[str, ...]
    options: tuple[str, ...]
    closed: bool

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        items = [item for item in text.split() if item != "."]
        options = tuple(item for item in items if item[0] in "-!")
        return cls(tuple(item for item in items if item not in (*options, "$")), options, "$" in items)

    def fits(self, arguments: ProgramArguments) -> bool:
        operands = arguments.operands
        if len(operands) < len(self.words) or (self.closed and len(operands) > len(self.words)):
            return False
        return all(map(_fitting, operands, self.words)) and all(_present(each, arguments) for each in self.options)

    def options_in(self, arguments: ProgramArguments) -> list[str]:
        """The options that made it fit."""
        wanted = "|".join(option.partition("=")[0] for option in self.options if option[0] != "!")
        return [name for name, _ in arguments.options if _fitting(name, wanted)]

    def weight(self, arguments: ProgramArguments) -> tuple[int, int]:
        """Of two patterns that fit, the one with more items is better, and then the one that spells out more."""
        pairs = zip(arguments.operands, self.words, strict=False)
        spelled = sum(len(each.replace("*", "")) for word, choices in pairs for each in _fitting(word, choices)[:1])
        return sum(1 if word == "*" else 2 for word in self.words) + 3 * len(self.options) + self.closed, spelled


class ProgramRule:
    """One program's table in the rule data."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self.table = table
        self.default: str = table.get("default", "run")
        self.why: str = table.get("why", "changes something that undo cannot reach")
        self.valued = frozenset(self.words("valued", "output", "folder", "script"))
        self._levels = [(pattern, level) for level in LEVELS for pattern in self.patterns(level)]

    @property
    def has_subcommands(self) -> bool:
        by_words = any(word.isalpha() for pattern, _ in self._levels for word in "|".join(pattern.words).split("|"))
        return by_words or self.default not in LEVELS or self.table.get("handler") in ("make.make", "just.just")

    def parse(
        self, words: Sequence[str], valued: Iterable[str] = (), stop_after: int | None = None
    ) -> ProgramArguments:
        bundles = not self.table.get("single_dash")
        return ProgramArguments(words, self.valued.union(valued), stop_after=stop_after, bundles=bundles)

    def words(self, *keys: str) -> list[str]:
        return [word for key in keys for word in self.table.get(key, "").split()]

    def patterns(self, key: str) -> list[Pattern]:
        return _patterns(self.table.get(key, ""))

    def fitting(self, key: str, arguments: ProgramArguments) -> Pattern | None:
        fitting = (pattern for pattern in self.patterns(key) if pattern.fits(arguments))
        return max(fitting, key=lambda pattern: pattern.weight(arguments), default=None)

    def choice(self, key: str, arguments: ProgramArguments) -> str:
        """Of a table of patterns, such as `prints`, the name of the entry that fits best."""
        entries = ((pattern, name) for name, text in self.table.get(key, {}).items() for pattern in _patterns(text))
        fitting = [(pattern.weight(arguments), name) for pattern, name in entries if pattern.fits(arguments)]
        return max(fitting)[1] if fitting else ""

    def level(self, arguments: ProgramArguments) -> tuple[str, Pattern | None]:
        fitting = [(pattern, level) for pattern, level in reversed(self._levels) if pattern.fits(arguments)]
        pattern, level = max(fitting, key=lambda each: each[0].weight(arguments)) if fitting else (None, self.default)
        return level, pattern


def program_name(word: str) -> str:
    """Most Macs and Windows run `rm` for `RM`."""
    name = word.replace(os.sep, "/").rpartition("/")[2]
    return name.lower() if not name.islower() and rule_for(name) is None and rule_for(name.lower()) else name


def rule_for(program: str) -> ProgramRule | None:
    """Also finds `python3.12`, `gcc-14`, `git.exe` and `vercel@latest`."""
    tables = _tables()
    while program not in tables:
        program, cut = _VERSIONED.subn("", program)
        if not cut:
            return None
    return _rule(tables[program])


@cache
def vocabulary(name: str) -> frozenset[str]:
    """One of the word lists that guesses go by."""
    return frozenset(_rule(_tables()["(words)"]).words(name))


def sources() -> Iterable[tuple[list[str], str]]:
    """Each table's programs and text."""
    for file in sorted(_FOLDER.glob("*.toml")):
        for text in _TABLE.split(file.read_text(encoding="utf-8"))[1:]:
            yield text[2 : text.index('"]')].split(), text


@cache
def _tables() -> dict[str, str]:
    return {program: text for programs, text in sources() for program in programs}


@cache
def _rule(text: str) -> ProgramRule:
    return ProgramRule(*tomllib.loads(text).values())


@cache
def _patterns(text: str) -> list[Pattern]:
    return [Pattern.parse(each) for each in text.split(",") if each.strip()]


def _fitting(word: str, choices: str) -> list[str]:
    return [each for each in choices.split("|") if (fnmatchcase(word, each) if "*" in each else word == each)]


def _present(option: str, arguments: ProgramArguments) -> bool:
    names, equals, wanted = option.lstrip("!").partition("=")
    found = (value for name, value in arguments.options if _fitting(name, names))
    return any(not equals or _fitting(value or "", wanted) for value in found) != (option[0] == "!")
