"""Commands that keep running between steps."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import IO

from unstep.core.errors import ToolError
from unstep.core.launch import Launch
from unstep.core.text import first_line
from unstep.tools.shell.output import OutputBuffer
from unstep.tools.shell.process import GRACE_SECONDS, check_started, end_process, start_process

MOST_RUNNING = 16
RECENT_BYTES = 4000
START_SECONDS = 3.0  # the longest wait for a job's first words
QUIET_SECONDS = 0.5  # output has settled after this much silence
STOP_SECONDS = 2.0  # for a server to shut down in good order


class Job:
    """A background command, and its unread output."""

    def __init__(self, id: int, command: str, launch: Launch, stdin: IO[bytes]) -> None:
        self.id = id
        self.command = command
        self.stopped = False
        self.output = OutputBuffer()
        self._recent = b""
        self._spoke = asyncio.Event()
        self.tree = start_process(launch, stdin, self._receive)

    @property
    def running(self) -> bool:
        return not self.tree.ended.is_set()

    @property
    def exit_status(self) -> int | None:
        return None if self.running else self.tree.exit_status

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        return "stopped" if self.stopped else f"ended with exit status {self.exit_status}"

    async def settle(self, seconds: float) -> None:
        """Wait until it ends, or has printed something new and fallen silent, or the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                timeout = None
                while self.running and await self._speaks_within(timeout):
                    self._spoke.clear()
                    timeout = QUIET_SECONDS

    def recent_output(self) -> str:
        """For the user. It leaves what the model has yet to read."""
        output = OutputBuffer()
        output.add(self._recent)
        return output.take()

    def take_output(self) -> str:
        self._spoke.clear()
        return self.output.take()

    async def _speaks_within(self, seconds: float | None) -> bool:
        waits = [asyncio.ensure_future(event.wait()) for event in (self._spoke, self.tree.ended)]
        try:
            await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        return self._spoke.is_set()

    def _receive(self, chunk: bytes) -> None:
        self.output.add(chunk)
        self._recent = (self._recent + chunk)[-RECENT_BYTES:]
        self._spoke.set()


class Jobs:
    """One session's jobs, numbered from 1."""

    def __init__(self) -> None:
        self._jobs: dict[int, Job] = {}

    async def start(self, command: str, launch: Launch, stdin: IO[bytes], stream: Callable[[str], None]) -> Job:
        """Returns once the job's first output has settled. Cancelled before that, it ends the job."""
        if len(self.running()) >= MOST_RUNNING:
            raise ToolError(f"{MOST_RUNNING} jobs are running already.", hint="Stop one first.")
        job = Job(max(self._jobs, default=0) + 1, command, launch, stdin)
        self._jobs[job.id] = job
        job.output.stream = stream
        try:
            await job.settle(START_SECONDS)
            check_started(job.tree)
        except BaseException:
            del self._jobs[job.id]
            await end_process(job.tree, GRACE_SECONDS)
            raise
        finally:
            job.output.stream = None
        return job

    def running(self) -> tuple[Job, ...]:
        return tuple(job for job in self._jobs.values() if job.running)

    def still_writing(self) -> tuple[str, ...]:
        names = (f"job {job.id} ({first_line(job.command, 40)})" for job in self.running())
        return tuple(f"{name} is still running, and may write again" for name in names)

    def list(self) -> tuple[Job, ...]:
        return tuple(self._jobs.values())

    def get(self, id: int) -> Job:
        if id not in self._jobs:
            known = ", ".join(map(str, self._jobs))
            raise ToolError(f"There is no job {id}.", hint=f"The jobs are: {known}." if known else "None was started.")
        return self._jobs[id]

    async def read(self, id: int, wait: float = 0) -> str:
        """What the job has printed since the last read, cut to head and tail."""
        job = self.get(id)
        if wait:
            await job.settle(wait)
        return job.take_output()

    async def stop(self, id: int) -> Job:
        job = self.get(id)
        job.stopped = job.stopped or job.running
        await end_process(job.tree, STOP_SECONDS)
        return job

    async def close(self) -> None:
        await asyncio.gather(*(self.stop(job.id) for job in self.running()))
