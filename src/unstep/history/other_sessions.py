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

COMMAND_TIMEOUT = 5.0
BRIEF_TIMEOUT = 0.2  # for a step so short that an overlap hardly matters


class Claim(NamedTuple):
    began: float
    ended: float
    span: Span


def unclaimed(span: Span, began: float, claims: Sequence[Claim]) -> Iterator[Span]:
    """The stretches of `span` that lie outside every claim."""
    start, at = span.before, began
    for claim in sorted((claim for claim in claims if claim.span.place == span.place), key=lambda claim: claim.began):
        if claim.began > at:
            yield span.model_copy(update={"before": start, "after": claim.span.before})
        if claim.ended > at:
            start, at = claim.span.after, claim.ended
    yield span.model_copy(update={"before": start})


class OtherSessions:
    def __init__(self, folder: Path, emit: Emit) -> None:
        self._lock = Lock(folder / "writing.lock")
        self._claims = folder / "claims-v1.jsonl"
        self._emit = emit
        self._outwaited = False  # someone's long command holds the lock, and waiting again would be in vain

    @asynccontextmanager
    async def excluded(self, *, briefly: bool = False) -> AsyncIterator[None]:
        if await self._acquire(BRIEF_TIMEOUT):
            self._outwaited = False
        elif not briefly and not self._outwaited:
            self._emit(Noticed(text="Another session is running a command here. Waiting a moment for it."))
            self._outwaited = not await self._acquire(COMMAND_TIMEOUT)
        try:
            yield
        finally:
            self._lock.release()

    async def _acquire(self, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        with suppress(OSError):  # the snapshot that follows will say what is wrong with this folder
            while not self._lock.acquire(timeout=0):
                if time.monotonic() > deadline:
                    return False
                await asyncio.sleep(0.02)
        return True

    def position(self) -> int:
        try:
            return self._claims.stat().st_size
        except OSError:
            return 0

    def claim(self, spans: Sequence[Span], began: float) -> None:
        claims = [(began, time.time(), span.model_dump()) for span in spans if span.place.kind != "outside"]
        if claims:
            with suppress(OSError), self._claims.open("a") as file:
                file.write("".join(json.dumps(claim) + "\n" for claim in claims))

    def claimed_since(self, position: int) -> list[Claim]:
        claims = []
        if self.position() > position:
            with suppress(OSError, ValueError), self._claims.open("rb") as file:
                file.seek(position)
                for began, ended, span in map(json.loads, file):
                    claims.append(Claim(began, ended, Span.model_validate(span)))
        return claims

    def forget_claims(self) -> None:
        """Only for when no step is running."""
        self._claims.unlink(missing_ok=True)
