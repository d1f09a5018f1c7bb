"""/commit."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.commands import commit as commands
from unstep.core.text import first_line
from unstep.sessions.log import TurnRecord
from unstep.tui.dialogs import TextField
from unstep.tui.diffs import preview_lines
from unstep.tui.lines import DIM, GOOD, Line
from unstep.tui.picker import Option, Picker

if TYPE_CHECKING:
    from unstep.tui.repl import Repl


async def _choose_turns(repl: Repl, turns: list[TurnRecord]) -> list[int]:
    async def preview(turn: TurnRecord) -> list[Line]:
        return await asyncio.to_thread(preview_lines, await repl.session.history.diff_of(turn.steps))

    chosen, row = {turn.number for turn in turns}, -1
    while True:
        options = [
            Option(
                turn,
                f"[{'x' if turn.number in chosen else ' '}] {turn.number} {first_line(turn.prompt)}",
                turn.outline.size,
            )
            for turn in turns
        ]
        keys = {" ": "tick"}
        picker = Picker(
            "Commit these turns", options, selected=row, preview=preview, shortcuts=keys, chooses="continue"
        )
        if (turn := await repl.terminal.ask(picker)) is None:
            return []
        if not picker.shortcut:
            return sorted(chosen)
        chosen, row = chosen ^ {turn.number}, turns.index(turn)


async def commit(repl: Repl, given: Namespace) -> None:
    terminal, executor = repl.terminal, repl.session.executor
    asks = given.message is None and not given.dry_run and terminal.attended
    if asks and not (given.turns or terminal.is_plain) and (turns := commands.uncommitted(repl.session.log))[1:]:
        if not (chosen := await _choose_turns(repl, turns)):
            return
        given = Namespace(**vars(given) | {"turns": chosen})
        terminal.keep_keys()
    repl.feed.activity = "Working out the commit"
    proposed = await commands.propose(executor, given)
    if given.dry_run:
        terminal.say(f"Would commit {proposed.describe()}")
        return
    message = proposed.message if given.message is None else given.message
    if (
        asks
        and (message := await terminal.ask(TextField("Commit message", text=message, detail=proposed.describe())))
        is None
    ):
        return
    terminal.release_keys()
    repl.feed.activity = "Committing"
    if made := await commands.commit(executor, proposed, message):
        terminal.say(f"Committed {made.id[:7]}, {proposed.describe()}", GOOD)
        terminal.say("/undo takes the commit back, and keeps the files.", DIM)
