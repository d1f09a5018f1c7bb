"""What runs unasked: /permissions, /mode and /trust."""

from __future__ import annotations

import asyncio
import os
from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.commands import permissions as commands
from unstep.config import trust as trust_record
from unstep.config.loading import load_settings
from unstep.core.errors import NothingToDo, UnstepError
from unstep.core.options import MODES, Mode
from unstep.core.text import one_line
from unstep.tui.lines import BOLD, DIM, PLAIN, Line, styled, wrap
from unstep.tui.picker import Option, Picker

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

MEANINGS: dict[Mode, str] = {
    "auto": "asks only for what /undo can't reverse",
    "ask": "every change asks, showing its diff",
    "plan": "only reads",
    "review": "work is staged until you apply it",
}


async def permissions(repl: Repl, given: Namespace) -> None:
    project, terminal = repl.session.project, repl.terminal
    if given.action:
        terminal.say(commands.change(project, given))
        return
    every = commands.listing(project)
    rows = [[(DIM, f"{n:>2}  "), (PLAIN, one_line(str(e))), (DIM, f"  {e.origin}")] for n, e in enumerate(every, 1)]
    terminal.print([part for row in rows for part in wrap(row, terminal.width, 4)] or styled("No rules or grants yet."))
    terminal.say("/permissions remove NUMBER, or /permissions grant HOST:PORT, SOCKET or FOLDER.", DIM)


async def mode(repl: Repl, given: Namespace) -> None:
    present = MODES.index(repl.session.mode)
    options = [Option[str](name, name, meaning) for name, meaning in MEANINGS.items()]
    name = given.mode or await repl.terminal.ask(Picker("Mode", options, selected=present))
    if name == "next":  # from Shift+Tab: the status line shows it
        repl.session.mode = MODES[(present + 1) % len(MODES)]
    elif chosen := next((known for known in MODES if known == name), None):
        repl.session.mode = chosen
        repl.terminal.say(f"Mode {chosen}: {MEANINGS[chosen]}.")


async def trust(repl: Repl, given: Namespace) -> None:
    root = repl.session.project.root
    if given.revoke:
        trust_record.distrust(root)
        await _reload(repl)
        repl.terminal.say("This project is no longer trusted.")
        return
    withheld = (await asyncio.to_thread(load_settings, root)).withheld
    if not withheld:
        raise NothingToDo("None of this project's settings is withheld.")
    body: list[Line] = [[(BOLD, "Trust this project? Its own files would then set:")]]
    body += [[(PLAIN, f"  {each.text}")] for each in withheld]
    if not await repl.terminal.confirm([*body, [(DIM, "If those files change, you are asked again.")]]):
        return
    if load_settings(root).withheld != withheld:
        raise UnstepError("The project's settings changed while you read them.", hint="Run /trust again.")
    trust_record.trust(root)
    await _reload(repl)
    repl.terminal.say("Trusted. The project's settings are in force.")


async def _reload(repl: Repl) -> None:
    """The session keeps its model, mode and effort, unless the settings now name others and no flag does."""
    session, flags = repl.session, repl.launched
    old, new = session.project.settings, load_settings(session.project.root).settings
    options = session.options_now()._replace(session=session.id if session.log.timeline.last_turn else None)
    if (old.model, old.base_url) != (new.model, new.base_url) and not (flags.model or os.environ.get("UNSTEP_MODEL")):
        options = options._replace(model=new.model, base_url=flags.base_url or new.base_url)
    if old.mode != new.mode and not flags.mode:
        options = options._replace(mode=new.mode)
    if old.effort != new.effort and not flags.effort:
        options = options._replace(effort=new.effort)
    await repl.open(options, recap=False)
