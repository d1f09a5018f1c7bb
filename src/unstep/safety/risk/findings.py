"""What scoring knows of the session, and what it collects on its way through a step."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from unstep.config.settings import Permissions
from unstep.core.approval import Client, Score

# Set if a call shows no sign of reaching anything that lasts, and could do so only by a signal or by a connection.
Stoppable = Literal["", "signal", "connection"]


class CommandWords(NamedTuple):
    """One program with its arguments, as the user's rules see it."""

    words: tuple[str, ...]
    operands: tuple[str, ...] = ()  # the words that the program's rule knows are neither options nor their values
    kind: str | None = None  # what a person would call it; None if it only runs another, "" if it could be anything


class Finding(NamedTuple):
    """One thing that a step would do, with its score."""

    score: Score
    reason: str = ""
    kind: str = ""  # the allow rule that covers it and little else; none if it cannot be remembered
    network: bool = False
    outside: tuple[str, ...] = ()  # paths that, once captured, make it undoable
    commands: tuple[CommandWords, ...] = ()  # the command that does it, after those that led there
    unconfined: str = ""  # the whole command, if this is about its leaving the sandbox
    machine_only: bool = False  # it changes only the machine that it runs on, so in a throwaway container nothing
    stoppable: Stoppable = ""


class Access(NamedTuple):
    """A path or a host that a step uses, for the user's rules to match."""

    action: str  # read, write, remove (a path and all below it), fetch or mcp
    target: str


class Findings:
    """All that is known of one step so far."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.commands: list[CommandWords] = []
        self.accesses: list[Access] = []
        self.clients: list[Client] = []
        self.senders: set[str] = set()  # clients that also send to a local port, which may not be the session's
        self.syntax_error = ""
        self.ends_own = False  # it signals one of the session's jobs


class Unreadable(Exception):
    """A command does not parse, or is past a limit. The message is a reason to show."""


@dataclass(frozen=True)
class ScoringContext:
    """What scoring knows of the session."""

    root: Path
    env: Mapping[str, str]  # the environment that commands will get
    uncovered: tuple[str, ...] = ()  # project-relative paths that undo does not cover
    protected: tuple[Path, ...] = ()  # the undo store and the agent's settings
    writable: tuple[Path, ...] = ()  # folders that the user's settings add to the sandbox
    permissions: Permissions = field(default_factory=Permissions.model_construct)
    named_hosts: frozenset[str] = frozenset()  # hosts that the user typed in a prompt
    stage: Path | None = None  # in review mode, what is under root is read from here
    own_scratch: frozenset[str] = frozenset()  # paths in temporary folders that the turn's steps have made
    # These cost time, so they are called only when a rule needs them.
    own_ports: Callable[[], Collection[int]] = tuple  # ports that the session's jobs listen on
    own_processes: Callable[[], Collection[int]] = tuple  # the ids of its jobs' processes
    stops: Callable[[Stoppable], bool] = lambda _: False  # whether none of those can leave the command unasked
    is_confined: Callable[[], bool] = lambda: True  # whether a sandbox stands behind the score
    bash: str = "/bin/bash"  # the one that will run commands, and so has the last word on their syntax


# Marks for text that only running a command would reveal. They are Unicode noncharacters, so no text needs them.
UNKNOWN = "\ufdd0"  # anything at all
NAME = "\ufdd1"  # one harmless word with no slash in it: a date, a number, a branch
DOWNLOADED = "\ufdd2"  # anything at all, from the network
SPLIT = "\ufdd3"  # the border between two items of a list
OWN_JOB = "%job"  # the id of a process that the command started
OWN_SHELL = NAME + "\ufdd5"  # the id of the command's shell
FOUND_PROCESS = NAME + "\ufdd6"  # an id from one of `Interpreter.searches`

_SHOWN = str.maketrans({UNKNOWN: "…", NAME: "…", DOWNLOADED: "…", SPLIT: " ", OWN_SHELL[1]: "", FOUND_PROCESS[1]: ""})


def is_unknown(text: str) -> bool:
    return UNKNOWN in text or DOWNLOADED in text


def is_exact(text: str) -> bool:
    return not is_unknown(text) and NAME not in text


def shown(text: str) -> str:
    return text.translate(_SHOWN)
