"""The rows of the timeline. Only those that come into view are ever painted or unfolded."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from unstep.core.errors import SnapshotError
from unstep.core.outline import Item, Outline
from unstep.core.paths import is_within
from unstep.core.text import ago, first_line, one_line
from unstep.history.history import History
from unstep.history.marks import marks_in
from unstep.history.undo.parts import hunks_in, undone_hunks
from unstep.sessions.entries import TurnSnapshotEntry
from unstep.sessions.log import Branch, TurnRecord
from unstep.sessions.timeline import StepRecord, net_outline
from unstep.tui.diffs import hunk_name, name_fragment, tally, verb_fragment
from unstep.tui.lines import DIM, PLAIN, WARN, Line, joined
from unstep.tui.picker import Look, Option
from unstep.tui.steps import record_mark, record_states, step_label, verdict

MOST_FILES = 500  # under one step
UNDONE: Line = [(WARN, "undone")]


@dataclass(frozen=True, eq=False)
class Row:
    """A point in history. A hunk's row has its file and its step too."""

    entry_id: int  # to rewind to
    name: str  # such as "turn 3"
    title: str
    turn: TurnRecord | None = None
    step: StepRecord | None = None
    item: Item | None = None
    hunk: int | None = None
    mark: TurnSnapshotEntry | None = None
    branch: Branch | None = None

    @property
    def where(self) -> str:
        """The point that a rewind goes to."""
        return f"before {self.name}" if self.turn else self.name

    @property
    def noun(self) -> str:
        if self.item:
            return "hunk" if self.hunk is not None else "folder" if self.item.files else "file"
        return "step" if self.step else "mark" if self.mark else "branch" if self.branch else "turn"

    @property
    def paths(self) -> list[str]:
        return [*filter(None, (self.item.path, self.item.old_path))] if self.item else []

    @property
    def is_undone(self) -> bool:
        if self.step is None:
            return False
        gone = any(is_within(path, self.step.reversal.paths) for path in self.paths)
        return self.step.undone or gone or any(self.hunk in undone_hunks(self.step, path) for path in self.paths)


def _size(changes: Outline) -> Line:
    deletes = any(item.verb == "deleted" or item.notable for item in changes.work)
    return [(WARN if deletes else DIM, changes.size)] if changes.size else []


def _age(when: float) -> Line:
    return [(DIM, ago(time.time() - when).removesuffix(" ago").replace("just now", "now"))]


class Rows:
    """Makes them from a session's history."""

    def __init__(self, history: History, *, plain: bool) -> None:
        self._history, self._log = history, history.log
        self._word = "turn " if plain else ""  # a plain list has numbers of its own

    def top(self) -> list[Option[Row]]:
        """Turns, marks and the ends of abandoned branches, in the order in which they happened."""
        options = [
            *map(self._turn, self._log.turns()),
            *map(self._mark, marks_in(self._log).values()),
            *map(self._branch, self._log.branches()),
        ]
        return sorted(options, key=lambda option: option.value.entry_id)

    def _turn(self, turn: TurnRecord) -> Option[Row]:
        title = first_line(turn.prompt, 200)
        row = Row(turn.entry_id, f"turn {turn.number}", title, turn)

        def paint() -> Look:
            checks = [step.check for step in turn.steps if step.check]
            size = _size(net_outline(turn.steps)) or (UNDONE if any(step.undone for step in turn.steps) else [])
            detail = joined([verdict(checks[-1] if checks else None), size or [(DIM, "no changes")], _age(turn.time)])
            return Look([(DIM, f"{turn.number} "), (PLAIN, title)], detail)

        steps = partial(self._steps, row, turn.steps, None)
        return Option(row, f"{self._word}{turn.number}  {title}", "", steps, turn.prompt[:2000], paint=paint)

    def _mark(self, mark: TurnSnapshotEntry) -> Option[Row]:
        name = one_line(mark.name or "")
        look = Look([("ansimagenta", "◆ "), (PLAIN, name)], joined([[(DIM, "mark")], _age(mark.time)]))
        return Option(Row(mark.id, f"the mark {name}", "", mark=mark), f"mark {name}", paint=lambda: look)

    def _branch(self, branch: Branch) -> Option[Row]:
        title = first_line(branch.prompt, 200)
        row = Row(branch.entry_id, f"the branch that ends at turn {branch.turn}", title, branch=branch)
        look = Look([(DIM, f"↶ {branch.turn} "), (DIM, title)], joined([[(DIM, "abandoned")], _age(branch.time)]))
        return Option(row, f"abandoned {branch.turn}  {title}", paint=lambda: look)

    def _steps(self, parent: Row, steps: Sequence[StepRecord], helper: int | None) -> list[Option[Row]]:
        return [self._step(parent, step, steps) for step in steps if step.helper == helper]

    def _step(self, parent: Row, step: StepRecord, siblings: Sequence[StepRecord]) -> Option[Row]:
        name = step_label(step.category, step.tool, step.title)
        row = Row(step.entry_id, f"step {step.number}", name, parent.turn, step)
        delegates = step.category == "subagent"

        def paint() -> Look:
            changes = net_outline(self._log.timeline.with_subagent_steps(step)) if delegates else step.outline
            weight = PLAIN if changes.size or step.check else DIM
            label = [record_mark(step), (DIM, f" {step.number} "), (weight, name)]
            return Look(label, joined([*record_states(step), [] if step.undone else _size(changes)]))

        children = partial(self._steps, row, siblings, step.number) if delegates else partial(self._files, row)
        touched = (
            step.touched.created[:MOST_FILES] + step.touched.changed[:MOST_FILES] + step.touched.deleted[:MOST_FILES]
        )
        keywords = " ".join([*touched, "" if step.check is None else "passed" if step.check.passed else "failed"])
        return Option(row, f"step {step.number}  {name}", "", children, keywords, paint=paint)

    def _files(self, parent: Row) -> list[Option[Row]]:
        items = (*parent.step.outline.work, *parent.step.outline.generated) if parent.step else ()
        return [self._file(replace(parent, item=item)) for item in items[:MOST_FILES]]

    def _file(self, row: Row) -> Option[Row]:
        assert row.item
        item = row.item

        def paint() -> Look:
            name = name_fragment(item.name, item.notable)
            partly = row.step and undone_hunks(row.step, item.path)
            return Look(
                [name], UNDONE if row.is_undone else [(WARN, "partly undone") if partly else verb_fragment(item.verb)]
            )

        splits = item.verb == "changed" and not item.files
        return Option(row, item.name, "", partial(self._hunks, row, item.path) if splits else None, paint=paint)

    def _hunks(self, parent: Row, path: str) -> list[Option[Row]]:
        with suppress(SnapshotError):  # the preview says why
            if parent.step and (found := hunks_in(self._history, parent.step, path)):
                return [self._hunk(replace(parent, hunk=index), hunk) for index, hunk in enumerate(found[1])]
        return []

    def _hunk(self, row: Row, hunk: str) -> Option[Row]:
        label = hunk_name(hunk)
        return Option(row, label, paint=lambda: Look([(PLAIN, label)], UNDONE if row.is_undone else tally([hunk])))
