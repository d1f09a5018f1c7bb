"""The stat cache in memory: the tree as last seen, and which parts of it have to be stored again.

A file is one string of bytes, which keeps 100,000 of them small and quick to load: its stamp, then
its object id and its line in the record. A stamp alone is a file that has yet to be read.
"""

import os
import struct
from collections.abc import Callable, Iterator
from operator import attrgetter

from unstep.core.paths import join, split
from unstep.snapshots.git.paths import in_git
from unstep.snapshots.storage.entries import EMPTY_FOLDER, PLACEHOLDER_ID, UNCOVERED, Entry, parse_line
from unstep.snapshots.storage.layout import Row, Shards

_STAMP = struct.Struct("<qQ")
STAMP_SIZE = _STAMP.size
_LINE = STAMP_SIZE + 20
pack_stamp = _STAMP.pack
_NEVER_A_HASH = -1
_HASHED, _SIZE = attrgetter("st_ctime_ns", "st_mtime_ns", "st_ino", "st_mode"), attrgetter("st_size")
TICK = 20_000_000  # nanoseconds within which two writes can get the same time
_COARSE_TICK = 2_100_000_000  # the same, on a file system that keeps whole seconds

Inode = tuple[int, int]


def stamp_of(info: os.stat_result) -> bytes:
    return pack_stamp(hash(_HASHED(info)), info.st_size)


def stamps_of(infos: list[os.stat_result]) -> Iterator[bytes]:
    return map(pack_stamp, map(hash, map(_HASHED, infos)), map(_SIZE, infos))


def settles_at(info: os.stat_result) -> int:
    """From when on a further write is sure to change the file's stamp."""
    changed = info.st_ctime_ns
    return changed + (TICK if changed % 10_000_000 else _COARSE_TICK)


def distrusted(size: int) -> bytes:
    """A stamp that matches nothing, so the file is read again at the next look."""
    return pack_stamp(_NEVER_A_HASH, size)


def size_of(file: bytes) -> int:
    return int.from_bytes(file[8:STAMP_SIZE], "little")


def is_left_out(file: bytes) -> bool:
    return file[_LINE : _LINE + 1] == b"u"


def entry_of(file: bytes) -> Entry:
    return parse_line(file[_LINE:], file[STAMP_SIZE:_LINE])


def gap(size: int, reason: str, stamp: bytes) -> Entry:
    return Entry(UNCOVERED, PLACEHOLDER_ID, 0, size=size, reason=reason, stamp=stamp.hex())


def left_out_file(stamp: bytes, reason: str) -> bytes:
    return stamp + PLACEHOLDER_ID + gap(size_of(stamp), reason, stamp[:8]).line()


class Folder:
    """One folder of the stat cache."""

    __slots__ = (
        *("attributes", "charged", "charged_files", "charged_size", "count", "entry", "files", "folders", "fresh"),
        *("in_git", "left_out", "linked", "listed", "name", "own_gaps", "own_size", "parent", "path", "shards"),
        *("size", "stamp", "touched"),
    )

    def __init__(self, parent: "Folder | None" = None, name: str = "") -> None:
        self.parent, self.name = parent, name
        self.path: str = join(parent.path, name) if parent else ""
        self.in_git = in_git(self.path)
        self.files: dict[str, bytes] = {}
        self.folders: dict[str, Folder] = {}
        self.linked: dict[str, Inode] = {}  # the files that have other hard links
        self.attributes = EMPTY_FOLDER
        self.stamp = b""
        self.entry: Entry | None = None  # None while something here or below has to be stored
        self.touched: set[str] = set()
        self.shards: Shards | None = None
        self.fresh = True  # not yet weighed against the budget
        self.listed = True  # False when even its names are unknown
        self.left_out = ""  # why it is uncovered
        self.charged = False  # it was ignored when it appeared, so it counts against that budget
        self.charged_files: set[str] = set()
        self.own_size = self.own_gaps = 0
        self.count = self.size = self.charged_size = 0  # here and below

    def touch(self, name: str | None = None) -> None:
        if name is not None:
            self.touched.add(name)
        folder = self
        folder.entry = None
        while folder.parent and folder.name not in folder.parent.touched:
            folder.parent.touched.add(folder.name)
            folder = folder.parent
            folder.entry = None

    def put(self, name: str, file: bytes | None) -> None:
        if old := self.files.get(name):
            self._weigh(old, -1)
        if file:
            self._weigh(file, 1)
            self.files[name] = file
        elif old:
            del self.files[name]
            self.charged_files.discard(name)
        self.touch(name)

    def add_unread(self, files: dict[str, os.stat_result]) -> None:
        """Like `put`, for many names that are new here."""
        infos = list(files.values())
        self.files.update(zip(files, stamps_of(infos), strict=True))
        self.own_size += sum(map(_SIZE, infos))
        self.touched.update(files)
        self.touch()

    def _weigh(self, file: bytes, sign: int) -> None:
        if is_left_out(file):
            self.own_gaps += sign
        else:
            self.own_size += sign * size_of(file)

    def add_folder(self, name: str) -> "Folder":
        folder = self.folders[name] = Folder(self, name)
        self.touch(name)
        return folder

    def row(self, name: str) -> Row:
        if file := self.files.get(name):
            return name, file[STAMP_SIZE:_LINE], file[_LINE:]
        entry = self.folders[name].entry
        assert entry
        return name, entry.oid, entry.line()

    def tally(self) -> None:
        """Add up this folder, given that those below it have been."""
        self.count, self.size = len(self.files) + len(self.folders), self.own_size
        self.charged_size = sum(size_of(self.files[n]) for n in self.charged_files if not is_left_out(self.files[n]))
        for folder in self.folders.values():
            self.count += folder.count
            if not folder.left_out:
                self.size += folder.size
                self.charged_size += folder.charged_size
        if self.charged:
            self.charged_size = self.size

    def everything(self) -> Iterator["Folder"]:
        """This folder and all below it, each before those that it holds."""
        stack = [self]
        while stack:
            yield (folder := stack.pop())
            stack += folder.folders.values()

    def unstored(self, enter: Callable[["Folder"], bool] = lambda _: True) -> list["Folder"]:
        """The folders that have to be stored again, each before those that it holds."""
        found, stack = [], [self] if self.entry is None else []
        while stack:
            found.append(folder := stack.pop())
            if enter(folder):
                below = map(folder.folders.__getitem__, folder.folders.keys() & folder.touched)
                stack += (inner for inner in below if inner.entry is None)
        return found

    def mark_unstored(self) -> None:
        """Have everything here and below stored again. Files that were read already are not read again."""
        for folder in self.everything():
            folder.touch()
            folder.touched.update(folder.files)
            folder.shards = None


class Tree:
    """A root folder, and the hard links within it."""

    def __init__(self, root: Folder, outside: str = "", linked: bool = False) -> None:
        self.root = root
        self.outside, self.linked = outside, linked
        self.links: dict[Inode, set[str]] = {}
        self.deferred: set[str] = set()  # the mirror's objects, and folders that hold only those
        self._regrouped: set[Inode] = set()
        for folder in root.everything():
            for name, inode in folder.linked.items():
                self.links.setdefault(inode, set()).add(join(folder.path, name))

    def find(self, path: str) -> Folder | None:
        folder: Folder | None = self.root
        for name in path.split("/") if path else ():
            folder = folder and folder.folders.get(name)
        return folder

    def admit(self, path: str) -> None:
        """Have a file that was left out read after all. It stays covered until it changes."""
        parent, name = split(path)
        if (folder := self.find(parent)) and (file := folder.files.get(name)):
            folder.put(name, file[:STAMP_SIZE])

    def set_link(self, folder: Folder, name: str, inode: Inode | None) -> None:
        if old := folder.linked.pop(name, None):
            self.links[old].discard(join(folder.path, name))
            self._regrouped.add(old)
        if inode:
            folder.linked[name] = inode
            self.links.setdefault(inode, set()).add(join(folder.path, name))
            self._regrouped.add(inode)

    def take_regrouped(self) -> list[str]:
        """The paths that share a file with one that has changed, come or gone."""
        paths = [path for inode in self._regrouped for path in self.links[inode]]
        for inode in self._regrouped:
            if not self.links[inode]:
                del self.links[inode]
        self._regrouped = set()
        return paths

    def remove(self, folder: Folder, name: str) -> None:
        if name in folder.files:
            self.set_link(folder, name, None)
            folder.put(name, None)
        elif name in folder.folders:
            self.clear(folder.folders[name])
            del folder.folders[name]
            folder.touch(name)

    def clear(self, top: Folder) -> None:
        for folder in top.everything():
            for name in list(folder.linked):
                self.set_link(folder, name, None)
        top.files, top.folders, top.charged_files, top.shards = {}, {}, set(), None
        top.own_size = top.own_gaps = 0
        top.touch()
