"""/mode, /trust, /jobs, /mcp and /doctor."""

from __future__ import annotations

import asyncio
import os
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from unstep.agent.doctor import diagnose
from unstep.config import trust as trust_record
from unstep.config.loading import load_settings
from unstep.core.errors import NothingToDo, UnstepError, UsageError
from unstep.core.options import MODES, Mode
from unstep.core.text import first_line, one_line
from unstep.tools.mcp.servers import describe
from unstep.tui.lines import BAD, BOLD, DIM, GOOD, PLAIN, WARN, Fragment, Line, cells, clip, wrap
from unstep.tui.picker import Option, Picker

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

MEANINGS: dict[Mode, str] = {
    "auto": "asks only for what /undo can't reverse",
    "ask": "every change asks, showing its diff",
    "plan": "only reads",
    "review": "work is staged until you apply it",
}

JOB_ROWS = 20
PASSED, WARNING, FAILED = (GOOD, "✓"), (WARN, "!"), (BAD, "✗")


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


async def jobs(repl: Repl, given: Namespace) -> None:
    every = repl.session.workspace.jobs
    shown = every.list()
    if given.job:
        shown = (await every.stop(given.job) if given.stop else every.get(given.job),)
    elif given.stop:
        raise UsageError("Name the job to stop.", hint="/jobs lists them.")
    elif not shown:
        raise NothingToDo("No background jobs.")
    for job in shown:
        line = [
            (DIM, f"{job.id}  "),
            (GOOD if job.running else DIM, job.state),
            (PLAIN, f"  {first_line(job.command, 0)}"),
        ]
        output = job.recent_output().splitlines()[-JOB_ROWS:] if given.job else []
        rows = [line, *([(DIM, f"   {one_line(row)}")] for row in output)]
        repl.terminal.print([clip(row, repl.terminal.width) for row in rows])


def _check_lines(checks: Sequence[tuple[Fragment, str, str]], width: int) -> list[Line]:
    """A mark, a topic and what there is to say of it, in columns."""
    column = min(max(cells(topic) for _, topic, _ in checks) + 4, width // 3)
    lines: list[Line] = []
    for mark, topic, text in checks:
        head: Line = [mark, (BOLD, f" {topic} ".ljust(column - 1))]
        for paragraph in text.split("\n"):
            lines += wrap([*head, (PLAIN, paragraph)], width, column)
            head = [(PLAIN, " " * column)]
    return lines


async def mcp(repl: Repl, given: Namespace) -> None:
    servers = list(repl.session.servers)
    if given.name:
        servers = [repl.session.servers.named(given.name)]
        if given.restart and not servers[0].config.disabled:
            await servers[0].restart()
    elif given.restart:
        raise UsageError("Name the server to restart.", hint="/mcp lists them.")
    if not servers:
        withheld = any(each.key == "mcp_servers" for each in repl.session.project.withheld)
        hint = (
            "This project's are withheld: see /trust." if withheld else "Add one with `agent mcp add`, or in .mcp.json."
        )
        raise NothingToDo("No MCP servers.", hint=hint)
    checks = [
        (FAILED if server.state in ("failed", "signed out") else PASSED, one_line(server.name), describe(server))
        for server in servers
    ]
    repl.terminal.print(_check_lines(checks, repl.terminal.width))


async def doctor(repl: Repl, given: Namespace) -> None:
    repl.feed.activity = "Checking"
    checks = [
        (FAILED if not check.ok else WARNING if check.warning else PASSED, check.topic, check.text)
        for check in await diagnose(repl.session.executor, repl.session.model, live=given.live)
    ]
    repl.terminal.print(_check_lines(checks, repl.terminal.width))
