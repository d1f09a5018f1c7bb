"""Finds the first step after which a command fails, by running it on copies of past trees."""

import asyncio
import tempfile
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from unstep.core.changes import FileDiff
from unstep.core.errors import NothingToDo
from unstep.core.events import Noticed
from unstep.core.reports import patch
from unstep.core.text import clipped, first_line
from unstep.history.recorder import Recorder
from unstep.history.retention import TRIAL_LOCK, TRIAL_PREFIX
from unstep.history.undo.requests import named
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import Span
from unstep.sessions.timeline import StepRecord
from unstep.steps.gate import Gate
from unstep.system.files import erase
from unstep.system.locks import Lock
from unstep.system.tasks import uninterrupted
from unstep.tools.shell.launch import command_file, shell_launch
from unstep.tools.shell.process import Finished, run_process
from unstep.tools.workspace import Workspace

TRIAL_SECONDS = 1800
SHOWN_FILES = 50
MOST_RUNS = 30


@dataclass(frozen=True)
class BisectResult:
    step: StepRecord | None
    explanation: str
    runs: int
    prompt: str = ""
    diffs: tuple[FileDiff, ...] = ()

    def for_model(self) -> str:
        return "\n".join([self.explanation, clipped("".join(map(patch, self.diffs)), 8000)]).strip()


class Bisection:
    def __init__(self, recorder: Recorder, gate: Gate, workspace: Workspace, command: str, policy: Policy) -> None:
        self._recorder = recorder
        self._gate = gate
        self._workspace = workspace
        self._command = command
        self._policy = policy
        self._trials: dict[str, Finished] = {}

    async def run(self) -> BisectResult:
        self._recorder.log.refresh()
        steps = [
            (step, span)
            for step in self._recorder.log.timeline.steps.values()
            if step.undoable
            for span in step.whole_spans[:1]
            if span.place.kind != "outside"
        ]
        if not steps:
            raise NothingToDo("No step of this session has changed files, so there is nothing to search.")
        last, span = steps[-1]
        if await self._passes(await self._recorder.trees.capture(span.place), "now"):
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
            return await self._guilty(step, span)
        if low:
            return self._nobody(
                f"It was broken between steps {steps[low - 1][0].number} and {step.number}, by no step."
            )
        return await self._failed_from_the_start(steps)

    async def _failed_from_the_start(self, steps: list[tuple[StepRecord, Span]]) -> BisectResult:
        """The session may itself have written the test. Then the search starts from a tree on which it passes."""
        for index in range(len(steps) - 2, -1, -1):
            if await self._passes(steps[index][1].after, f"after step {steps[index][0].number}"):
                return await self._guilty(*steps[index + 1])
            if len(self._trials) >= MOST_RUNS:
                break
        output = first_line(self._trials[steps[0][1].before].output.strip().rpartition("\n")[2], 200)
        return self._nobody(f"The command failed before the first step, and on every tree that was tried. {output}")

    def _nobody(self, explanation: str) -> BisectResult:
        return BisectResult(None, explanation.strip(), len(self._trials))

    async def _guilty(self, step: StepRecord, span: Span) -> BisectResult:
        diffs = await asyncio.to_thread(lambda: tuple(islice(self._recorder.trees.diffs(span), SHOWN_FILES)))
        prompt = self._recorder.log.timeline.prompts.get(step.turn)
        explanation = f"The command first fails after {named(step)}."
        return BisectResult(step, explanation, len(self._trials), prompt.text if prompt else "", diffs)

    async def _passes(self, snapshot: str, when: str) -> bool:
        if snapshot not in self._trials:
            self._trials[snapshot] = await self._try_on(snapshot)
            self._recorder.emit(Noticed(text=f"{'fails' if self._trials[snapshot].exit_status else 'passes'} {when}"))
        return not self._trials[snapshot].exit_status

    async def _try_on(self, snapshot: str) -> Finished:
        project = self._recorder.project
        self._recorder.trees.require([snapshot])
        scratch = Path(tempfile.mkdtemp(prefix=TRIAL_PREFIX, dir=project.folder))
        copy = scratch / "tree" / (project.root.name or "project")
        owner = Lock(scratch / TRIAL_LOCK)  # pruning removes the copies whose process has died
        try:
            owner.acquire()
            copy.parent.mkdir()
            await uninterrupted(asyncio.to_thread(project.store.export, snapshot, copy))
            # Where it can, the sandbox shows the copy at the project's own path, as virtual environments need.
            workspace = replace(self._workspace, stage=copy, stage_mounted=self._gate.sandbox.mounts_stage)
            cwd = workspace.cwd if workspace.on_disk(workspace.cwd).is_dir() else workspace.root
            launch = shell_launch(workspace.for_commands(cwd), workspace.env)
            confine = self._gate.confine(replace(self._policy, stage=copy, write_project=True, read_only=()))
            with command_file(self._command) as script:
                return await run_process(confine(launch), timeout=TRIAL_SECONDS, stdin=script)
        finally:
            owner.release()
            await uninterrupted(asyncio.to_thread(erase, scratch))
