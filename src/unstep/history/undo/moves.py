"""Turns "these steps should be undone, and those not" into moves between snapshots."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from pathlib import Path

from unstep.core.paths import PathSet, is_within, tidy
from unstep.history.snapshotter import PROJECT, STAGE
from unstep.sessions.entries import Place, RestoreEntry, Span, UndoState
from unstep.sessions.timeline import StepRecord, Timeline
from unstep.snapshots.git.paths import OUTSIDE, PUSHED

_REPOSITORY = re.compile(r"(?:.*?/)??\.git(?=/|$)").match


def _local(place: Place, paths: Collection[str]) -> tuple[str, ...]:
    if place.kind != "outside":
        return (*(path for path in paths if not Path(path).is_absolute()), *[OUTSIDE] * (".git" in paths))
    inside = [Path(path) for path in paths if Path(path).is_relative_to(place.root)]
    return tuple(path.relative_to(place.root).as_posix() for path in inside)


def _narrowed(
    step: StepRecord, *, only: Collection[str] | None = None, skip: Collection[str] = ()
) -> Iterator[tuple[int, Span]]:
    """Each with its place in the log."""
    pushed = (PUSHED,) if step.irreversible else ()
    for part in step.parts:
        place = part.id if part.type == "job_wrote" else step.entry_id  # a lost end is logged again much later
        for span in part.spans:
            if only is None and not skip and not pushed:
                yield place, span
            elif (chosen := span.only if only is None else _local(span.place, only)) or only is None:
                skipped = (*span.skip, *_local(span.place, skip), *pushed)
                yield place, span.model_copy(update={"only": chosen, "skip": skipped})


def _to_take_back(step: StepRecord, old: UndoState, new: UndoState) -> Iterator[tuple[int, Span]]:
    """The parts of the step that are undone under `new` and were not under `old`."""
    if old.whole:
        return _narrowed(step, only=set(old.skipped) - set(new.skipped) if new.whole else ())
    only = None if new.whole else set(new.paths) - set(old.paths)
    # What goes whole goes as it is now: the step's change, less the hunks that were undone before.
    trimming = [hunk.move for hunk in old.hunks if only is None or is_within(hunk.path, only)]
    hunks = [hunk.move.reversed() for hunk in reversed(new.hunks) if hunk not in old.hunks]
    moves = [move for move in trimming if not is_within(move.only[0], old.paths)]
    moves += [move for move in hunks if not is_within(move.only[0], (*new.paths, *old.paths))]
    return chain(_narrowed(step, only=only, skip=old.paths), ((step.entry_id, move) for move in moves))


def noting_skipped(timeline: Timeline, restore: RestoreEntry) -> dict[int, UndoState]:
    """The states that a restore leaves its steps in, so that the paths which it had to skip can be tried again."""
    noted = dict(restore.reversals)
    for number, state in restore.reversals.items():
        if restore.skipped and (step := timeline.steps.get(number)):
            own = PathSet(step.changed)
            left = {path for path in restore.skipped if own.holds(tidy(path)) or own.is_below(tidy(path))}
            # A repository's state is one whole.
            left |= {found[0] for path in restore.skipped if step.touched.git and (found := _REPOSITORY(path))}
            if state.whole:
                noted[number] = UndoState(whole=True, skipped=tuple(sorted({*state.skipped, *left})))
            elif restore.kind == "undo":
                done = (path for path in state.paths if not any(is_within(each, [path]) for each in left))
                hunks = (hunk for hunk in state.hunks if hunk in step.reversal.hunks or hunk.path not in left)
                noted[number] = UndoState(paths=tuple(done), hunks=tuple(hunks))
    return noted


def only_these(spans: Iterable[Span], paths: Collection[str]) -> list[Span]:
    return [span.model_copy(update={"only": only}) for span in spans if (only := _local(span.place, paths))]


def moves_to(timeline: Timeline, wanted: Mapping[int, UndoState]) -> list[Span]:
    """Reverse the newest changes first, then repeat the oldest first."""
    steps = [step for step in timeline.steps.values() if step.spans and step.number in wanted]
    back = sorted((each for s in steps for each in _to_take_back(s, s.reversal, wanted[s.number])), key=itemgetter(0))
    again = sorted((each for s in steps for each in _to_take_back(s, wanted[s.number], s.reversal)), key=itemgetter(0))
    return [span.reversed() for _, span in reversed(back)] + [span for _, span in again]


def applied_bases(steps: Iterable[StepRecord]) -> dict[str, str]:
    """For the paths of applies that have just been undone or redone: the snapshot that the project went back to."""
    kept: dict[str, str] = {}
    undone: dict[str, str] = {}
    for step in sorted((step for step in steps if step.is_apply), key=lambda step: step.entry_id):
        span = step.whole_spans[0]
        partly = frozenset(step.reversal.paths)
        for path in step.changed:
            if step.undone or is_within(path, partly):
                undone.setdefault(path, span.before)
            else:
                kept[path] = span.after
    return kept | undone


def net_spans(steps: Sequence[StepRecord]) -> list[Span]:
    """For each path, from before the first of these steps that changed it to after the last."""
    ends: dict[tuple[Place, str], tuple[str, str]] = {}
    for step in steps:
        undone = frozenset(step.reversal.paths)
        changed = [path for path in step.changed if not is_within(path, undone)]
        for span in step.spans:
            for path in _local(span.place, changed):
                first, _ = ends.get((span.place, path), (span.before, ""))
                ends[span.place, path] = (first, span.after)
        for hunk in (hunk for hunk in step.reversal.hunks if hunk.path in changed):
            ends[hunk.move.place, hunk.path] = (ends[hunk.move.place, hunk.path][0], hunk.move.after)
    groups: defaultdict[tuple[Place, str, str], list[str]] = defaultdict(list)
    for (place, path), (before, after) in ends.items():
        if place != STAGE or (PROJECT, path) not in ends:  # what was applied counts once
            groups[place, before, after].append(path)
    return [Span(place=at, before=old, after=new, only=tuple(paths)) for (at, old, new), paths in groups.items()]
