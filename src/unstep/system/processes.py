"""What other processes are doing."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple


class Writer(NamedTuple):
    """A process that has a file open for writing."""

    path: str
    pid: int
    program: str


def descendants(ancestors: Iterable[int]) -> list[int]:
    import psutil

    found: list[int] = []
    for ancestor in ancestors:
        with suppress(psutil.Error):
            found += (process.pid for process in psutil.Process(ancestor).children(recursive=True))
    return found


def writers(folders: Iterable[str], pids: Iterable[int] | None = None) -> list[Writer]:
    """Below those folders, among those processes or all others that can be seen.

    Windows gives none: it refuses to replace an open file by itself.
    """
    prefixes = tuple(os.path.join(folder, "") for folder in folders)
    if sys.platform == "linux":
        found = []
        for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} if pids is None else pids:
            with suppress(OSError):
                if pid != os.getpid() and (paths := {*_open_for_writing(pid, prefixes)}):
                    with open(f"/proc/{pid}/comm", errors="replace") as name:
                        program = name.read().strip()
                    found += [Writer(path, pid, program) for path in paths]
        return found
    return [] if sys.platform == "win32" else list(_database_users(prefixes))


def mapped_for_writing(pid: int) -> Iterator[str]:
    """On Linux. Such a file can change long after its descriptor was closed."""
    with suppress(OSError), open(f"/proc/{pid}/maps", "rb") as maps:
        for fields in (line.rstrip(b"\n").split(None, 5) for line in maps):
            if fields[1].endswith(b"s") and len(fields) == 6:
                yield os.fsdecode(fields[5])


def _open_for_writing(pid: int, prefixes: tuple[str, ...]) -> Iterator[str]:
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{descriptor}"
        with suppress(OSError):
            if (path := os.readlink(link)).startswith(prefixes) and os.lstat(link).st_mode & 0o200:
                yield path


def _database_users(prefixes: tuple[str, ...]) -> Iterator[Writer]:
    """macOS does not tell psutil how a file was opened, so only databases count."""
    import psutil

    for process in psutil.process_iter(["name", "open_files"]):
        for file in process.info["open_files"] or ():
            if file.path.startswith(prefixes) and file.path.endswith((".db", ".sqlite", ".sqlite3", "-wal")):
                yield Writer(file.path, process.pid, process.info["name"])
