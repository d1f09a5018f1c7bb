"""What the search process is asked, and what that covers, in a fixed order. Imports nothing heavy."""

import os
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from unstep.config.credentials import KEY_FILE
from unstep.core.paths import join
from unstep.system.gitignore import IgnoreRules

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
    multiline: bool = False
    only_matching: bool = False
    before: int = 0
    after: int = 0
    files_only: bool = False
    counts: bool = False  # of each file's matches, in place of its lines
    types: str = ""  # a second glob that names must match
    skip: int = 0
    limit: int = 200
    room: int = 30_000  # characters


_HISTORY = {".git", ".hg", ".svn", ".jj"}


class Walk:
    """The entries below a search's base that are neither ignored nor off limits."""

    def __init__(self, query: Query) -> None:
        self._query = query
        self._off_limits = set(query.off_limits)
        self._start = len(os.path.join(query.base, ""))
        self.passed_ignored = False

    def entries(self, depth: int | None = None) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Each entry with its path below the base. A folder's files come before its folders. Links are not followed."""
        pending = [(self._query.base, *self._inherited(), 1)]
        while pending:
            folder, rules, inside, level = pending.pop()
            entries = _listing(folder)
            if any(entry.name == ".git" for entry in entries):  # another repository has only its own rules
                rules, inside = _rules_of(folder), ""
            folders = []
            for entry in entries:
                is_folder, path = entry.is_dir(follow_symlinks=False), join(inside, entry.name)
                if self._is_off_limits(entry):
                    continue
                if not self._query.ignored and rules.match(path, is_folder):
                    self.passed_ignored = True
                    continue
                yield entry.path[self._start :].replace(os.sep, "/"), entry
                if is_folder and level != depth:
                    folders.append((entry.path, rules, path, level + 1))
            pending += reversed(folders)

    def _is_off_limits(self, entry: os.DirEntry[str]) -> bool:
        if entry.name in _HISTORY or entry.path in self._off_limits:
            return True
        return self._query.outside and self._query.regex is not None and bool(KEY_FILE.fullmatch(entry.name))

    def _inherited(self) -> tuple[IgnoreRules, str]:
        """The rules from above the base, and its path by them. To name an ignored folder is to ask for its files."""
        base, top = Path(self._query.base), Path(self._query.top)
        top = next(up for up in (base, *base.parents) if up == top or os.path.lexists(up / ".git"))
        rules, inside = _rules_of(str(top)), "/".join(base.relative_to(top).parts)
        return (_rules_of(str(base)), "") if rules.ignores_folder(inside) else (rules, inside)


def _rules_of(top: str) -> IgnoreRules:
    def read(path: str) -> bytes:
        """An `.ignore` file adds to the `.gitignore` beside it, as for ripgrep."""
        names = dict.fromkeys([path, path.replace(".gitignore", ".ignore")])
        return b"\n".join(filter(None, (_head(os.path.join(top, name)) for name in names)))

    return IgnoreRules(read)


def _head(path: str) -> bytes:
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(1 << 20)
    return b""


def _listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=attrgetter("name"))
    except OSError:
        return []
