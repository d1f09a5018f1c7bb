"""The agent's side of a grep or a glob: the query, and the answer."""

import asyncio
import json
from pathlib import Path

from unstep.config.credentials import credential_paths
from unstep.core.errors import ToolError
from unstep.core.text import one_line
from unstep.system.folders import config_folder, state_folder
from unstep.tools.base import Output
from unstep.tools.files.location import explained, locate, missing, regular_size, shown
from unstep.tools.search.process import search_process
from unstep.tools.search.walk import TIME_LIMIT, Query
from unstep.tools.workspace import Workspace

MAX_CHARACTERS = 30_000


def query_at(workspace: Workspace, path: str) -> Query:
    """A query that says only where to search."""
    location = locate(workspace, path)
    with explained("search", location):
        is_folder = location.disk.is_dir()
        if not is_folder and regular_size(location) is None:
            raise missing(workspace, location)
    inside = location.path.is_relative_to(workspace.root)
    name = shown(workspace, location.path)
    private = [*credential_paths(Path.home()), config_folder().resolve(), state_folder().resolve(), "/proc", "/sys"]
    return Query(
        base=str(location.disk),
        top=str(workspace.on_disk(workspace.root) if inside else location.disk),
        prefix=name if not is_folder else "" if name == "." else name.removesuffix("/") + "/",
        off_limits=[str(path) for path in private],
        outside=not inside,
        room=workspace.cap(MAX_CHARACTERS),
    )


async def run_search(query: Query, workspace: Workspace) -> Output:
    try:
        async with search_process("unstep.tools.search") as process, asyncio.timeout(TIME_LIMIT):
            output, errors = await process.communicate(json.dumps(query).encode())
    except TimeoutError:
        hint = "Search a smaller folder, or use a simpler pattern."
        raise ToolError(f"The search was stopped after {TIME_LIMIT} s.", hint=hint) from None
    if process.returncode:
        cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise ToolError(f"The search failed: {one_line(cause, 300) or 'it was killed'}.")
    answer = json.loads(output)
    if "error" in answer:
        raise ToolError(answer["error"])
    start = f"\n[Paths start from {workspace.cwd}.]" if workspace.cwd != workspace.root else ""
    return Output(answer["text"] + start, summary=answer["summary"])
