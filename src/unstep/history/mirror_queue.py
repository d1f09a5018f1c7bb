"""Publishes steps as refs in the user's repository, in the pauses between steps."""

import asyncio
import math
import time
from collections import deque
from contextlib import suppress

from unstep.core.errors import SnapshotError
from unstep.history.other_sessions import WriteLock
from unstep.history.project import Project
from unstep.system.tasks import uninterrupted

PAUSE_SECONDS = 0.3
CLOSING_SECONDS = 2.0


class MirrorQueue:
    """Never writes while a step does: `rm -rf .git` or `git gc` would trip over it."""

    def __init__(self, project: Project, session: str, lock: WriteLock) -> None:
        self._project, self._session, self._lock = project, session, lock
        self._waiting: deque[tuple[int, str]] = deque()  # in order: a path once ignored must stay out of later refs
        self._worker: asyncio.Task[None] | None = None
        self._last_step_at = 0.0
        self._tidied = False

    def add(self, step: int, snapshot: str) -> None:
        if not self._project.settings.snapshots.repository_refs:
            return
        self._waiting.append((step, snapshot))
        self._last_step_at = time.monotonic()
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._publish_in_pauses())

    async def _publish_in_pauses(self) -> None:
        while self._waiting:
            wait = self._last_step_at + PAUSE_SECONDS - time.monotonic()
            if wait > 0 or self._lock.local.locked():
                await asyncio.sleep(wait if wait > 0 else PAUSE_SECONDS)
            else:
                await self._publish_some(1)

    async def _publish_some(self, most: int) -> None:
        async with self._lock.held(briefly=True):
            await uninterrupted(asyncio.to_thread(self._publish, most))

    def _publish(self, most: int) -> None:
        mirror, deadline = self._project.mirror, math.inf
        for _ in range(most):
            step, snapshot = self._waiting.popleft()
            if time.monotonic() < deadline or not self._waiting:
                with suppress(SnapshotError):  # undo never needs these refs
                    mirror.prepare(self._session, step, snapshot)
            deadline = min(deadline, time.monotonic() + CLOSING_SECONDS)  # the first costs more than all the others
        with suppress(SnapshotError):
            mirror.publish()
            if not self._tidied:
                self._tidied = True
                mirror.keep_only({self._session, *self._project.running_sessions()})

    async def close(self) -> None:
        """After a long run with no pauses, steps in the middle go without a ref rather than hold up the exit."""
        if self._worker:
            self._worker.cancel()
            await asyncio.wait([self._worker])
        if self._waiting:
            await self._publish_some(len(self._waiting))
