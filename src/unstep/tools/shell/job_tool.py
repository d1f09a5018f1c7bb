"""The `job` tool."""

from pydantic import Field

from unstep.core.effects import AwaitsJob, Effect
from unstep.core.text import first_line
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.shell.jobs import Job
from unstep.tools.workspace import Workspace

LONGEST_WAIT = 600


class JobTool(Tool):
    """Read a background job's new output, or stop it. With no id, list the jobs."""

    name = "job"
    category = "process"

    id: int | None = None
    wait: float | None = Field(None, description="Seconds to wait for output")
    stop: bool = False

    def title(self) -> str:
        return "list" if self.id is None else f"{'stop' if self.stop else 'read'} {self.id}"

    def effect(self, workspace: Workspace) -> Effect:
        return AwaitsJob()

    async def run(self, step: StepContext) -> Output:
        jobs = step.workspace.jobs
        if self.id is None:
            listing = "\n".join(f"{job.id} ({job.state}): {first_line(job.command)}" for job in jobs.list())
            if self.stop and listing:
                return Output(f"Nothing was stopped. Give the id of one of these:\n{listing}", failed=True)
            return Output(listing or "No job has been started.")
        if self.stop:
            await jobs.stop(self.id)
        wait = min(self.wait, LONGEST_WAIT) if self.wait and self.wait > 0 else 0
        return job_report(jobs.get(self.id), await jobs.read(self.id, wait))


def job_report(job: Job, output: str) -> Output:
    failed = bool(job.exit_status) and not job.stopped
    text = f"{output.rstrip() or '(no new output)'}\n[Job {job.id}: {job.state}.]"
    return Output(text, failed=failed, exit_status=None if job.stopped else job.exit_status)
