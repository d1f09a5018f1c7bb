"""Room on the state folder's disk, held back while commands run.

A command that fills the disk must leave enough for its closing snapshot, its log entry and its undo. The files that
hold the room have no names, so the system takes it back even from a process that is killed.
"""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from unstep.system.files import PLENTY_OF_INODES, free_inodes

_BYTES = (64 if sys.platform == "linux" else 4) << 20  # elsewhere they have to be written out
_INODES = 96


class Reserve:
    """That room."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[IO[bytes]] = []

    def hold(self) -> None:
        if self._files:
            return
        with suppress(OSError):
            size, inodes = min(_BYTES, shutil.disk_usage(self._folder).free // 3), free_inodes(self._folder)
            for _ in range(min(_INODES, inodes // 3) + 1 if inodes < PLENTY_OF_INODES else 1):
                self._files.append(tempfile.TemporaryFile(dir=self._folder, buffering=0))  # noqa: SIM115
            if sys.platform == "linux":
                os.posix_fallocate(self._files[0].fileno(), 0, size)
            else:
                self._files[0].write(os.urandom(size))

    def release_if_needed(self) -> None:
        with suppress(OSError):
            if self._files and (shutil.disk_usage(self._folder).free < _BYTES or free_inodes(self._folder) < _INODES):
                self.release()

    def release(self) -> None:
        while self._files:
            self._files.pop().close()
