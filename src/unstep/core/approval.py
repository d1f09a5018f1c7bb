"""How risky a step is, and the question that the user gets about it."""

from collections.abc import Awaitable, Callable
from enum import IntEnum

from unstep.core.changes import FileDiff
from unstep.core.events import Category
from unstep.core.frozen import Frozen


class Score(IntEnum):
    """How far a step reaches beyond what undo can take back."""

    READS = 0
    UNDOABLE = 1
    OPAQUE = 2
    IRREVERSIBLE = 3
    CATASTROPHIC = 4


class Client(Frozen):
    """A program in a command that was scored as only reading or downloading over the network."""

    program: str  # its name as it is run, with no folder
    local: bool  # it is the client of a service on this machine, which it names or implies


class Risk(Frozen):
    """A step's score, with what the user's rules make of it."""

    score: Score
    reasons: tuple[str, ...] = ()  # lower-case phrases, such as "git push sends commits to a remote"
    network: bool = False  # it downloads, so the sandbox lets it out
    clients: tuple[Client, ...] = ()  # the programs that may connect without a question, each once
    outside: tuple[str, ...] = ()  # absolute paths outside the project that it would change
    only_outside: bool = False  # were `outside` captured, undo could reverse all of it
    saved: tuple[str, ...] = ()  # absolute paths that it moves from elsewhere: to be captured, with no question
    ends_own: bool = False  # it ends a process that the session started
    syntax_error: str = ""  # bash's own words, if it refuses to parse the command
    allow_rules: tuple[str, ...] = ()  # allow rules that would cover it; none if it cannot be remembered
    allowed: bool = False  # an allow rule approves every part that would ask
    denied: bool = False  # a deny rule matches
    ask: bool = False


class Question(Frozen):
    """A step that waits for approval."""

    tool: str
    title: str  # the whole command, path or address
    reasons: tuple[str, ...]
    reversible: bool
    captured: tuple[str, ...] = ()  # paths outside the project that are saved first
    allow_rules: tuple[str, ...] = ()  # what "always" would allow; none if it is not on offer
    diffs: tuple[FileDiff, ...] = ()
    call_id: str = ""
    category: Category = "other"
    step: int = 0
    connection: str = ""  # such as "pytest to localhost:5432": the command is running, and waits for the answer
    for_session: str = ""  # what a yes for the whole session would allow; empty if it is not on offer


class Answer(Frozen):
    """The reply to a `Question`."""

    approved: bool
    remember: bool = False  # add the question's `allow_rules` to the project's
    for_session: bool = False
    comment: str = ""  # for the model, with a refusal


Approver = Callable[[Question], Awaitable[Answer]]
