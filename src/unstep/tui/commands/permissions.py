"""/permissions."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.commands import permissions as commands
from unstep.core.text import one_line
from unstep.tui.lines import DIM, PLAIN, styled, wrap

if TYPE_CHECKING:
    from unstep.tui.repl import Repl


async def permissions(repl: Repl, given: Namespace) -> None:
    project, terminal = repl.session.project, repl.terminal
    if given.action:
        terminal.say(commands.change(project, given))
        return
    every = commands.listing(project)
    rows = [[(DIM, f"{n:>2}  "), (PLAIN, one_line(str(e))), (DIM, f"  {e.origin}")] for n, e in enumerate(every, 1)]
    terminal.print([part for row in rows for part in wrap(row, terminal.width, 4)] or styled("No rules or grants yet."))
    terminal.say("/permissions remove NUMBER, or /permissions grant HOST:PORT, SOCKET or FOLDER.", DIM)
