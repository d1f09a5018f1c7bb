"""/resume, /fork, /clear, /rename, /compact, /export, /copy, /cd and /init."""

from __future__ import annotations

import asyncio
import os
import time
from argparse import Namespace
from contextlib import suppress
from typing import TYPE_CHECKING

from unstep.commands.grammar import split_words
from unstep.core.errors import NothingToDo, UnstepError, UsageError
from unstep.core.text import ago, counted, first_line, one_line
from unstep.history.export import export_markdown
from unstep.history.project import Project
from unstep.sessions.entries import TitleEntry
from unstep.tui.commands.restoring import show_report
from unstep.tui.lines import DIM
from unstep.tui.picker import Option, Picker
from unstep.tui.recap import last_reply
from unstep.tui.status import shortened
from unstep.tui.terminal import Terminal

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

LONGEST_TITLE = 200
INIT = """\
Write an AGENTS.md at the top of this project, for coding agents that will work here. If there is one, improve it, and \
keep what its authors wrote. First read the README, the build and CI files, a few typical source files and tests, and \
any CLAUDE.md, Cursor rules or Copilot instructions.

Put in only what a capable newcomer would get wrong or waste time finding: the exact commands to build, lint and \
test (and to run one test), how the code is laid out, the conventions that no tool enforces, and the traps. Leave out \
general advice and lists of files. Check that the commands work, and stay under 60 lines."""


async def pick_session(terminal: Terminal, project: Project, present: str = "") -> str | None:
    options = []
    for session in await asyncio.to_thread(project.sessions):
        when = "running" if session.running else ago(time.time() - session.time)
        if session.id != present:
            detail = f"{'fork · ' if session.fork else ''}{counted(session.turns, 'turn')} · {when}"
            options.append(Option(session.id, first_line(session.title, 200), detail, keywords=session.id))
    if not options:
        terminal.say("This project has no session to resume.")
        return None
    return await terminal.ask(Picker("Resume a session", options, search=True))


async def resume(repl: Repl, given: Namespace) -> None:
    session = repl.session
    chosen = given.id or await pick_session(repl.terminal, session.project, session.id)
    if chosen == session.id:
        raise NothingToDo("That is this session.")
    if chosen:
        await repl.open(session.options_now()._replace(session=chosen))


async def fork(repl: Repl, given: Namespace) -> None:
    earlier = repl.session.id
    if not repl.session.log.turns():
        raise NothingToDo("Nothing to fork: there are no prompts yet.")
    await repl.open(repl.session.options_now()._replace(session=earlier, fork=True), recap=False)
    repl.terminal.say(f"Forked. Both sessions work on the same files; /resume {earlier} goes back.")


async def clear(repl: Repl, given: Namespace) -> None:
    had_turns = bool(repl.session.log.timeline.last_turn)
    await repl.open(repl.session.options_now())
    repl.terminal.say(
        "New session." + (" /resume goes back to the last one and its undo history." if had_turns else "")
    )


async def compact(repl: Repl, given: Namespace) -> None:
    repl.feed.activity = "Summarizing"
    show_report(repl, await repl.session.compact(given.focus))


def _path_in(text: str) -> str:
    """The rest of the line is one path, so its spaces need no quotes."""
    with suppress(ValueError):
        if text.startswith(("'", '"')) or "\\ " in text:
            text = " ".join(split_words(text))
    return os.path.expanduser(text)


async def export(repl: Repl, given: Namespace) -> None:
    session = repl.session
    if not session.log.turns():
        raise NothingToDo("Nothing to export: there are no prompts yet.")
    path = session.workspace.cwd / _path_in(given.file)
    if os.path.isdir(path):
        path /= f"unstep-{session.id}.md"
    text = export_markdown(session.log)
    try:
        with path.open("x", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
    except FileExistsError:
        raise UnstepError(f"{shortened(path)} exists already.", hint="Name another file.") from None
    except OSError as error:
        raise UnstepError(f"Cannot write {shortened(path)}: {error.strerror}.", hint="Name another file.") from None
    repl.terminal.say(f"Saved the conversation in {shortened(path)}.")


async def change_folder(repl: Repl, given: Namespace) -> None:
    session = repl.session
    folder = session.workspace.cwd / _path_in(given.folder)
    if given.folder and not session.change_folder(folder):
        await repl.open(session.options_now()._replace(folder=folder))
        repl.terminal.say("That is another project, so this is a new session.", DIM)
    repl.terminal.say(f"Working in {shortened(repl.session.workspace.cwd)}.")


async def rename(repl: Repl, given: Namespace) -> None:
    if not (title := one_line(" ".join(given.title.split()), LONGEST_TITLE)):
        raise UsageError("Give the session a name.", hint="Usage: /rename TITLE")
    repl.session.log.append(TitleEntry(text=title))
    repl.terminal.say(f"This session is now “{title}”.")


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


async def init(repl: Repl, given: Namespace) -> None:
    await repl.prompt(f"/init {given.focus}".strip(), f"{INIT}\n\n{given.focus}".strip())
