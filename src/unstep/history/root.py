"""Which project a folder belongs to. Imports nothing heavy: the first paint uses it."""

import hashlib
import os
import re
from pathlib import Path

from unstep.core.errors import UsageError
from unstep.system.git_folders import git_folders
from unstep.system.identity import project_folder
from unstep.system.spelling import folded, real_path


def find_root(folder: Path) -> Path:
    """The git top level, if that repository tracks something in the folder. Otherwise the folder itself."""
    try:
        folder = folder.resolve(strict=True)
        if not folder.is_dir():
            raise UsageError(f"{folder} is not a folder.", hint="Name the folder to work in.")
        top = next((candidate for candidate in (folder, *folder.parents) if (candidate / ".git").exists()), folder)
    except OSError as error:
        raise UsageError(f"Cannot open {folder}: {error.strerror}.", hint="Name a folder that exists.") from error
    return _spelled(top if top == folder or _tracks(top, folder) else folder)


def _spelled(root: Path) -> Path:
    """The first release kept a history for each spelling, and those go on opening under theirs."""
    real = real_path(root)
    return root if real == root or (project_folder(root) / "sessions").is_dir() else real


def _tracks(top: Path, folder: Path) -> bool:
    """A repository that is too new to track anything counts, unless it spans the home folder."""
    name = os.fsencode(folder.relative_to(top).as_posix()) + b"/"
    if b"/.git/" in b"/" + name:
        return True
    try:
        git = _git_folder(top)
        data = (git / "index").read_bytes() if (git / "index").exists() else b""
        # In a plain index each path follows the low byte of its length, and so cannot be the tail of another.
        if any(data[at.start() - 1] == len(at[0]) % 256 for at in re.finditer(re.escape(name) + rb"[^\0]*", data)):
            return True
        paths = _index_paths(git, data)
    except (OSError, ValueError):
        return True
    if not paths:
        return not Path.home().resolve().is_relative_to(top)
    wanted = folded(os.fsdecode(name))  # the disk may not tell the spellings apart
    return any(folded(f"{os.fsdecode(path)}/").startswith(wanted) for path in paths)


def _index_paths(git: Path, data: bytes) -> list[bytes]:
    from unstep.snapshots.git.index import UnreadableIndex, parse_index

    id_size = 32 if data.endswith(hashlib.sha256(data[:-32]).digest()) else 20
    try:
        return list(parse_index(data or None, id_size, lambda name: (git / name).read_bytes()).paths)
    except UnreadableIndex as error:
        raise ValueError from error


def find_recorded_root(folder: Path) -> Path:
    """For history, which is also wanted below a project, and in a folder that a step removed or locked."""
    real = Path(os.path.realpath(folder))
    start = find_root(real) if os.access(real, os.X_OK) else real
    upward = [start]
    for candidate in (real, *real.parents):
        upward.append(candidate)
        if os.path.exists(candidate / ".git") or candidate.parent == Path.home():
            break
    for candidate in dict.fromkeys(upward):
        if (project_folder(candidate) / "sessions").is_dir():
            return candidate
    return find_root(folder)


def _git_folder(root: Path) -> Path:
    found = git_folders(str(root))
    return Path(found.own) if found else root / ".git"


def branch_name(root: Path) -> str:
    """The checked-out branch, the start of a detached commit's id, or nothing."""
    try:
        head = (_git_folder(root) / "HEAD").read_text(errors="replace").strip()
    except (OSError, ValueError):
        return ""
    name = head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else head[:8]
    return "" if name == ".invalid" else name  # a reftable repository keeps only a placeholder here
