"""The seam between a tool that starts a process and the sandbox that confines it."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from socket import socket


class Monitor(Protocol):
    """Watches a command from its supervisor process. It must be picklable."""

    def install(self, supervisor: int) -> None:
        """Runs in the new process, after `prepare`. If that works, it sends a descriptor for `serve` there."""

    def serve(self, notifications: int, channel: int) -> None:
        """Runs in a thread of the supervisor, until the command has no process left. It closes both."""


class Waits:
    """Time in which a command was kept from working, and which does not count toward its timeout."""

    def __init__(self) -> None:
        self._over = 0.0
        self._began: list[float] = []  # overlapping waits count once

    @property
    def seconds(self) -> float:
        return self._over + (time.monotonic() - self._began[0] if self._began else 0.0)

    @contextmanager
    def excused(self) -> Iterator[None]:
        self._began.append(time.monotonic())
        try:
            yield
        finally:
            began = self._began.pop()
            self._over += 0.0 if self._began else time.monotonic() - began


@dataclass(frozen=True)
class Launch:
    """A process to start."""

    argv: tuple[str, ...]
    cwd: Path
    env: Mapping[str, str]
    pass_fds: tuple[int, ...] = ()
    background: bool = False  # a job
    copy: Path | None = None  # a past tree that stands in for the project, as for bisect
    prepare: tuple[Callable[[], None], ...] = ()  # picklable; they run in the new process just before its program
    monitor: Monitor | None = None
    channel: "socket | None" = None  # from the monitor to the agent; starting the process hands it over
    waits: Waits = field(default_factory=Waits, compare=False)


Confine = Callable[[Launch], Launch]


def unconfined(launch: Launch) -> Launch:
    return launch
