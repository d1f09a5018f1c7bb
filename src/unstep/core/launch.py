"""The seam between a tool that starts a process and the sandbox that confines it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


class Monitor(Protocol):
    """Watches a command from its supervisor process. It must be picklable."""

    @property
    def descriptors(self) -> tuple[int, ...]:
        """Those of the agent's that it needs there."""

    def install(self, supervisor: int) -> None:
        """Runs in the new process, after `prepare`. If that works, it sends a descriptor for `serve` there."""

    def serve(self, notifications: int, descriptors: Sequence[int]) -> None:
        """Runs in a thread of the supervisor."""


@dataclass(frozen=True)
class Launch:
    """A process to start."""

    argv: tuple[str, ...]
    cwd: Path
    env: Mapping[str, str]
    pass_fds: tuple[int, ...] = ()
    background: bool = False  # a job: the sandbox makes its ports reachable
    copy: Path | None = None  # a past tree that stands in for the project, as for bisect
    prepare: tuple[Callable[[], None], ...] = ()  # picklable; they run in the new process just before its program
    monitor: Monitor | None = None


Confine = Callable[[Launch], Launch]


def unconfined(launch: Launch) -> Launch:
    return launch
