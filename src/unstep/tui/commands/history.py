"""The commands that look at history: /log, /diff, /blame, /output, /mark, /show and /at."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from unstep.commands import history as commands
from unstep.commands.run import command_line, command_words
from unstep.core.changes import Diff, FileDiff
from unstep.core.errors import NothingToDo
from unstep.core.text import counted, first_line, one_line, split_lines
from unstep.history.marks import snapshot_at
from unstep.steps.past import Past
from unstep.tui.diffs import (
    by_interest,
    diff_length,
    diff_lines,
    facts_of,
    file_label,
    hunks_of,
    name_of,
    preview_lines,
    stat_lines,
    tally,
    tightened,
)
from unstep.tui.folds import Fold
from unstep.tui.lines import ACCENT, BAD, BAR, BOLD, DIM, GOOD, GUTTER, PLAIN, Line, clip, indented, text_of
from unstep.tui.pager import Pager
from unstep.tui.picker import Look, Option, Picker
from unstep.tui.steps import output_lines, record_lines, step_label
from unstep.tui.syntax import highlighted
from unstep.tui.timeline.previews import output_of

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

MOST_LOGGED = 60
MOST_BLAMED_LINES = 5000
MOST_DIFF_LINES = 10_000
MOST_PRINTED_LINES = 30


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
    hint: list[Line] = [[(DIM, "Esc Esc opens these with their diffs.")]] * (not repl.terminal.is_plain)
    repl.terminal.print([*lines, *hint])


def _cut_note(command: str) -> list[Line]:
    return [[(DIM, f"… cut here. `agent {command}` prints all of it.")]]


async def browse_diff(repl: Repl, diff: Diff, title: str) -> None:
    """A list of files with each one's diff beside it. Enter gives a diff the whole window."""
    terminal = repl.terminal

    async def page(file: FileDiff) -> None:
        lines = await asyncio.to_thread(diff_lines, [tightened(file)], MOST_DIFF_LINES)
        cut = _cut_note("diff") * (len(lines) == MOST_DIFF_LINES)
        await terminal.ask(Pager(f"{name_of(file)}  {text_of(facts_of(file))}", [*lines[1:], *cut]))

    async def preview(file: FileDiff) -> list[Line]:
        return await asyncio.to_thread(preview_lines, Diff(files=(file,)))

    if len(diff.files) == 1 and not diff.git:
        await page(diff.files[0])
        return
    options = [Option(file, name_of(file), paint=partial(_file_look, file)) for file in by_interest(diff.files)]
    title = f"{first_line(title, 40)} · {counted(len(options), 'file')} {text_of(tally(hunks_of(diff.files)))}"
    intro = stat_lines(diff.model_copy(update={"files": ()}))
    picker = Picker(title, options, search=True, intro=intro, preview=preview, chooses="open")
    while file := await terminal.ask(picker):
        terminal.keep_keys()
        await page(file)
        picker.reopen()


def _file_look(file: FileDiff) -> Look:
    return Look(file_label(file), facts_of(file))


async def show_diff(repl: Repl, diff: Diff, title: str) -> None:
    """Printed if it is short."""
    if repl.terminal.is_plain or diff_length(diff.files) <= MOST_PRINTED_LINES:
        repl.terminal.print(preview_lines(diff, MOST_DIFF_LINES))
    else:
        await browse_diff(repl, diff, title)


async def diff(repl: Repl, given: Namespace) -> None:
    if not (found := await commands.diff(repl.session.history, repl.session.workspace.cwd, given)):
        raise NothingToDo(commands.NO_CHANGES)
    if given.stat:
        repl.terminal.print(stat_lines(found))
    else:
        await show_diff(repl, found, f"Turn {given.turn}" if given.turn else "Changes")


async def _show_text(repl: Repl, title: str, lines: list[Line]) -> None:
    if len(lines) <= MOST_PRINTED_LINES:
        repl.terminal.print(lines)
    else:
        await repl.terminal.ask(Pager(title, lines))


async def mark(repl: Repl, given: Namespace) -> None:
    repl.terminal.say(await commands.mark(repl.session.history, repl.session.workspace.cwd, given), GOOD)
    repl.terminal.say(f"/rewind {given.name} comes back to it.", DIM)


async def show(repl: Repl, given: Namespace) -> None:
    text = commands.as_text(await commands.show(repl.session.history, repl.session.workspace.cwd, given))
    point, path = given.file
    lines = await asyncio.to_thread(highlighted, path, split_lines(text)[:MOST_DIFF_LINES])
    cut = _cut_note("show") * (len(lines) == MOST_DIFF_LINES)
    await _show_text(repl, one_line(f"{point}:{path}"), [*lines, *cut] or [[(DIM, "It was empty.")]])


async def at(repl: Repl, given: Namespace) -> None:
    command = command_line(command_words(given, "/at POINT"))
    repl.feed.activity = "Running in a copy of that tree"
    finished = await Past.of(repl.session.executor).run(snapshot_at(repl.session.history, given.point), command)
    ending: Line = [
        (BAD if finished.exit_status else DIM, f"exit {finished.exit_status}"),
        (DIM, " · it ran in a copy of that tree"),
    ]
    repl.terminal.print([*output_lines(finished.output, PLAIN), ending])


async def blame(repl: Repl, given: Namespace) -> None:
    blamed = await commands.blame(repl.session.history, repl.session.workspace.cwd, given)
    prompts = {line.step: line.prompt for line in blamed if line.step is not None}
    if not prompts:
        raise NothingToDo("No step of this session wrote any of these lines.")
    column, digits = len(f"step {max(prompts)}"), len(str(len(blamed)))
    lines: list[Line] = []
    for number, prompt in sorted(prompts.items()):
        step = repl.session.log.timeline.steps[number]
        legend = [
            (PLAIN, f"turn {step.turn}: {first_line(prompt)}"),
            (DIM, f" · {step_label(step.category, step.tool, step.title)}"),
        ]
        lines.append(clip([(ACCENT, f"step {number}".ljust(column + 1)), *legend], repl.terminal.width - len(BAR)))
    lines.append([])
    for line in blamed[:MOST_BLAMED_LINES]:
        margin = [
            (ACCENT, (f"step {line.step}" if line.step else "").ljust(column + 1)),
            (f"{DIM} {GUTTER}", f"{line.line:{digits}} "),
        ]
        lines.append([*margin, (PLAIN if line.step else DIM, line.text)])
    lines += _cut_note("blame") * (len(blamed) > MOST_BLAMED_LINES)
    await _show_text(repl, one_line(given.file), lines)


async def output(repl: Repl, given: Namespace) -> None:
    """With no step, the newest thing that is still folded, so that each Ctrl-O goes one further back."""
    number, log = given.step, repl.session.log
    if number is None:
        folds = [fold for fold in repl.feed.folds if fold.hidden][-1:]
    else:
        folds = [fold for fold in repl.feed.folds if fold.step == number and fold.length]
    if number is not None and not folds:  # it is from before this process
        step = repl.session.history.step(number)
        folds = [Fold.of(number, record_lines(step, repl.terminal.width)[0], output_lines(output_of(log, step), PLAIN))]
    if not folds:
        raise NothingToDo("Nothing is folded.")
    for fold in folds:
        fold.hidden = False
    repl.terminal.gap()
    repl.terminal.print([folds[0].heading, *(line for fold in folds for line in fold.lines(None))])
