"""Puts bytes in a file, or leaves it as it was."""

import os
import stat
from contextlib import suppress
from io import FileIO
from pathlib import Path


def create(path: Path, data: bytes, mode: int | None = None) -> list[Path]:
    """Returns the file and the folders that it made, innermost first."""
    made = [folder for folder in path.parents if not os.path.lexists(folder)]
    try:
        if made:
            path.parent.mkdir(parents=True, exist_ok=True)
        with FileIO(path, "x") as file:
            made.insert(0, path)
            if mode is not None:
                path.chmod(mode)
            _put(file, 0, data)
        return made
    except OSError:
        for leftover in made:
            with suppress(OSError):
                (os.unlink if leftover == path else os.rmdir)(leftover)
        raise


def overwrite(path: Path, old: bytes, new: bytes) -> None:
    """In place, which is the only way to keep hard links, owner, ACLs and extended attributes all at once."""
    mode = path.stat().st_mode
    with FileIO(path, "r+") as file:
        try:
            _put(file, len(old), new[len(old) :])  # grow first: a full disk fails here, with the old bytes untouched
        except OSError:
            file.truncate(len(old))
            raise
        try:
            _put(file, 0, new[: len(old)])
            file.truncate(len(new))
        except OSError:
            reached = file.tell()
            file.truncate(len(old))
            _put(file, 0, old[:reached])
            raise
    if mode & (stat.S_ISUID | stat.S_ISGID):  # writing clears these
        with suppress(OSError):
            path.chmod(mode)


def _put(file: FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
