"""Finds lines by a regular expression."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from unstep.core.errors import ToolError
from unstep.core.text import one_line, split_lines
from unstep.system.decoding import MAX_WHOLE_BYTES, decode, is_binary, stream_lines
from unstep.tools.search.names import IGNORED_HINT, glob_matcher
from unstep.tools.search.walk import Query, Walk

MAX_CHARACTERS = 30_000
_MAX_WIDTH = 300
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "ascii": r"\x00-\x7f",
    "blank": r" \t",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\x5b-`\x7b-~",
    "space": r"\s",
    "upper": "A-Z",
    "word": r"\w",
    "xdigit": "0-9a-fA-F",
}


def find_lines(query: Query) -> str:
    regex = _compiled(query)
    walk = Walk(query)
    rows: list[str] = []
    matches = used = 0
    for path, name in _files(walk, query):
        for row, is_match in _rows(path, one_line(name), regex, query):
            matches += is_match
            used += len(row)
            if matches > query.limit or used > MAX_CHARACTERS:
                return "\n".join([*rows, "[More matches follow. Narrow the search, or set files_only.]"])
            rows.append(row)
    if rows:
        return "\n".join(rows).removeprefix("--\n")
    # In grep's basic syntax `\|` means "or", and models carry the habit over.
    return "No matches." + IGNORED_HINT * walk.passed_ignored + ' For "or", write | alone.' * ("\\|" in regex.pattern)


def _compiled(query: Query) -> re.Pattern[str]:
    pattern = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), query.regex or "")
    pattern = re.sub(r"\(\?<(?=\w+>)", "(?P<", pattern)
    try:
        return re.compile(pattern, re.IGNORECASE if query.ignore_case else 0)
    except (re.error, OverflowError, RecursionError) as error:
        hint = r"Put a backslash before any of ( ) [ ] { } . * + ? | ^ $ \ that is meant literally."
        raise ToolError(f"The pattern is not a valid regular expression: {error}.", hint=hint) from None


def _files(walk: Walk, query: Query) -> Iterator[tuple[str, str]]:
    """Each file's path on disk, and its name for the model."""
    if not os.path.isdir(query.base):
        return iter([(query.base, query.prefix)])
    os.chdir(query.base)
    paths: Iterable[str] = (path for path, entry in walk.entries() if entry.is_file(follow_symlinks=False))
    if query.glob:
        matches = glob_matcher([_at_any_depth(glob) for glob in re.split(r",(?![^{]*\})", query.glob) if glob.strip()])
        negative = query.glob.startswith("!")
        paths = (path for path in paths if matches(path) or (not negative and matches(query.prefix + path)))
    return ((path, query.prefix + path) for path in paths)


def _at_any_depth(glob: str) -> str:
    sign, pattern = "!" * glob.strip().startswith("!"), glob.strip().removeprefix("!").removeprefix("./")
    pattern += "**" * pattern.endswith("/")
    return sign + (pattern if "/" in pattern else f"**/{pattern}")


def _rows(path: str, name: str, regex: re.Pattern[str], query: Query) -> Iterator[tuple[str, bool]]:
    """Each row of output, and whether it is a match."""
    lines = _lines(path)
    if isinstance(lines, list) and not any(map(regex.search, lines)):
        return
    before: deque[tuple[int, str]] = deque(maxlen=query.context)
    last_match = last_shown = -query.context - 1
    for number, line in enumerate(lines, 1):
        if match := regex.search(line):
            if query.files_only:
                yield name, True
                return
            if query.context and number - len(before) > last_shown + 1:
                yield "--", False
            yield from ((f"{name}-{earlier}-{_around(text, 0)}", False) for earlier, text in before)
            yield f"{name}:{number}:{_around(line, match.start())}", True
            before.clear()
            last_match = last_shown = number
        elif number <= last_match + query.context:
            yield f"{name}-{number}-{_around(line, 0)}", False
            last_shown = number
        else:
            before.append((number, line))


def _lines(path: str) -> Iterable[str]:
    """None of a binary or unreadable file."""
    try:
        with open(path, "rb") as file:
            data = file.read(8192)
            if is_binary(data):
                return []
            if os.fstat(file.fileno()).st_size > MAX_WHOLE_BYTES:
                return stream_lines(Path(path)) or []
            data += file.read(MAX_WHOLE_BYTES) if len(data) == 8192 else b""
    except OSError:
        return []
    return split_lines(decode(data).text)


def _around(line: str, position: int) -> str:
    if len(line) <= _MAX_WIDTH:
        return line
    start = max(0, position - _MAX_WIDTH // 3)
    return "…" * (start > 0) + line[start : start + _MAX_WIDTH] + "…" * (start + _MAX_WIDTH < len(line))
