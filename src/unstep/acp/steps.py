"""Steps as the protocol's tool calls, and the question before one that must not run unasked."""

from pathlib import Path

from acp.schema import PermissionOption, ToolCallLocation, ToolCallProgress, ToolCallStart, ToolCallUpdate, ToolKind

from unstep.acp.content import MOST_FILES, Content, from_hunks, plain, step_diffs
from unstep.agent.session import Session
from unstep.core.approval import Answer, Question
from unstep.core.events import Category, StepStarted
from unstep.core.outline import work_paths
from unstep.core.reports import describe_changes, step_name
from unstep.core.text import clipped, listed, one_line, printable
from unstep.sessions.entries import StepStartEntry
from unstep.sessions.timeline import StepRecord

LONGEST_OUTPUT = 16_000

_KINDS: dict[Category, ToolKind] = {
    "read": "read",
    "search": "search",
    "fetch": "fetch",
    **dict.fromkeys(("edit", "restore", "review"), "edit"),
    **dict.fromkeys(("command", "process", "hook"), "execute"),
    **dict.fromkeys(("subagent", "plan"), "think"),
}


def call_id(step: int) -> str:
    """A model's own ids can repeat, and the user's steps have none."""
    return f"step-{step}"


def started(step: StepStarted | StepStartEntry, category: Category) -> ToolCallStart:
    return ToolCallStart(
        tool_call_id=call_id(step.step),
        title=step_name(category, step.tool, step.title, 200),
        kind=_KINDS.get(category, "other"),
        status="in_progress",
        locations=[ToolCallLocation(path=step.path, line=step.line)] if step.path else None,
        raw_input={"command": step.title} if category == "command" else None,
    )


def _shown(output: str) -> list[Content]:
    return [plain(printable(clipped(output, LONGEST_OUTPUT)))] if output.strip() else []


def running(step: int, output: str = "") -> ToolCallProgress:
    return ToolCallProgress(tool_call_id=call_id(step), status="in_progress", content=[*_shown(output)])


def finished(session: Session, step: StepRecord, output: str) -> ToolCallProgress:
    """Blocks on the disk."""
    content = _shown(output) + step_diffs(session.history, step.spans)
    if step.spans:
        state = " (undone)" if step.undone else " (staged)" if step.staged else ""
        content.append(plain(f"Step {step.number} {describe_changes(step.touched)}{state}"))
    files = sorted({*work_paths(step.touched)} - {*step.touched.deleted})[:MOST_FILES]
    return ToolCallProgress(
        tool_call_id=call_id(step.number),
        status="completed" if step.outcome == "ok" else "failed",
        content=[*content],
        locations=[ToolCallLocation(path=str(session.project.root / path)) for path in files] or None,
    )


def choices(question: Question) -> list[PermissionOption]:
    always = f"Always allow {listed(question.allow_rules, len(question.allow_rules))} in this project"
    always = f"Allow {question.for_session} in this session" if question.for_session else always
    offered = bool(question.allow_rules or question.for_session)
    return [
        PermissionOption(option_id="allow", name="Allow", kind="allow_once"),
        *([PermissionOption(option_id="always", name=always, kind="allow_always")] if offered else []),
        PermissionOption(option_id="reject", name="Reject", kind="reject_once"),
    ]


def answer_for(question: Question, chosen: str) -> Answer:
    """Anything that was not on offer is a no."""
    remember = chosen == "always" and bool(question.allow_rules or question.for_session)
    return Answer(approved=remember or chosen == "allow", remember=remember, for_session=remember)


def asking(question: Question, root: Path) -> ToolCallUpdate:
    heading = "Needs your approval:" if question.reversible else "**/undo can't reverse this:**"
    lines = [*map(one_line, question.reasons)]
    if question.captured:
        lines.append(f"Saved first, so that /undo can bring it back: {listed(question.captured)}")
    why = plain("\n".join(lines), heading)
    diffs = [content for diff in question.diffs for content in from_hunks(diff, root)]
    # Some editors show only the title when they ask, so it has the whole command and the warning too.
    subject = one_line(question.title if question.category == "command" else f"{question.tool} {question.title}")
    subject = f"Connect {question.connection}, for: {subject}" if question.connection else subject
    warning = "" if question.reversible else f"  [/undo can't reverse this: {one_line('; '.join(question.reasons))}]"
    return ToolCallUpdate(
        tool_call_id=call_id(question.step),
        title=subject + warning,
        status="pending",
        content=[why, plain(printable(question.title)), *diffs],
    )
