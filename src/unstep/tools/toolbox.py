"""The tools on offer: what the model is told of them, and how its calls become `Tool` objects."""

import inspect
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING

from pydantic import ValidationError

from unstep.core.errors import ToolError, UsageError
from unstep.core.messages import ToolCall, ToolSpec
from unstep.core.text import listed, one_line
from unstep.tools.arguments import ToolArguments, decoded, normalized
from unstep.tools.base import Tool
from unstep.tools.schemas import compact

if TYPE_CHECKING:
    from unstep.tools.mcp.servers import Servers


class Toolbox:
    """The tools of one conversation."""

    def __init__(self, tools: Sequence[type[Tool]], servers: "Servers | None" = None) -> None:
        self._tools = {tool.name.lower(): tool for tool in tools}
        self._servers = servers
        if len(self._tools) < len(tools):
            names = listed([tool.name for tool in tools], 50)
            raise UsageError(f"Two tools have the same name, among {names}.", hint="Rename yours.")

    def specs(self) -> tuple[ToolSpec, ...]:
        """In a stable order, so that the provider's prompt cache holds."""
        return (*map(_spec, self._tools.values()), *(self._servers.specs() if self._servers else ()))

    def instructions(self) -> str:
        """What MCP servers say about their tools, for the system prompt."""
        return self._servers.instructions() if self._servers else ""

    def find(self, call: ToolCall) -> type[Tool] | None:
        """The built-in tool that a call means."""
        return self._tools.get(_name_in(call).lower())

    def parse(self, call: ToolCall) -> Tool:
        name = _name_in(call)
        if tool := self.find(call):
            return _built(tool, decoded(call.arguments, tool.name))
        if self._servers and (offer := self._servers.find(name)):
            return offer.call(decoded(call.arguments, name))
        names = [spec.name for spec in self.specs()]
        names.sort(key=get_close_matches(name[:100], names, 3, 0.5).__contains__, reverse=True)
        raise ToolError(f"There is no tool named {one_line(name, 80)!r}.", hint=f"The tools are {listed(names, 40)}.")


def _name_in(call: ToolCall) -> str:
    return call.name.strip().removeprefix("functions.")


@cache
def _spec(tool: type[Tool]) -> ToolSpec:
    description = " ".join(inspect.cleandoc(tool.__doc__ or "").split())
    return ToolSpec(name=tool.name, description=description, parameters=compact(tool.model_json_schema()))


def _built(tool: type[Tool], arguments: ToolArguments) -> Tool:
    schema = _spec(tool).parameters
    arguments = normalized(arguments, schema)
    problems = [f"{name} is not an argument" for name in arguments if name not in schema["properties"]]
    try:
        built = tool.model_validate(arguments)
        if not problems:
            return built
    except ValidationError as error:
        for problem in error.errors():
            fault = problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
            fault = "is missing" if problem["type"] == "missing" else fault
            problems.append(f"{'.'.join(map(str, problem['loc']))} {fault}".strip())
    usage = ", ".join(
        f"{name}{'' if name in schema.get('required', ()) else '?'}: {value.get('type', 'any')}"
        for name, value in schema["properties"].items()
    )
    raise ToolError(
        f"{tool.name} did not run: {one_line('; '.join(problems[:6]), 600)}.", hint=f"Call it as {tool.name}({usage})."
    )
