"""Undo, redo and rewind. Slash commands, subcommands and the model's `undo` tool all come here."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from itertools import islice
from typing import NamedTuple

from unstep.core.changes import Diff, FileDiff, RestoreKind, RestoreReport
from unstep.core.errors import UnstepError
from unstep.core.events import Emit, Event, Noticed
from unstep.core.options import OnConflict
from unstep.core.reports import note_for_model
from unstep.core.text import counted, listed, size
from unstep.history.other_sessions import WriteLock
from unstep.history.project import Project
from unstep.history.recorder import Recorder
from unstep.history.repair import Repaired, repair
from unstep.history.retention import Retention
from unstep.history.review import Review
from unstep.history.snapshotter import STAGE, Snapshotter
from unstep.history.stage import Stage
from unstep.history.undo.moves import applied_bases, net_spans
from unstep.history.undo.recovery import Recovery
from unstep.history.undo.requests import Requests, RestoreRequest, lasting
from unstep.history.undo.restorer import Restorer
from unstep.sessions.entries import PromptEntry, RestoreEntry, Span
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import turn_lock
from unstep.sessions.timeline import StepRecord
from unstep.snapshots.errors import DamagedStore, DiskFull
from unstep.system.tasks import closing

PREVIEWED_FILES = 200

Build = Callable[[Requests], RestoreRequest]  # called once nothing else can write
StillWriting = Callable[[], Sequence[str]]  # a warning for each thing that could change files right after a restore


class Preview(NamedTuple):
    """What a restore would do to the files."""

    report: RestoreReport
    diffs: list[FileDiff]


def open_history(
    project: Project, log: SessionFile, emit: Emit, *, watch: bool = False, still_writing: StillWriting = tuple
) -> AbstractAsyncContextManager["History"]:
    """With `watch`, changes are followed as they happen, which pays off over many snapshots."""
    history = History(project, log, emit, watch, still_writing)
    damaged = [f"Passed over {counted(log.damaged_lines, 'damaged line')} in {log.path}."] if log.damaged_lines else []
    for warning in (*project.warnings, *damaged):
        history.emit(Noticed(text=warning, level="warning"))
    return closing(history)


class History:
    """One session's steps and the ways back through them. It needs no model, and runs no tool."""

    def __init__(
        self, project: Project, log: SessionFile, emit: Emit, watch: bool, still_writing: StillWriting
    ) -> None:
        self.project, self.log = project, log
        self._listener, self._still_writing = emit, still_writing
        self.lock = WriteLock(project.folder, self.emit)
        self.snapshotter = Snapshotter(project, self.emit, watch=watch)
        self.recorder = Recorder(project, log, self.snapshotter, self.emit)
        self._restorer = Restorer(project, log, self.snapshotter, self.emit)
        self.recovery = Recovery(log, self.recorder, self._restorer, self.lock)
        self.stage = Stage(project, self.snapshotter, self._restorer)
        self.review = Review(project, log, self.snapshotter, self.recorder, self._restorer, self.recovery, self.stage)
        self._requests = Requests(project, log)
        self.step, self.turn_entry = self._requests.step, self._requests.turn_entry
        self.turns_left_by_redo = self._requests.turns_left_by_redo

    def emit(self, event: Event) -> None:
        self._listener(self.log.secrets.hide(event))

    def warn(self, text: str) -> None:
        self.emit(Noticed(text=text, level="warning"))

    async def refresh(self) -> None:
        """Take in what other processes did, and finish what a dead one left."""
        self.log.refresh()
        if not self.lock.local.locked():  # whoever holds it has just done that
            async with self.lock.local:
                await self.recovery.run()

    def name_uncovered(self, snapshot: str) -> None:
        if uncovered := self.project.store.uncovered(snapshot):
            names = listed([f"{item.path} ({size(item.size)})" for item in uncovered], 4)
            text = f"Undo covers {self.project.root} except {names}. `agent doctor` says why."
            self.emit(Noticed(text=text, level="warning"))

    async def undo(
        self,
        step: int | None = None,
        paths: Sequence[str] = (),
        on_conflict: OnConflict = "stop",
        dry_run: bool = False,
        *,
        tell_model: bool = True,
        delete_uncovered: bool = False,
    ) -> RestoreReport:
        async with self.recovery.settled() as finished:
            if finished and finished.kind == "undo" and step in (None, *finished.reversals):
                return _done_by_recovery(finished)
            restore = self._requests.undo(step, paths)
            restore.note = None if tell_model else ""
            return await self._carry_out(restore, on_conflict, dry_run, delete_uncovered)

    async def redo(self, on_conflict: OnConflict = "stop", dry_run: bool = False) -> RestoreReport:
        async with self.recovery.settled() as finished:
            if finished and finished.kind == "redo":
                return _done_by_recovery(finished)
            return await self._carry_out(self._requests.redo(), on_conflict, dry_run)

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
        build = partial(Requests.rewind, entry_id=entry_id, code=code, conversation=conversation, exact=exact)
        return await self.restore(build, on_conflict, dry_run)

    async def take_back_turn(self, prompt: PromptEntry) -> RestoreReport:
        """So that it can be tried again."""
        async with self.recovery.settled():
            return await self._carry_out(self._requests.retry(prompt), "stop", dry_run=False)

    async def restore(
        self, build: Build, on_conflict: OnConflict = "stop", dry_run: bool = False, *, delete_uncovered: bool = False
    ) -> RestoreReport:
        async with self.recovery.settled():
            return await self._carry_out(build(self._requests), on_conflict, dry_run, delete_uncovered)

    async def preview(self, build: Build) -> Preview:
        async with self.lock.local:
            await self.recorder.jobs.catch_up()
            restore = build(self._requests)
            plan = await self._restorer.plan(restore.moves, "stop")
            diffs = await asyncio.to_thread(lambda: list(islice(plan.diffs(), PREVIEWED_FILES)))
        return Preview(self._annotated(plan.report(restore.kind, restore.subject), restore), diffs)

    def _annotated(self, report: RestoreReport, restore: RestoreRequest) -> RestoreReport:
        warnings = [*(self._still_writing() if restore.moves else ()), *restore.warnings]
        taken = [self.step(n) for n, state in restore.reversals.items() if state.whole or state.paths]
        taken = taken if restore.kind in ("undo", "rewind") and not restore.exact else []
        telling = report.changes or report.skipped or report.held_back or report.deleted_for_good
        if restore.moves and all(move.place == STAGE for move in restore.moves):
            warnings.append("only the staged copy is affected; review shows what now waits to be applied")
        elif restore.moves and not (telling or restore.local_only):
            warnings.append("no file had to change")
        again = [str(n) for n, state in restore.reversals.items() if not state.whole and self.step(n).undone]
        if again and restore.command == "rewind":
            warnings.append(f"it repeats what had not been undone by then: step {listed(again)}")
        if not restore.exact:
            warnings += [
                f"{step.name} started a job; what it wrote between steps goes only with `rewind --exact`"
                for step in restore.crossed
                if step.has_unseen_job
            ]
        changed = {*report.changes.paths}  # a job's work, which goes back with its own step
        known = {
            "steps": tuple(restore.reversals),
            "irreversible": lasting(restore.crossed),
            "warnings": tuple(warnings),
            "meanwhile": tuple(dict.fromkeys(name for step in taken for name in step.meanwhile if name not in changed)),
            "unrecorded": tuple(step.number for step in taken if not step.recorded and step.category != "review"),
            "local_only": restore.local_only,
            "conversation": restore.conversation,
            "prompt": restore.prompt,
        }
        return report.model_copy(update=known)

    async def _carry_out(
        self, restore: RestoreRequest, on_conflict: OnConflict, dry_run: bool, delete_uncovered: bool = False
    ) -> RestoreReport:
        moves_conversation = restore.head is not None and not dry_run
        with turn_lock(self.project.sessions_folder, self.log.id) if moves_conversation else nullcontext():
            on_conflict = "force" if restore.exact else on_conflict
            try:
                return await self._restore(restore, on_conflict, dry_run, delete_uncovered)
            except DamagedStore:
                self.warn(f"The undo store was damaged. {await self.repair()}")
                return await self._restore(restore, on_conflict, dry_run, delete_uncovered)

    async def repair(self) -> Repaired:
        return await repair(self.project, self.snapshotter)

    async def _restore(
        self, restore: RestoreRequest, on_conflict: OnConflict, dry_run: bool, delete_uncovered: bool
    ) -> RestoreReport:
        plan = await self._restorer.plan(restore.moves, on_conflict)
        # An exact rewind takes the user's own files for a step's, and a redo has no step's output to remove.
        leftovers = plan.leftovers if restore.command in ("undo", "rewind") and not restore.exact else ()
        left = {"leftovers": leftovers}
        if leftovers and delete_uncovered and not (dry_run or plan.report().conflicts):
            await self._restorer.delete_leftovers(plan)
            plan, left = await self._restorer.plan(restore.moves, on_conflict), {"deleted_for_good": leftovers}
        report = self._annotated(plan.report(restore.kind, restore.subject).model_copy(update=left), restore)
        report = plan.with_warning(report, way_back="undo" if restore.command == "redo" else "redo")
        if report.conflicts or dry_run:
            return report
        report = report.model_copy(update={"applied": True})
        note = restore.note
        if note is None or report.skipped or report.uncovered or (restore.head is not None and report.irreversible):
            note = note_for_model(report)
        entry = RestoreEntry(
            parent=restore.head,
            kind=restore.command,
            action=report.action,
            subject=report.subject,
            reversals=restore.reversals,
            reverses=restore.reverses,
            left=None if restore.head is None else self.log.head,
            forced=bool(plan.overwritten),
            note=note,
        )
        try:
            await self._restorer.apply(plan, entry)
        except DiskFull as error:
            if report.leftovers:
                error.hint = f"Add --delete-uncovered to make room: it deletes {listed(report.leftovers)} for good."
            raise
        await self.stage.rebase(applied_bases(map(self.step, restore.reversals)))
        return plan.as_applied(report)

    async def diff(self, step: int | None = None, *, fold: bool = False) -> Diff:
        """What one step changed, or the net change of all that are not undone."""
        await self.refresh()
        if step is None:
            return await self.diff_of(self.log.timeline.steps.values(), fold=fold)
        own, *delegated = self.log.timeline.with_subagent_steps(self.step(step))
        return await self._diff(
            net_spans([own, *delegated]) if delegated or own.parts[1:] else own.spans, own.touched.git, fold
        )

    async def diff_of(self, steps: Iterable[StepRecord], *, fold: bool = True) -> Diff:
        """The net change of those that are not undone."""
        return await self._diff(net_spans([step for step in steps if step.undoable]), fold=fold)

    async def _diff(self, spans: Sequence[Span], git: tuple[str, ...] = (), fold: bool = True) -> Diff:
        self.snapshotter.require(snapshot for span in spans for snapshot in (span.before, span.after))
        return await asyncio.to_thread(self.snapshotter.diff, spans, git, fold=fold)

    async def compare_attempts(self) -> Diff:
        """From the first attempt's files to today's."""
        first = self._requests.snapshots_before(self._requests.retry_entry()).items()
        return await self._diff(
            [Span(place=at, before=was, after=await self.snapshotter.capture(at)) for at, was in first]
        )

    async def keep_first_attempt(self, on_conflict: OnConflict = "stop") -> RestoreReport:
        return await self.rewind(self._requests.retry_entry(), on_conflict=on_conflict)

    async def close(self) -> None:
        added_to = self.recorder.owns and bool(self.log.entries)
        try:
            await asyncio.gather(self.recorder.close(), asyncio.to_thread(self.project.leave))
            await asyncio.to_thread(self.snapshotter.close)
        finally:
            self.recorder.disown()
        if added_to:
            with suppress(UnstepError, OSError):  # `agent gc` reports what keeps it from pruning
                if (pruned := await asyncio.to_thread(Retention(self.project).prune_if_due)) and pruned.notice:
                    self.warn(pruned.notice)


def _done_by_recovery(entry: RestoreEntry) -> RestoreReport:
    """Whoever repeats a command that was cut off wants it finished, and not done a second time."""
    kind: RestoreKind = "undo" if entry.kind == "undo" else "redo"
    return RestoreReport(kind=kind, subject=entry.subject or "it", applied=True, steps=tuple(entry.reversals))
