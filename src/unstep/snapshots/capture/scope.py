"""What one capture is asked to cover, and how it reports back."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from unstep.core.paths import PathSet
from unstep.snapshots.errors import CaptureCancelled
from unstep.snapshots.git.paths import OUTSIDE
from unstep.system.spelling import Fold

# Why a path is uncovered.
TOO_LARGE = "larger than snapshots.max_file_mb"
OVER_IGNORED = "ignored, and over snapshots.max_ignored_mb"
OVER_TOTAL = "over half of snapshots.max_store_gb"
TOO_MANY = "past snapshots.max_files"
NO_ROOM = "no room for it on the store's disk"
UNREADABLE = "cannot be read"
VIRTUAL = "a virtual file system"


@dataclass(frozen=True)
class Limits:
    """The budget, in bytes and files."""

    file_size: int
    ignored_size: int
    total_size: int
    files: int


class CaptureScope(NamedTuple):
    """A folder, and which of its paths to capture."""

    root: str
    only: PathSet
    excluded: frozenset[str]
    limits: Limits
    fold: Fold | None = None

    def locate(self, path: str, outside: str) -> str:
        if path.startswith(OUTSIDE):
            return outside + path[len(OUTSIDE) :]
        return f"{self.root.rstrip(os.sep)}{os.sep}{path}" if path else self.root


class Progress:
    """Called as work is done: passes on progress now and then, and a wish to stop."""

    def __init__(self, progress: Callable[[int, int], None] | None, cancel: threading.Event | None) -> None:
        self._progress, self._cancel = progress, cancel
        self._files = self._bytes = 0
        self._due = 0.0

    def __call__(self, files: int = 0, size: int = 0) -> None:
        if self._cancel and self._cancel.is_set():
            raise CaptureCancelled
        self._files += files
        self._bytes += size
        if self._progress and time.monotonic() > self._due:
            self._due = time.monotonic() + 0.05
            self.report()

    def report(self) -> None:
        if self._progress:
            self._progress(self._files, self._bytes)
