"""Turns a session's events into updates for the editor."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from acp.schema import AgentPlanUpdate, Cost, PlanEntry, PlanEntryStatus, UsageUpdate

from unstep.acp import steps
from unstep.acp.content import agent_text, agent_thought
from unstep.acp.outbox import Outbox
from unstep.agent.session import Session
from unstep.core import events
from unstep.core.approval import Question
from unstep.core.reports import describe_restore
from unstep.core.text import fenced, printable

OUTPUT_SECONDS = 0.1  # each update replaces all of a call's content, so they are paced
LIVE_TAIL = 4000

_STATUSES: dict[str, PlanEntryStatus] = {"pending": "pending", "doing": "in_progress", "done": "completed"}


def plan(todos: Iterable[events.Todo]) -> AgentPlanUpdate:
    entries = [PlanEntry(content=todo.text, status=_STATUSES[todo.status], priority="medium") for todo in todos]
    return AgentPlanUpdate(entries=entries)


@dataclass
class _Running:
    event: events.StepStarted
    tail: str = ""
    timer: asyncio.TimerHandle | None = None


class Feed:
    """Shows one session's events."""

    def __init__(self, session: Session, outbox: Outbox) -> None:
        self._session = session
        self._outbox = outbox
        self.todos: tuple[events.Todo, ...] = ()  # as the editor shows them
        self._running: dict[int, _Running] = {}
        self._in_message = False  # editors join one chunk of a message to the next
        self._progress_shown = False

    def show(self, event: events.Event) -> None:
        match event:
            case events.TextStreamed():
                self._outbox.put(agent_text(event.text))
                self._in_message = True
            case events.ReasoningStreamed():
                self._outbox.put(agent_thought(event.text))
            case events.StepStarted():
                self._running[event.step] = _Running(event)
                self._outbox.put(steps.started(event, event.category))
                self._in_message = False
            case events.OutputStreamed() if running := self._running.get(event.step):
                running.tail = (running.tail + event.text)[-LIVE_TAIL:]
                running.timer = running.timer or asyncio.get_running_loop().call_later(
                    OUTPUT_SECONDS, self._show_output, running
                )
            case events.StepFinished():
                self._finish(event)
            case events.TodosChanged():
                self.todos = event.todos
                self._outbox.put(plan(event.todos))
            case events.ReplyFinished():
                self.show_usage()
            case events.Restored():
                self.say(fenced(describe_restore(event.report)))
            case events.Noticed():
                self.remark(event.text)
            case events.RequestRetried():
                self.remark(f"{event.reason.rstrip('.')}. Trying again ({event.attempt} of {event.attempts}).")
            case events.CaptureProgressed() if not self._progress_shown:
                self._progress_shown = True
                self.remark("Waiting for a snapshot of the project.")

    def begin_answer(self) -> None:
        self._in_message = False

    def say(self, markdown: str) -> None:
        """A block of our own, set apart from the model's words."""
        gap = "\n\n" if self._in_message else ""
        self._outbox.put(agent_text(f"{gap}{printable(markdown)}\n\n"))
        self._in_message = False

    def remark(self, text: str) -> None:
        quoted = "\n".join(f"> {line}" for line in text.splitlines())
        self.say(quoted.replace("<", "\\<").replace("](", "]\\("))  # a name in it must not become a tag or a link

    def show_usage(self) -> None:
        usage = self._session.usage()
        if usage.window:
            cost = None if usage.cost is None else Cost(amount=usage.cost, currency="USD")
            self._outbox.put(UsageUpdate(used=usage.context_tokens, size=usage.window, cost=cost))

    def step_asked_about(self, question: Question) -> events.StepStarted:
        """Subagents ask side by side, and their models may give the same id to different calls."""
        waiting = [running.event for running in self._running.values() if running.event.call_id == question.call_id]
        return next((event for event in reversed(waiting) if event.title == question.title), waiting[-1])

    def _show_output(self, running: _Running) -> None:
        running.timer = None
        self._outbox.put(self._session.log.secrets.hide(steps.running(running.event.step, running.tail)))

    def _finish(self, event: events.StepFinished) -> None:
        running = self._running.pop(event.step, None)
        if running and running.timer:
            running.timer.cancel()
        record = self._session.log.timeline.steps[event.step]
        self._outbox.put(partial(steps.finished, self._session, record, event.output))
