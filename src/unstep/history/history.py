"""Undo, redo and rewind. Slash commands, subcommands and the model's `undo` tool all come here."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice

from unstep.core.changes import FileDiff, RestoreReport
from unstep.core.options import OnConflict
from unstep.core.reports import note_for_model
from unstep.core.text import listed
from unstep.history.recorder import Recorder
from unstep.history.snapshotter import STAGE, is_within
from unstep.history.stage import Stage
from unstep.history.undo.moves import applied_bases, net_spans
from unstep.history.undo.recovery import settled
from unstep.history.undo.requests import RestoreRequest, Targets, lasting, named
from unstep.history.undo.restorer import Restorer
from unstep.sessions.entries import PromptEntry, RestoreEntry, Span, UndoState
from unstep.sessions.locks import turn_lock
from unstep.sessions.timeline import StepRecord

PREVIEWED_FILES = 50


@dataclass(frozen=True)
class Preview:
    report: RestoreReport
    diffs: list[FileDiff]
    later_turns: int


class History:
    def __init__(self, recorder: Recorder, warnings: Callable[[], Sequence[str]] = tuple) -> None:
        self.recorder = recorder
        self._log = recorder.log
        self._timeline = recorder.log.timeline
        self._restorer = Restorer(recorder)
        self._targets = Targets(recorder.project, recorder.log)
        self._warnings = warnings

    def step(self, number: int) -> StepRecord:
        return self._targets.step(number)

    def turn_entry(self, number: int) -> int:
        return self._targets.turn_entry(number)

    async def undo(
        self,
        step: int | None = None,
        paths: Sequence[str] = (),
        on_conflict: OnConflict = "stop",
        dry_run: bool = False,
        *,
        tell_model: bool = True,
    ) -> RestoreReport:
        async with settled(self.recorder):
            restore = self._targets.undo(step, paths)
            restore.note = None if tell_model else ""
            return await self._carry_out(restore, on_conflict, dry_run)

    async def redo(self, on_conflict: OnConflict = "stop", dry_run: bool = False) -> RestoreReport:
        async with settled(self.recorder):
            restore = self._targets.redo()
            return await self._carry_out(restore, on_conflict, dry_run)

    async def rewind(
        self,
        entry_id: int,
        code: bool = True,
        conversation: bool = True,
        exact: bool = False,
        on_conflict: OnConflict = "stop",
        dry_run: bool = False,
    ) -> RestoreReport:
        """Go back to how things were just before that entry."""
        async with settled(self.recorder):
            restore = self._targets.rewind(entry_id, code=code, conversation=conversation, exact=exact)
            return await self._carry_out(restore, on_conflict, dry_run)

    async def take_back_turn(self, prompt: PromptEntry) -> RestoreReport:
        """So that it can be tried again."""
        async with settled(self.recorder):
            return await self._carry_out(self._targets.retry(prompt), "stop", dry_run=False)

    async def preview(self, entry_id: int, exact: bool = False) -> Preview:
        """What restoring the code would do."""
        async with self.recorder.writing:
            restore = self._targets.rewind_code(entry_id, exact)
            plan = await self._restorer.plan(restore.moves, "stop")
            diffs = await asyncio.to_thread(lambda: list(islice(plan.diffs(), PREVIEWED_FILES)))
        later_turns = sum(turn.entry_id > entry_id for turn in self._log.turns())
        return Preview(self._annotated(plan.report(restore.action), restore), diffs, later_turns)

    def _annotated(self, report: RestoreReport, restore: RestoreRequest) -> RestoreReport:
        warnings = list(self._warnings()) if restore.moves else []
        if restore.moves and all(move.place == STAGE for move in restore.moves):
            warnings.append("only the staged copy is affected; review shows what now waits to be applied")
        elif restore.moves and not (report.changes or report.skipped or report.held_back):
            warnings.append("the files were already that way, so none changed")
        again = [str(n) for n, state in restore.reversals.items() if not state.whole and self.step(n).undone]
        if again and restore.kind == "rewind":
            warnings.append(f"it repeats what had not been undone by then: step {listed(again)}")
        if not restore.exact:
            warnings += [
                f"{named(step)} started a job; what it wrote between steps goes only with `rewind --exact`"
                for step in restore.crossed
                if step.starts_job
            ]
        known = {
            "steps": tuple(restore.reversals),
            "irreversible": lasting(restore.crossed),
            "warnings": tuple(warnings),
            "conversation": restore.conversation,
            "prompt": restore.prompt,
        }
        return report.model_copy(update=known)

    async def _carry_out(self, restore: RestoreRequest, on_conflict: OnConflict, dry_run: bool) -> RestoreReport:
        moves_conversation = restore.head is not None and not dry_run
        with turn_lock(self.recorder.project.sessions_folder, self._log.id) if moves_conversation else nullcontext():
            return await self._restore(restore, "force" if restore.exact else on_conflict, dry_run)

    async def _restore(self, restore: RestoreRequest, on_conflict: OnConflict, dry_run: bool) -> RestoreReport:
        plan = await self._restorer.plan(restore.moves, on_conflict)
        report = self._annotated(plan.report(restore.action), restore)
        report = plan.with_warning(report, way_back="undo" if restore.kind == "redo" else "redo")
        if report.conflicts or dry_run:
            return report
        report = report.model_copy(update={"applied": True})
        note = restore.note
        if note is None or report.skipped or report.uncovered or (restore.head is not None and report.irreversible):
            note = note_for_model(report)
        entry = RestoreEntry(
            parent=restore.head,
            kind=restore.kind,
            action=restore.action,
            reversals=self._noting_skipped(restore.reversals, report.skipped),
            reverses=restore.reverses,
            left=None if restore.head is None else self._log.head,
            forced=bool(plan.overwritten),
            note=note,
        )
        await self._restorer.apply(plan, entry)
        await Stage(self.recorder).rebase(applied_bases(map(self.step, restore.reversals)))
        return plan.as_applied(report)

    def _noting_skipped(self, reversals: dict[int, UndoState], skipped: Sequence[str]) -> dict[int, UndoState]:
        noted = dict(reversals)
        for number in (number for number, reversal in reversals.items() if skipped and reversal.whole):
            left = tuple(path for path in self.step(number).changed if is_within(path, frozenset(skipped)))
            noted[number] = UndoState(whole=True, skipped=left)
        return noted

    async def diff(self, step: int | None = None) -> list[FileDiff]:
        """What one step changed, or the net change of all that are not undone."""
        self._log.refresh()
        if step is None:
            return await self._diffs(net_spans([other for other in self._timeline.steps.values() if other.undoable]))
        own, *helped = self._timeline.with_subagent_steps(self.step(step))
        return await self._diffs(net_spans(helped) if helped else own.spans)

    async def _diffs(self, spans: Sequence[Span]) -> list[FileDiff]:
        trees = self.recorder.trees
        trees.require(snapshot for span in spans for snapshot in (span.before, span.after))
        diffs = await asyncio.to_thread(lambda: [diff for span in spans for diff in trees.diffs(span)])
        return sorted(diffs, key=lambda diff: diff.path)

    async def compare_attempts(self) -> list[FileDiff]:
        """From the first attempt's files to today's."""
        first = self._targets.snapshots_before(self._targets.retry_entry())
        trees = self.recorder.trees
        return await self._diffs(
            [Span(place=at, before=was, after=await trees.capture(at)) for at, was in first.items()]
        )

    async def keep_first_attempt(self, on_conflict: OnConflict = "stop") -> RestoreReport:
        return await self.rewind(self._targets.retry_entry(), on_conflict=on_conflict)
