"""A project's snapshots: one private bare git repository, shared by its sessions and their processes."""

import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from unstep.config.settings import SnapshotSettings
from unstep.core.changes import Changes, FileDiff
from unstep.core.errors import SnapshotError
from unstep.core.paths import PathSet, join, tidy
from unstep.core.text import listed, one_line
from unstep.snapshots.compare import Comparison, file_diff
from unstep.snapshots.errors import DamagedStore, NewerFormat, explained
from unstep.snapshots.git.paths import shown
from unstep.snapshots.ownership import Owns, Split
from unstep.snapshots.restore.export import export
from unstep.snapshots.restore.intent import Intent, intended_snapshots
from unstep.snapshots.storage import damage, prune
from unstep.snapshots.storage.entries import FILE, PACK, SYMLINK, Entry, gaps_in, is_uncovered
from unstep.snapshots.storage.objects import Objects
from unstep.snapshots.storage.pack_copies import PackCopies
from unstep.snapshots.storage.refs import Lease, Refs, agent_ref, leased
from unstep.snapshots.storage.snapshot import FORMAT, Snapshot, is_snapshot_id, read_snapshot, write_snapshot
from unstep.snapshots.storage.stand_ins import StandIns
from unstep.snapshots.storage.trees import Trees
from unstep.system.folders import make_private
from unstep.system.locks import Lock

SnapshotId = str

_FOLDERS = ("objects/pack", "refs", "kept", "tmp", "leases", "work")
_CONFIG = f"[core]\n\trepositoryformatversion = 0\n\tbare = true\n[gc]\n\tauto = 0\n[unstep]\n\tformat = {FORMAT}\n"


class Uncovered(NamedTuple):
    """A path that a snapshot does not hold."""

    path: str
    size: int  # 0 when it is not known
    reason: str


class Store:
    """Keeps, compares and prunes snapshots."""

    def __init__(self, path: Path, settings: SnapshotSettings, moved: Mapping[str, str] | None = None) -> None:
        """`moved` says where the folders are now that snapshots were once taken of."""
        self.path, self.settings, self._moved = path, settings, moved or {}
        self.objects = Objects(path)
        self.pack_copies = PackCopies(path, self.objects)
        self.trees = Trees(self.objects, self.pack_copies)
        self.lease = Lease(path / "leases")
        self.epoch = b""  # changes whenever objects may have been removed
        self.refs = Refs(path, self.objects.scratch)
        self.stand_ins = StandIns(path, self.objects.scratch)
        self._read_snapshot = lru_cache(16)(partial(read_snapshot, self.objects))  # a step asks ten times
        self._audited: bytes | None = None  # the epoch at the last search for damage
        self._lock, self._epoch_file = path / "lock", path / "epoch"
        with explained("Cannot open the undo store"):
            self._create()

    def _create(self) -> None:
        make_private(self.path)
        config = self.path / "config"
        version = re.search(rb"\bformat = (\d+)", config.read_bytes()) if config.exists() else None
        if version and int(version[1]) > FORMAT:
            raise NewerFormat(f"The undo store at {one_line(str(self.path))}")
        for folder in _FOLDERS:
            (self.path / folder).mkdir(parents=True, exist_ok=True)
        for name, content in {
            "config": _CONFIG,
            "HEAD": "ref: refs/heads/none\n",
            "epoch": os.urandom(8).hex(),
        }.items():
            if not (self.path / name).exists() or not (self.path / name).stat().st_size:
                self.objects.scratch.publish(self.path / name, content.encode())
                self.objects.scratch.unsynced.add(self.path / name, self.path / "objects", *(self.path / name).parents)

    @contextmanager
    def in_use(
        self, failure: str = "Cannot read the undo store", state: str = "", *, alone: bool = False
    ) -> Iterator[None]:
        """Keeps pruning away, and gives any error of the system a sentence."""
        with explained(failure, state):
            if not os.path.exists(self._epoch_file):  # erased since we last looked
                self._create()
                self.lease = Lease(self.path / "leases")
            with Lock(self._lock, shared=not alone):
                with open(self._epoch_file, "rb", buffering=0) as file:
                    epoch = file.read(64)
                if epoch != self.epoch:
                    self.objects.forget_packs()
                    self.epoch = epoch
                yield

    def new_epoch(self) -> None:
        """Before objects are removed, so that other processes look again even if this one dies halfway."""
        with open(self._epoch_file, "r+b", buffering=0) as file:
            file.write(os.urandom(8).hex().encode())

    def audit(self, progress: Callable[[], None] = lambda: None, *, again: bool, everything: bool = False) -> int:
        """Take damaged files out of use, once in each epoch or `again`. Returns how many. The caller has it in use."""
        if self._audited == self.epoch and not again:
            return 0
        if damaged := damage.audit(self.objects, progress, everything=everything):
            self.new_epoch()
            self.objects.inventory.save()
        self._audited = self.epoch
        return damaged

    def sync_later(self, *paths: Path) -> None:
        self.objects.scratch.unsynced.add(*paths)

    def sync(self, *also: Path) -> None:
        """Have all that this process stored survive a power cut, together with those files and folders."""
        with explained("Cannot write to the undo store"):
            self.objects.scratch.unsynced.sync(*also)

    def declare(self, memo: Any, parts: Sequence[dict[str, str]]) -> Intent:
        with self.in_use("Cannot write to the undo store", "No files were changed."):
            return Intent.declare(self.path, self.objects.scratch, memo, parts)

    def resolve(self, snapshot: SnapshotId) -> SnapshotId:
        """The snapshot itself, or else its stand-in if it has one."""
        return snapshot if self._holds(snapshot) else self.stand_ins.read().get(snapshot, snapshot)

    def with_stand_ins(self, snapshots: Iterable[SnapshotId]) -> set[SnapshotId]:
        stand_ins = self.stand_ins.read()
        return {name for snapshot in snapshots for name in (snapshot, stand_ins.get(snapshot, snapshot))}

    def load(self, snapshot: SnapshotId) -> Snapshot:
        held = self._holds(snapshot)
        loaded = self._read_snapshot(snapshot) if held else read_snapshot(self.objects, self.resolve(snapshot))
        return loaded._replace(folder=self._moved.get(loaded.folder, loaded.folder))

    def save(self, snapshot: Snapshot) -> SnapshotId:
        return self.hold(write_snapshot(self.objects, snapshot))

    def hold(self, snapshot: SnapshotId) -> SnapshotId:
        """Keep a snapshot from being pruned until it is pinned, or this process ends."""
        self.lease.hold(snapshot, snapshot)
        return snapshot

    def pin(self, session: str, name: str, snapshot: SnapshotId) -> None:
        with self.in_use("Cannot write to the undo store"):
            self.load(snapshot)
            self.refs.write(agent_ref(session, name), self.resolve(snapshot))
            self.lease.release(snapshot)

    def unpin(self, session: str, names: Collection[str]) -> None:
        with self.in_use("Cannot write to the undo store"):
            self.refs.remove({agent_ref(session, name) for name in names})

    def pinned(self, session: str) -> dict[str, SnapshotId]:
        with self.in_use():
            prefix = agent_ref(session)
            return {name[len(prefix) + 1 :]: snapshot for name, snapshot in self.refs.below(prefix).items()}

    def has(self, snapshot: SnapshotId) -> bool:
        with self.in_use():
            return self._holds(self.resolve(snapshot))

    def is_whole(self, snapshot: SnapshotId, beside: SnapshotId) -> bool:
        """Whether all of a snapshot is there, given that all of the one `beside` it is."""
        with self.in_use(), suppress(DamagedStore):
            if self._holds(self.resolve(snapshot)):
                differences = self.trees.walk(self.load(beside).root, self.load(snapshot).root)
                return all(self.has_content(entry) for _, _, entry in differences if entry)
        return False

    def has_content(self, entry: Entry) -> bool:
        return self.objects.has(entry.oid) and (entry.kind != PACK or self.pack_copies.path(entry.oid).exists())

    def _holds(self, snapshot: SnapshotId) -> bool:
        return is_snapshot_id(snapshot) and self.objects.has(bytes.fromhex(snapshot))

    def changes(self, before: SnapshotId, after: SnapshotId, *, restoring: bool = False) -> Changes:
        if before == after:
            return Changes()
        with self.in_use():
            return Comparison(self.trees, self.load(before), self.load(after), restoring=restoring).changes()

    def diffs(
        self, before: SnapshotId, after: SnapshotId, paths: Sequence[str] = (), skip: Collection[str] = ()
    ) -> Iterator[FileDiff]:
        with self.in_use():
            files = Comparison(self.trees, self.load(before), self.load(after)).files(PathSet(paths))
        skipped = PathSet(skip)
        for difference in (difference for difference in files if not skipped.holds(difference[0])):
            with self.in_use():
                diff = file_diff(self.trees, *difference)
            yield diff

    def read(self, snapshot: SnapshotId, path: str) -> bytes | None:
        """A file's bytes or a symlink's target. None for anything else."""
        with self.in_use():
            entry = self.trees.find(self.load(snapshot).root, tidy(path))
            return self.objects.read(entry.oid) if entry and entry.kind in (FILE, SYMLINK) else None

    def with_files(self, snapshot: SnapshotId, files: Mapping[str, bytes]) -> SnapshotId:
        with self.in_use("Cannot write to the undo store"):
            base = self.load(snapshot)
            edits = {}
            for path, content in files.items():
                if not tidy(path) or ".." in path.split("/") or "\0" in path:
                    raise SnapshotError(f"'{one_line(path)}' is not a path inside the project.")
                old, oid = self.trees.find(base.root, tidy(path)), self.objects.add(b"blob", content)
                model = old if old and old.kind == FILE else Entry(FILE, oid, 0o644)
                edits[tidy(path)] = model._replace(oid=oid, size=len(content), mtime=time.time_ns())
            return self.save(base._replace(root=self.trees.graft(base.root, edits)))

    def outside(self, snapshot: SnapshotId) -> str:
        """The project's git directory, if that was elsewhere."""
        with self.in_use():
            return self.load(snapshot).outside

    def own_part(self, before: SnapshotId, after: SnapshotId, owns: Owns) -> SnapshotId:
        """`after`, without the changes that are not owned."""
        with self.in_use("Cannot write to the undo store"):
            old, new = self.load(before), self.load(after)
            root = Split(self.trees, old, new, owns).root if old.outside == new.outside else new.root
            return after if root == new.root else self.save(new._replace(root=root))

    def uncovered(self, snapshot: SnapshotId) -> tuple[Uncovered, ...]:
        found = []
        with self.in_use():
            stack = [("", self.load(snapshot).root)]
            while stack:
                path, entry = stack.pop()
                if is_uncovered(entry):
                    found.append(Uncovered(shown(path), entry.size, entry.reason))
                elif entry.gaps:
                    stack += [(join(path, n), e) for n, e in self.trees.listing(entry).items() if gaps_in(e)]
        return tuple(sorted(found))

    def export(self, snapshot: SnapshotId, destination: Path, *, durable: bool = False) -> None:
        with self.in_use(f"Cannot copy a snapshot to {one_line(str(destination))}"):
            destination.mkdir(parents=True, exist_ok=True)
            if any(destination.iterdir()):
                raise SnapshotError(f"{one_line(str(destination))} is not empty.", hint="Export into a new folder.")
            mode_log = Path(self.objects.scratch.new_name())
            if left := export(self.trees, self.load(snapshot), destination.resolve(), mode_log, durable=durable):
                raise SnapshotError(f"Cannot write {listed(left)} in {one_line(str(destination))}.")

    def size(self) -> int:
        return prune.disk_usage(self.path)

    def prune(self, drop: Collection[str]) -> int:
        with self.in_use("Cannot prune the undo store", alone=True):
            before = self.size()
            self.audit(again=True)  # a loose copy can be the reason to drop a packed one
            self.refs.drop(drop)
            self.sync()
            problems: list[str] = []
            roots = filter(self._holds, set(self._roots()))
            needed = prune.reachable(self.objects, roots, problems)
            if problems:  # what cannot be read may lead to anything
                raise SnapshotError(f"{problems[0]} Nothing was pruned.", hint="`agent doctor` repairs the store.")
            self.new_epoch()
            prune.sweep(self.objects, self.pack_copies, needed)
            self.stand_ins.write({old: new for old, new in self.stand_ins.read().items() if self._holds(new)})
            self._forget_lost_folders()
            return max(0, before - self.size())

    def _roots(self) -> list[SnapshotId]:
        return [
            *self.refs.below("refs").values(),
            *leased(self.path / "leases"),
            *intended_snapshots(self.path),
        ]

    def _forget_lost_folders(self) -> None:
        """Remove the stat caches of folders that are gone, such as an old review stage."""
        for note in self.path.glob("work/*/root"):
            if not os.path.exists(note.read_bytes()) and not any(note.parent.glob("restore-*")):
                shutil.rmtree(note.parent)

    def check(self) -> list[str]:
        try:
            with self.in_use():
                return prune.check(self.objects, self.pack_copies, self.refs.below("refs").values())
        except SnapshotError as error:
            return [error.message]
