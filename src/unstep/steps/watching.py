"""Keeps history up to date with a session's jobs between steps."""

import asyncio
import time
from contextlib import suppress

from unstep.core.errors import UnstepError
from unstep.core.reports import describe_changes
from unstep.history.history import History
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import ChangedPaths
from unstep.steps.step import LISTED_PATHS
from unstep.tools.shell.jobs import Job
from unstep.tools.shell.process import ends_within

SOON_SECONDS = 2.0  # what the user edits that soon after a job wrote the same file is taken for the job's
RARELY_SECONDS = 60.0  # for a job that keeps writing the same files


class JobWatcher:
    """Credits each job's step soon after the job writes, and when it ends."""

    def __init__(self, history: History) -> None:
        self._history, self._recorder = history, history.recorder
        self._watched: dict[int, tuple[Job, asyncio.Task[None]]] = {}  # by step
        self.policies: list[Policy] = []
        self._told: dict[int, int] = {}  # by step: the last of its entries that the model knows of

    def watch(self, step: int, job: Job, policy: Policy | None) -> None:
        self.policies += [policy] if policy else []
        self._recorder.following += 1
        self._told[step] = self._history.log.next_id - 1
        self._watched[step] = job, asyncio.create_task(self._watch(step, job))

    def sees(self, jobs: tuple[Job, ...]) -> bool:
        """Whether the writes of all these are on record."""
        seen = [job for step, (job, _) in self._watched.items() if self._recorder.record(step).size() is not None]
        return all(job in seen for job in jobs)

    async def _watch(self, step: int, job: Job) -> None:
        pause, due = SOON_SECONDS, 0.0
        familiar: frozenset[str] = frozenset()
        try:
            while not await ends_within(job.tree, SOON_SECONDS):
                pending = self._recorder.jobs.pending(step)
                if pending and (pending != familiar or time.monotonic() >= due):
                    pause = min(2 * pause, RARELY_SECONDS) if pending == familiar else SOON_SECONDS
                    familiar, due = pending, time.monotonic() + pause
                    await self._catch_up()
            await self._catch_up(ended=step)
        finally:
            self._recorder.following -= 1

    async def _catch_up(self, ended: int | None = None) -> None:
        async with self._history.lock.local:
            with suppress(UnstepError):  # the next step's snapshot will say what is wrong
                await self._recorder.jobs.catch_up(ended=ended)

    def news(self) -> str:
        """For the model: what jobs have changed since it was last told."""
        notes = []
        for step, (job, _) in self._watched.items():
            if parts := [part for part in self._history.step(step).parts if part.id > self._told[step]]:
                self._told[step] = parts[-1].id
                changes = describe_changes(ChangedPaths.net([part.touched for part in parts]), LISTED_PATHS)
                notes += [f"\n[Job {job.id}, of step {step}, {changes}]"] * bool(changes)
        return "".join(notes)

    async def close(self) -> None:
        """Once the jobs have been stopped."""
        await asyncio.gather(*(task for _, task in self._watched.values()))
