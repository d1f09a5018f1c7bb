"""/review: staged work, applied or discarded whole, by file or by hunk."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from typing import TYPE_CHECKING, NamedTuple

from unstep.commands import history as commands
from unstep.core.changes import Diff, FileDiff
from unstep.core.errors import NothingToDo
from unstep.core.outline import outline
from unstep.history.review import Selection, Staged
from unstep.tui.commands.history import show_diff
from unstep.tui.commands.restoring import restore, restore_by, show_report
from unstep.tui.diffs import (
    by_product_lines,
    diff_lines,
    facts_of,
    file_label,
    hunk_name,
    hunks_of,
    name_of,
    preview_lines,
    tally,
)
from unstep.tui.lines import BOLD, DIM, PLAIN, WARN, Line, joined
from unstep.tui.picker import Look, Option, Picker

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

MOST_PREVIEW_LINES = 3000
APPLY, DISCARD = "a", "d"


class StagedPart(NamedTuple):
    """A row of the menu: everything, a file or a hunk."""

    name: str
    selection: Selection | None
    diffs: list[FileDiff]


async def review(repl: Repl, given: Namespace) -> None:
    if given.apply or given.discard:
        await restore_by(commands.apply_or_discard, repl, given)
    elif not given.paths:
        await _browse(repl)
    elif diff := await commands.staged(repl.session.history, repl.session.workspace.cwd, given):
        await show_diff(repl, diff, "Staged")
    else:
        raise NothingToDo(commands.NOTHING_STAGED)


async def _browse(repl: Repl) -> None:
    staged = await repl.session.history.review.pending(fold=True)
    if not staged.changes:
        hint = "" if repl.session.mode == "review" else "Work is staged in review mode: /mode review."
        raise NothingToDo(commands.NOTHING_STAGED, hint=hint)
    if repl.terminal.is_plain:
        repl.terminal.print(diff_lines(staged.diffs, MOST_PREVIEW_LINES))
    picker = None
    while staged.changes:
        earlier, picker = picker, _picker(staged)
        if earlier:
            picker.follow(earlier)
        part = await repl.terminal.ask(picker)
        if part is None:
            return
        action = picker.shortcut or await _choose_action(repl, part)
        repl.terminal.keep_keys()
        await _act(repl, part, action)
        staged = await repl.session.history.review.pending(fold=True)


def _picker(staged: Staged) -> Picker[StagedPart]:
    changes = outline(staged.changes)
    look = Look([(PLAIN, "All changes")], joined([[(DIM, changes.size)], tally(hunks_of(staged.diffs))], (PLAIN, " ")))
    whole = Option(StagedPart("all changes", None, staged.diffs), "All changes", paint=lambda: look)
    return Picker(
        "Review changes",
        [whole, *map(_file_option, staged.diffs)],
        intro=[[(WARN, f"git: {phrase}")] for phrase in changes.git] + by_product_lines(changes.by_products),
        preview=_preview,
        unfolds="hunks",
        shortcuts={APPLY: "apply", DISCARD: "discard"},
    )


def _file_option(diff: FileDiff) -> Option[StagedPart]:
    hunks = [_hunk_option(diff, index) for index in range(len(diff.hunks))] if diff.hunks[1:] else []
    look = Look(file_label(diff), joined([[(DIM, f"{len(hunks)} hunks")] if hunks else [], facts_of(diff)]))
    selection = dict.fromkeys([diff.path, diff.renamed_from or diff.path])
    return Option(StagedPart(diff.path, selection, [diff]), name_of(diff), children=lambda: hunks, paint=lambda: look)


def _hunk_option(diff: FileDiff, index: int) -> Option[StagedPart]:
    hunk = diff.hunks[index]
    name, alone = hunk_name(hunk), diff.model_copy(update={"hunks": (hunk,)})
    part = StagedPart(f"the {name} of {diff.path}", {diff.path: [index]}, [alone])
    return Option(part, name, paint=lambda: Look([(PLAIN, name)], tally([hunk])))


async def _preview(part: StagedPart) -> list[Line]:
    return await asyncio.to_thread(preview_lines, Diff(files=tuple(part.diffs)), MOST_PREVIEW_LINES)


async def _choose_action(repl: Repl, part: StagedPart) -> str | None:
    options = [Option(APPLY, "Apply"), Option(DISCARD, "Discard"), Option("", "Never mind")]
    return await repl.terminal.ask(Picker(f"What to do with {part.name}?", options))


async def _act(repl: Repl, part: StagedPart, action: str | None) -> None:
    if action == APPLY:
        await restore(repl, lambda way: repl.session.history.review.apply(part.selection, way))
    elif action == DISCARD:
        question = [[(BOLD, f"Discard {part.name}?")], [(DIM, "/undo takes this back.")]]
        if part.selection is not None or await repl.terminal.confirm(question):
            show_report(repl, await repl.session.history.review.discard(part.selection))
