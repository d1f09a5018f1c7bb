"""The note on disk that a restore has begun. Its process keeps it locked, so an unlocked one was cut short."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from unstep.snapshots.errors import NewerFormat
from unstep.snapshots.storage.scratch import Scratch, write_all
from unstep.system.locks import try_lock

_FORMAT = 1


@dataclass
class Intent:
    """One folder's restore that has begun."""

    path: Path
    descriptor: int
    before: str
    result: str
    memo: str
    torn: str = ""  # the last file that was being overwritten in place

    def note_overwrite(self, path: str) -> None:
        os.lseek(self.descriptor, 0, os.SEEK_END)
        write_all(self.descriptor, f"\n{json.dumps({'torn': path})}".encode())

    def release(self) -> None:
        """Leave it for the next `recover`."""
        os.close(self.descriptor)

    def remove(self) -> None:
        self.release()
        self.path.unlink(missing_ok=True)


def _read(path: Path) -> dict[str, str]:
    facts = {}
    for line in path.read_text().splitlines():
        try:
            facts.update(json.loads(line))
        except ValueError:
            break
    if facts.pop("format", _FORMAT) > _FORMAT:
        raise NewerFormat("An unfinished restore")
    return facts


def declare(folder: Path, scratch: Scratch, before: str, result: str, memo: str) -> Intent:
    path = folder / f"restore-{os.urandom(8).hex()}.json"
    facts = {"format": _FORMAT, "before": before, "result": result, "memo": memo}
    scratch.publish(path, json.dumps(facts).encode(), durable=True)
    descriptor = try_lock(path)
    assert descriptor is not None  # others look only while they hold the folder's lock, which the caller has
    return Intent(path, descriptor, before, result, memo)


def find_abandoned(folder: Path) -> Intent | None:
    for path in folder.glob("restore-*.json"):
        if (descriptor := try_lock(path)) is not None:
            try:
                facts = _read(path)
            except BaseException:
                os.close(descriptor)
                raise
            if facts:
                return Intent(path, descriptor, **facts)
            os.close(descriptor)
            path.unlink()  # its owner settled it just now, and locking made the empty file
    return None


def intended_snapshots(worktrees: Path) -> Iterator[str]:
    for path in worktrees.glob("*/restore-*.json"):
        try:
            facts = _read(path)
        except FileNotFoundError:
            continue
        yield from (facts[key] for key in ("before", "result") if key in facts)
