"""Turns "this text becomes that" into the smallest changes to a file's bytes."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from unstep.core.errors import ToolError
from unstep.system.decoding import Encoding, readable

_BREAK = re.compile(r"(\r\n|\n|\r)")
_MAX_COMPARED_LINES = 3000  # matching lines is quadratic at worst


class Splice(NamedTuple):
    start: int
    end: int
    text: str


class SourceLine(NamedTuple):
    start: int
    text: str
    ending: str


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def usual_ending(text: str) -> str:
    pairs = text.count("\r\n")
    if "\n" not in text:
        return "\r" if "\r" in text else "\n"
    return "\r\n" if pairs > text.count("\n") - pairs else "\n"


def rewrite(old: str, new: str, ending: str, offset: int = 0) -> Iterator[Splice]:
    """Splices that make `old` read as `new`. A line keeps its own line end; an added one gets `ending`."""
    before, after = _lines(old, offset), _lines(new, 0)
    for old_lines, new_lines, start in _differences(before, after):
        for was, now in zip(old_lines, new_lines, strict=False):
            kept = was.ending if now.ending and was.ending else _ending(now, ending)
            yield _trimmed(was.start, was.text + was.ending, now.text + kept)
            start = was.start + len(was.text + was.ending)
        removed = sum(len(line.text + line.ending) for line in old_lines[len(new_lines) :])
        added = "".join(line.text + _ending(line, ending) for line in new_lines[len(old_lines) :])
        yield Splice(start, start + removed, added)


def _ending(line: SourceLine, usual: str) -> str:
    return usual if "\n" in line.ending else line.ending


def _lines(text: str, offset: int) -> list[SourceLine]:
    """The last has no line end, and may be empty."""
    parts, lines = [*_BREAK.split(text), ""], []
    for body, ending in zip(parts[::2], parts[1::2], strict=True):
        lines.append(SourceLine(offset, body, ending))
        offset += len(body) + len(ending)
    return lines


def _differences(
    before: list[SourceLine], after: list[SourceLine]
) -> Iterator[tuple[list[SourceLine], list[SourceLine], int]]:
    """Each run of lines that differ, and where it starts. The last lines always pair up, as neither has an end."""
    old, new = [readable(line.text) for line in before[:-1]], [line.text for line in after[:-1]]
    for tag, i, j, k, m in opcodes(old, new):
        if tag != "equal":
            yield before[i:j], after[k:m], before[i].start
    yield before[-1:], after[-1:], before[-1].start


def opcodes(old: list[str], new: list[str]) -> list[tuple[str, int, int, int, int]]:
    """Like difflib's, in bounded time: a very long stretch that differs is one replacement."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    middle: list[tuple[str, int, int, int, int]] = [("replace", head, old_end, head, new_end)]
    if max(old_end, new_end) - head <= _MAX_COMPARED_LINES:
        found = SequenceMatcher(None, old[head:old_end], new[head:new_end]).get_opcodes()
        middle = [(tag, i + head, j + head, k + head, m + head) for tag, i, j, k, m in found]
    return [("equal", 0, head, 0, head), *middle, ("equal", old_end, len(old), new_end, len(new))]


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _trimmed(start: int, old: str, new: str) -> Splice:
    """Leaves out what both share at either end. Between, each U+FFFD stands for the byte that it was shown for."""
    seen = readable(old)
    head = _shared(seen, new)
    tail = _shared(seen[head:][::-1], new[head:][::-1])
    end, text = len(old) - tail, new[head : len(new) - tail]
    if "\ufffd" in text:
        hidden = iter([raw for raw, shown in zip(old[head:end], seen[head:end], strict=True) if shown == "\ufffd"])
        text = re.sub("\ufffd", lambda match: next(hidden, match[0]), text)
    return Splice(start + head, start + end, text)


def spliced(data: bytes, encoding: Encoding, splices: Sequence[Splice], name: str) -> bytes:
    """`data` with the splices made. The bytes between them are copied, since decoding does not always round-trip."""
    text = encoding.decode(data)
    pieces, expected, position, offset = [encoding.mark], [], 0, len(encoding.mark)
    for start, end, replacement in splices:
        kept = len(encoding.encode(text[position:start]))
        pieces += [data[offset : offset + kept], _encoded(replacement, encoding, name)]
        expected += [text[position:start], replacement]
        position, offset = end, offset + kept + len(encoding.encode(text[start:end]))
    result = b"".join([*pieces, data[offset:]])
    if encoding.name != "utf-8" and encoding.decode(result) != "".join([*expected, text[position:]]):
        raise ToolError(
            f"{name} is in {encoding.name}, where this change would alter other characters. It is unchanged.",
            hint="Convert the file to UTF-8 first, if the user agrees.",
        )
    return result


def _encoded(text: str, encoding: Encoding, name: str) -> bytes:
    try:
        return encoding.encode(text)
    except UnicodeEncodeError as error:
        character = f"{readable(text[error.start])} (U+{ord(text[error.start]):04X})"
        raise ToolError(
            f"{name} is in {encoding.name}, which cannot hold {character}. It is unchanged.",
            hint="Use an escape or another character, or convert the file to UTF-8 if the user agrees.",
        ) from None
