"""Tells the model why its old_text did not match."""

import re
import unicodedata
from collections import Counter
from difflib import SequenceMatcher, get_close_matches
from heapq import nlargest

from unstep.core.errors import ToolError
from unstep.core.text import one_line

_MAX_SHOWN_LINES = 30
_MAX_WIDTH = 400
_MAX_EXCERPT = 3000  # characters
_AROUND = 6  # lines


class NotFound(ToolError):
    """The text to change is not in the file."""


def excerpt(lines: list[str], places: list[int]) -> str:
    """For a model that has not read the file: all of a short one, or else the lines around those places."""
    whole = sum(len(line) + 4 for line in lines) <= _MAX_EXCERPT
    near = sorted({n for place in places for n in range(max(0, place - _AROUND), min(len(lines), place + _AROUND + 1))})
    rows = [f"{n + 1}\t{_part(lines[n], '')}" for n in (range(len(lines)) if whole else near)]
    heading = "The whole file is" if whole else f"Of its {len(lines):,} lines, some are"
    return f" {heading}:\n" + "\n".join(rows) if rows else " The file is empty."


def nearest_text(lines: list[str], wanted: str, *, unread: bool = False) -> str:
    """The stretch of `lines` most like `wanted`, and how it differs. If the file is `unread`, more of it."""
    wanted_lines = wanted.strip("\n").split("\n")
    numbered = all(re.match(r"\s*\d+(\t|$)", line) for line in wanted_lines)
    if numbered:
        wanted_lines = [re.sub(r"^\s*\d+\t?", "", line) for line in wanted_lines]
    start = _best_start(lines, wanted_lines)
    if start is None and unread:
        words = {word.lower() for word in re.findall(r"[^\W_]{3,}", wanted)[:20]}
        likely = nlargest(3, range(len(lines)), key=lambda n: sum(len(w) for w in words if w in lines[n].lower()))
        return f"Copy the text exactly, and try again.{excerpt(lines, likely)}"
    if start is None:
        return "Nothing in the file is like it. Read the file again."
    found = lines[start : start + len(wanted_lines)]
    first = next((i for i, (a, b) in enumerate(zip(found, wanted_lines, strict=False)) if a != b), 0)
    skipped = max(0, first - _MAX_SHOWN_LINES // 2) if len(found) > _MAX_SHOWN_LINES else 0
    rows = enumerate(found[skipped : skipped + _MAX_SHOWN_LINES], start + skipped + 1)
    nearest = "\n".join(f"{number}\t{_part(line, wanted_lines[0])}" for number, line in rows)
    reason = "Leave out the line numbers." if numbered else _reason(found[first], wanted_lines[first], start + first)
    if unread and len(found) <= _AROUND and all(len(line) <= _MAX_WIDTH for line in found):
        return f"{reason} Copy the text exactly, and try again.{excerpt(lines, [start + first])}".lstrip()
    return f"{reason} The nearest text is:\n{nearest}".lstrip()


def _reason(found: str, wanted: str, index: int) -> str:
    if found == wanted:
        return ""
    if "".join(found.split()) == "".join(wanted.split()):
        return f"Line {index + 1} differs only in whitespace: it is {found[:_MAX_WIDTH]!r}."
    if unicodedata.normalize("NFKC", found) == unicodedata.normalize("NFKC", wanted):
        return f"Line {index + 1} has look-alike characters: it is {one_line(ascii(found), _MAX_WIDTH)}."
    return f"It first differs at line {index + 1}."


def _part(line: str, wanted: str) -> str:
    """Of a long line, the part most like what is wanted."""
    if len(line) <= _MAX_WIDTH:
        return line
    start = max(0, line.find(wanted.strip()[:20]) - 40)
    return f"{'…' if start else ''}{line[start : start + _MAX_WIDTH]}…"


def _best_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that is in both votes for an alignment; failing that, the longest wanted line finds its like."""
    offsets = {line.strip(): offset for offset, line in enumerate(wanted) if line.strip()}
    if not offsets:
        return None
    stripped = [line.strip() for line in lines]
    votes: Counter[int] = Counter()
    for index, line in enumerate(stripped):
        if line in offsets:
            votes[max(0, index - offsets[line])] += len(line)
    longest = max(offsets, key=len)
    starts = [start for start, _ in votes.most_common(5)]
    starts += [max(0, index - offsets[longest]) for index in _like(stripped, longest[:_MAX_WIDTH])]
    goal = "\n".join(line.strip() for line in wanted)[:2000]

    def likeness(start: int) -> float:
        return SequenceMatcher(None, "\n".join(stripped[start : start + len(wanted)])[:2000], goal).ratio()

    return max(starts, key=likeness, default=None)


def _like(lines: list[str], wanted: str) -> list[int]:
    words = re.findall(r"\w+", wanted)[:12]
    likely = nlargest(300, range(len(lines)), key=lambda index: sum(len(w) for w in words if w in lines[index]))
    by_text = {lines[index][:_MAX_WIDTH]: index for index in reversed(likely)}
    close = [by_text[line] for line in get_close_matches(wanted, by_text, 3, 0.5)]
    return close or [index for index in likely[:1] if sum(word in lines[index] for word in words) * 2 > len(words)]
