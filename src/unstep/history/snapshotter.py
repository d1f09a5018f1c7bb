"""The places that a session takes snapshots of, seen from the event loop."""

import asyncio
import os
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path

from unstep.core.changes import Changes, Diff, FileChange, FileDiff, Grouping
from unstep.core.errors import SnapshotError
from unstep.core.events import CaptureProgressed, Emit
from unstep.core.outline import folded, outline, tree_diff
from unstep.core.paths import is_within
from unstep.history.project import Project
from unstep.sessions.entries import Place, Span
from unstep.snapshots.worktree import Worktree

PROJECT = Place(kind="project")
STAGE = Place(kind="stage")

QUIET_SECONDS = 0.4
PROGRESS_SECONDS = 0.1


def full_name(place: Place, path: str) -> str:
    """How a path of that place is shown: absolute when it is outside the project."""
    return Path(place.root, path).as_posix() if place.kind == "outside" else path


def named_in_full(place: Place, changes: Changes) -> Changes:
    if place.kind != "outside":
        return changes
    name = partial(full_name, place)
    return Changes(
        files=tuple(FileChange(path=name(file.path), kind=file.kind) for file in changes.files),
        git=changes.git,
        renames=tuple((name(old), name(new)) for old, new in changes.renames),
        **{field: tuple(map(name, getattr(changes, field))) for field in ("generated", "by_products", "folders")},
    )


def combined(parts: list[Changes]) -> Changes:
    """A path that changed both in the project and in the stage is listed once."""
    if len(parts) == 1:
        return parts[0]
    fields = {
        field: tuple(dict.fromkeys(item for part in parts for item in getattr(part, field)))
        for field in (*Grouping.model_fields, "git")
    }
    return Changes(files=tuple({file.path: file for part in parts for file in part.files}.values()), **fields)


class Snapshotter:
    """Captures the project, the stage and paths outside, and says how their snapshots differ."""

    def __init__(self, project: Project, emit: Emit, *, watch: bool) -> None:
        self._project = project
        self._emit = emit
        self._watch = watch and project.settings.snapshots.journal
        self._worktrees: dict[Place, Worktree] = {}
        self._opening = threading.Lock()
        self._capturing: defaultdict[Place, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._progress = (0, 0)
        self.latest: dict[Place, str] = {}
        self.uncovered = lru_cache(4)(self._uncovered)  # each step asks twice

    def folder(self, place: Place) -> Path:
        return {"project": self._project.root, "stage": self._project.stage_folder}.get(place.kind, Path(place.root))

    def worktree(self, place: Place) -> Worktree:
        with self._opening:
            if place not in self._worktrees:
                self._worktrees[place] = Worktree(
                    self._project.store,
                    self.folder(place),
                    only=place.only,
                    watch=self._watch and place.kind != "outside",
                    exclude=()
                    if place == STAGE
                    else [Path(os.path.realpath(path)) for path in self._project.protected],
                )
            return self._worktrees[place]

    async def capture(self, place: Place, *, verify: bool = False, quietly: bool = False, sparing: bool = False) -> str:
        cancel = threading.Event()

        def work() -> str:
            return self.worktree(place).capture(verify=verify, sparing=sparing, progress=self._advance, cancel=cancel)

        try:
            with self._showing_progress(quietly):
                async with self._capturing[place]:
                    self.latest[place] = await asyncio.to_thread(work)
        except asyncio.CancelledError:
            cancel.set()
            raise
        return self.latest[place]

    def _advance(self, files: int, size: int) -> None:
        self._progress = (files, size)

    @contextmanager
    def _showing_progress(self, quietly: bool) -> Iterator[None]:
        timer: asyncio.TimerHandle

        def show() -> None:
            nonlocal timer
            if not quietly:
                self._emit(CaptureProgressed(files=self._progress[0], bytes=self._progress[1]))
                timer = loop.call_later(PROGRESS_SECONDS, show)

        loop = asyncio.get_running_loop()
        timer = loop.call_later(QUIET_SECONDS, show)
        try:
            yield
        finally:
            timer.cancel()

    def require(self, snapshots: Iterable[str]) -> None:
        if not all(map(self._project.store.has, snapshots)):
            raise SnapshotError(
                "Those snapshots are no longer in the store: they were pruned, or it is damaged. Nothing changed.",
                hint="`agent doctor` checks the store; `keep_days` and `max_store_gb` set how much history is kept.",
            )

    def _uncovered(self, snapshot: str) -> tuple[str, ...]:
        return tuple(item.path for item in self._project.store.uncovered(snapshot))

    def changes(self, span: Span) -> Changes:
        """What changed in the span, by the place's own relative paths."""
        if span.before == span.after:
            return Changes()
        changes = self._project.store.changes(span.before, span.after)
        if not span.only and not span.skip:
            return changes
        only, skip = frozenset(span.only), frozenset(span.skip)
        changes = changes.where(lambda path: (not only or is_within(path, only)) and not is_within(path, skip))
        return changes.model_copy(update={"git": ()}) if only or ".git" in skip else changes

    def diffs(self, span: Span, *, fold: bool = False) -> Iterator[FileDiff]:
        def without(paths: Collection[str]) -> Iterator[FileDiff]:
            return self._project.store.diffs(span.before, span.after, span.only, (*span.skip, *paths))

        for diff in folded(self.changes(span), without) if fold else without(()):
            old_name = diff.renamed_from and full_name(span.place, diff.renamed_from)
            yield diff.model_copy(update={"path": full_name(span.place, diff.path), "renamed_from": old_name})

    def diff(self, spans: Sequence[Span], git: tuple[str, ...] = (), *, fold: bool = False) -> Diff:
        """Folded, it has work first, then a line for each generated tree, and only a count of by-products."""
        files = sorted((diff for span in spans for diff in self.diffs(span, fold=fold)), key=lambda diff: diff.path)
        if not fold:
            return Diff(files=tuple(files), git=git)
        whole = outline(combined([named_in_full(span.place, self.changes(span)) for span in spans]))
        trees = {tree.path: tree_diff(tree) for tree in whole.generated}
        work = (diff for diff in files if diff.path not in trees)
        return Diff(files=(*work, *trees.values()), git=git, by_products=whole.by_products)

    def forget(self, place: Place) -> None:
        self.latest.pop(place, None)
        if worktree := self._worktrees.pop(place, None):
            worktree.close()

    def close(self) -> None:
        for place in list(self._worktrees):
            self.forget(place)
