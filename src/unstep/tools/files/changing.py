"""The part of write and edit that is the same: check, change, show, save."""

import hashlib
from abc import abstractmethod
from typing import NamedTuple

from unstep.core.changes import FileDiff
from unstep.core.effects import Effect, Writes
from unstep.core.errors import ToolError
from unstep.core.text import size
from unstep.system.decoding import MAX_WHOLE_BYTES
from unstep.system.diff import unified_hunks
from unstep.system.tasks import in_thread
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.location import Location, PathText, explained, locate, regular_size, shown
from unstep.tools.files.saving import create, overwrite
from unstep.tools.workspace import Workspace


class Change(NamedTuple):
    """A file's new bytes, and what the model is told."""

    data: bytes
    summary: str


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def new_file(text: str, name: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(f"The text for {name} holds half a surrogate pair, at character {error.start}.") from None


class ChangesFile(Tool):
    """A tool that gives one file new contents."""

    category = "edit"
    path: PathText

    @abstractmethod
    def change(self, old: bytes | None, location: Location, workspace: Workspace) -> Change:
        """What the file becomes. `old` is None if it does not exist."""

    def title(self) -> str:
        return self.path

    def location(self) -> tuple[str, int | None]:
        return self.path, None

    def effect(self, workspace: Workspace) -> Effect:
        return Writes(workspace.resolve(self.path))

    def preview(self, workspace: Workspace) -> tuple[FileDiff, ...]:
        location = locate(workspace, self.path)
        old = _current(location, workspace)
        new = self.change(old, location, workspace).data
        inside = location.path.is_relative_to(workspace.root)
        path = location.path.relative_to(workspace.root).as_posix() if inside else shown(workspace, location.path)
        hunks = unified_hunks(old or b"", new)
        diff = FileDiff(
            path=path,
            kind="created" if old is None else "changed",
            hunks=hunks or (),
            remark="binary" * (hunks is None),
        )
        return () if new == old else (diff,)

    async def run(self, step: StepContext) -> Output:
        return await in_thread(lambda cancelled: self._save(step.workspace))

    def _save(self, workspace: Workspace) -> Output:
        location = locate(workspace, self.path)
        old = _current(location, workspace)
        new, summary = self.change(old, location, workspace)
        with explained("write", location):
            if old is None:
                create(location.disk, new)
            elif new != old:
                overwrite(location.disk, old, new)
        workspace.seen[location.path] = digest(new)
        return Output(f"{location.name} already holds exactly that." if new == old else summary)


def _current(location: Location, workspace: Workspace) -> bytes | None:
    with explained("open", location):
        length = regular_size(location)
        if length is None:
            return None
        if length > MAX_WHOLE_BYTES:
            message = f"{location.name} is huge ({size(length)}); the limit is {size(MAX_WHOLE_BYTES)}."
            raise ToolError(message, hint="Change it with a command.")
        data = location.disk.read_bytes()
    if location.path in workspace.seen and workspace.seen[location.path] != digest(data):
        raise ToolError(f"{location.name} changed after you read it, so nothing was written.", hint="Read it again.")
    return data
