"""Carries out moves on one or more places as a whole: all of them happen, even across a crash, or none does."""

import asyncio
import json
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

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
from unstep.sessions.entries import Place, RestoreEntry, Span
from unstep.sessions.file import SessionFile
from unstep.snapshots.plan import Move, Plan
from unstep.snapshots.store import Store
from unstep.system.files import write_atomically
from unstep.system.locks import Lock
from unstep.system.processes import writers
from unstep.system.tasks import uninterrupted

NOW = ""  # as a move's `before`: whatever the place holds when the move is planned


@dataclass(frozen=True)
class PlacePlan:
    """What a restore would do in one place."""

    place: Place
    moves: tuple[Span, ...]
    plan: Plan
    in_use: tuple[str, ...]  # for each conflict that a process has open, a sentence

    def names(self, paths: Sequence[str]) -> list[str]:
        return [full_name(self.place, path) for path in paths]


@dataclass(frozen=True)
class RestorePlan:
    """What a restore would do, in every place."""

    parts: tuple[PlacePlan, ...]
    overwritten: tuple[str, ...] = ()  # the conflicts that it is forced past
    in_use: tuple[str, ...] = ()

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


class PendingRestore(Frozen):
    """On disk from before a restore's first write until the restore is in the log."""

    version: Literal[1] = 1
    session: str
    entry: RestoreEntry | None
    moves: tuple[Span, ...]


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
        self._intent = self._project.folder / "restore.json"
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
            current = await self._snapshotter.capture(place)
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
        return PlacePlan(place, tuple(moves), plan, tuple(in_use))

    async def apply(self, plan: RestorePlan, entry: RestoreEntry | None = None) -> None:
        """Write the files, then log `entry` with what was written."""
        await uninterrupted(self._apply(plan, entry))

    async def _apply(self, plan: RestorePlan, entry: RestoreEntry | None) -> None:
        if entry:
            entry = entry.model_copy(update={"token": os.urandom(6).hex()})
        moves = tuple(move for part in plan.parts for move in part.moves)
        intent = PendingRestore(session=self._log.id, entry=entry, moves=moves)
        await asyncio.to_thread(self._lock.acquire)
        try:
            self._declare(intent)
            spans = [await asyncio.to_thread(self._write, part) for part in plan.parts]
            self._conclude(intent, spans)
        finally:
            self._lock.release()

    def _declare(self, intent: PendingRestore) -> None:
        try:
            write_atomically(self._intent, json.dumps(intent.model_dump()).encode())
        except OSError as error:
            raise SnapshotError(
                f"Cannot write to {self._project.folder}: {error.strerror}. Nothing changed.",
                hint="Free some space there, and try again.",
            ) from error

    def _write(self, part: PlacePlan) -> Span:
        after = self._snapshotter.worktree(part.place).apply(part.plan, self._log.id)
        return Span(place=part.place, before=part.plan.current, after=after)

    def _conclude(self, intent: PendingRestore, spans: list[Span]) -> None:
        if intent.entry:
            self._record(intent.session, intent.entry, tuple(span for span in spans if span.before != span.after))
        for span in spans:
            self._snapshotter.worktree(span.place).settle()
        self._intent.unlink()

    def _record(self, session: str, entry: RestoreEntry, spans: tuple[Span, ...]) -> None:
        log = self._log if self._log.id == session else SessionFile(self._project.sessions_folder, session)
        log.refresh()
        if any(restore.token == entry.token for restore in log.timeline.restores):
            return
        for index, span in enumerate(spans):
            self._project.store.pin(session, f"restore-{entry.token}-{index}", span.before)
            self._project.store.pin(session, f"restore-{entry.token}-{index}-after", span.after)
        log.append(entry.model_copy(update={"spans": spans}))
        Claims(self._project.folder).add(spans, began=time.time())

    async def recover(self) -> RestoreEntry | None:
        """Finish a restore whose process died, or which an error stopped halfway. Returns it if it is ours."""
        return await uninterrupted(self._recover()) if self._intent.exists() else None

    async def _recover(self) -> RestoreEntry | None:
        await asyncio.to_thread(self._lock.acquire)  # its process may be alive, and about to finish
        try:
            return await self._finish(intent) if (intent := self._declared()) else None
        finally:
            self._lock.release()

    def _declared(self) -> PendingRestore | None:
        try:
            return PendingRestore.model_validate(json.loads(self._intent.read_text()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            raise SnapshotError(
                f"An earlier restore was cut off, and its record {self._intent} cannot be read.",
                hint="If a newer Unstep wrote it, use that. Otherwise delete it, and run the undo again.",
            ) from error

    async def _finish(self, intent: PendingRestore) -> RestoreEntry | None:
        spans = []
        skipped: list[str] = []
        for place in dict.fromkeys(move.place for move in intent.moves):
            if recovered := await asyncio.to_thread(self._snapshotter.worktree(place).recover):
                self._project.store.pin(intent.session, f"found-{recovered.found}", recovered.found)
                skipped += recovered.skipped
                spans.append(Span(place=place, before=recovered.before, after=recovered.after))
        if not spans:  # it never wrote, or it was done and logged
            self._intent.unlink()
            return None
        # A place with no intent of its own was not reached, or is done already, so that its moves change nothing.
        begun = {span.place for span in spans}
        rest = await self.plan([move for move in intent.moves if move.place not in begun], "skip")
        spans += [await asyncio.to_thread(self._write, part) for part in rest.parts]
        self._conclude(intent, spans)
        action = intent.entry.action if intent.entry else "apply staged changes"
        left = f" Edited since, and left as they are: {listed(skipped)}." if skipped else ""
        self._emit(Noticed(text=f"Finished a restore that was cut off: {action}.{left}"))
        return intent.entry if intent.session == self._log.id else None
