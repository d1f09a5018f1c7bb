"""What happened to the files: every step on every branch, and how much of each is undone."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from unstep.core.changes import Changes
from unstep.core.events import Category, Check, StepOutcome
from unstep.core.messages import Usage
from unstep.core.outline import Outline, outline
from unstep.core.paths import ancestors
from unstep.core.reports import step_name
from unstep.sessions import entries

# For steps that were stored before they had a category.
_CATEGORIES: dict[str, Category] = {
    "bash": "command", "run": "command", "job": "process", "bisect": "process", "hook": "hook", "read": "read",
    "skill": "read", "grep": "search", "glob": "search", "write": "edit", "edit": "edit", "fetch": "fetch",
    "todo": "plan", "task": "subagent", "undo": "restore", "review": "review",
}  # fmt: skip


@dataclass
class StepRecord:
    """One step as it stands now."""

    number: int
    turn: int
    tool: str
    category: Category
    title: str
    time: float
    entry_id: int  # the entry to rewind to
    actor: entries.Actor
    helper: int | None
    began: tuple[entries.Span, ...]
    writes: bool
    starts_job: bool
    irreversible: tuple[str, ...]
    touched: entries.ChangedPaths
    reversal: entries.UndoState
    outcome: StepOutcome | None = None  # None while it runs
    spans: tuple[entries.Span, ...] = ()
    recorded: bool = False
    job_lost: bool = False
    check: Check | None = None
    meanwhile: tuple[str, ...] = ()
    # The entries that its spans come from. A job's come in between those of later steps.
    parts: tuple[entries.StepEndEntry | entries.JobWroteEntry, ...] = ()

    def credit(self, *parts: entries.StepEndEntry | entries.JobWroteEntry) -> None:
        self.parts = parts
        self.spans = tuple(span for part in parts for span in part.spans)
        self.touched = entries.ChangedPaths.net([part.touched for part in parts])
        vars(self).pop("outline", None)

    @cached_property
    def outline(self) -> Outline:
        return outline(self.touched)

    @property
    def is_incidental(self) -> bool:
        """Whether it only made or refreshed by-products. To delete one outright is someone's intent."""
        if self.outline.size or not self.spans:
            return False
        kept = {root for path in self.touched.created + self.touched.changed for root in (path, *ancestors(path))}
        return kept.issuperset(self.touched.by_products)

    @property
    def has_unseen_job(self) -> bool:
        """Whether it started a job whose later writes are in no step."""
        return self.starts_job and (self.job_lost or not self.recorded)

    @property
    def name(self) -> str:
        return f"step {self.number} ({step_name(self.category, self.tool, self.title, 50)})"

    @property
    def changed(self) -> tuple[str, ...]:
        return tuple(sorted(self.touched.created + self.touched.changed + self.touched.deleted))

    @property
    def changes(self) -> Changes:
        return self.touched.expanded()

    @property
    def undone(self) -> bool:
        return self.reversal.whole

    @property
    def undoable(self) -> bool:
        return bool(self.spans) and not self.undone

    @property
    def whole_spans(self) -> list[entries.Span]:
        """One span for each place. A step has more where another session's step ran in the middle of it."""
        return joined_by_place(self.spans)

    @property
    def is_apply(self) -> bool:
        """Whether it brought staged work into the project."""
        return self.category == "review" and bool(self.spans) and not self.staged

    @property
    def staged(self) -> bool:
        return bool(self.spans) and all(span.place.kind == "stage" for span in self.spans)


def _lost_start(end: entries.StepEndEntry, turn: int) -> entries.StepStartEntry:
    """In place of a damaged line, since the end alone is enough to undo a step."""
    spans = tuple(span.model_copy(update={"after": span.before}) for span in end.spans)
    facts = {"id": end.id, "time": end.time, "step": end.step, "turn": turn, "spans": spans, "writes": True}
    return entries.StepStartEntry.model_validate(facts | {"tool": "unknown", "title": "command"})


def joined_by_place(spans: Iterable[entries.Span]) -> list[entries.Span]:
    """For each place, from the start of its first span to the end of its last."""
    whole: dict[entries.Place, entries.Span] = {}
    for span in spans:
        whole[span.place] = whole.get(span.place, span).model_copy(update={"after": span.after})
    return list(whole.values())


def net_outline(steps: Iterable[StepRecord]) -> Outline:
    """What these steps come to, without those that are undone."""
    counted = [step for step in steps if step.undoable]
    return counted[0].outline if len(counted) == 1 else outline(entries.ChangedPaths.net([s.touched for s in counted]))


@dataclass
class Timeline:
    """The steps, prompts and restores of a whole log, kept up to date entry by entry."""

    steps: dict[int, StepRecord] = field(default_factory=dict)  # in the order in which they ran
    open_steps: set[int] = field(default_factory=set)
    prompts: dict[int, entries.PromptEntry] = field(default_factory=dict)
    restores: list[entries.RestoreEntry] = field(default_factory=list)
    redoable: list[entries.RestoreEntry | entries.SummaryEntry] = field(default_factory=list)
    configured: entries.ConfigEntry | None = None
    spending: list[tuple[str, Usage]] = field(default_factory=list)
    last_turn: int = 0
    last_step: int = 0
    # What a job had written when its step was undone, by that step and that restore.
    _shelved: dict[tuple[int, int], tuple[entries.StepEndEntry | entries.JobWroteEntry, ...]] = field(
        default_factory=dict
    )
    _untouched: entries.ChangedPaths = field(default_factory=entries.ChangedPaths)
    _applied: entries.UndoState = field(default_factory=entries.UndoState)

    def add(self, entry: entries.LogEntry) -> None:
        match entry:
            case entries.PromptEntry():
                self.prompts[entry.turn] = entry
                self.last_turn = max(self.last_turn, entry.turn)
            case entries.ConfigEntry():
                self.configured = entry
            case entries.ReplyEntry():
                self.spending.append((entry.message.model, entry.message.usage))
            case entries.UsageEntry():
                self.spending.append((entry.model, entry.usage))
            case entries.StepStartEntry():
                self._begin(entry)
            case entries.StepEndEntry() if entry.spans and entry.step not in self.steps:
                self._begin(_lost_start(entry, self.last_turn))
                self.add(entry)
            case entries.StepEndEntry() if step := self.steps.get(entry.step):
                step.outcome, step.recorded, step.meanwhile = entry.outcome, entry.recorded, entry.meanwhile
                step.credit(entry)
                self.open_steps.discard(entry.step)
            case entries.StepResultEntry() if step := self.steps.get(entry.step):
                step.check = entry.check
            case entries.JobWroteEntry(lost=True) if step := self.steps.get(entry.step):
                step.job_lost = True
            case entries.JobWroteEntry() if step := self.steps.get(entry.step):
                self._extend(step, entry)
            case entries.LastingEntry() if step := self.steps.get(entry.step):
                step.irreversible = tuple(dict.fromkeys((*step.irreversible, entry.effect)))
            case entries.RestoreEntry():
                self._revert(entry)
            case entries.SummaryEntry(automatic=False):
                self.redoable.append(entry)

    def _begin(self, entry: entries.StepStartEntry) -> None:
        self.last_step = max(self.last_step, entry.step)
        self.open_steps.add(entry.step)
        self.steps[entry.step] = StepRecord(
            number=entry.step,
            turn=entry.turn,
            tool=entry.tool,
            category=entry.category or _CATEGORIES.get(entry.tool, "other"),
            title=entry.title,
            time=entry.time,
            entry_id=entry.id,
            actor=entry.actor,
            helper=entry.helper,
            began=entry.spans,
            writes=entry.writes,
            starts_job=entry.starts_job,
            irreversible=entry.irreversible,
            touched=self._untouched,
            reversal=self._applied,
        )

    def _extend(self, step: StepRecord, entry: entries.JobWroteEntry) -> None:
        """A job that writes after its step was undone gives the step something to undo again."""
        if step.undone:
            undo = next(restore for restore in reversed(self.restores) if step.number in restore.reversals)
            self._shelved[step.number, undo.id], step.parts = step.parts, ()
        step.reversal = self._applied if step.undone else step.reversal
        step.credit(*step.parts, entry)

    def _revert(self, entry: entries.RestoreEntry) -> None:
        if not entry.reversals.keys() <= self.steps.keys():  # their lines are damaged
            known = {number: state for number, state in entry.reversals.items() if number in self.steps}
            entry = entry.model_copy(update={"reversals": known})
        self.restores.append(entry)
        for number, reversal in entry.reversals.items():
            (step := self.steps[number]).reversal = reversal
            if back := self._shelved.pop((number, entry.reverses or -1), None):
                step.credit(*back, *step.parts)
        if entry.kind == "redo":
            self.redoable = [other for other in self.redoable if other.id != entry.reverses]
        else:
            self.redoable.append(entry)

    def with_subagent_steps(self, step: StepRecord) -> list[StepRecord]:
        """A `task` step changes nothing itself: its subagent's steps do."""
        return [step, *(other for other in self.steps.values() if other.helper == step.number)]

    def reversals_before(self, entry_id: int) -> dict[int, entries.UndoState]:
        """Each step's state just before that entry. A step that had not run yet counts as undone."""
        undone = entries.UndoState(whole=True)
        state = {step.number: self._applied if step.entry_id < entry_id else undone for step in self.steps.values()}
        for restore in self.restores:
            if restore.id < entry_id:
                state |= restore.reversals
        return state
