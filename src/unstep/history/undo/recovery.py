"""What the next command does first, after a process died."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from unstep.core.events import Noticed
from unstep.history.recorder import Recorder
from unstep.history.undo.restorer import Restorer
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import SessionLock, unfinished_sessions


async def recover(recorder: Recorder) -> None:
    """Finish a restore that was cut off, and close cut-off steps before later work could be taken for theirs."""
    await Restorer(recorder).recover()
    folder = recorder.project.sessions_folder
    for session in unfinished_sessions(folder):
        lock = SessionLock(folder, session)
        if session == recorder.log.id and recorder.owns:
            await _close_steps(recorder)
        elif lock.take():
            closed = False
            try:
                log = recorder.log if session == recorder.log.id else SessionFile(folder, session)
                closed = await _close_steps(Recorder(recorder.project, log, recorder.trees, recorder.emit))
            finally:
                lock.release(finished=closed)


@asynccontextmanager
async def settled(recorder: Recorder) -> AsyncIterator[None]:
    """Nothing else writes, and nothing is left half done."""
    async with recorder.alone():
        await recover(recorder)
        yield


async def _close_steps(recorder: Recorder) -> bool:
    recorder.log.refresh()
    abandoned = recorder.abandoned_steps()
    for step in abandoned:
        if await recorder.end(step, "interrupted", died=recorder.last_seen_running(step)):
            text = f"Step {step} of session {recorder.log.id} was cut off. What it changed can be undone."
            recorder.emit(Noticed(text=text))
    return not recorder.abandoned_steps()
