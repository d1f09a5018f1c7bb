"""A restore onto a full disk, which has to remove files before it can write any."""

import shutil
from pathlib import Path
from time import time_ns

from unstep.snapshots.git.paths import in_git
from unstep.snapshots.restore.writer import differences
from unstep.snapshots.storage.entries import FILE, PACK, Entry
from unstep.snapshots.storage.trees import Trees


def by_clearing(trees: Trees, folder: Path, old: Entry, new: Entry) -> tuple[Entry, Entry] | None:
    """The tree without the files that are to go or be replaced, and the one to end at. None if it would not help."""
    changes = differences(trees, old, new)
    going = {
        path: before
        for path, before, after in changes
        if before and before.kind == FILE and not before.inode and not in_git(path)
        if not (after and after.oid == before.oid)
    }
    coming = {
        path: after
        for path, before, after in changes
        if after and after.kind in (FILE, PACK) and not (before and before.oid == after.oid)
    }
    room = shutil.disk_usage(folder).free + sum(entry.size for entry in going.values())
    if not going or room < sum(entry.size for entry in coming.values()):
        return None
    for entry in coming.values():
        for _ in trees.stream(entry):  # damage must show while nothing has changed
            pass
    # They would pass for undeleted files, whose old times hide them from build tools.
    renewed = {path: entry._replace(mtime=time_ns()) for path, entry in coming.items() if path in going}
    return trees.graft(old, dict.fromkeys(going)), trees.graft(new, renewed)
