"""Finds paths by a glob."""

import re
from bisect import bisect
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from wcmatch import glob

from unstep.core.text import counted, one_line
from unstep.tools.search.walk import Query, Walk

IGNORED_HINT = " Git-ignored files were left out; set ignored to include them."
_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX | glob.NEGATE | glob.NEGATEALL


def glob_matcher(patterns: list[str]) -> Callable[[str], bool]:
    wanted, unwanted = (re.compile("|".join(side) or "(?!)").match for side in glob.translate(patterns, flags=_FLAGS))
    return lambda path: bool(wanted(path)) and not unwanted(path)


class SearchResult(NamedTuple):
    """What the model gets, and the count that the user sees."""

    text: str
    summary: str


def find_names(query: Query) -> SearchResult:
    walk = Walk(query)
    paths = _matching(walk, query.glob)
    if not paths and "/" not in query.glob and "**" not in query.glob:  # `*.py` is often meant for any depth
        paths = _matching(walk, f"**/{query.glob}")
    if not paths:
        return SearchResult("No paths match." + IGNORED_HINT * walk.passed_ignored, "no paths")
    rows = [one_line(query.prefix + path) for path in sorted(paths)[: query.limit]]
    del rows[bisect(list(accumulate(map(len, rows))), query.room) + 1 :]
    if len(paths) > len(rows):
        rows.append(f"[{len(paths) - len(rows):,} more. Narrow the pattern.]")
    return SearchResult("\n".join(rows), counted(len(paths), "path"))


def _matching(walk: Walk, pattern: str) -> list[str]:
    matches = glob_matcher([pattern])
    depth = None if "**" in pattern or pattern.startswith("!") else pattern.count("/") + 1
    paths = (path + "/" * entry.is_dir(follow_symlinks=False) for path, entry in walk.entries(depth))
    return list(filter(matches, paths))
