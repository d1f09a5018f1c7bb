"""Puts a step into history: a snapshot and a log entry on each side of it."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from unstep.core.changes import Changes
from unstep.core.errors import SessionError, SnapshotError
from unstep.core.events import Emit, Noticed, StepOutcome
from unstep.history.credit import Credit, changed_before, credit, ends
from unstep.history.job_writes import JobWrites, record_of
from unstep.history.lost_ends import as_left, pin_name, time_of_death, unsynced_end
from unstep.history.other_sessions import Claim, Claims, unclaimed
from unstep.history.project import Project
from unstep.history.reserve import Reserve
from unstep.history.snapshotter import Snapshotter
from unstep.sessions.entries import ChangedPaths, Place, PromptEntry, Span, StepEndEntry, StepStartEntry
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import SessionLock, last_heartbeat, unfinished_sessions
from unstep.sessions.timeline import StepRecord, joined_by_place
from unstep.system.tasks import Background, uninterrupted
from unstep.system.write_record import WriteRecord, Writes


class Recorder:
    """Adds turns and steps to one session's log."""

    def __init__(self, project: Project, log: SessionFile, snapshotter: Snapshotter, emit: Emit) -> None:
        self._project, self._log, self._snapshotter, self._emit = project, log, snapshotter, emit
        self._claims = Claims(project.folder)
        self._lock: SessionLock | None = None
        self.jobs = JobWrites(project, log, snapshotter)
        self.following = 0  # how many jobs of this process are running
        self.reserve = Reserve(project.folder)
        self._syncing = Background()
        self._numbered = 0
        self._crashed = False  # the last process to own the session did not close it
        self._pauses: dict[int, list[Claim]] = {}
        self._unseen: dict[int, float] = {}  # when steps ended whose closing snapshot failed
        self._running: dict[int, int] = {}  # each step of this process's, and where the claims stood when it began

    def for_session(self, log: SessionFile) -> "Recorder":
        return self if log is self._log else Recorder(self._project, log, self._snapshotter, self._emit)

    def own(self) -> None:
        """Become the one process that adds turns and steps to this session."""
        if self._lock is None:
            self._crashed = self._log.id in unfinished_sessions(self._project.sessions_folder)
            lock = SessionLock(self._project.sessions_folder, self._log.id)
            if not lock.take(timeout=0.3):
                raise SessionError(
                    f"Session {self._log.id} is open in another process.",
                    hint="Carry on there, or add --fork to work on a copy.",
                )
            self._lock = lock
            lock.beat_while(lambda: bool(self._running or self.following))
            self._log.refresh()

    def disown(self) -> None:
        if self._lock:
            self._lock.release(finished=not (self._log.timeline.open_steps or self.jobs.steps()))
            self._lock = None

    @property
    def owns(self) -> bool:
        return self._lock is not None

    async def close(self) -> None:
        self.reserve.release()
        await self._syncing.stop(grace=None)
        if self.owns and self._log.entries and self._project.store_folder.exists():
            await self._sync_quietly()

    async def close_abandoned_steps(self, *, crashed: bool = False) -> bool:
        """End the steps that have no end in the log and that this process is not running. Says if none is left."""
        self._log.refresh()
        timeline = self._log.timeline
        numbers = timeline.open_steps - self._running.keys()
        if crashed or self._crashed:
            self._crashed = False
            with suppress(SnapshotError):
                numbers |= await asyncio.to_thread(unsynced_end, self._project.store, self._log)
        for number in sorted(numbers):
            step = timeline.steps[number]
            if await self.end(number, step.outcome or "interrupted", died=self._last_seen_running(step)):
                text = f"Step {number} of session {self._log.id} was cut off. What it changed can be undone."
                self._emit(Noticed(text=text))
        with suppress(SnapshotError):
            heartbeat = None if self.following else last_heartbeat(self._project.sessions_folder, self._log.id)
            await self.jobs.catch_up(died=heartbeat)
        return self._log.timeline.open_steps <= self._running.keys() and bool(self.following or not self.jobs.steps())

    def _last_seen_running(self, step: StepRecord) -> float:
        if step.category == "review":  # recovery has only just finished its writes
            return time.time()
        if step.parts:
            return step.parts[0].time
        heartbeat = last_heartbeat(self._project.sessions_folder, self._log.id)
        return self._unseen.get(step.number) or time_of_death(max(step.time, heartbeat))

    def begin_turn(self, prompt: PromptEntry) -> PromptEntry:
        self.own()
        return self._log.append(prompt.model_copy(update={"turn": self._log.timeline.last_turn + 1}))

    def next_step(self) -> int:
        self._numbered = max(self._numbered, self._log.timeline.last_step) + 1
        return self._numbered

    async def snapshot(self, places: Sequence[Place], *, sparing: bool = False) -> tuple[Span, ...]:
        """Spans that start now."""
        snapshots = [await self._snapshotter.capture(place, sparing=sparing) for place in places]
        return tuple(Span(place=place, before=now, after=now) for place, now in zip(places, snapshots, strict=True))

    def begin(self, step: StepStartEntry) -> None:
        for index, span in enumerate(step.spans):
            self._project.store.pin(self._log.id, pin_name(step.step, index), span.before)
        self._running[step.step] = self._claims.position()
        self._log.append(step)

    async def secure(self, number: int) -> None:
        """Before a step that has begun may write: its opening snapshots and its log entry go to disk, as one group."""
        await uninterrupted(asyncio.to_thread(self._project.store.sync, *self._log.files))
        if self._log.timeline.steps[number].category == "command":
            self.reserve.hold()

    async def _sync_quietly(self) -> None:
        with suppress(SnapshotError):  # the next step that writes meets it again
            await asyncio.to_thread(self._project.store.sync, *self._log.files)

    def record(self, step: int) -> WriteRecord:
        return record_of(self._log, step)

    @contextmanager
    def paused(self, number: int) -> Iterator[None]:
        """What changes meanwhile is not this step's. It blocks, so that a signal handler can use it."""
        began, spans = time.time(), []
        with suppress(SnapshotError):
            places = [span.place for span in self._log.timeline.steps[number].began]
            spans = [(place, self._snapshotter.worktree(place).capture()) for place in places]
        yield
        resumed = time.time()
        with suppress(SnapshotError):
            for place, before in spans:
                worktree = self._snapshotter.worktree(place)
                span = Span(place=place, before=before, after=worktree.capture())
                # The terminal wakes a command of the user's together with us, so that may be writing again already.
                early = changed_before(self._project, worktree.root, span, resumed)
                self._pauses.setdefault(number, []).append(Claim(began, resumed, early))

    async def end(self, number: int, outcome: StepOutcome, died: float | None = None) -> Changes:
        """Take the closing snapshots of a step that writes, and credit it with its share, up to when it `died`."""
        step, record = self._log.timeline.steps[number], self.record(number)
        share = Credit((), Changes(), ())
        try:
            writes = record.read() if step.writes and step.began else None
            idle = writes and writes.is_empty and outcome == "ok" and not step.starts_job
            idle = idle and all(span.place.kind != "outside" for span in step.began)  # those are not on record
            self.reserve.release_if_needed()
            places = [span.place for span in step.began] if step.writes and not idle else []
            ended = await self.snapshot(places, sparing=True)
            whole = [
                now.model_copy(update={"before": then.before}) for then, now in zip(step.began, ended, strict=False)
            ]
            if died is not None:
                whole = await asyncio.to_thread(as_left, self._project.store, self._log, step, whole)
            if whole := [span for span in whole if span.after != span.before]:
                share = await asyncio.to_thread(self._credit, step, whole, writes, died)
            if share.spans and died is None:
                self._claims.add(joined_by_place(share.spans) if writes else whole, step.time, exact=bool(writes))
            if followed := bool(writes and step.starts_job and died is None):
                self.jobs.follow(number, tuple(span for span in ended if span.place.kind != "outside"))
        except SnapshotError as error:
            # The step stays open in the log, so recovery takes its closing snapshot as soon as one can be taken.
            if number not in self._unseen:
                self._unseen[number] = time.time()
                self._emit(Noticed(text=f"Cannot see yet what step {number} changed. {error}", level="warning"))
            return Changes()
        finally:
            self._running.pop(number, None)
        facts = {"touched": ChangedPaths.of(share.changes), "recorded": bool(writes), "meanwhile": share.meanwhile}
        if share.spans:
            self._project.keep_track(by_step=True)
        self._log.append(StepEndEntry(step=number, outcome=outcome, spans=share.spans).model_copy(update=facts))
        if step.writes and not followed:
            record.discard()
        if died is not None and step.writes:
            await self._sync_quietly()
        elif share.spans:
            self._syncing.start(self._sync_quietly())  # while the model thinks, so that the next step need not wait
        return share.changes

    def _credit(self, step: StepRecord, whole: list[Span], writes: Writes | None, died: float | None) -> Credit:
        claims = self._pauses.pop(step.number, [])
        others = [] if died else self._claims.since(self._running[step.number])
        claims += [claim for claim in others if claim.exact or not writes]
        parts = [part for span in whole for part in unclaimed(span, step.time, claims)]
        share = credit(self._project, self._snapshotter, parts, writes, died)
        held = {span.before for span in step.began}
        for index, end in enumerate(end for end in ends([*share.spans, *([] if writes else whole)]) if end not in held):
            self._project.store.pin(self._log.id, f"{pin_name(step.number, index)}-after", end)
        return share
