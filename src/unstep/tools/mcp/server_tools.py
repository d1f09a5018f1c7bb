"""A server's tool as the model sees it, and one call of it."""

import hashlib
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from pydantic import InstanceOf, model_serializer

from unstep.core.effects import CallsServer, Effect
from unstep.core.errors import ToolError
from unstep.core.messages import ToolSpec
from unstep.core.text import listed
from unstep.tools.arguments import ToolArguments, coerced, titled
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.workspace import Workspace

_MAX_NAME = 64


def tool_name(server: str, tool: str) -> str:
    """One that providers accept. A name that had to be changed, or that could be split two ways, gets a checksum."""
    name = f"mcp__{server}__{tool}"
    valid = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if valid == name and len(name) <= _MAX_NAME and "__" not in f"{server}_":
        return name
    if len(valid) > _MAX_NAME - 7:
        valid = f"{valid[:20]}_{valid[-36:]}"  # the tool's own name, at the end, says the most
    return f"{valid}_{hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:6]}"


@dataclass(frozen=True)
class ServerTool:
    """A tool that a server offers."""

    server: str
    tool: str  # the server's own name for it
    spec: ToolSpec
    read_only: bool
    send: Callable[[str, ToolArguments], Awaitable[Output]]

    def call(self, arguments: ToolArguments) -> Tool:
        """Checks what can be told here, so that the user is not asked about a call that is bound to fail."""
        properties, required = self.spec.parameters["properties"], self.spec.parameters.get("required", ())
        if absent := [name for name in required if name not in arguments]:
            hint = f"Its arguments are {listed(list(properties), 30)}."
            raise ToolError(f"{self.spec.name} did not run: it needs {listed(absent)}.", hint=hint)
        given = {name: value for name, value in arguments.items() if value is not None or name in required}
        given = {name: coerced(value, properties.get(name, {})) for name, value in given.items()}
        try:
            json.dumps(given, ensure_ascii=False, allow_nan=False).encode()
        except ValueError:  # the SDK would drop the whole connection over it
            raise ToolError(f"The arguments of {self.spec.name} hold invalid text or numbers.") from None
        return ServerCall(offer=self, arguments=given)


class ServerCall(Tool):
    """One call of a server's tool."""

    offer: InstanceOf[ServerTool]
    arguments: ToolArguments

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.offer.spec.name

    @model_serializer
    def _as_arguments(self) -> ToolArguments:
        return self.arguments

    def title(self) -> str:
        return titled(self.arguments)

    def effect(self, workspace: Workspace) -> Effect:
        return CallsServer(self.offer.server, self.offer.tool, self.offer.read_only, self.arguments)

    async def run(self, step: StepContext) -> Output:
        return await self.offer.send(self.offer.tool, self.arguments)
