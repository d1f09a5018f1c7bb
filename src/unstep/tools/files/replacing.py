"""Finds text in a file's bytes and replaces it, whichever line ends and encoding the file has."""

import re
from bisect import bisect_left
from itertools import islice

from pydantic import BaseModel, ConfigDict

from unstep.core.errors import ToolError
from unstep.core.text import listed, split_lines
from unstep.system.decoding import NOT_TEXT, Decoded, decode, is_binary
from unstep.system.diff import runs
from unstep.tools.files.nearest import NotFound, excerpt, nearest_text
from unstep.tools.files.splices import Splice, rewrite, spliced, usual_ending, with_lf

Range = tuple[int, int]
MAX_PLACES = 20_000


def editable_text(data: bytes, name: str) -> Decoded:
    if is_binary(data):
        raise ToolError(f"{name} is {NOT_TEXT}.", hint="Change it with a command.")
    return decode(data)


class Replacement(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")  # a docstring would be sent to the model
    old_text: str
    new_text: str
    replace_all: bool = False

    def made_in(self, old: bytes, name: str, *, unread: bool) -> tuple[bytes, list[int]]:
        """The new bytes, and the line of each place. If it fails, a model that has not read the file gets to see it."""
        saved = editable_text(old, name)
        if not self.old_text:
            hint = f"Quote the text to replace, or use write.{excerpt(split_lines(saved.text), [0]) * unread}"
            raise ToolError(f"old_text is empty, but {name} is not.", hint=hint)
        ranges = self._ranges(saved.text, name, unread)
        return self._replaced(old, saved, ranges, name), _lines(saved.text, ranges)

    def _ranges(self, text: str, name: str, unread: bool) -> list[Range]:
        view, wanted = with_lf(text), with_lf(self.old_text)
        found = _occurrences(view, wanted, overlapping=not self.replace_all)
        if not found:
            raise NotFound(f"old_text is not in {name}.", hint=nearest_text(split_lines(text), wanted, unread=unread))
        pairs = [match.start() - count for count, match in enumerate(re.finditer("\r\n", text))]
        ranges = [(start + bisect_left(pairs, start), end + bisect_left(pairs, end)) for start, end in found]
        if len(ranges) > 1 and not self.replace_all:
            numbers = _lines(text, ranges)
            places = excerpt(split_lines(text), [number - 1 for number in numbers[:5]]) if unread else ""
            raise ToolError(
                f"old_text occurs {len(ranges):,} times in {name}, at lines {line_list(numbers)}.",
                hint=f"Add nearby text to pick one, or set replace_all.{places}",
            )
        return ranges

    def _replaced(self, old: bytes, saved: Decoded, ranges: list[Range], name: str) -> bytes:
        text = saved.text
        if with_lf(self.old_text) == with_lf(self.new_text):  # the line ends themselves are what is to change
            return spliced(old, saved, [Splice(start, end, self.new_text) for start, end in ranges], name)
        usual, splices = usual_ending(text), list[Splice]()
        for start, end in ranges:
            line_end = text.find("\n", start, start + 10_000)
            local = usual if line_end < 0 else usual_ending(text[max(0, line_end - 1) : line_end + 1])
            splices += rewrite(text[start:end], self._replacement(text[start:end]), local, start)
        return spliced(old, saved, splices, name)

    def _replacement(self, found: str) -> str:
        """new_text, with the file's own trailing blanks on the lines that the model left as they were."""
        actual, old, new = (with_lf(text).split("\n") for text in (found, self.old_text, self.new_text))
        if actual == old:
            return self.new_text
        return "\n".join(line for run in runs(old, new) for line in (actual[run.old] if run.same else new[run.new]))


def _occurrences(view: str, wanted: str, *, overlapping: bool) -> list[Range]:
    """Exact ones if there are any; else those that differ only in blanks at line ends, which models cannot see."""
    *lines, last = wanted.split("\n")
    loose = "".join(re.escape(line.rstrip(" \t")) + r"[ \t]*+\n" for line in lines) + re.escape(last)
    if lines and not lines[0].strip():
        loose = r"(?<![ \t])" + loose  # or a long run of blanks would be scanned again from each of them
    exact = wanted in view or not wanted.strip()
    pattern = re.compile(re.escape(wanted) if exact else loose)
    ranges = [match.span() for match in islice(pattern.finditer(view), MAX_PLACES + 1)]
    if len(ranges) > MAX_PLACES:
        raise ToolError(f"old_text occurs over {MAX_PLACES:,} times.", hint="Quote more text, or use a command.")
    if exact and overlapping and len(ranges) == 1 and (second := pattern.search(view, ranges[0][0] + 1)):
        ranges.append(second.span())
    return ranges


def _lines(text: str, ranges: list[Range]) -> list[int]:
    separator, numbers, number, position = "\n" if "\n" in text else "\r", [], 1, 0
    for start, _ in ranges:
        number, position = number + text.count(separator, position, start), start
        numbers.append(number)
    return numbers


def line_list(numbers: list[int]) -> str:
    return listed([str(number) for number in numbers], 10)
