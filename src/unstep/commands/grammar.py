"""Which command a line names, and what may follow the name. Imports nothing heavy: start-up uses it."""

import argparse
import os
import re
import shlex
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, NoReturn

from unstep.core.errors import UsageError
from unstep.core.text import one_line


class Parser(argparse.ArgumentParser):
    """Raises `UsageError` where argparse would print and exit."""

    hint = ""

    def error(self, message: str) -> NoReturn:
        hint = self.hint or f"See `{self.prog} --help`."
        raise UsageError(f"{one_line(message[:1].upper() + message[1:], 300)}.", hint=hint)


class Argument:
    """What argparse's `add_argument` takes."""

    def __init__(self, *names: str, **options: Any) -> None:
        self.names, self.options = names, options

    def __str__(self) -> str:
        if self.names[0].startswith("-"):
            return f"[{self.names[0]}]"
        return {"?": "[{}]", "*": "[{}…]"}.get(self.options.get("nargs", ""), "{}").format(self.options["metavar"])


Arguments = Sequence[Argument | tuple[Argument, ...]]  # of those in a tuple, only one may be given


def add_arguments(parser: argparse.ArgumentParser, arguments: Arguments) -> None:
    for item in arguments:
        group = parser.add_mutually_exclusive_group() if isinstance(item, tuple) else parser
        for argument in item if isinstance(item, tuple) else [item]:
            group.add_argument(*argument.names, **argument.options)


def parse_words(parser: Parser, words: Sequence[str]) -> argparse.Namespace:
    return parser.parse_args(words) if "--" in words else parser.parse_intermixed_args(words)


class Grammar(NamedTuple):
    """A command's name and arguments."""

    name: str
    summary: str
    arguments: Arguments = ()
    free_text: bool = False  # after a slash, the rest of the line is its one argument, and needs no quotes

    @property
    def takes(self) -> str:
        shown = ("".join(map(str, item)) if isinstance(item, tuple) else str(item) for item in self.arguments)
        return " ".join(shown).replace("][", " | ")

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.takes}".strip()

    def parse(self, text: str) -> argparse.Namespace:
        """What was typed after the slash command."""
        parser = Parser(add_help=False, allow_abbrev=False)
        parser.hint = f"Usage: {self.usage}"
        add_arguments(parser, self.arguments)
        if self.free_text:
            return parser.parse_args(["--", text.strip().removeprefix("-- ")] if text.strip() else [])
        try:
            return parse_words(parser, split_words(text))
        except ValueError:
            parser.error("a quote is not closed")


def split_words(text: str) -> list[str]:
    return shlex.split(text.replace("\\", "\\\\") if os.sep == "\\" else text)


def number(text: str) -> int:
    if not text.isdecimal() or len(text) > 9 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 up")
    return int(text)


def flag(name: str, help: str = "") -> Argument:
    return Argument(name, action="store_true", help=help)


def optional(name: str, help: str = "", **options: Any) -> Argument:
    return Argument(name, nargs="?", metavar=name.upper(), help=help, **options)


def _on_conflict(way: str, *names: str, help: str) -> Argument:
    return Argument(*names, action="store_const", dest="on_conflict", const=way, default="stop", help=help)


_PATHS = Argument("paths", nargs="*", default=[], metavar="PATH", help="only these files or folders")
_UNFOLDED = flag("--all", "show the files of generated trees, caches and logs too")
_RESTORING: Arguments = (
    (
        _on_conflict("force", "--force", help="on a conflict, overwrite; redo brings it back"),
        _on_conflict("skip", "--skip-conflicts", "--skip", help="on a conflict, leave those files as they are"),
    ),
    flag("--dry-run", "say what would change, and change nothing"),
)

UNDO = Grammar(
    "undo",
    "Take back the last step, or one that you name",
    [optional("step", "default: the newest that changed something", type=number), _PATHS, *_RESTORING],
)
REDO = Grammar("redo", "Take back the last undo or rewind", _RESTORING)
REWIND = Grammar(
    "rewind",
    "Go back to before a prompt",
    [
        optional("turn", type=number),
        (flag("--code", "only the files"), flag("--conversation", "only the conversation")),
        flag("--exact", "revert changes made outside the agent too"),
        *_RESTORING,
    ],
)
LOG = Grammar("log", "List the steps", [flag("--all", "in the REPL, older steps too")])
DIFF = Grammar("diff", "Show what one step changed, or all of them", [optional("step", type=number), _UNFOLDED])
REVIEW = Grammar(
    "review",
    "Show, apply or drop staged changes",
    [
        (flag("--apply", "merge them into your files, as one step"), flag("--discard", "drop them")),
        _PATHS,
        _UNFOLDED,
        *_RESTORING,
    ],
)
BLAME = Grammar("blame", "Show the step behind each line of a file", [Argument("file", metavar="FILE")])
BISECT = Grammar(
    "bisect",
    "Find the first step after which a command fails",
    [Argument("words", nargs=argparse.REMAINDER, metavar="CMD…", help="one quoted word runs in bash")],
    free_text=True,
)
COMPACT = Grammar("compact", "Summarize the conversation to free context", [optional("focus", default="")], True)
MODEL = Grammar("model", "Show the model, or switch to another", [optional("name")])
TRUST = Grammar("trust", "Let this project's own settings take full effect", [flag("--revoke", "stop trusting them")])
DOCTOR = Grammar(
    "doctor",
    "Check the model, the store, coverage and the sandbox",
    [flag("--live", "send the model one tiny request with a tool call")],
)


def split_command(text: str, known: Collection[str]) -> tuple[str, str]:
    """The command's name with its slash, and the rest. It is empty for a prompt, even one that starts with a path."""
    match = re.fullmatch(r"\s*(/\S+)\s*(.*)", text, re.DOTALL)
    if match and (
        match[1] in known or (re.fullmatch(r"/[\w:-]+|/[\w.-]+:[\w.-]+", match[1]) and not os.path.lexists(match[1]))
    ):
        return match[1], match[2]
    return "", text


def unknown_command(name: str, known: Collection[str], hint: str) -> UsageError:
    import difflib

    near = [other for other in known if other.startswith(name)] or difflib.get_close_matches(name, known, n=1)
    hint = f"Did you mean {' or '.join(near[:3])}?" if near else hint
    return UsageError(f"There is no command {one_line(name, 40)}.", hint=hint)
