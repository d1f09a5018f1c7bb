"""Which sessions have a process, and which lost theirs. The lock dies with its process; its file does not."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from unstep.core.errors import STATE_FOLDER_HINT, SessionError
from unstep.sessions.file import SUFFIX as LOG_SUFFIX
from unstep.system.folders import make_private
from unstep.system.locks import Lock

_SUFFIX = ".running"
HEARTBEAT_SECONDS = 0.25


class SessionLock:
    """One process's right to add turns and steps to a session."""

    def __init__(self, folder: Path, session: str, suffix: str = _SUFFIX) -> None:
        self._path = folder / f"{session}{suffix}"
        self._log = folder / f"{session}{LOG_SUFFIX}"
        self._lock = Lock(self._path)
        self._released = threading.Event()

    def take(self, timeout: float = 0.0) -> bool:
        try:
            make_private(self._path.parent)
            new = not self._path.exists()
            if (taken := self._lock.acquire(timeout)) and new:
                with suppress(OSError):  # until its first beat, the session was last alive when it last wrote
                    os.utime(self._path, (self._log.stat().st_mtime,) * 2)
            return taken
        except OSError as error:
            raise SessionError(
                f"Cannot write to {self._path.parent}: {error.strerror}.", hint=STATE_FOLDER_HINT
            ) from error

    def beat_while(self, busy: Callable[[], bool]) -> None:
        """Keep the file's time current, so that after a crash it tells when the process died."""

        def beat() -> None:
            while not self._released.wait(HEARTBEAT_SECONDS):
                if busy():
                    with suppress(OSError):
                        os.utime(self._path)

        threading.Thread(target=beat, daemon=True).start()

    def release(self, *, finished: bool = True) -> None:
        """Unless `finished`, the next command will look for a step that was cut off."""
        self._released.set()
        if sys.platform == "win32":  # which cannot remove an open file
            self._lock.release()
        if finished:
            with suppress(OSError):
                self._path.unlink()
        self._lock.release()


@contextmanager
def turn_lock(folder: Path, session: str) -> Iterator[None]:
    """Held by a turn, and by whatever moves the conversation, so that neither happens in the middle of the other."""
    lock = SessionLock(folder, session, ".conversing")
    if not lock.take(timeout=0.3):
        raise SessionError(f"Session {session} is in the middle of a turn.", hint="Stop it, or let it finish, first.")
    try:
        yield
    finally:
        lock.release()


def unfinished_sessions(folder: Path) -> list[str]:
    """Those that are running, and those that crashed."""
    return sorted(path.stem for path in folder.glob(f"*{_SUFFIX}"))


def last_heartbeat(folder: Path, session: str) -> float:
    try:
        return (folder / f"{session}{_SUFFIX}").stat().st_mtime
    except OSError:
        return 0.0


def is_running(folder: Path, session: str) -> bool:
    if not (folder / f"{session}{_SUFFIX}").exists():
        return False
    lock = SessionLock(folder, session)
    if not lock.take():
        return True
    lock.release(finished=False)
    return False
