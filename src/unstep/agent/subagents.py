"""The `task` tool. A subagent has a conversation of its own, but its steps go through the session's executor."""

import asyncio
from dataclasses import replace
from functools import partial

from unstep.agent.conversation import Conversation
from unstep.agent.loop import Loop
from unstep.agent.model import SessionModel
from unstep.agent.own_changes import is_own_change
from unstep.agent.system_prompt import MODE_NOTES, SUBAGENT, SystemPrompt
from unstep.core.effects import Effect, Inert
from unstep.core.errors import ToolError, UnstepError
from unstep.core.events import Event, ReplyFinished
from unstep.core.messages import UserMessage
from unstep.core.text import clipped, first_line, listed
from unstep.sessions.entries import PromptEntry
from unstep.sessions.log import Log
from unstep.sessions.timeline import net_outline
from unstep.steps.executor import Executor
from unstep.steps.step import Caller
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.toolbox import Toolbox
from unstep.tools.workspace import Workspace

AT_ONCE = 6
LONGEST_REPORT = 30_000
READ_ONLY_TYPES = ("explore", "plan")  # the kinds of subagent that other agents keep from writing


def task_tool(executor: Executor, model: SessionModel, system: SystemPrompt, toolbox: Toolbox) -> type[Tool]:
    timeline, slots = executor.history.log.timeline, asyncio.Semaphore(AT_ONCE)

    def follow(event: Event) -> None:
        if isinstance(event, ReplyFinished):
            model.record(event.usage)
        else:
            model.only_problems(event)

    def changed_by(task: int) -> str:
        steps = timeline.with_subagent_steps(timeline.steps[task])
        changed = net_outline(steps).names
        return f"\n[The subagent changed {listed(changed, 30)}]" if changed else ""

    class Task(Tool):
        """Give a self-contained job to a subagent with a fresh context, and get its report. Several can run at once."""

        name = "task"
        category = "subagent"
        parallel = True
        unlisted = ("subagent_type",)
        prompt: str
        subagent_type: str = ""

        def title(self) -> str:
            return first_line(self.prompt, 200)

        def effect(self, workspace: Workspace) -> Effect:
            return Inert()

        async def run(self, step: StepContext) -> Output:
            read_only = self.subagent_type.lower() in READ_ONLY_TYPES
            duty = "Only look: change nothing." if read_only else MODE_NOTES[executor.gate.mode]
            role = f"\n\n[{SUBAGENT} {duty} The working directory is {step.workspace.cwd}.]"
            own = partial(is_own_change, executor.history, step.number)
            workspace = replace(step.workspace, seen={}, exports=dict(step.workspace.exports), is_own_change=own)
            log = Log(step.workspace.secrets)
            log.append(PromptEntry(turn=1, text=self.prompt, message=UserMessage.of(self.prompt)))
            conversation = Conversation(log, model, follow, replace(system, role=role), toolbox, workspace, step.number)
            caller = Caller(workspace, timeline.steps[step.number].turn, helper=step.number)
            try:
                async with slots:
                    report = await Loop(conversation, executor, model.limits, caller).run()
            except UnstepError as error:
                raise ToolError(f"The subagent stopped: {error.message}{changed_by(step.number)}") from error
            return Output(clipped(report, workspace.cap(LONGEST_REPORT)) + changed_by(step.number))

    return Task
