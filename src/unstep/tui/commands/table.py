"""Every built-in command, and which one a text names."""

from __future__ import annotations

import re
from argparse import Namespace
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from unstep.commands import grammar
from unstep.commands import history as commands
from unstep.commands.grammar import Grammar, flag, number, optional, split_command, unknown_command
from unstep.core.options import MODES
from unstep.tui.commands import (
    accounts,
    bisect,
    commit,
    history,
    models,
    permissions,
    retry,
    review,
    sessions,
    status,
    usage,
)
from unstep.tui.commands.restoring import redo, restore_by
from unstep.tui.lines import BOLD, table
from unstep.tui.timeline import menu

if TYPE_CHECKING:
    from unstep.config.commands import CustomCommand
    from unstep.tools.mcp.prompts import ServerPrompt
    from unstep.tui.repl import Repl

OWN_COMMAND = "!"
SEE_HELP = "/help lists them."
NAME_COLUMN = len("/permissions")
KEYS = {
    "!COMMAND": "Run your own command as an undoable step",
    "@FILE": "Attach a file or an image (Tab completes)",
    "@SERVER:URI": "Attach a resource of an MCP server",
    "Esc": "Stop the model or the command",
    "Esc Esc": "Open the timeline, or clear what you typed",
    "Shift+Tab": "Next mode",
    "Shift+Enter": "New line (also Alt+Enter, Ctrl-J, \\ Enter)",
    "Up": "Edit a queued or earlier message",
    "Ctrl-V": "Attach the clipboard's image",
    "Ctrl-O": "Open folded output",
    "Ctrl-R": "Search earlier prompts",
    "Ctrl-G": "Write the prompt in $EDITOR",
    "Ctrl-D": "Quit",
}


class Command(NamedTuple):
    """A slash command of the REPL."""

    grammar: Grammar
    run: Callable[[Repl, Namespace], Awaitable[None]]
    aliases: tuple[str, ...] = ()
    anytime: bool = False  # it need not wait for the turn to end
    menu: bool = False  # with no arguments it opens one, which gets the keys typed right after it

    @property
    def name(self) -> str:
        return f"/{self.grammar.name}"


async def _help(repl: Repl, given: Namespace) -> None:
    terminal = repl.terminal
    if word := given.command:
        name = f"/{word.removeprefix('/')}"
        command = find_command(name)
        if command is None:
            raise unknown_command(name, terminal.commands, SEE_HELP)
        terminal.say(command.grammar.usage, BOLD)
        terminal.say(command.grammar.summary)
        return
    await repl.load_commands()
    added: dict[str, ServerPrompt | CustomCommand] = {**repl.session.servers.prompts(), **repl.custom}
    own = [(f"{name} {each.argument_hint}".strip(), each.description) for name, each in added.items()]
    sections = {title: [(each.name, each.grammar.summary) for each in group] for title, group in GROUPS.items()}
    for title, rows in (sections | {"Your commands": own, "Keys": list(KEYS.items())}).items():
        if rows:
            terminal.gap()
            terminal.print([[(BOLD, title)], *table(rows, terminal.width, least=NAME_COLUMN)])


async def _quit(repl: Repl, given: Namespace) -> None:
    repl.terminal.closed.set()


_REWIND = grammar.REWIND._replace(summary="Open the timeline, or go back to before a prompt")
_MODE = Grammar("mode", "Choose what runs unasked", [optional("mode", choices=(*MODES, "next"))])
_EFFORT = Grammar("effort", "Set how hard the model reasons", [optional("level", choices=models.LEVELS)])
_JOBS = Grammar("jobs", "List background jobs, or stop one", [optional("job", type=number), flag("--stop")])
_PERMISSIONS = Grammar(
    "permissions",
    "List, grant or remove what runs unasked",
    [optional("action", choices=("grant", "remove")), optional("subject")],
)
_HISTORY = (
    Command(grammar.UNDO, partial(restore_by, commands.undo)),
    Command(grammar.REDO, redo),
    Command(_REWIND, menu.rewind, aliases=("/checkpoint", "/timeline"), menu=True),
    Command(grammar.LOG, history.log, anytime=True),
    Command(grammar.DIFF, history.diff, anytime=True),
    Command(Grammar("output", "Open folded output", [optional("step", type=number)]), history.output, anytime=True),
    Command(grammar.REVIEW, review.review, menu=True),
    Command(Grammar("retry", "Run the last turn again", [optional("model")]), retry.retry),
    Command(Grammar("compare", "Compare a retry with the first attempt"), retry.compare),
    Command(grammar.BISECT, bisect.bisect),
    Command(grammar.BLAME, history.blame),
    Command(Grammar("branches", "Return to a conversation that a rewind left"), menu.branches, menu=True),
    Command(grammar.MARK, history.mark),
    Command(grammar.SHOW, history.show),
    Command(grammar.AT, history.at),
    Command(grammar.COMMIT, commit.commit, menu=True),
)
_MODEL = (
    Command(_MODE, permissions.mode, anytime=True, menu=True),
    Command(grammar.MODEL._replace(arguments=[*grammar.MODEL.arguments, flag("--save")]), models.model, menu=True),
    Command(_EFFORT, models.effort, anytime=True, menu=True),
    Command(Grammar("cost", "Show tokens, cost and context"), usage.cost, anytime=True),
    Command(Grammar("context", "Show what fills the context window"), usage.context, anytime=True),
    Command(grammar.COMPACT, sessions.compact),
)
_SESSION = (
    Command(Grammar("status", "Show the session, the model and the sandbox"), status.status, anytime=True),
    Command(Grammar("copy", "Copy the last reply"), sessions.copy, anytime=True),
    Command(Grammar("clear", "Start a new session"), sessions.clear, aliases=("/new",)),
    Command(Grammar("resume", "Go to another session", [optional("id")]), sessions.resume, menu=True),
    Command(
        Grammar("rename", "Name this session", [optional("title", default="")], True), sessions.rename, anytime=True
    ),
    Command(Grammar("fork", "Carry on in a copy of this session"), sessions.fork),
    Command(
        Grammar("export", "Save the conversation as Markdown", [optional("file", default="")], True), sessions.export
    ),
    Command(Grammar("cd", "Work in another folder", [optional("folder", default="")], True), sessions.change_folder),
    Command(_JOBS, status.jobs, anytime=True),
    Command(Grammar("quit", "Leave"), _quit, aliases=("/exit",), anytime=True),
)
_SETUP = (
    Command(Grammar("init", "Have the model write AGENTS.md", [optional("focus", default="")], True), sessions.init),
    Command(
        Grammar("mcp", "List MCP servers, or restart one", [optional("name"), flag("--restart")]),
        status.mcp,
        anytime=True,
    ),
    Command(Grammar("login", "Sign in to a provider or an MCP server", [optional("name")]), accounts.login, menu=True),
    Command(Grammar("logout", "Forget a saved key or sign-in", [optional("name")]), accounts.logout, menu=True),
    Command(_PERMISSIONS, permissions.permissions, anytime=True),
    Command(grammar.TRUST, permissions.trust),
    Command(grammar.DOCTOR, status.doctor),
    Command(Grammar("help", "Show this, or one command's arguments", [optional("command")]), _help, anytime=True),
)
GROUPS = {"History": _HISTORY, "Model": _MODEL, "Session": _SESSION, "Setup": _SETUP}
COMMANDS = [command for group in GROUPS.values() for command in group]
_BY_NAME = {name: command for command in COMMANDS for name in (command.name, *command.aliases)}


def find_command(name: str) -> Command | None:
    return _BY_NAME.get(name.lower())


def split_line(text: str, known: Collection[str]) -> tuple[str, str]:
    """As `split_command`, with the REPL's own `!COMMAND` and bare slash. A Markdown image starts no command."""
    if re.match(r"!(?!\[\S)", text):
        return OWN_COMMAND, text[1:].strip()
    return ("/help", "") if text.strip() == "/" else split_command(text, known)
