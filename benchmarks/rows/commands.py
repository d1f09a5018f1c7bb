"""What the bash tool and each sandbox add to a command."""

import asyncio
import subprocess
from contextlib import ExitStack, closing
from functools import partial

from benchmarks.lab import Home, in_turn, require, timed
from benchmarks.report import duration, ratio, row, table
from benchmarks.trees import SMALL, Trees
from unstep.config.settings import SandboxSettings
from unstep.safety.sandbox.choice import open_sandbox
from unstep.safety.sandbox.policy import Policy
from unstep.tools.base import StepContext
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.launch import find_bash
from unstep.tools.workspace import Workspace

BARE = "`bash -c`, no tool"


async def _through_tool(step: StepContext) -> None:
    output = await Bash(command="true").run(step)
    require(not output.failed, output.text)


def sandbox(trees: Trees) -> None:
    """`true` through the bash tool, under each sandbox that works here."""
    home, root = Home(trees.scratch), trees[SMALL].root
    workspace = Workspace(root, root, home.env, home.path / "scratch")
    ways = {
        BARE: partial(
            timed, partial(subprocess.run, [find_bash(home.env), "-c", "true"], env=home.env, stdin=subprocess.DEVNULL)
        )
    }
    with ExitStack() as stack:
        loop = stack.enter_context(closing(asyncio.new_event_loop()))
        for backend in ("off", "landlock", "bubblewrap"):
            opened = stack.enter_context(closing(open_sandbox(SandboxSettings(backend=backend))))
            step = StepContext(1, workspace, opened.confine(Policy(root)), lambda text: None)
            ways[f"Sandbox: {opened.name}"] = partial(timed, lambda s: loop.run_until_complete(_through_tool(s)), step)
        taken = in_turn(200, ways)
    table("One command", "By", "Time", "÷ `bash -c`")
    for name, seconds in taken.items():
        row(name, duration(seconds), ratio(seconds, taken[BARE]))
