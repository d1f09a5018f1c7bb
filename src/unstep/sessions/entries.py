"""The lines of a session file. Fields are only ever added, with defaults; docs/internals/formats.md has the format."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from unstep.core.changes import ChangeKind, Changes, FileChange, Grouping
from unstep.core.events import Category, Check, StepOutcome
from unstep.core.frozen import Frozen
from unstep.core.messages import AssistantMessage, ToolResult, Usage, UserMessage
from unstep.core.options import Effort, Mode
from unstep.core.outline import KINDS

VERSION = 2
_GROUPS = (*Grouping.model_fields, "git")

Actor = Literal["model", "user", "hook"]
RestoreCommand = Literal["undo", "redo", "rewind", "retry"]


class Place(Frozen):
    """A folder that snapshots are taken of."""

    kind: Literal["project", "stage", "outside"] = "project"
    root: str = ""  # with `only`, for a place outside the project
    only: tuple[str, ...] = ()


class Span(Frozen):
    """One place's change between two snapshots, narrowed to the paths that belong to it."""

    place: Place
    before: str
    after: str
    only: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()

    def reversed(self) -> "Span":
        return self.model_copy(update={"before": self.after, "after": self.before})


class ChangedPaths(Grouping):
    """`Changes` as lists of names, which load quickly even after an `npm install`."""

    created: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()
    git: tuple[str, ...] = ()

    @classmethod
    def of(cls, changes: Changes) -> "ChangedPaths":
        return cls.model_validate(_grouping(changes) | {kind: changes.of_kind(kind) for kind in KINDS})

    @classmethod
    def net(cls, series: Sequence["ChangedPaths"]) -> "ChangedPaths":
        """What these come to, one after the other."""
        if len(series) == 1:
            return series[0]
        ends: dict[str, tuple[bool, bool]] = {}  # whether a path was there before them, and is after them
        for part in series:
            for kind in KINDS:
                for path in part.of_kind(kind):
                    ends[path] = ends.get(path, (kind != "created",))[0], kind != "deleted"
        meaning = {"created": (False, True), "changed": (True, True), "deleted": (True, False)}
        paths = {kind: sorted(path for path in ends if ends[path] == meaning[kind]) for kind in KINDS}
        groups = {name: dict.fromkeys(item for part in series for item in getattr(part, name)) for name in _GROUPS}
        return cls.model_validate({name: tuple(items) for name, items in (*paths.items(), *groups.items())})

    def of_kind(self, kind: ChangeKind) -> tuple[str, ...]:
        return {"created": self.created, "changed": self.changed, "deleted": self.deleted}[kind]

    def expanded(self) -> Changes:
        files = [FileChange(path=path, kind=kind) for kind in KINDS for path in self.of_kind(kind)]
        return Changes(**_grouping(self), files=tuple(sorted(files, key=lambda file: file.path)))


def _grouping(changes: Changes | ChangedPaths) -> dict[str, Any]:
    return {name: getattr(changes, name) for name in _GROUPS}


class UndoneHunk(Frozen):
    """One hunk of a file that a step changed, and the move that took it out."""

    index: int
    move: Span

    @property
    def path(self) -> str:
        return "".join(self.move.only)


class UndoState(Frozen):
    """How much of a step is undone: all of it, some paths, or by default nothing."""

    whole: bool = False
    paths: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # of a whole one: paths that had to be left, and can be tried again
    hunks: tuple[UndoneHunk, ...] = ()  # of one that is not whole


class BaseEntry(Frozen):
    """The log fills these in. Following `parent` from the last entry gives the present conversation."""

    id: int = 0
    parent: int | None = None
    time: float = 0.0


class HeaderEntry(BaseEntry):
    """The first line of a session, of a fork's own part, and of a part in a newer format."""

    type: Literal["opened"] = "opened"
    version: int
    forked_from: str | None = None


class ConfigEntry(BaseEntry):
    """What a resumed session carries on with."""

    type: Literal["configured"] = "configured"
    model: str | None = None
    base_url: str | None = None
    effort: Effort | None = None
    mode: Mode = "auto"
    situation: str = ""  # the part of the system prompt that would differ on every start, and so spoil caching


class PromptEntry(BaseEntry):
    """The start of a turn."""

    type: Literal["prompted"] = "prompted"
    turn: int
    text: str  # as typed
    piped: bool = False  # `text` is data, and not the user's own words
    message: UserMessage | None = None  # None for the user's own command


class TurnSnapshotEntry(BaseEntry):
    """The project as it was when a turn began, or at a moment that the user named."""

    type: Literal["marked"] = "marked"
    turn: int
    snapshot: str
    name: str | None = None


class ReplyEntry(BaseEntry):
    """A reply of the model's."""

    type: Literal["replied"] = "replied"
    message: AssistantMessage


class ToolResultEntry(BaseEntry):
    """What the model was told of one call."""

    type: Literal["answered"] = "answered"
    result: ToolResult
    seen: dict[str, str] | None = None  # digests of the files that it showed the model, by path
    cwd: str = ""  # the working directory, if the step moved it
    notes: str = ""  # the end of the result's text, which was added to the step's own output
    instructions: tuple[str, ...] = ()  # the instruction files among those notes
    exported: tuple[str, ...] | None = None  # the names of all exported variables, if the step changed them


class NoteEntry(BaseEntry):
    """Words for the model that start no turn."""

    type: Literal["noted"] = "noted"
    message: UserMessage
    typed: str = ""  # set when the user said it, to steer
    mode: Mode | None = None  # with `cwd`, what the model now believes, if this note told it
    cwd: str = ""
    exported: tuple[str, ...] | None = None


class UsageEntry(BaseEntry):
    """A request that is no part of the conversation: a summary's or a subagent's."""

    type: Literal["spent"] = "spent"
    model: str
    usage: Usage


class StepStartEntry(BaseEntry):
    """On disk before the step runs, so that a step that is cut off can still be undone."""

    type: Literal["step_began"] = "step_began"
    step: int
    turn: int
    tool: str
    title: str
    call_id: str = ""
    actor: Actor = "model"
    helper: int | None = None  # the `task` step whose subagent made the call
    category: Category | None = None  # the first release stored none
    path: str | None = None
    line: int | None = None
    spans: tuple[Span, ...] = ()  # `after` is still the same as `before`
    writes: bool = False
    starts_job: bool = False
    irreversible: tuple[str, ...] = ()


class StepEndEntry(BaseEntry):
    """How a step ended, and what it changed."""

    type: Literal["step_ended"] = "step_ended"
    step: int
    outcome: StepOutcome
    spans: tuple[Span, ...] = ()  # only those in which something changed
    touched: ChangedPaths = Field(default_factory=ChangedPaths)
    recorded: bool = False  # its own writes were known, so the spans hold nothing else
    meanwhile: tuple[str, ...] = ()  # some of what others changed while it ran, in words


class StepResultEntry(BaseEntry):
    """What a step came to, as far as no other entry says."""

    type: Literal["step_resulted"] = "step_resulted"
    step: int
    check: Check | None = None
    output: str | None = None  # as the user saw it, unless that is just what an `answered` entry has


class CommitEntry(BaseEntry):
    """The steps whose changes a `commit` step put into git."""

    type: Literal["committed"] = "committed"
    step: int
    steps: tuple[int, ...]


class TitleEntry(BaseEntry):
    """The name that the user gave the session."""

    type: Literal["titled"] = "titled"
    text: str


class JobWroteEntry(BaseEntry):
    """More changes of a step that has ended, made by the job that it started."""

    type: Literal["job_wrote"] = "job_wrote"
    step: int
    spans: tuple[Span, ...]
    touched: ChangedPaths
    lost: bool = False  # from here on, there is no record of the job's writes


class LastingEntry(BaseEntry):
    """Something that a running step or its job was let do, and that undo cannot reverse."""

    type: Literal["lasting"] = "lasting"
    step: int
    effect: str


class RestoreEntry(BaseEntry):
    """An undo, redo or rewind. One that moves the conversation names an earlier entry as its parent."""

    type: Literal["reverted"] = "reverted"
    kind: RestoreCommand
    action: str
    subject: str = ""  # as in its report
    token: str = ""  # lets crash recovery see whether this restore was logged
    spans: tuple[Span, ...] = ()
    reversals: dict[int, UndoState] = Field(default_factory=dict)  # the new state of each step that it affects
    reverses: int | None = None  # the entry that it takes back
    left: int | None = None  # the entry at which the conversation stood, if it moved
    forced: bool = False
    skipped: tuple[str, ...] = ()  # paths that it had to leave as they were
    note: str = ""  # for the model


class SummaryEntry(BaseEntry):
    """Stands in for the messages of the entries from `start` up to, and without, `end`."""

    type: Literal["summarized"] = "summarized"
    start: int
    end: int
    text: str
    automatic: bool = False
    instructions: tuple[str, ...] = ()  # the instruction files that `text` repeats


class Cut(Frozen):
    """A shorter text for one result."""

    reply: int  # the entry that holds the call
    call_id: str
    text: str
    keeps_images: bool = False


class CutsEntry(BaseEntry):
    """From here on, the model gets these in place of the whole results."""

    type: Literal["cut"] = "cut"
    cuts: tuple[Cut, ...]


LogEntry = Annotated[
    HeaderEntry | ConfigEntry | PromptEntry | TurnSnapshotEntry | ReplyEntry | ToolResultEntry | NoteEntry | UsageEntry
    | StepStartEntry | StepEndEntry | JobWroteEntry | LastingEntry | RestoreEntry | SummaryEntry | CutsEntry
    | StepResultEntry | CommitEntry | TitleEntry,
    Field(discriminator="type"),
]  # fmt: skip
