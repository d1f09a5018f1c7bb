"""Finding damaged object files, and taking them out of use. The caller holds the store's lock."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from unstep.snapshots.errors import DamagedStore
from unstep.snapshots.storage.objects import Objects
from unstep.snapshots.storage.pack_copies import is_whole
from unstep.snapshots.storage.packs import PackIndex, legible_objects

SET_ASIDE = "damaged"


def audit(objects: Objects, progress: Callable[[], None], *, everything: bool = False) -> int:
    """Read the files that the inventory cannot vouch for, or all. Returns how many were damaged."""
    damaged = []
    for path in objects.inventory.suspects(everything=everything):
        progress()
        with suppress(FileNotFoundError):  # another process has found it first
            if not _verify(objects, path, progress):
                damaged.append(path)
    for path in damaged:
        objects.inventory.note_loss()
        with suppress(FileNotFoundError):
            if path.parent == objects.pack_folder:
                _rescue(objects, path.with_suffix(".pack"))
            else:
                _set_aside(objects, path)
    return len(damaged)


def _verify(objects: Objects, path: Path, progress: Callable[[], None]) -> bool:
    if re.fullmatch("[0-9a-f]{40}", name := path.parent.name + path.name):
        return objects.verify_loose(bytes.fromhex(name), progress)
    if path.suffix not in (".pack", ".idx") and path.parent.name != "kept":
        return True  # not ours: someone ran `git gc` on the store
    if whole := is_whole(path):
        objects.inventory.note(path)
    return whole


def _rescue(objects: Objects, pack: Path) -> None:
    """One bad byte must not cost all the history that is in a pack."""
    _store_again(objects, pack, index := pack.with_suffix(".idx"))
    objects.scratch.unsynced.sync()
    objects.forget_packs()
    if not (is_whole(pack) and index.exists() and is_whole(index)):  # else all was rescued, under the same name
        for copy in (objects.folder.parent / "kept").iterdir():
            if any(path.exists() and path.samefile(copy) for path in (pack, index)):
                _set_aside(objects, copy)
        _set_aside(objects, pack)
        _set_aside(objects, index)


def _store_again(objects: Objects, pack: Path, index: Path) -> None:
    listed: list[bytes] = []
    with suppress(ValueError, FileNotFoundError):
        listed = list(PackIndex(index).sizes()) if is_whole(index) else []
    with objects.batch() as batch:
        batch.disregard_packs()
        found = {batch.add(kind, data) for kind, data in legible_objects(pack)}
        for oid in set(listed) - found:  # the deltas in a pack of the user's
            with suppress(DamagedStore):
                batch.add(*objects.read_packed(oid))


def _set_aside(objects: Objects, path: Path) -> None:
    """Part of it may be of use to someone who looks by hand."""
    aside = objects.folder.parent / SET_ASIDE / f"{path.parent.name}-{path.name}"
    objects.scratch.move(str(path), aside)
    with suppress(OSError):
        os.utime(aside)  # pruning goes by this time
