"""Turns "this text becomes that" into the smallest changes to a file's bytes."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unstep.core.errors import ToolError
from unstep.system.decoding import Decoded
from unstep.system.diff import runs

_BREAK = re.compile(r"(\r\n|\n|\r)")

LineChange = tuple[int, int, list[str]]  # a range of lines, from 0, and those to put in its place


class Splice(NamedTuple):
    """Text to put in place of a range of characters."""

    start: int
    end: int
    text: str


class SourceLine(NamedTuple):
    """A line, with its offset and its own line end."""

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
    for run in runs([line.text for line in before[:-1]], [line.text for line in after[:-1]]):
        if not run.same:
            yield before[run.old], after[run.new], before[run.old.start].start
    yield before[-1:], after[-1:], before[-1].start


def _shared(old: str, new: str) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _trimmed(start: int, old: str, new: str) -> Splice:
    """Leaves out what both share at either end."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    return Splice(start + head, start + len(old) - tail, new[head : len(new) - tail])


def spliced(data: bytes, saved: Decoded, splices: Sequence[Splice], name: str) -> bytes:
    """`data` with the splices made. The bytes between them are copied, so that a wrong guess cannot harm them."""
    text, encoding = saved.text, saved.encoding
    if saved.lossy:
        raise _unsafe(f"{name} holds bytes that are text in no encoding")
    if not encoding.startswith("utf") and not all(splice.text.isascii() for splice in splices) and _is_mixed(data):
        raise _unsafe(f"{name} mixes UTF-8 with another encoding, so only ASCII text can be added to it")
    pieces, expected, position, offset = [saved.mark], [], 0, len(saved.mark)
    try:
        for start, end, replacement in splices:
            kept = len(text[position:start].encode(encoding))
            pieces += [data[offset : offset + kept], replacement.encode(encoding)]
            expected += [text[position:start], replacement]
            position, offset = end, offset + kept + len(text[start:end].encode(encoding))
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise _unsafe(f"{name} reads as {encoding}, which cannot hold {character} (U+{ord(character):04X})") from None
    result = b"".join([*pieces, data[offset:]])
    if result[len(saved.mark) :].decode(encoding, "replace") != "".join([*expected, text[position:]]):
        raise _unsafe(f"{name} reads as {encoding}, where this change would alter other characters")
    return result


def with_lines(data: bytes, saved: Decoded, changes: Sequence[LineChange], name: str) -> bytes:
    """`data` with those changes, which are in order. Lines are those of `split_lines`. An unended last one stays so."""
    text, usual = saved.text, usual_ending(saved.text)
    starts = [0, *(match.end() for match in re.finditer("\r" if usual == "\r" else "\n", text))]
    unended = starts[-1] < len(text)
    starts += [len(text)] * unended
    splices: list[Splice] = []
    for first, last, lines in changes:
        start, end = starts[first], starts[last]
        neighbour = text[starts[max(0, first - 1)] : start] if start == end else text[start:end]
        ending = usual_ending(neighbour) if "\n" in neighbour else usual
        new = "".join(f"{line}\n" for line in lines)
        if unended and end == len(text):
            new = "\n" * (start == end) + new.removesuffix("\n")
        splices += rewrite(text[start:end], new.replace("\n", "\r") if usual == "\r" else new, ending, start)
    return spliced(data, saved, splices, name)


def _is_mixed(data: bytes) -> bool:
    """Whether most of the bytes beyond ASCII are valid UTF-8, as they are in a file with a few stray ones."""
    valid = data.decode(errors="ignore")
    return len(valid.encode()) - len(valid.encode("ascii", "ignore")) > len(data) - len(valid.encode())


def _unsafe(reason: str) -> ToolError:
    hint = "Use an escape or other characters, or convert the file to UTF-8 with a command if the user agrees."
    return ToolError(f"{reason}. It is unchanged.", hint=hint)
