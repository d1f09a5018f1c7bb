"""The store's git objects.

libgit2 reads the deltas in borrowed packs. The rest is done here, because libgit2 holds a whole blob in memory, hashes
and compresses several times more slowly, and takes as long to load as an undo does.
A large blob is always loose, so it can be streamed.
"""

import hashlib
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from unstep.snapshots.errors import DamagedStore
from unstep.snapshots.storage.inventory import Inventory
from unstep.snapshots.storage.packs import KINDS, PackIndex, PackWriter, compression_level, deflate
from unstep.snapshots.storage.scratch import CHUNK, Scratch
from unstep.system.files import free_inodes

if TYPE_CHECKING:
    import pygit2

LARGE = 4 << 20
_WORTH_A_PACK = 200


def object_id(kind: bytes, data: bytes) -> bytes:
    return hashlib.sha1(b"%b %d\0%b" % (kind, len(data), data)).digest()


class FileShrank(Exception):
    """A file lost bytes while it was being read."""


class Objects:
    """Reads and writes loose and packed objects."""

    def __init__(self, store: Path) -> None:
        self.folder = store / "objects"
        self.pack_folder = self.folder / "pack"
        self.scratch = Scratch(store / "tmp")
        self.inventory = Inventory(store, self.scratch)
        self._prefix = f"{self.folder}/"
        self._packs: dict[str, PackIndex] = {}
        self._odb: pygit2.Odb | None = None

    def forget_packs(self) -> None:
        """Open packs would go on answering for objects that pruning has removed."""
        self._packs, self._odb = {}, None

    def packs(self) -> list[PackIndex]:
        names, found = set(os.listdir(self.pack_folder)), {}
        for name in names:
            if name.endswith(".idx") and f"{name[:-4]}.pack" in names:
                with suppress(ValueError):  # a damaged pack holds nothing, and `check` reports it
                    found[name] = self._packs.get(name) or PackIndex(self.pack_folder / name)
        self._packs = found
        return list(found.values())

    def loose_path(self, oid: bytes) -> str:
        name = oid.hex()
        return f"{self._prefix}{name[:2]}/{name[2:]}"

    def is_loose(self, oid: bytes) -> bool:
        path = self.loose_path(oid)
        # A power cut can leave an empty file behind.
        return os.access(path, os.F_OK) and os.stat(path).st_size > 0

    def is_stored_loose(self, oid: bytes) -> bool:
        """Whether a loose copy can be relied on, so that the object need not be written."""
        return self.is_loose(oid) and (self.inventory.vouches_for(self.loose_path(oid)) or self.verify_loose(oid))

    def verify_loose(self, oid: bytes, progress: Callable[[], None] = lambda: None) -> bool:
        with suppress(DamagedStore):
            for _ in self._inflate(oid):
                progress()
            self.inventory.note(self.loose_path(oid))
            return True
        return False

    def is_commit(self, loose: bytes) -> bool:
        with open(self.loose_path(loose), "rb", buffering=0) as file, suppress(zlib.error):
            return zlib.decompressobj().decompress(file.read(1024), 7) == b"commit "
        return False

    def has(self, oid: bytes) -> bool:
        return self.is_loose(oid) or any(oid in pack for pack in self.packs())

    def read(self, oid: bytes) -> bytes:
        return b"".join(self.stream(oid))

    def stream(self, oid: bytes, size: int = LARGE) -> Iterable[bytes]:
        """An object's bytes in bounded pieces. Damage is raised by the time of the last one."""
        if size < LARGE and (found := _whole_in(self._packs.values(), oid)):  # cheaper than asking the disk
            return (found[1],)
        return self._inflate(oid) if self.is_loose(oid) else (self.read_packed(oid)[1],)

    def read_packed(self, oid: bytes) -> tuple[bytes, bytes]:
        if found := _whole_in(self._packs.values() or self.packs(), oid):
            return found
        import pygit2

        odb = self._odb = self._odb or pygit2.Odb(str(self.folder))
        try:
            kind, data = odb.read(pygit2.Oid(raw=oid))[:2]
        except (KeyError, ValueError, OSError, pygit2.GitError) as error:
            raise DamagedStore(f"object {oid.hex()[:12]} is missing or corrupt") from error
        return KINDS[kind], data

    def _inflate(self, oid: bytes) -> Iterator[bytes]:
        inflater, digest, first = zlib.decompressobj(), hashlib.sha1(), True
        with open(self.loose_path(oid), "rb", buffering=0) as file, suppress(zlib.error):
            while not inflater.eof and (packed := inflater.unconsumed_tail or file.read(CHUNK // 16)):
                chunk = inflater.decompress(packed, CHUNK)
                digest.update(chunk)
                yield chunk.partition(b"\0")[2] if first else chunk
                first = False
        if digest.digest() != oid or not inflater.eof:
            raise DamagedStore(f"object {oid.hex()[:12]} is corrupt")

    def write_loose(self, oid: bytes, kind: bytes, data: bytes) -> None:
        self.scratch.publish(self.loose_path(oid), deflate(b"%b %d\0%b" % (kind, len(data), data)))
        self.inventory.note(self.loose_path(oid))

    def add(self, kind: bytes, data: bytes) -> bytes:
        oid = object_id(kind, data)
        if not self.is_stored_loose(oid):
            self.write_loose(oid, kind, data)
        return oid

    def add_large(self, size: int, read: Callable[[], Iterable[bytes]]) -> bytes:
        """Store the first `size` bytes of a stream. Hashing alone is quick, so that is tried first."""
        digest = hashlib.sha1()
        for chunk in _framed(size, read()):
            digest.update(chunk)
        if self.is_stored_loose(digest.digest()):
            return digest.digest()
        digest, chunks = hashlib.sha1(), _framed(size, read())
        opening = next(chunks) + next(chunks)
        compressor = zlib.compressobj(compression_level(opening))
        with self.scratch.name() as path:
            with open(path, "xb") as file:
                for chunk in chain([opening], chunks):
                    digest.update(chunk)
                    file.write(compressor.compress(chunk))
                file.write(compressor.flush())
            self.scratch.move(path, self.loose_path(digest.digest()))
        self.inventory.note(self.loose_path(digest.digest()))
        return digest.digest()

    def new_pack(self) -> PackWriter:
        return PackWriter(self.scratch, self.pack_folder, self.inventory.note)

    @contextmanager
    def batch(self) -> Iterator["Batch"]:
        batch = Batch(self)
        try:
            yield batch
            batch.flush()
        finally:
            batch.abandon()


def _whole_in(packs: Iterable[PackIndex], oid: bytes) -> tuple[bytes, bytes] | None:
    for pack in packs:
        if (found := pack.read(oid)) and object_id(*found) == oid:
            return found
    return None


def _framed(size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield b"blob %d\0" % size
    for chunk in chunks:
        yield chunk[:size]
        size -= len(chunk)
        if size <= 0:
            return
    raise FileShrank


class Batch:
    """New objects, which can be read once flushed. A few are written loose, and many as one pack."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._packs = objects.packs()
        self._waiting: dict[bytes, tuple[bytes, bytes]] = {}
        self._waiting_size = 0
        self._loose: dict[int, set[str]] = {}
        self._writer: PackWriter | None = None

    def notice_packs(self) -> None:
        self._packs = self._objects.packs()

    def disregard_packs(self) -> None:
        self._packs = []

    def add(self, kind: bytes, data: bytes) -> bytes:
        if len(data) >= LARGE:
            return self._objects.add(kind, data)
        oid = object_id(kind, data)
        for pack in self._packs:
            if oid in pack:
                return oid
        if self._writer:
            if oid not in self._writer.rows and not self._is_loose(oid):
                self._writer.add(oid, kind, data)
                if self._writer.full:
                    self.flush()
        elif oid not in self._waiting and not self._objects.is_stored_loose(oid):
            self._waiting[oid] = kind, data
            self._waiting_size += len(data)
            if len(self._waiting) > _WORTH_A_PACK or self._waiting_size > 4 * LARGE:
                self._start_pack()
        return oid

    def _start_pack(self) -> None:
        self._writer = self._objects.new_pack()
        self._drain(self._writer.add)

    def _is_loose(self, oid: bytes) -> bool:
        """For many objects, one listing of each folder is cheaper than a question about each."""
        if (names := self._loose.get(oid[0])) is None:
            names = self._loose[oid[0]] = set()
            with suppress(FileNotFoundError):
                names.update(os.listdir(os.path.dirname(self._objects.loose_path(oid))))
        return oid[1:].hex() in names and self._objects.is_stored_loose(oid)

    def flush(self) -> None:
        if len(self._waiting) > 2 and free_inodes(self._objects.folder) < 2 * _WORTH_A_PACK:
            self._start_pack()
        self._drain(self._objects.write_loose)
        if self._writer:
            self._writer.finish()
            self._writer = None
            self.notice_packs()

    def abandon(self) -> None:
        if self._writer:
            self._writer.abandon()

    def _drain(self, write: Callable[[bytes, bytes, bytes], None]) -> None:
        for oid, (kind, data) in self._waiting.items():
            write(oid, kind, data)
        self._waiting, self._waiting_size = {}, 0
