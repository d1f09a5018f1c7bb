"""The `job` tool."""

from pydantic import Field

from unstep.core.effects import AwaitsJob, Effect, FeedsJob
from unstep.core.text import first_line, one_line
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.shell.jobs import NONE_STARTED, Job
from unstep.tools.shell.launch import seconds_in
from unstep.tools.workspace import Workspace

LONGEST_WAIT = 600
UNTIL_SECONDS = 120
REPLY_SECONDS = 3  # for an answer to input
CTRL_C, CTRL_D = "\x03", "\x04"


class JobTool(Tool):
    """Read a background job's new output, send it input, or stop it. With no id, list the jobs."""

    name = "job"
    category = "process"

    id: int | None = None
    wait: float | None = Field(None, description="Seconds")
    until: str = Field("", max_length=1000, description='Wait for "exit", or for a regex in the output')
    input: str = Field("", description="A line for its stdin")
    stop: bool = False

    @property
    def _stops(self) -> bool:
        return self.stop or self.input.strip("\r\n") == CTRL_C

    def title(self) -> str:
        if self.id is None:
            return "list"
        if self.input and not self._stops:
            return f"send {self.id}: {self.input}"
        return f"{'stop' if self._stops else 'await' if self.until else 'read'} {self.id}"

    def effect(self, workspace: Workspace) -> Effect:
        if self.id is None or self._stops or not self.input:
            return AwaitsJob()
        job = workspace.jobs.get(self.id)
        return FeedsJob(job.runs, job.typed + self._line())

    def _line(self) -> str:
        text = self.input.removesuffix(CTRL_D)
        return text + "\n" if text and not text.endswith("\n") else text

    async def run(self, step: StepContext) -> Output:
        jobs = step.workspace.jobs
        if self.id is None:
            listing = "\n".join(f"{job.id} ({job.state}): {first_line(job.command)}" for job in jobs.list())
            if not listing:
                return Output(NONE_STARTED, failed=self._acts)
            return Output("Nothing was done. Give the id of one of these:\n" * self._acts + listing, failed=self._acts)
        job = jobs.get(self.id)
        if self._stops:
            await jobs.stop(self.id)
        elif self.input:
            job.send(self._line(), last=self.input.endswith(CTRL_D))
        note = await self._wait_for(job)
        return job_report(job, job.take_output()).with_note(note)

    @property
    def _acts(self) -> bool:
        return bool(self.stop or self.input or self.until)

    async def _wait_for(self, job: Job) -> str:
        """Says so if what was awaited did not come."""
        usual = UNTIL_SECONDS if self.until else REPLY_SECONDS if self.input else 0
        seconds = min(seconds_in(self.wait) or usual, LONGEST_WAIT)
        if not self.until:
            await job.settle(seconds)
        elif self.until.strip().lower() == "exit":
            if not await job.ends_within(seconds):
                return f"\n[It has not ended after {seconds:g} s.]"
        elif not await job.prints_within(self.until, seconds):
            return f"\n[Nothing matched {one_line(self.until, 80)}{f' in {seconds:g} s' if job.running else ''}.]"
        return ""


def job_report(job: Job, output: str) -> Output:
    failed = bool(job.exit_status) and not job.stopped
    text = f"{output.rstrip() or '(no new output)'}\n[Job {job.id}: {job.state}.]"
    return Output(text, failed=failed, exit_status=None if job.stopped else job.exit_status)
