"""A workbench that can run steps."""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from unstep.core.approval import Approver
from unstep.core.errors import UnstepError
from unstep.core.events import Emit, Noticed, StepFinished
from unstep.core.messages import UserMessage
from unstep.core.options import Mode
from unstep.core.text import first_line
from unstep.history.project import Project
from unstep.history.retention import Retention
from unstep.history.workbench import Workbench
from unstep.models.providers import HOSTED
from unstep.safety.sandbox.policy import Policy
from unstep.sessions.entries import NoteEntry, PromptEntry
from unstep.sessions.file import SessionFile
from unstep.steps.bisect import Bisection, BisectResult
from unstep.steps.executor import Caller, Executor
from unstep.steps.gate import Gate
from unstep.tools.base import Tool
from unstep.tools.workspace import Workspace


class Runner(Workbench):
    def __init__(
        self,
        project: Project,
        log: SessionFile,
        emit: Emit,
        folder: Path,
        *,
        approver: Approver | None = None,
        mode: Mode = "auto",
        watch: bool = False,
    ) -> None:
        super().__init__(project, log, emit, watch=watch)
        self.gate = Gate(project, approver, mode, self.warn)
        self.executor = Executor(self.recorder, self.gate)
        self.workspace = Workspace(project.root, folder.resolve(), dict(os.environ), log.scratch, secrets=log.secrets)
        self._loop: asyncio.AbstractEventLoop | None = None
        log.secrets.add([os.environ.get("UNSTEP_API_KEY", "")])
        variables = (name for provider in HOSTED for name in provider.key_variables)
        log.secrets.add((os.environ.get(name, "").strip() for name in variables), in_use=False)
        self.withhold_keys()

    def withhold_keys(self) -> None:
        for name in self.log.secrets.variables_in(self.workspace.env):
            del self.workspace.env[name]

    def warn(self, text: str) -> None:
        """May be called from any thread."""
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.emit, Noticed(text=text, level="warning"))

    def still_writing(self) -> list[str]:
        jobs = self.workspace.jobs.running()
        return [f"job {job.id} ({first_line(job.command, 40)}) is still running, and may write again" for job in jobs]

    async def run_own(self, tool: Tool) -> StepFinished:
        """The user's own command, as a turn of one step. It works on their real files in every mode."""
        turn = self.recorder.begin_turn(PromptEntry(turn=0, text=f"!{tool.title()}")).turn
        workspace = replace(self.workspace)
        executed = await self.executor.execute(tool, Caller(workspace, turn, actor="user"))
        self.workspace.cwd = workspace.cwd
        note = f"[The user ran `{tool.title()}`:\n{executed.describe()}]"
        self.log.append(NoteEntry(message=UserMessage.of(note)))
        return executed.event

    async def bisect(self, command: str) -> BisectResult:
        policy = Policy(root=self.project.root, approved=True)
        return await Bisection(self.recorder, self.gate, self.workspace, command, policy).run()

    async def _close(self) -> None:
        try:
            await self.workspace.jobs.close()
            await self.executor.close()
        finally:
            await super()._close()
        if self.log.entries:
            with suppress(UnstepError, OSError):  # `agent gc` reports what keeps it from pruning
                await asyncio.to_thread(Retention(self.project).prune_if_due)
