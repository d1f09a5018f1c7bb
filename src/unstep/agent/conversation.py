"""One exchange with the model, kept inside its context window. The main one is the session's log."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from unstep.agent.model import SessionModel
from unstep.agent.summaries import CHARACTERS_PER_TOKEN, estimate_tokens, summarize
from unstep.agent.system_prompt import SystemPrompt
from unstep.core.errors import ContextOverflow, NothingToDo
from unstep.core.events import Emit, Event, Noticed, ReplyFinished, RequestRetried, TextStreamed
from unstep.core.messages import AssistantMessage, Message, Request, Text, ToolResult
from unstep.core.text import clipped
from unstep.sessions.entries import PromptEntry, ReplyEntry, SummaryEntry
from unstep.sessions.log import Log
from unstep.sessions.transcript import LoggedMessage
from unstep.tools.toolbox import Toolbox

FULL = 0.85  # of the window; the rest is for the reply
KEPT = 0.2  # of the window, for the latest messages word for word
PROMPT_KEPT_TO = 4000


@dataclass
class Conversation:
    """What is sent to the model, and its replies."""

    log: Log
    model: SessionModel
    emit: Emit
    system: SystemPrompt
    toolbox: Toolbox

    def messages(self) -> list[Message]:
        return [item.message for item in self.log.transcript()]

    def instruction_files(self) -> set[str]:
        """Those that the model has now: a summary drops the ones that came with a result."""
        present = set(map(id, self.messages()))
        results = (entry for entry in self.log.branch if entry.type == "answered" and id(entry.result) in present)
        return {str(file.path) for file in self.system.instructions}.union(*(entry.instructions for entry in results))

    def tokens(self) -> int:
        """The provider's last count, and an estimate for what came after it."""
        later = 0
        for entry in reversed(self.log.branch):
            if entry.type == "replied" and entry.message.usage.input_tokens:
                return entry.message.usage.input_tokens + entry.message.usage.output_tokens + later
            if entry.type == "summarized" or (entry.type == "reverted" and entry.reverses is not None):
                break
            if entry.type == "answered":
                later += estimate_tokens(entry.result)
            elif (entry.type == "prompted" or entry.type == "noted" or entry.type == "replied") and entry.message:
                later += estimate_tokens(entry.message)
        messages = self.messages()
        return self._fixed_tokens() + sum(map(estimate_tokens, messages)) if messages else 0

    def _system_text(self) -> str:
        return self.system.text() + self.toolbox.instructions()

    def _fixed_tokens(self) -> int:
        schemas = sum(len(tool.description) + len(str(tool.parameters)) for tool in self.toolbox.specs())
        return int((len(self._system_text()) + schemas) / CHARACTERS_PER_TOKEN)

    async def ask(self) -> AssistantMessage:
        """The model's next reply, logged. Makes room first, and again if the server says that there is none."""
        window = self.model.usable_window
        if window and self.tokens() > window * FULL:
            with suppress(NothingToDo):
                await self._make_room(int(window * KEPT))
        for share in (KEPT, 0):
            try:
                return await self._reply()
            except ContextOverflow as overflow:
                self.model.learn_window(overflow.window)
                size = sum(map(estimate_tokens, self.messages()))
                try:
                    await self._make_room(int(min(self.model.window or size, size) * share))
                except NothingToDo:
                    raise _too_long(overflow) from None
        try:
            return await self._reply()
        except ContextOverflow as overflow:
            raise _too_long(overflow) from None

    async def _reply(self) -> AssistantMessage:
        streamed: list[str] = []

        def emit(event: Event) -> None:
            if isinstance(event, TextStreamed):
                streamed.append(event.text)
            elif isinstance(event, RequestRetried):
                streamed.clear()
            self.emit(event)

        request = Request(system=self._system_text(), messages=tuple(self.messages()), tools=self.toolbox.specs())
        try:
            reply = await self.model.reply(request, emit)
        except asyncio.CancelledError:
            if text := "".join(streamed).strip():
                self.log.append(ReplyEntry(message=AssistantMessage(parts=(Text(text=text),), stop="interrupted")))
            raise
        self.log.append(ReplyEntry(message=reply))
        self.emit(ReplyFinished(text=reply.text, usage=reply.usage))
        return reply

    async def _make_room(self, kept_tokens: int) -> None:
        logged = self.log.transcript()
        end = self._start_of_tail(logged, kept_tokens)
        prompt = next(
            (entry for entry in reversed(self.log.branch) if type(entry) is PromptEntry and entry.message), None
        )
        if prompt and not any(item.source > prompt.id for item in logged):
            end = min(end, prompt.id)  # a prompt that has had no answer is never paraphrased
        if sum(item.source < end for item in logged) < 2:  # at most an earlier summary
            raise NothingToDo("There is nothing to summarize.")
        self.emit(Noticed(text="The context is full: summarizing the earlier conversation."))
        latest = ""
        if prompt and prompt.id < end:
            latest = f"\n\nThe user's latest request, which you are working on:\n{clipped(prompt.text, PROMPT_KEPT_TO)}"
        await self.summarize(0, end, automatic=True, postscript=latest)

    def _start_of_tail(self, logged: list[LoggedMessage], tokens: int) -> int:
        start = self.log.next_id
        for source, message in reversed(logged):
            tokens -= estimate_tokens(message)
            if tokens < 0:
                break
            if not isinstance(message, ToolResult):
                start = source
        return start

    async def summarize(
        self, start: int, end: int, focus: str = "", *, automatic: bool = False, postscript: str = ""
    ) -> int:
        """Replace the messages of the entries from `start` up to `end`. Returns how many there were."""
        messages = [item.message for item in self.log.transcript() if start <= item.source < end]
        if not messages:
            raise NothingToDo("There is nothing to summarize there.")
        summary = await summarize(self.model.reply_aside, messages, self.model.window, focus)
        text = f"[A summary stands in for part of this conversation:]\n{summary}{postscript}"
        self.log.append(SummaryEntry(start=start, end=end, text=text, automatic=automatic))
        return len(messages)


def _too_long(overflow: ContextOverflow) -> ContextOverflow:
    return ContextOverflow(
        f"{overflow.message} Summarizing cannot make it fit.",
        hint="Rewind and send less at once, or use a model with a larger window.",
    )
