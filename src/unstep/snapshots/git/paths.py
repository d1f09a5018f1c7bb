"""Where git keeps things, judged by path alone."""

import os
import re
from pathlib import Path

from unstep.system.git_folders import git_folders

# The name under which a snapshot holds a git directory that lies outside the project. No file can have it.
OUTSIDE = "\0git"

# Among the paths that a move skips: the tracking refs, which tell what a push left on the remote.
PUSHED = "\0pushed"
REMOTES = "refs/remotes/"

# The mirror gives its objects this fraction of a second as their time. Git resets it when it wants one itself.
MIRROR_NANOSECONDS = 570_179_300

_PASSED_OVER = re.compile(
    r"/refs/agent$|\.lock$|/objects/(?:[^/]+/)?(?:tmp_|\.tmp-)[^/]*$|/gc\.pid$|/fsmonitor--daemon[^/]*$"
).search
_LOOSE_NAME = re.compile(r"[0-9a-f]{38,62}").fullmatch
_PACK = re.compile(r"/objects/pack/[^/]+\.(?:pack|idx)$").search


def in_git(path: str) -> bool:
    """Whether a path is a `.git`, or is inside one."""
    return "/.git/" in f"/{path}/" or path.startswith(OUTSIDE)


def is_passed_over(path: str) -> bool:
    """For a path in a git directory: our own refs, and files that only mean that git is running."""
    return _PASSED_OVER(path) is not None


def is_pack(path: str) -> bool:
    """For a path in a git directory: a pack or its index."""
    return _PACK(path) is not None


def is_mirrors(path: str, info: os.stat_result) -> bool:
    """Whether a file is a loose object that only the mirror has wanted so far."""
    marked = info.st_mtime_ns % 10**9 == MIRROR_NANOSECONDS
    return marked and path.startswith((".git/objects/", f"{OUTSIDE}/objects/"))


def is_users_object(name: str, info: os.stat_result) -> bool:
    """For a file in a git directory: named like a loose object, so neither passed over nor the mirror's."""
    return _LOOSE_NAME(name) is not None and info.st_mtime_ns % 10**9 != MIRROR_NANOSECONDS


def shown(path: str) -> str:
    return path.replace(OUTSIDE, ".git") or "."


def outside_git_folder(root: str) -> tuple[str, bool]:
    """The project's git directory if it is not inside the project, and whether the project is a linked worktree."""
    found = git_folders(root)
    if found is None or found.own == os.path.join(root, ".git") or Path(found.common).is_relative_to(root):
        return "", False
    return found.common, found.own != found.common
