"""The command line's grammar. Imports nothing heavy: it runs before the first paint."""

import argparse
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from unstep import __version__
from unstep.commands import grammar
from unstep.commands.grammar import Argument, Arguments, Grammar, Parser, add_arguments, flag, number, parse_words
from unstep.core.errors import UsageError
from unstep.core.options import EFFORTS, MODES, NEWEST, PICK


def _amount(text: str) -> float:
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"'{text}' is not an amount above 0")
    return amount


_FOLDER = Argument("-C", dest="folder", metavar="DIR", default=".", help="work in this folder")
_JSON = flag("--json", "print JSON")
_SESSION = Argument("--session", metavar="ID", default=NEWEST, help="default: the project's newest")
_MODEL = (
    Argument("--model", metavar="PROVIDER/NAME", help="such as anthropic/NAME, ollama/NAME, local/PATH.gguf"),
    Argument("--base-url", metavar="URL", help="the model server's address"),
)
_TURN = (
    *_MODEL,
    Argument("--effort", choices=EFFORTS, help="how hard the model reasons"),
    Argument("--mode", choices=MODES, help="what asks: auto, only what undo cannot reverse"),
    flag("--approve-all", "say yes to every approval; snapshots stay on"),
    Argument("--max-steps", type=number, metavar="N", help="stop a turn after N steps"),
    Argument("--max-cost", type=_amount, metavar="USD", help="stop a turn once it has cost this much"),
)
_TAKE_A_VALUE = ("-C", "--model", "--base-url", "--effort", "--mode", "--max-steps", "--max-cost", "--session")


class Subcommand(NamedTuple):
    """A word that may follow `agent`."""

    module: str  # of `unstep.cli`, where the function of the command's name is
    grammar: Grammar
    flags: Arguments = ()  # those that only the command line has
    hint: str = ""
    verbs: Sequence[Grammar] = ()  # one of these comes next, or else all the words are a prompt
    takes: str = ""  # a pattern for its operands, if a sentence could start with its name. Other words are a prompt

    def describe(self, parser: argparse.ArgumentParser) -> None:
        add_arguments(parser, [_FOLDER, *self.flags, *self.grammar.arguments])
        if self.verbs:
            parsers = parser.add_subparsers(dest="verb", required=True)
            folder = Argument(*_FOLDER.names, **_FOLDER.options | {"default": argparse.SUPPRESS})
            for verb in self.verbs:
                add_arguments(parsers.add_parser(verb.name, help=verb.summary), [folder, *verb.arguments])

    def fits(self, words: Sequence[str]) -> bool:
        """Whether the words that follow its name are meant for it."""
        if self.takes:
            valued = (*_TAKE_A_VALUE, "-m", "--message")
            pairs = zip(words, ["", *words], strict=False)
            operands = [word for word, before in pairs if before not in valued and (word == "--" or word[:1] != "-")]
            return not operands or re.fullmatch(self.takes, "\0".join(operands), re.DOTALL) is not None
        if not self.verbs or len(words) < 2 or words[0].startswith("-"):
            return True
        return words[0] in (verb.name for verb in self.verbs)


_RUN = grammar.BISECT._replace(name="run", summary="Run your own command as an undoable step")
_RISK = Grammar("risk", "Score a command without running it", [Argument("words", nargs="+", metavar="CMD")])
_GC = Grammar("gc", "Prune old history now", [flag("--all", "erase this project's history and staged work for good")])
_SHELL = Argument("shell", choices=("bash", "zsh", "fish", "tcsh"))
_LOGIN = flag("--login", "sign in to a provider, and exit")
_SERVER = Argument("name", metavar="NAME")
_PROJECT = flag("--project", "in this project's settings, not yours")
_MCP_HINT = "Run `agent mcp list`, `agent mcp add NAME URL` or `agent mcp add NAME -- CMD…`; --help has more."
_MCP = (
    Grammar(
        "add",
        "Add a server: NAME URL, or NAME -- CMD…",
        [
            _SERVER,
            Argument("words", nargs="+", metavar="URL|CMD"),
            Argument("-e", "--env", action="append", default=[], metavar="NAME=VALUE", help="a variable for CMD"),
            Argument("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="a header for URL"),
            flag("--sse", "URL speaks the older SSE transport"),
            _PROJECT,
        ],
    ),
    Grammar("list", "Start each server, and say what it offers", [_JSON]),
    Grammar("remove", "Remove a server", [_SERVER, _PROJECT]),
    Grammar("login", "Sign in to a server in the browser", [_SERVER]),
    Grammar("logout", "Forget a server's sign-in", [_SERVER]),
)
_HISTORY = (grammar.LOG, grammar.DIFF, grammar.REDO, grammar.REWIND, grammar.REVIEW, grammar.BLAME)
SUBCOMMANDS = {
    command.grammar.name: command
    for command in (
        Subcommand("run", _RUN, [_SESSION]),
        Subcommand(
            "history", grammar.UNDO, [_JSON, _SESSION], "Run `agent undo [STEP [PATH…]]`; `agent log` lists the steps."
        ),
        *(Subcommand("history", shared, [_JSON, _SESSION]) for shared in _HISTORY),
        Subcommand("run", grammar.BISECT, [_JSON, _SESSION]),
        Subcommand("history", grammar.MARK, [_SESSION], takes=r"[^\0]*"),
        Subcommand("history", grammar.SHOW, [_SESSION], takes=r"[^\0\s:]+:[^\0]*"),
        Subcommand("run", grammar.AT, [_SESSION], "Run `agent at POINT -- CMD…`.", takes=r"[^\0]*(\0--(\0.*)?)?"),
        Subcommand("run", grammar.COMMIT, [_SESSION], takes=r"[\d\0]*"),
        Subcommand("setup", _RISK, [_JSON], "Put the command in quotes: `agent risk 'CMD'`."),
        Subcommand("history", Grammar("sessions", "List this project's sessions"), [_JSON]),
        Subcommand("history", Grammar("export", "Print a session as Markdown"), [_SESSION]),
        Subcommand("history", Grammar("store", "Print the snapshot store's git directory")),
        Subcommand("history", _GC, [_JSON]),
        Subcommand("setup", grammar.TRUST),
        Subcommand("setup", grammar.DOCTOR, [_JSON, *_MODEL]),
        Subcommand("mcp", Grammar("mcp", "Add, list, remove and sign in to MCP servers"), hint=_MCP_HINT, verbs=_MCP),
        Subcommand("setup", Grammar("acp", "Serve an editor over the Agent Client Protocol"), [*_TURN, _LOGIN]),
        Subcommand("setup", Grammar("completion", "Print a completion script for your shell", [_SHELL])),
    )
}


def main_parser(*, with_prompt: bool = True) -> Parser:
    commands = "\n".join(f"  {name:<12}{command.grammar.summary}" for name, command in SUBCOMMANDS.items())
    parser = Parser(
        prog="agent",
        usage="agent [options] [PROMPT]\n       agent COMMAND …",
        description="A coding agent whose every step can be undone.",
        epilog=f"commands:\n{commands}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    arguments: Arguments = [
        *([Argument("prompt", nargs="*", metavar="PROMPT", help="the first prompt")] if with_prompt else []),
        Argument("-p", "--print", action="store_true", help="do one turn with no terminal; piped input is added"),
        flag("--json", "with -p: print one event a line"),
        _FOLDER,
        (
            Argument("-c", "--continue", dest="session", action="store_const", const=NEWEST, help="the newest session"),
            Argument("-r", "--resume", dest="session", nargs="?", const=PICK, metavar="ID", help="an earlier session"),
        ),
        flag("--fork", "work on a copy of that session"),
        *_TURN,
        _LOGIN,
        Argument("--version", action="version", version=f"unstep {__version__}"),
    ]
    add_arguments(parser, arguments)
    return parser


def _command_position(words: Sequence[str]) -> int | None:
    """A command is the first word that is no option. After -p, every word is the prompt."""
    at = 0
    while at < len(words) and (words[at] in (*_TAKE_A_VALUE, "--json") or words[at].startswith(("-C", "--model="))):
        at += 2 if words[at] in _TAKE_A_VALUE else 1
    return at if at < len(words) and words[at] in SUBCOMMANDS and SUBCOMMANDS[words[at]].fits(words[at + 1 :]) else None


def _refuse_misspelt_command(word: str) -> None:
    if word.isalpha():
        from difflib import get_close_matches

        for name in get_close_matches(word, SUBCOMMANDS, n=1, cutoff=0.75):
            raise UsageError(f"Did you mean `agent {name}`?", hint="To send that word as a prompt, add -p.")


def parse(words: Sequence[str]) -> tuple[Subcommand | None, argparse.Namespace]:
    """The command, or None for a turn, and its arguments."""
    at = _command_position(words)
    if at is None:
        arguments = main_parser().parse_intermixed_args(words)
        if len(arguments.prompt) == 1 and not arguments.print:
            _refuse_misspelt_command(arguments.prompt[0])
        return None, arguments
    command, rest = SUBCOMMANDS[words[at]], [*words[:at], *words[at + 1 :]]
    parser = Parser(prog=f"agent {words[at]}", description=f"{command.grammar.summary}.", allow_abbrev=False)
    parser.hint = command.hint
    command.describe(parser)
    in_order = command.grammar.free_text or command.verbs
    return command, parser.parse_args(rest) if in_order else parse_words(parser, rest)
