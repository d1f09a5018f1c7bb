"""Which of the store's object files are known to be whole.

A file that still has the stamp which it had when it was written, or last read through, is trusted. So finding damage
costs a listing of the store, and not a reading of it. The inventory can be deleted at any time.
"""

import marshal
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from unstep.snapshots.storage.scratch import Scratch

_HEADING = b"unstep inventory 1\n"


def _stamp(name: str, info: os.stat_result) -> int:
    if info.st_nlink > 1 and name.startswith("kept/"):  # shared with the user's git, which renews a pack's times
        return info.st_size
    return hash((info.st_ctime_ns, info.st_mtime_ns, info.st_size))


class Inventory:
    """The stamps of loose objects, packs and copies of packs, by their paths in the store."""

    def __init__(self, store: Path, scratch: Scratch) -> None:
        self._prefix, self._file, self._scratch = f"{store}/", store / "inventory", scratch
        self.stamps: dict[str, int] = {}
        self.losses = ""  # changes whenever an object goes missing, so a stat cache knows not to rely on any
        self._unsaved = False

    def _name(self, path: str | Path) -> str:
        return str(path)[len(self._prefix) :].replace(os.sep, "/")

    def note(self, path: str | Path) -> None:
        """The file is whole, though it may not have reached the disk."""
        self.adopt({(name := self._name(path)): _stamp(name, os.stat(path))})
        self._scratch.sync_later(path)

    def adopt(self, stamps: dict[str, int]) -> None:
        self.stamps.update(stamps)
        self._unsaved = True

    def vouches_for(self, path: str | Path) -> bool:
        return self.stamps.get(name := self._name(path)) == _stamp(name, os.stat(path))

    def note_loss(self) -> None:
        self.losses, self._unsaved = os.urandom(8).hex(), True

    def suspects(self, *, everything: bool = False) -> list[Path]:
        """The files that it cannot vouch for. Any that have vanished count as a loss."""
        if not self.losses:
            self.losses, saved = self._read()
            self.stamps = saved | self.stamps
        known = self.stamps.copy()
        found = dict(self._listing())
        if vanished := known.keys() - found.keys():
            self._forget(vanished)
            self.note_loss()
        return [Path(self._prefix + name) for name, stamp in found.items() if everything or known.get(name) != stamp]

    def after_pruning(self) -> None:
        """What was removed on purpose is no loss."""
        self._forget(self.stamps.keys() - dict(self._listing()).keys())

    def _forget(self, names: set[str]) -> None:
        for name in names:
            self.stamps.pop(name, None)
            self._unsaved = True

    def _listing(self) -> Iterator[tuple[str, int]]:
        objects = [name for name in os.listdir(f"{self._prefix}objects") if len(name) == 2 or name == "pack"]
        for folder in ("kept", *(f"objects/{name}" for name in objects)):
            for entry in os.scandir(self._prefix + folder):
                with suppress(FileNotFoundError):
                    yield (name := f"{folder}/{entry.name}"), _stamp(name, os.stat(entry.path))

    def _read(self) -> tuple[str, dict[str, int]]:
        with suppress(FileNotFoundError):
            data = self._file.read_bytes()
            body = data[len(_HEADING) + 4 :]
            if data.startswith(_HEADING + zlib.crc32(body).to_bytes(4)):
                losses, stamps = marshal.loads(body)
                return losses, stamps
        return os.urandom(8).hex(), {}

    def save(self) -> None:
        """It vouches only for what is on disk, so that a power cut leaves no file trusted and empty."""
        if self._unsaved and self.losses:
            self._unsaved, stamps = False, self.stamps.copy()
            self._scratch.unsynced.sync()
            others = self._read()[1]
            stamps |= {name: others[name] for name in others.keys() - stamps if os.path.exists(self._prefix + name)}
            body = marshal.dumps((self.losses, stamps))
            self._scratch.publish(self._file, _HEADING + zlib.crc32(body).to_bytes(4) + body)
