"""Works out from the log alone what an undo, a redo or a rewind is to do."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from unstep.core.changes import RestoreKind
from unstep.core.errors import NothingToDo, SessionError, UnstepError
from unstep.core.outline import outline
from unstep.core.paths import ancestors, is_within
from unstep.core.text import counted, first_line, listed
from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT
from unstep.history.undo.moves import moves_to, only_these
from unstep.history.undo.restorer import NOW
from unstep.sessions.entries import (
    ChangedPaths,
    Place,
    PromptEntry,
    RestoreCommand,
    RestoreEntry,
    Span,
    StepStartEntry,
    SummaryEntry,
    UndoState,
)
from unstep.sessions.file import SessionFile
from unstep.sessions.timeline import StepRecord
from unstep.snapshots.git.paths import PUSHED
from unstep.system.spelling import folding

SESSIONS_SEARCHED = 5


@dataclass
class RestoreRequest:
    """What to do to the files and to the conversation."""

    command: RestoreCommand
    kind: RestoreKind
    subject: str
    moves: list[Span] = field(default_factory=list)
    reversals: dict[int, UndoState] = field(default_factory=dict)
    crossed: Sequence[StepRecord] = ()  # steps whose effects beyond the files stay done
    head: int | None = None  # where the conversation goes, if it moves
    conversation: str = ""  # in the present tense, which suits a dry run too
    prompt: str = ""
    reverses: int | None = None
    exact: bool = False
    local_only: bool = False
    warnings: tuple[str, ...] = ()
    note: str | None = None  # for the model; by default, the report


def lasting(steps: Iterable[StepRecord]) -> tuple[str, ...]:
    return tuple(f"{step.name}: {'; '.join(step.irreversible)}" for step in steps if step.irreversible)


class Requests:
    """Makes the request for each command, or says why there is nothing to do."""

    def __init__(self, project: Project, log: SessionFile) -> None:
        self._project = project
        self._log = log
        self._timeline = log.timeline

    def step(self, number: int) -> StepRecord:
        if number not in self._timeline.steps:
            known = counted(self._timeline.last_step, "step")
            raise UnstepError(f"There is no step {number}: this session has {known}.", hint="The log lists them.")
        return self._timeline.steps[number]

    def turn_entry(self, number: int) -> int:
        self._log.refresh()
        if number not in self._timeline.prompts:
            known = counted(self._timeline.last_turn, "turn")
            raise UnstepError(f"There is no turn {number}: this session has {known}.", hint="The log lists them.")
        return self._timeline.prompts[number].id

    def undo(self, step: int | None, paths: Sequence[str]) -> RestoreRequest:
        return self._undo_newest() if step is None and not paths else self._undo_step(step, paths)

    def _undo_newest(self) -> RestoreRequest:
        last = self._timeline.restores[-1] if self._timeline.restores else None
        # Only reversing the redo itself brings back what it was forced over.
        if last and last.kind == "redo" and last.forced and not any(s.spans for s in self._steps_from(last.id)):
            return self._reverse(last, RestoreRequest("undo", "undo", "the forced redo"))
        return self._undo_step(None, ())

    def _newest_undoable(self) -> StepRecord:
        """The last real change, or failing that the last step that only wrote caches."""
        incidental = None
        for step in reversed(self._timeline.steps.values()):
            if step.undoable and step.is_incidental:
                incidental = incidental or step
            elif step.undoable or (step.writes and step.outcome is None):
                return step
        if incidental:
            return incidental
        effects = lasting(self._timeline.steps.values())
        hints = [f"What stays done: {listed(effects)}."] if effects else []
        if any(step.has_unseen_job for step in self._timeline.steps.values()):
            hints.append("What a job wrote between steps goes with `rewind --exact`.")
        if other := self._other_session_with_changes():
            hints.append(f"An earlier session has steps to undo: `agent undo --session {other}`.")
        raise NothingToDo("Nothing to undo in this session.", hint=" ".join(hints))

    def _other_session_with_changes(self) -> str | None:
        project = self._project
        recent = [found.id for found in project.sessions() if found.steps and found.id != self._log.id]
        for session in recent[:SESSIONS_SEARCHED]:
            with suppress(SessionError):
                if any(step.undoable for step in project.open_session(session).timeline.steps.values()):
                    return session
        return None

    def _undo_step(self, number: int | None, paths: Sequence[str]) -> RestoreRequest:
        step = self._newest_undoable() if number is None else self.step(number)
        if step.undone and step.reversal.skipped:
            return self._undo_the_rest(step, paths)
        if step.undone:
            raise NothingToDo(f"Step {step.number} is already undone.")
        if step.outcome is None:
            raise UnstepError(
                f"Step {step.number} has no closing snapshot yet, so it cannot be undone.",
                hint="If it still runs, stop it. If the disk is full, free some space or delete what it made.",
            )
        if delegated := [other for other in self._timeline.with_subagent_steps(step)[1:] if other.undoable]:
            return self._undo_subagent(step, delegated, paths)
        if not step.spans:
            hint = f"What stays done: {'; '.join(step.irreversible)}." if step.irreversible else ""
            raise NothingToDo(f"Step {step.number} changed no files, so there is nothing to undo.", hint=hint)
        chosen = [self._changed_path(step, path) for path in paths]
        undone = frozenset((*step.reversal.paths, *chosen))
        whole = not chosen or (not step.touched.git and all(is_within(path, undone) for path in step.changed))
        partly = UndoState(paths=tuple(sorted(undone)), hunks=step.reversal.hunks)
        reversals = {step.number: UndoState(whole=True) if whole else partly}
        reversals |= {} if chosen else {other.number: UndoState(whole=True) for other in self._incidental_after(step)}
        return RestoreRequest(
            command="undo",
            kind="undo",
            subject=f"{listed(chosen, 3) + ' of ' if chosen else ''}{step.name}",
            moves=moves_to(self._timeline, reversals),
            reversals=reversals,
            crossed=self._crossed(step.entry_id) if number is None else [*map(self.step, reversals)],
            local_only=bool(step.irreversible),
        )

    def _undo_the_rest(self, step: StepRecord, paths: Sequence[str]) -> RestoreRequest:
        skipped = step.reversal.skipped
        left = tuple(path for path in skipped if paths and not is_within(path, paths))
        if left == skipped:
            raise NothingToDo(f"Step {step.number} is already undone, except for {listed(skipped)}.")
        reversals = {step.number: UndoState(whole=True, skipped=left)}
        moves = moves_to(self._timeline, reversals)
        return RestoreRequest("undo", "undo", f"the rest of {step.name}", moves, reversals)

    def _incidental_after(self, step: StepRecord) -> list[StepRecord]:
        """The steps up to the next real change that only wrote caches. A job's log stays with its job."""
        later = (other for other in self._steps_from(step.entry_id + 1) if other.undoable)
        following = takewhile(lambda other: other.is_incidental, later)
        return [] if step.is_incidental else [other for other in following if not other.starts_job]

    def _crossed(self, entry_id: int) -> list[StepRecord]:
        """A push stays done, though its step is undone."""
        steps = self._timeline.steps.values()
        return [step for step in steps if step.entry_id >= entry_id and (step.irreversible or not step.undone)]

    def _undo_subagent(self, task: StepRecord, steps: list[StepRecord], paths: Sequence[str]) -> RestoreRequest:
        if paths:
            numbers = listed([str(step.number) for step in steps])
            raise UnstepError(
                f"Step {task.number} is a subagent's task.", hint=f"Name one of its own steps: {numbers}."
            )
        reversals = {step.number: UndoState(whole=True) for step in steps}
        moves = moves_to(self._timeline, reversals)
        return RestoreRequest("undo", "undo", task.name, moves, reversals, self._timeline.with_subagent_steps(task))

    def _changed_path(self, step: StepRecord, given: str) -> str:
        root = self._project.root
        path = Path(given).relative_to(root) if Path(given).is_relative_to(root) else Path(given)
        name = path.as_posix()
        left = [changed for changed in step.changed if not is_within(changed, step.reversal.paths)]
        if fold := folding(root):
            name = next((up for path in left for up in (path, *ancestors(path)) if fold(up) == fold(name)), name)
        if not any(is_within(changed, [name]) for changed in left):
            raise UnstepError(
                f"Step {step.number} has no change to {name} to undo.", hint=f"It changed {listed(left) or 'no files'}."
            )
        return name

    def _steps_from(self, entry_id: int) -> list[StepRecord]:
        return [step for step in self._timeline.steps.values() if step.entry_id >= entry_id and not step.undone]

    def redo(self) -> RestoreRequest:
        if not self._timeline.redoable:
            return self._redo_the_rest()
        last = self._timeline.redoable[-1]
        if isinstance(last, SummaryEntry):
            said = "The messages that it stood for come back."
            return RestoreRequest("redo", "reverse", "the summary", reverses=last.id, conversation=said, note="")
        if last.kind == "undo":  # the first release stored no subject
            steps = listed([step.name for step in self._timeline.steps.values() if step.number in last.reversals])
            return self._reverse(last, RestoreRequest("redo", "redo", last.subject or steps))
        return self._reverse(last, RestoreRequest("redo", "reverse", f"the {last.action}"))

    def _redo_the_rest(self) -> RestoreRequest:
        last = self._timeline.restores[-1] if self._timeline.restores else None
        earlier = last and last.kind == "redo" and last.skipped and self._log.entries.get(last.reverses or -1)
        if not (last and isinstance(earlier, RestoreEntry)):
            raise NothingToDo("Nothing to redo.")
        moves = only_these((span.reversed() for span in earlier.spans), last.skipped)
        subject = f"the rest of {earlier.subject}"
        return RestoreRequest("redo", "redo", subject, moves, dict(last.reversals), reverses=earlier.id)

    def turns_left_by_redo(self) -> int:
        self._log.refresh()
        last = self._timeline.redoable[-1] if self._timeline.redoable else None
        return self._turns_after(last) if isinstance(last, RestoreEntry) and last.left is not None else 0

    def _turns_after(self, restore: RestoreEntry) -> int:
        return sum(turn.entry_id > restore.id for turn in self._log.turns())

    def _reverse(self, earlier: RestoreEntry, restore: RestoreRequest) -> RestoreRequest:
        before = self._timeline.reversals_before(earlier.id)
        restore.moves, restore.reverses = [span.reversed() for span in earlier.spans], earlier.id
        restore.reversals = {number: before[number] for number in earlier.reversals if number in before}
        if earlier.left is not None:
            restore.head, restore.conversation = earlier.left, "The conversation goes back to where it was."
            if newer := self._turns_after(earlier):
                restore.conversation += f" It leaves {counted(newer, 'newer turn')} behind; /branches has them."
            restore.note = self._left_behind(earlier.id)
        return restore

    def _left_behind(self, entry_id: int, reverted: Collection[int] = ()) -> str:
        """For the model: what has happened to the files in a part of the conversation that it is about to lose."""
        steps = {step.number for step in self._steps_from(entry_id)}
        restores = [restore for restore in self._timeline.restores if restore.id > entry_id]
        steps |= {n for restore in restores for n in restore.reversals if self._timeline.steps[n].entry_id < entry_id}
        touched = [self._timeline.steps[number].outline for number in steps - set(reverted)]
        paths = sorted({name for each in touched for name in each.names})
        return f"[Work that this conversation does not show has changed: {listed(paths, 30)}.]" if paths else ""

    def rewind(self, entry_id: int, *, code: bool, conversation: bool, exact: bool) -> RestoreRequest:
        restore = (
            self.rewind_code(entry_id, exact) if code else RestoreRequest("rewind", "rewind", self._where(entry_id))
        )
        if conversation:
            self._rewind_conversation(restore, entry_id)
            restore.note = "" if code else self._left_behind(entry_id)
        elif not restore.moves:
            raise NothingToDo("No files have changed since then.")
        return restore

    def retry(self, prompt: PromptEntry) -> RestoreRequest:
        """Only that turn's own steps go: not the user's commands since, and nothing undone comes back."""
        steps = [step for step in self._timeline.steps.values() if step.turn == prompt.turn and not step.undone]
        reversals = {step.number: UndoState(whole=True) for step in steps if step.spans}
        restore = RestoreRequest(
            "retry", "rewind", self._where(prompt.id), moves_to(self._timeline, reversals), reversals, steps
        )
        self._rewind_conversation(restore, prompt.id)
        restore.note = self._left_behind(prompt.id, reverted=reversals)
        return restore

    def _where(self, entry_id: int) -> str:
        entry = self._log.entries[entry_id]
        if isinstance(entry, PromptEntry):
            return f"to before turn {entry.turn} ({first_line(entry.text, 50)})"
        if isinstance(entry, StepStartEntry):
            return f"to before {self.step(entry.step).name}"
        return (
            "to the first attempt" if isinstance(entry, RestoreEntry) and entry.kind == "retry" else "to another branch"
        )

    def rewind_code(self, entry_id: int, exact: bool) -> RestoreRequest:
        steps = self._timeline.steps
        wanted = self._timeline.reversals_before(entry_id)
        reversals = {n: state for n, state in wanted.items() if steps[n].spans and steps[n].reversal != state}
        moves = moves_to(self._timeline, reversals)
        crossed = self._crossed(entry_id)
        if exact and (snapshot := self.snapshots_before(entry_id).get(PROJECT)):
            moves = [move for move in moves if move.place != PROJECT]
            moves.append(Span(place=PROJECT, before=NOW, after=snapshot, skip=(PUSHED,) * bool(lasting(crossed))))
        request = RestoreRequest("rewind", "rewind", self._where(entry_id), moves, reversals, crossed, exact=exact)
        request.warnings = () if exact else tuple(self._earlier_jobs_work(entry_id))
        return request

    def _earlier_jobs_work(self, entry_id: int) -> Iterator[str]:
        for step in self._timeline.steps.values():
            later = [part.touched for part in step.parts if step.entry_id < entry_id < part.id and not step.undone]
            if later and (work := outline(ChangedPaths.net(later)).work):
                names = listed([item.name for item in work])
                yield f"the job of {step.name} has changed {names} since; that goes only with its own step"

    def snapshots_before(self, entry_id: int) -> dict[Place, str]:
        """For each place, the earliest snapshot from that entry on."""
        snapshots: dict[Place, str] = {}
        for entry in (entry for entry in self._log.entries.values() if entry.id >= entry_id):
            if entry.type == "marked":
                snapshots.setdefault(PROJECT, entry.snapshot)
            elif entry.type == "step_began" or entry.type == "reverted":
                for span in entry.spans:
                    snapshots.setdefault(span.place, span.before)
        return snapshots

    def _rewind_conversation(self, restore: RestoreRequest, entry_id: int) -> None:
        restore.head = self._log.head_before(entry_id)
        kept = {entry.id for entry in self._log.ancestry(restore.head)}
        dropped = sum(turn.entry_id not in kept for turn in self._log.turns())
        restore.conversation = "The conversation goes back" + (f" {counted(dropped, 'turn')}." if dropped else ".")
        entry = self._log.entries[entry_id]
        restore.prompt = entry.text if isinstance(entry, PromptEntry) else ""

    def retry_entry(self) -> int:
        for restore in reversed(self._timeline.restores):
            if restore.kind == "retry":
                return restore.id
        raise NothingToDo("No turn has been retried.", hint="/retry runs the last one again.")
