"""/bisect, which finds the step that went wrong."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from unstep.commands import run as commands
from unstep.core.events import Check
from unstep.core.text import first_line
from unstep.sessions.timeline import StepRecord
from unstep.steps.bisect import BisectResult, find_culprit, find_what_broke
from unstep.steps.checks import failing
from unstep.tui.commands.restoring import restore
from unstep.tui.dialogs import YES_OR_NO, Choice, TextField
from unstep.tui.diffs import preview_lines
from unstep.tui.lines import BOLD, DIM, indented
from unstep.tui.steps import record_lines

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

CULPRIT_ROWS = 40


async def bisect(repl: Repl, given: Namespace) -> None:
    await _search(repl, commands.bisect(repl.session.executor, given))


async def bisect_check(repl: Repl, step: StepRecord, check: Check) -> None:
    await _search(repl, find_what_broke(repl.session.executor, step, check))


async def bisect_from(repl: Repl, step: StepRecord | None) -> None:
    """With that step's own tests if they failed. Otherwise the user says with what."""
    if step and step.check and not step.check.passed:
        await bisect_check(repl, step, step.check)
        return
    known = [(step, step.check)] if step and step.check else failing(repl.session.log)[:1]
    likely = known[0][1].command if known else ""
    command = await repl.terminal.ask(TextField("Find the first step after which this command fails", text=likely))
    if command and command == likely:
        await bisect_check(repl, *known[0])
    elif command:
        await _search(repl, find_culprit(repl.session.executor, command))


async def _search(repl: Repl, search: Awaitable[BisectResult]) -> None:
    terminal, history = repl.terminal, repl.session.history
    terminal.release_keys()
    repl.feed.activity = "Bisecting"
    result = await search
    terminal.gap()
    terminal.say(result.explanation, BOLD)
    if (step := result.step) is None:
        return
    terminal.say(f"Turn {step.turn}: {first_line(result.prompt, 200)}")
    terminal.print([*record_lines(step, terminal.width), *indented(preview_lines(result.diff, CULPRIT_ROWS), 4)])
    key = await terminal.ask(Choice([[(BOLD, f"Undo only step {step.number}?")]], YES_OR_NO, optional=True))
    if key == "y":
        await restore(repl, lambda way: history.undo(step.number, on_conflict=way))
    else:
        terminal.say(f"/undo {step.number} takes back only that step.", DIM)
