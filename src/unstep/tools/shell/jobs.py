"""Commands that keep running between steps."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable

from unstep.core.effects import Runs
from unstep.core.errors import ToolError
from unstep.core.launch import Launch
from unstep.core.text import first_line
from unstep.tools.search import until
from unstep.tools.search.process import search_process
from unstep.tools.shell.job_input import JobInput
from unstep.tools.shell.launch import command_input
from unstep.tools.shell.output import OutputBuffer
from unstep.tools.shell.process import GRACE_SECONDS, check_started, end_process, ends_within, start_process

MOST_RUNNING = 16
RECENT_BYTES = 4000
MOST_UNSEARCHED = 64 << 20  # bytes by which a search may fall behind the output
START_SECONDS = 3.0  # the longest wait for a job's first words
QUIET_SECONDS = 0.5  # output has settled after this much silence
STOP_SECONDS = 2.0  # for a server to shut down in good order
NONE_STARTED = "No job has been started. To run a command, use bash."


async def _first_of(*awaited: Awaitable[object], seconds: float | None) -> None:
    waits = [asyncio.ensure_future(each) for each in awaited]
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()


class Job:
    """A background command, and its unread output."""

    def __init__(self, id: int, runs: Runs, launch: Launch, share: float) -> None:
        self.id = id
        self.runs, self.command = runs, runs.command
        self.stopped = False
        self.output = OutputBuffer(share=share)
        self.typed = ""  # all the input that it has been sent
        self.first_words = ""  # what the step that started it showed, until the next read
        self._recent = b""
        self._spoke = asyncio.Event()
        self.input = JobInput(command_input(runs.command, runs.exports))
        with contextlib.ExitStack() as failure, self.input.reader:
            failure.callback(self.input.close)
            self.tree = start_process(launch, self.input.reader, self._receive)
            failure.pop_all()
        self._ending = asyncio.ensure_future(self.tree.ended.wait())
        self._ending.add_done_callback(lambda _: self.input.close())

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

    async def ends_within(self, seconds: float) -> bool:
        return await ends_within(self.tree, seconds)

    async def prints_within(self, pattern: str, seconds: float) -> bool:
        """Whether a line matches, among the unread ones or those that come before the job or the time ends."""
        async with search_process(until.__name__) as search:
            pipe = search.stdin
            assert pipe is not None

            def send(text: str) -> None:
                if pipe.is_closing():
                    return
                pipe.write(json.dumps(text).encode() + b"\n")
                if pipe.transport.get_write_buffer_size() > MOST_UNSEARCHED:
                    with contextlib.suppress(ProcessLookupError):
                        search.kill()

            send(pattern)
            send(self.first_words + self.output.peek())  # a start and a wait are often sent in one reply
            self.output.watch = send
            try:
                await _first_of(search.wait(), self.tree.ended.wait(), seconds=seconds)
            finally:
                self.output.watch = None
                pipe.close()
            await _first_of(search.wait(), seconds=until.TIME_LIMIT)  # for what it has not read yet
        if search.returncode not in (until.MATCHED, until.UNMATCHED):
            message = f"The pattern is too slow for the output of job {self.id}, so the wait was stopped."
            raise ToolError(message, hint="Use a simpler one.")
        return search.returncode == until.MATCHED

    def send(self, text: str, *, last: bool) -> None:
        if not self.running or self.input.closed:
            state = "has closed its input" if self.running else f"is no longer running ({self.state})"
            raise ToolError(f"Job {self.id} {state}, so nothing was sent.", hint="Start it again with `background`.")
        self.typed, self.first_words = self.typed + text, ""
        self._spoke.clear()
        self.input.send(text.encode(errors="replace"))
        if last:
            self.input.close()

    def recent_output(self) -> str:
        """For the user. It leaves what the model has yet to read."""
        output = OutputBuffer()
        output.add(self._recent)
        return output.take()

    def take_output(self) -> str:
        """What it has printed since the last call, cut to head and tail."""
        self._spoke.clear()
        self.first_words = ""
        return self.output.take()

    async def _speaks_within(self, seconds: float | None) -> bool:
        await _first_of(self._spoke.wait(), self.tree.ended.wait(), seconds=seconds)
        return self._spoke.is_set()

    def _receive(self, chunk: bytes) -> None:
        self.output.add(chunk)
        self._recent = (self._recent + chunk)[-RECENT_BYTES:]
        self._spoke.set()


class Jobs:
    """One session's jobs, numbered from 1."""

    def __init__(self) -> None:
        self._jobs: dict[int, Job] = {}

    async def start(self, runs: Runs, launch: Launch, stream: Callable[[str], None], share: float = 1) -> Job:
        """Returns once the job's first output has settled. Cancelled before that, it ends the job."""
        if len(self.running()) >= MOST_RUNNING:
            raise ToolError(f"{MOST_RUNNING} jobs are running already.", hint="Stop one first.")
        job = Job(max(self._jobs, default=0) + 1, runs, launch, share)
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
            raise ToolError(f"There is no job {id}.", hint=f"The jobs are: {known}." if known else NONE_STARTED)
        return self._jobs[id]

    async def stop(self, id: int) -> Job:
        job = self.get(id)
        job.stopped = job.stopped or job.running
        await end_process(job.tree, STOP_SECONDS)
        return job

    async def close(self) -> None:
        await asyncio.gather(*(self.stop(job.id) for job in self.running()))
