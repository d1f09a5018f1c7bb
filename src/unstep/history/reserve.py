"""Room on the state folder's disk, held back while commands run.

A command that fills the disk must leave enough for its closing snapshot, its log entry and its undo. The file that
holds the room has no name, so the system takes it back even from a process that is killed.
"""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

_WANTED = (64 if sys.platform == "linux" else 4) << 20  # elsewhere it has to be written out


class Reserve:
    """That room."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None

    def hold(self) -> None:
        if self._file is None:
            with suppress(OSError):
                size = min(_WANTED, shutil.disk_usage(self._folder).free // 3)
                self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115 - until `release`
                if sys.platform == "linux":
                    os.posix_fallocate(self._file.fileno(), 0, size)
                else:
                    self._file.write(os.urandom(size))

    def release_if_needed(self) -> None:
        with suppress(OSError):
            if self._file and shutil.disk_usage(self._folder).free < _WANTED:
                self.release()

    def release(self) -> None:
        if file := self._file:
            self._file = None
            file.close()
