"""The tool results that a conversation still holds, and ways to make them shorter without a summary."""

from collections.abc import Sequence
from typing import NamedTuple

from unstep.agent.summaries import CHARACTERS_PER_TOKEN, IMAGE_TOKENS, estimate_tokens
from unstep.core.messages import ToolCall, ToolResult
from unstep.sessions.entries import Cut, ToolResultEntry
from unstep.sessions.log import Log

BULKY = 300  # tokens
CLEARED_TO = 200  # characters
LEAST_CUT_TO = 400
CLEARED = "\n[The rest of this old result was cleared to make room. Call again if you need it.]"


class Answered(NamedTuple):
    """A call, with its result."""

    reply: int  # the entry that holds the call
    call: ToolCall
    entry: ToolResultEntry
    now: ToolResult | None  # as the model gets it; None once a summary stands in for it

    def shortened(self, output: str, *, images: bool = False) -> Cut:
        """What was added to the output, such as the files changed and a folder's instructions, always stays."""
        return Cut(reply=self.reply, call_id=self.call.id, text=output + self.entry.notes, keeps_images=images)

    @property
    def output(self) -> str:
        return self.entry.result.text.removesuffix(self.entry.notes)


def answered_calls(log: Log) -> list[Answered]:
    """All those of the branch, oldest first."""
    present = {(at, message.call_id): message for at, message in log.transcript() if isinstance(message, ToolResult)}
    found, reply, calls = [], 0, dict[str, ToolCall]()
    for entry in log.branch:
        if entry.type == "replied":
            reply, calls = entry.id, {call.id: call for call in entry.message.calls}
        elif entry.type == "answered" and (call := calls.get(entry.result.call_id)):
            found.append(Answered(reply, call, entry, present.get((reply, call.id))))
    return found


def cut_to(text: str, length: int) -> str:
    """Keeps more of the start, and whole lines where it can. The end often says how to go on, or why it failed."""
    if len(text) <= length:
        return text
    head, tail = text[: length * 2 // 3], text[len(text) - length // 3 :]
    head, tail = head[: head.rfind("\n", len(head) // 2) + 1 or None], tail[tail.find("\n", 0, len(tail) // 2) + 1 :]
    missing = len(text) - len(head) - len(tail)
    note = f"[… {missing:,} characters are cut here, to fit the context window. Ask for a smaller part to see them.]"
    return "\n".join([head.removesuffix("\n"), note, tail])


def cleared(results: Sequence[Answered]) -> tuple[list[Cut], int]:
    """The bulky ones reduced to their first words, and the tokens that this saves."""
    cuts, saved = [], 0
    for result in results:
        cut = result.shortened(result.output[:CLEARED_TO] + CLEARED)
        if result.now and (gain := estimate_tokens(result.now) - int(len(cut.text) / CHARACTERS_PER_TOKEN)) > BULKY:
            cuts.append(cut)
            saved += gain
    return cuts, saved


def fitted(results: Sequence[Answered], tokens: int) -> list[Cut]:
    """Cuts that bring them all within `tokens`. Each gets an equal share, and what the short ones leave."""
    cuts = []
    by_size = sorted(((estimate_tokens(each.now), n) for n, each in enumerate(results) if each.now))
    for done, (size, index) in enumerate(by_size):
        result, share = results[index], tokens // (len(by_size) - done)
        tokens -= min(size, share)
        if size <= share or not result.now:
            continue
        pictures = IMAGE_TOKENS * len(result.now.images)
        keeps = 0 < pictures < share
        length = int((share - pictures * keeps) * CHARACTERS_PER_TOKEN) - len(result.entry.notes)
        lost = "\n[There is no room for the image in the context window.]" * bool(pictures and not keeps)
        cut = result.shortened(cut_to(result.output, max(LEAST_CUT_TO, length)) + lost, images=keeps)
        if lost or len(cut.text) < len(result.now.text):
            cuts.append(cut)
    return cuts
