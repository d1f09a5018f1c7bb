"""Turns a session's events, and a stored conversation, into updates for the editor."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from acp.schema import (
    AgentPlanUpdate,
    Cost,
    ImageContentBlock,
    PlanEntry,
    PlanEntryStatus,
    UsageUpdate,
    UserMessageChunk,
)
from pydantic import BaseModel

from unstep.acp import steps
from unstep.acp.content import agent_text, agent_thought, user_text
from unstep.acp.outbox import Outbox
from unstep.agent.session import Session
from unstep.core import events
from unstep.core.reports import describe_restore
from unstep.core.text import fenced, one_line, printable
from unstep.sessions.log import Log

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

    def is_running(self, step: int) -> bool:
        return step in self._running

    def _show_output(self, running: _Running) -> None:
        running.timer = None
        self._outbox.put(self._session.log.secrets.hide(steps.running(running.event.step, running.tail)))

    def _finish(self, event: events.StepFinished) -> None:
        running = self._running.pop(event.step, None)
        if running and running.timer:
            running.timer.cancel()
        record = self._session.log.timeline.steps[event.step]
        self._outbox.put(partial(steps.finished, self._session, record, event.output))


def _outputs(log: Log) -> dict[int, str]:
    """By step, without the list of changes that the model was given after each."""
    steps: dict[str, int] = {}
    outputs = {}
    for entry in log.branch:
        if entry.type == "step_began" and entry.helper is None:
            steps[entry.call_id] = entry.step
        elif entry.type == "answered" and (step := steps.get(entry.result.call_id)):
            outputs[step] = entry.result.text.removesuffix(entry.notes)
    return outputs


def replay(session: Session) -> Iterator[BaseModel]:
    """Blocks on the disk."""
    outputs = _outputs(session.log)
    for entry in session.log.branch:
        if entry.type == "prompted":
            yield user_text(entry.text)
            images = [part for part in entry.message.parts if part.type == "image"] if entry.message else []
            for image in images:
                yield UserMessageChunk(content=ImageContentBlock(data=image.base64, mime_type=image.media_type))
        elif entry.type == "noted" and entry.typed:
            yield user_text(entry.typed)
        elif entry.type == "replied":
            for part in entry.message.parts:
                if part.type != "tool_call" and part.text:
                    yield (agent_text if part.type == "text" else agent_thought)(part.text)
        elif entry.type == "step_began":
            step = session.log.timeline.steps[entry.step]
            yield steps.started(entry, step.category)
            yield steps.finished(session, step, outputs.get(entry.step, ""))
        elif entry.type == "reverted":
            yield agent_text(f"\n\n{fenced(one_line(entry.action))}\n\n")
