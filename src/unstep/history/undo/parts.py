"""Requests that take back more than one step, or less: a whole turn, or one hunk."""

from collections.abc import Sequence

from unstep.core.errors import NothingToDo
from unstep.core.paths import is_within
from unstep.core.text import one_line
from unstep.history.history import History
from unstep.history.review import with_hunks
from unstep.history.snapshotter import full_name
from unstep.history.undo.moves import moves_to
from unstep.history.undo.requests import RestoreRequest
from unstep.sessions.entries import Span, UndoneHunk, UndoState
from unstep.sessions.log import TurnRecord
from unstep.sessions.timeline import StepRecord


def undo_turn(history: History, turn: TurnRecord) -> RestoreRequest:
    reversals = {step.number: UndoState(whole=True) for step in turn.steps if step.undoable}
    if not reversals:
        raise NothingToDo(f"Turn {turn.number} has no changes left to undo.")
    moves = moves_to(history.log.timeline, reversals)
    return RestoreRequest("undo", "undo", f"turn {turn.number}", moves, reversals, turn.steps)


def hunks_in(history: History, step: StepRecord, path: str) -> tuple[Span, Sequence[str]] | None:
    """The step's change to that file and its hunks, if there are several to choose from."""
    for span in (span for span in step.whole_spans if full_name(span.place, path) == path):
        span = span.model_copy(update={"only": (path,), "skip": ()})
        for diff in history.snapshotter.diffs(span):
            if diff.path == path and diff.hunks[1:]:
                return span, diff.hunks
    return None


def undone_hunks(step: StepRecord, path: str) -> set[int]:
    return {hunk.index for hunk in step.reversal.hunks if hunk.path == path}


def undo_hunk(history: History, step: StepRecord, path: str, index: int) -> RestoreRequest:
    """It moves to a snapshot made for the purpose: the step's result, without the hunks that are undone."""
    found, gone = hunks_in(history, step, path), undone_hunks(step, path)
    if not found or step.undone or index in gone or is_within(path, step.reversal.paths):
        raise NothingToDo("That hunk is already undone.")
    (span, hunks), store = found, history.project.store
    kept = [hunk for other, hunk in enumerate(hunks) if other not in (*gone, index)]
    content = with_hunks(store.read(span.before, path) or b"", store.read(span.after, path) or b"", kept)
    after = store.with_files(span.after, {path: content})
    store.pin(history.log.id, f"hunk-{after}", after)
    earlier = [hunk.move.after for hunk in step.reversal.hunks if hunk.path == path]
    move = span.model_copy(update={"before": earlier[-1] if earlier else span.after, "after": after})
    state = step.reversal.model_copy(update={"hunks": (*step.reversal.hunks, UndoneHunk(index=index, move=move))})
    subject = f"hunk {index + 1} of {one_line(path)} in {step.name}"
    return RestoreRequest("undo", "undo", subject, [move], {step.number: state})
