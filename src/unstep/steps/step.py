"""One step: who calls, what is known of it on its way through the executor, and what comes of it."""

import os
import time
from dataclasses import dataclass, field
from typing import Any

from unstep.core.effects import Effect
from unstep.core.events import Refuser, StepFinished
from unstep.core.messages import Image
from unstep.core.reports import describe_changes
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import Actor
from unstep.steps.asking import Proposal
from unstep.tools.shell.jobs import Job
from unstep.tools.workspace import Workspace

LISTED_PATHS = 30


@dataclass(frozen=True)
class Caller:
    """Who makes a call, and where."""

    workspace: Workspace
    turn: int
    actor: Actor = "model"
    helper: int | None = None  # the `task` step, if a subagent calls


@dataclass(frozen=True)
class StepResult:
    """A finished step."""

    event: StepFinished
    effect: Effect
    images: tuple[Image, ...] = ()

    @property
    def notes(self) -> str:
        """What the model is told after the step's own output."""
        changes = describe_changes(self.event.changes, LISTED_PATHS)
        return "(no output)" * (not self.event.output) + (f"\n[Step {self.event.step} {changes}]" if changes else "")

    def describe(self) -> str:
        return self.event.output + self.notes


@dataclass
class Running:
    """One step on its way through."""

    number: int
    caller: Caller
    proposal: Proposal
    began: bool = False
    writes: bool = False
    started: float = field(default_factory=time.monotonic)
    tail: str = ""  # of its output, for when it is interrupted
    refused_by: Refuser | None = None
    catastrophic: bool = False
    policy: Policy | None = None
    jobs: tuple[Job, ...] = ()  # those that had been started before it

    def identity(self) -> dict[str, Any]:
        """The fields that its events and its log entry have in common."""
        tool, call_id = self.proposal.tool, self.proposal.call_id
        named = {"tool": tool.name, "category": tool.category, "title": tool.title()}
        return {"step": self.number, "call_id": call_id, "helper": self.caller.helper, **named}

    def location(self) -> dict[str, Any]:
        path, line = self.proposal.tool.location() or (None, None)
        return {"path": path and os.path.normpath(self.caller.workspace.resolve(path)), "line": line}
