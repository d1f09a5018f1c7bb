"""The last pass of a capture: store the files that changed, then the folders above them."""

import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Collection, Iterator

from unstep.core.errors import SnapshotError
from unstep.core.paths import join, split
from unstep.core.text import one_line
from unstep.snapshots.attributes import identity, owner_of, read_xattrs
from unstep.snapshots.capture.bulk import storing_ordinary_files
from unstep.snapshots.capture.folder import (
    STAMP_SIZE,
    TICK,
    Folder,
    Inode,
    Tree,
    distrusted,
    entry_of,
    gap,
    is_left_out,
    left_out_file,
    settles_at,
    size_of,
    stamp_of,
)
from unstep.snapshots.capture.scope import TOO_LARGE, UNREADABLE, CaptureScope, Progress
from unstep.snapshots.capture.workers import FILES_FOR_A_WORKER, WorkerPool
from unstep.snapshots.git.paths import OUTSIDE, is_pack
from unstep.snapshots.storage import layout
from unstep.snapshots.storage.entries import FILE, PACK, SYMLINK, Entry, gaps_in, plain_line
from unstep.snapshots.storage.objects import LARGE, Batch, FileShrank, Objects
from unstep.snapshots.storage.pack_copies import PackCopies
from unstep.snapshots.storage.scratch import chunks_of
from unstep.snapshots.walker import GONE, NO_SURPRISES, OpenFolder, SafeWalker, is_junction
from unstep.system import stats

_WORTH_BULK = 200


class _Names(Collection[str]):
    """All the names in a folder, without the cost of gathering them."""

    def __init__(self, folder: Folder) -> None:
        self._files, self._folders = folder.files, folder.folders

    def __len__(self) -> int:
        return len(self._files) + len(self._folders)

    def __contains__(self, name: object) -> bool:
        return name in self._files or name in self._folders

    def __iter__(self) -> Iterator[str]:
        yield from self._files
        yield from self._folders


class TreeWriter:
    """Stores what a scan found changed."""

    def __init__(
        self,
        tree: Tree,
        scope: CaptureScope,
        walker: SafeWalker,
        objects: Objects,
        copies: PackCopies,
        batch: Batch,
        progress: Progress,
    ) -> None:
        self._tree, self._scope, self._walker = tree, scope, walker
        self._objects, self._copies, self._batch, self._progress = objects, copies, batch, progress

    def read_files(self, mapped: Collection[str], pool: WorkerPool) -> None:
        folders = [f for f in self._tree.root.unstored(lambda folder: not folder.left_out) if not f.left_out]
        touched = sum(len(folder.touched) for folder in folders)
        pool.grow(2 * touched // FILES_FOR_A_WORKER)  # reading is more work than a scan
        # The user's packs go first: they may hold most of the other files.
        for folder in folders:
            if folder.in_git and folder.name == "pack":
                self._read_files(folder, _unread(folder), mapped)
        if touched > _WORTH_BULK:
            self._read_in_bulk(folders, mapped, pool)
        for folder in folders:
            self._read_files(folder, _unread(folder), mapped)

    def _read_in_bulk(self, folders: list[Folder], mapped: Collection[str], pool: WorkerPool) -> None:
        with_mappings = {split(path)[0] for path in mapped}
        unread = {
            self._scope.locate(folder.path, self._tree.outside): (folder, names)
            for folder in folders
            if folder.path not in with_mappings
            if (names := [name for name in _unread(folder) if name not in folder.linked])
        }
        with storing_ordinary_files(unread, self._objects, self._batch, pool, self._progress):
            for folder in (folder for folder in folders if folder.own_size >= LARGE):
                large = [name for name in _unread(folder) if size_of(folder.files[name]) >= LARGE]
                self._read_files(folder, large, mapped)

    def _read_files(self, folder: Folder, names: list[str], mapped: Collection[str]) -> None:
        for name in names:
            path = join(folder.path, name)
            try:
                file = self._read(folder, name, path)
            except FileShrank:
                raise SnapshotError(
                    f"{one_line(path)} kept shrinking while it was read.", hint="Stop what writes it, and try again."
                ) from None
            except OSError as error:
                if error.errno not in (*GONE, errno.EACCES, errno.EPERM):
                    raise
                file = None if error.errno in GONE else left_out_file(folder.files[name], UNREADABLE)
            if file is None:
                self._tree.remove(folder, name)
            else:
                folder.put(name, distrusted(size_of(file)) + file[STAMP_SIZE:] if path in mapped else file)
        if names and folder.path in (".git/objects/pack", f"{OUTSIDE}/objects/pack"):
            self._borrow(folder, names)

    def _read(self, folder: Folder, name: str, path: str) -> bytes | None:
        place = self._walker.enter(folder.path)
        now = time.time_ns()
        if sys.platform == "win32" and (link := self._read_symlink(folder, place, name, now)):
            return link
        try:
            descriptor = os.open(place.prefix + name, os.O_RDONLY | NO_SURPRISES, dir_fd=place.fd)
        except PermissionError:
            descriptor = self._walker.open_file(path)
        except OSError as error:
            if error.errno not in (errno.ELOOP, errno.EMLINK):
                raise
            return self._read_symlink(folder, place, name, now)
        try:
            for _ in range(3):
                try:
                    return self._read_open(folder, name, path, descriptor, now)
                except FileShrank:
                    continue
            raise FileShrank
        finally:
            os.close(descriptor)

    def _read_symlink(self, folder: Folder, place: OpenFolder, name: str, now: int) -> bytes | None:
        info = place.lstat(name)
        if not info or not (stat.S_ISLNK(info.st_mode) or is_junction(info)):
            return None
        target = os.fsencode(os.readlink(place.prefix + name, dir_fd=place.fd))
        oid, owner = self._batch.add(b"blob", target), owner_of(info, self._walker.user)
        stamp = stamp_of(info) if settles_at(info) < now else distrusted(info.st_size)
        entry = Entry(SYMLINK, oid, 0o777, info.st_mtime_ns, len(target), owner)
        if inode := folder.linked.get(name):
            entry = entry._replace(link=self._leader(inode), inode=str(info.st_ino))
        return stamp + oid + entry.line()

    def _leader(self, inode: Inode) -> str:
        group = self._tree.links[inode]
        return min(group) if len(group) > 1 else ""

    def _read_open(self, folder: Folder, name: str, path: str, descriptor: int, now: int) -> bytes | None:
        info = stats.fstat(descriptor)
        if not stat.S_ISREG(info.st_mode):
            return None
        kind, size = FILE, info.st_size
        if size >= LARGE and 0 < settles_at(info) - now <= TICK:
            time.sleep(TICK / 1e9)  # cheaper than reading it twice
            now = time.time_ns()
        if folder.in_git and is_pack(path):
            kind, oid = PACK, self._keep_pack(folder, name, descriptor, size)
            if oid is None:
                return left_out_file(stamp_of(info), TOO_LARGE)
        elif size >= LARGE:
            oid = self._objects.add_large(size, lambda: self._chunks(descriptor))
        else:
            data = os.read(descriptor, size + 1)
            if len(data) != size:  # it is being written, or the file system reads in pieces
                data = b"".join(chunk for _, chunk in zip(range(8), chunks_of(descriptor), strict=False))
            oid, size = self._batch.add(b"blob", data), len(data)
            self._progress(0, size)
        stamp = stamp_of(info) if settles_at(info) < now else distrusted(info.st_size)
        mode, xattrs = self._walker.true_mode(path, info), read_xattrs(descriptor)
        owner, inode = owner_of(info, self._walker.user), folder.linked.get(name)
        if not (xattrs or owner or inode):
            return stamp + oid + plain_line(kind, mode, info.st_mtime_ns, size)
        entry = Entry(kind, oid, mode, info.st_mtime_ns, size, owner, xattrs)
        if inode:
            entry = entry._replace(link=self._leader(inode), inode=identity(descriptor, info))
        return stamp + oid + entry.line()

    def _chunks(self, descriptor: int) -> Iterator[bytes]:
        for chunk in chunks_of(descriptor):
            self._progress(0, len(chunk))
            yield chunk

    def _keep_pack(self, folder: Folder, name: str, descriptor: int, size: int) -> bytes | None:
        label = self._copies.label(descriptor, size)
        if not self._copies.has(label):
            place = self._walker.enter(folder.path)
            if size <= self._scope.limits.file_size:
                self._copies.copy(label, self._chunks(descriptor))
            elif not self._copies.link(label, place.prefix + name, place.fd):
                return None
        return self._batch.add(b"blob", label)

    def _borrow(self, folder: Folder, names: list[str]) -> None:
        """Only while the store has no pack: later ones repeat what is stored, and each slows every look-up."""
        if self._objects.packs():
            return
        stored = {
            name: entry_of(file).oid for name in names if (file := folder.files.get(name)) and not is_left_out(file)
        }
        pairs = [name for name in stored if name.endswith(".pack") and f"{name[:-5]}.idx" in stored]
        for name in sorted(pairs, key=lambda name: -size_of(folder.files[name]))[:4]:
            self._copies.borrow(stored[name], stored[f"{name[:-5]}.idx"])
        self._batch.notice_packs()

    def write_folders(self) -> Entry:
        root = self._tree.root
        covered = {folder for folder in root.unstored(lambda folder: not folder.left_out) if not folder.left_out}
        for folder in reversed(root.unstored()):
            self._progress()
            folder.entry = self._write_folder(folder) if folder in covered else _summarize(folder)
            folder.touched = set()
        assert root.entry
        return root.entry

    def _write_folder(self, folder: Folder) -> Entry:
        widest = layout.WIDEST_IN_GIT if folder.in_git else layout.WIDEST
        names, touched = _Names(folder), folder.touched
        oid, folder.shards = layout.write_folder(self._batch, names, folder.row, widest, folder.shards, touched)
        gaps = folder.own_gaps + sum(gaps_in(inner.entry) for inner in folder.folders.values())
        return folder.attributes._replace(oid=oid, gaps=gaps)


def _unread(folder: Folder) -> list[str]:
    files = folder.files
    if len(folder.touched) >= len(files):  # going through them in their own order is several times quicker
        return [name for name, file in files.items() if len(file) == STAMP_SIZE]
    return [name for name in folder.touched if name in files and len(files[name]) == STAMP_SIZE]


def _summarize(folder: Folder) -> Entry:
    """An uncovered folder has a stamp that changes with anything in it."""
    parts = [os.fsencode(name) + file[:STAMP_SIZE] for name, file in folder.files.items()]
    parts += [os.fsencode(name) + inner.entry.stamp.encode() for name, inner in folder.folders.items() if inner.entry]
    parts.append(folder.attributes.line() if folder.listed else folder.stamp)
    return gap(folder.size, folder.left_out, hashlib.sha1(b"\0".join(sorted(parts))).digest()[:8])
