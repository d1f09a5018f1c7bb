"""The tools that a session offers, and those among them that work on the session itself."""

from collections.abc import Sequence
from contextlib import suppress

from pydantic import Field

from unstep.agent.conversation import Conversation
from unstep.agent.model import SessionModel
from unstep.agent.subagents import task_tool
from unstep.agent.system_prompt import SystemPrompt
from unstep.agent.web_search import search_tool
from unstep.core.effects import Effect, Inert, Runs, Undoes
from unstep.core.errors import ToolError, UnstepError
from unstep.core.events import Emit, Restored, Todo, TodosChanged
from unstep.core.reports import describe_restore
from unstep.history.history import History
from unstep.sessions.timeline import StepRecord, Timeline
from unstep.steps.bisect import find_culprit
from unstep.steps.executor import Executor
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.edit import Edit
from unstep.tools.fetch import Fetch
from unstep.tools.glob import Glob
from unstep.tools.grep import Grep
from unstep.tools.mcp.servers import Servers
from unstep.tools.read import Read
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.job_tool import JobTool
from unstep.tools.toolbox import Toolbox
from unstep.tools.workspace import Workspace
from unstep.tools.write import Write


def build_toolbox(
    executor: Executor, model: SessionModel, system: SystemPrompt, servers: Servers, extra: Sequence[type[Tool]]
) -> Toolbox:
    common: list[type[Tool]] = [
        Bash,
        Read,
        Write,
        Edit,
        Grep,
        Glob,
        Fetch,
        JobTool,
        undo_tool(executor.history),
        *([search_tool(model)] if executor.history.project.settings.web_search else []),
        *extra,
    ]
    task = task_tool(executor, model, system, Toolbox(common, servers))
    return Toolbox([*common, todo_tool(executor.history.emit), task, bisect_tool(executor)], servers)


def _undoable_by_model(timeline: Timeline) -> list[StepRecord]:
    steps = timeline.steps.values()
    return [step for step in steps if step.turn == timeline.last_turn and step.actor == "model" and step.undoable]


def undo_tool(history: History) -> type[Tool]:
    timeline = history.log.timeline

    class Undo(Tool):
        """Exactly reverse one of your steps of this turn, shell commands included."""

        name = "undo"
        category = "restore"
        step: int | None = Field(None, description="Default: your latest change")

        def title(self) -> str:
            return "" if self.step is None else f"step {self.step}"

        def effect(self, workspace: Workspace) -> Effect:
            steps = [step for step in _undoable_by_model(timeline) if self.step in (None, step.number)]
            return Undoes(staged=all(step.staged for step in steps[-1:]))

        async def run(self, step: StepContext) -> Output:
            helper = timeline.steps[step.number].helper
            own = [other.number for other in _undoable_by_model(timeline) if helper in (None, other.helper)]
            if not own or self.step not in (None, *own):
                known = f"Those are: {', '.join(map(str, own))}." if own else "There are none."
                raise ToolError("You can undo only your own changes of this turn.", hint=known)
            try:
                report = await history.undo(self.step or own[-1], tell_model=False)
            except UnstepError as error:
                raise ToolError(error.message) from error
            history.emit(Restored(report=report))
            return Output(describe_restore(report, 30), failed=report.held_back)

    return Undo


def todo_tool(emit: Emit) -> type[Tool]:
    class TodoList(Tool):
        """Show the user your plan for longer work. Send the whole list each time."""

        name = "todo"
        category = "plan"
        todos: tuple[Todo, ...]

        def title(self) -> str:
            return f"{sum(todo.status == 'done' for todo in self.todos)} of {len(self.todos)} done"

        def effect(self, workspace: Workspace) -> Effect:
            return Inert()

        async def run(self, step: StepContext) -> Output:
            emit(TodosChanged(todos=self.todos))
            return Output("Shown.")

    return TodoList


def latest_todos(conversation: Conversation) -> tuple[Todo, ...]:
    replies = (entry.message for entry in reversed(conversation.log.branch) if entry.type == "replied")
    for call in (call for reply in replies for call in reversed(reply.calls)):
        if (tool := conversation.toolbox.find(call)) and tool.category == "plan":
            with suppress(ToolError):
                return tuple(dict(conversation.toolbox.parse(call))["todos"])
    return ()


def bisect_tool(executor: Executor) -> type[Tool]:
    class Bisect(Tool):
        """Find the first step of this session after which a command fails. Runs it on copies of past trees."""

        name = "bisect"
        category = "process"
        command: str

        def title(self) -> str:
            return self.command

        def effect(self, workspace: Workspace) -> Effect:
            return Runs(self.command, workspace.cwd)

        async def run(self, step: StepContext) -> Output:
            try:
                return Output((await find_culprit(executor, self.command, step)).for_model())
            except UnstepError as error:
                raise ToolError(str(error)) from error

    return Bisect
