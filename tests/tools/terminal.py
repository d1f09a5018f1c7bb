"""Runs the shell tools as the executor would, in a scratch project."""

import os
from pathlib import Path

import psutil

from unstep.core.launch import unconfined
from unstep.tools.base import StepContext
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.job_tool import JobTool
from unstep.tools.workspace import Workspace


class Terminal:
    def __init__(self, folder: Path):
        self.root = folder / "project"
        self.root.mkdir(exist_ok=True)
        self.workspace = Workspace(self.root, self.root, dict(os.environ), folder / "scratch")
        self.streamed = []
        self.steps = 0

    async def run(self, tool, confine=unconfined):
        self.steps += 1
        return await tool.run(StepContext(self.steps, self.workspace, confine, self.streamed.append))

    async def bash(self, command, **arguments):
        return await self.run(Bash(command=command, **arguments))

    async def job(self, **arguments):
        return await self.run(JobTool(**arguments))

    def pids(self):
        """Those that commands have written to the file `pids`."""
        file = self.root / "pids"
        return [int(pid) for pid in file.read_text().split()] if file.exists() else []


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
