"""The quick way to store many ordinary files. A file that is unusual in any way is passed over, for the tree writer."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from unstep.snapshots.attributes import Owner, current_user, read_xattrs
from unstep.snapshots.capture.folder import Folder, settles_at, size_of, stamp_of
from unstep.snapshots.capture.workers import WorkerPool
from unstep.snapshots.storage.entries import FILE, plain_line
from unstep.snapshots.storage.objects import LARGE, Batch, Objects
from unstep.snapshots.walker import ANYWHERE, NO_SURPRISES, OpenFolder
from unstep.system import stats

# Keeping access times would make every first read a write. Only a file's owner may ask for that.
_READING = os.O_RDONLY | NO_SURPRISES | getattr(os, "O_NOATIME", 0)
_FILES_IN_A_GROUP = 200
_BETWEEN_YIELDS = 20_000_000  # nanoseconds

FileGroup = tuple[str, list[str]]  # a folder's location, and names in it
StoredGroup = tuple[str, dict[str, bytes]]  # the same, with each file as the stat cache holds it


def _store_file(place: OpenFolder, name: str, batch: Batch, user: Owner, now: int) -> bytes | None:
    try:
        descriptor = os.open(place.prefix + name, _READING, dir_fd=place.fd)
    except OSError:
        return None
    try:
        info = stats.fstat(descriptor)
        mode, size = info.st_mode, info.st_size
        if not stat.S_ISREG(mode) or size >= LARGE or (info.st_uid, info.st_gid) != user or settles_at(info) >= now:
            return None
        data = os.read(descriptor, size + 1)
        if len(data) != size or read_xattrs(descriptor):
            return None
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return stamp_of(info) + batch.add(b"blob", data) + plain_line(FILE, stat.S_IMODE(mode), info.st_mtime_ns, size)


def _store(groups: Iterator[FileGroup], batch: Batch) -> Iterator[StoredGroup]:
    """Yields often enough, however large the files are, for the caller to stop soon."""
    user = current_user()
    for location, names in groups:
        try:
            place = ANYWHERE.open_folder(location)
        except OSError:
            continue
        with closing(place):
            files, now = {}, time.time_ns()
            for name in names:
                if file := _store_file(place, name, batch, user, now):
                    files[name] = file
                if time.time_ns() - now > _BETWEEN_YIELDS:
                    yield location, files
                    files, now = {}, time.time_ns()
            yield location, files


def _work(store: Path, groups: Iterator[FileGroup]) -> tuple[list[StoredGroup], dict[str, int]]:
    objects = Objects(store)
    with objects.batch() as batch:
        stored = list(_store(groups, batch))
    objects.scratch.unsynced.sync()
    return stored, objects.inventory.stamps


@contextmanager
def storing_ordinary_files(
    unread: dict[str, tuple[Folder, list[str]]],
    objects: Objects,
    batch: Batch,
    pool: WorkerPool,
    progress: Callable[..., None],
) -> Iterator[None]:
    """`unread` gives the folder at each location, with names that have only a stamp so far.

    The workers start at once, and this process joins them when the block ends.
    """

    def take(location: str, files: dict[str, bytes]) -> None:
        folder = unread[location][0]
        known = folder.files
        # The scan's stamp vouches that this is the project's file, however its path was resolved.
        files = {name: file for name, file in files.items() if name in known and file.startswith(known[name])}
        known.update(files)
        progress(0, folder.own_size if len(files) == len(known) else sum(map(size_of, files.values())))

    groups = [
        (location, names[start : start + _FILES_IN_A_GROUP])
        for location, (_, names) in unread.items()
        for start in range(0, len(names), _FILES_IN_A_GROUP)
    ]
    with pool.share(partial(_work, objects.folder.parent), groups, progress) as shares:
        yield
        for stored in _store(shares.own, batch):
            take(*stored)
        for result, stamps in shares.results:
            objects.inventory.adopt(stamps)
            for stored in result:
                take(*stored)
    batch.notice_packs()
