"""Git's pack files and their indexes, both in version 2 (gitformat-pack)."""

import hashlib
import mmap
import os
import re
import struct
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from unstep.snapshots.storage.scratch import CHUNK, Scratch
from unstep.system.syncing import sync_file

_INDEX_MAGIC = b"\xfftOc\0\0\0\2"
_IDS_START = len(_INDEX_MAGIC) + 256 * 4
KINDS = {1: b"commit", 2: b"tree", 3: b"blob", 4: b"tag"}
_TYPES = {kind: number for number, kind in KINDS.items()}
_FAR = 1 << 31
# The kind and size of an object that is no delta, followed by the start of a zlib stream.
_OBJECT_START = re.compile(rb"(?:[\x10-\x4f]|[\x90-\xcf][\x80-\xff]{0,4}[\0-\x7f])(?=[\x08\x18(8HXhx])")
_stored_block, _index_row = struct.Struct("<3sHH").pack, struct.Struct(">II").pack
# Compressing a small file takes five times as long as reading it, and it fills a whole block in the project anyway.
_DISK_BLOCK = 4096


def _uncompressed(data: bytes) -> bytes:
    """A zlib stream of one stored block, which holds up to 64 KB."""
    return _stored_block(b"x\1\1", len(data), len(data) ^ 0xFFFF) + data + zlib.adler32(data).to_bytes(4)


def deflate(data: bytes) -> bytes:
    """Setting up zlib costs more than compressing a small file, so its tables are sized to the input."""
    size = len(data)
    if size < 256:
        return _uncompressed(data)
    bits = min(15, size.bit_length() + 1)
    compressor = zlib.compressobj(compression_level(data), zlib.DEFLATED, bits, bits - 7)
    return compressor.compress(data) + compressor.flush()


def compression_level(data: bytes) -> int:
    if len(data) < 32_768:
        return 1
    sample = data[len(data) // 2 :][:4096]
    return 1 if len(zlib.compress(sample, 1)) < 0.9 * len(sample) else 0


def _header(data: bytes) -> tuple[bytes, int]:
    """The kind and the size that an object starts with."""
    size = 0
    for byte in data[:0:-1]:
        size = size << 7 | byte & 127
    return KINDS[data[0] >> 4 & 7], size << 4 | data[0] & 15


class PackIndex:
    """Finds objects in a pack. libgit2 lists the pack folder again after every miss."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        if self._map[:8] != _INDEX_MAGIC or len(self._map) < _IDS_START:
            raise ValueError(f"{path.name} is not a pack index")
        counts = struct.unpack_from(">256I", self._map, 8)
        self._count: int = counts[-1]
        self._starts = [_IDS_START + 20 * count for count in (0, *counts)]
        if len(self._map) < _IDS_START + 28 * self._count + 40:
            raise ValueError(f"{path.name} is cut short")
        with path.with_suffix(".pack").open("rb") as pack:
            self._pack = mmap.mmap(pack.fileno(), 0, access=mmap.ACCESS_READ)
        if self._pack[-20:] != self._map[-40:-20]:
            raise ValueError(f"{path.name} does not match its pack")

    def __contains__(self, oid: bytes) -> bool:
        found = self._map.find(oid, self._starts[oid[0]], self._starts[oid[0] + 1])
        return found >= 0 and (found - _IDS_START) % 20 == 0

    def _offset(self, number: int) -> int:
        table = _IDS_START + 24 * self._count
        offset = int.from_bytes(self._map[table + 4 * number : table + 4 * number + 4])
        far = table + 4 * self._count + 8 * (offset - _FAR)
        return offset if offset < _FAR else int.from_bytes(self._map[far : far + 8])

    def read(self, oid: bytes) -> tuple[bytes, bytes] | None:
        """An object's kind and bytes, unchecked. None if it is not here, is a delta, or does not inflate."""
        found = self._map.find(oid, self._starts[oid[0]], self._starts[oid[0] + 1])
        if found >= 0 and (start := _OBJECT_START.match(self._pack, self._offset((found - _IDS_START) // 20))):
            kind, size = _header(start[0])
            with suppress(zlib.error):
                packed = self._pack[start.end() : start.end() + size + size // 8 + 64]
                return kind, zlib.decompress(packed, bufsize=min(size, CHUNK) + 1)
        return None

    def sizes(self) -> dict[bytes, int]:
        """The bytes that each object takes in the pack, in the pack's order."""
        offsets = map(self._offset, range(self._count))
        ids = (self._map[start : start + 20] for start in range(_IDS_START, self._starts[-1], 20))
        placed = sorted(zip(offsets, ids, strict=True))
        ends = [*(offset for offset, _ in placed[1:]), len(self._pack) - 20]
        return {oid: end - offset for (offset, oid), end in zip(placed, ends, strict=False)}


def legible_objects(pack: Path) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the bytes of each object that can still be read in a damaged pack, deltas aside."""
    if not pack.stat().st_size:
        return
    with pack.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = 12
        while found := _OBJECT_START.search(data, at):
            at, inflater, content = found.end(), zlib.decompressobj(), b""
            with suppress(zlib.error):
                while not inflater.eof and at < len(data):
                    content += inflater.decompress(piece := data[at : at + max(4096, len(content))])
                    at += len(piece) - len(inflater.unused_data)
            kind, size = _header(found[0])
            if inflater.eof and len(content) == size:
                yield kind, content
            else:
                at = found.start() + 1


class PackWriter:
    """Streams whole objects into a new pack, which nobody sees before `finish`."""

    def __init__(self, scratch: Scratch, folder: Path, finished: Callable[[Path], None]) -> None:
        self._scratch, self._folder, self._finished = scratch, folder, finished
        self._path = scratch.new_name()
        self._file = open(self._path, "x+b", buffering=1 << 18)  # noqa: SIM115 - open until finished or abandoned
        self._file.write(bytes(12))
        self.size = 12
        self.rows: dict[bytes, bytes] = {}  # id: checksum and offset

    def add(self, oid: bytes, kind: bytes, data: bytes) -> None:
        header, byte, rest = bytearray(), _TYPES[kind] << 4 | len(data) & 15, len(data) >> 4
        while rest:
            header.append(byte | 128)
            byte, rest = rest & 127, rest >> 7
        header.append(byte)
        header += _uncompressed(data) if len(data) < _DISK_BLOCK else deflate(data)
        self._file.write(header)
        self.rows[oid] = _index_row(zlib.crc32(header), self.size)
        self.size += len(header)

    @property
    def full(self) -> bool:
        return self.size > 1 << 30  # so that every offset fits the index's short table

    def finish(self) -> Path:
        """Returns the path of the index."""
        with self._file as file:
            file.seek(0)
            file.write(b"PACK" + struct.pack(">II", 2, len(self.rows)))
            file.seek(0)
            digest = hashlib.sha1()
            while chunk := file.read(CHUNK):
                digest.update(chunk)
            file.write(checksum := digest.digest())
            file.flush()
            sync_file(file.fileno())  # it may take the place of a pack of the same name
        name = self._folder / f"pack-{checksum.hex()}"
        os.replace(self._path, name.with_suffix(".pack"))
        self._scratch.publish(name.with_suffix(".idx"), self._index(checksum), durable=True)
        for suffix in (".pack", ".idx"):
            self._finished(name.with_suffix(suffix))
        return name.with_suffix(".idx")

    def abandon(self) -> None:
        with suppress(OSError):
            self._file.close()
        with suppress(FileNotFoundError):
            os.unlink(self._path)

    def _index(self, checksum: bytes) -> bytes:
        ids = sorted(self.rows)
        fanout = struct.pack(">256I", *(bisect_right(ids, bytes([first]) + b"\xff" * 19) for first in range(256)))
        rows = memoryview(b"".join(map(self.rows.__getitem__, ids))).cast("I")
        body = b"".join((_INDEX_MAGIC, fanout, *ids, rows[::2].tobytes(), rows[1::2].tobytes(), checksum))
        return body + hashlib.sha1(body).digest()
