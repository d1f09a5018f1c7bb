"""/log, /diff, /blame and /output."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.commands import history as commands
from unstep.core.changes import Diff
from unstep.core.errors import NothingToDo
from unstep.core.text import counted, first_line
from unstep.tui.diffs import by_product_lines, diff_lines
from unstep.tui.lines import ACCENT, BOLD, DIM, PLAIN, WARN, Line, clip, indented
from unstep.tui.recap import record_lines
from unstep.tui.steps import step_label

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

MOST_LOGGED = 60
MOST_BLAMED_LINES = 5000
MOST_DIFF_LINES = 3000


async def log(repl: Repl, given: Namespace) -> None:
    timeline, width = repl.session.log.timeline, repl.terminal.width
    steps = await commands.log(repl.session.history, repl.session.workspace.cwd, given)
    if not steps:
        raise NothingToDo("No steps yet.")
    shown = steps if given.all else steps[-MOST_LOGGED:]
    lines: list[Line] = []
    if len(shown) < len(steps):
        lines.append([(DIM, f"… {counted(len(steps) - len(shown), 'earlier step')} (/log --all)")])
    turn = None
    for step in shown:
        if step.turn != turn and step.turn in timeline.prompts:
            turn = step.turn
            lines.append(clip([(DIM, f"Turn {turn}  "), (BOLD, first_line(timeline.prompts[turn].text, 0))], width))
        lines += indented(record_lines(step, width - 2))
    repl.terminal.print(lines)


def show_diff(repl: Repl, diff: Diff, command: str) -> None:
    lines = diff_lines(diff.files, MOST_DIFF_LINES)
    repl.terminal.print(
        [*lines, *([(WARN, f"git: {phrase}")] for phrase in diff.git), *by_product_lines(diff.by_products)]
    )
    if len(lines) == MOST_DIFF_LINES:
        repl.terminal.say(f"… cut here. `agent {command}` prints all of it.", DIM)


async def diff(repl: Repl, given: Namespace) -> None:
    if not (found := await commands.diff(repl.session.history, repl.session.workspace.cwd, given)):
        raise NothingToDo(commands.NO_CHANGES)
    show_diff(repl, found, "diff")


async def blame(repl: Repl, given: Namespace) -> None:
    blamed = await commands.blame(repl.session.history, repl.session.workspace.cwd, given)
    steps, terminal = repl.session.log.timeline.steps, repl.terminal
    prompts = {line.step: line.prompt for line in blamed if line.step is not None}
    marks = {step: f"step {step}" for step in prompts}
    column, digits = max(map(len, marks.values()), default=0), len(str(len(blamed)))
    for line in blamed[:MOST_BLAMED_LINES]:
        mark = "" if line.step is None else marks[line.step]
        terminal.print(
            [[(ACCENT, f"{mark:{column}} "), (DIM, f"{line.line:{digits}} "), (PLAIN if mark else DIM, line.text)]]
        )
    if len(blamed) > MOST_BLAMED_LINES:
        terminal.say("… cut here. `agent blame` prints all of it.", DIM)
    terminal.gap()
    for number, prompt in sorted(prompts.items()):
        step = steps[number]
        legend = [
            (PLAIN, f"turn {step.turn}: {first_line(prompt)}"),
            (DIM, f" · {step_label(step.category, step.tool, step.title)}"),
        ]
        terminal.print([clip([(ACCENT, f"{marks[number]:{column}} "), *legend], terminal.width)])
    if not prompts:
        terminal.say("No step of this session wrote any of these lines.")


async def output(repl: Repl, given: Namespace) -> None:
    """With no step, the newest thing that is still folded, so that each Ctrl-O goes one further back."""
    step = given.step
    folds = (fold for fold in reversed(repl.feed.folds) if (fold.hidden if step is None else fold.step == step))
    fold = next(folds, None)
    if fold is None:
        raise NothingToDo("Nothing is folded." if step is None else f"No output of step {step} is at hand.")
    fold.hidden = False
    repl.terminal.gap()
    repl.terminal.print([fold.heading, *fold.lines])
