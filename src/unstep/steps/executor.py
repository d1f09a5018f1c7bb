"""The way of every tool call: validate, score, approve, snapshot, run confined, snapshot, record."""

import asyncio
import os
import time
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from unstep.core.approval import Approver, Score
from unstep.core.changes import Changes, FileDiff
from unstep.core.effects import AwaitsJob, FeedsJob, Inert, Runs, Writes
from unstep.core.errors import SnapshotError, ToolError
from unstep.core.events import Noticed, OutputStreamed, StepFinished, StepOutcome, StepStarted
from unstep.core.messages import UserMessage
from unstep.core.options import Mode
from unstep.core.outline import work_paths
from unstep.history.history import History
from unstep.history.mirror_queue import MirrorQueue
from unstep.history.snapshotter import PROJECT
from unstep.models.providers import with_settings
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import (
    LastingEntry,
    NoteEntry,
    Place,
    PromptEntry,
    Span,
    StepStartEntry,
)
from unstep.steps.asking import Denied, Proposal
from unstep.steps.checks import note_result
from unstep.steps.gate import Gate, Permit, may_write
from unstep.steps.hooks import has_hooks, run_with_hooks
from unstep.steps.step import Caller, Running, StepResult
from unstep.steps.suspension import suspending_with
from unstep.steps.watching import JobWatcher
from unstep.system.tasks import closing, uninterrupted
from unstep.system.write_record import WriteRecord
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.location import written_paths
from unstep.tools.shell.jobs import Jobs
from unstep.tools.workspace import Workspace

DIFFED_FILES = 5
READING_TIMEOUT = 2.0  # a read is not held up for longer by a first capture
INTERRUPTED = "The user interrupted this step."


def open_executor(
    history: History, folder: Path, approver: Approver | None = None, mode: Mode = "auto", jobs: Jobs | None = None
) -> AbstractAsyncContextManager["Executor"]:
    """All that running a step needs. Closing it ends the jobs."""
    project, secrets = history.project, history.log.secrets
    secrets.add([os.environ.get("UNSTEP_API_KEY", "")])
    providers = with_settings(project.settings.providers).values()
    secrets.add((os.environ.get(name, "").strip() for each in providers for name in each.key_variables), in_use=False)
    workspace = Workspace(
        project.root, project.inner(folder), dict(os.environ), history.log.scratch, jobs=jobs or Jobs(), secrets=secrets
    )
    workspace.withhold_keys()
    return closing(Executor(history, Gate(project, approver, mode), workspace))


class Executor:
    """Runs the steps of one session."""

    def __init__(self, history: History, gate: Gate, workspace: Workspace) -> None:
        self.history, self.gate, self.workspace = history, gate, workspace
        self._recorder, self._snapshotter, self._emit = history.recorder, history.snapshotter, history.emit
        self._hooks = history.project.settings.hooks
        self._mirror = MirrorQueue(history.project, history.log.id, history.lock)
        self._watcher = JobWatcher(history)
        self._staged_in_turn: int | None = None
        self._sandbox_named = False

    async def run_own(self, tool: Tool, typed: str = "") -> StepFinished:
        """The user's own command, as a turn of one step. It works on their real files in every mode."""
        turn = self._recorder.begin_turn(PromptEntry(turn=0, text=typed or f"!{tool.title()}")).turn
        workspace = replace(self.workspace)
        result = await self.execute(tool, Caller(workspace, turn, actor="user"))
        self.workspace.cwd = workspace.cwd
        note = f"[The user ran `{typed or tool.title()}`:\n{result.describe()}]"
        self.history.log.append(NoteEntry(message=UserMessage.of(note)))
        return result.event

    async def execute(self, tool: Tool, caller: Caller, call_id: str = "") -> StepResult:
        """Always returns, and has then recorded the step. An interrupt arrives at the caller's next `await`."""
        number = self._recorder.next_step()
        run = Running(number, caller, Proposal(tool, Inert(), caller.workspace, call_id, number))
        self._emit(StepStarted(**run.identity(), **run.location()))
        interrupted = False
        outcome: StepOutcome
        async with AsyncExitStack() as held:
            try:
                output = await self._admit_and_run(run, held)
                outcome = "failed" if output.failed else "ok"
            except (ToolError, SnapshotError) as error:
                output = Output(
                    f"{error.message}\n{error.hint}".strip(),
                    display=error.message if run.caller.actor == "model" else None,
                )
                run.refused_by = error.by if isinstance(error, Denied) else None
                outcome = "denied" if run.refused_by else "failed"
            except asyncio.CancelledError:
                output, outcome, interrupted = (
                    Output(f"{run.tail}\n{INTERRUPTED}".strip(), display=run.tail),
                    "interrupted",
                    True,
                )
            except Exception as error:  # a tool's bug must not leave the step open, or the call without a result
                output, outcome = Output(f"The step failed: {type(error).__name__}: {error}"), "failed"
            event = await uninterrupted(self._finish(run, outcome, output))
        self._emit(event)
        if interrupted and (task := asyncio.current_task()):
            task.uncancel()
            task.cancel()
        return StepResult(event, run.proposal.effect, output.images)

    async def _admit_and_run(self, run: Running, held: AsyncExitStack) -> Output:
        """Leaves the locks of a step that writes in `held`."""
        while True:
            await self.choose_tree(run.caller)
            permit, seen = await self._assess(run), self._snapshotter.latest.get(PROJECT)
            run.catastrophic = permit.risk.score == Score.CATASTROPHIC
            if run.caller.actor == "model":
                await self.gate.admit(run.proposal, permit)
            run.writes = permit.writes or self._is_hooked(run)
            if not run.writes:
                spans = await self._snapshot_for_reading(permit.places[0])
                if isinstance(run.proposal.effect, Runs) and permit.policy.write_project:  # for its scratch files
                    run.writes = bool(spans) and self._watcher.sees(run.caller.workspace.jobs.running())
                    permit = replace(permit, policy=replace(permit.policy, write_project=run.writes))
                return await self._run(run, permit, spans)
            await held.enter_async_context(self.history.lock.held(briefly=isinstance(run.proposal.effect, Writes)))
            try:
                spans = await self._snapshot_for_writing(permit)
            except SnapshotError as error:
                if run.caller.actor != "model":
                    raise
                self._emit(Noticed(text=str(error), level="warning"))
                return await self._run(run, await self.gate.admit_unprotected(run.proposal, permit, error.message), ())
            # While it waited, the mode may have changed, a link may have moved, or a file outgrown the budget.
            asked = permit.risk.ask or permit.folders or permit.mode != "auto"
            if not asked and self.gate.mode == "auto" and [span.before for span in spans] == [seen]:
                return await self._run(run, permit, spans)
            if permit.covers(current := await self._assess(run)):
                return await self._run(run, current, spans)
            await held.aclose()

    async def choose_tree(self, caller: Caller) -> None:
        """Point the caller's workspace at the project, or in review mode at the stage."""
        workspace = caller.workspace
        if self.gate.mode != "review" or caller.actor == "user":
            workspace.stage = None
            return
        if self._staged_in_turn != caller.turn:
            async with self.history.recovery.settled():
                await self.history.stage.prepare()
            self._staged_in_turn = caller.turn
        workspace.stage = self.history.project.stage_folder
        workspace.stage_mounted = self.gate.sandbox.mounts_stage

    async def _assess(self, run: Running) -> Permit:
        effect = run.proposal.tool.effect(run.caller.workspace)
        run.proposal = replace(run.proposal, effect=effect)
        own = run.caller.actor != "model"
        # The user's own command asks nothing, so it can wait for its own snapshot to learn what is uncovered.
        knowable = not own or PROJECT in self._snapshotter.latest
        uncovered = await self._coverage() if may_write(effect) and knowable else ()
        return await self.gate.assess(run.proposal, uncovered, own=own)

    def _is_hooked(self, run: Running) -> bool:
        acts = run.caller.actor == "model" and not isinstance(run.proposal.effect, Inert) and self.gate.mode != "plan"
        return acts and has_hooks(self._hooks, run.proposal.tool.name)

    async def _coverage(self) -> tuple[str, ...]:
        """The paths that undo does not cover, as last seen."""
        snapshotter = self._snapshotter
        with suppress(SnapshotError):  # the snapshot before the step will meet it again
            return snapshotter.uncovered(snapshotter.latest.get(PROJECT) or await snapshotter.capture(PROJECT))
        return ()

    async def _snapshot_for_writing(self, permit: Permit) -> tuple[Span, ...]:
        await self.history.recovery.run()
        spans = await self._recorder.snapshot(permit.places)
        if any(self._snapshotter.uncovered(span.before) for span in spans if span.place.kind == "outside"):
            raise SnapshotError("The paths outside the project could not all be saved.")
        return spans

    async def _snapshot_for_reading(self, place: Place) -> tuple[Span, ...]:
        with suppress(SnapshotError, TimeoutError):
            async with asyncio.timeout(None if place in self._snapshotter.latest else READING_TIMEOUT):
                return await self._recorder.snapshot([place])
        return ()

    def _begin(self, run: Running, spans: tuple[Span, ...], irreversible: tuple[str, ...]) -> None:
        effect, caller = run.proposal.effect, run.caller
        self._recorder.begin(
            StepStartEntry(
                **run.identity(),
                **run.location(),
                turn=caller.turn,
                actor=caller.actor,
                spans=spans,
                writes=run.writes,
                starts_job=isinstance(effect, Runs) and effect.background and bool(spans),
                irreversible=irreversible,
            )
        )
        run.began, run.started, run.jobs = True, time.monotonic(), caller.workspace.jobs.list()

    async def _run(self, run: Running, permit: Permit, spans: tuple[Span, ...]) -> Output:
        def stream(text: str) -> None:
            run.tail = (run.tail + text)[-2000:]
            self._emit(OutputStreamed(step=run.number, text=text))

        proposal = run.proposal

        def note_lasting(effect: str) -> None:
            self.history.log.append(LastingEntry(step=run.number, effect=effect))

        record = self._start_record(run, permit) if run.writes else None
        run.policy = policy = replace(
            permit.policy, record=record, overseer=self.gate.overseer(proposal, permit, note_lasting)
        )
        self._begin(run, spans, permit.irreversible)
        if run.writes and spans:
            await self._recorder.secure(run.number)
        step = StepContext(run.number, proposal.workspace, self.gate.confine(policy), stream)
        if isinstance(proposal.effect, Runs) and not policy.approved:
            self._name_weak_sandbox()
        if run.writes and self._is_hooked(run):
            hook_step = replace(
                step, confine=self.gate.confine(replace(permit.policy, approved=True, write_project=True))
            )
            output = await run_with_hooks(self._hooks, proposal, step, hook_step)
        elif run.writes and isinstance(proposal.effect, Runs):
            with suspending_with(partial(self._recorder.paused, run.number)):
                output = await proposal.tool.run(step)
        else:
            output = await proposal.tool.run(step)
        return self._explained(output, policy, output.text) if isinstance(proposal.effect, Runs) else output

    def _explained(self, output: Output, policy: Policy, printed: str) -> Output:
        facts, advice = (
            self.gate.sandbox.explain(policy, printed, failed=output.failed) if not policy.unlimited else ("", "")
        )
        if not facts:
            return output
        shown = output.text if output.display is None else output.display
        return replace(output, text=f"{output.text}\n[{facts} {advice}]", display=f"{shown}\n{facts}".strip())

    def _start_record(self, run: Running, permit: Permit) -> WriteRecord | None:
        """If all that the step writes can be known."""
        record, effect, workspace = self._recorder.record(run.number), run.proposal.effect, run.proposal.workspace
        # Outside the sandbox, a command can have a daemon or `sudo` write for it.
        visible = isinstance(effect, AwaitsJob | FeedsJob) or (
            isinstance(effect, Runs) and (effect.background or not permit.policy.approved)
        )
        if self._is_hooked(run):
            record.discard()
        elif isinstance(effect, Writes):
            record.start(*(name for path in effect.paths for name in written_paths(workspace, path)))
        elif visible and self._watcher.sees(workspace.jobs.running()):  # else the step stands in for the jobs too
            record.start()
            return record
        else:
            record.discard()
        return None

    def _name_weak_sandbox(self) -> None:
        if self.gate.sandbox.limits and not self._sandbox_named:
            self._sandbox_named = True
            self._emit(Noticed(text=self.gate.sandbox.limits, level="warning"))

    async def _finish(self, run: Running, outcome: StepOutcome, output: Output) -> StepFinished:
        seconds = time.monotonic() - run.started
        if not run.began:
            run.writes = False
            self._begin(run, (), ())
        changes = await self._recorder.end(run.number, outcome)
        record = self.history.log.timeline.steps[run.number]
        if record.starts_job and (
            job := next((j for j in run.caller.workspace.jobs.list() if j not in run.jobs), None)
        ):
            self._watcher.watch(run.number, job, run.policy)
        if isinstance(run.proposal.effect, AwaitsJob | FeedsJob):
            with suppress(SnapshotError):
                await self._recorder.jobs.catch_up()
            output = output.with_note(self._watcher.news())
            for policy in self._watcher.policies:
                output = self._explained(output, policy, "")
        if before := next((span.before for span in record.began if span.place == PROJECT), None):
            self._mirror.add(run.number, before)
        return StepFinished(
            **run.identity(),
            outcome=outcome,
            output=output.text,
            changed=changes.paths,
            changes=changes,
            diffs=await self._diffs(record.spans, changes),
            exit_status=output.exit_status,
            seconds=round(seconds, 3),
            irreversible=record.irreversible,
            refused_by=run.refused_by,
            catastrophic=run.catastrophic,
            display=output.display,
            summary=output.summary,
            check=note_result(self.history.log, record, run.proposal, output),
        )

    async def _diffs(self, spans: tuple[Span, ...], changes: Changes) -> tuple[FileDiff, ...]:
        if not 0 < len(work_paths(changes)) <= DIFFED_FILES:
            return ()
        skip = (*changes.generated, *changes.by_products)
        spans = tuple(span.model_copy(update={"skip": span.skip + skip}) for span in spans)
        diffs = (diff for span in spans for diff in self._snapshotter.diffs(span))
        with suppress(SnapshotError):
            return await asyncio.to_thread(lambda: tuple(islice(diffs, DIFFED_FILES)))
        return ()

    async def close(self) -> None:
        await self.workspace.jobs.close()
        await self._watcher.close()
        await self._mirror.close()
        self.gate.close()
