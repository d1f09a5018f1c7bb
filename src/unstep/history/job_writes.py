"""Credits the step that started a job with what the job goes on to write."""

import asyncio
import json
import os
import time
from pathlib import Path
from typing import Literal

from unstep.core.frozen import Frozen
from unstep.history.credit import credit, ends
from unstep.history.other_sessions import Claims, unclaimed
from unstep.history.project import Project
from unstep.history.snapshotter import Snapshotter
from unstep.sessions.entries import ChangedPaths, JobWroteEntry, Span
from unstep.sessions.file import SessionFile
from unstep.snapshots.errors import explained
from unstep.system.files import write_atomically
from unstep.system.locks import Lock
from unstep.system.processes import descendants, mapped_for_writing, writers
from unstep.system.tasks import uninterrupted
from unstep.system.write_record import WriteRecord, Writes

LAPSE_SECONDS = 1.0  # a noted write may still be on its way for this long


def record_of(log: SessionFile, step: int) -> WriteRecord:
    return WriteRecord(str(log.scratch / "writes" / str(step)))


class _Progress(Frozen):
    """How far a job's writes have been credited. It is on disk, since any process may have to go on from here."""

    version: Literal[1] = 1
    since: tuple[Span, ...]  # each starts there
    time: float
    claims: int
    offset: int = 0  # in the record
    held: tuple[str, ...] = ()  # files that it had open, and so can write with no further note


class JobWrites:
    """The jobs of one session whose writes are on record."""

    def __init__(self, project: Project, log: SessionFile, snapshotter: Snapshotter) -> None:
        self._project, self._log, self._snapshotter = project, log, snapshotter
        self._folder = log.scratch / "writes"
        self._claims = Claims(project.folder)

    def steps(self) -> list[int]:
        return sorted(int(path.stem) for path in self._folder.glob("*.job"))

    def follow(self, step: int, since: tuple[Span, ...]) -> None:
        self._save(step, _Progress(since=since, time=time.time(), claims=self._claims.position()))

    def pending(self, step: int) -> frozenset[str]:
        """The paths that the job may have written since it was last credited."""
        progress = self._load(step)
        writes = progress and record_of(self._log, step).read(progress.offset)
        return writes.with_files(progress.held).paths | writes.trees if progress and writes else frozenset()

    async def catch_up(self, *, ended: int | None = None, died: float | None = None) -> None:
        """The job of step `ended` is over. All are, if their session `died`."""
        if self.steps():
            await uninterrupted(self._catch_up(ended, died))

    async def _catch_up(self, ended: int | None, died: float | None) -> None:
        lock = Lock(self._folder / "lock")
        await asyncio.to_thread(lock.acquire)
        try:
            self._log.refresh()
            timeline = self._log.timeline
            if not any(timeline.steps[number].writes for number in timeline.open_steps):  # whose changes are unclaimed
                for step in self.steps():
                    await self._credit(step, final=step == ended or died is not None, died=died)
        finally:
            lock.release()

    async def _credit(self, step: int, *, final: bool, died: float | None) -> None:
        record, progress, now = record_of(self._log, step), self._load(step), time.time()
        earlier = record.read(progress.offset, over_by=now - LAPSE_SECONDS) if progress else None
        if progress is None or earlier is None:
            self._lose(step)
            return
        held = () if final else await asyncio.to_thread(self._held, earlier)
        position, claims = self._claims.position(), self._claims.since(progress.claims)
        whole = [
            s.model_copy(update={"after": await self._snapshotter.capture(s.place, sparing=True)})
            for s in progress.since
        ]
        if (writes := record.read(progress.offset)) is None:  # again, for what was written during the capture
            self._lose(step)
            return
        parts = [part for span in whole for part in unclaimed(span, progress.time, claims)]
        writes = writes.with_files(progress.held)
        share = await asyncio.to_thread(credit, self._project, self._snapshotter, parts, writes, died)
        if share.spans:
            for index, end in enumerate(ends(share.spans)):
                self._project.store.pin(self._log.id, f"{step}-job-{self._log.next_id}-{index}", end)
            await asyncio.to_thread(self._project.store.sync)
            self._log.append(JobWroteEntry(step=step, spans=share.spans, touched=ChangedPaths.of(share.changes)))
        if final:
            self._forget(step, len(whole))
        else:
            since = tuple(span.model_copy(update={"before": span.after}) for span in whole)
            self._save(step, _Progress(since=since, time=now, claims=position, offset=earlier.resume_at, held=held))

    def _held(self, writes: Writes) -> tuple[str, ...]:
        pids = descendants([writes.supervisor]) if writes.supervisor else []
        folders = (os.path.realpath(self._project.root), str(self._project.stage_folder))
        mapped = (path for pid in pids for path in mapped_for_writing(pid) if path.startswith(folders))
        return tuple({*(writer.path for writer in writers(folders, pids)), *mapped})

    def _lose(self, step: int) -> None:
        self._log.append(JobWroteEntry(step=step, spans=(), touched=ChangedPaths(), lost=True))
        self._forget(step, 2)

    def _forget(self, step: int, places: int) -> None:
        self._path(step).unlink(missing_ok=True)
        record_of(self._log, step).discard()
        self._project.store.unpin(self._log.id, [f"{step}-job-since-{index}" for index in range(places)])

    def _path(self, step: int) -> Path:
        return self._folder / f"{step}.job"

    def _load(self, step: int) -> _Progress | None:
        try:
            return _Progress.model_validate(json.loads(self._path(step).read_bytes()))
        except (OSError, ValueError):
            return None

    def _save(self, step: int, progress: _Progress) -> None:
        for index, span in enumerate(progress.since):
            self._project.store.pin(self._log.id, f"{step}-job-since-{index}", span.before)
        with explained("Cannot note what a job has written"):
            write_atomically(self._path(step), json.dumps(progress.model_dump()).encode())
