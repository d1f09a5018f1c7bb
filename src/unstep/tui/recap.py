"""The end of a resumed or rewound conversation, and the line that stands for a past step."""

from collections.abc import Sequence
from itertools import takewhile

from unstep.core.text import counted, first_line
from unstep.sessions.file import SessionFile
from unstep.sessions.log import TurnRecord
from unstep.sessions.timeline import StepRecord
from unstep.tui import markdown, steps
from unstep.tui.feed import Feed
from unstep.tui.lines import ACCENT, BOLD, DIM, WARN, Fragment, Line, clip, indented
from unstep.tui.terminal import Terminal

MOST_TURNS = 3
REPLY_ROWS = 3
MOST_ENTRIES = 12  # of one turn
MOST_CHARACTERS = 6000  # of one reply


def record_mark(step: StepRecord) -> Fragment:
    return steps.mark_of(step.outcome, step.check) if step.outcome and not step.undone else (DIM, "○")


def record_states(step: StepRecord) -> list[Line]:
    states = {
        "local changes undone" if step.irreversible else "undone": step.undone,
        "partly undone": bool(step.reversal.paths or step.reversal.hunks),
        "staged": step.staged,
        "can't be undone": bool(step.irreversible),
        steps.OUTCOME_WORDS.get(step.outcome or "", ""): step.outcome in steps.OUTCOME_WORDS,
    }
    return [*filter(None, [steps.verdict(step.check)]), *([(WARN, state)] for state, holds in states.items() if holds)]


def record_lines(step: StepRecord, width: int) -> list[Line]:
    facts, indent = steps.change_facts(step.outline, step.title) + record_states(step), 4 * (step.helper is not None)
    return indented(
        steps.with_facts(steps.heading(record_mark(step), step.number, step), facts, width - indent), indent
    )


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
