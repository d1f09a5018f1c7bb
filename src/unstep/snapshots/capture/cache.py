"""The stat cache on disk, so that a later start reads no unchanged file. It can be deleted at any time."""

import marshal
import os
import sys
import zlib
from pathlib import Path

from unstep.snapshots.capture.folder import STAMP_SIZE, Folder, Tree, entry_of, is_left_out
from unstep.snapshots.storage.entries import PACK, Entry
from unstep.snapshots.storage.layout import Shards
from unstep.snapshots.storage.objects import Objects

_VERSION = 3
_PLAIN = (
    *("files", "linked", "stamp", "listed", "left_out", "charged", "charged_files"),
    *("own_size", "own_gaps", "count", "size", "charged_size"),
)


def _heading(conditions: str) -> bytes:
    # Stamps are Python's hashes and the body is `marshal`, so both belong to one interpreter.
    return f"unstep stat cache {_VERSION} {sys.implementation.cache_tag} {conditions!a}\n".encode()


def save(objects: Objects, path: Path, conditions: str, tree: Tree, snapshot: str) -> None:
    folders = list(tree.root.everything())
    numbers = {folder: number for number, folder in enumerate(folders)}
    rows = [
        (
            numbers[folder.parent] if folder.parent else None,
            folder.name,
            tuple(folder.attributes),
            folder.entry and tuple(folder.entry),
            folder.shards and (folder.shards.count, folder.shards.oids),
            [getattr(folder, name) for name in _PLAIN],
        )
        for folder in folders
    ]
    objects.inventory.save()
    objects.scratch.unsynced.sync()  # the cache must not outlive what it rests on
    body = marshal.dumps((snapshot, objects.inventory.losses, tree.outside, tree.linked, rows))
    objects.scratch.publish(path, _heading(conditions) + zlib.crc32(body).to_bytes(4) + body)


def load(objects: Objects, path: Path, conditions: str) -> tuple[Tree, str] | None:
    """The tree, and its snapshot if that is still whole. None if the cache is missing, damaged or does not apply."""
    try:
        data = memoryview(path.read_bytes())
    except FileNotFoundError:
        return None
    heading = _heading(conditions)
    body = data[len(heading) + 4 :]
    if data[: len(heading) + 4] != heading + zlib.crc32(body).to_bytes(4):
        return None
    snapshot, losses, outside, linked, rows = marshal.loads(body)
    folders: list[Folder] = []
    for parent, name, attributes, entry, shards, plain in rows:
        folder = Folder(None if parent is None else folders[parent], name)
        folder.fresh, folder.attributes, folder.entry = False, Entry(*attributes), Entry(*entry)
        folder.shards = shards and Shards(*shards)
        for field, value in zip(_PLAIN, plain, strict=True):
            setattr(folder, field, value)
        if folder.parent:
            folder.parent.folders[name] = folder
        folders.append(folder)
    tree = Tree(folders[0], outside, linked)
    if objects.has(bytes.fromhex(snapshot)) and losses == objects.inventory.losses:
        return tree, snapshot
    salvage(tree, objects)
    return tree, ""


def salvage(tree: Tree, objects: Objects) -> None:
    """After pruning or damage, keep the files whose content is still in the store."""
    packs, kept = objects.packs(), set(os.listdir(objects.folder.parent / "kept"))
    tree.root.mark_unstored()
    for folder in tree.root.everything():
        for name, file in folder.files.items():
            if len(file) > STAMP_SIZE and not is_left_out(file):
                entry = entry_of(file)
                stored = any(entry.oid in pack for pack in packs) or objects.is_loose(entry.oid)
                if not stored or (entry.kind == PACK and entry.oid.hex() not in kept):
                    folder.files[name] = file[:STAMP_SIZE]
