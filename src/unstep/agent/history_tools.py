"""The `undo` and `bisect` tools, with which the model uses the session's history."""

from functools import cached_property

from pydantic import Field

from unstep.core.effects import Effect, Runs, Undoes
from unstep.core.errors import ToolError, UnstepError
from unstep.core.events import Restored
from unstep.core.reports import describe_restore
from unstep.core.text import listed
from unstep.history.history import History
from unstep.sessions.timeline import StepRecord
from unstep.steps.bisect import find_culprit
from unstep.steps.executor import Executor
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.workspace import Workspace


def undo_tool(history: History, *, earlier: bool) -> type[Tool]:
    """With `earlier`, it reaches into earlier turns, which asks the user."""
    timeline = history.log.timeline

    def candidates(helper: int | None = None) -> list[StepRecord]:
        steps = (step for step in timeline.steps.values() if step.actor == "model" and step.undoable)
        return [
            step for step in steps if (earlier or step.turn == timeline.last_turn) and helper in (None, step.helper)
        ]

    class Undo(Tool):
        """Exactly reverse one of your steps, shell commands included. One of an earlier turn asks the user."""

        name = "undo"
        category = "restore"
        step: int | None = Field(None, description="Default: your latest change")

        def _chosen(self, steps: list[StepRecord]) -> StepRecord | None:
            if self.step is None:
                return next((step for step in reversed(steps) if not step.is_incidental), steps[-1] if steps else None)
            return next((step for step in steps if step.number == self.step), None)

        @cached_property
        def _target(self) -> StepRecord | None:
            """Fixed at first sight, so that what is approved is what is undone."""
            return self._chosen(candidates())

        def title(self) -> str:
            if self._target and self._target.turn != timeline.last_turn:
                return self._target.name
            return "" if self.step is None else f"step {self.step}"

        def effect(self, workspace: Workspace) -> Effect:
            if not (target := self._target):
                return Undoes(staged=True)
            return Undoes(target.staged, None if target.turn == timeline.last_turn else target.turn)

        async def run(self, step: StepContext) -> Output:
            helper = timeline.steps[step.number].helper
            own = candidates(helper)
            if not (target := self._target if helper is None else self._chosen(own)):
                numbers = listed([str(other.number) for other in reversed(own)], 30)
                known = f"Those are: {numbers}." if own else "There are none."
                raise ToolError("You can undo only your own changes, and each only once.", hint=known)
            try:
                report = await history.undo(target.number, tell_model=False)
            except UnstepError as error:
                raise ToolError(error.message) from error
            history.emit(Restored(report=report))
            return Output(describe_restore(report, 30), failed=report.held_back)

    return Undo


def bisect_tool(executor: Executor) -> type[Tool]:
    class Bisect(Tool):
        """Find the first step of this session after which a command fails."""

        name = "bisect"
        category = "process"
        command: str

        def title(self) -> str:
            return self.command

        def effect(self, workspace: Workspace) -> Effect:
            return Runs(self.command, workspace.cwd, exports=dict(workspace.exports))

        async def run(self, step: StepContext) -> Output:
            try:
                return Output((await find_culprit(executor, self.command, step)).for_model())
            except UnstepError as error:
                raise ToolError(str(error)) from error

    return Bisect
