"""The tools that work on the session itself, and so cannot live in `unstep.tools`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import ClassVar

from pydantic import Field

from unstep.core.effects import Effect, Inert, Runs, Undoes
from unstep.core.errors import ToolError, UnstepError
from unstep.core.events import Emit, Restored, Todo, TodosChanged
from unstep.core.frozen import Frozen
from unstep.core.reports import describe_restore
from unstep.core.text import first_line
from unstep.history.history import History
from unstep.sessions.log import Log
from unstep.sessions.timeline import StepRecord, Timeline
from unstep.steps.bisect import BisectResult
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.workspace import Workspace


class _InertTool(Tool):
    def effect(self, workspace: Workspace) -> Effect:
        return Inert()


def _undoable_by_model(timeline: Timeline) -> list[StepRecord]:
    steps = timeline.steps.values()
    return [step for step in steps if step.turn == timeline.last_turn and step.actor == "model" and step.undoable]


def undo_tool(history: History) -> type[Tool]:
    timeline = history.recorder.log.timeline

    class Undo(Tool):
        """Exactly reverse one of your steps of this turn, shell commands included."""

        name: ClassVar[str] = "undo"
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
            history.recorder.emit(Restored(report=report))
            return Output("\n".join(describe_restore(report, 30)), failed=report.held_back)

    return Undo


class _Plan(Frozen):
    todos: tuple[Todo, ...]


def latest_todos(log: Log) -> tuple[Todo, ...]:
    calls = (call for entry in reversed(log.branch) if entry.type == "replied" for call in entry.message.calls[::-1])
    for call in calls:
        if call.name == "todo":
            with suppress(ValueError):
                return _Plan.model_validate_json(call.arguments).todos
    return ()


def todo_tool(emit: Emit) -> type[Tool]:
    class TodoList(_InertTool):
        """Show the user your plan for longer work. Send the whole list each time."""

        name: ClassVar[str] = "todo"
        todos: tuple[Todo, ...]

        def title(self) -> str:
            return f"{sum(todo.status == 'done' for todo in self.todos)} of {len(self.todos)} done"

        async def run(self, step: StepContext) -> Output:
            emit(TodosChanged(todos=self.todos))
            return Output("Shown.")

    return TodoList


def task_tool(delegate: Callable[[str, StepContext], Awaitable[str]]) -> type[Tool]:
    class Task(_InertTool):
        """Give a self-contained job to a helper with a fresh context, and get its report. Several can run at once."""

        name: ClassVar[str] = "task"
        prompt: str

        def title(self) -> str:
            return first_line(self.prompt, 200)

        async def run(self, step: StepContext) -> Output:
            return Output(await delegate(self.prompt, step))

    return Task


def bisect_tool(search: Callable[[str, StepContext], Awaitable[BisectResult]]) -> type[Tool]:
    class Bisect(Tool):
        """Find the first step of this session after which a command fails. Runs it on copies of past trees."""

        name: ClassVar[str] = "bisect"
        command: str

        def title(self) -> str:
            return self.command

        def effect(self, workspace: Workspace) -> Effect:
            return Runs(self.command, workspace.cwd)

        async def run(self, step: StepContext) -> Output:
            try:
                verdict = await search(self.command, step)
            except UnstepError as error:
                raise ToolError(str(error)) from error
            return Output(verdict.for_model())

    return Bisect
