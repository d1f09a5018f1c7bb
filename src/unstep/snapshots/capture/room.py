"""What a capture leaves out when the store's disk is full, so that the step which filled it can still be undone."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from unstep.core.paths import join
from unstep.snapshots.capture.folder import STAMP_SIZE, Tree, entry_of, is_left_out, left_out_file, size_of
from unstep.snapshots.capture.scope import NO_ROOM

_SHARE = 4  # of the free space, a quarter is for new content: the rest is for trees, the log and the undo


def leave_out_largest(tree: Tree, store: Path) -> bool:
    """Of the files that are still to be stored. Says whether there were any too many."""
    folders = (folder for folder in tree.root.unstored(lambda folder: not folder.left_out) if not folder.left_out)
    unread = [(file, name, f) for f in folders for name, file in f.files.items() if len(file) == STAMP_SIZE]
    room, crowded = shutil.disk_usage(store).free // _SHARE, False
    for file, name, folder in sorted(unread, key=lambda each: size_of(each[0])):
        if (room := room - size_of(file)) < 0:
            folder.put(name, left_out_file(file, NO_ROOM))
            crowded = True
    return crowded


def fitting_again(tree: Tree, store: Path) -> Iterator[str]:
    """The files that were left out, and that there is room for now."""
    room = shutil.disk_usage(store).free // _SHARE
    for folder in (folder for folder in tree.root.everything() if folder.own_gaps):
        for name, file in folder.files.items():
            if is_left_out(file) and entry_of(file).reason == NO_ROOM and size_of(file) <= room:
                room -= size_of(file)
                yield join(folder.path, name)
