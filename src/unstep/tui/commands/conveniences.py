"""/init, /context, /status, /copy and /rename."""

from __future__ import annotations

import asyncio
import os
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from unstep import __version__
from unstep.agent.summaries import CHARACTERS_PER_TOKEN, estimate_tokens
from unstep.core.errors import NothingToDo, UnstepError, UsageError
from unstep.core.messages import AssistantMessage, ToolResult
from unstep.core.text import counted, first_line, listed, one_line
from unstep.sessions.entries import TitleEntry
from unstep.tui.commands.setup import MEANINGS
from unstep.tui.lines import ACCENT, BOLD, DIM, PLAIN, Line, clip, table
from unstep.tui.recap import last_reply
from unstep.tui.status import shortened

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

BAR_CELLS = 20
LONGEST_TITLE = 200
INIT = """\
Write an AGENTS.md at the top of this project, for coding agents that will work here. If there is one, improve it, and \
keep what its authors wrote. First read the README, the build and CI files, a few typical source files and tests, and \
any CLAUDE.md, Cursor rules or Copilot instructions.

Put in only what a capable newcomer would get wrong or waste time finding: the exact commands to build, lint and \
test (and to run one test), how the code is laid out, the conventions that no tool enforces, and the traps. Leave out \
general advice and lists of files. Check that the commands work, and stay under 60 lines."""


async def init(repl: Repl, given: Namespace) -> None:
    await repl.prompt(f"/init {given.focus}".strip(), f"{INIT}\n\n{given.focus}".strip())


async def context(repl: Repl, given: Namespace) -> None:
    conversation, terminal, window = repl.session.conversation, repl.terminal, repl.session.usage().window
    instructions = sum(len(file.text) for file in conversation.system.instructions)
    tools = sum(len(tool.description) + len(str(tool.parameters)) for tool in conversation.toolbox.specs())
    characters = {
        "System prompt": len(conversation.system.conduct() + conversation.system.situation()) - instructions,
        "Instructions": instructions,
        "Tools": tools + len(conversation.toolbox.instructions()),
    }
    parts = Counter({name: int(count / CHARACTERS_PER_TOKEN) for name, count in characters.items()})
    for message in conversation.messages():
        kind = (
            "Results" if isinstance(message, ToolResult) else "Replies" if isinstance(message, AssistantMessage) else ""
        )
        parts[kind or "Your prompts"] += estimate_tokens(message)
    total = parts.total()
    for name, count in (+parts).items():
        cells = max(round(BAR_CELLS * count / total), 1)
        bar: Line = [(ACCENT, "━" * cells), (DIM, "─" * (BAR_CELLS - cells))]
        terminal.print([clip([(PLAIN, f"{name:14}{count:>9,}  "), *bar], terminal.width)])
    share = f", {total / window:.0%} of the window of {window:,}" if window else ""
    terminal.say(f"About {total:,} tokens{share}.", BOLD)
    counted_too = f"The provider's last count was {conversation.tokens():,}. " * bool(repl.session.usage().by_model)
    terminal.say(f"{counted_too}/compact frees some.", DIM)


async def status(repl: Repl, given: Namespace) -> None:
    session, shown, timeline = repl.session, repl.terminal.status, repl.session.log.timeline
    titles = [entry.text for entry in session.log.entries.values() if entry.type == "titled"]
    sandbox = await asyncio.to_thread(lambda: session.executor.gate.sandbox)
    rows = {
        "Unstep": __version__,
        "Session": f"{session.id} {first_line(titles[-1]) if titles else ''}",
        "Folder": shortened(session.workspace.cwd) + f", on {shown.branch}" * bool(shown.branch),
        "Model": shown.model + f", effort {shown.effort}" * bool(shown.effort),
        "Mode": f"{session.mode}: {MEANINGS[session.mode]}" + " (approves all)" * shown.approve_all,
        "Sandbox": sandbox.name if sandbox.enforces else "none",
        "History": f"{counted(len(session.log.turns()), 'turn')}, {counted(len(timeline.steps), 'step')}",
        "Context": f"{shown.context:,} tokens" + (f" of {shown.window:,}" if shown.window else ""),
        "Cost": shown.cost or "nothing yet",
        "Instructions": listed([shortened(Path(file.path)) for file in session.conversation.system.instructions]),
        "MCP": listed([f"{server.name} ({server.state})" for server in session.servers]),
        "Jobs": f"{shown.jobs} running" * bool(shown.jobs),
    }
    repl.terminal.print(table([(name, text) for name, text in rows.items() if text], repl.terminal.width, DIM))


def _to_clipboard(text: str) -> bool:
    import pyperclip

    try:
        pyperclip.copy(text)
    except (pyperclip.PyperclipException, OSError, UnicodeError):
        return False
    return True


async def copy(repl: Repl, given: Namespace) -> None:
    if not (text := last_reply(repl.session.log)):
        raise NothingToDo("There is no reply to copy yet.")
    size = counted(text.count("\n") + 1, "line")
    # Over ssh, this machine's clipboard is not the user's.
    if "SSH_CONNECTION" not in os.environ and await asyncio.to_thread(_to_clipboard, text):
        repl.terminal.say(f"Copied the last reply ({size}).")
    elif repl.terminal.copy(text):
        repl.terminal.say(f"Sent the last reply ({size}) to your terminal's clipboard, if it allows that.")
    else:
        raise UnstepError("There is no clipboard here.", hint="/export saves the conversation in a file.")


async def rename(repl: Repl, given: Namespace) -> None:
    if not (title := one_line(" ".join(given.title.split()), LONGEST_TITLE)):
        raise UsageError("Give the session a name.", hint="Usage: /rename TITLE")
    repl.session.log.append(TitleEntry(text=title))
    repl.terminal.say(f"This session is now “{title}”.")
