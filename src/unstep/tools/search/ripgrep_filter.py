"""Uses ripgrep to rule out files that cannot match.

Python alone decides what does match, so results are the same with ripgrep and without.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator

from unstep.tools.search.query import Query

_MAX_ARGUMENT_BYTES = 24_000 if sys.platform == "win32" else 120_000
# Files that ripgrep does not see as we do: UTF-16, a byte order mark, invalid UTF-8.
_DECODED_DIFFERENTLY = r"(?-u:\x00|\xEF\xBB\xBF|[\xC0-\xFF](?:[^\x80-\xBF]|$)|(?:^|[\x00-\x7F])[\x80-\xBF])"
# Syntax that both accept, but read differently.
_AMBIGUOUS = re.compile(r"\\[<>ABZ]|\\b\{|\[[^\]]*(\[|&&|--|~~)|[*+?}]\+|\{(?!\d+(,\d*)?\})(?<!\\\{)|\(\?[a-z]*[ax]")


def prefiltered(paths: Iterable[str], regex: str, query: Query) -> Iterator[str]:
    """`paths`, in order, less some that hold no match. They are relative to the working folder."""
    usable = query.ripgrep and not _AMBIGUOUS.search(regex)
    for batch in _batches(paths):
        kept = _candidates(batch, regex, query) if usable else None
        usable = kept is not None
        yield from batch if kept is None else (path for path in batch if path in kept)


def _batches(paths: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    length = 0
    for path in paths:
        batch.append(path)
        length += len(path) + 12
        if length > _MAX_ARGUMENT_BYTES:
            yield batch
            batch, length = [], 0
    if batch:
        yield batch


def _candidates(paths: list[str], regex: str, query: Query) -> set[str] | None:
    """None if ripgrep cannot tell, as with look-around."""
    odd = _DECODED_DIFFERENTLY + (r"|\r" if "^" in regex or "$" in regex else "")
    # Word boundaries slow ripgrep tenfold on text that is not ASCII, and without them it only keeps more files.
    regex = re.sub(r"\\b|(\\.|\[\^?\]?(?:\\.|[^\]])*\])", r"\1", regex)
    command = [str(query.ripgrep), "--no-config", "--files-with-matches", "--null", "--text", "--encoding=none"]
    command += ["--no-messages", "--no-mmap", "-e", f"(?{'i' * query.ignore_case}:{regex})|{odd}", "--"]
    try:
        done = subprocess.run([*command, *(f"./{path}" for path in paths)], capture_output=True, check=False)
    except (OSError, ValueError):
        return None
    if done.stderr or done.returncode not in (0, 1, 2):  # 2 with no message: a file could not be read
        return None
    return {os.fsdecode(path[2:]) for path in done.stdout.split(b"\0")}
