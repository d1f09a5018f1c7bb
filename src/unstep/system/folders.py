"""Where Unstep keeps its own files. Imports nothing heavy."""

import os
import sys
from pathlib import Path


def _base(variable: str, posix: str, windows: str) -> Path:
    named = os.environ.get(variable, "")
    if os.path.isabs(named):  # the XDG specification says to ignore relative values
        return Path(named)
    if sys.platform == "win32" and windows in os.environ:
        return Path(os.environ[windows])
    return Path.home() / posix


def config_folder() -> Path:
    return _base("XDG_CONFIG_HOME", ".config", "APPDATA") / "unstep"


def state_folder() -> Path:
    return _base("XDG_STATE_HOME", ".local/state", "LOCALAPPDATA") / "unstep"


def make_private(folder: Path) -> Path:
    """Create a folder, and any missing parents, for this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder
