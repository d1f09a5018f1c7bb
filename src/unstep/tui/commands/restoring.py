"""What every command that writes files back shares: conflicts, the report, and the prompt that returns."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from unstep.core.changes import RestoreReport
from unstep.core.errors import HELD_BACK
from unstep.core.options import OnConflict
from unstep.tui.dialogs import Choice
from unstep.tui.diffs import report_lines
from unstep.tui.lines import DIM, WARN

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

_WAYS = {"f": "force (/redo brings your version back)", "s": "skip those files", "n": "do nothing"}


def project_path(repl: Repl, given: str) -> str:
    """As steps name it. It is looked for in the working folder, then from the top of the project."""
    root = repl.session.project.root
    given = os.path.expanduser(given.removeprefix("@"))
    here, top = (Path(os.path.normpath(base / given)) for base in (repl.session.workspace.cwd, root))
    known = {root / path for step in repl.session.log.timeline.steps.values() for path in step.changed}
    path = next((path for path in (here, top) if path in known or os.path.lexists(path)), here)
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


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
        repl.terminal.say("--force overwrites them, and --skip leaves them as they are.", DIM)
    elif key != "n":
        report = await _attempt(repl, attempt("force" if key == "f" else "skip"))
        show_report(repl, report)
    return report


async def _attempt(repl: Repl, work: Awaitable[RestoreReport]) -> RestoreReport:
    restores = repl.session.log.timeline.restores
    before = len(restores)
    try:
        return await work
    except asyncio.CancelledError:
        if len(restores) > before:
            repl.terminal.say(f"Too late to stop, so this was done: {restores[-1].action}.", WARN)
        raise
