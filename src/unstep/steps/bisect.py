"""Finds the first step after which a command fails, by running it on copies of past trees."""

import asyncio
import tempfile
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from unstep.core.changes import Diff
from unstep.core.errors import NothingToDo
from unstep.core.events import Noticed
from unstep.core.launch import Confine
from unstep.core.reports import patch
from unstep.core.text import clipped, first_line
from unstep.history.history import History
from unstep.history.retention import TRIAL_LOCK, TRIAL_PREFIX
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import Span
from unstep.sessions.timeline import StepRecord
from unstep.steps.executor import Executor
from unstep.system.files import erase
from unstep.system.locks import Lock
from unstep.system.tasks import uninterrupted
from unstep.tools.base import StepContext
from unstep.tools.shell.launch import command_file, shell_launch
from unstep.tools.shell.process import Finished, run_process
from unstep.tools.workspace import Workspace

TRIAL_SECONDS = 1800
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
    history, gate = executor.history, executor.gate
    confine = step.confine if step else gate.confine(Policy(root=history.project.root, approved=True))
    # Where it can, the sandbox shows each copy at the project's own path, as virtual environments need.
    workspace = replace(step.workspace if step else executor.workspace, stage_mounted=gate.sandbox.mounts_stage)
    await history.refresh()
    return await _Search(history, workspace, confine, command).run()


class _Search:
    def __init__(self, history: History, workspace: Workspace, confine: Confine, command: str) -> None:
        self._history, self._workspace, self._confine, self._command = history, workspace, confine, command
        self._trials: dict[str, Finished] = {}

    async def run(self) -> BisectResult:
        steps = [
            (step, span)
            for step in self._history.log.timeline.steps.values()
            if step.undoable
            for span in step.whole_spans[:1]
            if span.place.kind != "outside"
        ]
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
            self._trials[snapshot] = await self._try_on(snapshot)
            self._history.emit(Noticed(text=f"{'fails' if self._trials[snapshot].exit_status else 'passes'} {when}"))
        return not self._trials[snapshot].exit_status

    async def _try_on(self, snapshot: str) -> Finished:
        project = self._history.project
        self._history.snapshotter.require([snapshot])
        scratch = Path(tempfile.mkdtemp(prefix=TRIAL_PREFIX, dir=project.folder))
        copy = scratch / "tree" / (project.root.name or "project")
        owner = Lock(scratch / TRIAL_LOCK)  # pruning removes the copies whose process has died
        try:
            owner.acquire()
            copy.parent.mkdir()
            await uninterrupted(asyncio.to_thread(project.store.export, snapshot, copy))
            workspace = replace(self._workspace, stage=copy)
            cwd = workspace.cwd if workspace.on_disk(workspace.cwd).is_dir() else workspace.root
            launch = shell_launch(workspace.for_commands(cwd), workspace.env)
            with command_file(self._command, workspace.exports) as script:
                return await run_process(self._confine(replace(launch, copy=copy)), timeout=TRIAL_SECONDS, stdin=script)
        finally:
            owner.release()
            await uninterrupted(asyncio.to_thread(erase, scratch))
