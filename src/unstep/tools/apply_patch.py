"""The apply_patch tool."""

import os
import stat
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from unstep.core.changes import FileDiff
from unstep.core.effects import Effect, Writes
from unstep.core.errors import ToolError
from unstep.core.text import listed, split_lines
from unstep.system.tasks import in_thread
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.changing import Change, current, digest, file_diff, require_clear_start
from unstep.tools.files.location import Location, PathText, explained, locate, missing, usable
from unstep.tools.files.notebooks import as_cells
from unstep.tools.files.patches import FilePatch, line_changes, parse_patch
from unstep.tools.files.replacing import editable_text
from unstep.tools.files.saving import create, overwrite
from unstep.tools.files.splices import with_lines
from unstep.tools.files.syntax import new_fault
from unstep.tools.workspace import Workspace
from unstep.tools.write import written


class ApplyPatch(Tool):
    """Add, update, move or delete files. Paths start from the working directory."""

    name = "apply_patch"
    category = "edit"
    unlisted = ("workdir",)
    input: str = Field(description="From *** Begin Patch to *** End Patch")
    workdir: PathText | None = None

    def _files(self) -> list[FilePatch]:
        files = parse_patch(self.input)
        for file in files:
            try:
                file.path = usable(os.path.join(self.workdir or "", file.path))
                file.move_to = file.move_to and usable(os.path.join(self.workdir or "", file.move_to))
            except ValueError:
                raise ToolError("The patch holds a path that is not usable.") from None
        return files

    def _paths(self) -> list[str]:
        return list(dict.fromkeys(path for file in self._files() for path in (file.path, file.move_to) if path))

    def title(self) -> str:
        with suppress(ToolError):
            return listed(self._paths(), 10)
        return ""

    def location(self) -> tuple[str, int | None] | None:
        with suppress(ToolError):
            if len(paths := self._paths()) == 1:
                return paths[0], None
        return None

    def effect(self, workspace: Workspace) -> Effect:
        first, *others = map(workspace.resolve, self._paths())
        return Writes(first, tuple(others))

    def preview(self, workspace: Workspace) -> tuple[FileDiff, ...]:
        drafts = _Plan(workspace, self._files()).changed()
        return tuple(file_diff(workspace, draft.location, draft.old, draft.new) for draft in drafts)

    async def run(self, step: StepContext) -> Output:
        return await in_thread(lambda cancelled: Output(_Plan(step.workspace, self._files()).carry_out()))


@dataclass
class _Draft:
    """One file, as it is and as it will be. None where it does not exist."""

    location: Location
    old: bytes | None
    new: bytes | None
    source: "_Draft | None" = None  # the file that it is moved from
    is_link: bool = False  # then `old` is where it points


class _Plan:
    """The whole patch is worked out in memory before anything is written."""

    def __init__(self, workspace: Workspace, files: list[FilePatch]) -> None:
        self._workspace = workspace
        self._drafts: dict[Path, _Draft] = {}
        actions = {"Add": self._add, "Delete": self._delete, "Update": self._update}
        self._summaries = [actions[file.action](file) for file in files]

    def changed(self) -> list[_Draft]:
        return [draft for draft in self._drafts.values() if draft.new != draft.old]

    def _draft(self, path: str) -> _Draft:
        location = locate(self._workspace, path)
        if (link := self._link(path)) and link.location.path in self._drafts:  # the write would follow it
            raise ToolError(
                f"The patch deletes the symlink {location.name} and uses it again.", hint="Send two patches."
            )
        if location.path not in self._drafts:
            data = current(location, self._workspace)
            self._drafts[location.path] = _Draft(location, data, data)
        return self._drafts[location.path]

    def _link(self, path: str) -> _Draft | None:
        """The path itself, if it is a symlink: that is what gets deleted, and not what it points at."""
        asked = self._workspace.resolve(path)
        folder = locate(self._workspace, str(asked.parent))
        if not os.path.islink(disk := folder.disk / asked.name):
            return None
        target = os.fsencode(os.readlink(disk))
        return _Draft(Location(path, folder.path / asked.name, disk), target, None, is_link=True)

    def _add(self, file: FilePatch) -> str:
        draft = self._draft(file.path)
        if draft.old is None:
            require_clear_start(self._workspace, file.path)
        content = "".join(f"{text}\n" for hunk in file.hunks for _, text in hunk.lines)
        draft.new, summary = written(draft.old, content, draft.location)
        return summary

    def _delete(self, file: FilePatch) -> str:
        if draft := self._link(file.path):
            self._drafts[draft.location.path] = draft
        elif (draft := self._draft(file.path)).new is None:
            raise missing(self._workspace, draft.location)
        draft.new = None
        return f"Deleted {draft.location.name}."

    def _update(self, file: FilePatch) -> str:
        draft = self._draft(file.path)
        if draft.new is None:
            raise missing(self._workspace, draft.location)
        if file.hunks:
            draft.new = as_cells(draft.new, draft.location, lambda data: self._patched(data, file, draft.location)).data
        if not file.move_to or (target := self._draft(file.move_to)) is draft:
            return f"Edited {draft.location.name}."
        if target.new is not None or self._link(file.path):
            cause = "it is a symlink" if target.new is None else f"{target.location.name} exists"
            raise ToolError(f"Cannot move {draft.location.name}: {cause}. No file was changed.", hint="Use mv in bash.")
        require_clear_start(self._workspace, file.move_to)
        target.new, target.source, draft.new = draft.new, draft.source or draft, None
        return f"Moved {draft.location.name} to {target.location.name}."

    def _patched(self, data: bytes, file: FilePatch, location: Location) -> Change:
        saved, unread = editable_text(data, location.name), location.path not in self._workspace.seen
        changes = line_changes(split_lines(saved.text), file.hunks, location.name, unread=unread)
        return Change(with_lines(data, saved, changes, location.name), "")

    def carry_out(self) -> str:
        drafts = sorted(self.changed(), key=lambda draft: draft.new is None)  # what destroys bytes comes last
        with ExitStack() as back:
            for draft in drafts:
                with explained("delete" if draft.new is None else "write", draft.location):
                    back.callback(_quietly, _saved(draft))
            back.pop_all()
        faults = ""
        for draft in drafts:
            self._workspace.seen.pop(draft.location.path, None)
            if draft.new is not None:
                self._workspace.seen[draft.location.path] = digest(draft.new)
                faults += new_fault(draft.location, (draft.source or draft).old, draft.new)
        return "\n".join(self._summaries) + faults if drafts else "The files already hold exactly that."


def _saved(draft: _Draft) -> Callable[[], object]:
    """Makes the change, and returns what takes it back."""
    disk, old, new = draft.location.disk, draft.old, draft.new
    if old is not None and new is not None:
        overwrite(disk, old, new)
        return lambda: overwrite(disk, new, old)
    if new is not None:
        moved = draft.source.location.disk if draft.source and draft.source.old is not None else None
        made = create(disk, new, _mode(moved) if moved else None)
        return lambda: [(os.unlink if path == disk else os.rmdir)(path) for path in made]
    assert old is not None
    mode = _mode(disk)
    disk.unlink()
    return lambda: os.symlink(os.fsdecode(old), disk) if draft.is_link else create(disk, old, mode)


def _mode(path: Path) -> int:
    return stat.S_IMODE(path.lstat().st_mode)


def _quietly(action: Callable[[], object]) -> None:
    with suppress(OSError):  # the first error is the one to report, and undo has the rest
        action()
