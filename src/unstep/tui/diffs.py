"""Changes and diffs, in colour."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from unstep.core.changes import FileDiff, RestoreReport
from unstep.core.outline import Item, Outline, Verb, count_by_products
from unstep.core.reports import restore_lines
from unstep.core.text import listed, one_line
from unstep.tui.lines import BAD, BOLD, DIM, GOOD, PLAIN, WARN, Fragment, Line, joined, wrap

_KIND_STYLES = {"created": GOOD, "changed": WARN, "deleted": BAD, "renamed": WARN}
_TO_COME = {"created": "bring back", "changed": "revert", "deleted": "delete", "renamed": "rename"}
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


def _kind(verb: Verb, restoring: bool) -> Fragment:
    return _KIND_STYLES[verb], _TO_COME[verb] if restoring else verb


def _names(items: list[Item], most: int) -> Line:
    names: list[Line] = [[(f"{BOLD} {WARN}" if item.notable else PLAIN, one_line(item.name))] for item in items[:most]]
    return joined(names, (PLAIN, ", ")) + [(PLAIN, f" and {len(items) - most:,} more")] * (len(items) > most)


def change_parts(changes: Outline, most: int = 3, *, restoring: bool = False) -> list[Line]:
    parts = [[_kind(verb, restoring), (PLAIN, " "), *_names(items, most)] for verb, items in changes.groups()]
    parts += [[(WARN, "git:"), (PLAIN, f" {listed(changes.git, most)}")]] * bool(changes.git)
    return parts + by_product_lines(changes.by_products)


def by_product_lines(count: int) -> list[Line]:
    return [[(DIM, count_by_products(count))]] if count else []


def tally(hunks: Iterable[str]) -> Line:
    text = "".join(hunks)
    added, removed = text.count("\n+"), text.count("\n-")
    return joined([[(GOOD, f"+{added}")] if added else [], [(BAD, f"-{removed}")] if removed else []], (PLAIN, " "))


def hunk_start(hunk: str) -> tuple[int, int]:
    """Its first line's number, before and after."""
    match = _HUNK.match(hunk)
    return (int(match[1]), int(match[2])) if match else (1, 1)


def hunk_lines(hunk: str, digits: int = 3) -> Iterator[Line]:
    old, new = hunk_start(hunk)
    for text in hunk.removesuffix("\n").split("\n")[1:]:
        sign, text = text[:1], text[1:].removesuffix("\r")
        if sign == "\\":
            yield [(DIM, f"{'':{digits}}  {text}")]
            continue
        style = {"+": GOOD, "-": BAD}.get(sign, DIM)
        yield [(DIM, f"{old if sign == '-' else new:{digits}} "), (style, f"{sign} {text}")]
        old, new = old + (sign != "+"), new + (sign != "-")


def body(diff: FileDiff) -> Iterator[Line]:
    if diff.remark:
        yield [(DIM, diff.remark)]
    digits = max([3, *(len(str(max(hunk_start(hunk)) + hunk.count("\n"))) for hunk in diff.hunks[-1:])])
    for index, hunk in enumerate(diff.hunks):
        if index:
            yield [(DIM, f"{'⋮':>{digits}}")]
        yield from hunk_lines(hunk, digits)


def _headed(diffs: Iterable[FileDiff], restoring: bool) -> Iterator[Line]:
    for diff in diffs:
        name = f"{diff.renamed_from} → {diff.path}" if diff.renamed_from else diff.path
        verb = _kind("renamed" if diff.renamed_from else diff.kind, restoring)
        yield joined([[(BOLD, name)], [verb], tally(diff.hunks)], (PLAIN, "  "))
        yield from body(diff)


def diff_lines(diffs: Iterable[FileDiff], most: int | None = None, *, restoring: bool = False) -> list[Line]:
    """Each file's name, then its diff."""
    return list(islice(_headed(diffs, restoring), most))


def report_lines(report: RestoreReport, width: int) -> list[Line]:
    headline, *details = restore_lines(report)
    lines = wrap([(WARN if headline.warns else GOOD if report.applied else PLAIN, headline.text)], width)
    return lines + [row for text, warns in details for row in wrap([(WARN if warns else DIM, text)], width, 4)]
