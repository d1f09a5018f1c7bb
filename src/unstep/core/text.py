"""Small pieces of wording and text hygiene. Imports nothing heavy: the prompt's first paint uses it."""

import re
from collections.abc import Sequence

# Terminal controls, overrides that reorder what is shown, and bytes that were not valid text.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    if code < 0x100 or 0xDC80 <= code <= 0xDCFF:
        return f"\\x{code & 0xFF:02x}"
    return f"\\u{code:04x}"


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey."""
    return _UNSAFE.sub(_escape, text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 0) -> str:
    """Printable text with its line breaks spelled out, cut to `width` if one is given."""
    line = printable(text).replace("\n", "\\n").replace("\t", " ")
    return line[: width - 1] + "…" if width and len(line) > width else line


def first_line(text: str, width: int = 72) -> str:
    head, _, rest = text.strip().partition("\n")
    return one_line(head.rstrip() + (" …" if rest else ""), width)


def split_lines(text: str) -> list[str]:
    """A lone CR ends a line only in a file that has no LF, as for git and compilers."""
    lines = text.replace("\r\n", "\n").split("\n" if "\n" in text else "\r")
    return lines if lines[-1] else lines[:-1]


def clipped(text: str, length: int) -> str:
    """With the middle left out, if it is longer than that."""
    return text if len(text) <= length else f"{text[: length // 2]}\n[…]\n{text[-length // 2 :]}"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block that nothing in `text` can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(one_line(item) for item in items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def size(count: float) -> str:
    for unit in ("B", "KB", "MB"):
        if count < 1024:
            return f"{count:.0f} {unit}"
        count /= 1024
    return f"{count:.1f} GB"


def ago(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= length:
            return f"{int(seconds // length)}{unit} ago"
    return "just now"
