"""Keeps a project's history within its age and its size, dropping the oldest first."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from unstep.core.errors import SessionError, UnstepError
from unstep.core.text import counted
from unstep.history.other_sessions import Claims
from unstep.history.project import Project
from unstep.sessions.catalog import session_ids
from unstep.sessions.entries import JobWroteEntry, RestoreEntry, StepEndEntry, StepStartEntry
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import SessionLock, unfinished_sessions
from unstep.system.files import erase
from unstep.system.locks import Lock

DAY = 86400
TRIAL_PREFIX = "bisect-"
TRIAL_LOCK = "lock"
SHARE_PER_ROUND = 4  # over the size limit, a quarter of what is left goes before the store is measured again


@dataclass(frozen=True)
class Pruned:
    """What pruning removed, and how many bytes are left."""

    sessions: int
    freed: int
    size: int


def _uses(log: SessionFile) -> Iterator[tuple[float, str]]:
    """Each snapshot that an entry needs, with the entry's time. Both ends of a step count from its end."""
    for entry in log.entries.values():
        if entry.type == "marked":
            yield entry.time, entry.snapshot
        elif isinstance(entry, StepStartEntry | StepEndEntry | JobWroteEntry | RestoreEntry):
            yield from ((entry.time, snapshot) for span in entry.spans for snapshot in (span.before, span.after))


def _last_used(log: SessionFile) -> float:
    times = [entry.time for entry in log.entries.values()]
    return log.path.stat().st_mtime if log.damaged_lines or not times else max(times)


class Retention:
    """Prunes one project's history."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._settings = project.settings.snapshots
        self._stamp = project.folder / "pruned"

    def _over_size(self) -> bool:
        return self._project.store.size() > self._settings.max_store_gb * 2**30

    def prune_if_due(self) -> None:
        """Age is checked once a day, size every time."""
        if not self._stamp.exists():
            self._stamp.touch()
        if time.time() - self._stamp.stat().st_mtime > DAY or self._over_size():
            self.prune()

    def prune(self) -> Pruned:
        store = self._project.store
        with Lock(self._project.folder / "pruning.lock"):
            self._stamp.touch()
            self._sweep()
            cutoff = time.time() - self._settings.keep_days * DAY
            # The settings that cannot be read may ask to keep more than the defaults do.
            logs = self._idle_logs() if self._project.has_all_settings else []
            expired = [log for log in logs if _last_used(log) < cutoff]
            logs = [log for log in logs if log not in expired]
            removed = [log.id for log in expired if self._remove(log)]
            self._unpin_before(logs, cutoff)
            freed = store.prune(removed)
            # The latest turn stays undoable, even where it alone is over the limit.
            latest = max((prompt.time for log in logs for prompt in log.timeline.prompts.values()), default=0)
            times = sorted({at for log in logs for at, _ in _uses(log) if cutoff <= at < latest})
            while times and self._over_size():
                times = times[max(1, len(times) // SHARE_PER_ROUND) :]
                if self._unpin_before(logs, times[0] if times else latest):
                    freed += store.prune(())
            return Pruned(len(removed), freed, store.size())

    def _idle_logs(self) -> list[SessionFile]:
        folder = self._project.sessions_folder
        logs = []
        for session in set(session_ids(folder)) - set(unfinished_sessions(folder)):
            with suppress(SessionError):  # a newer release's session is not ours to judge
                logs.append(SessionFile(folder, session))
        return logs

    def _unpin_before(self, logs: list[SessionFile], cutoff: float) -> bool:
        store = self._project.store
        unpinned = False
        for log in logs:
            lock = SessionLock(self._project.sessions_folder, log.id)
            if lock.take():  # else it has been resumed meanwhile
                try:
                    log.refresh()
                    uses = list(_uses(log))
                    old = {snapshot for _, snapshot in uses} - {snapshot for at, snapshot in uses if at >= cutoff}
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
