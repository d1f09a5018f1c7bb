"""How a step looks: one line, and under it as much of its diff or output as is worth a glance."""

from unstep.core.events import Category, StepFinished, StepStarted, Todo
from unstep.core.outline import Outline, outline
from unstep.core.reports import step_name
from unstep.sessions.timeline import StepRecord
from unstep.tui.diffs import body, change_parts, diff_lines, tally
from unstep.tui.lines import (
    ACCENT,
    BAD,
    BOLD,
    DIM,
    DOT,
    GOOD,
    PLAIN,
    WARN,
    Line,
    clip,
    flowed,
    indented,
    joined,
    styled,
    width_of,
)

SLOW_SECONDS = 2
OUTCOME_WORDS = {"denied": "not run", "interrupted": "interrupted"}
MARKS = {"ok": (GOOD, "●"), "failed": (BAD, "✗"), "denied": (WARN, "✗"), "interrupted": (WARN, "✗")}
_TODO_MARKS = {"done": (GOOD, "✓", DIM), "doing": (ACCENT, "▸", BOLD), "pending": (DIM, "○", PLAIN)}


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def step_label(category: Category, tool: str, title: str) -> str:
    return f"{'$ ' * (category == 'command')}{step_name(category, tool, title)}"


def heading(mark: tuple[str, str], number: int, step: StepStarted | StepFinished | StepRecord) -> Line:
    verb, _, rest = step_label(step.category, step.tool, step.title).partition(" ")
    line: Line = [mark, (DIM, f" {number} "), (BOLD, verb), (PLAIN, f" {rest}".rstrip())]
    return line if step.helper is None else [(DIM, f"  {step.helper}› "), *line]


def with_facts(head: Line, facts: list[Line], width: int) -> list[Line]:
    """On one line if they fit. What a step changed is never cut off for the sake of a long command."""
    line = joined([head, *facts])
    if width_of(line) <= width:
        return [line]
    if width_of(joined(facts)) <= width // 4:
        return [joined([clip(head, width - width_of([DOT, *joined(facts)])), *facts])]
    return [clip(head, width), *indented(flowed(facts, width - 4), 4)]


def change_facts(changes: Outline, title: str) -> list[Line]:
    parts = change_parts(changes)
    return [parts[0][:1]] if len(parts) == 1 and changes.names == [title] else parts


def step_lines(step: StepFinished, width: int) -> list[Line]:
    facts: list[Line] = []
    if step.outcome in OUTCOME_WORDS:
        facts.append([(WARN, OUTCOME_WORDS[step.outcome])])
    elif step.exit_status:
        facts.append([(BAD, f"exit {step.exit_status}")])
    facts += change_facts(outline(step.changes), step.title)
    if is_edit(step):
        facts.append(tally(hunk for diff in step.diffs for hunk in diff.hunks))
    if step.seconds >= SLOW_SECONDS and step.outcome != "denied":
        facts.append([(DIM, duration(step.seconds))])
    return with_facts(heading(MARKS[step.outcome], step.step, step), facts, width)


def is_edit(step: StepFinished) -> bool:
    return step.category == "edit" and bool(step.diffs)


def edit_lines(step: StepFinished) -> list[Line]:
    return list(body(step.diffs[0])) if len(step.diffs) == 1 else diff_lines(step.diffs)


def output_lines(text: str, style: str = DIM) -> list[Line]:
    """A progress bar redraws its line after a carriage return: only its last state is kept."""
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().lstrip("\n").split("\n")]
    return styled("\n".join(lines), style) if any(lines) else []


def todo_lines(todos: tuple[Todo, ...], most: int | None = None) -> list[Line]:
    """With `most`, the part of the list around the work in hand."""
    first_open = next((index for index, todo in enumerate(todos) if todo.status != "done"), len(todos))
    start = max(min(first_open - 1, len(todos) - most), 0) if most else 0
    lines: list[Line] = []
    for todo in todos[start:][:most]:
        mark_style, mark, style = _TODO_MARKS[todo.status]
        lines.append([(mark_style, f"  {mark} "), (style, todo.text)])
    return lines
