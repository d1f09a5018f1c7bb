"""What is shown beside a row of the timeline, and beside each of its actions."""

import asyncio

from unstep.core.changes import Diff, RestoreReport
from unstep.core.outline import outline
from unstep.core.text import counted, first_line, listed
from unstep.history.history import History, Preview
from unstep.sessions.file import SessionFile
from unstep.sessions.timeline import StepRecord
from unstep.tui import markdown
from unstep.tui.diffs import MOST_PREVIEWED, conflict_lines, preview_lines
from unstep.tui.lines import BOLD, DIM, PLAIN, WARN, Line, joined, styled, text_of, unwrapped
from unstep.tui.recap import last_reply
from unstep.tui.steps import output_lines, record_states
from unstep.tui.timeline.rows import Row

COMMAND_ROWS = 4
OUTPUT_ROWS = 8
REPLY_CHARACTERS = 3000
UNWRAPPED = 400  # a width for Markdown that the preview will wrap by itself
LONGEST_OUTPUT = 2 << 20


def output_of(log: SessionFile, step: StepRecord, *, whole: bool = False) -> str:
    """As the log has it. With `whole`, as it was printed, if it was long and is among the last few that were."""
    saved = log.scratch / "output" / f"step-{step.number}.txt"
    if whole and saved.is_file() and saved.stat().st_size <= LONGEST_OUTPUT:
        return saved.read_bytes().decode(errors="replace")
    began = log.entries[step.entry_id]
    call_id = began.call_id if began.type == "step_began" and step.helper is None else ""
    for entry in filter(None, map(log.entries.get, range(step.entry_id, log.next_id))):
        if entry.type == "step_resulted" and entry.step == step.number and entry.output is not None:
            return entry.output
        if entry.type == "answered" and call_id and entry.result.call_id == call_id:
            return entry.result.text.removesuffix(entry.notes)
    return ""


def command_lines(step: StepRecord) -> list[Line]:
    return styled(f"$ {step.title}" if step.category == "command" else f"{step.tool} {step.title}", BOLD)


def whole_lines(log: SessionFile, row: Row, width: int) -> list[Line]:
    """A step's command and output, or a turn's prompt and answer."""
    if row.step:
        output = output_lines(output_of(log, row.step, whole=True), PLAIN)
        return [*command_lines(row.step), [], *(output or [[(DIM, "No output was kept.")]])]
    return [*styled(row.turn.prompt, BOLD), [], *markdown.render(last_reply(log, row.turn), width)] if row.turn else []


async def diff_of(history: History, row: Row) -> Diff:
    if row.step is None:
        return await history.diff_of(row.turn.steps) if row.turn else Diff()
    if row.item is None:
        return await history.diff(row.step.number, fold=True)
    spans = [span.model_copy(update={"only": tuple(row.paths)}) for span in row.step.whole_spans if not span.place.root]
    history.snapshotter.require(snapshot for span in spans for snapshot in (span.before, span.after))
    found = await asyncio.to_thread(history.snapshotter.diff, spans, fold=True)
    found = found or await history.diff(row.step.number, fold=True)  # a path outside the project
    if row.hunk is None:
        return found
    return Diff(files=(found.files[0].model_copy(update={"hunks": found.files[0].hunks[row.hunk : row.hunk + 1]}),))


async def row_lines(history: History, row: Row) -> list[Line]:
    log, step = history.log, row.step
    if row.branch:
        return _branch_lines(log, row)
    diff = await diff_of(history, row)
    changes = await asyncio.to_thread(preview_lines, diff)
    if row.item or (diff.files and step is None):
        return changes
    if step is None:
        reply = markdown.render(last_reply(log, row.turn)[:REPLY_CHARACTERS], UNWRAPPED)
        return [[(DIM, "No files changed.")], *changes, *[[]] * bool(reply), *reply]
    command = command_lines(step)
    head = [*command[:COMMAND_ROWS], *[[(DIM, "…")]] * (len(command) > COMMAND_ROWS), joined(record_states(step))]
    head += [[(WARN, f"stays done: {effect}")] for effect in step.irreversible]
    if diff.files and step.check is None:
        return changes if step.category == "edit" else [*changes, [], *filter(None, head)]
    output = output_lines(output_of(log, step))
    if step.category == "command":  # its summary comes last, and must not be pushed out of sight
        output = [unwrapped(line) for line in output if text_of(line).strip()][-OUTPUT_ROWS:]
    del output[MOST_PREVIEWED:]
    return [*filter(None, head), [], *output, *[[]] * bool(changes and output), *changes]


def _branch_lines(log: SessionFile, row: Row) -> list[Line]:
    present = {entry.id for entry in log.branch}
    left = [entry for entry in log.ancestry(log.head_before(row.entry_id)) if entry.id not in present]
    turns = [entry for entry in left if entry.type == "prompted"]
    lines: list[Line] = [[(DIM, f"{turn.turn} "), (PLAIN, first_line(turn.text, 200))] for turn in turns]
    return [[(DIM, f"A rewind left {counted(len(turns), 'turn') if turns else 'the end of a turn'} behind.")], *lines]


def reverts(report: RestoreReport) -> bool:
    return bool(report.changes or report.conflicts or report.uncovered)


def cautions(report: RestoreReport) -> list[Line]:
    labels = {
        "Conflicts with later edits": report.conflicts,
        "Not covered by snapshots, so not brought back": report.uncovered,
        "/undo can't reverse this": report.irreversible,
        "Note": report.warnings,
    }
    return [[(WARN, f"{label}: {listed(items)}")] for label, items in labels.items() if items]


def restore_lines(preview: Preview) -> list[Line]:
    report, changes = preview.report, outline(preview.report.changes)
    if not reverts(report):
        return [[(DIM, "No file would change.")], *cautions(report)]
    lines: list[Line] = [[(DIM, f"This would change {changes.size or 'only caches and logs'}:")]] * bool(report.changes)
    diff = Diff(files=tuple(preview.diffs), git=report.changes.git)
    parts = [cautions(report), conflict_lines(report), lines + preview_lines(diff, restoring=True)]
    return [line for part in parts if part for line in ([], *part)][1:]
