"""Keeps the steps of two processes in one project apart.

They exclude each other where that costs only a short wait. Where steps overlap all the same, the one that ends first
claims the time in which it ran, and the other keeps only what changed outside that time.
"""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from unstep.core.events import Emit, Noticed
from unstep.sessions.entries import Span
from unstep.system.locks import Lock
from unstep.system.tasks import in_thread

COMMAND_TIMEOUT = 5.0
BRIEF_TIMEOUT = 0.2  # for a step so short that an overlap hardly matters


class WriteLock:
    """Steps that write, and restores, take turns: always in this process, and with others as far as they allow."""

    def __init__(self, folder: Path, emit: Emit) -> None:
        self.local = asyncio.Lock()
        self._file = Lock(folder / "writing.lock")
        self._emit = emit
        self._timed_out = False  # someone's long command holds the lock, and waiting again would be in vain

    @asynccontextmanager
    async def held(self, *, briefly: bool = False) -> AsyncIterator[None]:
        async with self.local:
            try:
                if await self._acquire(BRIEF_TIMEOUT):
                    self._timed_out = False
                elif not briefly and not self._timed_out:
                    self._emit(Noticed(text="Another session is running a command here. Waiting a moment for it."))
                    self._timed_out = not await self._acquire(COMMAND_TIMEOUT)
                yield
            finally:
                self._file.release()

    async def _acquire(self, timeout: float) -> bool:
        with suppress(OSError):  # the snapshot that follows will say what is wrong with this folder
            return self._file.acquire(0) or await in_thread(lambda cancelled: self._file.acquire(timeout, cancelled))
        return True


class Claim(NamedTuple):
    """A change, and the time in which some session made it."""

    began: float
    ended: float
    span: Span
    exact: bool = True  # it holds that session's own writes, and not all that changed in that time


def unclaimed(span: Span, began: float, claims: Sequence[Claim]) -> Iterator[Span]:
    """The parts of `span` that lie outside every claim."""
    start, at = span.before, began
    for claim in sorted((claim for claim in claims if claim.span.place == span.place), key=lambda claim: claim.began):
        if claim.began > at:
            yield span.model_copy(update={"before": start, "after": claim.span.before})
        if claim.ended > at:
            start, at = claim.span.after, claim.ended
    yield span.model_copy(update={"before": start})


class Claims:
    """The file in which every session of a project notes its claims."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "claims-v1.jsonl"

    def position(self) -> int:
        try:
            return self._path.stat().st_size
        except OSError:
            return 0

    def add(self, spans: Sequence[Span], began: float, *, exact: bool = True) -> None:
        kept = (span.model_dump() | {"exact": exact} for span in spans if span.place.kind != "outside")
        claims = [(began, time.time(), span) for span in kept]
        if claims:
            with suppress(OSError), self._path.open("a") as file:
                file.write("".join(json.dumps(claim) + "\n" for claim in claims))

    def since(self, position: int) -> list[Claim]:
        claims = []
        if self.position() > position:
            with suppress(OSError, ValueError), self._path.open("rb") as file:
                file.seek(position)
                for began, ended, span in map(json.loads, file):
                    exact = span.pop("exact", False)
                    claims.append(Claim(began, ended, Span.model_validate(span), exact))
        return claims

    def forget(self) -> None:
        """Only for when no step is running."""
        self._path.unlink(missing_ok=True)
