"""The file system as a command would find it: the disk, the review stage, and what the command itself has made."""

import os
import re
import stat
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from unstep.safety.risk.findings import Unreadable
from unstep.system.spelling import native, real_path, spelled_name

MAX_FILE_BYTES = 256 * 1024
MAX_ENTRIES = 5000
MAX_PATH = 4096
_MAX_LINKS = 40
_DEVICE = re.compile(r"/dev/(fd/|std(in|out|err)$)|/proc/self/")
_MAGIC = re.compile(r"[*?]|\[.+\]")


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def real(path: str | Path) -> str:
    return real_path(path).as_posix()


def is_absolute(path: str) -> bool:
    return path.startswith("/") or os.path.isabs(path)


def is_pattern(path: str) -> bool:
    return _MAGIC.search(path) is not None


class Disk:
    """Paths are absolute, with forward slashes."""

    def __init__(self, root: str, stage: Path | None) -> None:
        self._root = root
        self._stage = real(stage) if stage else None
        self._read_links: dict[str, str | None] = {}
        self._spellings: dict[tuple[str, str], str] = {}
        self.written: dict[str, str] = {}
        self.links: dict[str, str] = {}

    def resolve(self, path: str, *, follow: bool = True) -> str:
        """The path with no symlink and no dots in it. Without `follow`, a link at its end stays."""
        if len(path) > MAX_PATH:  # no system opens it
            return path
        if _DEVICE.match(path) and ".." not in path:
            return path
        resolved, *rest = native(path).replace(os.sep, "/").split("/")
        rest.reverse()
        hops = 0
        while rest:
            name = rest.pop()
            if name == "..":
                resolved = resolved.rpartition("/")[0] if "/" in resolved else resolved
            elif name not in ("", "."):
                name = self._spelled(resolved, name)
                target = self._link(f"{resolved}/{name}") if rest or follow else None
                if target is None or (hops := hops + 1) > _MAX_LINKS:
                    resolved = f"{resolved}/{name}"
                    continue
                parts = native(target).replace(os.sep, "/").split("/")
                if is_absolute(target):
                    resolved = parts.pop(0)
                rest.extend(reversed(parts))
        if self._stage and within(resolved, self._stage):
            return self._root + resolved[len(self._stage) :]
        return resolved or "/"

    def text(self, path: str) -> str | None:
        """A file's text, or None if it is missing, special or binary."""
        path = self.resolve(path)
        if path in self.written:
            return self.written[path]
        data = self.head(path, MAX_FILE_BYTES + 1)
        if data is None or b"\0" in data[:1024]:
            return None
        if len(data) > MAX_FILE_BYTES:
            raise Unreadable(f"{path.rpartition('/')[2]} is too long to check")
        return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def remember(self, path: str, text: str, *, append: bool = False) -> None:
        """The command writes this, so a later part of it that runs the file runs this."""
        path = self.resolve(path)
        if not path.startswith("/dev/"):
            if append and path not in self.written:
                self.written[path] = (self.head(path, MAX_FILE_BYTES) or b"").decode("utf-8", "replace")
            self.written[path] = self.written[path] + text if append else text

    def head(self, path: str, size: int) -> bytes | None:
        try:
            if not stat.S_ISREG(os.stat(self._stored(path)).st_mode):  # opening a pipe would block
                return None
            with open(self._stored(path), "rb") as file:
                return file.read(size)
        except (OSError, ValueError):
            return None

    def exists(self, path: str) -> bool:
        return path in self.written or path in self.links or os.path.lexists(self._stored(path))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(self._stored(self.resolve(path)))

    def find_upward(self, folder: str, *names: str) -> str | None:
        while True:
            for name in names:
                if self.exists(f"{folder}/{name}"):
                    return f"{folder}/{name}"
            if "/" not in folder:
                return None
            folder = folder.rpartition("/")[0]

    def matches(self, pattern: str) -> list[str]:
        """The paths that a glob names, as far as the first MAX_ENTRIES of each level."""
        anchor, *names = pattern.split("/")
        found = [anchor]
        for name in names:
            found = list(islice((path for folder in found for path in self._children(folder, name)), MAX_ENTRIES))
        return found

    def names(self, folder: str) -> list[str]:
        try:
            with os.scandir(self._stored(self.resolve(folder + "/"))) as entries:
                stored = [entry.name for entry in islice(entries, MAX_ENTRIES)]
        except (OSError, ValueError):
            stored = []
        made = (path.rpartition("/") for path in (*self.links, *self.written))
        return sorted({*stored, *(name for parent, _, name in made if parent == folder)})

    def _children(self, folder: str, name: str) -> list[str]:
        if not is_pattern(name) or self.exists(f"{folder}/{name}"):
            return [f"{folder}/{name}"]
        visible = (each for each in self.names(folder) if name[0] == "." or each[0] != ".")
        return [f"{folder}/{each}" for each in visible if fnmatchcase(each, name)]

    def _spelled(self, folder: str, name: str) -> str:
        if (folder, name) not in self._spellings:
            self._spellings[folder, name] = spelled_name(self._stored(folder), name)
        return self._spellings[folder, name]

    def _link(self, path: str) -> str | None:
        if path in self.links:
            return self.links[path]
        if path not in self._read_links:
            try:
                self._read_links[path] = os.readlink(self._stored(path))
            except (OSError, ValueError):
                self._read_links[path] = None
        return self._read_links[path]

    def _stored(self, path: str) -> str:
        if self._stage and within(path, self._root):
            return self._stage + path[len(self._root) :]
        return path
