"""What keeps a snapshot in the store: a ref, or the lease of a running process."""

import os
import re
import threading
import weakref
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from unstep.core.errors import SnapshotError
from unstep.core.text import one_line
from unstep.snapshots.storage.scratch import Scratch, write_all
from unstep.system.locks import try_lock


def agent_ref(*parts: str) -> str:
    for part in parts:
        if not re.fullmatch(r"\w[\w-]*(\.[\w-]+)*", part, re.ASCII) or part.endswith(".lock") or len(part) > 200:
            raise SnapshotError(f"'{one_line(part, 60)}' cannot be part of a ref's name.")
    return "/".join(("refs/agent", *parts))


class Refs:
    """The store's refs, as files."""

    def __init__(self, store: Path, scratch: Scratch) -> None:
        self._store, self._scratch = store, scratch
        self._packed = store / "packed-refs"  # there only if someone ran `git gc` on the store

    def write(self, name: str, snapshot: str) -> None:
        self._scratch.publish(f"{self._store}/{name}", f"{snapshot}\n".encode())
        self._scratch.sync_later(f"{self._store}/{name}")

    def rewrite(self, name: str, snapshot: str) -> None:
        """For a ref that is relied on already, and so must not be empty after a power cut."""
        self._scratch.publish(f"{self._store}/{name}", f"{snapshot}\n".encode(), durable=True)

    def below(self, prefix: str) -> dict[str, str]:
        found = {name: value for name, value in self._packed_refs() if name.startswith(f"{prefix}/")}
        for folder, _, names in os.walk(self._store / prefix):
            above = Path(folder).relative_to(self._store).as_posix()
            for name in names:
                with open(f"{folder}/{name}", errors="replace") as file:
                    found[f"{above}/{name}"] = file.read().strip()
        return found

    def drop(self, sessions: Collection[str]) -> None:
        for prefix in map(agent_ref, sessions):
            self.remove(self.below(prefix))
            with suppress(OSError):
                (self._store / prefix).rmdir()

    def remove(self, names: Collection[str]) -> None:
        if self._packed.exists():
            lines = [f"{value} {name}\n" for name, value in self._packed_refs() if name not in names]
            self._scratch.publish(self._packed, "".join(lines).encode(), durable=True)
        for name in names:
            (self._store / name).unlink(missing_ok=True)
            self._scratch.unsynced.add((self._store / name).parent)

    def _packed_refs(self) -> list[tuple[str, str]]:
        text = self._packed.read_text(errors="replace") if self._packed.exists() else ""
        return [(name, value) for value, name in re.findall(r"^([0-9a-f]{40}) (.+)$", text, re.MULTILINE)]


class Lease:
    """The snapshots that this process may still use, in a file that stays locked while it lives.

    Each line gives a slot a snapshot, or empties the slot.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / os.urandom(8).hex()
        self._descriptor: int | None = None
        self._slots: dict[str, str] = {}
        self._guard = threading.Lock()

    def hold(self, slot: str, snapshot: str) -> None:
        with self._guard:
            if self._slots.get(slot, "") == snapshot:
                return
            if self._descriptor is None:
                self._descriptor = try_lock(self._path)
                assert self._descriptor is not None  # nobody else knows the name
                weakref.finalize(self, _end_lease, self._descriptor, self._path)
            write_all(self._descriptor, f"\n{slot} {snapshot}".encode())
            self._slots[slot] = snapshot

    def release(self, slot: str) -> None:
        self.hold(slot, "")


def _end_lease(descriptor: int, path: Path) -> None:
    os.close(descriptor)
    path.unlink(missing_ok=True)


def leased(folder: Path) -> Iterator[str]:
    """The snapshots that living processes hold. The leases of dead ones are removed."""
    for path in folder.iterdir():
        if (descriptor := try_lock(path)) is not None:
            _end_lease(descriptor, path)
            continue
        try:
            slots = dict(line.partition(" ")[::2] for line in path.read_text().splitlines())
        except FileNotFoundError:
            continue
        yield from filter(None, slots.values())
