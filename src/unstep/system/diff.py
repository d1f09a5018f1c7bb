"""Compares texts line by line, with libgit2."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from unstep.system.decoding import decode, is_binary

if TYPE_CHECKING:
    import pygit2


class Run(NamedTuple):
    """Lines of the old text, and those that stand for them in the new one."""

    same: bool
    old: slice
    new: slice


def _patch(old: bytes, new: bytes, context: int) -> "pygit2.Patch":
    import pygit2

    return pygit2.Patch.create_from(old, new, flag=pygit2.enums.DiffOption.FORCE_TEXT, context_lines=context)


def comparable(text: bytes) -> bytes:
    """Text keeps its bytes, so that `git apply` takes its hunks. Only UTF-16 and UTF-32 become UTF-8."""
    return decode(text).text.encode() if b"\0" in text else text


def unified_hunks(old: bytes, new: bytes) -> tuple[str, ...] | None:
    """None for binary data."""
    if is_binary(old) or is_binary(new):
        return None
    _, *hunks = _patch(comparable(old), comparable(new), 3).data.decode(errors="surrogateescape").split("\n@@ ")
    return tuple(f"@@ {hunk}" + "\n" * (number < len(hunks)) for number, hunk in enumerate(hunks, 1))


def line_range(start: int, count: int) -> slice:
    """The lines that one side of a hunk's header names. An empty side names the line before it."""
    first = start - 1 if count else start
    return slice(first, first + count)


def runs(old: Sequence[str], new: Sequence[str]) -> list[Run]:
    """Both lists of lines, cut into runs that are the same and runs that differ."""
    before, after = ("\n".join([*lines, ""]).encode(errors="surrogatepass") for lines in (old, new))
    found, old_at, new_at = [], 0, 0
    for hunk in _patch(before, after, 0).hunks:
        gone, come = line_range(hunk.old_start, hunk.old_lines), line_range(hunk.new_start, hunk.new_lines)
        found += [Run(True, slice(old_at, gone.start), slice(new_at, come.start)), Run(False, gone, come)]
        old_at, new_at = gone.stop, come.stop
    return [*found, Run(True, slice(old_at, len(old)), slice(new_at, len(new)))]
