"""Plain-text wording that the model and every front end share."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from unstep.core.text import counted, first_line, listed, one_line

if TYPE_CHECKING:
    from unstep.core.changes import ChangeKind, Changes, Diff, FileDiff, RestoreKind, RestoreReport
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


def describe_changes(changes: Changes, most: int = 5) -> str:
    """Such as "created a.txt; deleted b.txt, c.txt"."""
    kinds: tuple[ChangeKind, ...] = ("created", "changed", "deleted")
    parts = [f"{kind} {listed(paths, most)}" for kind in kinds if (paths := changes.of_kind(kind))]
    if changes.git:
        parts.append(f"git: {listed(changes.git, most)}")
    return "; ".join(parts)


def describe_staged(changes: Changes, command: str) -> str:
    return f"Staged: {describe_changes(changes)}. {command} shows it."


def describe_withheld(count: int, command: str) -> str:
    return f"Untrusted project: {counted(count, 'setting')} withheld. See {command}."


def restore_lines(report: RestoreReport, most: int = 8) -> list[ReportLine]:
    """A headline, then one line for each thing worth knowing."""
    action, changes = one_line(report.action), report.changes
    if report.conflicts:
        why = f"conflict in {listed(report.conflicts, 50)}; {'they were' if report.conflicts[1:] else 'it was'} changed"
        return [ReportLine(f"Cannot {action}: {why} since. Nothing changed.", True)]
    headline = f"{_DONE[report.kind]} {one_line(report.subject)}" if report.applied else f"Would {action}"
    if report.kind == "discard":  # "restored" and "deleted" would sound like the user's own files
        return [ReportLine(f"{headline}: {listed(changes.paths + changes.git, most)}.")]
    deleted = changes.of_kind("deleted")
    written = tuple(file.path for file in changes.files if file.kind != "deleted")
    verb = "written" if report.kind in ("apply", "redo") else "restored"
    counts = f": {counted(len(written), 'file')} {verb}, {len(deleted):,} deleted" if changes.files else ""
    if not changes and (report.skipped or report.held_back):
        counts = ": no file changed"
    details = (
        (verb, written, False),
        ("deleted", deleted, False),
        ("git", changes.git, False),
        ("merged with later edits", report.merged, False),
        ("left as they are", report.skipped, True),
        ("could not be written, or changed meanwhile", report.missed, True),
        ("not covered by snapshots, so not brought back", report.uncovered, True),
    )
    return [
        ReportLine(f"{headline}{counts}.", report.held_back),
        *(ReportLine(f"  {label}: {listed(items, most)}", warns) for label, items, warns in details if items),
        *(ReportLine(f"  stays done: {one_line(effect)}", True) for effect in report.irreversible),
        *(ReportLine(f"  warning: {one_line(warning)}", True) for warning in report.warnings),
        *([ReportLine(f"  {report.conversation}")] if report.conversation else []),
    ]


def describe_restore(report: RestoreReport, most: int = 8) -> str:
    return "\n".join(line.text for line in restore_lines(report, most))


def note_for_model(report: RestoreReport) -> str:
    return f"[The user did this:\n{describe_restore(report, 30)}\nRead those files again before you rely on them.]"


def patch(diff: Diff) -> str:
    """In the unified format."""
    return "".join(map(_file_patch, diff.files)) + "".join(f"# git: {one_line(phrase)}\n" for phrase in diff.git)


def _file_patch(diff: FileDiff) -> str:
    path = one_line(diff.path).lstrip("/")
    header = f"diff a/{path} b/{path}\n"
    if diff.remark or not diff.hunks:
        header += f"# {diff.kind}{': ' + one_line(diff.remark) if diff.remark else ''}\n"
    if not diff.hunks:
        return header
    old = "/dev/null" if diff.kind == "created" else f"a/{path}"
    new = "/dev/null" if diff.kind == "deleted" else f"b/{path}"
    return f"{header}--- {old}\n+++ {new}\n{''.join(diff.hunks)}"
