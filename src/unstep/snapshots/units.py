"""Files that are valid only together, and so go back together or not at all."""

from unstep.core.paths import ancestors, split
from unstep.snapshots.kinds import REPOSITORIES
from unstep.snapshots.storage.entries import FILE, Entry
from unstep.snapshots.storage.trees import Trees

SIDECARS = ("-wal", "-journal", "-shm")
_SQLITE = b"SQLite format 3\0"


def database_files(path: str) -> list[str]:
    """The SQLite file that a path would belong to, then its sidecars."""
    database = next((path.removesuffix(suffix) for suffix in SIDECARS if path.endswith(suffix)), path)
    return [database, *(database + suffix for suffix in SIDECARS)]


def is_database(trees: Trees, entry: Entry | None) -> bool:
    return bool(entry and entry.kind == FILE and next(iter(trees.stream(entry)), b"").startswith(_SQLITE))


def database_state(files: list[Entry | None]) -> list[object]:
    """What these `database_files` mean. Shared memory and an empty log come and go with any reader."""
    database, *logs, _ = files
    whole = database and (database.kind, database.oid, database.attributes, database.stamp)
    return [whole, *(log.oid if log and log.size else None for log in logs)]


def repository_of(path: str) -> str | None:
    """The `.jj`, `.hg` or `.svn` folder that a path is, or lies in."""
    return next((folder for folder in (path, *ancestors(path)) if split(folder)[1] in REPOSITORIES), None)
