"""What follows a turn: its receipt, and an offer if the tests broke or a plan is ready."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unstep.core.events import TurnFinished
from unstep.core.reports import describe_staged
from unstep.core.text import first_line
from unstep.steps.checks import failing
from unstep.tui.commands.bisect import bisect_check
from unstep.tui.dialogs import Choice
from unstep.tui.lines import BOLD, DIM, WARN, Line, flowed
from unstep.tui.receipt import receipt
from unstep.tui.terminal import Submission

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

START = "Carry out the plan."
_PLAN_KEYS = {"y": "accept and start", "n": "keep planning"}


async def show_receipt(repl: Repl, finished: TurnFinished, seconds: float) -> None:
    turn = next((turn for turn in repl.session.log.turns() if turn.number == finished.turn), None)
    if turn and (turn.steps or finished.outcome == "done"):
        lines = await receipt(repl.session.history, turn, seconds, repl.terminal.width)
        repl.terminal.gap()
        repl.terminal.print(lines)
    if staged := await repl.session.staged():
        repl.terminal.say(describe_staged(staged, "/review"), DIM)


async def offer_bisect(repl: Repl, *, ask: bool) -> None:
    """If the last turn left a command failing that had passed, with a change in between."""
    terminal, timeline = repl.terminal, repl.session.log.timeline
    for step, check in failing(repl.session.log)[:1]:
        between = (
            timeline.steps.get(number) for number in range((check.last_passed or step.number) + 1, step.number + 1)
        )
        if step.turn != timeline.last_turn or not any(each and each.undoable and each.outline.size for each in between):
            return
        command = first_line(check.command, max(terminal.width - 70, 24))
        line: Line = [(BOLD, command), (WARN, f" passed at step {check.last_passed} and now fails.")]
        terminal.gap()
        terminal.print(flowed([line, [(DIM, "/bisect finds the step.")]], terminal.width, (DIM, " ")))
        question = Choice([], {"y": "find the step that broke it", "n": "not now"}, optional=True, colour=WARN)
        if ask and await terminal.ask(question) == "y":
            await bisect_check(repl, step, check)


async def offer_start(repl: Repl, finished: TurnFinished) -> None:
    if repl.session.mode == "plan" and finished.outcome == "done" and finished.answer.strip():
        question = Choice(
            [[(BOLD, "Go ahead with this plan?"), (DIM, " Or type to refine it.")]], _PLAN_KEYS, optional=True
        )
        if await repl.terminal.ask(question) == "y":
            repl.session.mode = "auto"
            repl.terminal.queue.appendleft(Submission(START))
