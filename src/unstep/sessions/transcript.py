"""The messages that a branch of the log amounts to."""

from collections.abc import Sequence
from typing import NamedTuple

from unstep.core.messages import Message, ToolResult, UserMessage
from unstep.sessions.entries import CutsEntry, LogEntry, SummaryEntry

NO_RESULT = "This call was not run, or was cut off before it finished. Check the files before you go on."


class LoggedMessage(NamedTuple):
    """A message, and where in the log it is."""

    source: int  # the entry that it comes from; a result counts as its call's, so that nothing parts the two
    message: Message


class _Builder:
    """Every call is followed at once by its result, whatever was logged in between, and whatever was not."""

    def __init__(self) -> None:
        self.logged: list[LoggedMessage] = []
        self._asked_at = 0
        self._results: dict[str, ToolResult | None] = {}
        self._waiting: list[LoggedMessage] = []

    def add(self, entry: LogEntry) -> None:
        if entry.type == "replied":
            self.settle()
            self.logged.append(LoggedMessage(entry.id, entry.message))
            self._asked_at, self._results = entry.id, {call.id: None for call in entry.message.calls}
        elif entry.type == "answered" and entry.result.call_id in self._results:
            self._results[entry.result.call_id] = entry.result
        elif (entry.type == "prompted" or entry.type == "noted") and entry.message:
            self._waiting.append(LoggedMessage(entry.id, entry.message))
        elif entry.type == "reverted" and entry.note:
            self._waiting.append(LoggedMessage(entry.id, UserMessage.of(entry.note)))
        elif entry.type == "summarized":
            self.summarize(entry)
        elif entry.type == "cut":
            self.cut(entry)

    def cut(self, entry: CutsEntry) -> None:
        self.settle()
        cuts = {(cut.reply, cut.call_id): cut for cut in entry.cuts}
        for index, (source, message) in enumerate(self.logged):
            if isinstance(message, ToolResult) and (cut := cuts.get((source, message.call_id))):
                shorter = {"text": cut.text, "images": message.images if cut.keeps_images else ()}
                self.logged[index] = LoggedMessage(source, message.model_copy(update=shorter))

    def summarize(self, summary: SummaryEntry) -> None:
        self.settle()
        earlier = [logged for logged in self.logged if logged.source < summary.start]
        later = [logged for logged in self.logged if logged.source >= summary.end]
        self.logged = [*earlier, LoggedMessage(summary.end - 1, UserMessage.of(summary.text)), *later]

    def unsettled(self) -> list[LoggedMessage]:
        results = (
            result or ToolResult(call_id=call, text=NO_RESULT, is_error=True) for call, result in self._results.items()
        )
        return [*(LoggedMessage(self._asked_at, result) for result in results), *self._waiting]

    def settle(self) -> None:
        self.logged += self.unsettled()
        self._results, self._waiting = {}, []


class Transcript:
    """Follows a branch, reading only what is new while the branch merely grows."""

    def __init__(self) -> None:
        self._builder = _Builder()
        self._branch: Sequence[LogEntry] = ()
        self._read = 0

    def of(self, branch: Sequence[LogEntry]) -> list[LoggedMessage]:
        new = branch[self._read :]
        if branch is not self._branch or any(entry.type == "reverted" for entry in new):
            self._builder, new = _Builder(), branch
        self._branch, self._read = branch, len(branch)
        taken_back = {entry.reverses for entry in new if entry.type == "reverted"}
        for entry in new:
            if entry.id not in taken_back or entry.type != "summarized":
                self._builder.add(entry)
        return self._builder.logged + self._builder.unsettled()
