"""The edit tool, and two that other agents' models call for the same work."""

import os
from typing import Literal, Self

from pydantic import Field, model_validator

from unstep.core.effects import Effect
from unstep.core.errors import ToolError
from unstep.core.text import counted, one_line, split_lines
from unstep.tools.files.changing import Change, ChangesFile, as_utf8
from unstep.tools.files.location import Location, locate, missing
from unstep.tools.files.notebooks import Cell, Notebook, as_cells
from unstep.tools.files.replacing import Replacement, editable_text, line_list
from unstep.tools.files.splices import with_lf, with_lines
from unstep.tools.workspace import Workspace


class Edit(ChangesFile):
    """Change a file by replacing exact text. Read it first."""

    name = "edit"
    old_text: str | None = Field(None, description="Must occur once, unless replace_all. No line numbers.")
    new_text: str | None = None
    replace_all: bool = False
    edits: tuple[Replacement, ...] = Field((), description="Or several: all or none")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.edits and (self.old_text or self.new_text):
            raise ValueError("give either edits, or old_text and new_text")
        absent = [f"{name} is missing" for name in ("old_text", "new_text") if getattr(self, name) is None]
        if absent and not self.edits:
            raise ValueError("; ".join(absent))
        return self

    def effect(self, workspace: Workspace) -> Effect:
        """A guessed path outside the project fails here, before the user is asked about an edit that cannot work."""
        location, first = locate(workspace, self.path), self.edits[0] if self.edits else self
        if first.old_text and not location.path.is_relative_to(workspace.root) and not os.path.lexists(location.disk):
            raise missing(workspace, location)
        return super().effect(workspace)

    def change(self, old: bytes | None, location: Location, workspace: Workspace) -> Change:
        edits = list(self.edits) or [Replacement(old_text=self.old_text or "", new_text=self.new_text or "")]
        edits = [edit.model_copy(update={"replace_all": True}) if self.replace_all else edit for edit in edits]
        texts = [as_utf8(edit.new_text, location.name) for edit in edits]
        if not edits[0].old_text and not old:
            created = _edited(texts[0], edits[1:], location.name, unread=False).data if edits[1:] else texts[0]
            return Change(created, f"Created {location.name}.")
        if old is None:
            raise missing(workspace, location)
        if all(edit.old_text == edit.new_text for edit in edits):
            raise ToolError("old_text and new_text are the same, so there is nothing to change.")
        unread = location.path not in workspace.seen
        return as_cells(old, location, lambda data: _edited(data, edits, location.name, unread=unread))


def _edited(data: bytes, edits: list[Replacement], name: str, *, unread: bool) -> Change:
    lines: list[int] = []
    for number, edit in enumerate(edits, 1):
        try:
            data, places = edit.made_in(data, name, unread=unread)
        except ToolError as error:
            if len(edits) == 1:
                raise
            message = f"Edit {number} of {len(edits)} failed, so none was made. {error.message}"
            raise type(error)(message, hint=error.hint) from None
        lines += places
    where = f"in {counted(len(lines), 'place')}, at lines" if len(lines) > 1 else "at line"
    return Change(data, f"Edited {name} {where} {line_list(lines)}.")


class Insert(ChangesFile):
    """Insert text after a line, or with 0 at the top."""

    name = "insert"
    insert_line: int = Field(ge=0)
    new_text: str

    def change(self, old: bytes | None, location: Location, workspace: Workspace) -> Change:
        if old is None:
            raise missing(workspace, location)
        as_utf8(self.new_text, location.name)  # refuses text that no file can hold
        return as_cells(old, location, lambda data: self._inserted(data, location.name))

    def _inserted(self, data: bytes, name: str) -> Change:
        saved = editable_text(data, name)
        lines, added = split_lines(saved.text), split_lines(with_lf(self.new_text)) or [""]
        if self.insert_line > len(lines):
            raise ToolError(f"{name} has only {counted(len(lines), 'line')}.", hint="Use a smaller insert_line.")
        changed = with_lines(data, saved, [(self.insert_line, self.insert_line, added)], name)
        return Change(changed, f"Inserted {counted(len(added), 'line')} in {name} after line {self.insert_line}.")


class EditCell(ChangesFile):
    """Replace or delete a notebook's cell, or insert one after it."""

    name = "notebook_edit"
    cell_id: str = ""
    new_source: str | None = None
    cell_type: Literal["code", "markdown", "raw"] | None = None
    edit_mode: Literal["replace", "insert", "delete"] = "replace"

    def change(self, old: bytes | None, location: Location, workspace: Workspace) -> Change:
        if old is None:
            raise missing(workspace, location)
        if not (notebook := Notebook.at(location, old)):
            raise ToolError(f"{location.name} cannot be read as a notebook.", hint="Use edit.")
        cells, source = list(notebook.cells), with_lf(self.new_source or "")
        at = -1 if self.edit_mode == "insert" and not self.cell_id else self._index(notebook, location.name)
        if self.edit_mode == "delete":
            del cells[at]
        elif self.new_source is None:
            raise ToolError("new_source is missing.", hint="Give the cell's whole text.")
        elif self.edit_mode == "insert":
            cells.insert(at := at + 1, Cell(None, self.cell_type or "code", source))
        else:
            cells[at] = Cell(at, self.cell_type or cells[at].kind, source)
        done = {"replace": "Replaced", "insert": "Inserted", "delete": "Deleted"}[self.edit_mode]
        return Change(notebook.with_cells(cells, location.name), f"{done} cell {at} of {location.name}.")

    def _index(self, notebook: Notebook, name: str) -> int:
        by_name = {f"{prefix}{n}": n for n in range(len(notebook.cells)) for prefix in ("", "cell-", "cell ")}
        by_name |= {str(cell["id"]): number for number, cell in enumerate(notebook.stored) if "id" in cell}
        if self.cell_id not in by_name:
            hint = f"It has {counted(len(notebook.cells), 'cell')}, numbered from 0."
            raise ToolError(f"{name} has no cell {one_line(self.cell_id, 80)!r}.", hint=hint)
        return by_name[self.cell_id]
