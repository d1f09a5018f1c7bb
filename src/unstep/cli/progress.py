"""How a command runs without the REPL: events go to standard error, and a signal interrupts it in good order."""

import asyncio
import signal
import sys
import time
from collections.abc import Coroutine
from typing import Any

from unstep.cli.printing import remark
from unstep.core import events
from unstep.core.reports import describe_changes, describe_restore
from unstep.core.text import counted, first_line, one_line, size

CAPTURE_SECONDS = 2.0


class EventPrinter:
    """An `Emit` that prints a line or two for each thing that happens."""

    def __init__(self, *, steps: bool = True) -> None:
        self._steps = steps
        self._unsaid = ""  # a reply's text: the answer, unless more work follows
        self._capture_shown = 0.0

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.ReplyFinished():
                self._unsaid = event.text.strip()
            case events.StepStarted() if self._steps:
                if self._unsaid and event.category != "hook":
                    remark(self._unsaid)
                self._unsaid = ""
                remark(f"[{event.step}] {event.tool} {first_line(event.title, 200)}".rstrip())
            case events.StepFinished() if self._steps:
                self._finish(event)
            case events.RequestRetried():
                remark(f"{event.reason}. Trying again in {event.delay:.1f} s ({event.attempt} of {event.attempts}).")
            case events.Restored():
                remark(describe_restore(event.report))
            case events.Noticed():
                remark(event.text)
            case events.CaptureProgressed() if time.monotonic() - self._capture_shown > CAPTURE_SECONDS:
                self._capture_shown = time.monotonic()
                remark(f"Taking a snapshot: {counted(event.files, 'file')}, {size(event.bytes)} so far")

    def _finish(self, step: events.StepFinished) -> None:
        problem = (
            f"exit status {step.exit_status}"
            if step.exit_status
            else one_line((step.display or step.output).partition("\n")[0], 300)
        )
        facts = {"ok": [], "interrupted": ["interrupted"]}.get(step.outcome, [f"{step.outcome}: {problem.rstrip('.')}"])
        if step.check and step.check.last_passed:
            facts.append(f"it passed at step {step.check.last_passed}, and `agent bisect` finds what broke it")
        if step.changes:
            facts.append(describe_changes(step.changes))
        if facts:
            remark(f"[{step.step}] {'; '.join(facts)}")


async def _cancelled_by_signals(work: Coroutine[Any, Any, int]) -> int:
    task = asyncio.current_task()
    assert task is not None
    if sys.platform != "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    return await work


def run_interruptibly(work: Coroutine[Any, Any, int]) -> int:
    try:
        return asyncio.run(_cancelled_by_signals(work))
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
