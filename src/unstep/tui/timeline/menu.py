"""/rewind and /branches, which both open the timeline."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.commands import history as commands
from unstep.commands.grammar import REWIND
from unstep.core.errors import NothingToDo
from unstep.core.text import counted
from unstep.history.marks import Mark, rewind_to
from unstep.tui.commands.restoring import restore_by
from unstep.tui.lines import DIM, Line
from unstep.tui.picker import Picker
from unstep.tui.timeline import previews
from unstep.tui.timeline.actions import Actions
from unstep.tui.timeline.rows import Row, Rows

if TYPE_CHECKING:
    from unstep.tui.repl import Repl


async def rewind(repl: Repl, given: Namespace) -> None:
    if given != REWIND.parse(""):
        await restore_by(commands.rewind, repl, given)
    else:
        await _open(repl, "turn")


async def branches(repl: Repl, given: Namespace) -> None:
    if not repl.session.log.branches():
        raise NothingToDo("No branch of the conversation has been left.")
    await _open(repl, "branch")


async def _open(repl: Repl, noun: str) -> None:
    """With the newest row of that kind selected."""
    history, log = repl.session.history, repl.session.log
    log.refresh()
    if not (options := Rows(history, plain=repl.terminal.is_plain).top()):
        raise NothingToDo("Nothing to rewind: there are no prompts yet.")

    async def preview(row: Row) -> list[Line]:
        if not (entry := row.mark):
            return await previews.row_lines(history, row)
        found = await history.preview(
            lambda requests: rewind_to(history, Mark(log.id, entry), True, True, False, requests)
        )
        return [[(DIM, "Going back to this mark:")], *await asyncio.to_thread(previews.restore_lines, found)]

    turns = [option.value.turn for option in options if option.value.turn]
    title = f"Timeline · {counted(len(turns), 'turn')}, {counted(sum(len(turn.steps) for turn in turns), 'step')}"
    selected = max((index for index, option in enumerate(options) if option.value.noun == noun), default=-1)
    picker = Picker(
        title, options, selected=selected, search=True, preview=preview, unfolds="unfold", chooses="actions"
    )
    while (row := await repl.terminal.ask(picker)) and not await Actions(repl, row).run():
        picker.repaint()
        picker.reopen()
