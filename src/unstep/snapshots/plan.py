"""What a restore would do, worked out in the store before anything is written."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from unstep.core.changes import Changes, FileDiff
from unstep.core.options import OnConflict
from unstep.core.outline import folded
from unstep.core.paths import PathSet
from unstep.snapshots.git.paths import shown
from unstep.snapshots.restore.leftovers import leftovers
from unstep.snapshots.restore.merge import Merge
from unstep.snapshots.restore.terms import Terms
from unstep.snapshots.store import SnapshotId, Store
from unstep.system.spelling import Fold


@dataclass(frozen=True)
class Move:
    """Make the difference between `source` and `target` to today's tree."""

    source: SnapshotId
    target: SnapshotId
    only: tuple[str, ...] = ()  # just these paths, and what is below them (git state only if its `.git` is named)
    skip: tuple[str, ...] = ()  # never these paths


@dataclass
class Plan:
    """The tree that some moves would lead to, and what stands in their way."""

    store: Store = field(repr=False)
    current: SnapshotId
    result: SnapshotId  # the tree as it would be
    merged: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # applying adds any path that changed under its hands, or could not be written
    uncovered: tuple[str, ...] = ()
    leftovers: tuple[str, ...] = ()  # of those, the ones that only the steps wrote
    forced: bool = False

    @cached_property
    def changes(self) -> Changes:
        return self.store.changes(self.current, self.result, restoring=True)

    def diffs(self) -> Iterator[FileDiff]:
        return folded(self.changes, lambda skip: self.store.diffs(self.current, self.result, skip=skip))


def make_plan(
    store: Store,
    current: SnapshotId,
    moves: Sequence[Move],
    on_conflict: OnConflict,
    busy: Collection[str] = (),
    fold: Fold | None = None,
) -> Plan:
    merged: list[str] = []
    conflicts: list[str] = []
    uncovered: list[str] = []
    with store.in_use("Cannot work out the restore", "No files were changed."):
        now = result = store.load(current)
        ends = [(store.load(move.source), store.load(move.target)) for move in moves]
        for move, (source, target) in zip(moves, ends, strict=True):
            snapshots = source, target, result
            paths = PathSet(move.only), PathSet(move.skip), PathSet(busy)
            merge = Merge(Terms(store.trees, snapshots, *paths, force=on_conflict == "force", fold=fold))
            result = result._replace(root=merge.run())
            merged += merge.merged
            conflicts += merge.conflicts
            uncovered += merge.uncovered
        roots = [(source.root, target.root) for source, target in ends]
        idle = (path for path in leftovers(store.trees, now.root, roots, uncovered) if path not in busy)
        return Plan(
            store,
            current,
            store.save(result),
            merged=_listed(merged),
            conflicts=_listed(conflicts) if on_conflict == "stop" else (),
            skipped=_listed(conflicts) if on_conflict == "skip" else (),
            uncovered=_listed(uncovered),
            leftovers=_listed(idle),
            forced=on_conflict == "force",
        )


def _listed(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(shown, paths))))
