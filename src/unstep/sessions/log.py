"""A conversation as a tree of entries, and views of it."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from unstep.core.options import Mode
from unstep.core.outline import Outline
from unstep.core.secrets import Secrets
from unstep.sessions.entries import LogEntry, PromptEntry, RestoreEntry
from unstep.sessions.timeline import StepRecord, Timeline, net_outline
from unstep.sessions.transcript import LoggedMessage, Transcript

Appended = TypeVar("Appended", bound=LogEntry)


@dataclass
class TurnRecord:
    """One turn of the present branch, with its steps."""

    number: int
    prompt: str
    time: float
    entry_id: int  # the entry to rewind to
    steps: list[StepRecord]

    @cached_property
    def outline(self) -> Outline:
        return net_outline(self.steps)


class Branch(NamedTuple):
    """A conversation that was left. Rewinding to `entry_id` goes back to its end."""

    entry_id: int
    turn: int
    prompt: str
    time: float


class Believed(NamedTuple):
    """What the model was last told, on one branch."""

    mode: Mode = "auto"
    cwd: str = ""
    exports: tuple[str, ...] = ()


class Log:
    """Entries in memory. A subagent's conversation is just this; a session is this on disk."""

    def __init__(self, secrets: Secrets | None = None) -> None:
        self.secrets = secrets or Secrets()
        self.entries: dict[int, LogEntry] = {}
        self.branch: list[LogEntry] = []  # from the first entry to the last, by parents
        self.timeline = Timeline()
        self._transcript = Transcript()
        self._believed, self._heard = Believed(), 0
        self._next_id = 0

    def transcript(self) -> list[LoggedMessage]:
        return self._transcript.of(self.branch)

    @property
    def head(self) -> int | None:
        return self.branch[-1].id if self.branch else None

    @property
    def next_id(self) -> int:
        return self._next_id

    def append(self, entry: Appended) -> Appended:
        """Add an entry below the last one, or below the parent that it names."""
        entry = self._linked(self.secrets.hide(entry))
        self._add(entry)
        return entry

    def _linked(self, entry: Appended) -> Appended:
        parent = self.head if entry.parent is None else entry.parent
        return entry.model_copy(update={"id": self.next_id, "parent": parent, "time": time.time()})  # type: ignore[return-value]

    def _add(self, entry: LogEntry) -> None:
        self.entries[entry.id], self._next_id = entry, max(self._next_id, entry.id + 1)
        if entry.parent == self.head:
            self.branch.append(entry)
        else:
            self.branch, self._believed, self._heard = self.ancestry(entry.id), Believed(), 0
        self.timeline.add(entry)

    def believed(self) -> Believed:
        for entry in self.branch[self._heard :]:
            if entry.type == "noted" or entry.type == "answered":
                old, mode = self._believed, entry.mode if entry.type == "noted" else None
                exports = old.exports if entry.exported is None else entry.exported
                self._believed = Believed(mode or old.mode, entry.cwd or old.cwd, exports)
        self._heard = len(self.branch)
        return self._believed

    def ancestry(self, last: int) -> list[LogEntry]:
        line: list[LogEntry] = []
        at: int | None = last
        while at is not None and at >= 0:
            entry = self.entries.get(at)
            if entry is None:  # a damaged line; its parent was most likely the line above
                at -= 1
                continue
            line.append(entry)
            at = entry.parent if entry.parent is None else min(entry.parent, at - 1)
        return line[::-1]

    def turns(self) -> list[TurnRecord]:
        """The turns of the present branch, oldest first."""
        turns = {
            entry.turn: TurnRecord(entry.turn, entry.text, entry.time, entry.id, [])
            for entry in self.branch
            if isinstance(entry, PromptEntry)
        }
        for step in self.timeline.steps.values():
            if step.turn in turns:
                turns[step.turn].steps.append(step)
        return list(turns.values())

    def branches(self) -> list[Branch]:
        """Conversations that were left and hold something which no later one does, newest first."""
        seen = {entry.id for entry in self.branch}
        found = []
        for restore in reversed(self.timeline.restores):
            if restore.left is None:
                continue
            line = self.ancestry(restore.left)
            if any(entry.type in ("prompted", "replied", "step_began") and entry.id not in seen for entry in line):
                prompts = (entry for entry in reversed(line) if isinstance(entry, PromptEntry))
                prompt = next(prompts, PromptEntry(turn=0, text=""))  # its line may be damaged
                found.append(Branch(restore.id, prompt.turn, prompt.text, restore.time))
            seen.update(entry.id for entry in line)
        return found

    def head_before(self, entry_id: int) -> int:
        """Where the conversation stood just before that entry."""
        entry = self.entries[entry_id]
        if isinstance(entry, RestoreEntry) and entry.left is not None:
            return entry.left
        return entry.parent or 0
