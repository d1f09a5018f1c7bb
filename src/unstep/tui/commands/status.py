"""How things stand: /status, /jobs, /mcp and /doctor."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from unstep import __version__
from unstep.agent.doctor import diagnose
from unstep.core.errors import NothingToDo, UsageError
from unstep.core.text import counted, first_line, listed, one_line
from unstep.tools.mcp.servers import describe
from unstep.tui.commands.permissions import MEANINGS
from unstep.tui.lines import BAD, BOLD, DIM, GOOD, PLAIN, WARN, Fragment, Line, cells, clip, table, wrap
from unstep.tui.status import shortened

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

JOB_ROWS = 20
PASSED, WARNING, FAILED = (GOOD, "✓"), (WARN, "!"), (BAD, "✗")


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


async def status(repl: Repl, given: Namespace) -> None:
    session, shown, timeline = repl.session, repl.terminal.status, repl.session.log.timeline
    titles = [entry.text for entry in session.log.entries.values() if entry.type == "titled"]
    sandbox = await asyncio.to_thread(lambda: session.executor.gate.sandbox)
    rows = {
        "Unstep": __version__,
        "Session": f"{session.id} {first_line(titles[-1]) if titles else ''}",
        "Folder": shortened(session.workspace.cwd) + f", on {shown.branch}" * bool(shown.branch),
        "Model": shown.model + f", effort {shown.effort}" * bool(shown.effort),
        "Mode": f"{session.mode}: {MEANINGS[session.mode]}" + " (approves all)" * shown.approve_all,
        "Sandbox": sandbox.name if sandbox.enforces else "none",
        "History": f"{counted(len(session.log.turns()), 'turn')}, {counted(len(timeline.steps), 'step')}",
        "Context": f"{shown.context:,} tokens" + (f" of {shown.window:,}" if shown.window else ""),
        "Cost": shown.cost or "nothing yet",
        "Instructions": listed([shortened(Path(file.path)) for file in session.conversation.system.instructions]),
        "MCP": listed([f"{server.name} ({server.state})" for server in session.servers]),
        "Jobs": f"{shown.jobs} running" * bool(shown.jobs),
    }
    repl.terminal.print(table([(name, text) for name, text in rows.items() if text], repl.terminal.width, DIM))
