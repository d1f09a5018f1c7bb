"""A snapshot as a commit. It has no date and no parent, so the same tree always gets the same id."""

import json
import re
from typing import NamedTuple

from unstep.core.errors import SnapshotError
from unstep.core.text import one_line
from unstep.snapshots.errors import DamagedStore, NewerFormat
from unstep.snapshots.storage.entries import Entry, parse_line
from unstep.snapshots.storage.objects import Objects

FORMAT = 1
_SIGNATURE = b"Unstep <unstep@localhost> 0 +0000"


class Snapshot(NamedTuple):
    """A stored tree, and where it was taken."""

    root: Entry
    folder: str  # where it was taken
    outside: str = ""  # the project's git directory, if that is elsewhere
    linked: bool = False  # the project is a linked worktree, so `outside` is another worktree's too


def is_snapshot_id(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{40}", text) is not None


def write_snapshot(objects: Objects, snapshot: Snapshot) -> str:
    facts = json.dumps({"format": FORMAT, **snapshot._asdict(), "root": snapshot.root.line().decode()})
    header = b"tree %b\nauthor %b\ncommitter %b\n" % (snapshot.root.oid.hex().encode(), _SIGNATURE, _SIGNATURE)
    return objects.add(b"commit", b"%b\nSnapshot\n\n%b\n" % (header, facts.encode())).hex()


def read_snapshot(objects: Objects, name: str) -> Snapshot:
    if not is_snapshot_id(name) or not objects.has(bytes.fromhex(name)):
        raise SnapshotError(
            f"Snapshot {one_line(name[:12])} is no longer in the undo store.",
            hint="Old history is pruned; the settings snapshots.keep_days and snapshots.max_store_gb say when.",
        )
    lines = objects.read(bytes.fromhex(name)).splitlines()
    try:
        facts = json.loads(lines[-1])
        if facts["format"] > FORMAT:
            raise NewerFormat("This snapshot")
        root = parse_line(facts["root"].encode(), bytes.fromhex(lines[0][5:].decode()))
        return Snapshot(root, facts["folder"], facts["outside"], facts["linked"])
    except (ValueError, LookupError, TypeError) as error:
        raise DamagedStore(f"{name[:12]} is not a snapshot") from error
