"""Steps as the protocol's tool calls."""

from acp.schema import ToolCallLocation, ToolCallProgress, ToolCallStart, ToolKind

from unstep.acp.content import MOST_FILES, Content, plain, step_diffs
from unstep.agent.session import Session
from unstep.core.events import Category, StepStarted
from unstep.core.reports import describe_changes, step_name
from unstep.core.text import clipped, printable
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
        content.append(plain(f"Step {step.number} {describe_changes(step.changes)}{state}"))
    files = (step.touched.created + step.touched.changed)[:MOST_FILES]
    return ToolCallProgress(
        tool_call_id=call_id(step.number),
        status="completed" if step.outcome == "ok" else "failed",
        content=[*content],
        locations=[ToolCallLocation(path=str(session.project.root / path)) for path in files] or None,
    )
