"""Runs a command in a copy of a past tree, away from the user's files."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from unstep.core.launch import Confine, Launch
from unstep.history.history import History
from unstep.history.retention import TRIAL_LOCK, TRIAL_PREFIX
from unstep.safety.sandbox.policy import Policy
from unstep.steps.executor import Executor
from unstep.system.files import erase
from unstep.system.locks import Lock
from unstep.system.tasks import uninterrupted
from unstep.tools.shell.launch import command_file, shell_launch
from unstep.tools.shell.process import Finished, run_process
from unstep.tools.workspace import Workspace

TRIAL_SECONDS = 1800


@dataclass(frozen=True)
class Past:
    """Where such commands run, and how confined."""

    history: History
    workspace: Workspace
    confine: Confine

    @classmethod
    def of(cls, executor: Executor, workspace: Workspace | None = None, confine: Confine | None = None) -> "Past":
        """By default as the user's own command, which is not confined."""
        gate = executor.gate
        # Where it can, the sandbox shows each copy at the project's own path, as virtual environments need.
        workspace = replace(workspace or executor.workspace, stage_mounted=gate.sandbox.mounts_stage)
        return cls(executor.history, workspace, confine or gate.confine(Policy(root=workspace.root, approved=True)))

    @asynccontextmanager
    async def tree(self, snapshot: str, launch_in: Callable[[Path], Launch]) -> AsyncIterator[Launch]:
        """The launch for a folder of the copy, which lasts as long as the block does."""
        project = self.history.project
        self.history.snapshotter.require([snapshot])
        scratch = Path(tempfile.mkdtemp(prefix=TRIAL_PREFIX, dir=project.folder))
        copy = scratch / "tree" / (project.root.name or "project")
        owner = Lock(scratch / TRIAL_LOCK)  # pruning removes the copies whose process has died
        try:
            owner.acquire()
            copy.parent.mkdir()
            await uninterrupted(asyncio.to_thread(project.store.export, snapshot, copy))
            workspace = replace(self.workspace, stage=copy)
            inside = workspace.cwd.is_relative_to(workspace.root) and workspace.on_disk(workspace.cwd).is_dir()
            launch = launch_in(workspace.for_commands(workspace.cwd if inside else workspace.root))
            yield self.confine(replace(launch, copy=copy))
        finally:
            owner.release()
            await uninterrupted(asyncio.to_thread(erase, scratch))

    async def run(self, snapshot: str, command: str) -> Finished:
        async with self.tree(snapshot, lambda folder: shell_launch(folder, self.workspace.env)) as launch:
            with command_file(command, self.workspace.exports) as script:
                return await run_process(launch, timeout=TRIAL_SECONDS, stdin=script)
