"""Finds lines by a regular expression."""

import os
import re
import time
from bisect import bisect
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice
from pathlib import Path

from unstep.core.errors import ToolError
from unstep.core.text import counted, one_line, split_lines
from unstep.system.decoding import MAX_WHOLE_BYTES, decode, is_binary, stream_lines
from unstep.tools.search.names import IGNORED_HINT, SearchResult, glob_matcher
from unstep.tools.search.walk import Query, Walk

Hit = tuple[str, re.Match[str] | None, int]  # a line, the match that it is part of, and 1 if that starts there

_COUNTING_SECONDS = 2  # for the total, once the result is full
_LINES_AT_ONCE = 200_000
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


def find_lines(query: Query) -> SearchResult:
    regex = _compiled(query)
    walk = Walk(query)
    rows: list[str] = []
    matches = files = passed = used = 0
    full_at, complete = None, True
    for path, name in _files(walk, query):
        if full_at and time.monotonic() > full_at + _COUNTING_SECONDS:
            complete = False
            break
        for_file = 0
        for row, count in _rows(path, one_line(name), regex, query):
            for_file += count
            passed += count > 0
            used += len(row) * (passed > query.skip)
            if not full_at and (passed - query.skip > query.limit or used > query.room):
                full_at = time.monotonic()
            elif not full_at and passed + (not count) > query.skip:
                rows.append(row)
        matches, files = matches + for_file, files + (for_file > 0)
    if matches:
        total = counted(files, "file")
        total = total if query.files_only else f"{matches:,} {'match' if matches == 1 else 'matches'} in {total}"
        more = ". More matches follow: narrow the search, or set files_only" * bool(full_at)
        last = (
            [f"[{'' if complete else 'Over '}{total}{more}.]"]
            if more or not rows or (matches > 1 and not query.files_only)
            else []
        )
        return SearchResult("\n".join(rows + last).removeprefix("--\n"), total if complete else f"over {total}")
    # In grep's basic syntax `\|` means "or", and models carry the habit over.
    hints = IGNORED_HINT * walk.passed_ignored + ' For "or", write | alone.' * ("\\|" in regex.pattern)
    return SearchResult(f"No matches.{hints}", "no matches")


def _compiled(query: Query) -> re.Pattern[str]:
    pattern = re.sub(r"\[:(\w+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), query.regex or "")
    pattern = re.sub(r"\(\?<(?=\w+>)", "(?P<", pattern)
    try:
        return re.compile(pattern, re.IGNORECASE * query.ignore_case | (re.MULTILINE | re.DOTALL) * query.multiline)
    except (re.error, OverflowError, RecursionError) as error:
        hint = r"Put a backslash before any of ( ) [ ] { } . * + ? | ^ $ \ that is meant literally."
        raise ToolError(f"The pattern is not a valid regular expression: {error}.", hint=hint) from None


def _files(walk: Walk, query: Query) -> Iterator[tuple[str, str]]:
    """Each file's path on disk, and its name for the model."""
    if not os.path.isdir(query.base):
        return iter([(query.base, query.prefix)])
    os.chdir(query.base)
    paths: Iterable[str] = (path for path, entry in walk.entries() if entry.is_file(follow_symlinks=False))
    if query.types:
        paths = filter(glob_matcher([f"**/{query.types}"]), paths)
    if query.glob:
        matches = glob_matcher([_at_any_depth(glob) for glob in re.split(r",(?![^{]*\})", query.glob) if glob.strip()])
        negative = query.glob.startswith("!")
        paths = (path for path in paths if matches(path) or (not negative and matches(query.prefix + path)))
    return ((path, query.prefix + path) for path in paths)


def _at_any_depth(glob: str) -> str:
    sign, pattern = "!" * glob.strip().startswith("!"), glob.strip().removeprefix("!").removeprefix("./")
    pattern += "**" * pattern.endswith("/")
    return sign + (pattern if "/" in pattern else f"**/{pattern}")


def _rows(path: str, name: str, regex: re.Pattern[str], query: Query) -> Iterator[tuple[str, int]]:
    """Each row of output, and how many matches it stands for."""
    lines = _lines(path)
    if isinstance(lines, list) and not query.multiline and not any(map(regex.search, lines)):
        return
    hits = _across(lines, regex) if query.multiline else ((line, regex.search(line), 1) for line in lines)
    if query.files_only:
        yield from [(name, 1)] * any(match for _, match, _ in hits)
    elif query.counts:
        count = sum(count for _, match, count in hits if match)
        yield from [(f"{name}:{count}", count)] * (count > 0)
    else:
        yield from _with_context(hits, name, regex, query)


def _across(lines: Iterable[str], regex: re.Pattern[str]) -> Iterator[Hit]:
    """A huge file is searched a part at a time."""
    rest = iter(lines)
    while part := list(islice(rest, _LINES_AT_ONCE)):
        starts = list(accumulate((len(line) + 1 for line in part), initial=0))
        found: dict[int, tuple[re.Match[str], int]] = {}
        for match in regex.finditer("\n".join([*part, ""])):
            first, last = (bisect(starts, at) - 1 for at in (match.start(), max(match.start(), match.end() - 1)))
            found |= dict.fromkeys(range(first + 1, last + 1), (match, 0)) | {first: (match, 1)}
        for index, line in enumerate(part):
            yield (line, *found[index]) if index in found else (line, None, 0)


def _with_context(hits: Iterable[Hit], name: str, regex: re.Pattern[str], query: Query) -> Iterator[tuple[str, int]]:
    before: deque[tuple[int, str]] = deque(maxlen=query.before)
    last_match = last_shown = -query.after - 1
    for number, (line, match, count) in enumerate(hits, 1):
        if match and query.only_matching and not query.multiline:
            yield from ((f"{name}:{number}:{_around(each[0], 0)}", 1) for each in regex.finditer(line) if each[0])
        elif match:
            if (query.before or query.after) and number - len(before) > last_shown + 1:
                yield "--", 0
            yield from ((f"{name}-{earlier}-{_around(text, 0)}", 0) for earlier, text in before)
            yield f"{name}:{number}:{_around(line, 0 if query.multiline else match.start())}", count
            before.clear()
            last_match = last_shown = number
        elif number <= last_match + query.after:
            yield f"{name}-{number}-{_around(line, 0)}", 0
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
