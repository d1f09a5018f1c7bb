"""The Linux change journal. An event is queued before the call that caused it returns, so none is ever late."""

import ctypes
import errno
import os
import socket
import struct
import sys
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress

from unstep.core.paths import join
from unstep.snapshots.capture.journal import DirtyPaths, Journal
from unstep.snapshots.walker import OpenFolder

assert sys.platform == "linux"

_MODIFY, _ATTRIB, _CLOSE_WRITE, _CLOSE_NOWRITE, _OPEN = 0x2, 0x4, 0x8, 0x10, 0x20
_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x40, 0x80, 0x100, 0x200
_UNMOUNT, _OVERFLOW, _IGNORED = 0x2000, 0x4000, 0x8000
_DONT_FOLLOW, _MASK_ADD, _IS_FOLDER = 0x2000000, 0x20000000, 0x40000000
_WRITES = _MODIFY | _ATTRIB | _CLOSE_WRITE
_NAMES = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")

# A watch on a file itself hears writes through every hard link, even one made later. Each pins kernel memory.
_PLAIN_FILE_WATCHES = 10_000
_MOST_OPEN = 100
_SHARES = 64

_libc = ctypes.CDLL(None, use_errno=True)


class _Allowance:
    """The watches of this process. All of a user's agents together take two fifths: their editor needs some too."""

    def __init__(self) -> None:
        self.total = 8192 * 2 // 5
        with suppress(OSError), open("/proc/sys/fs/inotify/max_user_watches") as file:
            self.total = int(file.read()) * 2 // 5
        self._untried = list(range(_SHARES))
        self._held = ExitStack()
        self.close = weakref.finalize(self, self._held.close)
        self._size = 0

    def covers(self, watches: int) -> bool:
        while watches > self._size and self._untried:
            # An abstract name has one holder at a time, whatever its home folder, and is freed when that dies.
            with suppress(OSError), ExitStack() as opened:
                name = f"\0unstep-watches-{os.getuid()}-{self._untried.pop()}"
                opened.enter_context(socket.socket(socket.AF_UNIX)).bind(name)
                self._held.enter_context(opened.pop_all())
                self._size += self.total // _SHARES
        return watches <= self._size


class _Queue:
    """One inotify instance."""

    def __init__(self) -> None:
        self._descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), "inotify is not available")
        self.close = weakref.finalize(self, os.close, self._descriptor)
        self.paths: dict[int, tuple[str, ...]] = {}  # hard links, bind mounts and renames give a watch several

    def watch(self, path: str, location: str, mask: int) -> bool:
        watch = _libc.inotify_add_watch(self._descriptor, os.fsencode(location), mask | _MASK_ADD)
        if watch >= 0 and path not in (known := self.paths.get(watch, ())):
            self.paths[watch] = (*known, path)
        return watch >= 0 or ctypes.get_errno() == errno.ENOENT

    def events(self) -> Iterator[tuple[int, str | None]]:
        """Each event's mask and path. The path is None when events were lost."""
        while True:
            try:
                data = os.read(self._descriptor, 1 << 16)
            except BlockingIOError:
                return
            yield from self._parse(data)
            if len(data) < 1 << 15:
                return  # the queue was emptied; a busy writer must not keep us here

    def _parse(self, data: bytes) -> Iterator[tuple[int, str | None]]:
        offset = 0
        while offset < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, offset)
            offset += _EVENT.size + length
            name = os.fsdecode(data[offset - length : offset].rstrip(b"\0"))
            if mask & (_OVERFLOW | _UNMOUNT):
                yield mask, None
            elif mask & _IGNORED:
                self.paths.pop(watch, None)
            else:
                for path in self.paths.get(watch, ()):
                    yield mask, join(path, name) if name else path


class Inotify(Journal):
    """Watches every folder, and some files."""

    name = "inotify"
    watches = True

    def __init__(self) -> None:
        self._changes = _Queue()
        # Reading causes floods of these, so they have their own queue, whose overflow costs little.
        self._openings = _Queue()
        self._open: Counter[str] = Counter()
        self._unwatched: set[str] = set()
        self._allowance = _Allowance()
        self._lost = True

    def take(self) -> DirtyPaths:
        dirty = DirtyPaths(everything=self._lost, paths=self._unwatched)
        self._unwatched, self._lost = set(), False  # those that still exist are offered again
        for _, path in self._changes.events():
            if path is None:
                dirty.everything = True
            elif path:
                dirty.paths.add(path)
        self._add_open_files(dirty)
        self.wants_files = dirty.everything
        dirty.everything |= "" in dirty.paths
        return dirty

    def _add_open_files(self, dirty: DirtyPaths) -> None:
        """A write through a mapping raises no event, but the file stays open for as long as it is mapped."""
        held, opened = set(self._open), set()
        for mask, path in self._openings.events():
            if path is None:
                self._open.clear()
                dirty.mappings = True
            elif mask & _IS_FOLDER:
                continue
            elif mask & _OPEN:
                self._open[path] += 1
                opened.add(path)
            elif self._open[path] > 1:
                self._open[path] -= 1
            else:
                del self._open[path]
        dirty.mappings |= not opened.isdisjoint(self._open)
        dirty.paths |= held | self._open.keys()
        if len(self._open) > _MOST_OPEN:  # a file that is renamed while open is never counted off
            self._open.clear()

    def _has_room(self) -> bool:
        return self._allowance.covers(len(self._changes.paths) + len(self._openings.paths) + 2)

    def watch_folder(self, path: str, place: OpenFolder, *, local: bool) -> None:
        location = f"/proc/self/fd/{place.fd}"
        watched = local and self._has_room() and self._changes.watch(path, location, _WRITES | _NAMES)
        if not (watched and self._openings.watch(path, location, _OPEN | _CLOSE_WRITE | _CLOSE_NOWRITE)):
            self._unwatched.add(path)

    def watch_files(self, folder: str, place: OpenFolder, names: Iterable[str], linked: Iterable[str]) -> None:
        def watch(name: str) -> bool:
            return self._changes.watch(join(folder, name), f"/proc/self/fd/{place.fd}/{name}", _WRITES | _DONT_FOLLOW)

        self._unwatched.update(join(folder, name) for name in linked if not (self._has_room() and watch(name)))
        for name in names:
            if len(self._changes.paths) >= min(_PLAIN_FILE_WATCHES, self._allowance.total // 4) or not self._has_room():
                break
            watch(name)

    def close(self) -> None:
        self._allowance.close()
        for queue in (self._changes, self._openings):
            with suppress(OSError):
                queue.close()
