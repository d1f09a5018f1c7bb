"""The patch format that OpenAI's models write: reading one, and finding where its hunks belong."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from unstep.core.errors import ToolError
from unstep.core.text import one_line
from unstep.tools.files.nearest import NotFound, nearest_text
from unstep.tools.files.splices import LineChange

BEGIN = "*** Begin Patch"
FORMAT = (
    "A patch is `*** Begin Patch`; then `*** Add File: PATH` with + lines, `*** Delete File: PATH`, or "
    "`*** Update File: PATH` with hunks (`@@`, then lines that start with a space, - or +); then `*** End Patch`."
)
_FILE = re.compile(r"\*\*\* (Add|Delete|Update) File: *(\S.*?)\s*")
_MOVE = re.compile(r"\*\*\* Move to: *(\S.*?)\s*")
_LINE_NUMBERS = re.compile(r"^-\d+(,\d+)? \+\d+(,\d+)? *(@@.*)?$")  # a habit from unified diffs
_LOOK_ALIKES = str.maketrans("‐‑‒–—―−‘’‚‛“”„‟", "-------''''\"\"\"\"")
# Tried in turn, so that an exact match always wins.
_LIKENESSES: tuple[Callable[[str], str], ...] = (
    str,
    str.rstrip,
    str.strip,
    lambda line: unicodedata.normalize("NFKC", line).translate(_LOOK_ALIKES).strip(),
)


@dataclass
class Hunk:
    """One change, with what leads to it."""

    anchors: list[str] = field(default_factory=list)  # lines that come before it, such as a class and a method
    lines: list[tuple[str, str]] = field(default_factory=list)  # each with its sign
    at_end: bool = False


@dataclass
class FilePatch:
    """What a patch does to one file. One that is added has a single hunk."""

    action: Literal["Add", "Delete", "Update"]
    path: str
    move_to: str = ""
    hunks: list[Hunk] = field(default_factory=list)


def parse_patch(text: str) -> list[FilePatch]:
    lines = text.replace("\r\n", "\n").split("\n")
    marks = [line.rstrip() for line in lines]
    start = next((index for index, line in enumerate(lines) if line.strip() == BEGIN), None)
    if start is None:
        raise ToolError(f"The patch has no line `{BEGIN}`, so nothing was changed.", hint=FORMAT)
    end = max((index for index, line in enumerate(marks) if line == "*** End Patch"), default=0)
    if end <= start:
        raise ToolError(
            "The patch has no line `*** End Patch`, so it may be cut off. Nothing was changed.", hint=FORMAT
        )
    files: list[FilePatch] = []
    for number in range(start + 1, end):
        line = lines[number]
        if header := _FILE.fullmatch(line):
            files.append(FilePatch(header[1], header[2]))  # type: ignore[arg-type]
        elif marks[number] in (BEGIN, "*** End Patch"):  # several patches, one after the other
            continue
        elif not (_take(files[-1], line) if files else not line.strip()):
            message = (
                f"Line {number + 1} of the patch cannot stand there: {one_line(line, 100)!r}. Nothing was changed."
            )
            raise ToolError(message, hint=FORMAT)
    for file in files:
        for hunk in file.hunks:
            while hunk.lines and hunk.lines[-1] == ("", ""):  # an empty line after a hunk only sets the next apart
                hunk.lines.pop()
        file.hunks = [hunk for hunk in file.hunks if hunk.lines]
        if file.action == "Update" and not (file.hunks or file.move_to):
            raise ToolError(f"The patch has no hunk for {one_line(file.path)}. Nothing was changed.", hint=FORMAT)
    if not files:
        raise ToolError("The patch names no file.", hint=FORMAT)
    return files


def _take(file: FilePatch, line: str) -> bool:
    """Adds a line to a file's part of the patch. False if it has no place there."""
    if line.startswith("\\ No newline") or (file.action == "Delete" and not line.strip()):
        return True
    if file.action == "Update" and (move := _MOVE.fullmatch(line)) and not file.move_to:
        file.move_to = move[1]
        return True
    opens = line.startswith("@@")
    if not file.hunks or (opens and file.hunks[-1].lines and file.action == "Update"):
        file.hunks.append(Hunk())
    hunk = file.hunks[-1]
    if opens:
        anchor = _LINE_NUMBERS.sub("", line[2:].strip()).removesuffix("@@").strip()
        hunk.anchors += [anchor] if anchor else []
    elif line.rstrip() == "*** End of File":
        hunk.at_end = True
    elif line[:1] in {"Add": ("", "+"), "Update": ("", " ", "-", "+"), "Delete": ("-",)}[file.action]:
        hunk.lines += [(line[:1], line[1:])] if line or hunk.lines else []
    else:
        return False
    return True


def line_changes(lines: list[str], hunks: list[Hunk], name: str, *, unread: bool) -> list[LineChange]:
    """Each hunk belongs at its first match after the one before it. Context lines stay as the file has them."""
    changes: list[LineChange] = []
    cursor = 0
    for number, hunk in enumerate(hunks, 1):
        old = [text for sign, text in hunk.lines if sign != "+"]
        at = _place(lines, hunk, old, cursor)
        if at is None:
            hint = nearest_text(lines, "\n".join(old or hunk.anchors), unread=unread)
            raise NotFound(f"Hunk {number} has no clear place in {name}, so no file was changed.", hint=hint)
        for sign, text in hunk.lines:
            changes += [(at, at, [text])] if sign == "+" else [(at, at + 1, [])] if sign == "-" else []
            at += sign != "+"
        cursor = at if old or hunk.anchors else cursor
    return _merged(sorted(changes, key=lambda change: change[:2]), name)


def _merged(changes: list[LineChange], name: str) -> list[LineChange]:
    merged: list[LineChange] = []
    for start, end, added in changes:
        if merged and start < merged[-1][1]:
            raise ToolError(f"Two hunks change line {start + 1} of {name}, so no file was changed.", hint="Join them.")
        if merged and start == merged[-1][1]:
            merged[-1][2].extend(added)
            merged[-1] = (merged[-1][0], end, merged[-1][2])
        else:
            merged.append((start, end, added))
    return merged


def _place(lines: list[str], hunk: Hunk, old: list[str], cursor: int) -> int | None:
    start: int | None = cursor
    for anchor in hunk.anchors:
        start = None if start is None else _after(lines, anchor, start) or _after(lines, anchor, 0)
    if not old:
        return start if hunk.anchors and not hunk.at_end else len(lines)
    if hunk.at_end and (found := _matches(lines, old, max(0, len(lines) - len(old)))):
        return found[0]
    if start is not None:
        repeats_anchor = bool(hunk.anchors) and lines[start - 1].strip() == old[0].strip()
        if found := _matches(lines, old, start - repeats_anchor):
            return found[0]
    found = _matches(lines, old, 0)  # out of order, or with a wrong anchor: only a single match is clear
    return found[0] if len(found) == 1 else None


def _after(lines: list[str], anchor: str, start: int) -> int | None:
    """Models often give only the start of the line, such as `def total`."""
    found = _matches(lines, [anchor], start, _LIKENESSES[2:])
    begins = re.compile(re.escape(anchor) + r"(?!\w)").match
    found = found or [index for index in range(start, len(lines)) if begins(lines[index].strip())]
    return found[0] + 1 if found else None


def _matches(
    lines: list[str], wanted: list[str], start: int, likenesses: tuple[Callable[[str], str], ...] = _LIKENESSES
) -> list[int]:
    for plain in likenesses:
        have, want = [plain(line) for line in lines[start:]], [plain(line) for line in wanted]
        if found := [start + n for n, line in enumerate(have) if line == want[0] and have[n : n + len(want)] == want]:
            return found
    return []
