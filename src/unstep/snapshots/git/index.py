"""Git's index file (gitformat-index): versions 2 to 4, split and sparse, SHA-1 and SHA-256.

libgit2 reads only some of these, and only from a file in a repository that it can open.
"""

import hashlib
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

_STAT = 40
_STAGE = 0x30  # in the first byte of the flags
_EXTENDED, _NAME_LENGTH = 0x4000, 0xFFF

# An entry's bytes before its name: stat data, object id, flags.
IndexRow = tuple[bytes, bytes]
Meaning = tuple[tuple[bytes, bytes], ...]


class UnreadableIndex(Exception):
    """An index is damaged, or of an unknown version."""


@dataclass
class Index:
    """The entries of one index, by path."""

    id_size: int = 20
    paths: dict[bytes, tuple[bytes, ...]] = field(default_factory=dict)  # one head for each stage
    extensions: dict[bytes, bytes] = field(default_factory=dict)

    def meaning(self, path: bytes) -> Meaning:
        """What is staged at a path: the mode, the object and the flags, without the stat data."""
        return tuple((head[24:28], head[_STAT:]) for head in self.paths.get(path, ()))

    def is_unmerged(self, path: bytes) -> bool:
        return any(head[_STAT + self.id_size] & _STAGE for head in self.paths.get(path, ()))

    def differences(self, other: "Index") -> list[bytes]:
        unequal = {path for path, _ in self.paths.items() ^ other.paths.items()}
        return sorted(path for path in unequal if self.meaning(path) != other.meaning(path))

    def take(self, path: bytes, other: "Index") -> None:
        """Stage what another index does. With no stat data, git has to look at the file's content."""
        self.paths.pop(path, None)
        if path in other.paths:
            self.paths[path] = tuple(bytes(24) + mode + bytes(12) + rest for mode, rest in other.meaning(path))

    def folders(self) -> set[bytes]:
        found: set[bytes] = set()
        level = self.paths.keys() - {b""}
        while level := {path.rstrip(b"/").rpartition(b"/")[0] for path in level} - found - {b""}:
            found |= level
        return found

    def cached_trees(self) -> set[tuple[bytes, bytes]]:
        """The name and the tree of each folder for which git has noted that the entries make just that tree."""
        entry = re.compile(rb"([^\0]*)\0(?:-1 \d+\n|\d+ \d+\n(.{%d}))" % self.id_size, re.DOTALL)
        return set(entry.findall(self.extensions.get(b"TREE", b"")))

    def overlaps(self) -> bool:
        """Whether a file, or a sparse folder, stands where other entries need a folder."""
        return any(name in self.paths for folder in self.folders() for name in (folder, folder + b"/"))

    def to_bytes(self) -> bytes:
        """A whole index. The caches in other extensions would be stale, and git makes them again."""
        flags_at = _STAT + self.id_size
        rows, version = [], 2
        for path in sorted(self.paths):
            for head in self.paths[path]:
                flags = int.from_bytes(head[flags_at : flags_at + 2]) | min(len(path), _NAME_LENGTH)
                version = 3 if flags & _EXTENDED else version
                row = head[:flags_at] + flags.to_bytes(2) + head[flags_at + 2 :] + path
                rows.append(row + bytes(8 - len(row) % 8))
        kept = {name: data for name, data in self.extensions.items() if name == b"REUC"}
        if any(path.endswith(b"/") for path in self.paths):
            kept[b"sdir"] = b""
        extensions = [name + len(data).to_bytes(4) + data for name, data in kept.items()]
        body = b"".join([b"DIRC", struct.pack(">II", version, len(rows)), *rows, *extensions])
        return body + hashlib.new("sha1" if self.id_size == 20 else "sha256", body).digest()


def parse_index(data: bytes | None, id_size: int, read_sibling: Callable[[str], bytes | None]) -> Index:
    if data is None:
        return Index(id_size)
    try:
        rows, extensions = _parse(data, id_size)
        if any((link := extensions.pop(b"link", b""))[:id_size]):
            shared, _ = _parse(read_sibling(f"sharedindex.{link[:id_size].hex()}") or b"", id_size)
            rows = _join_split(shared, rows, link[id_size:])
    except (struct.error, ValueError, IndexError) as error:
        raise UnreadableIndex from error
    if any(not name[:1].isupper() and name != b"sdir" for name in extensions):
        raise UnreadableIndex  # an extension that must be understood
    paths: dict[bytes, tuple[bytes, ...]] = {path: (head,) for path, head in rows}
    if len(paths) < len(rows):
        paths = {}
        for path, head in sorted(rows, key=lambda row: row[1][_STAT + id_size] & _STAGE):
            paths[path] = (*paths.get(path, ()), head)
    return Index(id_size, paths, extensions)


def without_common_entries(one: bytes | None, other: bytes | None, id_size: int) -> tuple[bytes | None, bytes | None]:
    """Two indexes cut down to where they differ, which spares parsing the rest. Only for plain ones."""
    if not (one and other and one[:8] == other[:8] == b"DIRC\0\0\0\2"):
        return one, other
    # An entry fills whole blocks of eight bytes, and the first block of its name to end in a zero is its last.
    entry = re.compile(rb".{%d}(?:.{7}[^\0])*+.{8}" % ((_STAT + id_size + 2) // 8 * 8), re.DOTALL)
    rows = [entry.findall(data, 12)[: int.from_bytes(data[8:12])] for data in (one, other)]
    tails = [data[12 + sum(map(len, found)) :] for data, found in zip((one, other), rows, strict=True)]
    if any(b"link\0" in tail for tail in tails):  # a split index goes by positions
        return one, other
    unequal = set(rows[0]).symmetric_difference(rows[1])
    kept = [[row for row in found if row in unequal] for found in rows]
    first, second = (b"".join([one[:8], len(k).to_bytes(4), *k, tail]) for k, tail in zip(kept, tails, strict=True))
    return first, second


def _parse(data: bytes, id_size: int) -> tuple[list[IndexRow], dict[bytes, bytes]]:
    magic, version, count = struct.unpack_from(">4sII", data)
    if magic != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    rows, offset, path, flags_at = [], 12, b"", _STAT + id_size
    for _ in range(count):
        flags = data[offset + flags_at] & 0xF0
        start = offset + flags_at + 2
        head = data[offset : start - 2] + (bytes((flags, 0)) if flags else b"\0\0")
        if flags << 8 & _EXTENDED:
            head, start = head + data[start : start + 2], start + 2
        if version == 4:
            dropped, start = _varint(data, start)
            end = data.index(0, start)
            path, offset = path[: len(path) - dropped] + data[start:end], end + 1
        else:
            end = data.index(0, start)
            path, offset = data[start:end], offset + (end - offset + 8 & ~7)
        rows.append((path, head))
    extensions = {}
    while offset < len(data) - id_size:
        name, size = struct.unpack_from(">4sI", data, offset)
        extensions[name], offset = data[offset + 8 : offset + 8 + size], offset + 8 + size
    if offset != len(data) - id_size:
        raise ValueError("cut short")
    return rows, extensions


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    value = data[offset] & 127
    while data[offset] & 128:
        offset += 1
        value = (value + 1) << 7 | data[offset] & 127
    return value, offset + 1


def _join_split(shared: list[IndexRow], own: list[IndexRow], bitmaps: bytes) -> list[IndexRow]:
    deleted: set[int] = set()
    replaced: list[int] = []
    if bitmaps:
        deleted = set(_bits(bitmaps))
        replaced = list(_bits(bitmaps[12 + 8 * int.from_bytes(bitmaps[4:8]) :]))
    for position, (_, head) in zip(replaced, own[: len(replaced)], strict=True):
        shared[position] = shared[position][0], head
    return [row for position, row in enumerate(shared) if position not in deleted] + own[len(replaced) :]


def _bits(bitmap: bytes) -> Iterator[int]:
    """The set bits of an EWAH bitmap: each marker word gives a run of equal words, then a count of literal ones."""
    size, count = struct.unpack_from(">II", bitmap)
    words, position = iter(struct.unpack_from(f">{count}Q", bitmap, 8)), 0
    for marker in words:
        run = 64 * (marker >> 1 & 0xFFFFFFFF)
        if marker & 1:
            yield from range(position, min(size, position + run))
        position += run
        for _, word in zip(range(marker >> 33), words, strict=False):
            yield from (position + bit for bit in range(64) if word >> bit & 1)
            position += 64
