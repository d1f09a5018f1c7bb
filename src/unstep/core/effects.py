"""What a step is about to do, as its tool declares it. Paths are absolute, with symlinks unresolved."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

Exports = Mapping[str, str | None]  # what commands have changed in the environment; None stands for unset


@dataclass(frozen=True)
class Inert:
    """Touches nothing outside the agent."""


@dataclass(frozen=True)
class AwaitsJob(Inert):
    """Does nothing itself, but a background job may write meanwhile."""


@dataclass(frozen=True)
class Undoes(Inert):
    """Takes a step back, which history records as a restore of its own."""

    staged: bool
    earlier_turn: int | None = None  # that of the step, if the user may have built on it since


@dataclass(frozen=True)
class Reads:
    """Reads a file, or what is below a folder."""

    path: Path


@dataclass(frozen=True)
class Writes:
    """Creates, changes or deletes these files, and no others."""

    path: Path
    others: tuple[Path, ...] = ()

    @property
    def paths(self) -> tuple[Path, ...]:
        return (self.path, *self.others)


@dataclass(frozen=True)
class Runs:
    """Runs a shell command."""

    command: str
    cwd: Path
    unconfined: bool = False  # the model asks to run it outside the sandbox
    background: bool = False
    writable: Path | None = None  # a folder outside the project that the model asks to write in
    exports: Exports = field(default_factory=dict)


@dataclass(frozen=True)
class FeedsJob:
    """Sends input to a running job, which may take it for commands."""

    job: Runs
    text: str  # all that the job will then have been sent


@dataclass(frozen=True)
class Fetches:
    """Gets a web page."""

    url: str


@dataclass(frozen=True)
class CallsServer:
    """A call to an MCP server, which runs outside the sandbox."""

    server: str
    tool: str
    read_only: bool
    arguments: Mapping[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class CallsFunction:
    """A tool added from Python, which runs in this process."""

    tool: str
    undoable: bool  # its author says that it changes only the project


Effect = Inert | Reads | Writes | Runs | FeedsJob | Fetches | CallsServer | CallsFunction
