"""Review mode's copy of the project: always the project as it was at `base`, plus the staged work."""

import asyncio
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from unstep.core.changes import Changes
from unstep.core.errors import SnapshotError
from unstep.core.frozen import Frozen
from unstep.core.text import listed
from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT, STAGE, Snapshotter, combined
from unstep.history.undo.restorer import Restorer
from unstep.sessions.entries import Span
from unstep.system.files import erase, write_atomically
from unstep.system.folders import make_private
from unstep.system.tasks import uninterrupted

STAGE_REFS = "stage"
FILES_SEARCHED = 2000


def _start_of(path: Path) -> bytes:
    """A link's target, or as much of a file as holds a shebang or a virtual environment's path."""
    with suppress(OSError):
        if path.is_symlink():
            return os.fsencode(os.readlink(path))
        with path.open("rb") as file:
            return file.read(4096)
    return b""


class StageBase(Frozen):
    """What the staged work is measured against."""

    version: Literal[1] = 1
    base: str
    # Paths where the user's edits could not be merged in. They keep their older base, so that applying them
    # is a conflict, and not a silent reversal of those edits.
    behind: dict[str, str] = Field(default_factory=dict)
    left_out: tuple[str, ...] = ()  # uncovered paths, which the copy cannot have
    with_git: bool = True  # whether git state passes between the two as well


class Stage:
    """The copy that review mode works in."""

    def __init__(self, project: Project, snapshotter: Snapshotter, restorer: Restorer) -> None:
        self._project, self._snapshotter, self._restorer = project, snapshotter, restorer
        self._folder = self._project.stage_folder
        self._record = self._project.folder / "stage.json"

    def base(self) -> StageBase | None:
        if not (self._record.exists() and self._folder.is_dir()):
            return None
        try:
            return StageBase.model_validate(json.loads(self._record.read_text()))
        except (OSError, ValueError) as error:
            raise SnapshotError(
                f"Cannot read {self._record}.",
                hint=f"If a newer Unstep wrote it, use that. The staged files themselves are in {self._folder}.",
            ) from error

    def _save(self, stage_base: StageBase) -> None:
        store = self._project.store
        wanted = {stage_base.base, *stage_base.behind.values()}
        for snapshot in wanted:
            store.pin(STAGE_REFS, snapshot, snapshot)
        store.sync()
        write_atomically(self._record, json.dumps(stage_base.model_dump()).encode())
        store.unpin(STAGE_REFS, store.pinned(STAGE_REFS).keys() - wanted)

    def spans(self, stage_base: StageBase, to: str) -> list[Span]:
        """The differences from each path's base to that snapshot."""
        main = Span(place=STAGE, before=stage_base.base, after=to, skip=(*stage_base.left_out, *stage_base.behind))
        by_base = defaultdict(list)
        for path, base in stage_base.behind.items():
            by_base[base].append(path)
        spans = [Span(place=STAGE, before=base, after=to, only=tuple(paths)) for base, paths in by_base.items()]
        if stage_base.with_git:
            spans.append(main)
        elif paths := self._snapshotter.changes(main).paths:
            spans.append(main.model_copy(update={"only": paths}))
        return spans

    def shortfalls(self, stage_base: StageBase, staged: str, applied: Changes) -> Iterator[str]:
        """What applying does not carry over, or carries over wrongly."""
        store = self._project.store
        if not stage_base.with_git and (lost := store.changes(stage_base.base, staged).git):
            yield f"git changes made in the stage cannot be carried over to this repository: {listed(lost)}"
        uncovered = {*self._snapshotter.uncovered(staged), *self._snapshotter.uncovered(stage_base.base)}
        if stranded := sorted(path for path in uncovered if os.path.lexists(self._folder / path)):
            yield f"too large to apply, so still only in {self._folder}: {listed(stranded)}"
        own_path = os.fsencode(self._folder)
        written = [file.path for file in applied.files if file.kind != "deleted"][:FILES_SEARCHED]
        if tied := [path for path in written if own_path in _start_of(self._folder / path)]:
            yield f"these name the stage's own path, so make them again in the project: {listed(tied)}"

    async def has_work(self) -> bool:
        stage_base = self.base()
        if stage_base is None:
            return False
        spans = self.spans(stage_base, await self._snapshotter.capture(STAGE))
        return bool(combined([self._snapshotter.changes(span) for span in spans]))

    async def prepare(self) -> None:
        """Make the stage, or bring the user's latest edits into it."""
        stage_base = self.base()
        now = await self._snapshotter.capture(PROJECT)
        stale_git = stage_base and not stage_base.with_git and self._project.store.changes(stage_base.base, now).git
        if stage_base is None or (stale_git and not await self.has_work()):
            await uninterrupted(self._create(now))
        elif stage_base.base != now or stage_base.behind:
            await self.catch_up(stage_base)

    async def rebase(self, bases: Mapping[str, str]) -> None:
        """An apply was undone or redone. The stage keeps its files, which are therefore staged again, or no longer."""
        if bases and (stage_base := self.base()):
            bases = {self._top_of_deletion(path): base for path, base in bases.items()}
            await self.catch_up(stage_base.model_copy(update={"behind": {**stage_base.behind, **bases}}))

    def _top_of_deletion(self, path: str) -> str:
        """A folder that the staged work removed must stay removed, and not only be emptied."""
        parent = path.rpartition("/")[0]
        return self._top_of_deletion(parent) if parent and not os.path.lexists(self._folder / parent) else path

    async def _create(self, base: str) -> None:
        await self.remove()
        make_private(self._folder.parent)
        await asyncio.to_thread(self._project.store.export, base, self._folder, durable=True)
        unlike = self._project.store.changes(base, await self._snapshotter.capture(STAGE))
        with_git = not unlike.git and not (self._project.root / ".git").is_file()
        self._save(StageBase(base=base, left_out=self._snapshotter.uncovered(base), with_git=with_git))

    async def catch_up(self, stage_base: StageBase) -> StageBase:
        return await uninterrupted(self._catch_up(stage_base))

    async def _catch_up(self, stage_base: StageBase) -> StageBase:
        now = await self._snapshotter.capture(PROJECT)
        uncovered = self._snapshotter.uncovered(now)
        stage_base = stage_base.model_copy(update={"left_out": tuple({*stage_base.left_out, *uncovered})})
        spans = self.spans(stage_base, now)
        # A path that undo has come to cover, or that is gone, follows the project again.
        missing = (path for path in stage_base.left_out if not os.path.lexists(self._folder / path))
        if returning := tuple(path for path in missing if path not in uncovered):
            staged = await self._snapshotter.capture(STAGE)
            spans.append(Span(place=STAGE, before=staged, after=now, only=returning))
        plan = await self._restorer.plan(spans, "skip")
        report = plan.report()
        if report.changes:
            await self._restorer.apply(plan)
        in_git = {path for path in report.skipped if ".git" in path.split("/")}
        behind = {path: stage_base.behind.get(path, stage_base.base) for path in report.skipped if path not in in_git}
        stage_base = StageBase(base=now, behind=behind, left_out=uncovered, with_git=stage_base.with_git and not in_git)
        self._save(stage_base)
        return stage_base

    async def remove(self) -> None:
        self._snapshotter.forget(STAGE)
        self._record.unlink(missing_ok=True)
        await asyncio.to_thread(erase, self._folder.parent)
        self._project.store.unpin(STAGE_REFS, self._project.store.pinned(STAGE_REFS))
