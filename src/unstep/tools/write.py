"""The write tool."""

from unstep.core.errors import ToolError
from unstep.core.text import counted, split_lines
from unstep.system.decoding import decode, is_binary
from unstep.tools.files.changing import Change, ChangesFile, new_file
from unstep.tools.files.location import Location
from unstep.tools.files.splices import rewrite, spliced, usual_ending
from unstep.tools.workspace import Workspace


class Write(ChangesFile):
    """Create a file, with any missing folders, or replace all of one."""

    name = "write"
    content: str

    def change(self, old: bytes | None, location: Location, workspace: Workspace) -> Change:
        if self.path.endswith("/"):
            raise ToolError(f"{location.name} names a folder.", hint="Name a file in it; folders are made as needed.")
        lines = counted(len(split_lines(self.content)), "line")
        summary = f"{'Created' if old is None else 'Replaced'} {location.name} ({lines})."
        data = new_file(self.content, location.name)
        if not old or is_binary(old) or (saved := decode(old)).lossy:
            return Change(data, summary)
        text = saved.text
        content = self.content.removeprefix("\ufeff") if saved.mark else self.content
        ending = usual_ending(text if "\n" in text or "\r" in text else content)
        return Change(spliced(old, saved, list(rewrite(text, content, ending)), location.name), summary)
