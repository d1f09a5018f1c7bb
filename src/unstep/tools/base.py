"""What every tool is."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from unstep.core.changes import FileDiff
from unstep.core.effects import Effect
from unstep.core.events import Category
from unstep.core.launch import Confine
from unstep.core.messages import Image
from unstep.tools.workspace import Workspace


@dataclass(frozen=True)
class Output:
    """What a call gives back."""

    text: str
    images: tuple[Image, ...] = ()
    failed: bool = False
    exit_status: int | None = None
    display: str | None = None  # for the user, where some of `text` is meant for the model alone
    summary: str = ""  # for the user, in a few words

    def with_note(self, note: str) -> "Output":
        """With more to say to both."""
        return replace(self, text=self.text + note, display=None if self.display is None else self.display + note)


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
    category: ClassVar[Category] = "other"
    parallel: ClassVar[bool] = False  # calls that stand side by side in a reply run at once
    unlisted: ClassVar[tuple[str, ...]] = ()  # arguments that are accepted, but left out of the schema
    built_in: ClassVar[bool] = True  # other agents' habits are translated only for these

    @abstractmethod
    def title(self) -> str:
        """The command, path or pattern that tells this call from others."""

    @abstractmethod
    def effect(self, workspace: Workspace) -> Effect: ...

    @abstractmethod
    async def run(self, step: StepContext) -> Output:
        """Do the work, or raise `ToolError`. Once cancelled, it returns only when nothing of it still writes."""

    def location(self) -> tuple[str, int | None] | None:
        """The one file that it reads or edits, and the line there, for an editor to follow."""
        return None

    def preview(self, workspace: Workspace) -> tuple[FileDiff, ...]:
        """What the call would change, where that is known beforehand. May raise the `ToolError` that `run` would."""
        return ()
