"""Run a program to its end, with bounded output, and leave nothing of it behind."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from unstep.core.errors import ToolError
from unstep.core.launch import Launch
from unstep.system.files import nameless_file
from unstep.system.tasks import uninterrupted
from unstep.tools.shell.output import OutputBuffer

if sys.platform == "win32":
    from unstep.tools.shell.process_windows import ProcessTree as ProcessTree
else:
    from unstep.tools.shell.process_posix import ProcessTree as ProcessTree

GRACE_SECONDS = 0.15


@dataclass(frozen=True)
class Finished:
    """How a command ended."""

    exit_status: int  # 128 plus the signal's number, if one ended it
    output: str  # both streams, as plain text, cut to head and tail
    timed_out: bool = False
    stragglers: bool = False  # it left processes running, which were then ended


async def run_process(
    launch: Launch,
    *,
    timeout: float | None,
    stream: Callable[[str], None] | None = None,
    spill: Path | None = None,
    stdin: bytes | IO[bytes] = b"",
    share: float = 1,
) -> Finished:
    """Returns, or passes on a cancellation, only when all its processes are gone. Long output is saved at `spill`."""
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(contextlib.closing(OutputBuffer(stream, spill, share)))
        file = stack.enter_context(nameless_file(stdin)) if isinstance(stdin, bytes) else stdin
        tree = start_process(launch, file, output.add)
        try:
            timed_out = not await ends_within(tree, timeout)
        finally:
            await end_process(tree, GRACE_SECONDS)
    check_started(tree)
    return Finished(tree.exit_status, output.take(), timed_out, tree.stragglers)


def start_process(launch: Launch, stdin: IO[bytes], receive: Callable[[bytes], None]) -> ProcessTree:
    try:
        return ProcessTree(launch, stdin, receive)
    except (OSError, ValueError) as error:
        raise _not_started(str(error)) from error


def check_started(tree: ProcessTree) -> None:
    if tree.error:
        raise _not_started(tree.error)


def _not_started(reason: str) -> ToolError:
    return ToolError(f"The command could not be started: {reason}.", hint="Nothing was run.")


async def ends_within(tree: ProcessTree, seconds: float | None) -> bool:
    """Not counting the time in which it waits for the user."""

    def clock() -> float:
        return time.monotonic() - tree.waits.seconds

    began = clock()
    while not tree.ended.is_set() and (seconds is None or clock() - began < seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds and max(seconds - clock() + began, 0.02)):
                await tree.ended.wait()
    return tree.ended.is_set()


async def end_process(tree: ProcessTree, grace: float) -> None:
    """End it and wait until it is gone, however often the wait is cancelled."""
    tree.stop(grace)
    if not tree.ended.is_set():
        await uninterrupted(tree.ended.wait())
        await asyncio.sleep(0)  # an interrupt meanwhile arrives here
