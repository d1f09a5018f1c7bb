"""What every tool is."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from unstep.core.changes import FileDiff
from unstep.core.effects import Effect
from unstep.core.launch import Confine
from unstep.core.messages import Image
from unstep.tools.workspace import Workspace


@dataclass(frozen=True)
class Output:
    text: str
    images: tuple[Image, ...] = ()
    failed: bool = False
    exit_status: int | None = None


@dataclass(frozen=True)
class StepContext:
    """What the executor lends to one call."""

    number: int
    workspace: Workspace
    confine: Confine
    stream: Callable[[str], None]  # shows output as it comes


class Tool(BaseModel):
    """One call of a tool: the fields are its arguments, and the docstring is what the model reads."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    name: ClassVar[str]

    @abstractmethod
    def title(self) -> str:
        """The command, path or pattern that tells this call from others."""

    @abstractmethod
    def effect(self, workspace: Workspace) -> Effect: ...

    @abstractmethod
    async def run(self, step: StepContext) -> Output:
        """Do the work, or raise `ToolError`. Once cancelled, it returns only when nothing of it still writes."""

    def preview(self, workspace: Workspace) -> tuple[FileDiff, ...]:
        """What the call would change, where that is known beforehand. May raise the `ToolError` that `run` would."""
        return ()
