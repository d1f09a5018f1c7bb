"""The write tool."""

from unstep.core.errors import ToolError
from unstep.core.text import counted, one_line, split_lines
from unstep.system.decoding import decode, is_binary
from unstep.tools.files.changing import Change, ChangesFile, as_utf8
from unstep.tools.files.location import Location
from unstep.tools.files.notebooks import EMPTY, Notebook, cells_in
from unstep.tools.files.splices import rewrite, spliced, usual_ending, with_lf
from unstep.tools.workspace import Workspace

SHOWN_LOST = 10


class Write(ChangesFile):
    """Create a new file. On one that exists, all its text is lost."""

    name = "write"
    content: str

    def change(self, old: bytes | None, location: Location, workspace: Workspace) -> Change:
        if self.path.endswith("/"):
            raise ToolError(f"{location.name} names a folder.", hint="Name a file in it; folders are made as needed.")
        data, summary = written(old, self.content, location)
        unread = old and not is_binary(old) and location.path not in workspace.seen
        return Change(data, summary + _lost(old, self.content) if old and unread else summary)


def _lost(old: bytes, content: str) -> str:
    """A model that takes `write` for "add to" learns of it at once."""
    kept = {line.strip() for line in split_lines(content)}
    lost = [line for line in split_lines(decode(old).text) if line.strip() and line.strip() not in kept]
    if not lost:
        return ""
    rows = [one_line(line, 120) for line in lost[:SHOWN_LOST]] + ["…"] * (len(lost) > SHOWN_LOST)
    note = f"[You had not read it, and this removed {counted(len(lost), 'line')}. To keep them, call undo, then edit.]"
    return "\n".join(["", note, *rows])


def written(old: bytes | None, content: str, location: Location) -> Change:
    """The file with that text, in the form that it was saved in."""
    lines = counted(len(split_lines(content)), "line")
    summary = f"{'Created' if old is None else 'Replaced'} {location.name} ({lines})."
    data = as_utf8(content, location.name)
    if (notebook := Notebook.at(location, old or EMPTY)) and (cells := cells_in(with_lf(content))):
        return Change(notebook.with_cells(cells, location.name), summary)
    if not old or is_binary(old) or (saved := decode(old)).lossy:
        return Change(data, summary)
    text = saved.text
    content = content.removeprefix("\ufeff") if saved.mark else content
    ending = usual_ending(text if "\n" in text or "\r" in text else content)
    return Change(spliced(old, saved, list(rewrite(text, content, ending)), location.name), summary)
