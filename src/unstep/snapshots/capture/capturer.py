"""One folder's captures, and what is carried from each to the next. The caller holds the locks."""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from unstep.snapshots.capture import cache, kernel, room
from unstep.snapshots.capture.budget import Budget
from unstep.snapshots.capture.folder import TICK, Folder, Tree
from unstep.snapshots.capture.journal import DirtyPaths, Journal
from unstep.snapshots.capture.prescan import Prescan
from unstep.snapshots.capture.scan import Scan
from unstep.snapshots.capture.scope import CaptureScope, Progress
from unstep.snapshots.capture.tree_writer import TreeWriter
from unstep.snapshots.capture.workers import WorkerPool
from unstep.snapshots.errors import NO_SPACE, CaptureCancelled
from unstep.snapshots.git.paths import OUTSIDE, outside_git_folder
from unstep.snapshots.storage.objects import Objects
from unstep.snapshots.storage.pack_copies import PackCopies
from unstep.snapshots.storage.snapshot import Snapshot, write_snapshot
from unstep.snapshots.walker import NO_SURPRISES, SafeWalker
from unstep.system.gitignore import IgnoreRules

_WORTH_SAVING = 2_000  # new files at the start, after which the cache is saved without waiting for the end


class Capturer:
    """Runs the passes of a capture: scan, budget, write."""

    def __init__(
        self, objects: Objects, copies: PackCopies, scope: CaptureScope, state: Path, journal: Journal
    ) -> None:
        self._objects, self._copies, self._scope, self._state = objects, copies, scope, state
        self.journal = journal
        self._conditions = repr((scope.root, sorted(scope.excluded), scope.limits))
        self._tree: Tree | None = None
        self._snapshot = ""  # that of the tree in memory, once it is stored
        self._unsaved = False
        self._losses = ""  # as the inventory had them when the tree was last checked
        self._surroundings: object = None
        self._mounts = kernel.Mounts(b"")
        self._mapped: set[str] = set()
        self._pool = WorkerPool(objects.scratch)
        self._prescan = Prescan(self._pool)

    @property
    def latest(self) -> str:
        return self._snapshot

    def walker(self, outside: str) -> SafeWalker:
        return SafeWalker(self._scope.root, outside, self._state / "loans")

    def notice_removals(self, *, pruned: bool) -> None:
        """The stat cache must not stand for content that the store no longer has."""
        lost, self._losses = self._losses != self._objects.inventory.losses, self._objects.inventory.losses
        if self._tree and (lost or (pruned and not self._objects.has(bytes.fromhex(self._snapshot or "00" * 20)))):
            cache.salvage(self._tree, self._objects)
            self._snapshot = ""

    def admit(self, paths: Iterable[str]) -> None:
        """Have the next capture store these files, though they are over the budget."""
        time.sleep(TICK / 1e9)  # a file read while it is this new is weighed again, and so left out again
        if self._tree:
            for path in paths:
                self._tree.admit(path)

    def capture(self, verify: bool, progress: Progress, paths: set[str] | None = None, *, sparing: bool = False) -> str:
        """With `paths` and no journal, only those are looked at, and the rest is taken to be as it was.

        If `sparing`, what the store's disk has no room for is uncovered, and no error.
        """
        dirty = self.journal.take() if paths is None or self.journal.watches else DirtyPaths(paths=paths, mappings=True)
        first = self._tree is None
        dirty.everything |= verify or first
        # Until the scan has been weighed against the budget, the tree is not one to come back to.
        tree, self._tree = self._tree or self._load(), None
        if (verify or first) and tree.root.entry and tree.root.entry.gaps:
            for path in list(room.fitting_again(tree, self._state)):
                tree.admit(path)
        self._notice_surroundings(tree, dirty)
        with self.walker(tree.outside) as walker:
            newcomers = self._scan(tree, dirty, walker, progress)
            if tree.root.entry is None or not self._snapshot:
                self._snapshot, self._unsaved = "", True
                (self._write_what_fits if sparing else self._write_tree)(tree, walker, progress)
        self._tree = tree
        if self.journal.watches:  # else every capture has work for it
            self._pool.close()
        if first and newcomers >= _WORTH_SAVING:
            self.save()
        progress.report()
        return self._snapshot

    def save(self) -> None:
        if self._tree and self._snapshot and self._unsaved and not self._scope.only:
            if self._losses != self._objects.inventory.losses:
                return
            with suppress(OSError):  # it is only a cache
                cache.save(self._objects, self._state / "cache", self._conditions, self._tree, self._snapshot)
                self._unsaved = False

    def close(self) -> None:
        self._pool.close()
        self.journal.close()
        self.journal = Journal()

    def _load(self) -> Tree:
        tree, self._snapshot = cache.load(self._objects, self._state / "cache", self._conditions) or (
            Tree(Folder()),
            "",
        )
        return tree

    def _notice_surroundings(self, tree: Tree, dirty: DirtyPaths) -> None:
        """A mount, or another folder in the root's place, changes everything and raises no event."""
        root = self._scope.root
        if not self._scope.only and (dirty.everything or ".git" in dirty.paths):
            outside = outside_git_folder(root)
            # With the `.git` file gone, the directory that it led to is still the project's.
            if outside != (tree.outside, tree.linked) and (outside[0] or os.path.isdir(f"{root}/.git")):
                tree.remove(tree.root, OUTSIDE)
                tree.outside, tree.linked = outside
                tree.root.touch()
                dirty.everything = True
        if (table := kernel.mount_table()) != self._mounts.table:
            self._mounts = kernel.Mounts(table)
        surroundings = table, _identity(root), tree.outside and _identity(tree.outside)
        dirty.everything |= surroundings != self._surroundings
        self._surroundings = surroundings

    def _scan(self, tree: Tree, dirty: DirtyPaths, walker: SafeWalker, progress: Progress) -> int:
        rules = IgnoreRules(self._read_rules)
        scan = Scan(tree, self._scope, walker, self.journal, self._mounts, rules, progress)
        was_mapped = self._mapped
        if dirty.everything or dirty.mappings or was_mapped:
            self._mapped = set(kernel.mapped_files(self._scope.root))
        if dirty.everything:
            scan.everything(self._unchanged_folders(tree, progress))
        else:
            scan.revisit(dirty.paths | self._mapped | was_mapped)
        scan.settle_deferred()
        scan.reread([*self._mapped, *tree.take_regrouped()])
        if tree.root.entry is None:
            Budget(tree.root, self._scope.limits, rules).apply(scan.newcomers)
        return len(scan.newcomers)

    def _unchanged_folders(self, tree: Tree, progress: Progress) -> set[Folder]:
        """A journal has to be shown each folder before it is looked at, so it gets no such shortcut."""
        if self.journal.watches or self._scope.only:
            return set()
        locate = partial(self._scope.locate, outside=tree.outside)
        return self._prescan.unchanged_folders(tree.root, locate, progress)

    def _write_what_fits(self, tree: Tree, walker: SafeWalker, progress: Progress) -> None:
        try:
            self._write_tree(tree, walker, progress)
        except OSError as error:
            if error.errno not in NO_SPACE:
                raise
            cache.salvage(tree, self._objects)
            if not room.leave_out_largest(tree, self._state):
                raise
            self._write_tree(tree, walker, progress)

    def _write_tree(self, tree: Tree, walker: SafeWalker, progress: Progress) -> None:
        with self._objects.batch() as batch:
            writer = TreeWriter(tree, self._scope, walker, self._objects, self._copies, batch, progress)
            try:
                writer.read_files(self._mapped, self._pool)
                root = writer.write_folders()
            except CaptureCancelled:
                batch.flush()  # the next capture goes on from here
                self._tree = tree
                raise
        self._snapshot = write_snapshot(self._objects, Snapshot(root, self._scope.root, tree.outside, tree.linked))

    def _read_rules(self, path: str) -> bytes | None:
        try:
            descriptor = os.open(os.path.join(self._scope.root, path), os.O_RDONLY | NO_SURPRISES)
            try:
                return os.read(descriptor, 1 << 20)
            finally:
                os.close(descriptor)
        except OSError:
            return None


def _identity(folder: str) -> tuple[int, int] | None:
    try:
        info = os.stat(folder)
    except OSError:
        return None
    return info.st_dev, info.st_ino
