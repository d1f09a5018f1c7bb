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


class Risk(Frozen):
    """A step's score, with what the user's rules make of it."""

    score: Score
    reasons: tuple[str, ...] = ()  # lower-case phrases, such as "git push sends commits to a remote"
    network: bool = False  # it downloads, so the sandbox lets it out
    outside: tuple[str, ...] = ()  # absolute paths outside the project that it would change
    only_outside: bool = False  # were `outside` captured, undo could reverse all of it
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


class Answer(Frozen):
    """The reply to a `Question`."""

    approved: bool
    remember: bool = False  # add the question's `allow_rules` to the project's
    comment: str = ""  # for the model, with a refusal


Approver = Callable[[Question], Awaitable[Answer]]
