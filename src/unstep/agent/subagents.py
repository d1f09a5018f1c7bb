"""What a session gives its model: the system prompt, the tools, and helpers."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from unstep.agent.conversation import Conversation
from unstep.agent.loop import Loop
from unstep.agent.model import SessionModel
from unstep.agent.system_prompt import CONDUCT, MODE_NOTES, SUBAGENT, standing_instructions
from unstep.agent.tools import bisect_tool, task_tool, todo_tool, undo_tool
from unstep.config.settings import McpServer
from unstep.config.skills import find_skills
from unstep.core.errors import ToolError, UnstepError
from unstep.core.events import Event, ReplyFinished
from unstep.core.messages import ToolSpec, UserMessage
from unstep.core.text import clipped, listed
from unstep.sessions.entries import PromptEntry
from unstep.sessions.log import Log
from unstep.steps.bisect import Bisection, BisectResult
from unstep.steps.executor import Caller
from unstep.steps.runner import Runner
from unstep.tools.base import StepContext, Tool
from unstep.tools.edit import Edit
from unstep.tools.fetch import Fetch
from unstep.tools.glob import Glob
from unstep.tools.grep import Grep
from unstep.tools.mcp.servers import Servers
from unstep.tools.read import Read
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.job_tool import JobTool
from unstep.tools.skill import skill_tools
from unstep.tools.toolbox import Toolbox
from unstep.tools.write import Write

HELPERS_AT_ONCE = 6
LONGEST_REPORT = 30_000
SERVER_TIMEOUT = 10.0


class Equipment:
    def __init__(self, runner: Runner, connection: SessionModel, servers: Mapping[str, McpServer]) -> None:
        project, workspace = runner.project, runner.workspace
        self._runner = runner
        self._connection = connection
        self._instructions = standing_instructions(project.root, workspace.cwd)
        self.servers = Servers(servers, project.root, workspace.env, runner.warn)
        common: list[type[Tool]] = [Bash, Read, Write, Edit, Grep, Glob, Fetch, JobTool, undo_tool(runner.history)]
        common += skill_tools(find_skills(project.root))
        own = [todo_tool(runner.emit), task_tool(self._delegate), bisect_tool(self._bisect)]
        self._helpers_toolbox = Toolbox(common, self.servers)
        self._toolbox = Toolbox(common + own, self.servers)
        self._helpers = asyncio.Semaphore(HELPERS_AT_ONCE)

    def system(self) -> str:
        configured = self._runner.log.timeline.configured
        return f"{CONDUCT}\n\n{configured.situation if configured else ''}{self._instructions}"

    def specs(self) -> tuple[ToolSpec, ...]:
        return self._toolbox.specs()

    async def toolbox(self) -> Toolbox:
        await self.servers.ready(SERVER_TIMEOUT)
        return self._toolbox

    async def _delegate(self, prompt: str, step: StepContext) -> str:
        """A helper has a conversation of its own, but its steps go through the session's executor."""
        runner, toolbox = self._runner, self._helpers_toolbox
        turn = runner.log.timeline.steps[step.number].turn
        situation = f"\n\n[{SUBAGENT} {MODE_NOTES[runner.gate.mode]} The working directory is {step.workspace.cwd}.]"
        log = Log(runner.log.secrets)
        log.append(PromptEntry(turn=1, text=prompt, message=UserMessage.of(prompt)))

        def hear(event: Event) -> None:
            if isinstance(event, ReplyFinished):
                self._connection.record(event.usage)
            else:
                self._connection.only_problems(event)

        conversation = Conversation(log, self._connection, hear, lambda: self.system() + situation, toolbox.specs)
        caller = Caller(replace(step.workspace, seen={}), turn, helper=step.number)
        try:
            async with self._helpers:
                report = await Loop(conversation, runner.executor, toolbox, caller).run()
        except UnstepError as error:
            raise ToolError(f"The helper stopped: {error.message}{self._changed_by(step.number)}") from error
        return clipped(report, LONGEST_REPORT) + self._changed_by(step.number)

    def _changed_by(self, task: int) -> str:
        timeline = self._runner.log.timeline
        steps = timeline.with_subagent_steps(timeline.steps[task])
        changed = sorted({path for step in steps if not step.undone for path in step.changed})
        return f"\n[The helper changed {listed(changed, 30)}]" if changed else ""

    async def _bisect(self, command: str, step: StepContext) -> BisectResult:
        runner = self._runner
        policy = runner.executor.policies[step.number]
        return await Bisection(runner.recorder, runner.gate, step.workspace, command, policy).run()
