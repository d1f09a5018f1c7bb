"""Giving up parts of old snapshots: what damage took, and generated trees when the store is full."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from unstep.snapshots.errors import DamagedStore
from unstep.snapshots.git.paths import in_git, shown
from unstep.snapshots.kinds import Kinds
from unstep.snapshots.storage import prune
from unstep.snapshots.storage.entries import EMPTY_TREE, PACK, Entry
from unstep.snapshots.storage.objects import object_id
from unstep.snapshots.storage.snapshot import Snapshot, is_snapshot_id, write_snapshot
from unstep.snapshots.storage.stand_ins import Search, given_up
from unstep.snapshots.store import SnapshotId, Store

LOST = "lost from the undo store"
PRUNED = "pruned for snapshots.max_store_gb"


class Losses(NamedTuple):
    """What could not be healed."""

    paths: tuple[str, ...] = ()  # of which some version is gone
    snapshots: int = 0  # that are gone altogether


class Upkeep:
    """Replaces pinned snapshots by stand-ins, in which some paths are uncovered."""

    def __init__(self, store: Store) -> None:
        self._store, self._trees, self._objects = store, store.trees, store.objects

    def read_everything(self) -> int:
        """Returns how many files were damaged. A capture then stores again what the project still has."""
        with self._store.in_use():
            return self._store.audit(again=True, everything=True)

    def misses_anything(self) -> bool:
        with self._store.in_use():
            refs = self._store.refs.below("refs")
            self._store.refs.remove([ref for ref, name in refs.items() if not is_snapshot_id(name)])  # a power cut's
            if missing := bool(prune.check(self._objects, self._store.pack_copies, self._pinned(), contents=False)):
                self._objects.inventory.note_loss()
            return missing

    def heal_from_repository(self, root: Path) -> None:
        """The project's own repository may have a version that is no longer among its files."""
        import pygit2

        with self._store.in_use("Cannot repair the undo store"), suppress(pygit2.GitError, KeyError, ValueError):
            missing = [oid for oid in self._needed(self._pinned()) if not self._objects.has(oid)]
            odb = pygit2.Repository(os.fspath(root), pygit2.enums.RepositoryOpenFlag.NO_SEARCH).odb if missing else None
            for oid in missing:
                if odb and odb.exists(oid.hex()) and object_id(b"blob", data := odb.read(oid.hex())[1]) == oid:
                    self._objects.add(b"blob", data)

    def give_up_lost(self, wanted: Iterable[SnapshotId] = ()) -> Losses:
        """Afterwards every pinned snapshot is whole. Returns what the `wanted` ones have lost."""
        store, paths, gone = self._store, set[str](), set[SnapshotId]()
        with store.in_use("Cannot repair the undo store", alone=True):
            self._trees.forget()
            wanted = store.with_stand_ins(wanted)
            search, packs, stand_ins = Search(self._trees), self._objects.packs(), {}

            def is_lost(_: str, entry: Entry) -> bool:
                packed = entry.kind != PACK and any(entry.oid in pack for pack in packs)
                return not (packed or entry.oid == EMPTY_TREE or store.has_content(entry))

            for name in self._pinned():
                snapshot = self._readable(name)
                lost = search.run(snapshot.root, is_lost) if snapshot else {}
                if snapshot is None or "" in lost:
                    gone.add(name)
                elif lost:
                    stand_ins[name] = self._stand_in(snapshot, lost, LOST)
                    paths.update(map(shown, lost) if name in wanted else ())
            if stand_ins or gone:
                self._substitute(stand_ins)
                store.refs.remove([ref for ref, name in store.refs.below("refs").items() if name in gone])
                store.new_epoch()
                prune.remove_loose(self._objects, map(bytes.fromhex, filter(is_snapshot_id, {*stand_ins, *gone})))
                self._objects.inventory.note_loss()
                self._objects.inventory.save()
                store.sync()
        return Losses(tuple(sorted(paths)), len(gone.intersection(wanted)))

    def give_up_generated(self, snapshots: Collection[SnapshotId], spared: Iterable[SnapshotId]) -> set[str]:
        """Generated trees and by-products, except those that the `spared` hold too. Returns their paths."""
        store, paths, stand_ins = self._store, set[str](), {}
        with store.in_use("Cannot prune the undo store", alone=True):
            search, held = Search(self._trees), self._needed(map(store.resolve, spared))
            for name in self._pinned().intersection(map(store.resolve, snapshots)):
                snapshot = self._readable(name)
                found = search.run(snapshot.root, self._is_generated(snapshot)) if snapshot else {}
                if snapshot and (found := {path: entry for path, entry in found.items() if entry.oid not in held}):
                    with suppress(DamagedStore):
                        stand_ins[name] = self._stand_in(snapshot, found, PRUNED)
                        paths.update(found)
            self._substitute(stand_ins)
        return paths

    def weight(self, snapshots: Iterable[SnapshotId]) -> int:
        """The bytes that would be left if only these were kept."""
        with self._store.in_use():
            needed = self._needed(map(self._store.resolve, snapshots))
            return prune.weight(self._objects, self._store.pack_copies, needed)

    def _is_generated(self, snapshot: Snapshot) -> Callable[[str, Entry], bool]:
        kinds = Kinds(self._trees, snapshot)
        return lambda path, entry: not in_git(path) and kinds.of(path, entry) in ("generated", "by_product")

    def _pinned(self) -> set[SnapshotId]:
        return set(self._store.refs.below("refs").values())

    def _needed(self, snapshots: Iterable[SnapshotId]) -> set[bytes]:
        return prune.reachable(self._objects, snapshots, problems=[])

    def _readable(self, name: SnapshotId) -> Snapshot | None:
        with suppress(DamagedStore):
            if is_snapshot_id(name) and self._objects.has(bytes.fromhex(name)):
                return self._store.load(name)
        return None

    def _stand_in(self, snapshot: Snapshot, paths: dict[str, Entry], reason: str) -> SnapshotId:
        root = given_up(self._trees, snapshot.root, paths, reason)
        return write_snapshot(self._objects, snapshot._replace(root=root))

    def _substitute(self, stand_ins: dict[SnapshotId, SnapshotId]) -> None:
        store = self._store
        store.sync()
        store.stand_ins.write({old: stand_ins.get(new, new) for old, new in store.stand_ins.read().items()} | stand_ins)
        for ref, name in store.refs.below("refs").items():
            if name in stand_ins:
                store.refs.rewrite(ref, stand_ins[name])
        store.sync()
