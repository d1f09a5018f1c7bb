"""Which private folder is a project's, though the project may have been renamed, moved or replaced.

Nothing is written in the project. It is known by its folder's inode and birth time, and where those do not last, as
in a move to another disk, by the times of the names at its top. Imports nothing heavy.
"""

import hashlib
import json
import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from unstep.system.folders import state_folder
from unstep.system.spelling import real_path

_FILE = "identity.json"
_VERSION = 1
_MOST_SAMPLED = 64
_MOST_SIBLINGS = 2000


class Identity(NamedTuple):
    """A project, as it was last seen."""

    root: str
    folder: str  # from `_folder_id`
    times: dict[str, int]  # of some of the names at its top
    earlier: list[str]  # the paths that it had before
    removed: bool = False  # by a step, so the user may make an empty folder in which to undo that


def _birth(path: str | Path) -> int:
    """An inode's number is given out again at once, but not with the same birth time."""
    if sys.platform == "linux":
        import ctypes

        result, here, birth_time = ctypes.create_string_buffer(256), -100, 0x800  # AT_FDCWD, STATX_BTIME
        statx = getattr(ctypes.CDLL(None), "statx", None)
        if statx and statx(here, os.fsencode(path), 0, birth_time, result) == 0:
            known, seconds, nanoseconds = struct.unpack_from("=I76xqI", result)
            return int(seconds * 10**9 + nanoseconds) if known & birth_time else 0
        return 0
    info = os.stat(path)
    return int(getattr(info, "st_birthtime", info.st_ctime if sys.platform == "win32" else 0) * 10**6)


def _folder_id(path: str | Path) -> str:
    """Without the device, whose number may change from one boot to the next."""
    with suppress(OSError):
        return f"{os.stat(path).st_ino}:{_birth(path)}"
    return ""


def _times(root: Path, names: list[str]) -> dict[str, int]:
    times = {}
    for name in names:
        with suppress(OSError):
            times[name] = os.lstat(root / name).st_mtime_ns
    return times


def _matches(identity: Identity, root: Path) -> int:
    """How many of its names have their times there. An archive keeps whole seconds."""
    now = _times(root, list(identity.times))
    return sum(now.get(name) in (time, time - time % 10**9) for name, time in identity.times.items())


def _was_renamed(identity: Identity) -> bool:
    inode = identity.folder.partition(":")[0]
    with suppress(OSError), os.scandir(os.path.dirname(identity.root)) as siblings:
        alike = (each for each in islice(siblings, _MOST_SIBLINGS) if str(each.inode()) == inode)
        return any(_folder_id(each.path) == identity.folder for each in alike)
    return False


def _is_in_place(identity: Identity, private: Path, root: Path) -> bool:
    """For a project that was last seen at `root`, where there is now another folder."""
    if _was_renamed(identity):
        return False
    cut_off = any(private.glob("sessions/*.running"))  # in a step, perhaps, that replaced the folder
    with suppress(OSError):
        return cut_off or _matches(identity, root) > 0 or (identity.removed and not os.listdir(root))
    return True


def _is_elsewhere(identity: Identity, root: Path) -> bool:
    """A folder that is mounted in two places is two projects, since each has its own paths."""
    still_there = identity.root != str(root) and _folder_id(identity.root) == identity.folder
    return still_there and real_path(identity.root) != root


def _was_copied_to(identity: Identity, root: Path) -> bool:
    """As a move to another disk does it."""
    if 2 * _matches(identity, root) <= len(identity.times):
        return False
    left_behind = real_path(identity.root) != root and _matches(identity, Path(identity.root))
    return not (left_behind or _is_elsewhere(identity, root) or _was_renamed(identity))


def read_identity(private: Path) -> Identity | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((private / _FILE).read_bytes())
        if record.pop("version") == _VERSION:
            return Identity(**record)
    return None


def _known_projects() -> Iterator[tuple[Path, Identity]]:
    """Most recently seen first."""
    files = []
    for file in state_folder().glob(f"projects/*/{_FILE}"):
        with suppress(OSError):
            files.append((file.stat().st_mtime_ns, file.parent))
    for _, private in sorted(files, reverse=True):
        if identity := read_identity(private):
            yield private, identity


def _named(root: Path, salt: str = "") -> Path:
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", root.name).strip("-")[:40] or "project"
    return state_folder() / "projects" / f"{name}-{hashlib.sha256(os.fsencode(f'{root}{salt}')).hexdigest()[:12]}"


def project_folder(root: Path) -> Path:
    """Holds one project's snapshot store, sessions and remembered approvals. Asking writes nothing."""
    usual, here = _named(root), _folder_id(root)
    owner = read_identity(usual)
    if owner and (owner.root, owner.folder) == (str(root), here):
        return usual
    known = list(_known_projects())
    for private, identity in known:
        if here and identity.folder == here and not _is_elsewhere(identity, root):
            return private
    if owner is None and (usual / "sessions").is_dir():
        return usual  # from before identities were kept
    for private, identity in known:
        if identity.root == str(root) and (not here or _is_in_place(identity, private, root)):
            return private
    copied = (private for private, identity in known if _was_copied_to(identity, root))
    return next(copied, None) or (_named(root, f"\0{here}") if owner else usual)


def note_identity(private: Path, root: Path, *, by_step: bool = False) -> Identity:
    """Record that the project is the folder at `root`, as it is now. Raises `OSError`."""
    from unstep.system.files import write_atomically

    old = read_identity(private)
    now = old or Identity(str(root), "", {}, [])
    if here := _folder_id(root):
        times = now.times
        with suppress(OSError):  # a step may have taken away its permissions
            times = _times(root, sorted(os.listdir(root))[:_MOST_SAMPLED])
        earlier = [path for path in dict.fromkeys([*now.earlier, now.root]) if path != str(root)]
        now = Identity(str(root), here, times, earlier)
    elif by_step:
        now = now._replace(removed=True)
    if now != old and (old or not _is_newer(private)):
        write_atomically(private / _FILE, json.dumps({"version": _VERSION, **now._asdict()}).encode())
    return now


def _is_newer(private: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return bool(json.loads((private / _FILE).read_bytes())["version"] > _VERSION)
    return False


def is_recorded(identity: Identity, root: Path) -> bool:
    """Whether the record still names the folder that is at `root`."""
    return (identity.root, identity.folder) == (str(root), _folder_id(root))
