"""What one step may do."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Policy:
    """Where a step may write, and whether it has the network."""

    root: Path
    write_project: bool = True  # False in plan mode
    network: bool = False  # the network and this machine's services
    read_only: tuple[Path, ...] = ()  # paths that undo does not cover; rebuildable caches among them stay writable
    protected: tuple[Path, ...] = ()  # the undo store, sessions and settings
    writable: tuple[Path, ...] = ()
    stage: Path | None = None  # review mode: writes go here, never to root
    approved: bool = False  # the user said yes: no limits, except that `stage` still stands in for root

    @property
    def offline(self) -> bool:
        return not (self.network or self.approved)

    @property
    def unlimited(self) -> bool:
        return self.approved and self.stage is None
