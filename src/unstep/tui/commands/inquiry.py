"""Questions that per-step snapshots answer: /bisect, /blame, /retry and /compare."""

from __future__ import annotations

from typing import TYPE_CHECKING

from unstep.core.arguments import Arguments
from unstep.core.changes import RestoreReport
from unstep.core.text import first_line
from unstep.history.blame import blame as blame_lines
from unstep.tui.commands.restoring import project_path, restore, show_report
from unstep.tui.dialogs import YES_OR_NO, Choice
from unstep.tui.diffs import diff_lines
from unstep.tui.lines import ACCENT, BOLD, DIM, PLAIN, Line, clip
from unstep.tui.picker import Option, Picker
from unstep.tui.recap import record_lines
from unstep.tui.steps import step_name

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

MOST_DIFF_LINES = 400
MOST_BLAMED_LINES = 5000


async def bisect(repl: Repl, arguments: Arguments) -> None:
    command = arguments.text.removeprefix("-- ").strip()
    if not command:
        raise arguments.wrong("Name the command that fails now and once passed.")
    terminal, history = repl.terminal, repl.session.history
    repl.feed.activity = "Bisecting"
    verdict = await repl.session.bisect(command)
    terminal.gap()
    terminal.say(verdict.explanation, BOLD)
    if (step := verdict.step) is None:
        return
    terminal.say(f"Turn {step.turn}: {first_line(verdict.prompt, 200)}")
    terminal.print([*record_lines(step, terminal.width), *diff_lines(await history.diff(step.number), MOST_DIFF_LINES)])
    key = await terminal.ask(Choice([[(BOLD, f"Undo only step {step.number}?")]], YES_OR_NO, optional=True))
    if key == "y":
        await restore(repl, lambda way: history.undo(step.number, on_conflict=way))
    else:
        terminal.say(f"/undo {step.number} takes back only that step.", DIM)


async def blame(repl: Repl, arguments: Arguments) -> None:
    if not (path := arguments.word()):
        raise arguments.wrong("Name a file.")
    blamed = await blame_lines(repl.session.history, project_path(repl, path))
    steps, terminal = repl.session.log.timeline.steps, repl.terminal
    prompts = {line.step: line.prompt for line in blamed if line.step is not None}
    marks = {step: f"step {step}" for step in prompts}
    column, digits = max(map(len, marks.values()), default=0), len(str(len(blamed)))
    for line in blamed[:MOST_BLAMED_LINES]:
        mark = "" if line.step is None else marks[line.step]
        text = line.text.rstrip("\r\n")
        terminal.print(
            [[(ACCENT, f"{mark:{column}} "), (DIM, f"{line.line:{digits}} "), (PLAIN if mark else DIM, text)]]
        )
    if len(blamed) > MOST_BLAMED_LINES:
        terminal.say("… cut here. `agent blame` prints all of it.", DIM)
    terminal.gap()
    for number, prompt in sorted(prompts.items()):
        step = steps[number]
        legend = [(PLAIN, f"turn {step.turn}: {first_line(prompt)}"), (DIM, f" · {step_name(step.tool, step.title)}")]
        terminal.print([clip([(ACCENT, f"{marks[number]:{column}} "), *legend], terminal.width)])
    if not prompts:
        terminal.say("No step of this session wrote any of these lines.")


async def retry(repl: Repl, arguments: Arguments) -> None:
    result = await repl.turn(repl.session.retry(arguments.word() or None))
    if isinstance(result, RestoreReport):
        show_report(repl, result)
        repl.terminal.say("/rewind offers ways past the conflict.", DIM)
    elif result.outcome == "done":
        repl.terminal.gap()
        repl.terminal.say("/compare shows how this differs from the first attempt, and keeps either.", DIM)
    else:
        repl.terminal.say("/compare can bring the first attempt back.", DIM)


async def compare(repl: Repl, arguments: Arguments) -> None:
    history, terminal = repl.session.history, repl.terminal
    lines: list[Line] = diff_lines(await history.compare_attempts(), MOST_DIFF_LINES)
    terminal.say("From the first attempt to the retry:" if lines else "Both attempts left the same files.", DIM)
    terminal.print(lines)
    options = [Option(False, "Keep the retry"), Option(True, "Keep the first attempt")]
    if await terminal.ask(Picker("Which one stays?", options, optional=True)):
        await restore(repl, history.keep_first_attempt)
    else:
        terminal.say("The retry stays.", DIM)
