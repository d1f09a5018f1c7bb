"""Turns a session's events into scrollback, and into the live lines above the input box."""

import time
from collections import deque
from dataclasses import dataclass

from unstep.core import events
from unstep.core.text import counted, first_line, size
from unstep.tui import steps
from unstep.tui.diffs import report_lines
from unstep.tui.lines import ACCENT, BAD, BOLD, DIM, PLAIN, WARN, Line, clip, indented, joined, styled, wrap, wrapped
from unstep.tui.markdown import MarkdownStream
from unstep.tui.terminal import Terminal

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPINNER_SECONDS = 0.1
QUIET_SECONDS = 0.2  # work that is over sooner shows no spinner
LIVE_ROWS = 12
LIVE_OUTPUT_ROWS = 5
LIVE_OUTPUT_CHARACTERS = 2000
FOLDS_KEPT = 200
# Rows shown before the rest is folded.
DIFF_ROWS = 24
NEW_FILE_ROWS = 6
OUTPUT_ROWS = 3
FAILURE_ROWS = 6
OWN_OUTPUT_ROWS = 40
REASONING_ROWS = 3
PROMPT_ROWS = 12
TODO_ROWS = 7


@dataclass
class Fold:
    """Output that Ctrl-O can open."""

    step: int | None
    heading: Line
    lines: list[Line]
    hidden: bool  # some of it has not been shown


@dataclass
class _Running:
    started: events.StepStarted
    output: str = ""


class Feed:
    """Shows one REPL's events."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self.folds: deque[Fold] = deque(maxlen=FOLDS_KEPT)
        self.todos: tuple[events.Todo, ...] = ()
        self.steering: list[str] = []
        self.activity = ""
        self.own_command = False  # the user ran it, so its output is what they came for
        self._began: float | None = None
        self._ticked = 0.0
        self._answer = MarkdownStream()
        self._reasoning = ""
        self._running: dict[int, _Running] = {}
        self._after_prose = False

    def begin(self) -> None:
        self._began = self._ticked = time.monotonic()
        self.activity = ""

    def tick(self, *, waiting: bool) -> None:
        """The clock beside the spinner stands still while the user is being asked."""
        earlier, self._ticked = self._ticked, time.monotonic()
        if waiting and self._began is not None:
            self._began += self._ticked - earlier

    def end(self) -> None:
        self._finish_reply()
        self._began = None
        self._running.clear()
        self.steering.clear()
        self.own_command = False
        self._terminal.refresh()

    def show(self, event: events.Event) -> None:
        match event:
            case events.TextStreamed():
                self._finish_reasoning()
                self.activity = ""
                self.prose(self._answer.add(event.text, self._terminal.width))
            case events.ReasoningStreamed():
                self._reasoning += event.text
                self.activity = "Thinking"
            case events.CallStreamed():
                self._finish_reply()
                self.activity = f"Preparing {event.tool} ({size(event.characters)})"
            case events.RequestRetried():
                self._answer, self._reasoning = MarkdownStream(), ""
                again = f"Trying again in {event.delay:.0f}s ({event.attempt}/{event.attempts})."
                self._terminal.say(f"{event.reason.rstrip('.')}. {again}", WARN)
            case events.ReplyFinished():
                self._finish_reply()
                self.activity = ""
            case events.Steered():
                del self.steering[:1]
                self.echo(event.text)
            case events.StepStarted():
                self._finish_reply()
                self._running[event.step] = _Running(event)
            case events.OutputStreamed() if running := self._running.get(event.step):
                self.activity = ""
                running.output = (running.output + event.text)[-LIVE_OUTPUT_CHARACTERS:]
            case events.StepFinished():
                self._finish_step(event)
            case events.CaptureProgressed():
                self.activity = f"Saving a snapshot: {counted(event.files, 'file')}, {size(event.bytes)}"
            case events.TodosChanged():
                self.todos = event.todos
            case events.Restored():
                self._terminal.print(report_lines(event.report, self._terminal.width))
            case events.Noticed():
                self._terminal.say(event.text, WARN if event.level == "warning" else DIM)
            case events.TurnFinished():
                self._finish_turn(event)
        self._terminal.refresh()

    def echo(self, prompt: str) -> None:
        width = self._terminal.width
        lines = styled(prompt, BOLD)
        rows = [row for line in lines[: PROMPT_ROWS + 1] for row in wrap(clip(line, width * PROMPT_ROWS), width - 2)]
        if len(rows) > PROMPT_ROWS:
            rows[PROMPT_ROWS - 1 :] = [[(DIM, f"… {counted(len(prompt), 'character')} in all")]]
        self._terminal.gap()
        self._terminal.print([[(f"{ACCENT} {BOLD}", "› "), *rows[0]], *indented(rows[1:])])
        self._after_prose = not prompt.startswith("!")

    def prose(self, lines: list[Line]) -> None:
        if lines:
            self._terminal.gap()
            self._terminal.print(lines)
            self._after_prose = True

    def step(self, lines: list[Line]) -> None:
        """Steps stand together, apart from prose."""
        if self._after_prose:
            self._terminal.gap()
        self._after_prose = False
        self._terminal.print(lines)

    def _finish_reply(self) -> None:
        self._finish_reasoning()
        answer, self._answer = self._answer, MarkdownStream()
        self.prose(answer.finish(self._terminal.width))

    def _finish_reasoning(self) -> None:
        text, self._reasoning = self._reasoning.strip(), ""
        if text:
            lines = wrapped(styled(text, f"{DIM} italic"), self._terminal.width)
            self.prose(self._folded(Fold(None, [(BOLD, "Reasoning")], lines, False), REASONING_ROWS))

    def _finish_step(self, step: events.StepFinished) -> None:
        self._running.pop(step.step, None)
        self.activity = ""
        if step.category == "plan" and step.outcome == "ok" and not self._terminal.is_plain:
            return  # the live checklist shows it
        head = steps.step_lines(step, self._terminal.width)
        if steps.is_edit(step):
            lines = steps.edit_lines(step)
        else:
            lines = steps.output_lines(
                step.output if step.display is None else step.display, PLAIN if self.own_command else DIM
            )
        fold = Fold(step.step, head[0], lines, False)
        shown = self._folded(
            fold, self._rows_for(step), last=step.category == "command", width=self._terminal.width - 4
        )
        self.step([*head, *indented(shown, 4)])

    def _rows_for(self, step: events.StepFinished) -> int:
        if self.own_command:
            return OWN_OUTPUT_ROWS
        if step.outcome == "denied":
            return 0 if step.refused_by == "user" else OUTPUT_ROWS
        if steps.is_edit(step):
            return NEW_FILE_ROWS if step.diffs[0].kind == "created" else DIFF_ROWS
        if step.category == "command":
            return FAILURE_ROWS if step.outcome == "failed" else OUTPUT_ROWS
        return 0 if step.outcome == "ok" else OUTPUT_ROWS

    def _folded(self, fold: Fold, rows: int, *, last: bool = False, width: int = 0) -> list[Line]:
        """The first rows or the last, with a note of how to see the rest."""
        self.folds.append(fold)
        if not rows:
            return []
        over = len(fold.lines) - rows
        whole = fold.lines if over <= 1 else fold.lines[-rows:] if last else fold.lines[:rows]
        width = width or self._terminal.width
        shown = [clip(line, 3 * width) for line in whole]
        fold.hidden = over > 1 or any(line[-1:] == [(DIM, "…")] for line in shown)
        shown = wrapped(shown, width)
        opener = "/output" if self._terminal.is_plain else "Ctrl-O"
        note: list[Line] = [[(DIM, f"… {counted(over, 'more line')} ({opener})")]] if over > 1 else []
        return [*note, *shown] if last else [*shown, *note]

    def _finish_turn(self, turn: events.TurnFinished) -> None:
        self._finish_reply()
        if self.todos and turn.outcome == "done":
            self.prose(wrapped(steps.todo_lines(self.todos), self._terminal.width))
        self.todos = ()
        if turn.error:
            self._terminal.gap()
            self._terminal.say(turn.error, BAD if turn.outcome == "failed" else WARN)

    def live(self, width: int, height: int) -> list[Line]:
        if self._began is None:
            return []
        elapsed = time.monotonic() - self._began
        lines = self._answer.tail(width, LIVE_ROWS)
        if self._reasoning.strip():
            tail = styled(self._reasoning[-LIVE_OUTPUT_CHARACTERS:].strip(), f"{DIM} italic")
            lines = wrapped(tail, width)[-REASONING_ROWS:]
        lines = [[], *lines] if lines or (self._running and self._after_prose) else []
        lines += self._running_lines()
        if elapsed >= QUIET_SECONDS:
            frame = SPINNER[int(elapsed / SPINNER_SECONDS) % len(SPINNER)]
            parts = (self.activity or "Working", steps.duration(elapsed), "Esc stops")
            lines += [[], [(ACCENT, f"{frame} "), *joined([(DIM, part)] for part in parts)]]
        lines += steps.todo_lines(self.todos, TODO_ROWS)
        lines += [[(DIM, f"for the next step: {first_line(text, 0)}")] for text in self.steering[-3:]]
        return lines[-height:]

    def _running_lines(self) -> list[Line]:
        lines: list[Line] = []
        for running in self._running.values():
            step = running.started
            lines.append(steps.heading((DIM, "○"), step.step, step))
            lines += indented(steps.output_lines(running.output)[-LIVE_OUTPUT_ROWS:], 4)
        return lines
