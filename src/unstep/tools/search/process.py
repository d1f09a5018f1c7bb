"""Searches run in processes of their own, since nothing else can stop a runaway regular expression."""

import asyncio
import os
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress


@asynccontextmanager
async def search_process(module: str) -> AsyncIterator[Process]:
    """Runs that module, and kills it at the end of the block."""
    command = (sys.executable, "-P", "-W", "ignore", "-m", module)  # -P: a project may have a `json.py` of its own
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=os.path.dirname(sys.executable), start_new_session=True
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
