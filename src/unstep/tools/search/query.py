"""What the search process is asked. Imports nothing heavy."""

from typing import NamedTuple

TIME_LIMIT = 60


class Query(NamedTuple):
    """One grep or glob."""

    base: str  # the file or folder to search, on disk
    top: str  # the outermost folder whose ignore rules count: the project, or else `base`
    prefix: str  # what the model calls `base`
    off_limits: list[str]  # paths that are passed over when met on the way
    outside: bool = False  # of the project
    glob: str = ""
    ignored: bool = False
    regex: str | None = None  # None to list names only
    ignore_case: bool = False
    context: int = 0
    files_only: bool = False
    limit: int = 200
    ripgrep: str | None = None
