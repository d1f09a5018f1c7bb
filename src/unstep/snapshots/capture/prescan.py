"""The quick half of a large scan: which folders are just as the stat cache has them?"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress

from unstep.snapshots.attributes import Owner, current_user, owner_of, read_xattrs
from unstep.snapshots.capture.folder import STAMP_SIZE, Folder, stamp_of, stamps_of
from unstep.snapshots.capture.workers import FILES_FOR_A_WORKER, WorkerPool
from unstep.snapshots.storage.entries import Entry
from unstep.snapshots.walker import ANYWHERE
from unstep.system import stats

_WORTH_A_PRESCAN = 500
_FILES_FOR_A_FOLDER = 5  # that take as long to look at
_SCANS_OF_ONE_COMMAND = 2
_FILES_FOR_A_LASTING_WORKER = 4_000  # in a session, its start is paid for once
_WIDEST = 5_000  # a wider folder is too costly to look at twice


def _digest(stamp: bytes, owner: str, xattrs: str, names: list[str], stamps: Iterable[bytes]) -> bytes:
    return hashlib.sha1(stamp + os.fsencode("\0".join([owner, xattrs, *names, ""])) + b"".join(stamps)).digest()


def _as_cached(folder: Folder) -> bytes:
    stamps = folder.files | {name: inner.stamp for name, inner in folder.folders.items()}
    names = sorted(stamps)
    ordered = [stamps[name][:STAMP_SIZE] for name in names]
    return _digest(folder.stamp, folder.attributes.owner, folder.attributes.xattrs, names, ordered)


def _as_it_is(location: str, user: Owner) -> bytes:
    with closing(ANYWHERE.open_folder(location)) as place:
        info, names = place.stat(), sorted(place.names())
        lstat, prefix, descriptor = stats.lstat, place.prefix, place.fd
        stamps = stamps_of([lstat(prefix + name, dir_fd=descriptor) for name in names])
        return _digest(stamp_of(info), owner_of(info, user), read_xattrs(descriptor), names, stamps)


def _look(locations: Iterator[str], progress: Callable[[], None] = lambda: None) -> dict[str, bytes]:
    digests, user = {}, current_user()
    for location in locations:
        progress()
        with suppress(OSError):  # the scan will meet it again, and knows what it means
            digests[location] = _as_it_is(location, user)
    return digests


class Prescan:
    """One tree's prescans."""

    def __init__(self, pool: WorkerPool) -> None:
        self._pool = pool
        self._scans = 0
        self._digests: dict[Folder, tuple[Entry | None, bytes]] = {}  # with the entry that the folder had then

    def unchanged_folders(
        self, root: Folder, locate: Callable[[str], str], progress: Callable[[], None]
    ) -> set[Folder]:
        """Those whose own attributes, names and stamps all match. It says nothing of what their subfolders hold."""
        if root.count < _WORTH_A_PRESCAN:
            return set()
        known = (f for f in root.everything() if f.listed and not f.fresh and len(f.files) <= _WIDEST)
        folders = {locate(folder.path): folder for folder in known}
        self._scans += 1
        for_each = FILES_FOR_A_WORKER if self._scans <= _SCANS_OF_ONE_COMMAND else _FILES_FOR_A_LASTING_WORKER
        self._pool.grow((root.count + _FILES_FOR_A_FOLDER * len(folders)) // for_each)
        with self._pool.share(_look, list(folders), progress) as shares:
            self._digests = {folder: self._cached(folder) for folder in folders.values()}
            found = _look(shares.own, progress)
            for digests in shares.results:
                found |= digests
        unchanged = {folder for location, folder in folders.items() if found.get(location) == self._digests[folder][1]}
        self._digests = {folder: self._digests[folder] for folder in unchanged}  # the scan may give the rest new stamps
        return unchanged

    def _cached(self, folder: Folder) -> tuple[Entry | None, bytes]:
        known = self._digests.get(folder)
        return known if known and folder.entry and known[0] is folder.entry else (folder.entry, _as_cached(folder))
