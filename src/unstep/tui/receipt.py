"""The line that ends a turn: what it really changed, whatever the model says."""

from contextlib import suppress

from unstep.core.errors import SnapshotError
from unstep.core.outline import Outline
from unstep.core.text import listed
from unstep.history.history import History
from unstep.sessions.log import Log, TurnRecord
from unstep.tui.diffs import NOTABLE, hunks_of, tally
from unstep.tui.lines import BAD, DIM, PLAIN, WARN, Line, flowed, joined, width_of
from unstep.tui.status import dollars
from unstep.tui.steps import duration

MOST_COUNTED = 300  # files; counting the lines of more would keep the prompt waiting


def _cost(log: Log, turn: TurnRecord) -> float | None:
    entries = [entry for entry in log.branch if entry.id > turn.entry_id]
    costs = [entry.message.usage.cost for entry in entries if entry.type == "replied"]
    costs += [entry.usage.cost for entry in entries if entry.type == "spent"]
    return None if None in costs else sum(filter(None, costs))


def _callouts(changes: Outline) -> list[Line]:
    notable = [item for item in changes.work if item.notable]
    deleted = [item.name for item in (*changes.work, *changes.generated) if item.verb == "deleted" and not item.notable]
    parts: list[Line] = [[(NOTABLE, f"{item.verb} {listed([item.name])}")] for item in notable[:3]]
    return parts + [[(BAD, f"deleted {listed(deleted, 2)}")]] * bool(deleted)


async def receipt(history: History, turn: TurnRecord, seconds: float, width: int) -> list[Line]:
    changes, counts = turn.outline, Line()
    if 0 < changes.files <= MOST_COUNTED:
        with suppress(SnapshotError):
            counts = tally(hunks_of((await history.diff_of(turn.steps)).files))
    files = changes._replace(git=()).size
    staged = all(step.staged for step in turn.steps if step.undoable)
    size: Line = [(PLAIN, f"{files} {'staged' if staged else 'changed'}")] if files else [(DIM, "no files changed")]
    cost = _cost(history.log, turn)
    parts: list[Line] = [
        joined([size, counts], (PLAIN, " ")),
        *_callouts(changes),
        [(WARN, f"git: {listed(changes.git, 1)}")] * bool(changes.git),
        [(DIM, duration(max(seconds, 1)))],
        [(DIM, dollars(cost))] if cost else [],
    ]
    if changes.size:
        way_back: Line = [(DIM, f"/rewind {turn.number} takes it back")]
        parts.append(
            way_back if width_of(joined([*parts, way_back])) <= width - 2 else [(DIM, f"/rewind {turn.number}")]
        )
    return [[(DIM, "  " if index else "└ "), *row] for index, row in enumerate(flowed(parts, width - 2))]
