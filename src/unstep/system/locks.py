"""Locks on files, which the system releases when their process dies. They exclude threads as well."""

import math
import os
import sys
import threading
import time
from pathlib import Path

if sys.platform == "win32":
    import ctypes
    import msvcrt

    def _lock(descriptor: int, shared: bool) -> bool:
        fail_at_once, exclusive = 1, 2
        # Windows locks are mandatory, so the locked byte lies far past anything that is read.
        overlapped = (ctypes.c_uint64 * 4)(0, 0, 1 << 62, 0)
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
        flags = fail_at_once | (0 if shared else exclusive)
        return bool(ctypes.windll.kernel32.LockFileEx(handle, flags, 0, 1, 0, overlapped))

else:
    import fcntl

    def _lock(descriptor: int, shared: bool) -> bool:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


def try_lock(path: Path, *, shared: bool = False) -> int | None:
    """An open descriptor that holds the lock until it is closed, or None if someone else has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o600)
    held = False
    try:
        held = _lock(descriptor, shared)
    finally:
        if not held:
            os.close(descriptor)
    return descriptor if held else None


class Lock:
    """A lock on a file, for one holder or shared among readers. The file may be removed while it is held."""

    def __init__(self, path: Path, *, shared: bool = False) -> None:
        self.path = path
        self._shared = shared
        self._descriptor: int | None = None

    def acquire(self, timeout: float = math.inf, cancel: threading.Event | None = None) -> bool:
        deadline = time.monotonic() + timeout
        while True:
            descriptor = try_lock(self.path, shared=self._shared)
            if descriptor is None:
                if time.monotonic() >= deadline or (cancel and cancel.is_set()):
                    return False
                time.sleep(0.004)
            elif os.fstat(descriptor).st_nlink:
                self._descriptor = descriptor
                return True
            else:  # its last holder removed the file after we had opened it
                os.close(descriptor)

    def release(self) -> None:
        if (descriptor := self._descriptor) is not None:
            self._descriptor = None
            os.close(descriptor)

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()
