"""Turning one snapshot into another on disk.

First everything new is written beside its place under a passing name, which is where a full disk, a
damaged store or a missing permission shows. Only then are the project's own names touched, each in one step.
"""

import errno
import os
import posixpath
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from time import time_ns

from unstep.core.paths import join, split
from unstep.snapshots.attributes import identity, write_attributes, write_symlink_attributes
from unstep.snapshots.errors import DISK_FULL
from unstep.snapshots.git.folder import is_git_folder
from unstep.snapshots.git.paths import OUTSIDE, in_git
from unstep.snapshots.storage.entries import FILE, FOLDER, SYMLINK, Entry, alike, as_folder, is_uncovered
from unstep.snapshots.storage.scratch import CREATE, write_all
from unstep.snapshots.storage.trees import Difference, Trees
from unstep.snapshots.walker import NO_SURPRISES, STAGED, SafeWalker, is_staged
from unstep.system.gitignore import IgnoreRules
from unstep.system.syncing import SyncGroup, sync_file

Operation = tuple[str, Callable[[], None]]
_SECOND = 10**9
_HOLE = bytes(1 << 20)


class ChangedSince(Exception):
    """A path is no longer what was captured, so the store has no copy of it."""


def differences(trees: Trees, old: Entry, new: Entry) -> list[Difference]:
    """What has to be written. A git directory that goes is one difference, since it goes in one step."""

    def descend(path: str, before: Entry | None, after: Entry | None) -> bool:
        return bool(as_folder(after)) or not is_git_folder(trees, path, before)

    return [
        (path, before, after)
        for path, before, after in [("", old, new), *trees.walk(old, new, descend=descend)]
        if not is_uncovered(before) and not is_uncovered(after)
        if not alike(before, after) or (before and after and before.link != after.link)
    ]


def clear_staged(walker: SafeWalker, changes: list[Difference]) -> None:
    for folder in dict.fromkeys(split(path)[0] for path, _, _ in changes):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for name in filter(is_staged, walker.enter(folder).names()):
                walker.remove_tree(join(folder, name))


def _set_time(descriptor: int, name: str, mtime: int | None) -> None:
    if mtime is not None:
        os.utime(name if sys.platform == "win32" else descriptor, ns=(mtime, mtime))


class Writer:
    """Makes one restore's writes."""

    def __init__(
        self,
        trees: Trees,
        walker: SafeWalker,
        old: Entry,
        new: Entry,
        before_overwrite: Callable[[str], None],
        displaced: dict[str, bytes] | None = None,
        durable: bool = True,
    ) -> None:
        """With `displaced`, a file that has changed yet again is replaced all the same, and its bytes are put there."""
        self._displaced, self._durable = displaced, durable
        self._written = SyncGroup()
        self._trees, self._walker, self._root, self._before_overwrite = trees, walker, new, before_overwrite
        self._changes = differences(trees, old, new)
        self._changing = {path for path, _, _ in self._changes}
        self._rules = IgnoreRules(lambda path: trees.content(trees.find(new, path)))
        self._token = os.urandom(8).hex()
        self._staged: dict[str, str] = {}  # path: where it is for now
        self._passing: list[str] = []
        self._born_right: object = None  # the folder and attributes of the last new file, if it came with those
        self._groups: dict[tuple[str, bytes, object], str] = {}  # a hard-link group: where one member is
        self._claimed: set[str] = set()  # files on disk that a group has kept for itself
        self._links = Counter(before.inode for _, before, _ in self._changes if before and before.inode)
        # Replacements come before removals for git's sake; removals come before new names for `a` -> `A`.
        self._replacements: list[Operation] = []
        self._removals: list[Operation] = []
        self._arrivals: list[Operation] = []
        self._finishes: list[Operation] = []

    @property
    def touches_links(self) -> bool:
        return bool(self._links or any(new and (new.link or new.inode) for _, _, new in self._changes))

    def stage(self) -> None:
        """Changes none of the project's own paths, and leaves nothing behind if it fails."""
        try:
            # Synced before any rename, or a power cut could leave an empty file in place of both versions.
            with self._written:
                rest = [change for change in self._changes if not self._keeps_its_file(*change)]
                for path, old, new in rest:
                    self._prepare(path, old, new)
                self._add_folders(self._written, self._staged.values())
        except BaseException:
            self._clear_passing()
            raise

    def commit(self) -> list[str]:
        """Returns the paths that had to be left as they are."""
        left = []
        for path, operation in (*self._replacements, *reversed(self._removals), *self._arrivals, *self._finishes):
            try:
                operation()
            except ChangedSince:
                left.append(path)
            except OSError as error:
                if error.errno in DISK_FULL:
                    self._clear_passing()
                    raise
                left.append(path)
        self._clear_passing()
        with SyncGroup() as renamed:
            folders = [path for path, old, new in self._changes if as_folder(old) and as_folder(new)]
            parents = (split(path)[0] for path, _, _ in self._changes)
            self._add_folders(renamed, {*folders, *parents} - self._staged.keys())
        return left

    def _add_folders(self, group: SyncGroup, folders: Iterable[str]) -> None:
        for folder in sorted(folders) if self._durable else ():
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if (descriptor := self._walker.enter(folder).fd) is not None:
                    group.add(descriptor)

    def _clear_passing(self) -> None:
        for path in self._passing:
            with suppress(OSError):
                self._walker.remove_tree(path)

    def _keeps_its_file(self, path: str, old: Entry | None, new: Entry | None) -> bool:
        """Arranges the change if the file on disk has to stay the same file, for the sake of its other links."""
        if not (old and new and (old.kind == new.kind == FILE or (old.kind == SYMLINK and alike(old, new)))):
            return False
        group = new.link, new.oid, new.attributes
        if new.link and (group in self._groups or self._unchanged_leader(new)) and old.link != new.link:
            return False
        if old.link != new.link and old.link and (old.inode in self._claimed or old.link not in self._changing):
            return False  # it leaves a group, and the file stays with the others
        if old.oid == new.oid:
            if old.inode and old.inode != new.inode and old.attributes != new.attributes:
                return False  # a file from elsewhere was linked in its place, and is not ours to change
        elif not (old.inode and old.inode == new.inode and self._has_links_elsewhere(path, old)):
            return False
        if old.inode not in self._claimed and not alike(old, new):
            if old.oid != new.oid:
                self._write_file(self._passing_name(path), new, None)  # proves that the bytes are there, and fit
                self._replacements.append((path, partial(self._walker.remove_tree, self._passing[-1])))
            # Last, because it changes what the file's other names must look like when they are replaced.
            self._finishes.append((path, partial(self._update_in_place, path, old, new)))
        self._claimed.update([old.inode] if old.inode else [])
        if new.link:
            self._groups.setdefault(group, path)
        return True

    def _has_links_elsewhere(self, path: str, old: Entry) -> bool:
        info = self._walker.enter(split(path)[0]).lstat(split(path)[1])
        return info is not None and info.st_nlink > self._links[old.inode]

    def _unchanged_leader(self, new: Entry) -> bool:
        return new.link not in self._changing and alike(self._trees.find(self._root, new.link), new)

    def _prepare(self, path: str, old: Entry | None, new: Entry | None) -> None:
        if new and new.kind == FOLDER and (as_folder(old) or path == OUTSIDE):
            self._finishes.append((path, partial(self._set_folder_attributes, path, path, new)))
            return
        replaces = bool(old and new and FOLDER not in (old.kind, new.kind))
        if old and not replaces:
            self._require_writable(path)
            self._removals.append((path, partial(self._remove, path, old)))
        if new is None:
            return
        folder, name = split(path)
        if folder in self._staged:
            place = join(self._staged[folder], name)
        else:
            place = self._passing_name(path)
            operations = self._replacements if replaces else self._arrivals
            operations.append((path, partial(self._move_into_place, place, path, old if replaces else None)))
        if new.kind == FOLDER:
            self._staged[path] = place
            parent = self._walker.enter(split(place)[0], writing=True)
            os.mkdir(parent.prefix + split(place)[1], 0o700, dir_fd=parent.fd)
            self._set_folder_attributes(place, path, new)
        elif not (new.link and self._link(place, new)):
            write = self._write_symlink if new.kind == SYMLINK else self._write_file
            write(place, new, self._mtime(path, old, new))

    def _require_writable(self, path: str) -> None:
        place = self._walker.enter(split(path)[0], writing=True)
        if place.fd is not None and not os.access(".", os.W_OK, dir_fd=place.fd):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), split(path)[0] or ".")

    def _passing_name(self, path: str) -> str:
        self._passing.append(join(split(path)[0], f"{STAGED}{self._token}-{len(self._passing)}"))
        return self._passing[-1]

    def _mtime(self, path: str, old: Entry | None, new: Entry) -> int | None:
        """None is the present, which makes build tools notice a source file that went back."""
        if old and old.oid == new.oid:
            return old.mtime
        if old and old.size == new.size and path.endswith((".py", ".pyi")) and abs(time_ns() - old.mtime) < 2 * _SECOND:
            # Python's caches know a source file only by its size and its second.
            return max(time_ns(), (old.mtime // _SECOND + 1) * _SECOND)
        return new.mtime if old is None or old.kind == FOLDER or in_git(path) or self._rules.ignore(path) else None

    def _link(self, place: str, new: Entry) -> bool:
        group = new.link, new.oid, new.attributes
        member = self._groups.setdefault(group, new.link if self._unchanged_leader(new) else place)
        if member == place:
            return False
        try:
            with self._walker.second_place(split(member)[0]) as source:
                folder = self._walker.enter(split(place)[0], writing=True)
                names = source.prefix + split(member)[1], folder.prefix + split(place)[1]
                os.link(*names, src_dir_fd=source.fd, dst_dir_fd=folder.fd, follow_symlinks=sys.platform == "win32")
        except OSError:
            return False  # this file system has no hard links, so a copy has to do
        return True

    def _write_file(self, place: str, entry: Entry, mtime: int | None) -> None:
        parent, name = split(place)
        folder = self._walker.enter(parent, writing=True)
        name = folder.prefix + name
        descriptor = os.open(name, CREATE | NO_SURPRISES, entry.mode & 0o777 | 0o200, dir_fd=folder.fd)
        try:
            self._fill(descriptor, entry)
            _set_time(descriptor, name, mtime)
            # New files in one folder start out alike, so if one needed nothing, neither do the others.
            if (kind := (parent, entry.attributes)) != self._born_right:
                right = write_attributes(descriptor, name, entry, entry.mode, self._walker.user)
                self._born_right = kind if right else None
            if self._durable:
                self._written.add(descriptor)
        finally:
            os.close(descriptor)

    def _fill(self, descriptor: int, entry: Entry) -> None:
        for chunk in self._trees.stream(entry):
            if len(chunk) == len(_HOLE) and chunk == _HOLE:  # keeps a sparse file sparse
                os.ftruncate(descriptor, os.lseek(descriptor, len(chunk), os.SEEK_CUR))
            else:
                write_all(descriptor, chunk)

    def _write_symlink(self, place: str, entry: Entry, mtime: int | None) -> None:
        folder = self._walker.enter(split(place)[0], writing=True)
        name = folder.prefix + split(place)[1]
        target = os.fsdecode(self._trees.objects.read(entry.oid))
        if sys.platform == "win32":
            from unstep.system import windows

            # Its target may still be on its way too. Most links are to folders.
            is_file = os.path.isfile(os.path.normpath(os.path.join(folder.prefix, target)))
            stored = self._trees.find(self._root, posixpath.normpath(join(split(place)[0], target.replace("\\", "/"))))
            windows.link(target, name, to_folder=not (is_file or (stored and stored.kind == FILE)))
        else:
            os.symlink(target, name, dir_fd=folder.fd)
        write_symlink_attributes(name, folder.fd, entry, mtime, self._walker.user)

    def _set_folder_attributes(self, place: str, path: str, entry: Entry) -> None:
        folder = self._walker.enter(place)
        write_attributes(
            folder.fd, folder.prefix, entry, self._walker.temporary_mode(path, entry.mode), self._walker.user
        )

    def _expect(self, path: str, old: Entry | None) -> None:
        """The last look before something is overwritten. Sockets and pipes hold nothing to lose."""
        info = self._walker.enter(split(path)[0], writing=True).lstat(split(path)[1])
        if info is None or stat.S_ISFIFO(info.st_mode) or stat.S_ISSOCK(info.st_mode):
            return
        if old is None or info.st_mtime_ns != old.mtime or (old.kind == FILE and info.st_size != old.size):
            raise ChangedSince

    @contextmanager
    def _displacing(self, path: str, old: Entry | None) -> Iterator[None]:
        try:
            self._expect(path, old)
        except ChangedSince:
            if self._displaced is None or old is None or old.kind != FILE or in_git(path):
                raise
            with open(self._walker.open_file(path), "rb") as file:
                yield
                self._displaced[path] = file.read()  # only now, so that no write is missed
        else:
            yield

    def _move_into_place(self, place: str, path: str, old: Entry | None) -> None:
        with self._displacing(path, old):
            folder = self._walker.enter(split(path)[0])
            if old is None or (sys.platform == "win32" and old.kind == SYMLINK):
                with suppress(FileNotFoundError):
                    folder.unlink(split(path)[1])
            folder.rename(split(place)[1], split(path)[1])

    def _remove(self, path: str, old: Entry) -> None:
        parent, name = split(path)
        if old.kind != FOLDER:
            with self._displacing(path, old), suppress(FileNotFoundError):
                self._walker.enter(parent).unlink(name)
        elif is_git_folder(self._trees, path, old):
            self._walker.enter(parent, writing=True).rename(name, split(self._passing_name(path))[1])
            self._walker.remove_tree(self._passing[-1])
        else:
            folder = self._walker.enter(parent, writing=True)
            try:
                os.rmdir(folder.prefix + name, dir_fd=folder.fd)
            except OSError as error:  # a folder that holds someone else's file stays
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                    raise

    def _update_in_place(self, path: str, old: Entry, new: Entry) -> None:
        self._expect(path, old)
        descriptor = self._walker.open_file(path, os.O_RDONLY if old.oid == new.oid else os.O_WRONLY)
        try:
            if old.oid != new.oid:
                if identity(descriptor, os.fstat(descriptor)) != old.inode:
                    raise ChangedSince
                self._before_overwrite(path)
                os.ftruncate(descriptor, 0)
                self._fill(descriptor, new)
            name = self._walker.enter(split(path)[0]).prefix + split(path)[1]
            _set_time(descriptor, name, None if old.oid == new.oid else self._mtime(path, old, new))
            write_attributes(descriptor, name, new, new.mode, self._walker.user)
            sync_file(descriptor)
        finally:
            os.close(descriptor)
