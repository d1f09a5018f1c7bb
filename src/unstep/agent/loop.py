"""Asks the model, runs its calls, and goes round until it has none."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from unstep.agent.advice import NOTHING_EDITED, after_refusal
from unstep.agent.conversation import Conversation
from unstep.agent.limits import TurnLimits
from unstep.agent.repeats import Repeats
from unstep.agent.results import cut_to
from unstep.agent.system_prompt import spell_out
from unstep.config.instructions import Instructions, nested_instructions
from unstep.core.effects import Effect, Inert, Reads, Runs, Writes
from unstep.core.errors import ModelError, ToolError, UnfinishedReply
from unstep.core.events import Noticed
from unstep.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from unstep.core.text import first_line, one_line
from unstep.sessions.entries import NoteEntry, ToolResultEntry
from unstep.steps.executor import Executor
from unstep.steps.step import Caller
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.workspace import Workspace

MOST_CUT_REPLIES = 3
LONGEST_RESULT = 60_000  # in a roomy window; for the tools that cannot scale their own limit
CUT_OFF = "Not run: your reply hit the output limit, so this call may be incomplete. Send it again, in smaller parts."


class BadCall(Tool):
    """A call that did not validate. It is a step too, so that the log and the user see it."""

    name = "invalid"
    called: str
    problem: str

    def title(self) -> str:
        return f"call to {self.called}"

    def effect(self, workspace: Workspace) -> Effect:
        return Inert()

    async def run(self, step: StepContext) -> Output:
        raise ToolError(self.problem)


def _require_finished(reply: AssistantMessage) -> None:
    """A reply with no call ends the turn, which must not count as done if something else ended the reply."""
    detail = one_line(reply.stop_detail, 500).rstrip(".")
    if reply.stop == "refused":
        raise UnfinishedReply(
            f"The model refused to go on, or the provider's filter stopped it{f' ({detail})' if detail else ''}.",
            hint="Any text so far is incomplete. /rewind and reword the prompt, or choose another model with /model.",
            text=reply.text,
        )
    if reply.stop == "done" and detail and not reply.calls:
        raise UnfinishedReply(
            f"The reply ended for a reason that Unstep does not know: {detail}.",
            hint="It may be incomplete. Prompt again to go on.",
            text=reply.text,
        )


@dataclass
class Loop:
    """One turn's round trips with the model."""

    conversation: Conversation
    executor: Executor
    limits: TurnLimits
    caller: Caller
    steer: Callable[[], Awaitable[bool]] | None = None  # hands over what the user has typed; says if there was any
    repeats: Repeats = field(default_factory=Repeats)
    _tried: set[str] = field(default_factory=set)
    _edit_failed: bool = False
    _reminded: bool = False

    async def run(self) -> str:
        cut_replies = 0
        while True:
            reply = await self.conversation.ask()
            _require_finished(reply)
            cut_replies = cut_replies + 1 if reply.stop == "length" else 0
            if reply.stop == "length" and reply.calls:
                for result in (ToolResult(call_id=call.id, text=CUT_OFF, is_error=True) for call in reply.calls):
                    self.conversation.log.append(ToolResultEntry(result=result))
                if cut_replies >= MOST_CUT_REPLIES:
                    raise ModelError(
                        "The model keeps hitting its output limit in mid-call.", hint="Ask for less at once."
                    )
            else:
                await self._run_calls(reply.calls)
            self._remark_on(reply)
            steered = self.steer and await self.steer()
            if steered:
                self.repeats.clear()
            elif not reply.calls and not self._remind():
                return reply.text
            self.repeats.check()

    def _remind(self) -> bool:
        """Once a turn. A model that stops right after a failed edit often reports it as made."""
        if self._reminded or not self._edit_failed:
            return False
        self._reminded = True
        self.conversation.log.append(NoteEntry(message=UserMessage.of(NOTHING_EDITED)))
        return True

    def _remark_on(self, reply: AssistantMessage) -> None:
        if reply.stop == "length":
            remark = "The reply hit the model's output limit" + (", so its calls were not run." if reply.calls else ".")
        elif reply.stop_detail:
            remark = f"The reply ended for a reason that Unstep does not know: {one_line(reply.stop_detail, 80)}."
        elif not reply.calls and not reply.text.strip():
            remark = "The model ended its turn without a word."
        else:
            return
        self.conversation.emit(Noticed(text=remark, level="warning"))

    async def _run_calls(self, calls: Sequence[ToolCall]) -> None:
        """In order, since a later call may rely on an earlier one, unless their tool says otherwise."""
        for parallel, group in groupby(((call, self._parse(call)) for call in calls), lambda pair: pair[1].parallel):
            if parallel:
                await self._run_together(group)
            else:
                for call, tool in group:
                    await self._run_call(call, tool)

    def _parse(self, call: ToolCall) -> Tool:
        try:
            return self.conversation.toolbox.parse(call)
        except ToolError as error:
            return BadCall(called=first_line(call.name, 64), problem=str(error))

    async def _run_together(self, calls: Iterable[tuple[ToolCall, Tool]]) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for call, tool in calls:
                    tasks.create_task(self._run_call(call, tool))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None

    async def _run_call(self, call: ToolCall, tool: Tool) -> None:
        self.conversation.model.check_policy()
        self.limits.take_step()
        workspace = self.caller.workspace
        workspace.window = self.conversation.model.usable_window
        seen_before, cwd_before, exported_before = dict(workspace.seen), workspace.cwd, workspace.exported()
        step = await self.executor.execute(tool, self.caller, call.id)
        self.limits.denied += step.event.outcome == "denied"
        instructions = self._new_instructions(step.effect)
        notes = step.notes
        if step.event.changed and workspace.cwd != workspace.root:
            notes += f"\n[Those paths start from {workspace.root}, not from the working directory.]"
        notes += after_refusal(step.event, step.effect, workspace, self._tried)
        self._tried.add(step.event.title)
        self._edit_failed = step.event.category == "edit" and step.event.outcome == "failed"
        notes += self.repeats.note(tool, step.effect, step.event) + spell_out(instructions)
        text = cut_to(step.event.output, workspace.cap(LONGEST_RESULT)) + notes
        self.conversation.log.append(
            ToolResultEntry(
                result=ToolResult(call_id=call.id, text=text, images=step.images, is_error=step.event.outcome != "ok"),
                seen={str(path): digest.hex() for path, digest in workspace.seen.items() - seen_before.items()} or None,
                cwd=str(workspace.cwd) if workspace.cwd != cwd_before else "",
                notes=notes,
                exported=workspace.exported() if workspace.exported() != exported_before else None,
                instructions=tuple(str(file.path) for file in instructions),
            )
        )
        await asyncio.sleep(0)  # an interrupt during the step arrives here

    def _new_instructions(self, effect: Effect) -> list[Instructions]:
        """The AGENTS.md files of the folders that the step went into, unless the model has them already."""
        workspace = self.caller.workspace
        if isinstance(effect, Runs):
            paths = {effect.cwd, workspace.cwd}
        elif isinstance(effect, Writes):
            paths = {*effect.paths}
        else:
            paths = {effect.path} if isinstance(effect, Reads) else set()
        found = [file for path in sorted(paths) for file in nested_instructions(workspace.root, path, self._name_once)]
        known = self.conversation.instruction_files() if found else ()
        return [file for file in dict.fromkeys(found) if str(file.path) not in known]

    def _name_once(self, notice: str) -> None:
        if notice not in self.conversation.named:
            self.conversation.named.add(notice)
            self.conversation.emit(Noticed(text=notice, level="warning"))
