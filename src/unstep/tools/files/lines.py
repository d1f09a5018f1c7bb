"""The lines of a file that is too large to hold. Imports nothing heavy."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from unstep.system.decoding import is_binary

MAX_WHOLE_BYTES = 32 << 20
_MAX_LINE = 1 << 20


def stream_lines(path: Path) -> Iterator[str] | None:
    """Each is cut at a million characters. None if the file is binary."""
    with path.open("rb") as file:
        head = file.read(_MAX_LINE)
    return None if is_binary(head) else _stream(path, "utf-16" if head.startswith(codecs.BOM_UTF16) else "utf-8-sig")


def _stream(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding, errors="replace", newline="\n") as text:
        while line := text.readline(_MAX_LINE):
            yield line.removesuffix("\n").removesuffix("\r")
            while line and not line.endswith("\n"):
                line = text.readline(_MAX_LINE)
