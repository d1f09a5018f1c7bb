"""Turns a session's events into scrollback, and into the live lines above the input box."""

import time

from unstep.core import events
from unstep.core.text import counted, size
from unstep.tui import steps
from unstep.tui.diffs import report_lines
from unstep.tui.folds import Fold, Folds
from unstep.tui.lines import ACCENT, BAD, BOLD, DIM, WARN, Line, clip, indented, joined, styled, wrap, wrapped
from unstep.tui.markdown import MarkdownStream
from unstep.tui.step_feed import StepFeed
from unstep.tui.terminal import Terminal, queued_lines

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
SPINNER_SECONDS = 0.1
QUIET_SECONDS = 0.2  # work that is over sooner shows no spinner
LIVE_ROWS = 12
LIVE_REASONING_CHARACTERS = 2000
REASONING_ROWS = 3
PROMPT_ROWS = 12
TODO_ROWS = 7


class Feed:
    """Shows one REPL's events."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self.folds = Folds("/output" if terminal.is_plain else "Ctrl-O")
        self.steps = StepFeed(self.folds)
        self.todos: tuple[events.Todo, ...] = ()
        self.steering: list[str] = []
        self.activity = ""
        self._began: float | None = None
        self._ticked = self.took = 0.0
        self._answer = MarkdownStream()
        self._reasoning = ""
        self._after_prose = False

    def begin(self) -> None:
        self._began = self._ticked = time.monotonic()
        self.activity = ""

    @property
    def seconds(self) -> float:
        return 0 if self._began is None else time.monotonic() - self._began

    def tick(self, *, waiting: bool) -> None:
        """The clock beside the spinner stands still while the user is being asked."""
        earlier, self._ticked = self._ticked, time.monotonic()
        if waiting and self._began is not None:
            self._began += self._ticked - earlier

    def end(self) -> None:
        self._finish_reply()
        self._flush_steps()
        self.took, self._began = self.seconds, None
        self.steps.end()
        self.steering.clear()
        self._terminal.refresh()

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.Restored | events.Noticed | events.RequestRetried | events.TurnFinished):
            self._flush_steps()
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
                again = f"Trying again in {max(event.delay, 1):.0f}s ({event.attempt}/{event.attempts})."
                self._terminal.say(f"{event.reason.rstrip('.')}. {again}", WARN)
            case events.ReplyFinished():
                self._finish_reply()
                self.activity = ""
            case events.Steered():
                del self.steering[:1]
                self.echo(event.text)
            case events.StepStarted():
                self._finish_reply()
                self.steps.start(event)
            case events.OutputStreamed():
                self.activity = ""
                self.steps.stream(event.step, event.text)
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
        self._flush_steps()
        self._terminal.gap()
        self._terminal.print([[(f"{ACCENT} {BOLD}", "› "), *rows[0]], *indented(rows[1:])])
        self._after_prose = not prompt.startswith("!")

    def prose(self, lines: list[Line]) -> None:
        if lines:
            self._flush_steps()
            self._terminal.gap()
            self._terminal.print(lines)
            self._after_prose = True

    def step(self, lines: list[Line]) -> None:
        """Steps stand together, apart from prose."""
        if lines:
            if self._after_prose:
                self._terminal.gap()
            self._after_prose = False
            self._terminal.print(lines)

    def _flush_steps(self) -> None:
        self.step(self.steps.flush(self._terminal.width))

    def _finish_reply(self) -> None:
        self._finish_reasoning()
        answer, self._answer = self._answer, MarkdownStream()
        self.prose(answer.finish(self._terminal.width))

    def _finish_reasoning(self) -> None:
        text, self._reasoning = self._reasoning.strip(), ""
        if text:
            lines = wrapped(styled(text, f"{DIM} italic"), self._terminal.width)
            fold = Fold.of(None, [(BOLD, "Reasoning")], lines)
            self.prose(self.folds.add(fold, REASONING_ROWS, self._terminal.width))

    def _finish_step(self, step: events.StepFinished) -> None:
        self.activity = ""
        if step.category == "plan" and step.outcome == "ok" and not self._terminal.is_plain:
            self.steps.drop(step.step)  # the live checklist shows it
        else:
            self.step(self.steps.finish(step, self._terminal.width))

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
        elapsed = self.seconds
        lines = self._answer.tail(width, LIVE_ROWS)
        if self._reasoning.strip():
            tail = styled(self._reasoning[-LIVE_REASONING_CHARACTERS:].strip(), f"{DIM} italic")
            lines = wrapped(tail, width)[-REASONING_ROWS:]
        running = self.steps.live(width)
        lines = [*[[]] * bool(running and self._after_prose), *running, *[[]] * bool(lines), *lines]
        if elapsed >= QUIET_SECONDS:
            frame = SPINNER[int(elapsed / SPINNER_SECONDS) % len(SPINNER)]
            parts = (self.activity or "Working", steps.duration(elapsed), "Esc stops")
            lines += [[], [(ACCENT, f"{frame} "), *joined([(DIM, part)] for part in parts)]]
        lines += steps.todo_lines(self.todos, TODO_ROWS)
        lines += queued_lines("for the next step", self.steering, width, editable=not self._terminal.queue)
        return lines[-height:]
