"""A turn's steps as they run and finish. Reads in a row become one line, and a subagent's steps wait for its own."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from unstep.core.changes import FileDiff
from unstep.core.events import StepFinished, StepStarted
from unstep.core.outline import is_notable
from unstep.core.text import counted
from unstep.tui import steps
from unstep.tui.diffs import body, body_length, diff_length, diff_lines, tightened
from unstep.tui.folds import Fold, Folds
from unstep.tui.lines import ACCENT, DIM, PLAIN, Line, indented, styled, wrapped

INDENT = 4
LIVE_OUTPUT_ROWS = 5
LIVE_OUTPUT_CHARACTERS = 2000
LIVE_SUBAGENT_ROWS = 3
CONTEXT_ROWS = 2
# Rows shown before the rest is folded.
DIFF_ROWS = 24
SHELL_DIFF_ROWS = 16
SUBAGENT_DIFF_ROWS = 8
NEW_FILE_ROWS = 6
OUTPUT_ROWS = 3
FAILURE_ROWS = 6
OWN_OUTPUT_ROWS = 40


@dataclass
class _Running:
    started: StepStarted
    output: str = ""


def _is_read(step: StepFinished) -> bool:
    return step.category == "read" and step.outcome == "ok"


def _runs(finished: Sequence[StepFinished]) -> list[list[StepFinished]]:
    """Each step alone, but reads together."""
    runs: list[list[StepFinished]] = []
    for step in finished:
        if runs and _is_read(step) and _is_read(runs[-1][0]) and step.tool == runs[-1][0].tool:
            runs[-1].append(step)
        else:
            runs.append([step])
    return runs


class StepFeed:
    """Says what to print for each step, and what to show of those that are not printed yet."""

    def __init__(self, folds: Folds) -> None:
        self.own_command = False  # the user ran it, so its output is what they came for
        self.first_diffs: Callable[[int], Sequence[FileDiff]] = lambda step: ()  # of one too large to bring its own
        self.answers: list[tuple[str, str]] = []  # the model's questions and the user's answers, until their step ends
        self._folds = folds
        self._running: dict[int, _Running] = {}
        self._waiting: defaultdict[int | None, list[StepFinished]] = defaultdict(list)  # by their subagent

    def start(self, step: StepStarted) -> None:
        self._running[step.step] = _Running(step)

    def stream(self, step: int, text: str) -> None:
        if running := self._running.get(step):
            running.output = (running.output + text)[-LIVE_OUTPUT_CHARACTERS:]

    def drop(self, step: int) -> None:
        self._running.pop(step, None)

    def finish(self, step: StepFinished, width: int) -> list[Line]:
        self.drop(step.step)
        self._waiting[step.helper].append(step)
        return self.flush(width) if step.helper is None and not _is_read(step) else []

    def flush(self, width: int, helper: int | None = None) -> list[Line]:
        lines: list[Line] = []
        for run in _runs(self._waiting.pop(helper, [])):
            head = self._head(run, width)
            below = [line for step in run for line in self._below(step, head[0], width - INDENT)]
            lines += [*head, *indented(below, INDENT)]
        return lines

    def end(self) -> None:
        self._running.clear()
        self._waiting.clear()
        self.answers.clear()
        self.own_command = False

    def _head(self, run: list[StepFinished], width: int) -> list[Line]:
        return [steps.reads_line(run, width)] if run[1:] else steps.step_lines(run[0], width)

    def _below(self, step: StepFinished, heading: Line, width: int) -> list[Line]:
        delegated = self.flush(width, step.step)
        if steps.is_edit(step):
            return self._diff(step, heading, step.diffs, width)
        if step.tool == "ask_user" and self.answers:
            return self._answers(step, width)
        text = step.output if step.display is None else step.display
        output = Fold.of(step.step, heading, steps.output_lines(text, PLAIN if self.own_command else DIM))
        tail = step.category == "command" and step.outcome != "denied"
        shown = self._folds.add(output, self._output_rows(step), width, last=tail, wrap=self.own_command or not tail)
        # The step's line names what is gone. Nobody asked to have a key from `.env` put on the screen.
        diffs = step.diffs or (self.first_diffs(step.step) if step.changes and not delegated else ())
        diffs = [diff for diff in diffs if diff.hunks and diff.kind != "deleted" and not is_notable(diff.path)]
        renamed = {new for _, new in step.changes.renames}
        return [*delegated, *shown, *self._diff(step, heading, [d for d in diffs if d.path not in renamed], width)]

    def _answers(self, step: StepFinished, width: int) -> list[Line]:
        answers, self.answers = self.answers, []
        lines: list[Line] = []
        for question, answer in answers:
            lines += [] if question == step.title else styled(question, DIM)
            lines.append([(ACCENT, "› "), (PLAIN, answer)])
        return wrapped(lines, width)

    def _diff(self, step: StepFinished, heading: Line, diffs: Sequence[FileDiff], width: int) -> list[Line]:
        if not diffs:
            return []
        diffs = [tightened(diff, CONTEXT_ROWS) for diff in diffs]
        if len(step.diffs) == 1:  # the step's line has named it
            fold = Fold(step.step, heading, body_length(diffs[0]), lambda most: list(body(diffs[0], most))[:most])
        else:
            fold = Fold(step.step, heading, diff_length(diffs), lambda most: diff_lines(diffs, most))
        rows = SUBAGENT_DIFF_ROWS if step.helper else DIFF_ROWS if steps.is_edit(step) else SHELL_DIFF_ROWS
        lines = self._folds.add(fold, NEW_FILE_ROWS if all(d.kind == "created" for d in diffs) else rows, width)
        return [*lines, *[[(DIM, f"… /diff {step.step} has every file")]] * (not step.diffs), []]

    def _output_rows(self, step: StepFinished) -> int:
        if self.own_command:
            return OWN_OUTPUT_ROWS
        if step.outcome == "denied":
            return 0 if step.refused_by == "user" else OUTPUT_ROWS
        if step.outcome == "failed" or (step.check and not step.check.passed):
            return FAILURE_ROWS if step.category == "command" else OUTPUT_ROWS
        return OUTPUT_ROWS if step.outcome != "ok" or (step.category == "command" and not step.helper) else 0

    def live(self, width: int, helper: int | None = None) -> list[Line]:
        runs = _runs(self._waiting.get(helper, []))
        earlier = sum(map(len, runs[:-LIVE_SUBAGENT_ROWS]))
        lines: list[Line] = [[(DIM, f"… {counted(earlier, 'earlier step')}")]] * bool(earlier)
        lines += [self._head(run, width)[0] for run in runs[-LIVE_SUBAGENT_ROWS:]]
        for running in (each for each in self._running.values() if each.started.helper == helper):
            step = running.started
            below = steps.output_lines(running.output)[-LIVE_OUTPUT_ROWS:] + self.live(width - INDENT, step.step)
            lines += [steps.heading((DIM, "○"), step.step, step), *indented(below, INDENT)]
        return lines
