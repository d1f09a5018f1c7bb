"""The edit tool."""

import re
from bisect import bisect_left
from itertools import islice

from pydantic import Field

from unstep.core.errors import ToolError
from unstep.core.text import counted, listed, split_lines
from unstep.system.decoding import NOT_TEXT, Decoded, decode, is_binary
from unstep.system.diff import runs
from unstep.tools.files.changing import Change, ChangesFile, new_file
from unstep.tools.files.location import Location, missing
from unstep.tools.files.nearest import nearest_text
from unstep.tools.files.splices import Splice, rewrite, spliced, usual_ending, with_lf
from unstep.tools.workspace import Workspace

Range = tuple[int, int]
MAX_PLACES = 20_000


class Edit(ChangesFile):
    """Replace exact text in a file. Line ends and encoding are kept."""

    name = "edit"
    old_text: str = Field(description="Must occur once, unless replace_all. No line numbers.")
    new_text: str
    replace_all: bool = False

    def change(self, old: bytes | None, location: Location, workspace: Workspace) -> Change:
        name = location.name
        data = new_file(self.new_text, name)
        if not self.old_text and not old:
            return Change(data, f"Created {name}.")
        if old is None:
            raise missing(workspace, location)
        if not self.old_text:
            raise ToolError(f"old_text is empty, but {name} is not.", hint="Quote the text to replace, or use write.")
        if self.old_text == self.new_text:
            raise ToolError("old_text and new_text are the same, so there is nothing to change.")
        if is_binary(old):
            raise ToolError(f"{name} is {NOT_TEXT}.", hint="Change it with a command.")
        saved = decode(old)
        text = saved.text
        spans = self._spans(text, name)
        where = f"{counted(len(spans), 'place')}, at lines" if len(spans) > 1 else "at line"
        return Change(self._replaced(old, saved, spans, name), f"Edited {name} {where} {_lines(text, spans)}.")

    def _spans(self, text: str, name: str) -> list[Range]:
        """Where old_text is, whichever line ends either side has."""
        view, wanted = with_lf(text), with_lf(self.old_text)
        found = _occurrences(view, wanted, overlapping=not self.replace_all)
        if not found:
            raise ToolError(f"old_text is not in {name}.", hint=nearest_text(split_lines(text), wanted))
        pairs = [match.start() - count for count, match in enumerate(re.finditer("\r\n", text))]
        spans = [(start + bisect_left(pairs, start), end + bisect_left(pairs, end)) for start, end in found]
        if len(spans) > 1 and not self.replace_all:
            raise ToolError(
                f"old_text occurs {len(spans):,} times in {name}, at lines {_lines(text, spans)}.",
                hint="Add nearby text to pick one, or set replace_all.",
            )
        return spans

    def _replaced(self, old: bytes, saved: Decoded, spans: list[Range], name: str) -> bytes:
        text = saved.text
        if with_lf(self.old_text) == with_lf(self.new_text):  # the line ends themselves are what is to change
            return spliced(old, saved, [Splice(start, end, self.new_text) for start, end in spans], name)
        usual, splices = usual_ending(text), list[Splice]()
        for start, end in spans:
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
    spans = [match.span() for match in islice(pattern.finditer(view), MAX_PLACES + 1)]
    if len(spans) > MAX_PLACES:
        raise ToolError(f"old_text occurs over {MAX_PLACES:,} times.", hint="Quote more text, or use a command.")
    if exact and overlapping and len(spans) == 1 and (second := pattern.search(view, spans[0][0] + 1)):
        spans.append(second.span())
    return spans


def _lines(text: str, spans: list[Range], most: int = 10) -> str:
    separator = "\n" if "\n" in text else "\r"
    numbers = [str(text.count(separator, 0, start) + 1) for start, _ in spans[:most]]
    return listed(numbers + [""] * (len(spans) - most), most)
