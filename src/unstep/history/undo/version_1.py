"""A restore that the first release left unfinished. It kept one record of the whole, and one for each folder."""

import json
from pathlib import Path
from typing import NamedTuple

from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT, Snapshotter
from unstep.sessions.entries import Place, RestoreEntry, Span
from unstep.snapshots.restore.intent import VERSION_1_PARTS, version_1_parts

NAME = "restore.json"


class Pending(NamedTuple):
    """Such a restore."""

    session: str
    entry: RestoreEntry | None
    begun: dict[Place, dict[str, str]]
    unreached: list[Span]


def read(project: Project, snapshotter: Snapshotter) -> Pending | None:
    """None also if it never wrote, or was done and logged."""
    try:
        record = json.loads((project.folder / NAME).read_bytes())
        session, entry = str(record["session"]), record["entry"] and RestoreEntry.model_validate(record["entry"])
        moves = [Span.model_validate(move) for move in record["moves"]]
    except (OSError, ValueError, LookupError, TypeError):
        return None
    store = project.store
    parts = [facts for facts in version_1_parts(store.path).values() if store.has(facts["result"])]
    by_folder = {store.load(facts["result"]).folder: facts for facts in parts}
    folders = {move.place: str(snapshotter.worktree(move.place).root) for move in moves}
    begun = {place: by_folder.pop(folder) for place, folder in folders.items() if folder in by_folder}
    if moved := [facts for folder, facts in by_folder.items() if Path(folder).parent.name != "stage"]:
        begun.setdefault(PROJECT, moved[0])
    return Pending(session, entry, begun, [move for move in moves if move.place not in begun]) if begun else None


def remove(project: Project) -> None:
    for file in (project.folder / NAME, *project.store_folder.glob(VERSION_1_PARTS)):
        file.unlink(missing_ok=True)
