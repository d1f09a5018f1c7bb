"""Turns bytes into text."""

import codecs
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# Rare enough that a short file which looks like one of these is more likely the commonest, Windows-1252.
_UNLIKELY = (
    *(f"mac{name}" for name in ("cyrillic", "greek", "iceland", "latin2", "roman", "turkish")),
    *(f"cp{number}" for number in (437, 720, 737, 775, *range(850, 866), 869, 1006, 1125)),
    *(f"iso8859-{number}" for number in (3, 4, 10, 13, 14, 16)),
)
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
NOT_TEXT = "binary, or UTF-16 without a byte order mark"

logging.getLogger("bs4.dammit").disabled = True  # `lossy` says it, and standard error may be the user's screen


class Decoded(NamedTuple):
    """Text, and how it was stored."""

    text: str
    encoding: str = "utf-8"
    mark: bytes = b""  # the byte order mark
    lossy: bool = False  # no encoding fits, so some bytes became U+FFFD


def is_binary(data: bytes) -> bool:
    return b"\0" in data and not data.startswith(_WIDE_MARKS)


def decode(data: bytes, declared: str | None = None) -> Decoded:
    if data.isascii() and not declared:  # the library would say the same, and takes a tenth of a second to import
        return Decoded(data.decode())
    from bs4 import UnicodeDammit

    found = UnicodeDammit(data, user_encodings=[declared or "utf-8"], exclude_encodings=_UNLIKELY)
    return Decoded(
        found.unicode_markup or "",
        codecs.lookup(found.original_encoding or "utf-8").name,
        data[: len(data) - len(found.markup)],
        found.contains_replacement_characters,
    )


MAX_WHOLE_BYTES = 32 << 20
_MAX_LINE = 1 << 20


def stream_lines(path: Path) -> Iterator[str] | None:
    """The lines of a file too large to hold, each cut at a million characters. None if it is binary."""
    with path.open("rb") as file:
        head = file.read(_MAX_LINE)
    return None if is_binary(head) else _stream(path, "utf-16" if head.startswith(codecs.BOM_UTF16) else "utf-8-sig")


def _stream(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding, errors="replace", newline="\n") as text:
        while line := text.readline(_MAX_LINE):
            yield line.removesuffix("\n").removesuffix("\r")
            while line and not line.endswith("\n"):
                line = text.readline(_MAX_LINE)
