"""The command line's grammar. Imports nothing heavy: it runs before the first paint."""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import NoReturn

from unstep import __version__
from unstep.core.errors import UsageError
from unstep.core.options import EFFORTS, MODES, NEWEST, PICK
from unstep.core.text import one_line


class Parser(argparse.ArgumentParser):
    advice = ""

    def error(self, message: str) -> NoReturn:
        raise UsageError(
            f"{one_line(message[:1].upper() + message[1:], 300)}.", hint=self.advice or f"See `{self.prog} --help`."
        )


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text) < 10 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 up")
    return int(text)


def _amount(text: str) -> float:
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not an amount above 0")
    return amount


def _flag(parser: argparse.ArgumentParser, name: str, help: str) -> None:
    parser.add_argument(name, action="store_true", help=help)


def _model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="PROVIDER/NAME", help="such as anthropic/NAME, ollama/NAME, local/PATH.gguf")
    parser.add_argument("--base-url", metavar="URL", help="the model server's address")


def _turn_flags(parser: argparse.ArgumentParser) -> None:
    _model_flags(parser)
    parser.add_argument("--effort", choices=EFFORTS, help="how hard the model reasons")
    parser.add_argument("--mode", choices=MODES, help="what asks: auto, only what undo cannot reverse")
    _flag(parser, "--approve-all", "say yes to every approval; snapshots stay on")
    parser.add_argument("--max-steps", type=_count, metavar="N", help="stop a turn after N steps")
    parser.add_argument("--max-cost", type=_amount, metavar="USD", help="stop a turn once it has cost this much")


def _history(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", metavar="ID", default=NEWEST, help="default: the project's newest")


def _restore(parser: argparse.ArgumentParser) -> None:
    _history(parser)
    _flag(parser, "--dry-run", "say what would change, and change nothing")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--force", action="store_true", help="on a conflict, overwrite; redo brings it back")
    choice.add_argument("--skip-conflicts", action="store_true", help="on a conflict, leave those files as they are")


def _command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--session", metavar="ID", help="default: the project's newest")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="-- CMD…", help="one quoted word runs in bash")


def _diff(parser: argparse.ArgumentParser) -> None:
    _history(parser)
    parser.add_argument("step", nargs="?", type=_count, metavar="STEP", help="default: all steps that are not undone")


def _undo(parser: argparse.ArgumentParser) -> None:
    _restore(parser)
    parser.add_argument(
        "step", nargs="?", type=_count, metavar="STEP", help="default: the newest that changed something"
    )
    parser.add_argument("paths", nargs="*", default=[], metavar="PATH", help="only these files or folders")


def _rewind(parser: argparse.ArgumentParser) -> None:
    _restore(parser)
    parser.add_argument("turn", type=_count, metavar="TURN")
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--code", action="store_true", help="only the files")
    choice.add_argument("--conversation", action="store_true", help="only the conversation")
    _flag(parser, "--exact", "revert changes made outside the agent too")


def _review(parser: argparse.ArgumentParser) -> None:
    _restore(parser)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--apply", action="store_true", help="merge them into your files, as one undoable step")
    choice.add_argument("--discard", action="store_true", help="drop them")
    parser.add_argument("paths", nargs="*", default=[], metavar="PATH", help="only these files or folders")


def _blame(parser: argparse.ArgumentParser) -> None:
    _history(parser)
    parser.add_argument("file", metavar="FILE")


def _risk(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("words", nargs="+", metavar="CMD", help="the command, in quotes")


def _gc(parser: argparse.ArgumentParser) -> None:
    _flag(parser, "--all", "erase this project's sessions, snapshots and staged work for good")


def _trust(parser: argparse.ArgumentParser) -> None:
    _flag(parser, "--revoke", "stop trusting them")


def _completion(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"))


def _nothing(parser: argparse.ArgumentParser) -> None:
    pass


COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "run": ("run your own command as an undoable step", _command),
    "log": ("list the steps", _history),
    "diff": ("show what a step changed", _diff),
    "undo": ("reverse a step", _undo),
    "redo": ("reverse the last undo or rewind", _restore),
    "rewind": ("go back to before a prompt", _rewind),
    "review": ("show, apply or drop staged changes", _review),
    "bisect": ("find the first step after which a command fails", _command),
    "blame": ("show the step behind each line of a file", _blame),
    "risk": ("score a command without running it", _risk),
    "sessions": ("list this project's sessions", _nothing),
    "export": ("print a session as Markdown", _history),
    "store": ("print the snapshot store's git directory", _nothing),
    "gc": ("prune old history now", _gc),
    "trust": ("let this project's own settings take full effect", _trust),
    "doctor": ("check the model, the store, coverage and the sandbox", _model_flags),
    "acp": ("serve an editor over the Agent Client Protocol", _turn_flags),
    "completion": ("print a completion script for your shell", _completion),
}
_ADVICE = {
    "undo": "Run `agent undo [STEP [PATH…]]`; `agent log` lists the steps.",
    "risk": "Put the command in quotes: `agent risk 'CMD'`.",
}
_WITHOUT_JSON = ("run", "export", "store", "trust", "acp", "completion")
_TAKE_A_VALUE = ("-C", "--model", "--base-url", "--effort", "--mode", "--max-steps", "--max-cost", "--session")


def _folder_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-C", dest="folder", metavar="DIR", default=".", help="work in this folder")


def describe_command(parser: argparse.ArgumentParser, name: str) -> None:
    _folder_flag(parser)
    if name not in _WITHOUT_JSON:
        _flag(parser, "--json", "print JSON")
    COMMANDS[name][1](parser)


def main_parser(*, with_prompt: bool = True) -> Parser:
    commands = "\n".join(f"  {name:<12}{summary}" for name, (summary, _) in COMMANDS.items())
    parser = Parser(
        prog="agent",
        usage="agent [options] [PROMPT]\n       agent COMMAND …",
        description="A coding agent whose every step can be undone.",
        epilog=f"commands:\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    if with_prompt:
        parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the first prompt")
    parser.add_argument("-p", "--print", action="store_true", help="do one turn with no terminal; piped input is added")
    _flag(parser, "--json", "with -p: print one event a line")
    _folder_flag(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument(
        "-c", "--continue", dest="session", action="store_const", const=NEWEST, help="the newest session"
    )
    which.add_argument("-r", "--resume", dest="session", nargs="?", const=PICK, metavar="ID", help="an earlier session")
    _flag(parser, "--fork", "work on a copy of that session")
    _turn_flags(parser)
    parser.add_argument("--version", action="version", version=f"unstep {__version__}")
    return parser


def _command_position(words: Sequence[str]) -> int | None:
    """A command is the first word that is no option. After -p, every word is the prompt."""
    at = 0
    while at < len(words) and (words[at] in (*_TAKE_A_VALUE, "--json") or words[at].startswith(("-C", "--model="))):
        at += 2 if words[at] in _TAKE_A_VALUE else 1
    return at if at < len(words) and words[at] in COMMANDS else None


def _refuse_misspelt_command(word: str) -> None:
    if word.isalpha():
        from difflib import get_close_matches

        for name in get_close_matches(word, COMMANDS, n=1, cutoff=0.75):
            raise UsageError(f"Did you mean `agent {name}`?", hint="To send that word as a prompt, add -p.")


def parse(words: Sequence[str]) -> tuple[str | None, argparse.Namespace]:
    """The command, or None for a turn, and its arguments."""
    at = _command_position(words)
    if at is None:
        arguments = main_parser().parse_intermixed_args(words)
        if len(arguments.prompt) == 1 and not arguments.print:
            _refuse_misspelt_command(arguments.prompt[0])
        return None, arguments
    name, rest = words[at], [*words[:at], *words[at + 1 :]]
    parser = Parser(prog=f"agent {name}", description=f"{COMMANDS[name][0].capitalize()}.", allow_abbrev=False)
    parser.advice = _ADVICE.get(name, "")
    describe_command(parser, name)
    takes_a_command = COMMANDS[name][1] is _command
    return name, parser.parse_args(rest) if takes_a_command or "--" in rest else parser.parse_intermixed_args(rest)
