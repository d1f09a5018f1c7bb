"""A folder that is captured into a store, and restored from it."""

import hashlib
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from unstep.core.errors import SnapshotError
from unstep.core.options import OnConflict
from unstep.core.paths import PathSet, split
from unstep.core.text import listed
from unstep.snapshots.capture.capturer import Capturer
from unstep.snapshots.capture.journal import Journal, open_journal
from unstep.snapshots.capture.scope import CaptureScope, Limits, Progress
from unstep.snapshots.compare import Comparison
from unstep.snapshots.errors import CaptureCancelled, explained
from unstep.snapshots.git.paths import OUTSIDE, in_git, shown
from unstep.snapshots.plan import Move, Plan, make_plan
from unstep.snapshots.restore.intent import Intent, declare, find_abandoned
from unstep.snapshots.restore.writer import Writer, clear_staged, differences
from unstep.snapshots.storage.entries import alike
from unstep.snapshots.store import SnapshotId, Store
from unstep.system.locks import Lock
from unstep.system.spelling import folding

_UNTOUCHED = "No files were changed."
_UNFINISHED = "The restore is not finished; the next command goes on with it."


@dataclass(frozen=True)
class Recovered:
    """A restore that was finished after a crash."""

    memo: str
    before: SnapshotId
    after: SnapshotId
    found: SnapshotId  # the folder as the dead process and any later edits had left it
    skipped: tuple[str, ...] = ()  # edited since, and left as they are


class Worktree:
    """Captures and restores one folder."""

    def __init__(
        self, store: Store, root: Path, *, only: Sequence[str] = (), watch: bool = False, exclude: Sequence[Path] = ()
    ) -> None:
        self.store, self.root = store, root.resolve()
        self.fold = folding(self.root)
        settings = store.settings
        sizes = settings.max_file_mb, settings.max_ignored_mb, settings.max_store_gb * 1024 / 2
        file_size, ignored_size, total_size = (int(megabytes * 2**20) for megabytes in sizes)
        limits = Limits(file_size, ignored_size, total_size, settings.max_files)
        hidden = [path.resolve() for path in (store.path, *exclude)]
        excluded = frozenset(p.relative_to(self.root).as_posix() for p in hidden if p.is_relative_to(self.root))
        scope = CaptureScope(str(self.root), PathSet(only), excluded, limits, self.fold)
        key = hashlib.sha1(os.fsencode("\0".join((str(self.root), *sorted(only))))).hexdigest()[:16]
        self._state = store.path / "work" / key
        journal = open_journal() if watch and settings.journal and not only else Journal()
        self._capturer = Capturer(store.objects, store.pack_copies, scope, self._state, journal)
        self._slot = os.urandom(4).hex()
        self._epoch = store.epoch
        self._intents: dict[Path, Intent] = {}

    @property
    def method(self) -> str:
        """How changes are found: "inotify" or "scan"."""
        return self._capturer.journal.name

    @contextmanager
    def _locked(self, failure: str, state: str = "", cancel: threading.Event | None = None) -> Iterator[None]:
        """One capture or restore of this folder at a time, among all threads and processes."""
        with self.store.in_use(failure, state):
            if not os.path.exists(self._state):
                self._state.mkdir(parents=True, exist_ok=True)
                self.store.objects.scratch.publish(self._state / "root", os.fsencode(self.root))
            lock = Lock(self._state / "lock")
            if not lock.acquire(cancel=cancel):
                raise CaptureCancelled
            try:
                if self._epoch != self.store.epoch:
                    self._epoch = self.store.epoch
                    self._capturer.after_pruning()
                yield
            finally:
                lock.release()

    def capture(
        self,
        *,
        verify: bool = False,
        progress: Callable[[int, int], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> SnapshotId:
        with self._locked("Cannot take a snapshot", cancel=cancel):
            return self._capture(verify, Progress(progress, cancel))

    def _capture(
        self, verify: bool = False, progress: Progress | None = None, paths: set[str] | None = None
    ) -> SnapshotId:
        snapshot = self._capturer.capture(verify, progress or Progress(None, None), paths)
        self.store.lease.hold(self._slot, snapshot)  # the stat cache in memory rests on it, pinned or not
        return self.store.hold(snapshot)

    def plan(
        self, current: SnapshotId, moves: Sequence[Move], on_conflict: OnConflict = "stop", busy: Collection[str] = ()
    ) -> Plan:
        return make_plan(self.store, current, moves, on_conflict, busy, self.fold)

    def apply(self, plan: Plan, memo: str) -> SnapshotId:
        if plan.conflicts:
            raise SnapshotError(f"Cannot restore: {listed(plan.conflicts)} changed since. {_UNTOUCHED}")
        with self._locked("Cannot restore", _UNTOUCHED), Lock(self.store.path / "mirror.lock"):
            paths = self._paths_to_look_at(plan)
            now, result = self._capture(paths=paths), plan.result
            if now != plan.current and plan.forced:
                result = self.plan(now, [Move(plan.current, plan.result)], "force").result
                plan.current, plan.result = now, result
            elif now != plan.current:
                again = self.plan(now, [Move(plan.current, plan.result)])
                if overtaken := again.conflicts + again.merged + again.uncovered:
                    raise SnapshotError(
                        f"{listed(overtaken)} changed while the restore was being prepared. {_UNTOUCHED}",
                        hint="Try again.",
                    )
                result = again.result
            intent = declare(self._state, self.store.objects.scratch, plan.current, plan.result, memo)
            displaced: dict[str, bytes] = {}
            left = self._write(intent, now, result, begun=False, displaced=displaced if plan.forced else None)
            plan.current = self.store.with_files(plan.current, displaced) if displaced else plan.current
            if any(map(in_git, left)):
                # Editors run `git status` when files change, which rewrites the index and means nothing.
                files = tuple(path for path in left if not in_git(path))
                again = self.plan(latest := self._capture(), [Move(now, result, skip=files)], "skip")
                left = (*files, *again.skipped, *self._write(intent, latest, again.result, begun=True))
            plan.skipped += left
            return self._outcome(plan.result, paths)

    def _paths_to_look_at(self, plan: Plan) -> set[str] | None:
        """The plan rests on a full capture, so the scan need see only its own paths again. Git state is one whole."""
        if self._capturer.journal.watches or plan.current != self._capturer.latest:
            return None
        roots = (self.store.load(snapshot).root for snapshot in (plan.current, plan.result))
        paths = {path for path, _, _ in differences(self.store.trees, *roots)}
        if "" in paths or any(map(in_git, paths)):
            return None
        return {path for path in paths if split(path)[0] not in paths}

    def _write(
        self,
        intent: Intent,
        now: SnapshotId,
        result: SnapshotId,
        *,
        begun: bool,
        displaced: dict[str, bytes] | None = None,
    ) -> tuple[str, ...]:
        try:
            old, new = self.store.load(now), self.store.load(result)
            self.root.mkdir(parents=True, exist_ok=True)
            if self.store.trees.child(new.root, OUTSIDE):
                os.makedirs(new.outside, exist_ok=True)
            with self._capturer.walker(new.outside) as walker:
                writer = Writer(self.store.trees, walker, old.root, new.root, intent.note_overwrite, displaced)
                writer.stage()
                begun = True
                with explained("Cannot restore", _UNFINISHED):
                    left = writer.commit()
        except BaseException:
            self._intents.pop(intent.path, None)
            (intent.release if begun else intent.remove)()
            raise
        self._intents[intent.path] = intent
        return tuple(map(shown, left))

    def _outcome(self, result: SnapshotId, paths: set[str] | None = None) -> SnapshotId:
        """The folder as it is now, unless someone else changed it meanwhile: that is not the restore's doing."""
        try:
            after = self._capture(paths=paths)
        except (OSError, SnapshotError):
            return self.store.hold(result)  # the files are back, and the next capture reports its own trouble
        comparison = Comparison(self.store.trees, self.store.load(result), self.store.load(after))
        return after if comparison.is_only_relinked() else self.store.hold(result)

    def settle(self) -> None:
        with explained("Cannot write to the undo store"):
            while self._intents:
                self._intents.popitem()[1].remove()

    def recover(self) -> Recovered | None:
        if not any(self._state.glob("restore-*.json")):
            return None
        with self._locked("Cannot finish an interrupted restore"), Lock(self.store.path / "mirror.lock"):
            if (intent := find_abandoned(self._state)) is None:
                return None
            try:
                found, plan = self._plan_the_rest(intent)
            except BaseException:
                intent.release()
                raise
            skipped = plan.skipped + self._write(intent, found, plan.result, begun=True)
            return Recovered(intent.memo, self.store.hold(intent.before), self._outcome(intent.result), found, skipped)

    def _plan_the_rest(self, intent: Intent) -> tuple[SnapshotId, Plan]:
        trees, result = self.store.trees, self.store.load(intent.result)
        intended = differences(trees, self.store.load(intent.before).root, result.root)
        with self._capturer.walker(result.outside) as walker:
            clear_staged(walker, intended)
        found = self._capture(verify=True)
        mend = [Move(found, intent.result, only=(intent.torn,))] if intent.torn else []
        plan = self.plan(found, [*mend, Move(intent.before, intent.result)], "skip")
        # The names of one file are replaced one by one, so the crash may have parted them.
        rest = self.store.load(plan.result)
        rejoined = {
            path: new for path, _, new in intended if new and new.link and alike(trees.find(rest.root, path), new)
        }
        plan.result = self.store.save(rest._replace(root=trees.graft(rest.root, rejoined)))
        return found, plan

    def close(self) -> None:
        with suppress(SnapshotError):
            if self._state.exists():
                with self._locked("Cannot save the stat cache"):
                    self._capturer.save()
                    self.store.lease.release(self._slot)
        self._capturer.journal.close()
        self._capturer.journal = Journal()
        while self._intents:
            self._intents.popitem()[1].release()
