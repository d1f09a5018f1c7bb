"""What a snapshot knows of one path, and the line that says so in its folder's record."""

import os
from typing import Any, NamedTuple
from urllib.parse import quote_from_bytes, unquote_to_bytes

from unstep.snapshots.storage.objects import object_id

FILE, SYMLINK, FOLDER, PACK, UNCOVERED = "f", "l", "d", "p", "u"

EMPTY_TREE = object_id(b"tree", b"")
PLACEHOLDER = b"Undo does not cover this path.\n"
PLACEHOLDER_ID = object_id(b"blob", PLACEHOLDER)


class Entry(NamedTuple):
    """A file, symlink or folder in a snapshot."""

    kind: str
    oid: bytes
    mode: int
    mtime: int = 0  # nanoseconds; not recorded for folders
    size: int = 0
    owner: str = ""  # "uid:gid", unless it is the user's own
    xattrs: str = ""
    link: str = ""  # the first of the paths in the snapshot that share this file
    inode: str = ""  # identifies a file that has other hard links, wherever they are
    mount: int = 0  # 1 for a mount point
    gaps: int = 0  # how many uncovered paths are below this folder
    reason: str = ""  # why the path is uncovered
    stamp: str = ""  # changes when an uncovered path does

    @property
    def attributes(self) -> tuple[int, str, str]:
        return self.mode, self.owner, self.xattrs

    def line(self) -> bytes:
        line = plain_line(self.kind, self.mode, self.mtime, self.size)
        if any(self[5:]):
            for key, value in zip(_OPTIONAL, self[5:], strict=True):
                if value:
                    line += f" {key}={quote_from_bytes(os.fsencode(str(value)), safe='/:,+=')}".encode()
        return line


_OPTIONAL = Entry._fields[5:]
EMPTY_FOLDER = Entry(FOLDER, EMPTY_TREE, 0o755)


def plain_line(kind: str, mode: int, mtime: int, size: int) -> bytes:
    return b"%c%04o %d %d" % (ord(kind), mode, mtime, size)


def parse_line(line: bytes, oid: bytes) -> Entry:
    head, mtime, size, *options = line.split(b" ")
    entry = Entry(chr(head[0]), oid, int(head[1:], 8), int(mtime), int(size))
    if not options:
        return entry
    values: dict[str, Any] = {}
    for option in options:
        key, _, value = option.decode().partition("=")
        values[key] = int(value) if key in ("mount", "gaps") else os.fsdecode(unquote_to_bytes(value))
    return entry._replace(**values)


def as_folder(entry: Entry | None) -> Entry | None:
    return entry if entry and entry.kind == FOLDER else None


def emptied(folder: Entry | None) -> Entry:
    """An empty folder with another's attributes."""
    return (as_folder(folder) or EMPTY_FOLDER)._replace(oid=EMPTY_TREE, gaps=0)


def is_uncovered(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == UNCOVERED


def gaps_in(entry: Entry | None) -> int:
    return 0 if entry is None else 1 if entry.kind == UNCOVERED else entry.gaps


def alike(one: Entry | None, other: Entry | None) -> bool:
    """Whether two entries are the same, apart from times, hard links and what a folder holds."""
    if one is None or other is None:
        return one is other
    if one.kind != other.kind or one.attributes != other.attributes:
        return False
    return one.kind == FOLDER or (one.oid == other.oid and one.stamp == other.stamp)
