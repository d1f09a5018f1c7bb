"""Decides whether a step runs, and how confined: its score, the mode, and if need be the user's answer."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from unstep.config.records import remember, remembered_rules
from unstep.core.approval import Approver, Question, Risk, Score
from unstep.core.effects import AwaitsJob, CallsServer, Effect, Fetches, Inert, Reads, Runs, Undoes, Writes
from unstep.core.errors import ToolError
from unstep.core.events import Refuser
from unstep.core.launch import Confine, Launch
from unstep.core.options import Mode
from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT, STAGE
from unstep.safety.risk.scoring import ScoringContext, score
from unstep.safety.sandbox.base import Sandbox
from unstep.safety.sandbox.choice import open_sandbox
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import Place
from unstep.steps.outside import outside_places
from unstep.tools.base import Tool
from unstep.tools.workspace import Workspace

_HOST = re.compile(r"(?:\[[0-9a-f:.]+\]|[a-z0-9][a-z0-9.-]*[a-z0-9])(?::\d{1,5}\b)?")


class Denied(ToolError):
    """The step may not run. The words are for the model."""

    def __init__(self, by: Refuser, message: str, *, hint: str) -> None:
        super().__init__(message, hint=hint)
        self.by = by


@dataclass(frozen=True)
class Permit:
    """The terms on which a step would run."""

    risk: Risk
    mode: Mode
    policy: Policy
    places: tuple[Place, ...]
    irreversible: tuple[str, ...]
    writes: bool  # it takes its turn, and is credited with what changes while it runs

    def covers(self, other: "Permit") -> bool:
        """Whether consent to this is consent to that."""
        same_risk = (self.risk.score, self.risk.outside) == (other.risk.score, other.risk.outside)
        return same_risk and (self.mode, self.places, self.irreversible) == (
            other.mode,
            other.places,
            other.irreversible,
        )


@dataclass(frozen=True)
class Proposal:
    """A call that has yet to be let through."""

    tool: Tool
    effect: Effect
    workspace: Workspace
    call_id: str = ""


def may_write(effect: Effect) -> bool:
    return not isinstance(effect, Inert | Reads | Fetches)


def scope_for(project: Project, env: dict[str, str]) -> ScoringContext:
    settings = project.settings
    allow = settings.permissions.allow + remembered_rules(project.root)
    return ScoringContext(
        root=project.root,
        env=env,
        protected=project.protected,
        writable=tuple(project.root / Path(folder).expanduser() for folder in settings.sandbox.writable),
        permissions=settings.permissions.model_copy(update={"allow": allow}),
    )


class Gate:
    """Scores and approves steps. With no approver, every step that would ask is refused."""

    def __init__(self, project: Project, approver: Approver | None, mode: Mode, warn: Callable[[str], None]) -> None:
        self.mode = mode
        self._project = project
        self._approver = approver
        self.warn = warn  # may be called from any thread
        self._named_hosts: frozenset[str] = frozenset()
        self._asking = asyncio.Lock()

    @cached_property
    def sandbox(self) -> Sandbox:
        return open_sandbox(self._project.settings.sandbox, self.warn)

    def confine(self, policy: Policy) -> Confine:
        """The sandbox is opened only once a process is really started."""

        def confined(launch: Launch) -> Launch:
            terms = replace(policy, stage=launch.copy, write_project=True, read_only=()) if launch.copy else policy
            launch = self.sandbox.confine(terms)(launch)
            if policy.record and launch.monitor is None:
                policy.record.discard()
            return launch

        return confined

    def close(self) -> None:
        if "sandbox" in vars(self):
            self.sandbox.close()

    def note_named_hosts(self, typed: str) -> None:
        """An address that the user names may be fetched without asking: with a port, only that port."""
        self._named_hosts |= set(_HOST.findall(typed.lower()))

    async def assess(self, proposal: Proposal, uncovered: tuple[str, ...], *, own: bool) -> Permit:
        """The user's `own` command is never confined, but what cannot be undone is noted."""
        project, workspace = self._project, proposal.workspace
        scope = scope_for(project, workspace.env)
        own_ports = self.sandbox.own_ports() if workspace.jobs.running() else frozenset()
        scope = replace(
            scope, uncovered=uncovered, named_hosts=self._named_hosts, stage=workspace.stage, own_ports=own_ports
        )
        risk = score(proposal.effect, scope)
        outside: tuple[Place, ...] = ()
        if risk.outside and risk.score < Score.CATASTROPHIC:
            budget = project.settings.snapshots.max_file_mb * 2**20
            avoid = (project.root, *project.protected)
            outside = await asyncio.to_thread(outside_places, risk.outside, avoid=avoid, budget=budget)
        dangerous = risk.score >= Score.IRREVERSIBLE
        lasting = dangerous and not (outside and risk.only_outside) and not isinstance(proposal.effect, Reads)
        planning = self.mode == "plan" and not own
        # A command that is kept from writing cannot be blamed for what the user saves while it runs.
        reads = isinstance(proposal.effect, Runs) and risk.score == Score.READS and not own and self.sandbox.enforces
        policy = Policy(
            root=project.root,
            write_project=not (planning or reads),
            network=risk.network,
            read_only=tuple(project.root / path for path in uncovered),
            protected=project.protected,
            writable=() if planning else scope.writable,
            stage=workspace.stage,
            approved=own or (dangerous and not planning),
        )
        writes = (may_write(proposal.effect) and not reads) or isinstance(proposal.effect, AwaitsJob)
        return Permit(
            risk, self.mode, policy, (*self._places(proposal), *outside), risk.reasons if lasting else (), writes
        )

    def _places(self, proposal: Proposal) -> tuple[Place, ...]:
        effect = proposal.effect
        if proposal.workspace.stage is None:
            return (PROJECT,)
        may_escape = isinstance(effect, CallsServer) or (isinstance(effect, Runs) and not self.sandbox.mounts_stage)
        return (STAGE, PROJECT) if may_escape else (STAGE,)

    async def admit(self, proposal: Proposal, permit: Permit) -> None:
        """Raises `Denied` unless the step may run."""
        effect, risk = proposal.effect, permit.risk
        if risk.denied:
            raise Denied(
                "settings", f"The user's settings deny this: {'; '.join(risk.reasons)}.", hint="Do not work around it."
            )
        changes = isinstance(effect, Undoes) or (may_write(effect) and risk.score > Score.READS)
        if changes and self.mode == "plan" and not self._can_only_look(effect, risk):
            hint = "Give your plan; the user will switch modes to act on it."
            raise Denied("mode", "Plan mode allows only reading.", hint=hint)
        reasons = risk.reasons if risk.ask else self._mode_reasons(effect, risk) if changes else ()
        if risk.ask or reasons:
            saved = tuple(str(Path(place.root, name)) for place in permit.places for name in place.only)
            await self._ask(proposal, reasons, not permit.irreversible, saved, risk.allow_rules if risk.ask else ())

    def _can_only_look(self, effect: Effect, risk: Risk) -> bool:
        """Tests and downloads are of use to a plan, if the sandbox keeps them from changing the project."""
        useful = risk.score == Score.OPAQUE or (risk.score == Score.UNDOABLE and risk.network)
        return useful and isinstance(effect, Runs) and self.sandbox.enforces

    def _mode_reasons(self, effect: Effect, risk: Risk) -> tuple[str, ...]:
        if self.mode == "ask" and not risk.allowed:
            return ("ask mode: every change asks",)
        unstaged = isinstance(effect, CallsServer) or (isinstance(effect, Undoes) and not effect.staged)
        return ("this works on your real files, not on the staged ones",) if unstaged and self.mode == "review" else ()

    async def admit_unprotected(self, proposal: Proposal, permit: Permit, problem: str) -> Permit:
        """After a failed snapshot, nothing that the step does could be undone."""
        reasons = (f"there is no snapshot to go back to ({problem.rstrip('.')})",)
        await self._ask(proposal, reasons, reversible=False)
        return replace(permit, places=(), irreversible=permit.irreversible + reasons)

    async def _ask(
        self,
        proposal: Proposal,
        reasons: tuple[str, ...],
        reversible: bool,
        captured: tuple[str, ...] = (),
        allow_rules: tuple[str, ...] = (),
    ) -> None:
        if self._approver is None:
            raise Denied(
                "no_approver",
                f"Not run: this needs the user's approval ({'; '.join(reasons)}), and there is no terminal to ask on.",
                hint="Do not work around it. Finish what you can, and say what is left to do.",
            )
        tool = proposal.tool
        previewed = isinstance(proposal.effect, Writes)
        question = Question(
            tool=tool.name,
            title=tool.title(),
            reasons=reasons,
            reversible=reversible,
            captured=captured,
            allow_rules=allow_rules,
            diffs=await asyncio.to_thread(tool.preview, proposal.workspace) if previewed else (),
            call_id=proposal.call_id,
            category=tool.category,
        )
        async with self._asking:
            answer = await self._approver(question)
        if not answer.approved:
            said = (
                f"They said: {answer.comment}" if answer.comment else "Do not try it another way; ask what they want."
            )
            raise Denied("user", "The user refused this step.", hint=said)
        if answer.remember and allow_rules:
            remember(self._project.root, allow_rules)
