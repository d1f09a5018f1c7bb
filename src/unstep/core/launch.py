"""The seam between a tool that starts a process and the sandbox that confines it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path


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


Confine = Callable[[Launch], Launch]


def unconfined(launch: Launch) -> Launch:
    return launch
