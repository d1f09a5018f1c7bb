"""Notices a model that goes round in circles."""

import json
from collections import defaultdict

from unstep.core.effects import Effect, Inert, Reads, Writes
from unstep.core.errors import LimitReached
from unstep.core.events import StepFinished
from unstep.core.outline import work_paths
from unstep.core.reports import step_name
from unstep.tools.base import Tool

REMARK_AT = 3
STOP_AT = 6  # with the same result each time; with results that differ, as timings do, at twice that


class Repeats:
    """Counts each call's failures since the project last changed, so that to fix and test again is no repeat."""

    def __init__(self) -> None:
        self._outputs: defaultdict[str, list[str]] = defaultdict(list)
        self._last = ""
        self._stuck: LimitReached | None = None

    def clear(self) -> None:
        self._outputs.clear()
        self._stuck = None

    def note(self, tool: Tool, effect: Effect, step: StepFinished) -> str:
        """A remark for the model, if it has earned one."""
        call = f"{tool.name} {json.dumps(tool.model_dump(), sort_keys=True, default=str)}"
        again, self._last = call == self._last, call
        failed = step.outcome in ("failed", "denied")
        if work_paths(step.changes) and not (failed and again):
            self.clear()
        outputs = self._outputs[call]
        # A call that cannot be polling for something, and gives the same again at once, is as stuck as one that fails.
        settled = type(effect) in (Inert, Reads, Writes)
        if failed or (settled and again and outputs[-1:] == [step.output]):
            outputs.append(step.output)
        else:
            outputs[:] = [step.output] if settled else []
        if len(outputs) < REMARK_AT:
            return ""
        what = f"{'failed' if failed else 'gave the same result'} {len(outputs)} times"
        if outputs.count(step.output) >= STOP_AT or len(outputs) >= 2 * STOP_AT:
            name = step_name(step.category, step.tool, step.title, 80)
            self._stuck = LimitReached(
                f"Stopped: the model keeps repeating `{name}`, which {what}.",
                hint="Tell it what to do instead, or choose another model with /model.",
            )
        return f"\n[This same call {what}. Do not send it again: try another way, or say what is in the way.]"

    def check(self) -> None:
        if self._stuck:
            raise self._stuck
