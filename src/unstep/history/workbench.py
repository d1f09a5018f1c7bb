"""A session opened for its history and its staged work. It needs no model, and runs no tool."""

import asyncio

from unstep.core.events import Emit, Event, Noticed
from unstep.core.text import counted, listed, size
from unstep.history.history import History
from unstep.history.project import Project
from unstep.history.recorder import Recorder
from unstep.history.review import Review
from unstep.history.snapshotter import Snapshotter
from unstep.history.undo.recovery import recover
from unstep.sessions.file import SessionFile
from unstep.system.tasks import uninterrupted


class Workbench:
    def __init__(self, project: Project, log: SessionFile, emit: Emit, *, watch: bool = False) -> None:
        self.project = project
        self.log = log
        self._listener = emit
        self.recorder = Recorder(project, log, Snapshotter(project, self.emit, watch=watch), self.emit)
        self.history = History(self.recorder, self.still_writing)
        self.review = Review(self.recorder)

    @property
    def id(self) -> str:
        return self.log.id

    def emit(self, event: Event) -> None:
        self._listener(self.log.secrets.hide(event))

    def still_writing(self) -> list[str]:
        """What could change the files again right after a restore."""
        return []

    async def recover(self) -> None:
        for warning in self.project.warnings:
            self.emit(Noticed(text=warning, level="warning"))
        if self.log.damaged_lines:
            lines = counted(self.log.damaged_lines, "damaged line")
            self.emit(Noticed(text=f"Passed over {lines} in {self.log.path}.", level="warning"))
        async with self.recorder.writing:
            await recover(self.recorder)

    def name_uncovered(self, snapshot: str) -> None:
        if uncovered := self.project.store.uncovered(snapshot):
            names = listed([f"{item.path} ({size(item.size)})" for item in uncovered], 4)
            text = f"Undo covers {self.project.root} except {names}. `agent doctor` says why."
            self.emit(Noticed(text=text, level="warning"))

    async def close(self) -> None:
        await uninterrupted(self._close())

    async def _close(self) -> None:
        try:
            await asyncio.to_thread(self.recorder.trees.close)
        finally:
            self.recorder.disown()
