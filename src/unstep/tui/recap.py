"""The end of a resumed or rewound conversation."""

from collections.abc import Sequence
from itertools import takewhile

from unstep.core.text import counted, first_line
from unstep.sessions.file import SessionFile
from unstep.sessions.log import TurnRecord
from unstep.tui import markdown
from unstep.tui.feed import Feed
from unstep.tui.lines import ACCENT, BOLD, DIM, WARN, Line, clip, indented
from unstep.tui.steps import record_lines
from unstep.tui.terminal import Terminal

MOST_TURNS = 3
REPLY_ROWS = 3
MOST_ENTRIES = 12  # of one turn
MOST_CHARACTERS = 6000  # of one reply


def last_reply(log: SessionFile, turn: TurnRecord | None = None) -> str:
    """The model's last words, in that turn or at all."""
    entries = [entry for entry in log.branch if turn is None or entry.id > turn.entry_id]
    within = takewhile(lambda entry: turn is None or entry.type != "prompted", entries)
    texts = [entry.message.text.strip() for entry in within if entry.type == "replied"]
    return next(filter(None, reversed(texts)), "")


def moved_lines(log: SessionFile, before: Sequence[TurnRecord], width: int) -> list[Line]:
    """After the conversation has gone to another point: the turns above that no longer count, and its new end."""
    turns = log.turns()
    kept = {turn.entry_id for turn in turns}
    left = [turn for turn in before if turn.entry_id not in kept]
    lines: list[Line] = [
        [(WARN, f"↶ Abandoned {counted(len(left), 'turn')}"), (DIM, " · /branches keeps the way back")]
    ]
    lines += [[(DIM, f"  {turn.number} "), (f"{DIM} strike", first_line(turn.prompt, 0))] for turn in left[:MOST_TURNS]]
    lines += [[(DIM, f"  and {len(left) - MOST_TURNS:,} more")]] * (len(left) > MOST_TURNS)
    lines = [[], *lines] if left else []
    if not turns:
        return [clip(line, width) for line in (*lines, [], [(DIM, "The conversation is now empty.")])]
    reply = markdown.render(last_reply(log, turns[-1])[-MOST_CHARACTERS:], width - 2)
    steps_kept = [entry.step for entry in log.branch if entry.type == "step_began" and entry.turn == turns[-1].number]
    cut = len(steps_kept) < len(turns[-1].steps)
    where = f"{'within' if cut else 'with'} turn {turns[-1].number}" + (
        f", after step {steps_kept[-1]}" if cut and steps_kept else ""
    )
    lines += [
        [],
        [(DIM, f"The conversation now ends {where}:")],
        [(ACCENT, "› "), (BOLD, first_line(turns[-1].prompt, 0))],
    ]
    tail = [[(DIM, "…")], *reply[-REPLY_ROWS:]] if len(reply) > REPLY_ROWS + 1 else reply
    return [clip(line, width) for line in (*lines, *indented(tail))]


def show_recap(log: SessionFile, feed: Feed, terminal: Terminal) -> None:
    starts = [index for index, entry in enumerate(log.branch) if entry.type == "prompted"]
    if len(starts) > MOST_TURNS:
        terminal.gap()
        terminal.say(f"… {counted(len(starts) - MOST_TURNS, 'earlier turn')} (Esc Esc, /export)", DIM)
    for start, end in list(zip(starts, [*starts[1:], None], strict=False))[-MOST_TURNS:]:
        said = [
            entry
            for entry in log.branch[start:end]
            if entry.type in ("prompted", "step_began") or (entry.type == "replied" and entry.message.text)
        ]
        for entry in [said[0], *said[1:][-MOST_ENTRIES:]]:
            if entry.type == "prompted":
                feed.echo(entry.text)
                if len(said) > MOST_ENTRIES + 1:
                    feed.step([[(DIM, "…")]])
            elif entry.type == "replied":
                feed.prose(markdown.render(entry.message.text[-MOST_CHARACTERS:], terminal.width))
            elif entry.type == "step_began":
                feed.step(record_lines(log.timeline.steps[entry.step], terminal.width))
    terminal.gap()
    terminal.say(
        f"Session {log.id}: {counted(len(starts), 'turn')} and {counted(len(log.timeline.steps), 'step')} so far.", DIM
    )
