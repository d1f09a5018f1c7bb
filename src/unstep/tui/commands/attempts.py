"""/bisect, /retry and /compare: finding the step that went wrong, and trying a turn again."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.commands import run as commands
from unstep.core.changes import RestoreReport
from unstep.core.text import first_line
from unstep.tui.commands.restoring import restore, show_report
from unstep.tui.dialogs import YES_OR_NO, Choice
from unstep.tui.diffs import diff_lines
from unstep.tui.lines import BOLD, DIM, Line
from unstep.tui.picker import Option, Picker
from unstep.tui.recap import record_lines

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

MOST_DIFF_LINES = 400


async def bisect(repl: Repl, given: Namespace) -> None:
    terminal, history = repl.terminal, repl.session.history
    repl.feed.activity = "Bisecting"
    result = await commands.bisect(repl.session.executor, given)
    terminal.gap()
    terminal.say(result.explanation, BOLD)
    if (step := result.step) is None:
        return
    terminal.say(f"Turn {step.turn}: {first_line(result.prompt, 200)}")
    terminal.print([*record_lines(step, terminal.width), *diff_lines(result.diff.files, MOST_DIFF_LINES)])
    key = await terminal.ask(Choice([[(BOLD, f"Undo only step {step.number}?")]], YES_OR_NO, optional=True))
    if key == "y":
        await restore(repl, lambda way: history.undo(step.number, on_conflict=way))
    else:
        terminal.say(f"/undo {step.number} takes back only that step.", DIM)


async def retry(repl: Repl, given: Namespace) -> None:
    result = await repl.turn(repl.session.retry(given.model))
    if isinstance(result, RestoreReport):
        show_report(repl, result)
        repl.terminal.say("/rewind offers ways past the conflict.", DIM)
    elif result.outcome == "done":
        repl.terminal.gap()
        repl.terminal.say("/compare shows how this differs from the first attempt, and keeps either.", DIM)
    else:
        repl.terminal.say("/compare can bring the first attempt back.", DIM)


async def compare(repl: Repl, given: Namespace) -> None:
    history, terminal = repl.session.history, repl.terminal
    lines: list[Line] = diff_lines((await history.compare_attempts()).files, MOST_DIFF_LINES)
    terminal.say("From the first attempt to the retry:" if lines else "Both attempts left the same files.", DIM)
    terminal.print(lines)
    options = [Option(False, "Keep the retry"), Option(True, "Keep the first attempt")]
    if await terminal.ask(Picker("Which one stays?", options, optional=True)):
        await restore(repl, history.keep_first_attempt)
    else:
        terminal.say("The retry stays.", DIM)
