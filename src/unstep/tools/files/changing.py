"""The part of every editing tool that is the same: check, change, show, save."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from unstep.core.changes import FileDiff
from unstep.core.effects import Effect, Writes
from unstep.core.errors import ToolError
from unstep.core.text import one_line, size
from unstep.system.decoding import MAX_WHOLE_BYTES
from unstep.system.diff import unified_hunks
from unstep.system.tasks import in_thread
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.location import FilePath, Location, explained, locate, regular_size, shown
from unstep.tools.files.saving import create, overwrite
from unstep.tools.files.syntax import new_fault
from unstep.tools.workspace import Workspace


class Change(NamedTuple):
    """A file's new bytes, and what the model is told."""

    data: bytes
    summary: str


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def as_utf8(text: str, name: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ToolError(f"The text for {name} holds half a surrogate pair, at character {error.start}.") from None


class ChangesFile(Tool):
    """A tool that gives one file new contents."""

    category = "edit"
    path: FilePath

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
        location, old, (new, _) = self._planned(workspace)
        return () if new == old else (file_diff(workspace, location, old, new),)

    async def run(self, step: StepContext) -> Output:
        return await in_thread(lambda cancelled: self._save(step.workspace))

    def _planned(self, workspace: Workspace) -> tuple[Location, bytes | None, Change]:
        location = locate(workspace, self.path)
        old = current(location, workspace)
        change = self.change(old, location, workspace)
        if old is None:
            require_clear_start(workspace, self.path)
        return location, old, change

    def _save(self, workspace: Workspace) -> Output:
        location, old, (new, summary) = self._planned(workspace)
        with explained("write", location):
            if old is None:
                create(location.disk, new)
            elif new != old:
                overwrite(location.disk, old, new)
        workspace.seen[location.path] = digest(new)
        if new == old:
            return Output(f"{location.name} already holds exactly that.")
        return Output(summary + new_fault(location, old, new))


def current(location: Location, workspace: Workspace) -> bytes | None:
    """The file's bytes, unless someone else has changed them since the model saw them."""
    with explained("open", location):
        length = regular_size(location)
        if length is None:
            return None
        if length > MAX_WHOLE_BYTES:
            message = f"{location.name} is huge ({size(length)}); the limit is {size(MAX_WHOLE_BYTES)}."
            raise ToolError(message, hint="Change it with a command.")
        data = location.disk.read_bytes()
    now = digest(data)
    seen = workspace.seen.get(location.path, now)
    if seen != now and not workspace.is_own_change(location.path, seen, now):
        raise ToolError(f"{location.name} changed after you read it, so nothing was written.", hint="Read it again.")
    return data


def accept_as_seen(workspace: Workspace, paths: Iterable[Path]) -> None:
    """After a hook has reformatted what the model wrote. No snapshot holds the version in between."""
    for path in paths:
        with suppress(ToolError, OSError):
            location = locate(workspace, str(path))
            if location.path in workspace.seen and regular_size(location) is not None:
                workspace.seen[location.path] = digest(location.disk.read_bytes())


def require_clear_start(workspace: Workspace, path: str) -> None:
    """After `cd src`, a new `src/a.py` may be a slip for `a.py`, or may really be meant for `src/src`."""
    if (other := workspace.from_root(path)) and other.parent != workspace.root:
        raise ToolError(
            f"Not written: the working directory is {workspace.cwd}, so {one_line(path)} could mean two places.",
            hint=f"Name {one_line(str(other))} or {one_line(str(workspace.cwd / path))}.",
        )


def file_diff(workspace: Workspace, location: Location, old: bytes | None, new: bytes | None) -> FileDiff:
    inside = location.path.is_relative_to(workspace.root)
    hunks = unified_hunks(old or b"", new or b"")
    return FileDiff(
        path=location.path.relative_to(workspace.root).as_posix() if inside else shown(workspace, location.path),
        kind="created" if old is None else "deleted" if new is None else "changed",
        hunks=hunks or (),
        remark="binary" * (hunks is None),
    )
