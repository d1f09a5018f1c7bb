"""A folder that is captured into a store, and restored from it."""

import hashlib
import os
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from unstep.core.errors import SnapshotError
from unstep.core.options import OnConflict
from unstep.core.paths import PathSet, split
from unstep.core.text import listed
from unstep.snapshots.capture.capturer import Capturer
from unstep.snapshots.capture.journal import Journal, open_journal
from unstep.snapshots.capture.scope import NO_ROOM, TOO_LARGE, CaptureScope, Limits, Progress
from unstep.snapshots.compare import Comparison
from unstep.snapshots.errors import NO_SPACE, CaptureCancelled, explained
from unstep.snapshots.git.paths import OUTSIDE, in_git, shown
from unstep.snapshots.plan import Move, Plan, make_plan
from unstep.snapshots.restore.clearing import by_clearing
from unstep.snapshots.restore.intent import Part
from unstep.snapshots.restore.writer import Writer, clear_staged, differences
from unstep.snapshots.storage.entries import Entry, alike, as_folder, is_uncovered
from unstep.snapshots.store import SnapshotId, Store
from unstep.system.locks import Lock
from unstep.system.spelling import folding

_UNTOUCHED = "No files were changed."
_UNFINISHED = "The restore is not finished."


class Recovered(NamedTuple):
    """How far a restore got that had been cut off."""

    after: SnapshotId
    skipped: tuple[str, ...] = ()  # left as they are


def _overtaken(paths: Sequence[str]) -> SnapshotError:
    return SnapshotError(
        f"{listed(paths)} changed while the restore was being prepared. {_UNTOUCHED}", hint="Try again."
    )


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
        self._largest = total_size
        self._slot = os.urandom(4).hex()
        self._epoch = store.epoch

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
                yield
            finally:
                lock.release()

    def capture(
        self,
        *,
        verify: bool = False,
        sparing: bool = False,
        progress: Callable[[int, int], None] | None = None,
        cancel: threading.Event | None = None,
    ) -> SnapshotId:
        """If `sparing`, what the store's disk has no room for is uncovered, and no error."""
        with self._locked("Cannot take a snapshot", cancel=cancel):
            return self._capture(verify, Progress(progress, cancel), sparing=sparing)

    def _capture(
        self,
        verify: bool = False,
        progress: Progress | None = None,
        paths: set[str] | None = None,
        sparing: bool = True,
    ) -> SnapshotId:
        progress = progress or Progress(None, None)
        self.store.audit(progress, again=verify)
        self._capturer.notice_removals(pruned=self._epoch != self.store.epoch)
        self._epoch = self.store.epoch
        snapshot = self._capturer.capture(verify, progress, paths, sparing=sparing)
        self.store.lease.hold(self._slot, snapshot)  # the stat cache in memory rests on it, pinned or not
        return self.store.hold(snapshot)

    def plan(
        self, current: SnapshotId, moves: Sequence[Move], on_conflict: OnConflict = "stop", busy: Collection[str] = ()
    ) -> Plan:
        """A file that outgrew the budget is stored after all, if it stands in the way of an older version."""
        plan = make_plan(self.store, current, moves, on_conflict, busy, self.fold)
        if not plan.uncovered:
            return plan
        with self._locked("Cannot work out the restore", _UNTOUCHED):
            outgrown = {path: entry for path in plan.uncovered if (entry := self._outgrown(path, current, moves))}
            if not outgrown or self._capture() != current:
                return plan
            self._capturer.admit(outgrown)
            current = self._capture()
            moves = [replace(move, source=self._filled_in(move.source, outgrown, current)) for move in moves]
        return make_plan(self.store, current, moves, on_conflict, busy, self.fold)

    def _find(self, snapshot: SnapshotId, path: str) -> Entry | None:
        return self.store.trees.find(self.store.load(snapshot).root, path)

    def _outgrown(self, path: str, current: SnapshotId, moves: Sequence[Move]) -> Entry | None:
        now, wanted = self._find(current, path), (self._find(move.target, path) for move in moves)
        fits = now and now.reason in (TOO_LARGE, NO_ROOM) and now.size <= self._largest and not in_git(path)
        return now if fits and any(entry and not is_uncovered(entry) for entry in wanted) else None

    def _filled_in(self, name: SnapshotId, gaps: dict[str, Entry], current: SnapshotId) -> SnapshotId:
        """The snapshot, with today's content in place of those gaps that have not changed since."""
        snapshot = self.store.load(name)
        known = {path: self._find(current, path) for path, gap in gaps.items() if alike(self._find(name, path), gap)}
        return self.store.save(snapshot._replace(root=self.store.trees.graft(snapshot.root, known)))

    def delete_leftovers(self, plan: Plan) -> None:
        """For good, since the store has no copy."""
        with self._locked("Cannot delete what the step left"):
            now = self._capture()
            if late := [p for p in plan.leftovers if not alike(self._find(now, p), self._find(plan.current, p))]:
                raise _overtaken(late)
            with self._capturer.walker("") as walker:
                for path in plan.leftovers:
                    walker.remove_tree(path)

    def apply(self, plan: Plan, part: Part) -> SnapshotId:
        """`part` is the plan's, in a restore that has been declared."""
        if plan.conflicts:
            raise SnapshotError(f"Cannot restore: {listed(plan.conflicts)} changed since. {_UNTOUCHED}")
        with self._locked("Cannot restore", _UNTOUCHED), Lock(self.store.path / "mirror.lock"):
            paths = self._paths_to_look_at(plan)
            now, result = self._capture(paths=paths), plan.result
            if now != plan.current and plan.forced:
                result = make_plan(self.store, now, [Move(plan.current, plan.result)], "force").result
                plan.current, plan.result = now, result
                self.store.sync()
                part.amend(before=now, result=result)
            elif now != plan.current:
                again = make_plan(self.store, now, [Move(plan.current, plan.result)], "stop")
                if overtaken := again.conflicts + again.merged + again.uncovered:
                    raise _overtaken(overtaken)
                result = again.result
            displaced: dict[str, bytes] = {}
            left = self._write(part, now, result, displaced if plan.forced else None)
            if displaced:
                plan.current = self.store.with_files(plan.current, displaced)
                self.store.sync()
                part.amend(before=plan.current)
            if any(map(in_git, left)):
                # Editors run `git status` when files change, which rewrites the index and means nothing.
                files = tuple(path for path in left if not in_git(path))
                again = make_plan(self.store, latest := self._capture(), [Move(now, result, skip=files)], "skip")
                left = (*files, *again.skipped, *self._write(part, latest, again.result))
            plan.skipped += left
            # Only the disk can say which names are one file now. The rest is read back by the next capture.
            return self._outcome(plan.result, paths) if part.linked else self.store.hold(plan.result)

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
        self, part: Part, now: SnapshotId, result: SnapshotId, displaced: dict[str, bytes] | None = None
    ) -> tuple[str, ...]:
        trees, old, new = self.store.trees, self.store.load(now), self.store.load(result)
        self.root.mkdir(parents=True, exist_ok=True)
        if trees.child(new.root, OUTSIDE):
            os.makedirs(new.outside, exist_ok=True)

        def write(source: Entry, target: Entry) -> list[str]:
            with self._capturer.walker(new.outside) as walker:
                writer = Writer(trees, walker, source, target, lambda path: part.amend(torn=path), displaced)
                writer.stage()
                part.begun, part.linked = True, part.linked or writer.touches_links
                with explained("Cannot restore", _UNFINISHED):
                    return writer.commit()

        try:
            return tuple(map(shown, write(old.root, new.root)))
        except OSError as error:
            if error.errno not in NO_SPACE or not (way := by_clearing(trees, self.root, old.root, new.root)):
                raise
        part.amend(cleared=True)
        with explained("Cannot restore", _UNFINISHED):
            return tuple(map(shown, dict.fromkeys(write(old.root, way[0]) + write(*way))))

    def _outcome(self, result: SnapshotId, paths: set[str] | None = None) -> SnapshotId:
        """The folder as it is now, unless someone else changed it meanwhile: that is not the restore's doing."""
        try:
            after = self._capture(paths=paths)
        except (OSError, SnapshotError):
            return self.store.hold(result)  # the files are back, and the next capture reports its own trouble
        comparison = Comparison(self.store.trees, self.store.load(result), self.store.load(after))
        return after if comparison.is_only_relinked() else self.store.hold(result)

    def finish(self, part: Part) -> Recovered:
        """Go on with a restore that was cut off. What has been edited since is merged, or left as it is."""
        with self._locked("Cannot finish an interrupted restore"), Lock(self.store.path / "mirror.lock"):
            plan = self._plan_the_rest(part)
            self.store.sync()
            part.amend(found=plan.current)
            skipped = plan.skipped + plan.uncovered + self._write(part, plan.current, plan.result)
            return Recovered(self._outcome(part.result), skipped)

    def abandon(self, part: Part) -> Recovered:
        """Take stock of a restore that cannot go on."""
        with self._locked("Cannot finish an interrupted restore"):
            trees, result = self.store.trees, self.store.load(part.result)
            intended = differences(trees, self.store.load(part.before).root, result.root)
            found = self.store.load(self._capture(verify=True)).root
            left = {path: now for path, _, new in intended if not alike(now := trees.find(found, path), new)}
            after = self.store.save(result._replace(root=trees.graft(result.root, left)))
            return Recovered(after, tuple(shown(path) for path in left if not path or split(path)[0] not in left))

    def _plan_the_rest(self, part: Part) -> Plan:
        trees, result = self.store.trees, self.store.load(part.result)
        intended = differences(trees, self.store.load(part.before).root, result.root)
        with self._capturer.walker(result.outside) as walker:
            clear_staged(walker, intended)
        found = self._capture(verify=True)
        replaced = (path for path, old, new in intended if part.cleared and old and new and not as_folder(old))
        torn = (*filter(None, [part.torn]), *(path for path in replaced if not self._find(found, path)))
        mend = [Move(found, part.result, only=torn)] if torn else []
        plan = make_plan(self.store, found, [*mend, Move(part.before, part.result)], "skip")
        # The names of one file are replaced one by one, so the crash may have parted them.
        rest = self.store.load(plan.result)
        rejoined = {
            path: new for path, _, new in intended if new and new.link and alike(trees.find(rest.root, path), new)
        }
        plan.result = self.store.save(rest._replace(root=trees.graft(rest.root, rejoined)))
        return plan

    def close(self) -> None:
        with suppress(SnapshotError):
            if self._state.exists():
                with self._locked("Cannot save the stat cache"):
                    self.store.objects.inventory.save()
                    self._capturer.save()
                    self.store.lease.release(self._slot)
        self._capturer.close()
