"""The first pass of a capture: bring the stat cache up to date, without reading any file."""

import errno
import os
import stat
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from itertools import repeat

from unstep.core.errors import SnapshotError
from unstep.core.paths import ancestors, depth, join, split
from unstep.snapshots.attributes import owner_of, read_xattrs
from unstep.snapshots.capture.folder import STAMP_SIZE, Folder, Inode, Tree, is_left_out, pack_stamp, stamp_of
from unstep.snapshots.capture.journal import Journal
from unstep.snapshots.capture.kernel import Mounts
from unstep.snapshots.capture.scope import TOO_MANY, UNREADABLE, VIRTUAL, CaptureScope, Progress
from unstep.snapshots.git.paths import OUTSIDE, is_mirrors, is_passed_over, is_users_object
from unstep.snapshots.storage.entries import EMPTY_TREE, FOLDER, Entry
from unstep.snapshots.walker import GONE, STAGED, OpenFolder, SafeWalker, is_junction, is_staged
from unstep.system import stats
from unstep.system.gitignore import IgnoreRules
from unstep.system.spelling import folded

_MOST_GAPS = 50
_MOST_DEFERRED = 2_000
_UNREACHABLE = (errno.EACCES, errno.EPERM, errno.ENOTCONN)


class Scan:
    """Compares folders on disk with the stat cache."""

    def __init__(
        self,
        tree: Tree,
        scope: CaptureScope,
        walker: SafeWalker,
        journal: Journal,
        mounts: Mounts,
        rules: IgnoreRules,
        progress: Progress,
    ) -> None:
        self._tree, self._scope, self._walker = tree, scope, walker
        self._journal, self._mounts, self._rules, self._progress = journal, mounts, rules, progress
        self._room = scope.limits.files - tree.root.count
        # Breadth first, and ignored trees last: when there are too many files, those are the ones to go without.
        self._queues: tuple[deque[Folder], deque[Folder]] = deque(), deque()
        self._crowded: list[Folder] = []
        self._deferring = True
        self._partly_excluded = {split(path)[0] for path in scope.excluded}
        self._new_links: dict[Inode, int] = {}
        self.newcomers: list[tuple[Folder, str]] = []  # files that the budget has not admitted yet

    def everything(self, unchanged: Collection[Folder] = ()) -> None:
        self._queues[0].append(self._tree.root)
        self._drain(unchanged)
        self._new_links = {}

    def revisit(self, paths: Iterable[str]) -> None:
        names = defaultdict(set)
        for path in paths:
            parent, name = split(split(path)[0] if split(path)[0] in self._tree.deferred else path)
            names[parent].add(name)
        self._visit(self._tree.root, ())
        for path in sorted(names, key=depth):
            if (folder := self._tree.find(path)) and folder.listed:
                # A volume that folds names answers to both "a" and "A", so only a listing tells which is there.
                aliased = len({*map(folded, names[path])}) < len(names[path])
                aliased |= bool(self._scope.fold and names[path] - folder.files.keys() - folder.folders.keys())
                self._visit(folder, None if aliased else names[path])
                self._drain()
        # The other names of a newly linked file raised no event.
        links, self._new_links = self._new_links, {}
        if any(len(self._tree.links.get(inode, ())) < count for inode, count in links.items()):
            self.everything()

    def settle_deferred(self) -> None:
        """Nothing needs the mirror's objects until git's state changes, so till then they cost the store nothing."""
        tree = self._tree
        gits = [folder for name in (".git", OUTSIDE) if (folder := tree.root.folders.get(name))]
        if len(tree.deferred) > _MOST_DEFERRED or any(folder.touched - {"objects"} for folder in gits):
            paths, tree.deferred, self._deferring = tree.deferred, set(), False
            if paths:
                self.revisit(paths)
        for objects in filter(None, (folder.folders.get("objects") for folder in gits if self._deferring)):
            for name in list(objects.touched):
                if (folder := objects.folders.get(name)) and folder.fresh and len(name) == 2 and not folder.files:
                    tree.remove(objects, name)
                    tree.deferred.add(folder.path)

    def reread(self, paths: Iterable[str]) -> None:
        """Have files read again, whatever their stamps say."""
        for path in paths:
            parent, name = split(path)
            if (folder := self._tree.find(parent)) and (file := folder.files.get(name)) and not is_left_out(file):
                folder.put(name, file[:STAMP_SIZE])

    def _drain(self, unchanged: Collection[Folder] = ()) -> None:
        while queue := self._queues[0] or self._queues[1]:
            folder = queue.popleft()
            if folder.parent and folder.parent.folders.get(folder.name) is not folder:
                continue
            if folder in unchanged and not self._is_or_was_mounted(folder):
                self._progress(len(folder.files) + len(folder.folders))
                for inner in folder.folders.values():
                    self._queues[inner.charged].append(inner)
            else:
                self._visit(folder, None)
        self._gather_crowded()

    def _is_or_was_mounted(self, folder: Folder) -> bool:
        """A folder can be mounted on itself, which changes no stamp."""
        location = self._scope.locate(folder.path, self._tree.outside)
        return bool(folder.attributes.mount) or self._mounts.is_mount_point(location)

    def _visit(self, folder: Folder, names: Collection[str] | None) -> None:
        """Look at some names in a folder, or at all of them. The folders among them are queued."""
        self._progress()
        location = self._scope.locate(folder.path, self._tree.outside)
        try:
            if self._mounts.is_virtual(location):
                self._leave_unlisted(folder, VIRTUAL)
                return
            place = self._walker.enter(folder.path)
            stamp = self._note_folder(folder, place, location)
            if names is None:
                if self._journal.watches:
                    self._journal.watch_folder(folder.path, place, local=self._mounts.is_local(location))
                if (names := self._list(folder, place, stamp)) is None:
                    return
            self._examine(folder, place, self._wanted(folder, names))
        except OSError as error:
            if error.errno in GONE:
                self._vanish(folder)
            elif error.errno in _UNREACHABLE and folder.parent:
                self._leave_unlisted(folder, UNREADABLE)
            else:
                error.filename = location
                raise

    def _vanish(self, folder: Folder) -> None:
        if folder.parent:
            self._tree.remove(folder.parent, folder.name)
        elif folder.files or folder.folders:
            self._tree.clear(folder)

    def _note_folder(self, folder: Folder, place: OpenFolder, location: str) -> bytes:
        info = place.stat()
        mode, owner = self._walker.true_mode(folder.path, info), owner_of(info, self._walker.user)
        mount = bool(folder.parent) and (self._mounts.is_mount_point(location) or self._is_other_device(folder, place))
        attributes = Entry(FOLDER, EMPTY_TREE, mode, owner=owner, xattrs=read_xattrs(place.fd), mount=int(mount))
        if attributes != folder.attributes:
            folder.attributes = attributes
            folder.touch()
        return stamp_of(info)

    def _is_other_device(self, folder: Folder, place: OpenFolder) -> bool:
        """Finds mount points where there is no table of them."""
        if self._mounts.table or folder.path == OUTSIDE:
            return False
        return os.stat(os.path.dirname(place.prefix[:-1]) or os.pardir, dir_fd=place.fd).st_dev != place.stat().st_dev

    def _list(self, folder: Folder, place: OpenFolder, stamp: bytes) -> list[str] | None:
        if folder.left_out == TOO_MANY and folder.stamp == stamp:
            return None
        folder.stamp = stamp
        if not folder.listed:
            folder.listed, folder.left_out, folder.fresh = True, "", True
            folder.touch()
        only = self._scope.only
        names = list(only.names_in(folder.path)) if only and not only.holds(folder.path) else place.names()
        if folder.fresh and len(names) > self._room:
            if not folder.parent:
                raise SnapshotError(
                    f"This folder holds {len(names):,} names, which is more than snapshots.max_files.",
                    hint="Start in a smaller folder, or raise that setting.",
                )
            self._leave_unlisted(folder, TOO_MANY)
            self._crowded.append(folder)
            return None
        if not folder.parent and self._tree.outside:
            names.append(OUTSIDE)
        present = set(names)
        for name in (folder.files.keys() - present) | (folder.folders.keys() - present):
            self._tree.remove(folder, name)
        return names

    def _leave_unlisted(self, folder: Folder, reason: str) -> None:
        if folder.left_out != reason:
            self._tree.clear(folder)
            folder.listed, folder.left_out = False, reason

    def _gather_crowded(self) -> None:
        """Name a few large folders as uncovered, not thousands of small ones."""
        crowded, self._crowded = set(self._crowded), []
        while len(crowded) > _MOST_GAPS:
            movable = [f for f in crowded if f.parent and f.parent.parent and f.parent.fresh]
            if not movable:
                break
            deepest = max(depth(folder.path) for folder in movable)
            parents = {f.parent.path: f.parent for f in movable if f.parent and depth(f.path) == deepest}
            crowded = {f for f in crowded if parents.keys().isdisjoint(ancestors(f.path))} | set(parents.values())
        for folder in crowded:
            self._leave_unlisted(folder, TOO_MANY)

    def _wanted(self, folder: Folder, names: Collection[str]) -> Collection[str]:
        only = self._scope.only
        if only and not only.holds(folder.path):
            return only.names_in(folder.path).intersection(names)
        return names

    def _examine(self, folder: Folder, place: OpenFolder, names: Collection[str]) -> None:
        # The loop that a scan spends its time in: `stamp_of` is spelled out, and an unchanged file costs no call.
        known, lstat, prefix, descriptor = folder.files.get, stats.lstat, place.prefix, place.fd
        new: dict[str, os.stat_result] = {}
        for name in names:
            try:
                info = lstat(prefix + name, dir_fd=descriptor)
            except FileNotFoundError:
                self._tree.remove(folder, name)
                continue
            except ValueError:  # OUTSIDE, which is no file's name
                self._note_subfolder(folder, name)
                continue
            if (file := known(name)) is None:
                new[name] = info
            elif not file.startswith(
                pack_stamp(hash((info.st_ctime_ns, info.st_mtime_ns, info.st_ino, info.st_mode)), info.st_size)
            ):
                self._note(folder, place, name, info)
        if new:
            self._note_new(folder, place, new)
        if not folder.in_git:
            offered = folder.files if self._journal.wants_files else folder.files.keys() & folder.touched
            self._journal.watch_files(folder.path, place, offered, folder.linked.keys() & names)
        self._progress(len(names))

    def _note_new(self, folder: Folder, place: OpenFolder, new: dict[str, os.stat_result]) -> None:
        """Ordinary files are taken all at once, which halves the scan of a first capture."""
        ordinary = {
            name: info
            for name, info in new.items()
            if stat.S_ISREG(info.st_mode) and info.st_nlink == 1 and name[0] != "." and name not in folder.folders
        }
        if folder.in_git:
            ordinary = {name: info for name, info in ordinary.items() if is_users_object(name, info)}
        if folder.path in self._partly_excluded:
            ordinary = {}
        if ordinary:
            folder.add_unread(ordinary)
            self._room -= len(ordinary)
            self.newcomers += zip(repeat(folder), ordinary)
        if len(ordinary) < len(new):
            for name, info in new.items():
                if name not in ordinary:
                    self._note(folder, place, name, info)

    def _note(self, folder: Folder, place: OpenFolder, name: str, info: os.stat_result) -> None:
        path, kind = join(folder.path, name), stat.S_IFMT(info.st_mode)
        if (
            kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
            or path in self._scope.excluded
            or (folder.in_git and is_passed_over(path))
            or (name.startswith(STAGED) and is_staged(name))
        ):
            self._tree.remove(folder, name)
        elif kind == stat.S_IFDIR and not is_junction(info):
            self._note_subfolder(folder, name)
        elif self._deferring and name not in folder.files and is_mirrors(path, info):
            self._tree.deferred.add(path)
        else:
            self._note_file(folder, name, info)

    def _note_subfolder(self, parent: Folder, name: str) -> None:
        if not (folder := parent.folders.get(name)):
            self._tree.remove(parent, name)
            folder = parent.add_folder(name)
            bulky = name in ("lfs", "annex") and parent.name in (".git", OUTSIDE)
            folder.charged = parent.charged or (bulky if folder.in_git else self._rules.match(folder.path, True))
            self._room -= 1
        self._queues[folder.charged].append(folder)

    def _note_file(self, folder: Folder, name: str, info: os.stat_result) -> None:
        if name in folder.folders:
            self._tree.remove(folder, name)
        old = folder.files.get(name)
        if old is None:
            self._room -= 1
        if old is None or is_left_out(old) or info.st_size > self._scope.limits.file_size:
            self.newcomers.append((folder, name))
        folder.put(name, stamp_of(info))
        if info.st_nlink > 1 and not folder.in_git:
            if (inode := (info.st_dev, info.st_ino)) not in self._tree.links:
                self._new_links[inode] = info.st_nlink
            self._tree.set_link(folder, name, inode)
        elif name in folder.linked:
            self._tree.set_link(folder, name, None)
