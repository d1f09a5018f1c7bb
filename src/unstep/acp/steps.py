"""Steps as the protocol's tool calls."""

import os
import re

from acp.schema import ToolCallLocation, ToolCallProgress, ToolCallStart, ToolKind

from unstep.acp.content import MOST_FILES, Content, plain, step_diffs
from unstep.agent.session import Session
from unstep.core.reports import describe_changes
from unstep.core.text import first_line, printable
from unstep.sessions.timeline import StepRecord

LONGEST_OUTPUT = 16_000

_KINDS: dict[str, ToolKind] = {
    "read": "read",
    "skill": "read",
    "write": "edit",
    "edit": "edit",
    "undo": "edit",
    "apply": "edit",
    "grep": "search",
    "glob": "search",
    "bash": "execute",
    "run": "execute",
    "hook": "execute",
    "job": "execute",
    "bisect": "execute",
    "fetch": "fetch",
    "task": "think",
    "todo": "think",
}
_FROM_LINE = re.compile(r"(.+):(\d{1,9})")


def call_id(step: int) -> str:
    """A model's own ids can repeat, and the user's steps have none."""
    return f"step-{step}"


def _named_file(session: Session, tool: str, title: str) -> list[ToolCallLocation] | None:
    if tool not in ("read", "write", "edit"):
        return None
    match = _FROM_LINE.fullmatch(title) if tool == "read" else None
    path, line = (match[1], int(match[2])) if match else (title, None)
    return [ToolCallLocation(path=os.path.normpath(session.workspace.resolve(path)), line=line)]


def started(session: Session, step: int, tool: str, title: str) -> ToolCallStart:
    return ToolCallStart(
        tool_call_id=call_id(step),
        title=first_line(title if tool == "bash" else f"{tool} {title}", 200),
        kind=_KINDS.get(tool, "other"),
        status="in_progress",
        locations=_named_file(session, tool, title),
        raw_input={"command": title} if tool == "bash" else None,
    )


def _shown(output: str) -> list[Content]:
    if len(output) > LONGEST_OUTPUT:
        output = f"{output[: LONGEST_OUTPUT // 2]}\n…\n{output[-LONGEST_OUTPUT // 2 :]}"
    return [plain(printable(output))] if output.strip() else []


def running(step: int, output: str = "") -> ToolCallProgress:
    return ToolCallProgress(tool_call_id=call_id(step), status="in_progress", content=[*_shown(output)])


def finished(session: Session, step: StepRecord, output: str) -> ToolCallProgress:
    """Blocks on the disk."""
    content = _shown(output) + step_diffs(session, step.spans)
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
