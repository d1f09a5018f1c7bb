"""Finds the first step after which a command fails, by running it on copies of past trees."""

import asyncio
from dataclasses import dataclass, field, replace
from itertools import islice

from unstep.core.changes import Diff
from unstep.core.errors import NothingToDo
from unstep.core.events import Check, Noticed
from unstep.core.reports import patch
from unstep.core.text import clipped, first_line
from unstep.sessions.entries import Span
from unstep.sessions.timeline import StepRecord
from unstep.steps.asking import Proposal
from unstep.steps.executor import Executor
from unstep.steps.past import Past
from unstep.tools.base import StepContext
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.process import Finished

SHOWN_FILES = 50
MOST_RUNS = 30


@dataclass(frozen=True)
class BisectResult:
    """The step that broke the command, or why there is none."""

    step: StepRecord | None
    explanation: str
    runs: int
    prompt: str = ""
    diff: Diff = field(default_factory=Diff)

    def for_model(self) -> str:
        return "\n".join([self.explanation, clipped(patch(self.diff), 8000)]).strip()


async def find_culprit(executor: Executor, command: str, step: StepContext | None = None) -> BisectResult:
    """Within a `step` it keeps to that step's sandbox. The user's own search is no step: it changes no file."""
    past = Past.of(executor, step.workspace, step.confine) if step else Past.of(executor)
    await executor.history.refresh()
    return await _Search(past, command).run()


async def find_what_broke(executor: Executor, step: StepRecord, check: Check) -> BisectResult:
    """Search with a step's own command, from where it last passed. What the model wrote stays in the sandbox."""
    workspace, gate = replace(executor.workspace, cwd=executor.workspace.root / check.folder), executor.gate
    confine, command = None, " && ".join(filter(None, (check.setup, check.command)))
    if step.actor == "model":
        tool = Bash.model_validate({"command": command})
        permit = await gate.assess(proposal := Proposal(tool, tool.effect(workspace), workspace), (), own=False)
        overseer = gate.overseer(proposal, permit, lambda effect: None)
        confine = gate.confine(replace(permit.policy, approved=False, overseer=overseer))
    return await _Search(Past.of(executor, workspace, confine), command, check.last_passed or 0).run()


class _Search:
    def __init__(self, past: Past, command: str, passed_at: int = 0) -> None:
        self._past, self._history, self._command, self._passed_at = past, past.history, command, passed_at
        self._trials: dict[str, Finished] = {}

    async def run(self) -> BisectResult:
        steps = [
            (step, span)
            for step in self._history.log.timeline.steps.values()
            if step.undoable and not step.is_incidental and step.number > self._passed_at
            for span in step.whole_spans[:1]
            if span.place.kind != "outside"
        ]
        if not steps and self._passed_at:
            return self._nobody(f"No step that is still in place has changed a file since step {self._passed_at}.")
        if not steps:
            raise NothingToDo("No step of this session has changed files, so there is nothing to search.")
        last, span = steps[-1]
        if await self._passes(await self._history.snapshotter.capture(span.place), "now"):
            return self._nobody("The command passes now.")
        if await self._passes(span.after, f"after step {last.number}"):
            return self._nobody(f"It was broken after the last step, {last.number}, by no step.")
        low, high = 0, len(steps) - 1
        while low < high:
            middle = (low + high) // 2
            step, span = steps[middle]
            if await self._passes(span.after, f"after step {step.number}"):
                low = middle + 1
            else:
                high = middle
        step, span = steps[low]
        if await self._passes(span.before, f"before step {step.number}"):
            return await self._culprit(step, span)
        if low:
            return self._nobody(
                f"It was broken between steps {steps[low - 1][0].number} and {step.number}, by no step."
            )
        if self._passed_at:
            return self._nobody(f"It passed at step {self._passed_at}, but already fails before step {step.number}.")
        return await self._failed_from_the_start(steps)

    async def _failed_from_the_start(self, steps: list[tuple[StepRecord, Span]]) -> BisectResult:
        """The session may itself have written the test. Then the search starts from a tree on which it passes."""
        for index in range(len(steps) - 2, -1, -1):
            if await self._passes(steps[index][1].after, f"after step {steps[index][0].number}"):
                return await self._culprit(*steps[index + 1])
            if len(self._trials) >= MOST_RUNS:
                break
        output = first_line(self._trials[steps[0][1].before].output.strip().rpartition("\n")[2], 200)
        return self._nobody(f"The command failed before the first step, and on every tree that was tried. {output}")

    def _nobody(self, explanation: str) -> BisectResult:
        return BisectResult(None, explanation.strip(), len(self._trials))

    async def _culprit(self, step: StepRecord, span: Span) -> BisectResult:
        diffs = await asyncio.to_thread(lambda: tuple(islice(self._history.snapshotter.diffs(span), SHOWN_FILES)))
        prompt = self._history.log.timeline.prompts.get(step.turn)
        explanation = f"The command first fails after {step.name}."
        return BisectResult(step, explanation, len(self._trials), prompt.text if prompt else "", Diff(files=diffs))

    async def _passes(self, snapshot: str, when: str) -> bool:
        if snapshot not in self._trials:
            self._trials[snapshot] = await self._past.run(snapshot, self._command)
            self._history.emit(Noticed(text=f"{'fails' if self._trials[snapshot].exit_status else 'passes'} {when}"))
        return not self._trials[snapshot].exit_status
