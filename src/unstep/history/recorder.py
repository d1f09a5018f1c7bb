"""Puts a step into history: a snapshot and a log entry on each side of it."""

import asyncio
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from unstep.core.changes import Changes
from unstep.core.errors import SessionError, SnapshotError
from unstep.core.events import Emit, Noticed, StepOutcome
from unstep.history.other_sessions import Claims, unclaimed
from unstep.history.project import Project
from unstep.history.snapshotter import Snapshotter, combined, named_in_full
from unstep.sessions.entries import ChangedPaths, Place, PromptEntry, Span, StepEndEntry, StepStartEntry
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import SessionLock, last_heartbeat
from unstep.sessions.timeline import StepRecord

MARGIN_SECONDS = 1.5  # after a crash: for the heartbeat's period, and for the step's processes to be ended


class Recorder:
    """Adds turns and steps to one session's log."""

    def __init__(self, project: Project, log: SessionFile, snapshotter: Snapshotter, emit: Emit) -> None:
        self._project, self._log, self._snapshotter, self._emit = project, log, snapshotter, emit
        self._claims = Claims(project.folder)
        self._lock: SessionLock | None = None
        self._numbered = 0
        self._unseen: dict[int, float] = {}  # when steps ended whose closing snapshot failed
        self._running: dict[int, int] = {}  # each step of this process's, and where the claims stood when it began

    def for_session(self, log: SessionFile) -> "Recorder":
        return self if log is self._log else Recorder(self._project, log, self._snapshotter, self._emit)

    def own(self) -> None:
        """Become the one process that adds turns and steps to this session."""
        if self._lock is None:
            lock = SessionLock(self._project.sessions_folder, self._log.id)
            if not lock.take(timeout=0.3):
                raise SessionError(
                    f"Session {self._log.id} is open in another process.",
                    hint="Carry on there, or add --fork to work on a copy.",
                )
            self._lock = lock
            lock.beat_while(lambda: bool(self._running))
            self._log.refresh()

    def disown(self) -> None:
        if self._lock:
            self._lock.release(finished=not self._log.timeline.open_steps)
            self._lock = None

    @property
    def owns(self) -> bool:
        return self._lock is not None

    async def close_abandoned_steps(self) -> bool:
        """End the steps that have no end in the log and that this process is not running. Says if none is left."""
        self._log.refresh()
        for number in sorted(self._log.timeline.open_steps - self._running.keys()):
            if await self.end(number, "interrupted", died=self._last_seen_running(self._log.timeline.steps[number])):
                text = f"Step {number} of session {self._log.id} was cut off. What it changed can be undone."
                self._emit(Noticed(text=text))
        return self._log.timeline.open_steps <= self._running.keys()

    def _last_seen_running(self, step: StepRecord) -> float:
        if step.category == "review":  # recovery has only just finished its writes
            return time.time()
        heartbeat = last_heartbeat(self._project.sessions_folder, self._log.id)
        return self._unseen.get(step.number) or max(step.time, heartbeat)

    def begin_turn(self, prompt: PromptEntry) -> PromptEntry:
        self.own()
        return self._log.append(prompt.model_copy(update={"turn": self._log.timeline.last_turn + 1}))

    def next_step(self) -> int:
        self._numbered = max(self._numbered, self._log.timeline.last_step) + 1
        return self._numbered

    async def snapshot(self, places: Sequence[Place]) -> tuple[Span, ...]:
        """Spans that start now."""
        snapshots = [await self._snapshotter.capture(place) for place in places]
        return tuple(Span(place=place, before=now, after=now) for place, now in zip(places, snapshots, strict=True))

    def begin(self, step: StepStartEntry) -> None:
        for index, span in enumerate(step.spans):
            self._project.store.pin(self._log.id, _pin_name(step.step, index), span.before)
        self._running[step.step] = self._claims.position()
        self._log.append(step)

    async def end(self, number: int, outcome: StepOutcome, died: float | None = None) -> Changes:
        """Take the closing snapshots of a step that writes, and credit it with what changed, up to when it `died`."""
        step = self._log.timeline.steps[number]
        spans: list[Span] = []
        parts: list[Changes] = []
        try:
            ended = await self.snapshot([span.place for span in step.began] if step.writes else [])
            whole = [
                now.model_copy(update={"before": then.before}) for then, now in zip(step.began, ended, strict=False)
            ]
            if whole := [span for span in whole if span.after != span.before]:
                for span, changes in await asyncio.to_thread(lambda: list(self._credit(step, whole, died))):
                    spans.append(span)
                    parts.append(named_in_full(span.place, changes))
        except SnapshotError as error:
            # The step stays open in the log, so recovery takes its closing snapshot as soon as one can be taken.
            if number not in self._unseen:
                self._unseen[number] = time.time()
                self._emit(Noticed(text=f"Cannot see yet what step {number} changed. {error}", level="warning"))
            return Changes()
        finally:
            self._running.pop(number, None)
        changes = combined(parts)
        self._log.append(
            StepEndEntry(step=number, outcome=outcome, spans=tuple(spans), touched=ChangedPaths.of(changes))
        )
        if spans and died is None:
            self._claims.add(whole, step.time)
        return changes

    def _credit(self, step: StepRecord, whole: list[Span], died: float | None) -> Iterator[tuple[Span, Changes]]:
        claims = [] if died else self._claims.since(self._running[step.number])
        parts = [part for span in whole for part in unclaimed(span, step.time, claims)]
        held = {span.before for span in step.began}
        ends = [end for span in (*whole, *parts) for end in (span.after, span.before) if end not in held]
        for index, end in enumerate(dict.fromkeys(ends)):
            self._project.store.pin(self._log.id, f"{_pin_name(step.number, index)}-after", end)
        for span in parts:
            if died:
                later = _changed_after(self._snapshotter.folder(span.place), self._snapshotter.changes(span), died)
                span = span.model_copy(update={"skip": later})
            if changes := self._snapshotter.changes(span):
                yield span, changes


def _pin_name(step: int, index: int) -> str:
    return f"{step}-{index}" if index else str(step)


def _changed_at(path: Path) -> float:
    try:
        info = path.lstat()
    except OSError:
        return 0.0
    return info.st_mtime if sys.platform == "win32" else info.st_ctime


def _changed_after(folder: Path, changes: Changes, died: float) -> tuple[str, ...]:
    """A deletion has no time, so it stays the step's: undoing it destroys nothing."""
    cutoff = died + MARGIN_SECONDS
    later = [path for path in changes.paths if _changed_at(folder / path) > cutoff]
    # The index will not do as a sign, since `git status` rewrites it.
    signs = [folder / ".git/logs/HEAD", *(folder / ".git/logs/refs").rglob("*")] if changes.git else []
    return (*later, ".git") if any(_changed_at(sign) > cutoff for sign in signs) else tuple(later)
