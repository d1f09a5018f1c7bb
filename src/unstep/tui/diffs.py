"""Changes and diffs, in colour."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, groupby, islice, takewhile

from unstep.core.changes import Diff, FileDiff, RestoreReport, line_counts
from unstep.core.outline import Item, Outline, Verb, count_by_products, is_notable
from unstep.core.reports import restore_lines
from unstep.core.text import counted, listed, one_line
from unstep.tui.lines import (
    BAD,
    BOLD,
    DIM,
    GOOD,
    GUTTER,
    PLAIN,
    WARN,
    Fragment,
    Line,
    joined,
    padded,
    width_of,
    wrap,
)
from unstep.tui.syntax import Range, changed_words, highlighted, marked
from unstep.tui.theme import ADDED, ADDED_WORD, REMOVED, REMOVED_WORD

MOST_LISTED = 12  # files, above a preview
MOST_PREVIEWED = 600  # lines
PAIRED_WITHIN = 4  # lines, when looking for the one that a removed line became
NOTABLE = f"{BOLD} {WARN}"  # for a file such as `.env`
_KIND_STYLES = {"created": GOOD, "changed": WARN, "deleted": BAD, "renamed": WARN}
_TO_COME = {"created": "bring back", "changed": "revert", "deleted": "delete", "renamed": "rename"}
_SIDES = {"+": (ADDED, ADDED_WORD, GOOD), "-": (REMOVED, REMOVED_WORD, BAD), " ": (PLAIN, PLAIN, PLAIN)}
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")


def verb_fragment(verb: Verb, restoring: bool = False) -> Fragment:
    return _KIND_STYLES[verb], _TO_COME[verb] if restoring else verb


def name_fragment(name: str, notable: bool) -> Fragment:
    return NOTABLE if notable else PLAIN, one_line(name)


def _names(items: list[Item], most: int) -> Line:
    names = [[name_fragment(item.name, item.notable)] for item in items[:most]]
    return joined(names, (PLAIN, ", ")) + [(PLAIN, f" and {len(items) - most:,} more")] * (len(items) > most)


def change_parts(changes: Outline, most: int = 3, *, restoring: bool = False) -> list[Line]:
    parts = [[verb_fragment(verb, restoring), (PLAIN, " "), *_names(items, most)] for verb, items in changes.groups()]
    parts += [[(WARN, "git:"), (PLAIN, f" {listed(changes.git, most)}")]] * bool(changes.git)
    return parts + by_product_lines(changes.by_products)


def by_product_lines(count: int) -> list[Line]:
    return [[(DIM, count_by_products(count))]] if count else []


def hunks_of(diffs: Iterable[FileDiff]) -> Iterator[str]:
    return (hunk for diff in diffs for hunk in diff.hunks)


def tally(hunks: Iterable[str]) -> Line:
    added, removed = line_counts(hunks)
    parts = [(GOOD, f"+{added:,}")] * bool(added), [(BAD, f"-{removed:,}")] * bool(removed)
    return joined(parts, (PLAIN, " "))


def _hunk_start(hunk: str) -> tuple[int, int]:
    """Its first line's number, before and after."""
    match = _HUNK.match(hunk)
    return (int(match[1]), int(match[2])) if match else (1, 1)


def hunk_name(hunk: str) -> str:
    """By its first line that changed."""
    context = takewhile(lambda row: row.startswith(" "), hunk.split("\n")[1:])
    return f"hunk at line {_hunk_start(hunk)[1] + len(list(context))}"


def _word_marks(rows: Sequence[tuple[str, str]]) -> dict[int, list[Range]]:
    """For each row that is an edit of another, the parts that differ."""
    marks: dict[int, list[Range]] = {}
    for _, run in groupby(range(len(rows)), lambda index: rows[index][0] == " "):
        indexes = list(run)
        added = [index for index in indexes if rows[index][0] == "+"]
        for old in (index for index in indexes if rows[index][0] == "-"):
            for skipped, new in enumerate(added[:PAIRED_WITHIN]):
                if found := changed_words(rows[old][1], rows[new][1]):
                    marks[old], marks[new] = found
                    del added[: skipped + 1]
                    break
    return marks


def _hunk_lines(path: str, hunk: str, digits: int, most: int | None) -> Iterator[Line]:
    old, new = _hunk_start(hunk)
    texts = hunk.removesuffix("\n").split("\n")[1:][:most]
    rows = [(text[:1] or " ", text[1:].removesuffix("\r")) for text in texts]
    before, after = (iter(highlighted(path, [text for sign, text in rows if sign in side])) for side in (" -", " +"))
    marks = _word_marks(rows[:MOST_PREVIEWED])
    for index, (sign, text) in enumerate(rows):
        if sign not in _SIDES:
            yield [(DIM, f"{'':{digits}}  {text}")]
            continue
        tint, word, colour = _SIDES[sign]
        code = next(before) if sign != "+" else []
        code = next(after) if sign != "-" else code
        yield [
            (f"{tint} {DIM}", f"{old if sign == '-' else new:{digits}} "),
            (f"{tint} {colour} {GUTTER}", f"{sign} "),
            *((f"{tint} {style}", piece) for style, piece in marked(code, marks.get(index, ()), word)),
        ]
        old, new = old + (sign != "+"), new + (sign != "-")


def body(diff: FileDiff, most: int | None = None) -> Iterator[Line]:
    """`most` spares the work of colouring a long hunk whose end nobody will see."""
    if diff.remark:
        yield [(DIM, diff.remark)]
    digits = max([3, *(len(str(max(_hunk_start(hunk)) + hunk.count("\n"))) for hunk in diff.hunks[-1:])])
    for index, hunk in enumerate(diff.hunks):
        if index:
            yield [(DIM, f"{'…':>{digits}}")]
        yield from _hunk_lines(diff.path, hunk, digits, most)


def tightened(diff: FileDiff, context: int = 3) -> FileDiff:
    """With fewer unchanged lines around each hunk, and no blank one at either end."""

    def spare(rows: Iterable[str]) -> int:
        unchanged = list(takewhile(lambda row: row[:1] == " ", rows))
        return len(unchanged) - len(list(dropwhile(str.isspace, unchanged[-context:])))

    hunks = []
    for hunk in diff.hunks:
        (old, new), rows = _hunk_start(hunk), hunk.removesuffix("\n").split("\n")[1:]
        head, tail = spare(rows), spare(reversed(rows))
        hunks.append("\n".join([f"@@ -{old + head} +{new + head} @@", *rows[head : len(rows) - tail], ""]))
    return diff.model_copy(update={"hunks": tuple(hunks)})


def body_length(diff: FileDiff) -> int:
    return bool(diff.remark) + max(sum(hunk.count("\n") for hunk in diff.hunks) - 1, 0)


def name_of(diff: FileDiff) -> str:
    return one_line(f"{diff.renamed_from} → {diff.path}" if diff.renamed_from else diff.path)


def file_label(diff: FileDiff) -> Line:
    return [name_fragment(name_of(diff), bool(is_notable(diff.path)))]


def facts_of(diff: FileDiff, restoring: bool = False) -> Line:
    """Its counts, and what they do not say."""
    verb: Verb = "renamed" if diff.renamed_from else diff.kind
    plain = verb == "changed" and diff.hunks
    return joined([tally(diff.hunks), [] if plain else [verb_fragment(verb, restoring)]], (PLAIN, " "))


def _headed(diffs: Iterable[FileDiff], most: int | None, restoring: bool) -> Iterator[Line]:
    for index, diff in enumerate(diffs):
        yield from [[]] * bool(index)
        yield [(BOLD, name_of(diff)), (PLAIN, "  "), *facts_of(diff, restoring)]
        yield from body(diff, most)


def diff_lines(diffs: Iterable[FileDiff], most: int | None = None, *, restoring: bool = False) -> list[Line]:
    """Each file's name, then its diff."""
    return list(islice(_headed(diffs, most, restoring), most))


def diff_length(diffs: Sequence[FileDiff]) -> int:
    return max(sum(body_length(diff) + 2 for diff in diffs) - 1, 0)


def stat_lines(diff: Diff, most: int | None = None, *, restoring: bool = False) -> list[Line]:
    """A row for each file, with its counts."""
    shown = diff.files if most is None or len(diff.files) <= most + 1 else diff.files[:most]
    names = [file_label(file) for file in shown]
    column = min(max(map(width_of, names), default=0), 44)
    lines = [
        [*padded(name, max(column, width_of(name))), (PLAIN, "  "), *facts_of(file, restoring)]
        for name, file in zip(names, shown, strict=True)
    ]
    if rest := diff.files[len(shown) :]:
        lines.append([(DIM, f"and {counted(len(rest), 'more file')}  "), *tally(hunks_of(rest))])
    return [*lines, *([(WARN, f"git: {phrase}")] for phrase in diff.git), *by_product_lines(diff.by_products)]


def by_interest(diffs: Iterable[FileDiff], restoring: bool = False) -> list[FileDiff]:
    """Edits before files that went whole."""
    return sorted(
        diffs, key=lambda diff: (bool(is_notable(diff.path)), diff.kind == ("created" if restoring else "deleted"))
    )


def preview_lines(diff: Diff, most: int = MOST_PREVIEWED, *, restoring: bool = False) -> list[Line]:
    """The list of files, then their diffs. One file's own heading is list enough."""
    files, others = list(diff.files), diff.model_copy(update={"files": ()})
    if files[1:]:  # a key in `.env` is shown only to one who asks for that file
        files = [
            file for file in by_interest(files, restoring) if (file.hunks or file.remark) and not is_notable(file.path)
        ]
    files = [tightened(file) for file in files]
    listing = stat_lines(diff if diff.files[1:] else others, MOST_LISTED, restoring=restoring)
    lines = diff_lines(files, most, restoring=restoring)
    if (over := diff_length(files) - most) > 0:
        lines.append([(DIM, f"… and {counted(over, 'more line')}")])
    return [*listing, *[[]] * bool(listing and lines), *lines]


def conflict_lines(report: RestoreReport) -> list[Line]:
    if not report.conflict_diffs:
        return []
    legend = "Forcing it turns your - lines into the + lines:"
    return [
        [(DIM, legend)],
        [],
        *diff_lines(map(tightened, report.conflict_diffs), 10 * MOST_PREVIEWED, restoring=True),
    ]


def report_lines(report: RestoreReport, width: int) -> list[Line]:
    headline, *details = restore_lines(report)
    lines = wrap([(WARN if headline.warns else GOOD if report.applied else PLAIN, headline.text)], width)
    return lines + [row for text, warns in details for row in wrap([(WARN if warns else DIM, text)], width, 4)]
