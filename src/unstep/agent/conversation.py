"""One exchange with the model, kept inside its context window. The main one is the session's log."""

import asyncio
from dataclasses import dataclass, field

from unstep.agent.briefing import Briefing
from unstep.agent.model import SessionModel
from unstep.agent.results import Answered, answered_calls, cleared, fitted
from unstep.agent.summaries import CHARACTERS_PER_TOKEN, estimate_tokens, summarize
from unstep.agent.system_prompt import SystemPrompt
from unstep.core.errors import ContextOverflow, NothingToDo
from unstep.core.events import Emit, Event, Noticed, ReplyFinished, RequestRetried, TextStreamed
from unstep.core.messages import AssistantMessage, Message, Request, Text, ToolResult, UserMessage
from unstep.core.text import clipped
from unstep.sessions.entries import Cut, CutsEntry, PromptEntry, ReplyEntry, SummaryEntry
from unstep.sessions.log import Log
from unstep.sessions.transcript import LoggedMessage
from unstep.tools.toolbox import Toolbox
from unstep.tools.workspace import Workspace

# Shares of the window.
FULL = 0.85  # the rest is for the reply
ROOMY = 0.6  # what making room aims for, so that it is seldom needed and the provider's cache is of use in between
KEPT = 0.2  # for the latest messages word for word
PROMPT_KEPT_TO = 4000
LARGE = 16_000  # tokens; a request is not sent with that many while the window is unknown
_IRREPLACEABLE = ("skill", "task", "ask_user")  # results that are never cleared


@dataclass
class Conversation:
    """What is sent to the model, and its replies."""

    log: Log
    model: SessionModel
    emit: Emit
    system: SystemPrompt
    toolbox: Toolbox
    workspace: Workspace
    helper: int | None = None  # the `task` step, if it is a subagent's
    named: set[str] = field(default_factory=set)  # notices about instruction files that have been given

    def messages(self) -> list[Message]:
        return [item.message for item in self.log.transcript()]

    def instruction_files(self) -> set[str]:
        """Those that the model has now: a summary drops the ones that came with a result, unless it repeats them."""
        texts = {message.text for message in self.messages() if isinstance(message, UserMessage)}
        summaries = (each.instructions for each in self.log.branch if each.type == "summarized" and each.text in texts)
        results = (result.entry.instructions for result in answered_calls(self.log) if result.now)
        paths = (path for files in (*summaries, *results) for path in files)
        return {*paths, *(str(file.path) for file in self.system.instructions)}

    def tokens(self) -> int:
        """The provider's last count, and an estimate for what came after it."""
        later = 0
        for entry in reversed(self.log.branch):
            if entry.type == "replied" and entry.message.usage.input_tokens:
                return entry.message.usage.input_tokens + entry.message.usage.output_tokens + later
            if entry.type in ("summarized", "cut") or (entry.type == "reverted" and entry.reverses is not None):
                break
            if entry.type == "answered":
                later += estimate_tokens(entry.result)
            elif (entry.type == "prompted" or entry.type == "noted" or entry.type == "replied") and entry.message:
                later += estimate_tokens(entry.message)
        return self._estimate() if self.messages() else 0

    def _situation(self) -> str:
        return self.system.situation() + self.toolbox.instructions()

    def _estimate(self) -> int:
        """The tokens of the whole request."""
        schemas = sum(len(tool.description) + len(str(tool.parameters)) for tool in self.toolbox.specs())
        fixed = int((len(self.system.conduct() + self._situation()) + schemas) / CHARACTERS_PER_TOKEN)
        return fixed + sum(map(estimate_tokens, self.messages()))

    async def ask(self) -> AssistantMessage:
        """The model's next reply, logged. Makes room first, and again if the server says that there is none."""
        if (tokens := self.tokens()) > LARGE:
            await self.model.find_window()
        if (window := self.model.usable_window) and tokens > window * FULL:
            await self._make_room(window, tokens)
        divisors = iter((2, 8, 0))
        while True:
            try:
                return await self._reply()
            except ContextOverflow as overflow:
                self.model.learn_window(overflow.window)
                for divisor in divisors:
                    if await self._shrink(divisor):
                        break
                else:
                    hint = "Rewind and send less at once, or use a model with a larger window."
                    raise ContextOverflow(f"{overflow.message} Summarizing cannot make it fit.", hint=hint) from None

    async def _reply(self) -> AssistantMessage:
        streamed: list[str] = []

        def emit(event: Event) -> None:
            if isinstance(event, TextStreamed):
                streamed.append(event.text)
            elif isinstance(event, RequestRetried):
                streamed.clear()
            self.emit(event)

        request = Request.model_construct(  # checking every message again would cost more with each step
            system=self.system.conduct(),
            situation=self._situation(),
            messages=tuple(self.messages()),
            tools=self.toolbox.specs(),
        )
        try:
            reply = await self.model.reply(request, emit)
        except asyncio.CancelledError:
            if text := "".join(streamed).strip():
                self.log.append(ReplyEntry(message=AssistantMessage(parts=(Text(text=text),), stop="interrupted")))
            raise
        self.log.append(ReplyEntry(message=reply))
        self.emit(ReplyFinished(text=reply.text, usage=reply.usage))
        return reply

    async def _make_room(self, window: int, tokens: int) -> None:
        """By the cheapest means that is enough: clear old results, else summarize, and cut the newest to fit."""
        density = max(1, tokens / self._estimate())  # numbers and most scripts but Latin take more than estimated
        roomy, unseen = int(window * ROOMY / density), self._unseen()
        newest = sum(estimate_tokens(result.now) for result in unseen if result.now)
        rest = int(tokens / density) - newest
        wanted = roomy - min(newest, roomy // 3)
        end = self._end_of_old(int(window * KEPT / density), unseen)
        old = (each for each in answered_calls(self.log) if each.now and each.reply < end and self._can_clear(each))
        cuts, saved = cleared(list(old))
        if rest - saved > wanted and await self._summarize_old(end):
            rest = self._estimate() - newest
        elif rest > wanted and cuts:
            self.emit(Noticed(text="The context is full: clearing old tool results."))
            self._cut(cuts)
            rest -= saved
        if rest + newest > window * FULL / density:
            self._cut(fitted(unseen, max(roomy - rest, int(window * FULL / density - rest) // 2)))

    async def _shrink(self, divisor: int) -> bool:
        """After an overflow, when no count can be trusted. False if nothing changed.

        The newest results are cut to the conversation's size over `divisor`. With 0 they are summarized too.
        """
        size = sum(map(estimate_tokens, self.messages()))
        size, unseen = min(self.model.window or size, size), self._unseen() if divisor else []
        summarized = await self._summarize_old(self._end_of_old(int(size * KEPT) if divisor == 2 else 0, unseen))
        return self._cut(fitted(unseen, size // max(divisor, 1))) or summarized

    def _unseen(self) -> list[Answered]:
        """The results that no request has carried yet."""
        last = next((entry.id for entry in reversed(self.log.branch) if entry.type == "replied"), None)
        return [result for result in answered_calls(self.log) if result.reply == last and result.now]

    def _can_clear(self, result: Answered) -> bool:
        return not ((tool := self.toolbox.find(result.call)) and tool.name in _IRREPLACEABLE)

    def _cut(self, cuts: list[Cut]) -> bool:
        if cuts:
            self.log.append(CutsEntry(cuts=tuple(cuts)))
        return bool(cuts)

    def _end_of_old(self, kept_tokens: int, unseen: list[Answered]) -> int:
        return min([self._start_of_tail(self.log.transcript(), kept_tokens), *(result.reply for result in unseen)])

    async def _summarize_old(self, end: int) -> bool:
        logged = self.log.transcript()
        prompt = next(
            (entry for entry in reversed(self.log.branch) if type(entry) is PromptEntry and entry.message), None
        )
        if prompt and not any(item.source > prompt.id for item in logged):
            end = min(end, prompt.id)  # a prompt that has had no answer is never paraphrased
        if sum(item.source < end for item in logged) < 2:  # at most an earlier summary
            return False
        self.emit(Noticed(text="The context is full: summarizing the earlier conversation."))
        latest = ""
        if prompt and prompt.id < end:
            latest = f"\n\nThe user's latest request, which you are working on:\n{clipped(prompt.text, PROMPT_KEPT_TO)}"
        await self.summarize(0, end, automatic=True, postscript=latest)
        return True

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
        self.workspace.window = self.model.usable_window
        briefing = Briefing(self.log, self.system.timeline, self.toolbox, self.workspace, self.helper)
        facts, files = briefing.text([result for result in answered_calls(self.log) if start <= result.reply < end])
        text = f"[A summary stands in for part of this conversation:]\n{summary}\n\n{facts}{postscript}"
        self.log.append(SummaryEntry(start=start, end=end, text=text, automatic=automatic, instructions=files))
        return len(messages)
