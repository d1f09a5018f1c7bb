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
            return f"[{' '.join(filter(None, (self.names[0], self.options.get('metavar'))))}]"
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
    free_text: bool = False  # after a slash, the rest of the line is its last argument, and needs no quotes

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
            *leading, rest = text.split(maxsplit=len(self.arguments) - 1) or [""]
            rest = rest.strip().removeprefix("-- ")
            return parser.parse_args(["--", *leading, rest] if rest else [])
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


def point(text: str) -> int | str:
    """A number, or the name of a mark."""
    return number(text) if text.isdecimal() or not text else text


def _past_file(text: str) -> tuple[int | str, str]:
    when, _, path = text.partition(":")
    if not (when and path):
        raise argparse.ArgumentTypeError(f"'{text}' is not a mark or a step, a colon and a path")
    return point(when), path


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
_DELETING = flag("--delete-uncovered", "delete for good what the steps wrote that is too large to keep for redo")

UNDO = Grammar(
    "undo",
    "Take back the last step, or one that you name",
    [optional("step", "default: the newest that changed something", type=number), _PATHS, *_RESTORING, _DELETING],
)
REDO = Grammar("redo", "Take back the last undo or rewind", _RESTORING)
REWIND = Grammar(
    "rewind",
    "Go back to before a prompt, or to a mark",
    [
        optional("turn", "its number, or the name of a mark", type=point),
        (flag("--code", "only the files"), flag("--conversation", "only the conversation")),
        flag("--exact", "revert changes made outside the agent too"),
        Argument("--note", metavar="TEXT", default="", help="tell the model this, such as what went wrong"),
        *_RESTORING,
        _DELETING,
    ],
)
LOG = Grammar("log", "List the steps", [flag("--all", "in the REPL, older steps too")])
DIFF = Grammar(
    "diff",
    "Show what a step, a turn or the whole session changed",
    [
        optional("step", "default: all that are not undone"),
        _PATHS,
        Argument("--turn", type=number, metavar="N", help="the net change of that turn"),
        flag("--stat", "only each file's count of lines"),
        _UNFOLDED,
    ],
)
MARK = Grammar("mark", "Name this moment, to show it or go back to it later", [Argument("name", metavar="NAME")])
SHOW = Grammar(
    "show",
    "Print a file as it was at a mark, or before a step",
    [Argument("file", type=_past_file, metavar="POINT:PATH", help="POINT is a mark's name or a step's number")],
)
_COMMAND = Argument("words", nargs=argparse.REMAINDER, metavar="CMD…", help="one quoted word runs in bash")
AT = Grammar(
    "at",
    "Run a command in a copy of a past tree",
    [
        Argument("point", type=point, metavar="POINT", help="a mark's name, or a step's number for the tree before it"),
        _COMMAND,
    ],
    free_text=True,
)
COMMIT = Grammar(
    "commit",
    "Make a git commit of some turns' changes alone",
    [
        Argument(
            "turns", nargs="*", type=number, default=[], metavar="TURN", help="default: all that are not committed"
        ),
        Argument("-m", "--message", metavar="MESSAGE", help="default: the start of the first prompt"),
        flag("--skip-conflicts", "leave out files in which they overlap other changes"),
        flag("--dry-run", "say what would be committed"),
    ],
)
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
BISECT = Grammar("bisect", "Find the step that broke the tests, or another command", [_COMMAND], free_text=True)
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
