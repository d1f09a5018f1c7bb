"""Reaching the folders of a project one name at a time: never through a symlink, and at any depth."""

import errno
import json
import os
import re
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from unstep.core.paths import depth, join, split
from unstep.snapshots.attributes import current_user
from unstep.snapshots.git.paths import OUTSIDE
from unstep.snapshots.storage.scratch import BINARY
from unstep.system import stats

if sys.platform == "win32":
    from unstep.system import windows

# Without O_NONBLOCK, opening a pipe that has just taken a file's name would hang.
NO_SURPRISES: int = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | BINARY
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO, errno.ESTALE)

STAGED = ".unstep-restoring-"
is_staged = re.compile(re.escape(STAGED) + r"[0-9a-f]{16}-\d+").fullmatch


class OpenFolder(NamedTuple):
    """An open folder: a name in it is `prefix + name` with `dir_fd=fd`. Windows has no `dir_fd`."""

    fd: int | None
    prefix: str = ""

    def names(self) -> list[str]:
        return os.listdir(self.prefix if self.fd is None else self.fd)

    def stat(self) -> os.stat_result:
        return stats.lstat(self.prefix) if self.fd is None else stats.fstat(self.fd)

    def lstat(self, name: str) -> os.stat_result | None:
        try:
            return stats.lstat(self.prefix + name, dir_fd=self.fd)
        except FileNotFoundError:
            return None

    def chmod(self, name: str, mode: int) -> None:
        os.chmod(self.prefix + name, mode, dir_fd=self.fd)

    def unlink(self, name: str) -> None:
        self._displace(name, partial(os.unlink, self.prefix + name, dir_fd=self.fd))

    def rename(self, old: str, new: str) -> None:
        names = self.prefix + old, self.prefix + new
        self._displace(new, partial(os.replace, *names, src_dir_fd=self.fd, dst_dir_fd=self.fd))

    def _displace(self, name: str, action: Callable[[], None]) -> None:
        if sys.platform == "win32":  # which neither removes nor replaces a file that is read-only
            if (info := self.lstat(name)) and stat.S_ISREG(info.st_mode):
                self.chmod(name, stat.S_IWRITE)
            windows.patiently(action)
        else:
            action()

    def close(self) -> None:
        if self.fd is not None:
            os.close(self.fd)

    def open_folder(self, name: str) -> "OpenFolder":
        if sys.platform == "win32":
            path = self.prefix + name if self.prefix else windows.extended(name)
            if not stat.S_ISDIR((info := os.lstat(path)).st_mode) or is_junction(info):
                raise NotADirectoryError(errno.ENOTDIR, "Not a folder", path)
            return OpenFolder(None, path + os.sep)
        return OpenFolder(os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self.fd))


def is_junction(info: os.stat_result) -> bool:
    if sys.platform == "win32":
        return info.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False


ANYWHERE = OpenFolder(None)
_MOST_OPEN = 48


class SafeWalker:
    """Moves from folder to folder.

    Where the user has locked themselves out of their own file or folder, it gives the owner permission for a time,
    and restores the mode on closing. Each is logged first, so the next walker restores those of a dead process.
    """

    def __init__(self, root: str, outside: str, log: Path) -> None:
        self._root, self._outside, self._log = root, outside, log
        self.user = current_user()
        self._trail: deque[tuple[str, OpenFolder]] = deque()  # the open folder, last, and some of those above it
        self._true_modes: dict[str, int] = {}  # path: its true mode

    def __enter__(self) -> Self:
        if self._log.exists():
            for line in self._log.read_text().splitlines():
                with suppress(ValueError):
                    path, mode = json.loads(line)
                    self._true_modes[path] = mode
            self._restore_modes()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._true_modes:
                self._restore_modes()
        finally:
            self.leave()

    def leave(self) -> None:
        while self._trail:
            self._trail.pop()[1].close()

    def enter(self, folder: str, *, writing: bool = False) -> OpenFolder:
        if not self._trail or self._trail[-1][0] != folder:
            self._move(folder)
        place = self._trail[-1][1]
        if writing:
            self._ensure(folder, place, stat.S_IRWXU)
        return place

    def _move(self, folder: str) -> None:
        top = OUTSIDE if folder.startswith(OUTSIDE) else ""
        while self._trail and not f"{folder}/".startswith(f"{self._trail[-1][0]}/") and (top or self._trail[-1][0]):
            self._trail.pop()[1].close()
        if not self._trail:
            self._step(top, self._outside if top else self._root)
        here = self._trail[-1][0]
        for name in filter(None, folder[len(here) :].split("/")):
            self._step(here := join(here, name), name)

    def _step(self, path: str, name: str) -> None:
        parent = self._trail[-1][1] if self._trail else ANYWHERE
        try:
            place = parent.open_folder(name)
        except PermissionError:
            if not self._open_up(path, parent, name):
                raise
            place = parent.open_folder(name)
        self._trail.append((path, place))
        if len(self._trail) > _MOST_OPEN:
            self._trail.popleft()[1].close()
        self._ensure(path, place, stat.S_IRUSR | stat.S_IXUSR)

    def _ensure(self, path: str, place: OpenFolder, bits: int) -> None:
        if self.user[0] and place.fd is not None:
            info = place.stat()
            if info.st_mode & bits != bits and info.st_uid == self.user[0]:
                os.chmod(place.fd, self.temporary_mode(path, stat.S_IMODE(info.st_mode)))

    def _open_up(self, path: str, folder: OpenFolder, name: str) -> bool:
        info = folder.lstat(name)
        if not info or info.st_uid != self.user[0] or stat.S_ISLNK(info.st_mode) or info.st_mode & 0o700 == 0o700:
            return False
        folder.chmod(name, self.temporary_mode(path, stat.S_IMODE(info.st_mode)))
        return True

    def temporary_mode(self, path: str, mode: int) -> int:
        """The mode that a path can have for now, on its way to having `mode` when the walker closes."""
        if mode & stat.S_IRWXU != stat.S_IRWXU or path in self._true_modes:
            with self._log.open("a") as log:
                log.write(f"\n{json.dumps([path, mode])}")
            self._true_modes[path] = mode
        return mode | stat.S_IRWXU

    def true_mode(self, path: str, info: os.stat_result) -> int:
        return self._true_modes.get(path, stat.S_IMODE(info.st_mode))

    def open_file(self, path: str, flags: int = os.O_RDONLY) -> int:
        folder, name = split(path)
        place = self.enter(folder)
        try:
            return os.open(place.prefix + name, flags | NO_SURPRISES, dir_fd=place.fd)
        except PermissionError:
            if not self._open_up(path, place, name):
                raise
        try:
            return os.open(place.prefix + name, flags | NO_SURPRISES, dir_fd=place.fd)
        finally:
            place.chmod(name, self._true_modes[path])

    @contextmanager
    def second_place(self, folder: str) -> Iterator[OpenFolder]:
        """A folder that stays open while the walker moves on."""
        place = self.enter(folder)
        self._trail.pop()
        try:
            yield place
        finally:
            place.close()

    def remove_tree(self, path: str) -> None:
        folders, found = [], [split(path)]
        while found:
            folder, name = found.pop()
            place = self.enter(folder, writing=True)
            if (info := place.lstat(name)) and stat.S_ISDIR(info.st_mode) and not is_junction(info):
                folders.append((folder, name))
                found += [(join(folder, name), inner) for inner in self.enter(join(folder, name)).names()]
            elif info:
                place.unlink(name)
        for folder, name in reversed(folders):
            place = self.enter(folder)
            os.rmdir(place.prefix + name, dir_fd=place.fd)

    def _restore_modes(self) -> None:
        while self._true_modes:  # reaching a path can open up more of the folders above it
            for path in sorted(self._true_modes, key=depth, reverse=True):
                with suppress(OSError):  # removed since
                    self._restore_mode(path, self._true_modes.pop(path))
        self.leave()
        self._log.unlink(missing_ok=True)

    def _restore_mode(self, path: str, mode: int) -> None:
        top = {"": self._root, OUTSIDE: self._outside}.get(path)
        place, name = (ANYWHERE, top) if top is not None else (self.enter(split(path)[0]), split(path)[1])
        info = place.lstat(name)
        if info and not stat.S_ISLNK(info.st_mode) and stat.S_IMODE(info.st_mode) == mode | stat.S_IRWXU:
            place.chmod(name, mode)
