"""The one way in which anything takes effect: validate, score, approve, snapshot, run confined, snapshot, record."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from unstep.core.approval import Score
from unstep.core.changes import Changes, FileDiff
from unstep.core.effects import Effect, Inert, Runs, Writes
from unstep.core.errors import SnapshotError, ToolError
from unstep.core.events import Noticed, OutputStreamed, StepFinished, StepOutcome, StepStarted
from unstep.core.messages import Image
from unstep.core.reports import describe_changes
from unstep.history.mirror_queue import MirrorQueue
from unstep.history.recorder import Recorder
from unstep.history.snapshotter import PROJECT
from unstep.history.stage import Stage
from unstep.history.undo.recovery import recover
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import Actor, Place, Span, StepStartEntry
from unstep.steps.gate import Denied, Gate, Permit, Proposal, may_write
from unstep.steps.hooks import has_hooks, run_with_hooks
from unstep.system.tasks import uninterrupted
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.workspace import Workspace

DIFFED_FILES = 5
LISTED_PATHS = 30
READING_TIMEOUT = 2.0  # a read is not held up for longer by a first capture
INTERRUPTED = "The user interrupted this step."


@dataclass(frozen=True)
class Caller:
    workspace: Workspace
    turn: int
    actor: Actor = "model"
    helper: int | None = None


@dataclass(frozen=True)
class StepResult:
    event: StepFinished
    effect: Effect
    images: tuple[Image, ...] = ()

    def describe(self) -> str:
        """What the model is told of the step."""
        changes = describe_changes(self.event.changes, LISTED_PATHS)
        return (self.event.output or "(no output)") + (f"\n[Step {self.event.step} {changes}]" if changes else "")


@dataclass
class _Run:
    """One step on its way through."""

    number: int
    caller: Caller
    proposal: Proposal
    began: bool = False
    writes: bool = False
    started: float = field(default_factory=time.monotonic)
    tail: str = ""  # of its output, for when it is interrupted


class Executor:
    def __init__(self, recorder: Recorder, gate: Gate) -> None:
        self.recorder = recorder
        self.gate = gate
        self._emit = recorder.emit
        self._hooks = recorder.project.settings.hooks
        self._mirror = MirrorQueue(recorder)
        self._staged_in_turn: int | None = None
        self.policies: dict[int, Policy] = {}  # of the steps that are running
        self._sandbox_named = False

    async def execute(self, tool: Tool, caller: Caller, call_id: str = "") -> StepResult:
        """Always returns, and has then recorded the step. An interrupt arrives at the caller's next `await`."""
        run = _Run(self.recorder.next_step(), caller, Proposal(tool, Inert(), caller.workspace, call_id))
        self._emit(
            StepStarted(step=run.number, tool=tool.name, title=tool.title(), call_id=call_id, helper=caller.helper)
        )
        interrupted = False
        outcome: StepOutcome
        async with AsyncExitStack() as held:
            try:
                output = await self._admit_and_run(run, held)
                outcome = "failed" if output.failed else "ok"
            except (ToolError, SnapshotError) as error:
                output = Output(f"{error.message}\n{error.hint}".strip())
                outcome = "denied" if isinstance(error, Denied) else "failed"
            except asyncio.CancelledError:
                output, outcome, interrupted = Output(f"{run.tail}\n{INTERRUPTED}".strip()), "interrupted", True
            except Exception as error:  # a tool's bug must not leave the step open, or the call without a result
                output, outcome = Output(f"The step failed: {type(error).__name__}: {error}"), "failed"
            event = await uninterrupted(self._finish(run, outcome, output))
        self._emit(event)
        if interrupted and (task := asyncio.current_task()):
            task.uncancel()
            task.cancel()
        return StepResult(event, run.proposal.effect, output.images)

    async def _admit_and_run(self, run: _Run, held: AsyncExitStack) -> Output:
        """Leaves the locks of a step that writes in `held`."""
        while True:
            await self.choose_tree(run.caller)
            permit = await self._assess(run)
            if run.caller.actor == "model":
                await self.gate.admit(run.proposal, permit)
            run.writes = permit.writes or self._is_hooked(run)
            if not run.writes:
                return await self._run(run, permit, await self._snapshot_for_reading(permit.places[0]))
            await held.enter_async_context(self._writing(run.proposal.effect))
            try:
                spans = await self._snapshot_for_writing(permit)
            except SnapshotError as error:
                if run.caller.actor != "model":
                    raise
                self._emit(Noticed(text=str(error), level="warning"))
                return await self._run(run, await self.gate.admit_unprotected(run.proposal, permit, error.message), ())
            # While it waited, the mode may have changed, a link may have moved, or a file outgrown the budget.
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
            async with self.recorder.alone():
                await Stage(self.recorder).prepare()
            self._staged_in_turn = caller.turn
        workspace.stage = self.recorder.project.stage_folder
        workspace.stage_mounted = self.gate.sandbox.mounts_stage

    async def _assess(self, run: _Run) -> Permit:
        effect = run.proposal.tool.effect(run.caller.workspace)
        run.proposal = replace(run.proposal, effect=effect)
        own = run.caller.actor != "model"
        # The user's own command asks nothing, so it can wait for its own snapshot to learn what is uncovered.
        knowable = not own or PROJECT in self.recorder.trees.latest
        uncovered = await self._coverage() if may_write(effect) and knowable else ()
        return await self.gate.assess(run.proposal, uncovered, own=own)

    def _is_hooked(self, run: _Run) -> bool:
        acts = run.caller.actor == "model" and not isinstance(run.proposal.effect, Inert) and self.gate.mode != "plan"
        return acts and has_hooks(self._hooks, run.proposal.tool.name)

    async def _coverage(self) -> tuple[str, ...]:
        """The paths that undo does not cover, as last seen."""
        trees = self.recorder.trees
        with suppress(SnapshotError):  # the snapshot before the step will meet it again
            return trees.uncovered(trees.latest.get(PROJECT) or await trees.capture(PROJECT))
        return ()

    @asynccontextmanager
    async def _writing(self, effect: Effect) -> AsyncIterator[None]:
        async with self.recorder.writing, self.recorder.other_sessions.excluded(briefly=isinstance(effect, Writes)):
            yield

    async def _snapshot_for_writing(self, permit: Permit) -> tuple[Span, ...]:
        await recover(self.recorder)
        spans = await self.recorder.snapshot(permit.places)
        if any(self.recorder.trees.uncovered(span.before) for span in spans if span.place.kind == "outside"):
            raise SnapshotError("The paths outside the project could not all be saved.")
        return spans

    async def _snapshot_for_reading(self, place: Place) -> tuple[Span, ...]:
        with suppress(SnapshotError, TimeoutError):
            async with asyncio.timeout(None if place in self.recorder.trees.latest else READING_TIMEOUT):
                return await self.recorder.snapshot([place])
        return ()

    def _begin(self, run: _Run, spans: tuple[Span, ...], irreversible: tuple[str, ...]) -> None:
        tool, effect, caller = run.proposal.tool, run.proposal.effect, run.caller
        self.recorder.begin(
            StepStartEntry(
                step=run.number,
                turn=caller.turn,
                tool=tool.name,
                title=tool.title(),
                call_id=run.proposal.call_id,
                actor=caller.actor,
                helper=caller.helper,
                spans=spans,
                writes=run.writes,
                starts_job=isinstance(effect, Runs) and effect.background and bool(spans),
                irreversible=irreversible,
            )
        )
        run.began, run.started = True, time.monotonic()

    async def _run(self, run: _Run, permit: Permit, spans: tuple[Span, ...]) -> Output:
        def stream(text: str) -> None:
            run.tail = (run.tail + text)[-2000:]
            self._emit(OutputStreamed(step=run.number, text=text))

        proposal = run.proposal
        self._begin(run, spans, permit.irreversible)
        self.policies[run.number] = permit.policy
        step = StepContext(run.number, proposal.workspace, self.gate.confine(permit.policy), stream)
        confined = isinstance(proposal.effect, Runs) and not permit.policy.approved
        if confined:
            self._name_weak_sandbox()
        if run.writes and self._is_hooked(run):
            hook_step = replace(
                step, confine=self.gate.confine(replace(permit.policy, approved=True, write_project=True))
            )
            output = await run_with_hooks(self._hooks, proposal, step, hook_step)
        else:
            output = await proposal.tool.run(step)
        # A pipe can hide a failure, but a command that only read may just have printed such words.
        suspect = confined and (output.failed or permit.risk.score > Score.READS)
        if suspect and (explanation := self.gate.sandbox.explain(permit.policy, output.text)):
            return replace(output, text=f"{output.text}\n{explanation}")
        return output

    def _name_weak_sandbox(self) -> None:
        if self.gate.sandbox.limits and not self._sandbox_named:
            self._sandbox_named = True
            self._emit(Noticed(text=self.gate.sandbox.limits, level="warning"))

    async def _finish(self, run: _Run, outcome: StepOutcome, output: Output) -> StepFinished:
        seconds = time.monotonic() - run.started
        self.policies.pop(run.number, None)
        if not run.began:
            run.writes = False
            self._begin(run, (), ())
        changes = await self.recorder.end(run.number, outcome)
        record = self.recorder.log.timeline.steps[run.number]
        if before := next((span.before for span in record.began if span.place == PROJECT), None):
            self._mirror.add(run.number, before)
        return StepFinished(
            step=run.number,
            tool=record.tool,
            title=record.title,
            outcome=outcome,
            output=output.text,
            changed=changes.paths,
            changes=changes,
            diffs=await self._diffs(record.spans, changes),
            exit_status=output.exit_status,
            seconds=round(seconds, 3),
            call_id=run.proposal.call_id,
            helper=run.caller.helper,
        )

    async def _diffs(self, spans: tuple[Span, ...], changes: Changes) -> tuple[FileDiff, ...]:
        if not 0 < len(changes.files) <= DIFFED_FILES:
            return ()
        diffs = (diff for span in spans for diff in self.recorder.trees.diffs(span))
        with suppress(SnapshotError):
            return await asyncio.to_thread(lambda: tuple(islice(diffs, DIFFED_FILES)))
        return ()

    async def close(self) -> None:
        await self._mirror.close()
        self.gate.close()
