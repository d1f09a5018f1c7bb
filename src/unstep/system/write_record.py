"""The file in which one step's writes are noted, each before it happens. Imports only the standard library.

It only ever excuses paths, so any doubt about it is settled by removing it.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from unstep.system.spelling import folded

PATH, TREE, INODE, TIME, PROCESS = b"=", b"/", b"#", b"@", b"p"  # a note's first byte
PERIOD_SECONDS = 0.25  # a job's notes come in periods, each headed by its time, so that old ones can lapse


@cache
def _header() -> bytes:
    """Notes are not synced, so after a power cut some may be missing. Such a record has another boot's id."""
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id", "rb") as file:
        return b"writes 1 " + file.read().strip()
    return b"writes 1"


def notes_for(kind: bytes, path: bytes, info: os.stat_result | None) -> list[bytes]:
    """A file with several names changes under all of them."""
    shared = info is not None and info.st_nlink > 1 and not stat.S_ISDIR(info.st_mode)
    return [kind + path, b"%b%d" % (INODE, info.st_ino)] if info and shared else [kind + path]


class Writes(NamedTuple):
    """What a record holds. Paths are absolute and folded."""

    paths: frozenset[str]
    trees: frozenset[str]  # renamed, with all that is below them
    inodes: frozenset[str]
    supervisor: int = 0  # the ancestor of a job's processes
    resume_at: int = 0  # the offset of the first period that was not over when it was read

    @property
    def is_empty(self) -> bool:
        return not (self.paths or self.trees or self.inodes)

    def with_files(self, files: Iterable[str]) -> "Writes":
        return self._replace(paths=self.paths | {*map(folded, files)})


class WriteRecord(NamedTuple):
    """One such file."""

    path: str

    def start(self, *files: str) -> None:
        """With the files that the step is known to write."""
        notes = [_header()]
        for file in files:
            notes += notes_for(PATH, os.fsencode(file), os.stat(file) if os.path.exists(file) else None)
        try:
            os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            with open(self.path, "wb") as record:
                record.write(b"\0".join([*notes, b""]))
        except OSError:
            self.discard()

    def discard(self) -> None:
        with suppress(OSError):
            os.unlink(self.path)

    def size(self) -> int | None:
        with suppress(OSError):
            return os.stat(self.path).st_size
        return None

    def read(self, offset: int = 0, over_by: float = 0.0) -> Writes | None:
        """None unless it can be trusted. Periods that began before `over_by` count as over."""
        try:
            with open(self.path, "rb") as record:
                header, first, *_ = *record.read(128).split(b"\0"), b""
                record.seek(offset)
                *notes, _ = record.read().split(b"\0")  # the last is empty, or its write has yet to be let through
        except OSError:
            return None
        if header != _header():
            return None
        for note in takewhile(lambda note: note[:1] != TIME or float(note[1:]) < over_by, notes):
            offset += len(note) + 1
        kinds = (PATH, TREE, INODE)
        paths, trees, inodes = (frozenset(folded(os.fsdecode(n[1:])) for n in notes if n[:1] == k) for k in kinds)
        return Writes(paths, trees, inodes, int(first[1:]) if first[:1] == PROCESS else 0, offset)
