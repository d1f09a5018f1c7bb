"""Which project a folder belongs to. Imports nothing heavy: the first paint uses it."""

import os
from pathlib import Path

from unstep.core.errors import UsageError
from unstep.system.folders import project_folder
from unstep.system.spelling import real_path


def find_root(folder: Path) -> Path:
    """The git top level, or else the folder itself."""
    try:
        folder = folder.resolve(strict=True)
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder.", hint="Name the folder to work in.")
        for candidate in (folder, *folder.parents):
            if (candidate / ".git").exists():
                return _spelled(candidate)
    except OSError as error:
        raise UsageError(f"Cannot open {folder}: {error.strerror}.", hint="Name a folder that exists.") from error
    return _spelled(folder)


def _spelled(root: Path) -> Path:
    """The first release kept a history for each spelling, and those go on opening under theirs."""
    return root if (project_folder(root) / "sessions").is_dir() else real_path(root)


def find_recorded_root(folder: Path) -> Path:
    """For history, which is also wanted below a project that has no git, and in a folder that a step removed."""
    real = Path(os.path.realpath(folder))
    start = find_root(real) if real.exists() else real
    for candidate in (start, *start.parents):
        if (project_folder(candidate) / "sessions").is_dir():
            return candidate
        if (candidate / ".git").exists() or candidate.parent == Path.home():
            break
    return find_root(folder)


def branch_name(root: Path) -> str:
    """The checked-out branch, the start of a detached commit's id, or nothing."""
    try:
        git = root / ".git"
        if git.is_file():
            git = root / git.read_text(errors="replace").removeprefix("gitdir:").strip()
        head = (git / "HEAD").read_text(errors="replace").strip()
    except (OSError, ValueError):
        return ""
    name = head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:8]
    return "" if name == ".invalid" else name  # a reftable repository keeps only a placeholder here
