"""Snapshots with some paths given up, which stand in for those that a log names.

A path is given up when its content was lost to damage, or pruned. It is uncovered from then on.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from unstep.core.paths import ancestors, join
from unstep.snapshots.errors import DamagedStore, NewerFormat
from unstep.snapshots.storage.entries import PLACEHOLDER_ID, UNCOVERED, Entry, as_folder, is_uncovered
from unstep.snapshots.storage.scratch import Scratch
from unstep.snapshots.storage.trees import Trees

_VERSION = 1


class StandIns:
    """The file that names each snapshot's stand-in."""

    def __init__(self, store: Path, scratch: Scratch) -> None:
        self._file, self._scratch = store / "stand-ins.json", scratch

    def read(self) -> dict[str, str]:
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            record = json.loads(self._file.read_bytes())
            if record["version"] > _VERSION:
                raise NewerFormat("The undo store")
            return dict(record["snapshots"])
        return {}

    def write(self, snapshots: Mapping[str, str]) -> None:
        if snapshots != self.read():
            data = json.dumps({"version": _VERSION, "snapshots": snapshots}).encode()
            self._scratch.publish(self._file, data, durable=True)
            self._scratch.unsynced.sync()


class Search:
    """Finds the paths of some kind in many snapshots, without looking twice into a folder that has none."""

    def __init__(self, trees: Trees) -> None:
        self._trees = trees
        self._barren: set[tuple[str, bytes]] = set()

    def run(self, root: Entry, wanted: Callable[[str, Entry], bool]) -> dict[str, Entry]:
        """A folder that cannot be read is always among them. Nothing below a found path is."""
        found, entered, stack = {}, [], [("", root)]
        while stack:
            path, entry = stack.pop()
            if is_uncovered(entry) or (path, entry.oid) in self._barren:
                continue
            try:
                if path and wanted(path, entry):
                    found[path] = entry
                elif as_folder(entry):
                    stack += [(join(path, name), inner) for name, inner in self._trees.listing(entry).items()]
                    entered.append((path, entry.oid))
            except DamagedStore:
                found[path] = entry
        fruitful = {folder for path in found for folder in ancestors(path)}
        self._barren.update(folder for folder in entered if folder[0] not in fruitful)
        return found


def given_up(trees: Trees, root: Entry, paths: Mapping[str, Entry], reason: str) -> Entry:
    """The same content gets the same stamp, so a step that left such a path alone is still undone in full."""
    gaps = {
        path: Entry(UNCOVERED, PLACEHOLDER_ID, 0, size=entry.size, reason=reason, stamp=entry.oid[:8].hex())
        for path, entry in paths.items()
    }
    return trees.graft(root, gaps)
