"""Tools that a program adds through the Python API."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, InstanceOf, model_serializer, model_validator

from unstep.core.effects import CallsFunction, Effect, Reads
from unstep.core.errors import UsageError
from unstep.tools.arguments import titled
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.workspace import Workspace

Call = TypeVar("Call", bound=BaseModel)


def function_tool(
    arguments: type[Call], tool: str, reach: str, function: Callable[[Call, Path], Awaitable[str]]
) -> type[Tool]:
    """The arguments keep a model of their own, so that one may be called `title` or `category`."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool):
        hint = "Set `name` to at most 64 letters, digits, dashes and underscores."
        raise UsageError(f"The tool {arguments.__name__} has no name that providers accept.", hint=hint)

    class FunctionTool(Tool):
        __doc__ = arguments.__doc__
        name = tool
        built_in = False
        call: InstanceOf[BaseModel]

        @classmethod
        def model_json_schema(cls, *given: Any, **options: Any) -> dict[str, Any]:
            return arguments.model_json_schema(*given, **options)

        @model_validator(mode="before")
        @classmethod
        def _wrap(cls, given: Any) -> Any:
            return {"call": arguments.model_validate(given)}

        @model_serializer
        def _unwrap(self) -> dict[str, Any]:
            return self.call.model_dump(mode="json")

        def title(self) -> str:
            return titled(self.model_dump())

        def effect(self, workspace: Workspace) -> Effect:
            return Reads(workspace.root) if reach == "reads" else CallsFunction(tool, undoable=reach == "undoable")

        async def run(self, step: StepContext) -> Output:
            assert isinstance(self.call, arguments)
            return Output(str(await function(self.call, step.workspace.on_disk(step.workspace.root))))

    return FunctionTool
