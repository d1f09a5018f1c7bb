"""How a folder is laid out as git trees: escaped names, the record, and shards."""

import re
import sys
import zlib
from bisect import insort
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from urllib.parse import quote_from_bytes, unquote_to_bytes

from unstep.snapshots.storage.entries import PLACEHOLDER
from unstep.snapshots.storage.objects import Batch

Row = tuple[str, bytes, bytes]  # name, object id, line
Stored = tuple[bytes, bytes]  # line, object id

TREE_MODE = b"40000"
RECORD, SHARD, _ESCAPED = b".unstep-record", b".unstep-shard-", b".unstep="
WIDEST, WIDEST_IN_GIT = 256, 48  # a folder with more names is sharded, so that an edit rewrites few of them
_FANOUT = 32
_DOT = ord(".")

# Names that `git fsck` refuses or looks into, in every spelling that some file system takes for them.
_SUSPECT = rb"~\d|\\|\0|\xe2\x80[\x8c-\x8f\xaa-\xae]|\xe2\x81[\xaa-\xaf]|\xef\xbb\xbf"
_RESERVED = re.compile(rb"^\.(?:git(?![a-z-])|gitmodules|gitattributes|unstep[-=])|" + _SUSPECT, re.IGNORECASE)
_DOT_GIT = re.compile(rb"^\.git(?![a-z-])|^git~\d|\\|\0|\xe2\x80[\x8c-\x8f]|\xef\xbb\xbf", re.IGNORECASE)
_MAYBE_RESERVED = re.compile(rb"[~\\\0\xe2\xef]").search
_TREE_ROW = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)
ENCODING = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()


def tree_rows(data: bytes) -> list[tuple[bytes, bytes, bytes]]:
    """Mode, name and object id."""
    return _TREE_ROW.findall(data)


def without_record(data: bytes) -> bytes:
    """For a folder of ordinary files, that is the tree which git would make."""
    before, _, after = data.partition(b"100644 %b\0" % RECORD)
    return before + after[20:]


def tree_data(rows: Iterable[tuple[bytes, bytes, bytes]]) -> bytes:
    ordered = sorted(rows, key=lambda row: row[1] + b"/" if row[0] == TREE_MODE else row[1])
    return b"".join([b"%b %b\0%b" % row for row in ordered])


def git_mode(line: bytes) -> bytes:
    kind = line[:1]
    return TREE_MODE if kind == b"d" else b"120000" if kind == b"l" else b"100755" if line[2] & 1 else b"100644"


def is_refused_by_git(name: bytes) -> bool:
    return _DOT_GIT.search(name) is not None


def _stored_name(name: bytes, line: bytes) -> bytes:
    dotted_symlink = line.startswith(b"l") and name.lower().startswith((b".git", b".mailmap"))
    return _ESCAPED + quote_from_bytes(name).encode() if dotted_symlink or _RESERVED.search(name) else name


def _real_name(stored: bytes) -> bytes:
    return unquote_to_bytes(stored[len(_ESCAPED) :]) if stored.startswith(_ESCAPED) else stored


def write_rows(batch: Batch, rows: Iterable[Row]) -> bytes:
    entries, lines = {}, {}  # by what git sorts them by
    encoding, errors = ENCODING
    for name, oid, line in rows:
        key = stored = name.encode(encoding, errors)
        if name[0] == "." or _MAYBE_RESERVED(stored):
            key = stored = _stored_name(stored, line)
        if line[:3] == b"f06":  # nearly all
            entries[key] = b"100644 " + stored + b"\0" + oid
        else:
            if line.startswith(b"u"):
                batch.add(b"blob", PLACEHOLDER)
            if (mode := git_mode(line)) is TREE_MODE:
                key += b"/"
            entries[key] = b"%b %b\0%b" % (mode, stored, oid)
        lines[key] = line
    if order := sorted(entries):
        record = batch.add(b"blob", b"\n".join(map(lines.__getitem__, order)) + b"\n")
        entries[RECORD] = b"100644 %b\0%b" % (RECORD, record)
        insort(order, RECORD)
    return batch.add(b"tree", b"".join(map(entries.__getitem__, order)))


def read_rows(rows: list[tuple[bytes, bytes, bytes]], read: Callable[[bytes], bytes]) -> dict[str, Stored]:
    """The entries of a tree that is not sharded. Its record has a line for each, in the same order."""
    lines = [line for _, name, oid in rows if name == RECORD for line in read(oid).splitlines()]
    encoding, errors = ENCODING
    return {
        (name if name[0] != _DOT else _real_name(name)).decode(encoding, errors): (line, oid)
        for (_, name, oid), line in zip([row for row in rows if row[1] != RECORD], lines, strict=True)
    }


def _hash(name: str) -> int:
    return zlib.crc32(name.encode(*ENCODING))


def shard_numbers(name: str) -> Iterator[int]:
    """Which shard holds a name, at the first level and at the second."""
    yield from reversed(divmod(_hash(name) % _FANOUT**2, _FANOUT))


@dataclass
class Shards:
    """A sharded folder as it was last written, so that only the touched shards are written again."""

    count: int = 0
    oids: dict[int, bytes] = field(default_factory=dict)
    members: dict[int, set[str]] = field(default_factory=dict)

    def write(self, batch: Batch, names: Collection[str], row: Callable[[str], Row], touched: Iterable[str]) -> bytes:
        count = _FANOUT if len(names) <= 128 * _FANOUT else _FANOUT**2
        if count != self.count:
            self.count, self.oids, self.members = count, {}, {}
        if not self.members:
            self.members = {number: set() for number in range(count)}
            for name in names:
                self.members[_hash(name) % count].add(name)
        stale = set()
        if not self.oids:
            stale, touched = {number for number, members in self.members.items() if members}, ()
        for name in touched:
            stale.add(number := _hash(name) % count)
            (self.members[number].add if name in names else self.members[number].discard)(name)
        for number in stale:
            self.oids[number] = write_rows(batch, map(row, self.members[number]))
        if count == _FANOUT:
            return write_level(batch, self.oids)
        # The trees of the upper level are remembered past the end of the lower one's numbers.
        for upper in {number % _FANOUT for number in stale}:
            lower = {n // _FANOUT: self.oids[n] for n in range(upper, count, _FANOUT) if n in self.oids}
            self.oids[count + upper] = write_level(batch, lower)
        return write_level(batch, {n: self.oids[count + n] for n in range(_FANOUT) if count + n in self.oids})


def write_level(batch: Batch, oids: dict[int, bytes]) -> bytes:
    return batch.add(b"tree", b"".join([b"40000 %b%02x\0%b" % (SHARD, n, oid) for n, oid in sorted(oids.items())]))


def write_folder(
    batch: Batch,
    names: Collection[str],
    row: Callable[[str], Row],
    widest: int,
    shards: Shards | None = None,
    touched: Iterable[str] = (),
) -> tuple[bytes, Shards | None]:
    if len(names) <= widest:
        return write_rows(batch, map(row, names)), None
    shards = shards or Shards()
    return shards.write(batch, names, row, touched), shards
