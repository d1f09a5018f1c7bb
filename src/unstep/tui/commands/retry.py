"""/retry and /compare."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.core.changes import Diff, RestoreReport
from unstep.tui.commands.restoring import restore, show_report
from unstep.tui.diffs import preview_lines
from unstep.tui.lines import DIM
from unstep.tui.picker import Option, Picker

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

MOST_DIFF_LINES = 400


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
    lines = preview_lines(Diff(files=(await history.compare_attempts()).files), MOST_DIFF_LINES)
    terminal.say("From the first attempt to the retry:" if lines else "Both attempts left the same files.", DIM)
    terminal.print(lines)
    options = [Option(False, "Keep the retry"), Option(True, "Keep the first attempt")]
    if await terminal.ask(Picker("Which one stays?", options, optional=True)):
        await restore(repl, history.keep_first_attempt)
    else:
        terminal.say("The retry stays.", DIM)
