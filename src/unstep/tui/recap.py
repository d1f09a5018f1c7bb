"""The end of a resumed conversation, and the line that stands for a past step."""

from unstep.core.text import counted
from unstep.sessions.file import SessionFile
from unstep.sessions.timeline import StepRecord
from unstep.tui import markdown, steps
from unstep.tui.feed import Feed
from unstep.tui.lines import DIM, WARN, Line
from unstep.tui.terminal import Terminal

MOST_TURNS = 3
MOST_ENTRIES = 12  # of one turn
MOST_CHARACTERS = 6000  # of one reply


def record_lines(step: StepRecord, width: int) -> list[Line]:
    facts = steps.change_facts(step.outline, step.title)
    undone = "local changes undone" if step.irreversible else "undone"
    states = {undone: step.undone, "staged": step.staged, "can't be undone": bool(step.irreversible)}
    facts += [[(WARN, state)] for state, holds in states.items() if holds]
    if step.outcome in steps.OUTCOME_WORDS:
        facts.append([(WARN, steps.OUTCOME_WORDS[step.outcome])])
    mark = steps.MARKS[step.outcome] if step.outcome and not step.undone else (DIM, "○")
    return steps.with_facts(steps.heading(mark, step.number, step), facts, width)


def show_recap(log: SessionFile, feed: Feed, terminal: Terminal) -> None:
    starts = [index for index, entry in enumerate(log.branch) if entry.type == "prompted"]
    if len(starts) > MOST_TURNS:
        terminal.gap()
        terminal.say(f"… {counted(len(starts) - MOST_TURNS, 'earlier turn')} (/log, /export)", DIM)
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
