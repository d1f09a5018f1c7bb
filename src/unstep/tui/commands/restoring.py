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
from unstep.core.text import counted
from unstep.tui.dialogs import Choice
from unstep.tui.diffs import report_lines
from unstep.tui.lines import BOLD, DIM, WARN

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
    show_report(repl, report)
    if not report.conflicts:
        return report
    key = None if dry_run else await repl.terminal.ask(Choice([], _WAYS, optional=True))
    if key is None:
        repl.terminal.say(PAST_A_CONFLICT, DIM)
    elif key != "n":
        report = await _attempt(repl, attempt("force" if key == "f" else "skip"))
        show_report(repl, report)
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
    restores = repl.session.log.timeline.restores
    before = len(restores)
    try:
        return await work
    except asyncio.CancelledError:
        if len(restores) > before:
            repl.terminal.say(f"Too late to stop, so this was done: {restores[-1].action}.", WARN)
        raise
