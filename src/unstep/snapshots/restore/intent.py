"""The one record that a restore has begun. It is on disk from before the first write until the restore is logged.

Its first line is written whole, and each later line amends one folder's part. The caller keeps other restores away.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from unstep.core.errors import SnapshotError
from unstep.snapshots.errors import NewerFormat
from unstep.snapshots.storage.scratch import Scratch
from unstep.system.syncing import sync_file, sync_paths

NAME = "restore.json"
VERSION_1_PARTS = "work/*/restore-*.json"
_VERSION = 2


@dataclass
class Part:
    """What one folder is to go through."""

    file: Path
    number: int
    before: str
    result: str
    found: str = ""  # the folder as recovery found it
    torn: str = ""  # the last file that was being overwritten in place
    cleared: bool = False  # for lack of room, files are removed before their replacements are written
    begun: bool = False  # this process has changed the folder
    linked: bool = False  # and some of its changes were to files with several names

    def amend(self, **facts: str | bool) -> None:
        with self.file.open("ab", buffering=0) as file:
            file.write(f"\n{json.dumps([self.number, facts])}".encode())
            sync_file(file.fileno())
        vars(self).update(facts)


@dataclass(frozen=True)
class Intent:
    """A restore of one or more folders. `memo` is whatever its caller needs to finish it."""

    file: Path
    memo: Any
    parts: list[Part]

    @classmethod
    def declare(cls, store: Path, scratch: Scratch, memo: Any, parts: Sequence[dict[str, str]]) -> Self:
        """Each part has at least `before` and `result`, which reach the disk first."""
        scratch.unsynced.sync()
        scratch.publish(store / NAME, json.dumps({"version": _VERSION, "memo": memo, "parts": parts}).encode())
        try:
            scratch.unsynced.sync(store / NAME, store)
        except OSError:
            (store / NAME).unlink()  # or the next command would make a restore that was said to have failed
            raise
        return cls._of(store / NAME, memo, parts)

    @classmethod
    def _of(cls, file: Path, memo: Any, parts: Sequence[dict[str, Any]]) -> Self:
        return cls(file, memo, [Part(file, number, **facts) for number, facts in enumerate(parts)])

    @classmethod
    def find(cls, store: Path) -> Self | None:
        file = store / NAME
        try:
            first, *amendments = file.read_bytes().split(b"\n")
        except FileNotFoundError:
            return None
        try:
            record = json.loads(first)
            if record["version"] > _VERSION:
                raise NewerFormat("An unfinished restore")
            for line in amendments:
                with suppress(ValueError):  # torn, so what it was to announce never happened
                    number, facts = json.loads(line)
                    record["parts"][number].update(facts)
            return cls._of(file, record["memo"], record["parts"])
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise UnreadableIntent(f"Cannot read {file}.") from error

    def remove(self) -> None:
        """For a restore that is logged, which recovery would see if a power cut brought the record back."""
        self.file.unlink(missing_ok=True)

    def withdraw(self) -> None:
        """For any other."""
        self.remove()
        sync_paths([self.file.parent])


class UnreadableIntent(SnapshotError):
    """A power cut came before the record was on disk, and so before any write; or it was damaged later."""


def intended_snapshots(store: Path) -> list[str]:
    found: list[str] = []
    with suppress(UnreadableIntent):
        if intent := Intent.find(store):
            found += (snapshot for part in intent.parts for snapshot in (part.before, part.result, part.found))
    return found + [snapshot for facts in version_1_parts(store).values() for snapshot in facts.values()]


def version_1_parts(store: Path) -> dict[Path, dict[str, str]]:
    """The first release kept a file for each folder, beside a record of the whole."""
    parts: dict[Path, dict[str, str]] = {}
    for file in store.glob(VERSION_1_PARTS):
        facts: dict[str, str] = {}
        with suppress(OSError, ValueError):
            for line in file.read_bytes().splitlines():
                facts |= json.loads(line)
        if "result" in facts:
            parts[file] = {name: facts[name] for name in ("before", "result", "torn") if name in facts}
    return parts
