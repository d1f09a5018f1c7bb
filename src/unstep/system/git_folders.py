"""Where a work tree's git directory is. Imports nothing heavy."""

import os
from typing import NamedTuple

_LONGEST_POINTER = 8192
_PREFIX = b"gitdir: "


class GitFolders(NamedTuple):
    """Real paths. They differ only for a linked worktree."""

    own: str  # with HEAD and the index
    common: str  # with the objects and the refs


def pointer_target(content: bytes | None) -> str:
    """The path in a `.git` file, or in one of the files that tie a linked worktree to its repository."""
    return os.fsdecode((content or b"").removeprefix(_PREFIX).rstrip(b"\r\n")).replace("\0", "")


def git_folders(root: str) -> GitFolders | None:
    """None unless they are a repository's: a step can rewrite the pointers, to lead to just any folder."""
    try:
        own = _followed(os.path.join(root, ".git"), _PREFIX) or os.path.realpath(os.path.join(root, ".git"))
        common = _followed(os.path.join(own, "commondir")) or own
    except OSError:
        return None
    return GitFolders(own, common) if os.path.isfile(f"{common}/HEAD") and os.path.isdir(f"{common}/objects") else None


def _followed(pointer: str, prefix: bytes = b"") -> str:
    if not os.path.isfile(pointer):
        return ""
    with open(pointer, "rb") as file:
        content = file.read(_LONGEST_POINTER)
    if not content.startswith(prefix) or b"\0" in content:
        return ""
    return os.path.realpath(os.path.join(os.path.dirname(pointer), pointer_target(content)))
