"""Paints the prompt, then loads the rest behind it. Imports nothing heavier than prompt_toolkit."""

import asyncio
import contextlib
import importlib
import logging
import os
import signal
import sys
from functools import partial

from unstep.core.options import Options
from unstep.history.root import branch_name, find_root
from unstep.system.identity import project_folder
from unstep.tui.prompt_history import PromptHistory
from unstep.tui.status import Status
from unstep.tui.terminal import Terminal


def run(options: Options) -> int:
    logging.getLogger().addHandler(logging.NullHandler())  # a library's warning on stderr would tear the screen
    logging.captureWarnings(True)
    return asyncio.run(_run(options))


async def _run(options: Options) -> int:
    terminal = _terminal(options)
    for name in ("SIGTERM", "SIGHUP"):
        with contextlib.suppress(AttributeError, NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(getattr(signal, name), terminal.closed.set)
    async with terminal.open():
        await asyncio.to_thread(importlib.import_module, "unstep.tui.repl")
        from unstep.tui.repl import Repl

        return await Repl(terminal, options).run()


def _terminal(options: Options) -> Terminal:
    root = find_root(options.folder)
    status = Status(
        model=options.model or os.environ.get("UNSTEP_MODEL", ""),
        mode=options.mode or "",
        approve_all=options.approve_all,
        branch=branch_name(root),
    )
    if not (os.isatty(0) and sys.stdout.isatty()) or os.environ.get("TERM") in ("dumb", "unknown"):
        from unstep.tui.plain import PlainTerminal

        return PlainTerminal(status, options.folder)
    from unstep.tui.screen import Screen

    return Screen(status, options.folder, partial(PromptHistory, project_folder(root) / "prompts.jsonl"))
