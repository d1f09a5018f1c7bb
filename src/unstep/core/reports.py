"""Plain-text wording that the model and every front end share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from unstep.core.changes import line_counts
from unstep.core.outline import Outlined, count_by_products, outline
from unstep.core.text import counted, first_line, listed, one_line

if TYPE_CHECKING:
    from unstep.core.changes import Changes, Diff, FileDiff, RestoreKind, RestoreReport
    from unstep.core.events import Category

_DONE: dict[RestoreKind, str] = {
    "undo": "Undid",
    "redo": "Redid",
    "rewind": "Rewound",
    "reverse": "Reversed",
    "apply": "Applied",
    "discard": "Discarded",
    "summarize": "Summarized",
}


class ReportLine(NamedTuple):
    """One line of a report, and whether it should stand out."""

    text: str
    warns: bool = False


def step_name(category: Category, tool: str, title: str, width: int = 0) -> str:
    return first_line(title if category == "command" else f"{tool} {title}", width)


def describe_changes(changes: Outlined, most: int = 5) -> str:
    """Such as "created a.txt; deleted b.txt, docs/ (12 files); 8 cache or log files"."""
    whole = outline(changes)
    parts = [f"{verb} {listed([item.name for item in items], most)}" for verb, items in whole.groups()]
    parts += [f"git: {listed(whole.git, most)}"] * bool(whole.git)
    return "; ".join(parts + [count_by_products(whole.by_products)] * bool(whole.by_products))


def describe_staged(changes: Changes, command: str) -> str:
    return f"Staged: {describe_changes(changes)}. {command} shows it."


def describe_withheld(count: int, command: str) -> str:
    return f"Untrusted project: {counted(count, 'setting')} withheld. See {command}."


def restore_lines(report: RestoreReport, most: int = 8) -> list[ReportLine]:
    """A headline, then one line for each thing worth knowing."""
    if report.conflicts:
        return _conflict_lines(report)
    whole, headline = outline(report.changes), _headline(report)
    if report.kind == "discard":  # "restored" and "deleted" would sound like the user's own files
        return [ReportLine(f"{headline}: {listed([*whole.names, *whole.git], most) or 'only caches and logs'}.")]
    verb = "written" if report.kind in ("apply", "redo") else "restored"
    labels = {"created": verb, "changed": verb, "deleted": "deleted", "renamed": "renamed"}
    labels = labels if report.applied else {kind: f"to be {label}" for kind, label in labels.items()}
    groups = {label: [item for item in whole.work if labels[item.verb] == label] for label in labels.values()}
    counts = [(sum(item.files or 1 for item in items), label) for label, items in groups.items() if items]
    said = [f"{counted(n, 'file') if not index else f'{n:,}'} {label}" for index, (n, label) in enumerate(counts)]
    if not report.changes and (report.skipped or report.held_back):
        said = ["no file changed" if report.applied else "no file would change"]
    for tree in whole.generated:
        groups[labels[tree.verb]].append(tree)
    lost = [path for path in report.uncovered if path not in report.leftovers]
    details: list[tuple[str, Sequence[str], bool]] = [
        *((label, [item.name for item in items], any(i.notable for i in items)) for label, items in groups.items()),
        ("git", whole.git, False),
        ("also", [count_by_products(whole.by_products)] * bool(whole.by_products), False),
        ("to be " * (not report.applied) + "merged with later edits", report.merged, False),
        ("kept, as changed meanwhile by someone else", report.meanwhile, False),
        ("left as they are", report.skipped, True),
        ("could not be written, or changed meanwhile", report.missed, True),
        ("not covered by snapshots, so not brought back", lost, True),
        ("too large to keep for redo, so left in place", report.leftovers, True),
        ("deleted for good", report.deleted_for_good, True),
    ]
    notes = [_unrecorded(report.unrecorded)] if report.unrecorded and report.changes.files else []
    if report.applied and report.kind == "undo" and report.steps and (report.skipped or report.missed):
        notes.append(f"`undo {report.steps[0]}` tries those paths again.")
    if report.leftovers:
        again = f"`undo {report.steps[0]}`" if report.kind == "undo" and report.steps else "The same rewind"
        notes.append(f"{again} with --delete-uncovered deletes that output for good, and does the rest.")
    return [
        ReportLine(f"{headline}{': ' * bool(said)}{', '.join(said)}.", report.held_back),
        *(ReportLine(f"  {label}: {listed(items, most)}", warns) for label, items, warns in details if items),
        *(ReportLine(f"  stays done: {one_line(effect)}", True) for effect in report.irreversible),
        *(ReportLine(f"  warning: {one_line(warning)}", True) for warning in (*report.in_use, *report.warnings)),
        *(ReportLine(f"  {note}") for note in (*notes, report.conversation) if note),
    ]


def _headline(report: RestoreReport) -> str:
    subject = one_line(report.subject)
    if report.local_only and not report.changes:
        return f"There is nothing here to take back of {subject}"
    if report.local_only:
        return f"{'Took' if report.applied else 'Would take'} back only the local changes of {subject}"
    return f"{_DONE[report.kind]} {subject}" if report.applied else f"Would {one_line(report.action)}"


def _conflict_lines(report: RestoreReport) -> list[ReportLine]:
    cause = "" if report.in_use else f"; {'they were' if report.conflicts[1:] else 'it was'} changed since"
    why = f"conflict in {listed(report.conflicts, 50)}{cause}"
    details = (ReportLine(f"  {one_line(use)}", True) for use in report.in_use)
    return [ReportLine(f"Cannot {one_line(report.action)}: {why}. Nothing changed.", True), *details]


def _unrecorded(steps: tuple[int, ...]) -> str:
    which = f"step{'s' * (len(steps) > 1)} {listed([*map(str, steps)])}"
    return f"Any hand edits made while {which} ran go too; redo returns them."


def describe_restore(report: RestoreReport, most: int = 8) -> str:
    return "\n".join(line.text for line in restore_lines(report, most))


def note_for_model(report: RestoreReport) -> str:
    return f"[The user did this:\n{describe_restore(report, 30)}\nRead those files again before you rely on them.]"


def patch(diff: Diff) -> str:
    """In the unified format."""
    remarks = [f"git: {one_line(phrase)}" for phrase in diff.git]
    remarks += [f"also {count_by_products(diff.by_products)}"] * bool(diff.by_products)
    return "".join(map(_file_patch, diff.files)) + "".join(f"# {remark}\n" for remark in remarks)


def stat(diff: Diff) -> str:
    """A line for each file, then the totals."""
    names = [one_line(f"{file.renamed_from} → " * bool(file.renamed_from) + file.path) for file in diff.files]
    column = min(max(map(len, names), default=0), 60)
    lines = []
    for name, file in zip(names, diff.files, strict=True):
        facts = [
            _counts(file.hunks),
            file.kind * (file.kind != "changed" and not file.renamed_from),
            one_line(file.remark),
        ]
        lines.append(f"{name:{column}}  {' '.join(filter(None, facts))}".rstrip())
    lines += [f"git: {one_line(phrase)}" for phrase in diff.git]
    total = f"{counted(len(diff.files), 'file')} {_counts([hunk for file in diff.files for hunk in file.hunks])}"
    return "\n".join([*lines, total.strip() + f", and {count_by_products(diff.by_products)}" * bool(diff.by_products)])


def _counts(hunks: Sequence[str]) -> str:
    return " ".join(f"{sign}{count:,}" for sign, count in zip("+-", line_counts(hunks), strict=True) if count)


def _file_patch(diff: FileDiff) -> str:
    path = one_line(diff.path).lstrip("/")
    if old := one_line(diff.renamed_from or "").lstrip("/"):
        return f"diff --git a/{old} b/{path}\nsimilarity index 100%\nrename from {old}\nrename to {path}\n"
    header = f"diff a/{path} b/{path}\n"
    if diff.remark or not diff.hunks:
        header += f"# {diff.kind}{': ' + one_line(diff.remark) if diff.remark else ''}\n"
    if not diff.hunks:
        return header
    old = "/dev/null" if diff.kind == "created" else f"a/{path}"
    new = "/dev/null" if diff.kind == "deleted" else f"b/{path}"
    return f"{header}--- {old}\n+++ {new}\n{''.join(diff.hunks)}"
