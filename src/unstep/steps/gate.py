"""Decides whether a step runs, and how confined: its score, the mode, and if need be the user's answer."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from unstep.config.grants import connect_rule, grants, writable_rule
from unstep.core.approval import Approver, Risk, Score
from unstep.core.effects import AwaitsJob, CallsServer, Effect, Fetches, Inert, Reads, Runs, Undoes, Writes
from unstep.core.errors import ToolError
from unstep.core.launch import Confine, Launch
from unstep.core.options import Mode
from unstep.core.text import listed, one_line
from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT, STAGE
from unstep.safety.known_paths import is_too_broad
from unstep.safety.risk.findings import Stoppable
from unstep.safety.risk.scoring import ScoringContext, score_in_turn
from unstep.safety.sandbox.base import Sandbox
from unstep.safety.sandbox.choice import open_sandbox
from unstep.safety.sandbox.overseer import NO_TERMINAL, Connection, Overseer
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import Place
from unstep.steps.asking import Asker, Denied, Proposal
from unstep.steps.outside import outside_places
from unstep.tools.shell.launch import find_bash

_HOST = re.compile(r"(?:\[[0-9a-f:.]+\]|[a-z0-9][a-z0-9.-]*[a-z0-9])(?::\d{1,5}\b)?")


@dataclass(frozen=True)
class Permit:
    """The terms on which a step would run."""

    risk: Risk
    mode: Mode
    policy: Policy
    places: tuple[Place, ...]
    irreversible: tuple[str, ...]
    writes: bool  # it takes its turn, and is credited with what changes while it runs
    folders: tuple[Path, ...] = ()  # outside the project, which it asks to write in
    new_scratch: frozenset[str] = frozenset()  # what it makes in temporary folders

    def covers(self, other: "Permit") -> bool:
        """Whether consent to this is consent to that."""
        same_risk = (self.risk.score, self.risk.outside) == (other.risk.score, other.risk.outside)
        return same_risk and (self.mode, self.places, self.irreversible) == (
            other.mode,
            other.places,
            other.irreversible,
        )


def may_write(effect: Effect) -> bool:
    return not isinstance(effect, Inert | Reads | Fetches)


def scope_for(project: Project, env: dict[str, str]) -> ScoringContext:
    settings, granted = project.settings, grants(project.root, project.settings)
    scope = ScoringContext(
        root=project.root,
        env=env,
        protected=project.protected,
        writable=granted.writable,
        permissions=settings.permissions.model_copy(update={"allow": granted.allow}),
    )
    with suppress(ToolError):  # running the command will say that there is no bash
        return replace(scope, bash=find_bash(env))
    return scope


class Gate:
    """Scores and approves steps. With no approver, every step that would ask is refused."""

    def __init__(self, project: Project, approver: Approver | None, mode: Mode) -> None:
        self.mode = mode
        self._project = project
        self._asker = Asker(project.root, approver)
        self._all_edits = False  # the user has said yes to them for this session
        self._named_hosts: frozenset[str] = frozenset()
        self._own_scratch: frozenset[str] = frozenset()

    @cached_property
    def sandbox(self) -> Sandbox:
        return open_sandbox(self._project.settings.sandbox)

    def confine(self, policy: Policy) -> Confine:
        """The sandbox is opened only once a process is really started."""

        def confined(launch: Launch) -> Launch:
            terms = replace(policy, stage=launch.copy, write_project=True, read_only=()) if launch.copy else policy
            for folder in policy.writable:
                with suppress(OSError):  # only what exists can be opened up
                    folder.mkdir(parents=True, exist_ok=True)
            launch = self.sandbox.confine(terms)(launch)
            if policy.record and launch.monitor is None:
                policy.record.discard()
            return launch

        return confined

    def close(self) -> None:
        if "sandbox" in vars(self):
            self.sandbox.close()

    def note_prompt(self, typed: str) -> None:
        """An address that it names may be fetched without asking: with a port, only that port."""
        self._named_hosts |= set(_HOST.findall(typed.lower()))
        self._own_scratch = frozenset()  # since the last prompt, the user may have worked there

    async def assess(self, proposal: Proposal, uncovered: tuple[str, ...], *, own: bool) -> Permit:
        """The user's `own` command is never confined, but what cannot be undone is noted."""
        project, workspace = self._project, proposal.workspace
        scope = replace(
            scope_for(project, workspace.env),
            uncovered=uncovered,
            named_hosts=self._named_hosts,
            own_scratch=self._own_scratch,
            stage=workspace.stage,
            is_confined=lambda: self.sandbox.enforces,
            stops=lambda what: not own and self._stops(what, proposal),
        )
        if workspace.jobs.running() and isinstance(proposal.effect, Runs | Fetches):
            scope = replace(
                scope, own_ports=cache(self.sandbox.own_ports), own_processes=cache(self.sandbox.own_processes)
            )
        folders = self._named_folders(proposal.effect, scope)
        new = tuple(each for each in folders if not any(each.is_relative_to(old.resolve()) for old in scope.writable))
        scope = replace(scope, writable=(*scope.writable, *folders))
        risk, new_scratch = score_in_turn(proposal.effect, scope)
        outside: tuple[Place, ...] = ()
        if (risk.outside or risk.saved or folders) and risk.score < Score.CATASTROPHIC:
            budget = project.settings.snapshots.max_file_mb * 2**20
            avoid = (project.root, *project.protected)
            outside = await asyncio.to_thread(
                outside_places, (*risk.outside, *risk.saved, *map(str, folders)), avoid=avoid, budget=budget
            )
        dangerous = risk.score >= Score.IRREVERSIBLE
        lasting = dangerous and not (outside and risk.only_outside) and not isinstance(proposal.effect, Reads)
        if risk.saved and not outside:
            reason = f"moves {listed(risk.saved)}, which cannot be saved first, so undo could not put it back"
            terms = {"reasons": (*risk.reasons, reason), "ask": True, "allowed": False, "allow_rules": ()}
            risk, lasting = risk.model_copy(update=terms), True
        planning = self.mode == "plan" and not own
        # A command that is kept from writing cannot be blamed for what the user saves while it runs.
        reads = isinstance(proposal.effect, Runs) and risk.score == Score.READS and not own and self.sandbox.enforces
        reads &= not folders
        # Some write scratch files all the same. Where that can be seen, it can be undone, and so is let be.
        watched = reads and self.mode in ("auto", "review") and self.sandbox.listens
        policy = Policy(
            root=project.root,
            write_project=watched or not (planning or reads),
            network=risk.network,
            read_only=tuple(project.root / path for path in uncovered),
            protected=project.protected,
            writable=() if planning else scope.writable,
            captured=folders if outside else (),
            signals_jobs=risk.ends_own,
            stage=workspace.stage,
            approved=own or (dangerous and not planning),
        )
        writes = (may_write(proposal.effect) and not reads) or isinstance(proposal.effect, AwaitsJob)
        return Permit(
            risk,
            self.mode,
            policy,
            (*self._places(proposal), *outside),
            risk.reasons if lasting else (),
            writes,
            new,
            new_scratch,
        )

    def _stops(self, what: Stoppable, proposal: Proposal) -> bool:
        # A job that is fed input may have been started outside the sandbox.
        if not isinstance(proposal.effect, Runs) or not self.sandbox.stops_signals:
            return False
        if what == "signal":
            return True
        # What is granted connects unasked, and so does a job's port, which may be a tunnel.
        open_ways = grants(self._project.root, self._project.settings).connect or proposal.workspace.jobs.running()
        return self.sandbox.listens and not open_ways

    def _named_folders(self, effect: Effect, scope: ScoringContext) -> tuple[Path, ...]:
        if not isinstance(effect, Runs) or effect.writable is None or effect.unconfined or not self.sandbox.enforces:
            return ()
        folder = effect.writable.resolve()
        if folder.is_relative_to(scope.root.resolve()):
            return ()
        if is_too_broad(folder, scope.root, scope.env):
            raise ToolError(f"{folder} is too much to open up.", hint="Name the one folder that the command writes in.")
        return (folder,)

    def overseer(self, proposal: Proposal, permit: Permit, note_lasting: Callable[[str], None]) -> Overseer:
        """For the connections of a step that is about to run."""
        project = self._project

        async def ask(connection: Connection) -> str:
            if permit.mode == "plan":
                return "plan mode allows only reading"
            program, rule = one_line(connection.program), connect_rule(connection.destination)
            reasons = (f"{program} may change things at {connection}",)
            try:
                await self._asker.ask(
                    proposal, reasons, False, allow_rules=(rule,), connection=f"{program} to {connection}"
                )
            except Denied as denied:
                return (
                    NO_TERMINAL
                    if denied.by == "no_approver"
                    else f"the answer was no{denied.said and ': '}{denied.said}"
                )
            return ""

        return Overseer(permit.risk.clients, lambda: grants(project.root, project.settings).connect, ask, note_lasting)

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
                "settings", f"The settings deny this: {'; '.join(risk.reasons)}.", hint="Do not work around it."
            )
        if risk.syntax_error:
            raise ToolError(f"Not run, since bash cannot parse it: {risk.syntax_error}")
        changes = isinstance(effect, Undoes) or (may_write(effect) and risk.score > Score.READS)
        if changes and self.mode == "plan" and not self._can_only_look(effect, risk):
            hint = "Give your plan; the user will switch modes to act on it."
            raise Denied("mode", "Plan mode allows only reading.", hint=hint)
        reasons = risk.reasons if risk.ask else self._mode_reasons(effect, risk) if changes else ()
        saved = tuple(str(Path(place.root, name)) for place in permit.places for name in place.only)
        if permit.folders and not risk.ask and self.mode != "plan":
            reasons = tuple(f"it may write in {folder}, outside the project" for folder in permit.folders)
            rules = tuple(map(writable_rule, permit.folders))
            await self._asker.ask(proposal, reasons, bool(saved), captured=saved, allow_rules=rules)
        elif risk.ask or reasons:
            offer = "all edits" if isinstance(effect, Writes) and not risk.ask else ""
            rules = risk.allow_rules if risk.ask else ()
            terms = {"captured": saved, "allow_rules": rules, "for_session": offer}
            answer = await self._asker.ask(proposal, reasons, not permit.irreversible, **terms)
            self._all_edits |= bool(offer) and answer.for_session
        # A step that can reach the user's repositories may move one to a temporary folder.
        reaching = risk.score >= Score.IRREVERSIBLE or permit.folders
        self._own_scratch = frozenset() if reaching else self._own_scratch | permit.new_scratch

    def _can_only_look(self, effect: Effect, risk: Risk) -> bool:
        """Tests and downloads are of use to a plan, if the sandbox keeps them from changing the project."""
        useful = risk.score == Score.OPAQUE or (risk.score == Score.UNDOABLE and risk.network)
        return useful and isinstance(effect, Runs) and self.sandbox.enforces

    def _mode_reasons(self, effect: Effect, risk: Risk) -> tuple[str, ...]:
        if self.mode == "ask" and not (risk.allowed or (self._all_edits and isinstance(effect, Writes))):
            return ("ask mode: every change asks",)
        unstaged = isinstance(effect, CallsServer) or (isinstance(effect, Undoes) and not effect.staged)
        return ("this works on your real files, not on the staged ones",) if unstaged and self.mode == "review" else ()

    async def admit_unprotected(self, proposal: Proposal, permit: Permit, problem: str) -> Permit:
        """After a failed snapshot, nothing that the step does could be undone."""
        reasons = (f"there is no snapshot to go back to ({problem.rstrip('.')})",)
        await self._asker.ask(proposal, reasons, reversible=False)
        return replace(permit, places=(), irreversible=permit.irreversible + reasons)
