"""The rewind menu, and /branches."""

from __future__ import annotations

import asyncio
import time
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from unstep.commands import history as commands
from unstep.commands.grammar import REWIND
from unstep.core.changes import Changes
from unstep.core.errors import NothingToDo, SnapshotError
from unstep.core.outline import Item, Outline, outline, work_paths
from unstep.core.text import ago, counted, first_line, listed
from unstep.history.history import Preview
from unstep.sessions.log import TurnRecord
from unstep.tui.commands.restoring import restore, restore_by, show_report
from unstep.tui.dialogs import YES_OR_NO, Choice
from unstep.tui.diffs import change_parts, diff_lines
from unstep.tui.lines import BOLD, DIM, PLAIN, WARN, Line, indented
from unstep.tui.picker import Option, Picker
from unstep.tui.steps import step_label

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

BOTH = "Restore code and conversation"
CONVERSATION = "Restore conversation"
CODE = "Restore code"
SUMMARIZE_FROM = "Summarize from here"
SUMMARIZE_UP_TO = "Summarize up to here"
NEVER_MIND = "Never mind"
MOST_PREVIEW_LINES = 1000
PREVIEWING = "Working out what would change"


class Target(NamedTuple):
    """A point that the menu can go back to."""

    entry_id: int
    where: str  # such as "before turn 3"
    title: str
    is_branch: bool = False


async def rewind(repl: Repl, given: Namespace) -> None:
    if given != REWIND.parse(""):
        await restore_by(commands.rewind, repl, given)
    elif turns := repl.session.log.turns():
        word = "turn " if repl.terminal.is_plain else ""  # its rows have numbers of their own
        await _Menu(repl, "Rewind to before…", [_turn_option(turn, word) for turn in turns]).run()
    else:
        raise NothingToDo("Nothing to rewind: there are no prompts yet.")


async def branches(repl: Repl, given: Namespace) -> None:
    options = []
    for branch in reversed(repl.session.log.branches()):
        target = Target(branch.entry_id, f"the branch that ends at turn {branch.turn}", first_line(branch.prompt), True)
        options.append(Option(target, f"{branch.turn}  {target.title}", f"left {ago(time.time() - branch.time)}"))
    if not options:
        raise NothingToDo("No branch of the conversation has been left.")
    await _Menu(repl, "Go back to the branch that ends with…", options).run()


def _files(changes: Outline) -> str:
    return (
        f"{changes.size} changed" if changes.size else "only caches and logs" if changes.by_products else "no changes"
    )


def _turn_option(turn: TurnRecord, word: str) -> Option[Target]:
    steps = []
    for step in turn.steps:
        name = step_label(step.category, step.tool, step.title)
        detail = "undone" if step.undone else _files(step.outline) if step.spans else ""
        steps.append(
            Option(Target(step.entry_id, f"before step {step.number}", name), f"step {step.number}  {name}", detail)
        )
    title = first_line(turn.prompt, 200)
    detail = f"{_files(turn.outline)} · {ago(time.time() - turn.time)}"
    target = Target(turn.entry_id, f"before turn {turn.number}", title)
    return Option(target, f"{word}{turn.number}  {title}", detail, steps, keywords=turn.prompt[:2000])


def _reverts(preview: Preview) -> bool:
    return bool(preview.report.changes or preview.report.conflicts or preview.report.uncovered)


def _cautions(preview: Preview) -> list[Line]:
    report = preview.report
    cautions = {
        "Conflicts with later edits": report.conflicts,
        "Not covered by snapshots, so not brought back": report.uncovered,
        "/undo can't reverse this": report.irreversible,
        "Note": report.warnings,
    }
    return [[(WARN, f"{label}: {listed(items)}")] for label, items in cautions.items() if items]


class _Menu:
    def __init__(self, repl: Repl, title: str, options: Sequence[Option[Target]]) -> None:
        self._repl = repl
        self._history = repl.session.history
        self._picker = Picker(title, options, selected=-1, search=True, preview=self._preview_lines, unfolds="steps")
        self._previews: dict[int, asyncio.Task[Preview]] = {}

    async def run(self) -> None:
        try:
            while target := await self._repl.terminal.ask(self._picker):
                if action := await self._choose_action(target):
                    await self._act(target, action)
                    return
                self._picker.reopen()
        finally:
            for preview in self._previews.values():
                preview.cancel()

    def _preview(self, target: Target) -> asyncio.Task[Preview]:
        if target.entry_id not in self._previews:
            self._previews[target.entry_id] = asyncio.create_task(self._history.preview(target.entry_id))
        return self._previews[target.entry_id]

    async def _preview_lines(self, target: Target) -> list[Line]:
        preview = await self._preview(target)
        if not _reverts(preview):
            return [[(DIM, "No code to restore.")]]
        count = outline(preview.report.changes).size or "only caches and logs"
        git = [[(WARN, f"git: {phrase}")] for phrase in preview.report.changes.git]
        summary = [[(DIM, f"Restoring the code would change {count}:")]] if preview.report.changes else []
        return [*summary, *_cautions(preview), *git, *diff_lines(preview.diffs, MOST_PREVIEW_LINES, restoring=True)]

    def _announce_wait(self) -> None:
        self._repl.feed.activity = PREVIEWING
        self._repl.terminal.keep_keys()

    async def _choose_action(self, target: Target) -> str | None:
        self._announce_wait()
        intro: list[Line] = [[(DIM, first_line(target.title))]]
        try:
            has_code = _reverts(await self._preview(target))
        except SnapshotError as error:  # the conversation can go back even when its snapshots have been pruned
            has_code = False
            intro.append([(WARN, error.message)])
        actions = [BOTH, CONVERSATION, CODE] if has_code else [CONVERSATION]
        actions += [NEVER_MIND] if target.is_branch else [SUMMARIZE_FROM, SUMMARIZE_UP_TO, NEVER_MIND]
        options = [Option(action, action) for action in actions]
        return await self._repl.terminal.ask(Picker(f"Go back to {target.where}", options, intro=intro))

    async def _act(self, target: Target, action: str) -> None:
        repl = self._repl
        if action in (SUMMARIZE_FROM, SUMMARIZE_UP_TO):
            repl.feed.activity = "Summarizing"
            show_report(
                repl, await repl.session.summarize(target.entry_id, "from" if action == SUMMARIZE_FROM else "up_to")
            )
        elif action != NEVER_MIND and (key := await self._confirm(target, action)) in ("y", "e"):
            code, conversation, exact = action != CONVERSATION, action != CODE, key == "e"
            repl.feed.activity = "Restoring"
            repl.terminal.gap()
            await restore(repl, lambda way: self._history.rewind(target.entry_id, code, conversation, exact, way))

    async def _confirm(self, target: Target, action: str) -> str | None:
        self._announce_wait()
        preview = None if action == CONVERSATION else await self._preview(target)
        changes = outline(preview.report.changes if preview else Changes())
        conflicts = tuple(Item("changed", path) for path in preview.report.conflicts) if preview else ()
        files = changes._replace(work=changes.work + conflicts, git=()).size or "No file"
        body: list[Line] = [
            [(BOLD, f"{action} to {target.where}?")],
            [(DIM, first_line(target.title))],
            [(PLAIN, f"{files} will change{self._later_turns(target, action)}.")],
        ]
        keys = dict(YES_OR_NO)
        if preview:
            body += [*indented(change_parts(changes, restoring=True)), *_cautions(preview)]
            body += await self._own_changes(target, preview)
            keys["e"] = "yes, and revert my own changes too"
        return await self._repl.terminal.ask(Choice([*body, [(DIM, "/redo takes this back.")]], keys))

    def _later_turns(self, target: Target, action: str) -> str:
        if target.is_branch:
            return ""
        count = sum(turn.entry_id > target.entry_id for turn in self._repl.session.log.turns())
        later = counted(count, "later turn") if count else "no later turn"
        if action == CODE:
            return f", and the work of {later} will go with it. The conversation stays"
        return f", and {later} will go with it"

    async def _own_changes(self, target: Target, preview: Preview) -> list[Line]:
        exact = await self._history.preview(target.entry_id, exact=True)
        own = sorted({*work_paths(exact.report.changes)} - {*preview.report.changes.paths} | {*preview.report.merged})
        return [[(PLAIN, f"Your own changes stay: {listed(own)}")]] if own and not preview.report.conflicts else []
