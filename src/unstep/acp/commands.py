"""The slash commands that an editor offers. Each answers in Markdown, and asks nothing."""

from argparse import Namespace
from collections.abc import Awaitable, Callable

from unstep.agent.session import Session
from unstep.commands import grammar
from unstep.commands import history as commands
from unstep.commands.grammar import Grammar
from unstep.core.changes import Diff, RestoreReport
from unstep.core.errors import NothingToDo
from unstep.core.reports import describe_restore, patch, stat
from unstep.core.text import clipped, fenced, first_line, one_line
from unstep.history.export import describe_log

LONGEST_PATCH = 200_000


def _reported(report: RestoreReport) -> str:
    text = fenced(describe_restore(report, 30))
    return f"{text}\n{commands.PAST_A_CONFLICT}" if report.conflicts else text


def _patched(diff: Diff, command: str) -> str:
    text = patch(diff)
    cut = f"\nCut here. `agent {command}` prints all of it." if len(text) > LONGEST_PATCH else ""
    return fenced(text[:LONGEST_PATCH], "diff") + cut


async def _undo(session: Session, given: Namespace) -> str:
    return _reported(await commands.undo(session.history, session.workspace.cwd, given))


async def _redo(session: Session, given: Namespace) -> str:
    return _reported(await commands.redo(session.history, session.workspace.cwd, given))


def _turns(session: Session) -> str:
    if not (turns := session.log.turns()):
        raise NothingToDo("There is no turn to rewind yet.")
    lines = "\n".join(f"{turn.number:>4}  {first_line(turn.prompt)}" for turn in turns)
    return f"{fenced(lines)}\n`/rewind TURN` goes back to before that prompt."


async def _rewind(session: Session, given: Namespace) -> str:
    if given == grammar.REWIND.parse(""):
        return _turns(session)
    report = await commands.rewind(session.history, session.workspace.cwd, given)
    text = _reported(report)
    if report.applied and report.conversation:
        text += "\nThe editor still shows the later messages, but the model no longer sees them."
    return f"{text} The prompt was:\n{fenced(report.prompt)}" if report.applied and report.prompt else text


async def _log(session: Session, given: Namespace) -> str:
    return fenced(describe_log(session.log, await commands.log(session.history, session.workspace.cwd, given)))


async def _diff(session: Session, given: Namespace) -> str:
    diff = await commands.diff(session.history, session.workspace.cwd, given)
    return commands.NO_CHANGES if not diff else fenced(stat(diff)) if given.stat else _patched(diff, "diff")


async def _mark(session: Session, given: Namespace) -> str:
    return fenced(await commands.mark(session.history, session.workspace.cwd, given))


async def _show(session: Session, given: Namespace) -> str:
    content = await commands.show(session.history, session.workspace.cwd, given)
    return fenced(clipped(commands.as_text(content), LONGEST_PATCH))


async def _review(session: Session, given: Namespace) -> str:
    if given.apply or given.discard:
        return _reported(await commands.apply_or_discard(session.history, session.workspace.cwd, given))
    diff = await commands.staged(session.history, session.workspace.cwd, given)
    ways = "`/review --apply` writes it to your files, and `/review --discard` drops it. Both take paths."
    return f"{_patched(diff, 'review')}\n{ways}" if diff else commands.NOTHING_STAGED


async def _compact(session: Session, given: Namespace) -> str:
    return _reported(await session.compact(given.focus))


async def _model(session: Session, given: Namespace) -> str:
    if given.name:
        await session.use_model(given.name)
    return fenced(f"The model is {one_line(session.model.require().name)}.")


COMMANDS: dict[str, tuple[Grammar, Callable[[Session, Namespace], Awaitable[str]]]] = {
    "/undo": (grammar.UNDO, _undo),
    "/redo": (grammar.REDO, _redo),
    "/rewind": (grammar.REWIND, _rewind),
    "/log": (grammar.LOG, _log),
    "/diff": (grammar.DIFF, _diff),
    "/mark": (grammar.MARK, _mark),
    "/show": (grammar.SHOW, _show),
    "/review": (grammar.REVIEW, _review),
    "/compact": (grammar.COMPACT, _compact),
    "/model": (grammar.MODEL, _model),
}
