"""Puts a step into history: a snapshot and a log entry on each side of it."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from unstep.core.changes import Changes
from unstep.core.errors import SessionError, SnapshotError
from unstep.core.events import Emit, Noticed, StepOutcome
from unstep.history.other_sessions import OtherSessions, unclaimed
from unstep.history.project import Project
from unstep.history.snapshotter import Snapshotter, combined, named_in_full
from unstep.sessions.entries import ChangedPaths, Place, PromptEntry, RestoreEntry, Span, StepEndEntry, StepStartEntry
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import SessionLock, last_heartbeat
from unstep.sessions.timeline import REVIEW_TOOL, StepRecord


class Recorder:
    def __init__(self, project: Project, log: SessionFile, trees: Snapshotter, emit: Emit) -> None:
        self.project = project
        self.log = log
        self.trees = trees
        self.emit = emit
        self.other_sessions = OtherSessions(project.folder, emit)
        self.writing = asyncio.Lock()  # steps that write, and restores, take turns
        self.recovered: RestoreEntry | None = None  # this session's restore that was cut off, once it is finished
        self._lock: SessionLock | None = None
        self._numbered = 0
        self._unseen: dict[int, float] = {}  # when steps ended whose closing snapshot failed
        self._claims_from: dict[int, int] = {}

    def own(self) -> None:
        """Become the one process that adds turns and steps to this session."""
        if self._lock is None:
            lock = SessionLock(self.project.sessions_folder, self.log.id)
            if not lock.take(timeout=0.3):
                raise SessionError(
                    f"Session {self.log.id} is open in another process.",
                    hint="Carry on there, or add --fork to work on a copy.",
                )
            self._lock = lock
            lock.beat_while(lambda: bool(self._claims_from))
            self.log.refresh()

    def disown(self) -> None:
        if self._lock:
            self._lock.release(finished=not self.log.timeline.open_steps)
            self._lock = None

    @property
    def owns(self) -> bool:
        return self._lock is not None

    def abandoned_steps(self) -> list[int]:
        """Steps with no end in the log that this process is not running."""
        return sorted(self.log.timeline.open_steps - self._claims_from.keys())

    def last_seen_running(self, step: int) -> float:
        record = self.log.timeline.steps[step]
        if record.tool == REVIEW_TOOL:  # recovery has only just finished its writes
            return time.time()
        return self._unseen.get(step) or max(record.time, last_heartbeat(self.project.sessions_folder, self.log.id))

    def begin_turn(self, prompt: PromptEntry) -> PromptEntry:
        self.own()
        return self.log.append(prompt.model_copy(update={"turn": self.log.timeline.last_turn + 1}))

    def next_step(self) -> int:
        self._numbered = max(self._numbered, self.log.timeline.last_step) + 1
        return self._numbered

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self.writing, self.other_sessions.excluded():
            self.log.refresh()
            yield

    async def snapshot(self, places: Sequence[Place]) -> tuple[Span, ...]:
        """Spans that start now."""
        snapshots = [await self.trees.capture(place) for place in places]
        return tuple(Span(place=place, before=now, after=now) for place, now in zip(places, snapshots, strict=True))

    def begin(self, step: StepStartEntry) -> None:
        for index, span in enumerate(step.spans):
            self.project.store.pin(self.log.id, _pin_name(step.step, index), span.before)
        self._claims_from[step.step] = self.other_sessions.position()
        self.log.append(step)

    async def end(self, number: int, outcome: StepOutcome, died: float | None = None) -> Changes:
        """Take the closing snapshots of a step that writes, and credit it with what changed, up to when it `died`."""
        step = self.log.timeline.steps[number]
        spans: list[Span] = []
        parts: list[Changes] = []
        try:
            ended = await self.snapshot([span.place for span in step.began] if step.writes else [])
            windows = [
                now.model_copy(update={"before": then.before}) for then, now in zip(step.began, ended, strict=False)
            ]
            if windows := [window for window in windows if window.after != window.before]:
                for span, changes in await asyncio.to_thread(lambda: list(self._credit(step, windows, died))):
                    spans.append(span)
                    parts.append(named_in_full(span.place, changes))
        except SnapshotError as error:
            # The step stays open in the log, so recovery takes its closing snapshot as soon as one can be taken.
            if number not in self._unseen:
                self._unseen[number] = time.time()
                self.emit(Noticed(text=f"Cannot see yet what step {number} changed. {error}", level="warning"))
            return Changes()
        finally:
            self._claims_from.pop(number, None)
        changes = combined(parts)
        self.log.append(
            StepEndEntry(step=number, outcome=outcome, spans=tuple(spans), touched=ChangedPaths.of(changes))
        )
        if spans and died is None:
            self.other_sessions.claim(windows, step.time)
        return changes

    def _credit(self, step: StepRecord, windows: list[Span], died: float | None) -> Iterator[tuple[Span, Changes]]:
        claims = [] if died else self.other_sessions.claimed_since(self._claims_from[step.number])
        stretches = [stretch for window in windows for stretch in unclaimed(window, step.time, claims)]
        held = {span.before for span in step.began}
        ends = [end for span in (*windows, *stretches) for end in (span.after, span.before) if end not in held]
        for index, end in enumerate(dict.fromkeys(ends)):
            self.project.store.pin(self.log.id, f"{_pin_name(step.number, index)}-after", end)
        for span in stretches:
            if died:
                later = changed_after(self.trees.folder(span.place), self.trees.changes(span), died)
                span = span.model_copy(update={"skip": later})
            if changes := self.trees.changes(span):
                yield span, changes


def _pin_name(step: int, index: int) -> str:
    return f"{step}-{index}" if index else str(step)


MARGIN_SECONDS = 1.5  # for the heartbeat's period, and for the step's processes to be ended


def _changed_at(path: Path) -> float:
    try:
        info = path.lstat()
    except OSError:
        return 0.0
    return info.st_mtime if sys.platform == "win32" else info.st_ctime


def changed_after(folder: Path, changes: Changes, died: float) -> tuple[str, ...]:
    """A deletion has no time, so it stays the step's: undoing it destroys nothing."""
    cutoff = died + MARGIN_SECONDS
    later = [path for path in changes.paths if _changed_at(folder / path) > cutoff]
    # The index will not do as a sign, since `git status` rewrites it.
    signs = [folder / ".git/logs/HEAD", *(folder / ".git/logs/refs").rglob("*")] if changes.git else []
    return (*later, ".git") if any(_changed_at(sign) > cutoff for sign in signs) else tuple(later)
