"""What every command that writes files back shares: conflicts, the report, and the prompt that returns."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from unstep.commands import history as commands
from unstep.commands.history import PAST_A_CONFLICT, Restoring
from unstep.core.changes import RestoreReport
from unstep.core.errors import HELD_BACK
from unstep.core.options import OnConflict
from unstep.core.text import counted, listed
from unstep.tui.dialogs import Choice
from unstep.tui.diffs import conflict_lines, report_lines
from unstep.tui.lines import BOLD, DIM, WARN
from unstep.tui.pager import Pager
from unstep.tui.recap import moved_lines

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

_WAYS = {"f": "force (/redo brings your version back)", "s": "skip those files", "n": "do nothing"}


def show_report(repl: Repl, report: RestoreReport) -> None:
    repl.terminal.print(report_lines(report, repl.terminal.width))
    if report.applied and report.prompt:
        repl.terminal.offer(report.prompt)
    if report.held_back:
        repl.exit_status = HELD_BACK


async def restore(
    repl: Repl,
    attempt: Callable[[OnConflict], Awaitable[RestoreReport]],
    on_conflict: OnConflict = "stop",
    *,
    dry_run: bool = False,
) -> RestoreReport:
    report = await _attempt(repl, attempt(on_conflict))
    if not report.conflicts:
        return report
    looking = {"d": "see the conflict"} if report.conflict_diffs else {}
    question = Choice([], looking | _WAYS, optional=True, colour=WARN)
    while (key := None if dry_run else await repl.terminal.ask(question)) == "d":
        await repl.terminal.ask(Pager(f"Conflict in {listed(report.conflicts, 3)}", conflict_lines(report)))
        question.reopen()
    if key is None:
        repl.terminal.say(PAST_A_CONFLICT, DIM)
    elif key != "n":
        repl.terminal.gap()
        report = await _attempt(repl, attempt("force" if key == "f" else "skip"))
    return report


async def restore_by(command: Restoring, repl: Repl, given: Namespace) -> None:
    """Run a shared command, and again if the user chooses a way past its conflicts."""

    def attempt(way: OnConflict) -> Awaitable[RestoreReport]:
        again = Namespace(**vars(given) | {"on_conflict": way})
        return command(repl.session.history, repl.session.workspace.cwd, again)

    await restore(repl, attempt, given.on_conflict, dry_run=given.dry_run)


async def redo(repl: Repl, given: Namespace) -> None:
    if not given.dry_run and (newer := repl.session.history.turns_left_by_redo()):
        question = [(BOLD, f"This leaves {counted(newer, 'newer turn')} behind. Redo all the same?")]
        if not await repl.terminal.confirm([question, [(DIM, "/branches leads back there.")]]):
            return
    await restore_by(commands.redo, repl, given)


async def _attempt(repl: Repl, work: Awaitable[RestoreReport]) -> RestoreReport:
    log = repl.session.log
    restores, turns = log.timeline.restores, log.turns()
    before = len(restores)
    try:
        report = await work
    except asyncio.CancelledError:
        if len(restores) > before:
            repl.terminal.say(f"Too late to stop, so this was done: {restores[-1].action}.", WARN)
        raise
    show_report(repl, report)
    if report.applied and len(restores) > before and restores[-1].left is not None:
        repl.terminal.print(moved_lines(log, turns, repl.terminal.width))
    return report
