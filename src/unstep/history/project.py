"""One project: its folder, its settings, and what Unstep keeps about it."""

import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from unstep.config.loading import Loaded, load_settings
from unstep.config.settings import Settings
from unstep.core.errors import STATE_FOLDER_HINT, NothingToDo, SettingsError, SnapshotError
from unstep.core.options import NEWEST
from unstep.history.root import find_recorded_root, find_root
from unstep.sessions.catalog import SessionSummary, find_session, list_sessions, newest_session
from unstep.sessions.file import SessionFile, new_session_id
from unstep.sessions.locks import is_running, unfinished_sessions
from unstep.snapshots.store import Store
from unstep.system.folders import config_folder, make_private, state_folder
from unstep.system.identity import Identity, is_recorded, note_identity, project_folder, read_identity
from unstep.system.spelling import real_path

if TYPE_CHECKING:
    from unstep.snapshots.mirror import Mirror


def _load_leniently(root: Path) -> tuple[Loaded, bool]:
    """As much of the settings as can be read, and whether that is all."""
    try:
        return load_settings(root), True
    except SettingsError as error:
        warnings = (f"{error.message} Going on without that file.",)
    with suppress(SettingsError):
        return load_settings(None)._replace(warnings=warnings), False
    return Loaded(Settings.model_validate({}), warnings=warnings), False


class Project:
    """A project's settings, snapshot store and sessions."""

    @classmethod
    def for_work(cls, folder: Path) -> Self:
        return cls(find_root(folder))

    @classmethod
    def for_history(cls, folder: Path) -> Self:
        """Broken settings are passed over: the step to take back may be the very one that broke them."""
        return cls(find_recorded_root(folder), lenient=True)

    def __init__(self, root: Path, *, lenient: bool = False) -> None:
        loaded, self.has_all_settings = _load_leniently(root) if lenient else (load_settings(root), True)
        self.root = root
        self.settings = loaded.settings
        self.withheld = loaded.withheld
        self.warnings = loaded.warnings
        self.folder = project_folder(root)
        self.sessions_folder = self.folder / "sessions"
        self.store_folder = self.folder / "store.git"
        # A stage keeps the name that the project had when it was made.
        self.stage_folder = next(self.folder.glob("stage/*/"), self.folder / "stage" / (root.name or "project"))
        self.protected = (state_folder(), config_folder())
        self._identity: Identity | None = None
        self._store: Store | None = None
        self._opening = threading.Lock()

    @property
    def store(self) -> Store:
        with self._opening:
            if self._store is None:
                self._prepare_folder()
                self._identity = read_identity(self.folder)
                self.keep_track()
                moved = dict.fromkeys(self._identity.earlier if self._identity else (), str(self.root))
                self._store = Store(self.store_folder, self.settings.snapshots, moved)
            return self._store

    def keep_track(self, *, by_step: bool = False, afresh: bool = False) -> None:
        """So that the history is found again wherever the project goes. A step may have replaced its folder."""
        if afresh or not (self._identity and is_recorded(self._identity, self.root)):
            with suppress(OSError):  # the snapshots will say what is wrong with the private folder
                self._identity = note_identity(self.folder, self.root, by_step=by_step)

    def leave(self) -> None:
        """Note the project as it is now, unless another folder has taken its place."""
        if self._identity and is_recorded(self._identity, self.root):
            self.keep_track(afresh=True)

    @cached_property
    def mirror(self) -> "Mirror":
        from unstep.snapshots.mirror import Mirror

        return Mirror(self.store, self.root)

    def inner(self, folder: Path) -> Path:
        """A folder's real path, with the project spelled as it is here."""
        folder, root = real_path(folder), real_path(self.root)
        return self.root / folder.relative_to(root) if folder.is_relative_to(root) else folder

    def running_sessions(self) -> set[str]:
        return {name for name in unfinished_sessions(self.sessions_folder) if is_running(self.sessions_folder, name)}

    def _prepare_folder(self) -> None:
        try:
            make_private(self.folder)
        except OSError as error:
            raise SnapshotError(f"Cannot create {self.folder}: {error.strerror}.", hint=STATE_FOLDER_HINT) from error
        with suppress(OSError):
            make_private(config_folder())  # the sandbox can protect only what exists

    def sessions(self) -> list[SessionSummary]:
        return list_sessions(self.sessions_folder)

    def open_session(self, name: str | None) -> SessionFile:
        """The session with that id, the newest one, or with no name a new one."""
        if name is None:
            return SessionFile(self.sessions_folder, new_session_id())
        if name != NEWEST:
            return SessionFile(self.sessions_folder, find_session(self.sessions_folder, name))
        newest = newest_session(self.sessions_folder)
        if newest is None:
            outer = next((up for up in self.root.parents if (project_folder(up) / "sessions").is_dir()), None)
            hint = f"The project around it has one: add `-C {outer}`." if outer else "Start one with `agent`."
            raise NothingToDo(f"There is no session in {self.root} yet.", hint=hint)
        return SessionFile(self.sessions_folder, newest.id)

    def session_to_read(self, name: str) -> SessionFile:
        """Like `open_session`, but a project with no session yet has an empty one."""
        return self.open_session(name if name != NEWEST or newest_session(self.sessions_folder) else None)

    def session_to_join(self, name: str) -> SessionFile:
        """For a step from the command line. If another process is using the newest session, a new one."""
        if name != NEWEST:
            return self.open_session(name)
        newest = newest_session(self.sessions_folder)
        return self.open_session(newest.id if newest and not newest.running else None)
