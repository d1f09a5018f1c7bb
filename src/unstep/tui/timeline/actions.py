"""What can be done from a row of the timeline."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from unstep.commands import commit as committing
from unstep.commands import history as commands
from unstep.commands.grammar import COMMIT
from unstep.core.changes import RestoreReport
from unstep.core.errors import SnapshotError
from unstep.core.options import OnConflict
from unstep.core.outline import Item, outline, work_paths
from unstep.core.text import first_line, listed
from unstep.history.history import Build, Preview
from unstep.history.marks import Mark, rewind_to
from unstep.history.undo.parts import undo_hunk, undo_turn
from unstep.tui.commands.bisect import bisect_from
from unstep.tui.commands.commit import commit
from unstep.tui.commands.history import browse_diff
from unstep.tui.commands.restoring import restore, show_report
from unstep.tui.dialogs import YES_OR_NO, Choice, TextField
from unstep.tui.diffs import MOST_PREVIEWED, change_parts
from unstep.tui.lines import BOLD, DIM, PLAIN, WARN, Line, indented
from unstep.tui.pager import Pager
from unstep.tui.picker import Option, Picker
from unstep.tui.timeline import previews
from unstep.tui.timeline.rows import Row

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

# An action is its key, which stays the same whichever others are on offer.
BOTH, CONVERSATION, CODE, SUMMARIZE_FROM, SUMMARIZE_UP_TO, NEVER_MIND = "123456"
UNDO, DIFF, WHOLE, BISECT, COMMIT_TURN = "udobc"
PREVIEWING = "Working out what would change"
_NAMES = {
    BOTH: "Restore code and conversation",
    CONVERSATION: "Restore conversation",
    CODE: "Restore code",
    SUMMARIZE_FROM: "Summarize from here",
    SUMMARIZE_UP_TO: "Summarize up to here",
    NEVER_MIND: "Never mind",
    DIFF: "Browse the diff",
    BISECT: "Bisect: find the step that broke it",
    COMMIT_TURN: "Commit this turn's changes",
}
_MEANINGS = {
    CONVERSATION: "The model forgets what was said from here on. Your files stay as they are.",
    SUMMARIZE_FROM: "A summary stands in for the conversation from here on. Your files stay as they are.",
    SUMMARIZE_UP_TO: "A summary stands in for the conversation before this. Your files stay as they are.",
    NEVER_MIND: "Nothing changes.",
    BISECT: "Runs a command on copies of past trees, to find the first step after which it fails.",
    COMMIT_TURN: "A git commit of these changes alone. Your own edits and staging stay as they are.",
}


class Actions:
    """The menu of one row."""

    def __init__(self, repl: Repl, row: Row) -> None:
        self._repl, self._row = repl, row
        self._history, self._terminal = repl.session.history, repl.terminal
        self._rewinding: Preview | None = None

    async def run(self) -> bool:
        """Says whether the timeline's work is done."""
        picker = await self._picker()
        while (action := await self._terminal.ask(picker)) not in (None, NEVER_MIND):
            self._terminal.keep_keys()
            if action == DIFF:
                await browse_diff(self._repl, await previews.diff_of(self._history, self._row), self._row.title)
            elif action == WHOLE:
                lines = previews.whole_lines(self._history.log, self._row, self._terminal.width - 2)
                await self._terminal.ask(Pager(self._row.name.capitalize(), lines))
            else:
                await self._act(action)
                return not (action == UNDO and self._row.item)  # whoever undoes one file or hunk may want another
            picker.reopen()
        return action == NEVER_MIND

    def _rewind(self, *, code: bool = True, conversation: bool = True, exact: bool = False) -> Build:
        if mark := self._row.mark:
            return partial(rewind_to, self._history, Mark(self._history.log.id, mark), code, conversation, exact)
        return lambda requests: requests.rewind(self._row.entry_id, code=code, conversation=conversation, exact=exact)

    def _undo(self) -> Build:
        row, step, turn = self._row, self._row.step, self._row.turn
        if step and (hunk := row.hunk) is not None:
            return lambda requests: undo_hunk(self._history, step, row.paths[0], hunk)
        if step:
            return lambda requests: requests.undo(step.number, row.paths)
        assert turn
        return lambda requests: undo_turn(self._history, turn)

    async def _preview(self, build: Build) -> Preview:
        self._repl.feed.activity = PREVIEWING
        self._terminal.keep_keys()
        return await self._history.preview(build)

    async def _picker(self) -> Picker[str]:
        row = self._row
        intro: list[Line] = [[(DIM, first_line(row.title, self._terminal.width - 2))]] * bool(row.title)
        try:
            self._rewinding = await self._preview(self._rewind())
        except SnapshotError as error:  # the conversation can go back even when its snapshots have been pruned
            intro.append([(WARN, error.message)])
        names = _NAMES | {
            UNDO: f"Undo only this {row.noun}",
            WHOLE: "Show the command and its output" if row.step else "Show the prompt and its answer",
        }
        offered = list(self._offered())
        options = [Option(action, names[action], key=action) for action in offered]
        selected = offered.index(UNDO) if row.item and UNDO in offered else 0
        title = f"Go back to {row.where}"
        return Picker(title, options, selected=selected, intro=intro, preview=self._action_lines)

    def _offered(self) -> Iterator[str]:
        row, log = self._row, self._history.log
        # A mark stands for the whole tree, so it is worth offering even when only hand edits have followed.
        has_code = self._rewinding is not None and (previews.reverts(self._rewinding.report) or bool(row.mark))
        on_branch = row.branch is None and any(entry.id == row.entry_id for entry in log.branch)
        steps = log.timeline.with_subagent_steps(row.step) if row.step else row.turn.steps if row.turn else []
        committable = row.turn and not row.step and (self._history.project.root / ".git").exists()
        conditions = {
            BOTH: has_code,
            CONVERSATION: True,
            CODE: has_code,
            SUMMARIZE_FROM: on_branch,
            SUMMARIZE_UP_TO: on_branch,
            NEVER_MIND: True,
            UNDO: any(step.undoable for step in steps) and not row.is_undone,
            DIFF: any(step.outline.size and (row.step or not step.undone) for step in steps),
            WHOLE: row.turn,
            BISECT: row.turn and any(step.undoable for step in log.timeline.steps.values()),
            COMMIT_TURN: committable and any(turn.entry_id == row.entry_id for turn in committing.uncommitted(log)),
        }
        return (action for action, holds in conditions.items() if holds)

    async def _action_lines(self, action: str) -> list[Line]:
        if action in _MEANINGS:
            return [[(DIM, _MEANINGS[action])]]
        if action == WHOLE:
            return previews.whole_lines(self._history.log, self._row, previews.UNWRAPPED)[:MOST_PREVIEWED]
        if action == DIFF:
            return await previews.row_lines(self._history, self._row)
        preview = self._rewinding if action != UNDO else await self._history.preview(self._undo())
        return await asyncio.to_thread(previews.restore_lines, preview) if preview else []

    async def _act(self, action: str) -> None:
        repl, row = self._repl, self._row
        self._terminal.gap()
        if action in (SUMMARIZE_FROM, SUMMARIZE_UP_TO):
            self._terminal.release_keys()
            repl.feed.activity = "Summarizing"
            show_report(
                repl, await repl.session.summarize(row.entry_id, "from" if action == SUMMARIZE_FROM else "up_to")
            )
        elif action == UNDO:
            await restore(repl, partial(self._history.restore, self._undo()))
        elif action == BISECT:
            await bisect_from(repl, row.step)
        elif action == COMMIT_TURN and row.turn:
            await commit(repl, COMMIT.parse(str(row.turn.number)))
        else:
            await self._go_back(action)

    async def _go_back(self, action: str) -> None:
        code, conversation, note = action != CONVERSATION, action != CODE, ""
        question = await self._question(action, await self._preview(self._rewind(code=code)))
        while (key := await self._terminal.ask(question)) == "t":
            typed = await self._terminal.ask(
                TextField("What should the next attempt know?", detail="Such as: tried a cache; it broke 40 tests")
            )
            if typed is not None:
                key, note = "y", typed
                break
            question.reopen()
        if key in ("y", "e"):
            self._repl.feed.activity = "Restoring"
            build = self._rewind(code=code, conversation=conversation, exact=key == "e")

            async def attempt(way: OnConflict) -> RestoreReport:
                return commands.carrying(self._history, await self._history.restore(build, way), note)

            await restore(self._repl, attempt)

    async def _question(self, action: str, preview: Preview) -> Choice:
        report, changes = preview.report, outline(preview.report.changes)
        conflicts = tuple(Item("changed", path) for path in report.conflicts)
        files = changes._replace(work=changes.work + conflicts, git=()).size or "No file"
        talk = "The conversation stays." if action == CODE else report.conversation
        body: list[Line] = [
            [(BOLD, f"{_NAMES[action]} to {self._row.where}?")],
            *[[(DIM, first_line(self._row.title))]] * bool(self._row.title),
            [],
            [(PLAIN, f"{files} will change. {talk}")],
            *indented(change_parts(changes, restoring=True)),
            *previews.cautions(report),
        ]
        keys = {**YES_OR_NO, "t": "yes, and tell the model why"}
        if action != CONVERSATION:
            exact = (await self._preview(self._rewind(exact=True))).report
            own = sorted({*work_paths(exact.changes)} - {*report.changes.paths} | {*report.merged})
            body += [[(PLAIN, f"Your own changes stay: {listed(own)}")]] * bool(own and not conflicts)
            keys |= {"e": "yes, and revert my own changes too"} if own or conflicts or exact.changes.git else {}
        return Choice([*body, [(DIM, "/redo takes this back.")]], keys)
