"""What a session tells a front end. `agent -p --json` prints these, so fields are only ever added."""

from collections.abc import Callable
from typing import Literal

from unstep.core.changes import Changes, FileDiff, RestoreReport
from unstep.core.frozen import Frozen
from unstep.core.messages import Usage

StepOutcome = Literal["ok", "failed", "denied", "interrupted"]
Category = Literal[
    "command", "process", "hook", "read", "search", "edit", "fetch", "plan", "subagent", "restore", "review", "other"
]  # what sort of tool made a step. Only a "command" has a whole command line for its title
Refuser = Literal["user", "settings", "mode", "no_approver"]
TurnOutcome = Literal["done", "failed", "interrupted", "limit"]


class TurnStarted(Frozen):
    """A prompt has been taken up."""

    type: Literal["turn_started"] = "turn_started"
    session: str
    turn: int
    prompt: str


class TextStreamed(Frozen):
    """The next piece of the model's reply."""

    type: Literal["text_streamed"] = "text_streamed"
    text: str


class ReasoningStreamed(Frozen):
    """The next piece of the model's reasoning."""

    type: Literal["reasoning_streamed"] = "reasoning_streamed"
    text: str


class CallStreamed(Frozen):
    """The model is still writing a tool call."""

    type: Literal["call_streamed"] = "call_streamed"
    tool: str
    characters: int


class RequestRetried(Frozen):
    """Whatever the failed attempt streamed is void."""

    type: Literal["request_retried"] = "request_retried"
    reason: str
    attempt: int
    attempts: int
    delay: float


class ReplyFinished(Frozen):
    """One whole reply has arrived. Its tool calls, if any, come next."""

    type: Literal["reply_finished"] = "reply_finished"
    text: str
    usage: Usage


class Steered(Frozen):
    """What the user typed during the turn has reached the model."""

    type: Literal["steered"] = "steered"
    text: str


class StepStarted(Frozen):
    """A tool call is about to be scored, and if need be approved."""

    type: Literal["step_started"] = "step_started"
    step: int
    tool: str
    title: str  # the command, path or pattern
    call_id: str = ""
    helper: int | None = None  # the `task` step whose subagent made the call
    category: Category = "other"
    path: str | None = None  # the one file that it reads or edits, in full
    line: int | None = None


class OutputStreamed(Frozen):
    """The next piece of a running command's output."""

    type: Literal["output_streamed"] = "output_streamed"
    step: int
    text: str


class Check(Frozen):
    """The tests or the build that a command ran."""

    command: str  # without the rest of the step's command, so that it can be run again
    setup: str = ""  # what it needs first, such as `source .venv/bin/activate`
    folder: str = "."  # relative to the project
    passed: bool
    last_passed: int | None = None  # of one that failed: the step at which it last passed, if it ever did


class StepFinished(Frozen):
    """Sent once for every started step, including denied and interrupted ones."""

    type: Literal["step_finished"] = "step_finished"
    step: int
    tool: str
    title: str
    outcome: StepOutcome
    output: str = ""
    changed: tuple[str, ...] = ()
    changes: Changes = Changes()
    diffs: tuple[FileDiff, ...] = ()  # only when few files changed
    exit_status: int | None = None
    seconds: float = 0.0
    call_id: str = ""
    helper: int | None = None
    category: Category = "other"
    refused_by: Refuser | None = None
    catastrophic: bool = False  # it was scored so
    irreversible: tuple[str, ...] = ()  # what it did that undo cannot reverse
    display: str | None = None  # `output` without what is meant for the model alone, where they differ
    summary: str = ""  # such as "12 matches in 3 files"
    check: Check | None = None


class CaptureProgressed(Frozen):
    """A step is waiting for a snapshot."""

    type: Literal["capture_progressed"] = "capture_progressed"
    files: int
    bytes: int


class Todo(Frozen):
    """One item of the model's plan."""

    text: str
    status: Literal["pending", "doing", "done"] = "pending"


class TodosChanged(Frozen):
    """The model has sent its whole plan anew."""

    type: Literal["todos_changed"] = "todos_changed"
    todos: tuple[Todo, ...]


class Restored(Frozen):
    """A restore that no command of the user's is waiting on: the model's own, or one finished after a crash."""

    type: Literal["restored"] = "restored"
    report: RestoreReport


class Noticed(Frozen):
    """Something that the user should be told."""

    type: Literal["noticed"] = "noticed"
    text: str
    level: Literal["info", "warning"] = "info"


class TurnFinished(Frozen):
    """Sent once for every started turn, however it ended."""

    type: Literal["turn_finished"] = "turn_finished"
    turn: int
    outcome: TurnOutcome
    answer: str = ""
    error: str = ""
    denied_steps: int = 0


Event = (
    TurnStarted
    | TextStreamed
    | ReasoningStreamed
    | CallStreamed
    | RequestRetried
    | ReplyFinished
    | Steered
    | StepStarted
    | OutputStreamed
    | StepFinished
    | CaptureProgressed
    | TodosChanged
    | Restored
    | Noticed
    | TurnFinished
)
Emit = Callable[[Event], None]


def discard(event: Event) -> None:
    """An `Emit` for when nobody listens."""
