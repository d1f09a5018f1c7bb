"""What one move is to be made on."""

from dataclasses import dataclass
from functools import cached_property

from unstep.core.paths import PathSet
from unstep.snapshots.kinds import Kind, Kinds
from unstep.snapshots.storage.entries import Entry
from unstep.snapshots.storage.snapshot import Snapshot
from unstep.snapshots.storage.trees import Trees
from unstep.system.spelling import Fold


@dataclass(frozen=True)
class Terms:
    """The source, the target and the current snapshot, and which paths are to move."""

    trees: Trees
    snapshots: tuple[Snapshot, Snapshot, Snapshot]
    only: PathSet
    skip: PathSet
    busy: PathSet  # open for writing in some process
    force: bool
    fold: Fold | None = None  # what the volume makes of names

    @cached_property
    def _kinds(self) -> list[Kinds]:
        return [Kinds(self.trees, snapshot) for snapshot in self.snapshots]

    def entries(self, path: str) -> list[Entry | None]:
        return [self.trees.find(snapshot.root, path) for snapshot in self.snapshots]

    def kind(self, path: str, *entries: Entry | None) -> Kind | None:
        """A path that is work in any of the three snapshots is work."""
        found = (kinds.of(path, entry) for kinds, entry in zip(self._kinds, entries, strict=True) if entry)
        first = next(found, None)
        return first if first and all(kind == first for kind in found) else None

    def is_chosen(self, path: str) -> bool:
        return not self.only or self.only.holds(path)

    def is_busy(self, path: str) -> bool:
        return self.busy.holds(path) or self.busy.is_below(path)
