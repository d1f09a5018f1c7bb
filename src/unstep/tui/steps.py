"""How a step looks: one line, and under it as much of its diff or output as is worth a glance."""

from collections.abc import Sequence

from unstep.core.events import Category, Check, StepFinished, StepOutcome, StepStarted, Todo
from unstep.core.outline import Item, Outline, outline
from unstep.core.reports import step_name
from unstep.core.text import listed
from unstep.sessions.timeline import StepRecord
from unstep.tui.diffs import change_parts, hunks_of, tally
from unstep.tui.lines import (
    ACCENT,
    BAD,
    BOLD,
    DIM,
    DOT,
    GOOD,
    PLAIN,
    WARN,
    Fragment,
    Line,
    cells,
    clip,
    flowed,
    indented,
    joined,
    styled,
    width_of,
)

SLOW_SECONDS = 2
OUTCOME_WORDS = {"denied": "not run", "interrupted": "interrupted"}
MARKS: dict[str, Fragment] = {
    "ok": (GOOD, "●"),
    "failed": (BAD, "✗"),
    "denied": (WARN, "✗"),
    "interrupted": (WARN, "✗"),
}
_TODO_MARKS = {"done": (GOOD, "✓", DIM), "doing": (ACCENT, "▸", BOLD), "pending": (DIM, "○", PLAIN)}


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def step_label(category: Category, tool: str, title: str) -> str:
    return f"{'$ ' * (category == 'command')}{step_name(category, tool, title)}"


def heading(mark: tuple[str, str], number: int, step: StepStarted | StepFinished | StepRecord) -> Line:
    verb, _, rest = step_label(step.category, step.tool, step.title).partition(" ")
    return [mark, (DIM, f" {number} "), (BOLD, verb), (PLAIN, f" {rest}".rstrip())]


def reads_line(reads: Sequence[StepFinished], width: int) -> Line:
    names = list(dict.fromkeys(step.title for step in reads))
    head: Line = [MARKS["ok"], (DIM, f" {reads[0].step}-{reads[-1].step} "), (BOLD, reads[0].tool)]
    spellings = (listed(names, most) for most in range(min(len(names), 12), 0, -1))
    fitting = next((text for text in spellings if cells(text) < width - width_of(head)), listed(names, 1))
    return clip([*head, (PLAIN, f" {fitting}")], width)


def mark_of(outcome: StepOutcome, check: Check | None) -> Fragment:
    return MARKS[outcome] if check is None else (GOOD, "✓") if check.passed else MARKS["failed"]


def verdict(check: Check | None) -> Line:
    return [] if check is None else [(GOOD, "passed") if check.passed else (BAD, "failed")]


def with_facts(head: Line, facts: list[Line], width: int) -> list[Line]:
    """On one line if they fit. What a step changed is never cut off for the sake of a long command."""
    line = joined([head, *facts])
    if width_of(line) <= width:
        return [line]
    if width_of(joined(facts)) <= width // 4:
        return [joined([clip(head, width - width_of([DOT, *joined(facts)])), *facts])]
    return [clip(head, width), *indented(flowed(facts, width - 4), 4)]


def change_facts(changes: Outline, title: str, check: Check | None) -> list[Line]:
    """A test's caches are no news."""
    parts = change_parts(changes._replace(by_products=0) if check else changes)
    return [parts[0][:1]] if len(parts) == 1 and changes.names == [title] else parts


def step_lines(step: StepFinished, width: int) -> list[Line]:
    facts: list[Line] = []
    if step.outcome in OUTCOME_WORDS:
        facts.append([(WARN, OUTCOME_WORDS[step.outcome])])
    elif step.check:
        facts.append(verdict(step.check))
        facts += [[(WARN, f"passed at step {step.check.last_passed}")]] * bool(step.check.last_passed)
    elif step.exit_status:
        facts.append([(BAD, f"exit {step.exit_status}")])
    changes = outline(step.changes)
    counts = [] if step.changes.of_kind("deleted") else tally(hunks_of(step.diffs))
    if not (counts and is_edit(step) and changes.work == (Item("changed", step.title),)):
        facts += change_facts(changes, step.title, step.check)
    facts += filter(None, [counts, [(DIM, step.summary)] * bool(step.summary)])
    if step.seconds >= SLOW_SECONDS and step.outcome != "denied":
        facts.append([(DIM, duration(step.seconds))])
    return with_facts(heading(mark_of(step.outcome, step.check), step.step, step), facts, width)


def is_edit(step: StepFinished) -> bool:
    return step.category == "edit" and bool(step.diffs)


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


def record_mark(step: StepRecord) -> Fragment:
    return mark_of(step.outcome, step.check) if step.outcome and not step.undone else (DIM, "○")


def record_states(step: StepRecord) -> list[Line]:
    states = {
        "local changes undone" if step.irreversible else "undone": step.undone,
        "partly undone": bool(step.reversal.paths or step.reversal.hunks),
        "staged": step.staged,
        "can't be undone": bool(step.irreversible),
        OUTCOME_WORDS.get(step.outcome or "", ""): step.outcome in OUTCOME_WORDS,
    }
    return [*filter(None, [verdict(step.check)]), *([(WARN, state)] for state, holds in states.items() if holds)]


def record_lines(step: StepRecord, width: int) -> list[Line]:
    facts = change_facts(step.outline, step.title, step.check) + record_states(step)
    indent = 0 if step.helper is None else 4
    return indented(with_facts(heading(record_mark(step), step.number, step), facts, width - indent), indent)
