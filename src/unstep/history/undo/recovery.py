"""What the next command does first, after a process died."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from unstep.history.other_sessions import WriteLock
from unstep.history.recorder import Recorder
from unstep.history.undo.restorer import Restorer
from unstep.sessions.entries import RestoreEntry
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import SessionLock, unfinished_sessions


class Recovery(NamedTuple):
    """Finishes a restore that was cut off, and closes cut-off steps before later work could be taken for theirs."""

    log: SessionFile
    recorder: Recorder
    restorer: Restorer
    lock: WriteLock

    async def run(self) -> RestoreEntry | None:
        """The caller holds the lock. Returns the restore that it finished, if that was this session's."""
        self.recorder.reserve.release_if_needed()
        finished = await self.restorer.recover()
        folder = self.log.path.parent
        damaged = [self.log.id] * bool(self.log.timeline.open_steps)  # its process may have ended it, in a lost line
        for session in dict.fromkeys(unfinished_sessions(folder) + damaged):
            lock = SessionLock(folder, session)
            if session == self.log.id and self.recorder.owns:
                await self.recorder.close_abandoned_steps()
            elif lock.take():
                closed = False
                try:
                    log = self.log if session == self.log.id else SessionFile(folder, session)
                    closed = await self.recorder.for_session(log).close_abandoned_steps(crashed=True)
                finally:
                    lock.release(finished=closed)
            elif session == self.log.id:  # it is running in another process
                await self.recorder.jobs.catch_up()
        return finished

    @asynccontextmanager
    async def settled(self) -> AsyncIterator[RestoreEntry | None]:
        """Nothing else writes, and nothing is left half done."""
        async with self.lock.held():
            self.log.refresh()
            yield await self.run()
