"""Heals a damaged store from the files that are still there, and gives up only what is nowhere."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from unstep.core.errors import SessionError
from unstep.core.text import counted, listed
from unstep.history.project import Project
from unstep.history.retention import uses_of
from unstep.history.snapshotter import PROJECT, STAGE, Snapshotter
from unstep.history.stage import STAGE_REFS
from unstep.sessions.catalog import session_ids
from unstep.snapshots.upkeep import Losses, Upkeep


class Repaired(NamedTuple):
    """How a repair went."""

    damaged: bool
    losses: Losses

    def __str__(self) -> str:
        paths, snapshots = self.losses
        lost = [f"some earlier versions of {listed(paths)}"] * bool(paths)
        lost += [counted(snapshots, "whole snapshot")] * bool(snapshots)
        if lost:
            return f"It is repaired, but has lost {' and '.join(lost)}. Undo brings back all else."
        return "It is repaired, and nothing was lost."


def named_snapshots(project: Project) -> Iterator[str]:
    """Those that some session could go back to. A power cut may leave half of another, for a step that never began."""
    yield from project.store.pinned(STAGE_REFS).values()
    for session in session_ids(project.sessions_folder):
        with suppress(SessionError):
            log = project.open_session(session)
            steps = log.timeline.steps.values()
            unbegun = {step.time for step in steps if step.outcome == "interrupted" and not step.spans}
            yield from (use.snapshot for use in uses_of(log) if use.time not in unbegun)


async def repair(project: Project, snapshotter: Snapshotter) -> Repaired:
    """Reads every byte of the store."""
    upkeep = Upkeep(project.store)
    damaged = await asyncio.to_thread(upkeep.read_everything)
    if not damaged and not await asyncio.to_thread(upkeep.misses_anything):
        return Repaired(False, Losses())
    for place in (PROJECT, STAGE):
        if snapshotter.folder(place).is_dir():
            await snapshotter.capture(place, verify=True, sparing=True)
    await asyncio.to_thread(upkeep.heal_from_repository, project.root)
    return Repaired(True, await asyncio.to_thread(lambda: upkeep.give_up_lost([*named_snapshots(project)])))
