"""The uncovered paths that a restore would remove or replace, if only the store could keep them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from unstep.snapshots.capture.scope import NO_ROOM, OVER_IGNORED, OVER_TOTAL, TOO_LARGE
from unstep.snapshots.git.paths import in_git
from unstep.snapshots.storage.entries import Entry, alike, is_uncovered
from unstep.snapshots.storage.trees import Trees

_SEEN_WHOLE = (NO_ROOM, TOO_LARGE, OVER_IGNORED, OVER_TOTAL)  # so any later change shows in the stamp


def leftovers(trees: Trees, current: Entry, moves: Sequence[tuple[Entry, Entry]], paths: Iterable[str]) -> list[str]:
    """Those of `paths` that hold only what the steps wrote. Each move is a source and a target."""
    found = []
    for path in paths:
        ends = [(trees.find(source, path), trees.find(target, path)) for source, target in moves]
        if not (ends := [pair for pair in ends if not alike(*pair)]):
            continue
        if is_uncovered(ends[-1][1]):
            return []  # something that has no copy was there before, and may have been moved into the others
        now = trees.find(current, path)
        unbroken = alike(now, ends[0][0]) and all(alike(newer[1], older[0]) for newer, older in pairwise(ends))
        if now and now.reason in _SEEN_WHOLE and unbroken and not in_git(path):
            found.append(path)
    return found
