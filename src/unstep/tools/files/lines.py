"""A file's lines, numbered alike by read, edit and grep. Imports nothing heavy."""

import io
from collections.abc import Iterator
from pathlib import Path

from unstep.system.decoding import detect_encoding, readable

MAX_WHOLE_BYTES = 32 << 20
_MAX_LINE = 1 << 20


def split_lines(text: str) -> list[str]:
    """A lone CR ends a line only in a file that has no LF, as for git and compilers."""
    lines = readable(text).replace("\r\n", "\n").split("\n" if "\n" in text else "\r")
    return lines if lines[-1] else lines[:-1]


def stream_lines(path: Path) -> Iterator[str] | None:
    """The lines of a file too large to hold, each cut at a million characters. None if it is binary."""
    with path.open("rb") as file:
        encoding = detect_encoding(file.read(_MAX_LINE))
    return encoding and _stream(path, encoding.name, len(encoding.mark))


def _stream(path: Path, encoding: str, start: int) -> Iterator[str]:
    with path.open("rb") as file:
        file.seek(start)
        text = io.TextIOWrapper(file, encoding, "replace", newline="\n")
        while line := text.readline(_MAX_LINE):
            yield line.removesuffix("\n").removesuffix("\r")
            while line and not line.endswith("\n"):
                line = text.readline(_MAX_LINE)
