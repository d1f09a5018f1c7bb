"""Copies of the packs in the user's repositories.

A pack is kept as a plain file, named after the small blob that stands for it in a tree. The same copy
can serve as a pack of the store, which spares the first capture from compressing what git already has.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from unstep.snapshots.errors import DamagedStore
from unstep.snapshots.storage.objects import Objects, object_id
from unstep.snapshots.storage.scratch import CHUNK


class PackCopies:
    """Whole packs, stored by their checksum."""

    def __init__(self, store: Path, objects: Objects) -> None:
        self.folder = store / "kept"
        self._objects = objects

    def path(self, oid: bytes) -> Path:
        return self.folder / oid.hex()

    def label(self, descriptor: int, size: int) -> bytes:
        """The blob that stands for a pack or its index. Both end in a checksum of themselves."""
        os.lseek(descriptor, max(0, size - 32), os.SEEK_SET)
        return b"kept file of %d bytes, ending in %b\n" % (size, os.read(descriptor, 32).hex().encode())

    def has(self, label: bytes) -> bool:
        path = self.path(object_id(b"blob", label))
        if path.exists() and not self._objects.inventory.vouches_for(path) and is_whole(path):
            self._objects.inventory.note(path)
        return path.exists() and self._objects.inventory.vouches_for(path)

    def copy(self, label: bytes, chunks: Iterator[bytes]) -> None:
        with self._objects.scratch.name() as path:
            with open(path, "xb") as file:
                file.writelines(chunks)
            self._objects.scratch.move(path, copy := self.path(object_id(b"blob", label)))
        self._objects.inventory.note(copy)

    def link(self, label: bytes, name: str, folder: int | None) -> bool:
        """Share a pack that is too large to copy. Git never changes one in place."""
        try:
            os.link(name, copy := self.path(object_id(b"blob", label)), src_dir_fd=folder)
        except OSError:
            return False
        self._objects.inventory.note(copy)
        return True

    def borrow(self, pack: bytes, index: bytes) -> None:
        """Let a copied pack answer for its objects, if it is whole and uses SHA-1."""
        pack_path, index_path = self.path(pack), self.path(index)
        if pack_path.stat().st_nlink > 1:  # borrowed already, or shared with the user
            return
        ending = _verified_ending(pack_path, "sha1")[-20:]
        if ending and _verified_ending(index_path, "sha1")[-40:-20] == ending:
            name = self._objects.pack_folder / f"pack-{ending.hex()}"
            with suppress(OSError):  # without hard links, the objects are just stored again
                for copy, link in ((pack_path, name.with_suffix(".pack")), (index_path, name.with_suffix(".idx"))):
                    os.link(copy, link)
                    self._objects.inventory.note(copy)
                    self._objects.inventory.note(link)

    def stream(self, oid: bytes) -> Iterator[bytes]:
        try:
            file = self.path(oid).open("rb", buffering=0)
        except FileNotFoundError:
            raise DamagedStore(f"the copy of a pack, {oid.hex()[:12]}, is missing") from None
        with file:
            if object_id(b"blob", self.label(file.fileno(), os.fstat(file.fileno()).st_size)) != oid:
                raise DamagedStore(f"the copy of a pack, {oid.hex()[:12]}, is corrupt")
            file.seek(0)
            while chunk := file.read(CHUNK):
                yield chunk


def is_whole(path: Path) -> bool:
    """Whether a pack or a pack index matches the checksum that it ends in."""
    return bool(_verified_ending(path, "sha1") or _verified_ending(path, "sha256"))


def _verified_ending(path: Path, algorithm: str) -> bytes:
    """The last 40 bytes of a file that ends in its own checksum, else nothing."""
    digest = hashlib.new(algorithm)
    left = path.stat().st_size - digest.digest_size
    if left < 12:
        return b""
    with path.open("rb") as file:
        while left and (chunk := file.read(min(left, CHUNK))):
            digest.update(chunk)
            left -= len(chunk)
        file.seek(-min(40, file.tell() + digest.digest_size), os.SEEK_END)
        ending = file.read()
    return ending if ending.endswith(digest.digest()) else b""
