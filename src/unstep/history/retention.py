"""Keeps a project's history within its age and its size."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from unstep.core.errors import SessionError, UnstepError
from unstep.core.text import ago, counted, listed
from unstep.history.credit import ends
from unstep.history.other_sessions import Claims
from unstep.history.project import Project
from unstep.sessions.catalog import session_ids
from unstep.sessions.entries import JobWroteEntry, RestoreEntry, StepEndEntry, StepStartEntry
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import SessionLock, unfinished_sessions
from unstep.sessions.timeline import StepRecord
from unstep.snapshots.upkeep import Upkeep
from unstep.system.files import erase
from unstep.system.locks import Lock

DAY = 86400
TRIAL_PREFIX = "bisect-"
TRIAL_LOCK = "lock"
SHARE_PER_ROUND = 4  # over the size limit, a quarter of what is left goes before the store is measured again
LEAST_FOR_OLDER = 0.1  # of the size limit, for all that came before the latest turn


@dataclass(frozen=True)
class Pruned:
    """What pruning removed, and how many bytes are left."""

    sessions: int
    freed: int
    size: int
    notice: str = ""  # what went for lack of room, before its time


class _Use(NamedTuple):
    """An entry's need of a snapshot. Both ends of a step count from its end."""

    time: float
    snapshot: str
    precious: bool = False  # it holds what the user wrote, and a forced restore overwrote


def uses_of(log: SessionFile) -> Iterator[_Use]:
    for entry in log.entries.values():
        precious = entry.type == "reverted" and entry.forced
        if isinstance(entry, StepStartEntry | StepEndEntry | JobWroteEntry | RestoreEntry):
            yield from (_Use(entry.time, end, precious) for span in entry.spans for end in (span.before, span.after))
        elif snapshot := getattr(entry, "snapshot", ""):
            yield _Use(entry.time, snapshot)


def _last_used(log: SessionFile) -> float:
    times = [entry.time for entry in log.entries.values()]
    return log.path.stat().st_mtime if log.damaged_lines or not times else max(times)


def _rounds(times: Iterable[float]) -> Iterator[float]:
    """Ever later moments, each the last of the next share."""
    left = sorted(set(times))
    while left:
        share = max(1, len(left) // SHARE_PER_ROUND)
        yield left[share - 1]
        left = left[share:]


def _notice(generated: Collection[str], steps: Sequence[StepRecord], overwritten: bool) -> str:
    parts = [f"older versions of {listed(sorted(generated), 3)}"] * bool(generated)
    if steps:
        newest = ago(time.time() - max(step.time for step in steps))
        parts.append(f"{counted(len(steps), 'step')}, the newest from {newest}")
    parts += ["edits of yours that a forced restore overwrote"] * overwritten
    said = f"The undo store passed snapshots.max_store_gb, so undo can no longer bring back: {'; '.join(parts)}."
    return f"{said} Raise that setting to keep more." if parts else ""


class Retention:
    """Prunes one project's history."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._settings = project.settings.snapshots
        self._limit = self._settings.max_store_gb * 2**30
        self._stamp = project.folder / "pruned"

    def prune_if_due(self) -> Pruned | None:
        """Age is checked once a day, size every time."""
        if not self._stamp.exists():
            self._stamp.touch()
        due = time.time() - self._stamp.stat().st_mtime > DAY or self._project.store.size() > self._limit
        return self.prune() if due else None

    def prune(self) -> Pruned:
        project, store = self._project, self._project.store
        with Lock(project.folder / "pruning.lock"):
            size = store.size()
            self._stamp.touch()
            self._sweep()
            cutoff = time.time() - self._settings.keep_days * DAY
            # The settings that cannot be read may ask to keep more than the defaults do.
            logs = self._idle_logs() if project.has_all_settings else []
            expired = [log for log in logs if _last_used(log) < cutoff]
            logs = [log for log in logs if log not in expired]
            removed = [log.id for log in expired if self._remove(log)]
            with suppress(UnstepError):  # undo never needs these refs
                project.mirror.keep_only(session_ids(project.sessions_folder))
            self._unpin(logs, lambda use: use.time < cutoff)
            store.prune(removed)
            notice = self._make_room(logs) if logs and store.size() > self._limit else ""
            return Pruned(len(removed), max(0, size - store.size()), store.size(), notice)

    def _make_room(self, logs: list[SessionFile]) -> str:
        """Generated trees go first, then whole steps, then the user's overwritten work: each the oldest first."""
        store, upkeep = self._project.store, Upkeep(self._project.store)
        uses = [use for log in logs for use in uses_of(log) if store.has(use.snapshot)]
        steps = [step for log in logs for step in log.timeline.steps.values() if self._is_stored(step)]
        # The newest change stays whole, and the latest turn undoable, even where that alone is over the limit.
        newest = max((step.time for step in steps), default=0)
        latest = max((prompt.time for log in logs for prompt in log.timeline.prompts.values()), default=0)
        whole = {use.snapshot for use in uses if use.time >= newest or use.precious}
        generated: set[str] = set()
        for until in _rounds(use.time for use in uses if use.snapshot not in whole):
            older = {use.snapshot for use in uses if use.time <= until} - whole
            if store.size() > self._limit and (paths := upkeep.give_up_generated(older, spared=whole)):
                generated |= paths
                store.prune(())
        if store.size() > self._limit:
            # Where the latest turn or a running session leaves no room, dropping every small step would gain nothing.
            kept = upkeep.weight(use.snapshot for use in uses if use.time >= min(latest, newest))
            to_gain = upkeep.weight(use.snapshot for use in uses) - kept
            goal = max(self._limit, store.size() - to_gain + self._limit * LEAST_FOR_OLDER)
            older_uses = [use for use in uses if use.time < min(latest, newest)]
            self._drop_oldest(logs, [use for use in older_uses if not use.precious], goal)
            self._drop_oldest(logs, older_uses, goal)
        overwritten = not all(store.has(use.snapshot) for use in uses if use.precious)
        return _notice(generated, [step for step in steps if not self._is_stored(step)], overwritten)

    def _is_stored(self, step: StepRecord) -> bool:
        return bool(step.spans) and all(map(self._project.store.has, ends(step.spans)))

    def _drop_oldest(self, logs: list[SessionFile], uses: list[_Use], goal: float) -> None:
        for until in _rounds(use.time for use in uses):
            if self._project.store.size() <= goal:
                return
            if self._unpin(logs, {use for use in uses if use.time <= until}.__contains__):
                self._project.store.prune(())

    def _idle_logs(self) -> list[SessionFile]:
        folder = self._project.sessions_folder
        logs = []
        for session in set(session_ids(folder)) - set(unfinished_sessions(folder)):
            with suppress(SessionError):  # a newer release's session is not ours to judge
                logs.append(SessionFile(folder, session))
        return logs

    def _unpin(self, logs: list[SessionFile], is_over: Callable[[_Use], bool]) -> bool:
        """The snapshots whose every use is over."""
        store = self._project.store
        unpinned = False
        for log in logs:
            lock = SessionLock(self._project.sessions_folder, log.id)
            if lock.take():  # else it has been resumed meanwhile
                try:
                    log.refresh()
                    uses = list(uses_of(log))
                    old = {use.snapshot for use in uses if is_over(use)}
                    old = store.with_stand_ins(old) - store.with_stand_ins(u.snapshot for u in uses if not is_over(u))
                    names = [name for name, snapshot in store.pinned(log.id).items() if snapshot in old]
                    store.unpin(log.id, names)
                    unpinned |= bool(names)
                finally:
                    lock.release(finished=not log.timeline.open_steps)
        return unpinned

    def _remove(self, log: SessionFile) -> bool:
        lock = SessionLock(self._project.sessions_folder, log.id)
        if not lock.take():
            return False
        try:
            erase(log.scratch)
            log.path.unlink(missing_ok=True)
        finally:
            lock.release()
        return True

    def _sweep(self) -> None:
        """What dead processes left behind."""
        for trial in self._project.folder.glob(f"{TRIAL_PREFIX}*"):
            owner = Lock(trial / TRIAL_LOCK)
            with suppress(OSError):
                if owner.path.exists() and owner.acquire(timeout=0):
                    owner.release()
                    erase(trial)
        if not self._project.running_sessions():
            Claims(self._project.folder).forget()

    def erase_all(self) -> None:
        """Sessions, snapshots, staged work, and the refs in the user's repository."""
        if running := self._project.running_sessions():
            raise UnstepError(
                f"This project has {counted(len(running), 'running session')}, so nothing was erased.",
                hint="Quit them first.",
            )
        with suppress(UnstepError):  # a damaged store is one reason to erase it
            self._project.mirror.keep_only(())
        project = self._project
        for folder in (project.sessions_folder, project.stage_folder.parent, project.store_folder):
            erase(folder)
        for name in ("stage.json", "restore.json"):
            (project.folder / name).unlink(missing_ok=True)
        Claims(project.folder).forget()
