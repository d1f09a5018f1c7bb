"""Tells of events on standard error, for commands that have no REPL."""

import time

from unstep.cli.printing import remark
from unstep.core.events import (
    CaptureProgressed,
    Event,
    Noticed,
    ReplyFinished,
    RequestRetried,
    Restored,
    StepFinished,
    StepStarted,
)
from unstep.core.reports import describe_changes, describe_restore
from unstep.core.text import counted, first_line, one_line, size

CAPTURE_SECONDS = 2.0


class EventPrinter:
    """An `Emit` that prints a line or two for each thing that happens."""

    def __init__(self, *, steps: bool = True) -> None:
        self._steps = steps
        self._unsaid = ""  # a reply's text: the answer, unless more work follows
        self._capture_shown = 0.0

    def __call__(self, event: Event) -> None:
        match event:
            case ReplyFinished():
                self._unsaid = event.text.strip()
            case StepStarted() if self._steps:
                if self._unsaid and event.category != "hook":
                    remark(self._unsaid)
                self._unsaid = ""
                remark(f"[{event.step}] {event.tool} {first_line(event.title, 200)}".rstrip())
            case StepFinished() if self._steps:
                self._finish(event)
            case RequestRetried():
                remark(f"{event.reason}. Trying again in {event.delay:.1f} s ({event.attempt} of {event.attempts}).")
            case Restored():
                remark(describe_restore(event.report))
            case Noticed():
                remark(event.text)
            case CaptureProgressed() if time.monotonic() - self._capture_shown > CAPTURE_SECONDS:
                self._capture_shown = time.monotonic()
                remark(f"Taking a snapshot: {counted(event.files, 'file')}, {size(event.bytes)} so far")

    def _finish(self, step: StepFinished) -> None:
        problem = (
            f"exit status {step.exit_status}" if step.exit_status else one_line(step.output.partition("\n")[0], 300)
        )
        facts = {"ok": [], "interrupted": ["interrupted"]}.get(step.outcome, [f"{step.outcome}: {problem.rstrip('.')}"])
        if step.changes:
            facts.append(describe_changes(step.changes))
        if facts:
            remark(f"[{step.step}] {'; '.join(facts)}")
