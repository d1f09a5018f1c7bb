"""The question before a step that must not run unasked."""

from pathlib import Path

from acp.schema import PermissionOption, ToolCallUpdate

from unstep.acp.content import from_hunks, plain
from unstep.acp.steps import call_id
from unstep.core.approval import Answer, Question
from unstep.core.text import listed, one_line, printable


def choices(question: Question) -> list[PermissionOption]:
    always = f"Always allow {listed(question.allow_rules, len(question.allow_rules))} in this project"
    return [
        PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
        *([PermissionOption(option_id="always", name=always, kind="allow_always")] if question.allow_rules else []),
        PermissionOption(option_id="reject", name="Reject", kind="reject_once"),
    ]


def answer_for(question: Question, chosen: str) -> Answer:
    """Anything that was not on offer is a no."""
    remember = chosen == "always" and bool(question.allow_rules)
    return Answer(approved=remember or chosen == "allow", remember=remember)


def asking(step: int, question: Question, root: Path) -> ToolCallUpdate:
    heading = "Needs your approval:" if question.reversible else "**/undo can't reverse this:**"
    lines = [*map(one_line, question.reasons)]
    if question.captured:
        lines.append(f"Saved first, so that /undo can bring it back: {listed(question.captured)}")
    why = plain("\n".join(lines), heading)
    diffs = [content for diff in question.diffs for content in from_hunks(diff, root)]
    # Some editors show only the title when they ask, so it has the whole command and the warning too.
    subject = one_line(question.title if question.category == "command" else f"{question.tool} {question.title}")
    warning = "" if question.reversible else f"  [/undo can't reverse this: {one_line('; '.join(question.reasons))}]"
    return ToolCallUpdate(
        tool_call_id=call_id(step),
        title=subject + warning,
        status="pending",
        content=[why, plain(printable(question.title)), *diffs],
    )
