"""The `todo` tool, and the plan that it last showed."""

from contextlib import suppress

from unstep.core.effects import Effect, Inert
from unstep.core.errors import ToolError
from unstep.core.events import Emit, Todo, TodosChanged
from unstep.sessions.log import Log
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.toolbox import Toolbox
from unstep.tools.workspace import Workspace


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


def latest_todos(log: Log, toolbox: Toolbox) -> tuple[Todo, ...]:
    replies = (entry.message for entry in reversed(log.branch) if entry.type == "replied")
    for call in (call for reply in replies for call in reversed(reply.calls)):
        if (tool := toolbox.find(call)) and tool.name == "todo":
            with suppress(ToolError):
                return tuple(dict(toolbox.parse(call))["todos"])
    return ()
