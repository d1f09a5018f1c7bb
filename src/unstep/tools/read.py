"""The read tool."""

import os
import threading
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import NamedTuple

from pydantic import Field

from unstep.core.effects import Effect, Reads
from unstep.core.errors import ToolError
from unstep.core.text import counted, one_line, size, split_lines
from unstep.system.decoding import MAX_WHOLE_BYTES, decode, is_binary, stream_lines
from unstep.system.tasks import in_thread
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.changing import digest
from unstep.tools.files.images import as_image, media_type
from unstep.tools.files.location import FilePath, Location, explained, locate, missing, regular_size
from unstep.tools.files.notebooks import HOW_TO_EDIT, Notebook
from unstep.tools.workspace import Workspace

MAX_LINES = 2000
MAX_LINE_WIDTH = 2000
MAX_CHARACTERS = 50_000
_NO_WAIT = getattr(os, "O_NONBLOCK", 0)


class Read(Tool):
    """Read a text file, notebook or image, or list a folder."""

    name = "read"
    category = "read"
    path: FilePath
    offset: int | None = Field(default=None, description="First line, from 1")
    limit: int | None = Field(default=None, ge=0, description="Number of lines")

    @classmethod
    def between(cls, path: str, *ends: int) -> "Read":
        """From one line to another, in either order."""
        first = max(min(ends), 1)
        return cls(path=path, offset=first, limit=max(*ends, 1) - first + 1)

    def title(self) -> str:
        return self.path if (self.offset or 1) == 1 else f"{self.path}:{self.offset}"

    def location(self) -> tuple[str, int | None]:
        return self.path, self.offset if (self.offset or 0) > 1 else None

    def effect(self, workspace: Workspace) -> Effect:
        return Reads(workspace.resolve(self.path))

    async def run(self, step: StepContext) -> Output:
        return await in_thread(lambda cancelled: self.show(step.workspace, cancelled))

    def show(self, workspace: Workspace, cancelled: threading.Event) -> Output:
        location, room = locate(workspace, self.path), workspace.cap(MAX_CHARACTERS)
        with explained("read", location):
            if location.disk.is_dir():
                return Output(self._folder(location, room))
            length = regular_size(location)
            if length is None:
                raise missing(workspace, location)
            if length > MAX_WHOLE_BYTES:
                return Output(self._huge(location, length, room, cancelled))
            # Some kernel files pass for regular ones, and then wait for data.
            with open(location.disk, "rb", opener=lambda path, flags: os.open(path, flags | _NO_WAIT)) as file:
                data = file.read(MAX_WHOLE_BYTES) or b""
        output = self._contents(data, location, room)
        workspace.seen[location.path] = digest(data)
        return output

    def _contents(self, data: bytes, location: Location, room: int) -> Output:
        name = location.name
        if notebook := Notebook.at(location, data):
            lines = split_lines(notebook.text)
            page = self._page(lines, name, room, len(lines), notebook.outputs()) if lines else Page(1, [], "(no cells)")
            return Output(f"{page.numbered()}\n{HOW_TO_EDIT}")
        if media_type(data):
            return Output(f"{name} is an image ({size(len(data))}).", images=(as_image(data, name),))
        if is_binary(data) or (data.startswith(b"%PDF-") and not data.isascii()):
            return Output(f"{name} is a binary file ({size(len(data))}).")
        saved = decode(data)
        lines = split_lines(saved.text)
        if not lines:
            return Output(f"{name} is empty.")
        page = self._page(lines, name, room, total=len(lines))
        note = "" if saved.encoding == "utf-8" else f"\n[Read as {saved.encoding}; changes keep that encoding.]"
        return Output(page.numbered() + note)

    def _folder(self, location: Location, room: int) -> str:
        with os.scandir(location.disk) as entries:
            names = sorted(one_line(entry.name) + ("/" if os.path.isdir(entry) else "") for entry in entries)
        if not names:
            return f"{location.name} is an empty folder."
        page = self._page(names, location.name, room, total=len(names))
        return "\n".join([f"{location.name} is a folder:", *page.lines]) + page.rest

    def _huge(self, location: Location, length: int, room: int, cancelled: threading.Event) -> str:
        lines = stream_lines(location.disk)
        if lines is None:
            return f"{location.name} is a binary file ({size(length)})."
        if not (self.offset or self.limit) or (self.offset or 0) < 0:
            return f"{location.name} is huge ({size(length)}). Use grep, or read a part with offset and limit."
        wanted = takewhile(lambda _: not cancelled.is_set(), lines)
        return self._page(wanted, location.name, room, total=None).numbered()

    def _page(
        self, lines: Iterable[str], name: str, room: int, total: int | None, after: Mapping[int, str] | None = None
    ) -> "Page":
        """`after` is what to show below some lines, by their numbers."""
        first = self.offset or 1
        if first < 0:
            first = max(1, (total or 0) + first + 1)
        limit = min(self.limit or MAX_LINES, MAX_LINES)
        width = room if 1 in (limit, total) else MAX_LINE_WIDTH
        kept: list[str] = []
        number = used = 0
        for number, line in enumerate(lines, 1):
            if number < first:
                continue
            if len(line) > width:
                line = f"{line[:width]}… [line cut: {len(line) - width:,} more characters]"
            line += after.get(number, "") if after else ""
            used += len(line) + 6
            if len(kept) == limit or (kept and used > room):
                of = f" of {total}" if total else ""
                return Page(first, kept, f"\n[Lines {first}-{number - 1}{of}. Continue with offset={number}.]")
            kept.append(line)
        if not kept:
            raise ToolError(f"{name} has only {counted(number, 'line')}.", hint="Use a smaller offset.")
        return Page(first, kept, "")


class Page(NamedTuple):
    """The lines that one call shows."""

    first: int
    lines: list[str]
    rest: str  # how to get what follows

    def numbered(self) -> str:
        return "\n".join(f"{number}\t{line}" for number, line in enumerate(self.lines, self.first)) + self.rest
