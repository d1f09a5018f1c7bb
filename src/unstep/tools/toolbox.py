"""The tools on offer: what the model is told of them, and how its calls become `Tool` objects."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import cache
from typing import TYPE_CHECKING

from pydantic import ValidationError

from unstep.core.errors import ToolError, UsageError
from unstep.core.messages import ToolCall, ToolSpec
from unstep.core.text import listed, one_line
from unstep.tools.arguments import ToolArguments, decoded, normalized
from unstep.tools.base import Tool
from unstep.tools.habits.calls import is_translated, meaning_of, translated
from unstep.tools.schemas import Schema, compact

if TYPE_CHECKING:
    from unstep.tools.mcp.servers import Servers


class Toolbox:
    """The tools of one conversation."""

    def __init__(
        self,
        tools: Sequence[type[Tool]],
        servers: "Servers | None" = None,
        offered: Callable[[type[Tool]], bool] = lambda tool: True,
    ) -> None:
        """A call to a tool that is not `offered` is accepted all the same."""
        self._tools = {tool.name.lower(): tool for tool in tools}
        self._servers, self._offered = servers, offered
        if len(self._tools) < len(tools):
            names = listed([tool.name for tool in tools], 50)
            raise UsageError(f"Two tools have the same name, among {names}.", hint="Rename yours.")

    def specs(self) -> tuple[ToolSpec, ...]:
        """In a stable order, so that the provider's prompt cache holds."""
        own = map(_spec, filter(self._offered, self._tools.values()))
        return (*own, *(self._servers.specs() if self._servers else ()))

    def instructions(self) -> str:
        """What MCP servers say about their tools, for the system prompt."""
        return self._servers.instructions() if self._servers else ""

    def find(self, call: ToolCall) -> type[Tool] | None:
        """The tool that a call's name means, other than a server's."""
        name = _name_in(call)
        return self._tools.get(name.lower()) or self._tools.get(meaning_of(name))

    def parse(self, call: ToolCall) -> Tool:
        name, tool = _name_in(call), self.find(call)
        if tool and not tool.built_in:
            return _built(tool, decoded(call.arguments, name))
        if tool or is_translated(meaning_of(name)):
            meant, arguments = translated(meaning_of(name), decoded(call.arguments, meaning_of(name)))
            if tool := self._tools.get(meant):
                return _built(tool, arguments)
        if self._servers and (offer := self._servers.find(name)):
            return offer.call(decoded(call.arguments, name))
        names = [spec.name for spec in self.specs()]
        names.sort(key=get_close_matches(name[:100], names, 3, 0.5).__contains__, reverse=True)
        raise ToolError(f"There is no tool named {one_line(name, 80)!r}.", hint=f"The tools are {listed(names, 40)}.")


def _name_in(call: ToolCall) -> str:
    return call.name.strip().removeprefix("functions.")


@cache
def _schema(tool: type[Tool]) -> Schema:
    return compact(tool.model_json_schema())


@cache
def _spec(tool: type[Tool]) -> ToolSpec:
    description = " ".join((tool.__doc__ or "").split())
    listed_only = {name: value for name, value in _schema(tool)["properties"].items() if name not in tool.unlisted}
    return ToolSpec(name=tool.name, description=description, parameters=_schema(tool) | {"properties": listed_only})


def _built(tool: type[Tool], arguments: ToolArguments) -> Tool:
    schema = _schema(tool)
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
        for name, value in _spec(tool).parameters["properties"].items()
    )
    raise ToolError(
        f"{tool.name} did not run: {one_line('; '.join(problems[:6]), 600)}.", hint=f"Call it as {tool.name}({usage})."
    )
