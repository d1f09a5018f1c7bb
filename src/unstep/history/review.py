"""Shows staged work, and applies or discards it: all of it, by file or by hunk."""

import asyncio
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple

from unstep.core.changes import Changes, FileDiff, RestoreKind, RestoreReport
from unstep.core.errors import NothingToDo, UnstepError
from unstep.core.messages import UserMessage
from unstep.core.options import OnConflict
from unstep.core.outline import outline
from unstep.core.paths import is_within
from unstep.core.reports import note_for_model
from unstep.core.text import listed
from unstep.history.project import Project
from unstep.history.recorder import Recorder
from unstep.history.snapshotter import PROJECT, STAGE, Snapshotter, combined
from unstep.history.stage import Stage, StageBase
from unstep.history.undo.recovery import Recovery
from unstep.history.undo.restorer import RestorePlan, Restorer
from unstep.sessions.entries import NoteEntry, PromptEntry, Span, StepStartEntry
from unstep.sessions.file import SessionFile
from unstep.system.decoding import decode
from unstep.system.diff import comparable, line_range
from unstep.system.tasks import uninterrupted

Selection = Mapping[str, Collection[int] | None]  # a path, and which of its hunks; None for the whole file

_RANGES = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Staged(NamedTuple):
    """The work that waits in the stage."""

    changes: Changes
    diffs: list[FileDiff]


def with_hunks(old: bytes, new: bytes, hunks: Sequence[str]) -> bytes:
    """`old`, with only these of its differences from `new`. Uses just their ranges, so every byte is the file's own."""
    lines, new_lines = (BytesIO(comparable(data)).readlines() for data in (old, new))
    for header in filter(None, map(_RANGES.match, reversed(hunks))):
        old_start, old_count, new_start, new_count = map(int, header.groups("1"))
        lines[line_range(old_start, old_count)] = new_lines[line_range(new_start, new_count)]
    if b"\0" not in old:
        return b"".join(lines)
    saved = decode(old)
    return saved.mark + decode(b"".join(lines)).text.encode(saved.encoding)


@dataclass
class Review:
    """The user's side of the stage. Applying and discarding are recorded as steps, so they can be undone."""

    _project: Project
    _log: SessionFile
    _snapshotter: Snapshotter
    _recorder: Recorder
    _restorer: Restorer
    _recovery: Recovery
    _stage: Stage
    _shown: str | None = None  # the stage as the user last saw it

    async def pending(self, *, fold: bool = False) -> Staged:
        async with self._recovery.settled():
            stage_base = self._stage.base()
            if stage_base is None:
                return Staged(Changes(), [])
            stage_base = await self._stage.catch_up(stage_base)  # what the project already has is not staged
            self._shown = await self._snapshotter.capture(STAGE)
            return await asyncio.to_thread(self._describe, self._stage.spans(stage_base, self._shown), fold)

    def _describe(self, spans: list[Span], fold: bool) -> Staged:
        diffs = list(self._snapshotter.diff(spans, fold=fold).files)
        return Staged(combined([self._snapshotter.changes(span) for span in spans]), diffs)

    async def apply(
        self, selection: Selection | None = None, on_conflict: OnConflict = "stop", dry_run: bool = False
    ) -> RestoreReport:
        async with self._recovery.settled():
            stage_base, staged, spans = await self._select(selection, keep_chosen=True)
            moves = [span.model_copy(update={"place": PROJECT}) for span in spans]
            report = await self._carry_out("apply", await self._restorer.plan(moves, on_conflict), dry_run)
            warnings = await asyncio.to_thread(
                lambda: tuple(self._stage.shortfalls(stage_base, staged, report.changes))
            )
            report = report.model_copy(update={"warnings": report.warnings + warnings})
            if report.applied:
                # What was applied is the new base, so it follows the project again, also where that meant a merge.
                left = {*report.skipped, *report.missed}
                if selection is None and not left:
                    stage_base = stage_base.model_copy(update={"base": staged, "behind": {}})
                else:
                    taken = {
                        path: span.after
                        for span in spans
                        for path in self._snapshotter.changes(span).paths
                        if path not in left
                    }
                    stage_base = stage_base.model_copy(update={"behind": stage_base.behind | taken})
                await self._stage.catch_up(stage_base)
            return report

    async def discard(self, selection: Selection | None = None, dry_run: bool = False) -> RestoreReport:
        async with self._recovery.settled():
            stage_base, staged, spans = await self._select(selection, keep_chosen=False)
            moves = [
                span.reversed() if span.after == staged else span.model_copy(update={"before": staged})
                for span in spans
            ]
            report = await self._carry_out("discard", await self._restorer.plan(moves, "force"), dry_run)
            if report.applied:
                # A commit made in the stage may hold what was just rejected.
                tainted = selection is not None and self._project.store.changes(stage_base.base, staged).git
                await self._stage.catch_up(
                    stage_base.model_copy(update={"with_git": stage_base.with_git and not tainted})
                )
            return report

    async def _select(self, selection: Selection | None, *, keep_chosen: bool) -> tuple[StageBase, str, list[Span]]:
        """The chosen part of the staged work. A file chosen by hunk ends at a snapshot made for the purpose."""
        stage_base = self._stage.base()
        if stage_base is None or not await self._stage.has_work():
            raise NothingToDo("Nothing is staged.", hint="Work is staged in review mode: `--mode review`.")
        by_hunk = any(hunks is not None for hunks in (selection or {}).values())
        if not by_hunk:  # hunks are numbered as they were shown
            stage_base = await self._stage.catch_up(stage_base)
        staged = (by_hunk and self._shown) or await self._snapshotter.capture(STAGE)
        spans = self._stage.spans(stage_base, staged)
        if selection is None:
            return stage_base, staged, spans
        owners = {path: span for span in spans for path in self._snapshotter.changes(span).paths}
        chosen = []
        for name, hunks in selection.items():
            matches = [path for path in owners if is_within(path, [name])]
            if not matches:
                raise UnstepError(f"No change to {name} is staged.", hint=f"Staged: {listed(list(owners))}.")
            for span in {id(owners[path]): owners[path] for path in matches}.values():
                only = tuple(path for path in matches if owners[path] is span) if span.only else (name,)
                span = span.model_copy(update={"only": only})
                chosen.append(span if hunks is None else self._by_hunk(span, hunks, keep_chosen))
        return stage_base, staged, chosen

    def _by_hunk(self, span: Span, chosen: Collection[int], keep_chosen: bool) -> Span:
        (path,) = span.only
        store = self._project.store
        hunks = next(self._snapshotter.diffs(span)).hunks
        if set(chosen) >= set(range(len(hunks))):
            return span
        kept = [hunk for index, hunk in enumerate(hunks) if (index in chosen) == keep_chosen]
        content = with_hunks(store.read(span.before, path) or b"", store.read(span.after, path) or b"", kept)
        return span.model_copy(update={"after": store.with_files(span.after, {path: content})})

    async def _carry_out(self, verb: RestoreKind, plan: RestorePlan, dry_run: bool) -> RestoreReport:
        report = plan.report(verb, "staged changes")
        if verb == "apply":
            report = plan.with_warning(report, way_back="undo")
        if report.conflicts or dry_run:
            return report
        self._shown = None
        return await uninterrupted(self._as_step(verb, plan, report))

    async def _as_step(self, verb: RestoreKind, plan: RestorePlan, report: RestoreReport) -> RestoreReport:
        recorder = self._recorder
        turn = recorder.begin_turn(PromptEntry(turn=0, text=f"/review --{verb}")).turn
        step = recorder.next_step()
        spans = tuple(Span(place=part.place, before=part.plan.current, after=part.plan.current) for part in plan.parts)
        title = f"{verb} {listed(outline(report.changes).names or report.changes.paths, 3)}"
        recorder.begin(
            StepStartEntry(
                step=step,
                turn=turn,
                tool="review",
                category="review",
                title=title,
                actor="user",
                spans=spans,
                writes=True,
            )
        )
        try:
            await self._restorer.apply(plan)
        except UnstepError:
            await recorder.end(step, "failed")
            raise
        await recorder.end(step, "ok")
        report = plan.as_applied(report).model_copy(update={"steps": (step,)})
        self._log.append(NoteEntry(message=UserMessage.of(note_for_model(report))))
        return report
