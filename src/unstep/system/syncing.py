"""Getting writes onto the disk, so that they survive a power cut. Imports nothing heavy.

Waiting for the disk is the cost, and it serves many requests in the time of one. So files are synced in groups.
"""

import errno
import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

if sys.platform == "darwin":
    import fcntl

_MOST_OPEN = 96
_BETWEEN_HEAD_STARTS = 1000  # files, after which the disk starts on them while more are written
_THREADS = 16
_UNSUPPORTED = (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF)


class SyncGroup:
    """Open files and folders that reach the disk together, when the block ends without an error."""

    def __init__(self) -> None:
        self._waiting: list[int] = []
        self._disks: dict[int, int] = {}  # something open on each file system
        self._crowded = False
        self._added = 0
        self._ahead: list[Future[None]] = []

    def __enter__(self) -> Self:
        return self

    def add(self, descriptor: int) -> None:
        """The caller may close it."""
        if (device := os.fstat(descriptor).st_dev) not in self._disks:
            self._disks[device] = os.dup(descriptor)
        if not self._crowded:
            self._waiting.append(os.dup(descriptor))
        if len(self._waiting) == _MOST_OPEN:
            # Linux can sync a whole file system, which is quicker for many files but waits for others' writes too.
            self._crowded = sys.platform == "linux"
            if not self._crowded:
                _sync_each(self._waiting)
            self._close_waiting()
        self._added += 1
        if self._crowded and not self._added % _BETWEEN_HEAD_STARTS and all(each.done() for each in self._ahead[-1:]):
            self._ahead.append(_threads().submit(_finish, self._disks[device], whole=True))

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            errors = [error for each in self._ahead if (error := each.exception())]  # a disk reports each only once
            if not failure:
                if errors:
                    raise errors[0]
                _sync_each(self._waiting)
                for descriptor in self._disks.values():
                    _finish(descriptor, whole=self._crowded)
        finally:
            self._waiting += self._disks.values()
            self._close_waiting()

    def _close_waiting(self) -> None:
        while self._waiting:
            os.close(self._waiting.pop())


@cache
def _threads() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_THREADS, "sync")


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_threads.cache_clear)  # the child has none of them


def _sync_each(descriptors: list[int]) -> None:
    failures: list[OSError] = []

    def sync(first: int) -> None:
        for descriptor in descriptors[first::_THREADS]:
            try:
                os.fsync(descriptor)
            except OSError as error:
                failures.extend([error] * (error.errno not in _UNSUPPORTED))

    others = [_threads().submit(sync, first) for first in range(1, min(_THREADS, len(descriptors)))]
    sync(0)
    for other in others:
        other.result()
    if failures:
        raise failures[0]


def _finish(descriptor: int, *, whole: bool) -> None:
    if sys.platform == "darwin":
        with suppress(OSError):  # its fsync leaves the data in the drive's cache; network disks have no such call
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    elif whole:
        import ctypes

        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def sync_file(descriptor: int) -> None:
    with SyncGroup() as group:
        group.add(descriptor)


def sync_paths(paths: Iterable[str | Path]) -> None:
    """A new name needs its folder among them. What is gone is passed over, and on Windows so is every folder."""
    flags = os.O_RDWR if sys.platform == "win32" else os.O_RDONLY
    with SyncGroup() as group:
        for path in paths:
            try:
                descriptor = os.open(path, flags)
            except (FileNotFoundError, PermissionError):
                continue
            try:
                group.add(descriptor)
            finally:
                os.close(descriptor)


class Unsynced:
    """Paths that have been written, and have yet to be synced. Any thread may use it."""

    def __init__(self) -> None:
        self._paths: set[str] = set()
        self._adding, self._syncing = threading.Lock(), threading.Lock()

    def add(self, *paths: str | Path) -> None:
        with self._adding:
            self._paths.update(map(str, paths))

    def sync(self, *also: str | Path) -> None:
        """Returns once all that was added before the call is on disk, whichever thread syncs it."""
        with self._syncing:
            with self._adding:
                paths, self._paths = self._paths, set()
            try:
                sync_paths([*paths, *also])
            except BaseException:
                self.add(*paths)
                raise
