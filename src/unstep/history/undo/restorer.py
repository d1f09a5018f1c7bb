"""Carries out moves on one or more places as a whole: all of them happen, even across a crash, or none does."""

import asyncio
import os
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from unstep.core.changes import FileDiff, RestoreKind, RestoreReport
from unstep.core.errors import SnapshotError
from unstep.core.events import Emit, Noticed
from unstep.core.frozen import Frozen
from unstep.core.options import OnConflict
from unstep.core.paths import is_within
from unstep.core.text import listed
from unstep.history.other_sessions import Claims
from unstep.history.project import Project
from unstep.history.snapshotter import Snapshotter, combined, full_name, named_in_full
from unstep.history.undo import version_1
from unstep.history.undo.moves import noting_skipped
from unstep.sessions.entries import Place, RestoreEntry, Span
from unstep.sessions.file import SessionFile
from unstep.snapshots.plan import Move, Plan
from unstep.snapshots.restore import intent as records
from unstep.snapshots.restore.intent import Intent, Part, UnreadableIntent
from unstep.snapshots.store import Store
from unstep.snapshots.worktree import Recovered
from unstep.system.locks import Lock
from unstep.system.processes import writers
from unstep.system.tasks import uninterrupted

SHOWN_CONFLICTS = 20
NOW = ""  # as a move's `before`: whatever the place holds when the move is planned


class PlacePlan(NamedTuple):
    """What a restore would do in one place."""

    place: Place
    moves: tuple[Span, ...]
    plan: Plan
    in_use: tuple[str, ...]  # for each conflict that a process has open, a sentence
    clashes: tuple[FileDiff, ...] = ()  # what forcing would do to the first few conflicts

    def names(self, paths: Sequence[str]) -> list[str]:
        return [full_name(self.place, path) for path in paths]


class RestorePlan(NamedTuple):
    """What a restore would do, in every place."""

    parts: tuple[PlacePlan, ...]
    overwritten: tuple[str, ...] = ()  # the conflicts that it is forced past
    in_use: tuple[str, ...] = ()

    @property
    def leftovers(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.names(part.plan.leftovers))

    def with_warning(self, report: RestoreReport, way_back: str) -> RestoreReport:
        if not self.overwritten:
            return report
        in_refs = any(".git/refs/" in path for path in self.overwritten)
        commits = ", and takes your later commits off that ref" if in_refs else ""
        warning = f"this overwrites your changes to {listed(self.overwritten)}{commits}; {way_back} brings them back"
        return report.model_copy(update={"warnings": (*report.warnings, warning)})

    def report(self, kind: RestoreKind = "undo", subject: str = "") -> RestoreReport:
        parts = self.parts
        return RestoreReport(
            kind=kind,
            subject=subject,
            applied=False,
            changes=combined([named_in_full(part.place, part.plan.changes) for part in parts]),
            merged=tuple(name for part in parts for name in part.names(part.plan.merged)),
            conflicts=tuple(name for part in parts for name in part.names(part.plan.conflicts)),
            skipped=tuple(name for part in parts for name in part.names(part.plan.skipped)),
            uncovered=tuple(name for part in parts for name in part.names(part.plan.uncovered)),
            conflict_diffs=tuple(diff for part in parts for diff in part.clashes),
            in_use=self.in_use or tuple(use for part in parts for use in part.in_use),
        )

    def as_applied(self, report: RestoreReport) -> RestoreReport:
        """A path that changed during the writes, or could not be written, has been skipped since the plan."""
        left = {*self.report().skipped} - {*report.skipped}
        changes = report.changes.where(lambda path: path not in left)
        missed = sorted(path for path in left if not is_within(path, report.changes.by_products))
        return report.model_copy(update={"applied": True, "changes": changes, "missed": tuple(missed)})

    def diffs(self) -> Iterator[FileDiff]:
        for part in self.parts:
            for diff in part.plan.diffs():
                yield diff.model_copy(update={"path": full_name(part.place, diff.path)})


class _Memo(Frozen):
    """What the record of a restore holds for its sake: where it writes, and what to log once it has."""

    session: str
    entry: RestoreEntry | None
    places: tuple[Place, ...]


def _joined(store: Store, moves: Sequence[Span]) -> list[Move]:
    """Steps with nothing between them become one move, so a long rewind costs what its net change does."""
    joined: list[Move] = []
    for move in moves:
        last = joined[-1] if joined else None
        whole = last and not (last.only or last.skip or move.only or move.skip)
        if last and whole and (last.target == move.before or not store.changes(last.target, move.before)):
            joined[-1] = Move(last.source, move.after)
        else:
            joined.append(Move(move.before, move.after, move.only, move.skip))
    return joined


class Restorer:
    """Plans moves, makes them, and logs the restore."""

    def __init__(self, project: Project, log: SessionFile, snapshotter: Snapshotter, emit: Emit) -> None:
        self._project, self._log, self._snapshotter, self._emit = project, log, snapshotter, emit
        self._lock = Lock(self._project.folder / "restore.lock")

    async def plan(self, moves: Sequence[Span], on_conflict: OnConflict) -> RestorePlan:
        plan = await self._plan(moves, "stop" if on_conflict == "force" else on_conflict)
        if on_conflict == "force" and (report := plan.report()).conflicts:
            return RestorePlan((await self._plan(moves, "force")).parts, report.conflicts, report.in_use)
        for part in plan.parts:
            part.plan.forced = on_conflict == "force"  # a conflict may yet arise before the writes
        return plan

    async def _plan(self, moves: Sequence[Span], on_conflict: OnConflict) -> RestorePlan:
        parts = []
        for place in dict.fromkeys(move.place for move in moves):
            if place.kind == "stage" and not self._project.stage_folder.is_dir():
                continue
            if place.kind == "project":
                self._project.root.mkdir(parents=True, exist_ok=True)  # a step may have removed even that
            current = await self._snapshotter.capture(place, sparing=True)
            here = [move for move in moves if move.place == place]
            parts.append(await asyncio.to_thread(self._plan_part, place, current, here, on_conflict))
        return RestorePlan(tuple(parts))

    def _plan_part(self, place: Place, current: str, moves: list[Span], on_conflict: OnConflict) -> PlacePlan:
        moves = [move.model_copy(update={"before": current}) if move.before == NOW else move for move in moves]
        self._snapshotter.require({snapshot for move in moves for snapshot in (move.before, move.after)})
        joined = _joined(self._project.store, moves)
        worktree = self._snapshotter.worktree(place)
        busy = {Path(each.path).relative_to(worktree.root).as_posix(): each for each in writers([str(worktree.root)])}
        plan = worktree.plan(current, joined, on_conflict, busy)
        held = {*plan.conflicts, *plan.skipped}
        in_use = (
            f"{full_name(place, path)} is open in {writer.program} (process {writer.pid}), which is best stopped first"
            for path, writer in sorted(busy.items())
            if is_within(path, held)
        )
        clashes: tuple[FileDiff, ...] = ()
        if plan.conflicts:
            forced = worktree.plan(current, joined, "force", busy).result
            span = Span(place=place, before=current, after=forced, only=plan.conflicts)
            clashes = tuple(islice(self._snapshotter.diffs(span), SHOWN_CONFLICTS))
        return PlacePlan(place, tuple(moves), plan, tuple(in_use), clashes)

    async def delete_leftovers(self, plan: RestorePlan) -> None:
        for part in (part for part in plan.parts if part.plan.leftovers):
            await uninterrupted(asyncio.to_thread(self._snapshotter.worktree(part.place).delete_leftovers, part.plan))

    async def apply(self, plan: RestorePlan, entry: RestoreEntry | None = None) -> None:
        """Write the files, then log `entry` with what was written."""
        await uninterrupted(self._apply(plan, entry))

    async def _apply(self, plan: RestorePlan, entry: RestoreEntry | None) -> None:
        report = plan.report()
        known = {"token": os.urandom(6).hex(), "skipped": report.skipped + report.uncovered}
        places = tuple(part.place for part in plan.parts)
        memo = _Memo(session=self._log.id, entry=entry and entry.model_copy(update=known), places=places)
        ends = [{"before": part.plan.current, "result": part.plan.result} for part in plan.parts]
        await asyncio.to_thread(self._lock.acquire)
        try:
            intent = await asyncio.to_thread(self._declare, memo, ends)
            try:
                outcomes = await asyncio.to_thread(self._write, plan, intent)
            except SnapshotError:
                if not any(part.begun for part in intent.parts):
                    await asyncio.to_thread(intent.withdraw)
                    raise
                outcomes = await self._finish(memo, intent)
                for part, outcome in zip(plan.parts, outcomes, strict=True):
                    part.plan.skipped += outcome.skipped
            await self._conclude(memo, intent, outcomes)
        finally:
            self._lock.release()

    def _declare(self, memo: _Memo, ends: list[dict[str, str]]) -> Intent:
        self._project.store.sync_later(*self._log.files)  # the entry goes below what is there
        return self._project.store.declare(memo.model_dump(), ends)

    def _write(self, plan: RestorePlan, intent: Intent) -> list[Recovered]:
        return [
            Recovered(self._snapshotter.worktree(each.place).apply(each.plan, part), each.plan.skipped)
            for each, part in zip(plan.parts, intent.parts, strict=True)
        ]

    async def _finish(self, memo: _Memo, intent: Intent) -> list[Recovered]:
        return [await self._finish_part(*pair) for pair in zip(memo.places, intent.parts, strict=True)]

    async def _finish_part(self, place: Place, part: Part) -> Recovered:
        """What cannot be written now is left to be tried again, so that it holds up no other command."""
        worktree, store = self._snapshotter.worktree(place), self._project.store
        if not (store.has(part.before) and store.has(part.result)):
            self._emit(Noticed(text="A restore was cut off, and the store has lost its snapshots.", level="warning"))
            return Recovered(part.before)
        try:
            return await asyncio.to_thread(worktree.finish, part)
        except SnapshotError as error:
            self._emit(Noticed(text=str(error), level="warning"))
            return await asyncio.to_thread(worktree.abandon, part)

    async def _conclude(self, memo: _Memo, intent: Intent, outcomes: list[Recovered]) -> None:
        store, results = self._project.store, list(zip(memo.places, intent.parts, outcomes, strict=True))
        self._project.keep_track()
        for found in filter(None, (part.found for part in intent.parts)):
            store.pin(memo.session, f"found-{found}", found)
        if entry := memo.entry:
            spans = [Span(place=place, before=part.before, after=got.after) for place, part, got in results]
            spans = [span for span in spans if span.before != span.after]
            for index, span in enumerate(spans):
                store.pin(memo.session, f"restore-{entry.token}-{index}", span.before)
                store.pin(memo.session, f"restore-{entry.token}-{index}-after", span.after)
            await asyncio.to_thread(store.sync)  # once it is logged, recovery goes no further
            skipped = {*entry.skipped, *(full_name(place, path) for place, _, got in results for path in got.skipped)}
            entry = entry.model_copy(update={"spans": tuple(spans), "skipped": tuple(sorted(skipped))})
            log = self._log_of(memo.session)
            log.append(entry.model_copy(update={"reversals": noting_skipped(log.timeline, entry)}))
            Claims(self._project.folder).add(spans, began=time.time())
            await asyncio.to_thread(store.sync, *log.files)
        await asyncio.to_thread(intent.remove if entry else intent.withdraw)

    def _log_of(self, session: str) -> SessionFile:
        log = self._log if self._log.id == session else SessionFile(self._project.sessions_folder, session)
        log.refresh()
        return log

    async def recover(self) -> RestoreEntry | None:
        """Finish a restore whose process died, or which an error stopped halfway. Returns it if it is ours."""
        files = self._project.store_folder / records.NAME, self._project.folder / version_1.NAME
        return await uninterrupted(self._recover()) if any(map(os.path.exists, files)) else None

    async def _recover(self) -> RestoreEntry | None:
        await asyncio.to_thread(self._lock.acquire)  # its process may be alive, and about to finish
        try:
            await self._upgrade()
            if (found := self._declared()) is None:
                return None
            memo, intent = found
            restores = self._log_of(memo.session).timeline.restores
            if memo.entry and any(restore.token == memo.entry.token for restore in restores):
                intent.remove()
                return None
            outcomes = await self._finish(memo, intent)
            await self._conclude(memo, intent, outcomes)
        finally:
            self._lock.release()
        action = memo.entry.action if memo.entry else "apply staged changes"
        skipped = [path for outcome in outcomes for path in outcome.skipped]
        left = f" Edited since or not writable, and left as they are: {listed(skipped)}." if skipped else ""
        self._emit(Noticed(text=f"Finished a restore that was cut off: {action}.{left}"))
        return memo.entry if memo.session == self._log.id else None

    def _declared(self) -> tuple[_Memo, Intent] | None:
        folder = self._project.store.path
        try:
            intent = Intent.find(folder)
            return (_Memo.model_validate(intent.memo), intent) if intent else None
        except (UnreadableIntent, ValueError):
            (folder / records.NAME).unlink()
            self._emit(Noticed(text="A restore was cut off, and left no usable record. Run it again.", level="warning"))
            return None

    async def _upgrade(self) -> None:
        """Turn the records that the first release left into one."""
        if pending := version_1.read(self._project, self._snapshotter):
            rest = await self.plan(pending.unreached, "skip")
            ends = pending.begun | {p.place: {"before": p.plan.current, "result": p.plan.result} for p in rest.parts}
            self._declare(_Memo(session=pending.session, entry=pending.entry, places=tuple(ends)), [*ends.values()])
        version_1.remove(self._project)
