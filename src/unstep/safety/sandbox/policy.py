"""What one step may do."""

from dataclasses import dataclass, field
from pathlib import Path

from unstep.safety.sandbox.overseer import Overseer
from unstep.system.write_record import WriteRecord


@dataclass(frozen=True)
class Policy:
    """Where a step may write, and whether it has the network."""

    root: Path
    write_project: bool = True  # False in plan mode
    network: bool = False  # it downloads, so a sandbox with no listener lets all of it out
    read_only: tuple[Path, ...] = ()  # paths that undo does not cover; rebuildable caches among them stay writable
    protected: tuple[Path, ...] = ()  # the undo store, sessions and settings
    writable: tuple[Path, ...] = ()
    captured: tuple[Path, ...] = ()  # those among them that undo covers for this step
    stage: Path | None = None  # review mode: writes go here, never to root
    approved: bool = False  # the user said yes: no limits, except that `stage` still stands in for root
    record: WriteRecord | None = None  # where its writes are to be noted, if the sandbox can see them
    signals_jobs: bool = False  # it ends one of the session's jobs
    overseer: Overseer = field(default_factory=Overseer, compare=False)

    @property
    def offline(self) -> bool:
        return not (self.network or self.approved)

    @property
    def unlimited(self) -> bool:
        return self.approved and self.stage is None
