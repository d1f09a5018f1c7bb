"""Keeps what the model believes in step with what is so, across rewinds, restarts and the user's own commands."""

from pathlib import Path

from unstep.agent.system_prompt import MODE_NOTES
from unstep.core.messages import UserMessage
from unstep.core.options import Mode
from unstep.core.text import listed
from unstep.sessions.entries import NoteEntry
from unstep.sessions.log import Log
from unstep.tools.workspace import Workspace


class Beliefs:
    """Those of the present branch of one log."""

    def __init__(self, log: Log, workspace: Workspace) -> None:
        self._log, self._workspace = log, workspace
        self._branch: object = None

    def recall_files(self) -> None:
        """After a rewind, the model knows files as this branch showed them, not as the one that was left did."""
        if self._branch is not self._log.branch:  # the log makes a new list whenever the conversation moves
            self._branch = self._log.branch
            for entry in self._log.branch:
                if entry.type == "answered" and entry.seen:
                    self._workspace.seen |= {Path(path): bytes.fromhex(digest) for path, digest in entry.seen.items()}

    def correct(self, mode: Mode) -> None:
        """Tells the model of a change in the mode, the working directory or the exported variables."""
        log, workspace = self._log, self._workspace
        believed, exported = log.believed().mode, workspace.exported()
        news = [MODE_NOTES[mode]] if believed != mode else []
        if news and believed == "review":
            news.append("Staged changes that the user has not applied are not in those files.")
        if (log.believed().cwd or str(workspace.root)) != str(workspace.cwd):
            news.append(f"The working directory is {workspace.cwd}.")
        if gone := [name for name in log.believed().exports if name not in exported]:
            news.append(f"What you exported is gone ({listed(gone, 8)}): export or activate it again if you need it.")
        if new := [name for name in exported if name not in log.believed().exports]:
            news.append(f"Exported for commands: {listed(new, 8)}.")
        if news:
            message = UserMessage.of(f"[{' '.join(news)}]")
            log.append(NoteEntry(message=message, mode=mode, cwd=str(workspace.cwd), exported=exported))
