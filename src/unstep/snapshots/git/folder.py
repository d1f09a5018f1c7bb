"""One git directory in one snapshot."""

import os
import re
from functools import cached_property
from pathlib import Path

from unstep.snapshots.git.config import Config
from unstep.snapshots.git.index import Index, parse_index, without_common_entries
from unstep.snapshots.git.paths import OUTSIDE, in_git
from unstep.snapshots.storage.entries import Entry, as_folder
from unstep.snapshots.storage.snapshot import Snapshot
from unstep.snapshots.storage.trees import Trees
from unstep.system.git_folders import pointer_target

_INNER = re.compile(r"(?:\.git|\0git)/(?:modules/.+|worktrees/[^/]+)$").search


def is_git_folder(trees: Trees, path: str, *entries: Entry | None) -> bool:
    """Whether this is a git directory in any of these versions: a repository's, a submodule's or a worktree's."""
    if not in_git(path):
        return False
    if path == OUTSIDE or f"/{path}".endswith("/.git"):
        return any(map(as_folder, entries))
    return bool(_INNER(path)) and any(trees.child(entry, "HEAD") for entry in entries)


class GitFolder:
    """Reads the files of a stored git directory."""

    def __init__(self, trees: Trees, snapshot: Snapshot, path: str, entry: Entry | None) -> None:
        self._trees, self.snapshot, self.path, self.entry = trees, snapshot, path, entry

    def find(self, path: str) -> Entry | None:
        return self._trees.find(self.entry, path)

    def read(self, path: str) -> bytes | None:
        return self._trees.content(self.find(path))

    @cached_property
    def packed_refs(self) -> dict[str, bytes]:
        rows = re.findall(rb"^([0-9a-f]{40,64}) (refs/(?!agent/).+)$", self.read("packed-refs") or b"", re.MULTILINE)
        return {os.fsdecode(name): value for value, name in rows}

    def ref(self, name: str) -> bytes | None:
        loose = self.read(name)
        return self.packed_refs.get(name) if loose is None else loose.strip()

    @property
    def branch(self) -> str:
        return _branch(self.read("HEAD"))

    def index(self) -> Index:
        return parse_index(self.read("index"), self._id_size(), self.read)

    def differing_entries(self, other: "GitFolder") -> tuple[Index, Index]:
        """This index and another, perhaps without the entries that they share."""
        ours, theirs = self.read("index"), other.read("index")
        if (size := self._id_size()) == other._id_size():
            ours, theirs = without_common_entries(ours, theirs, size)
        return parse_index(ours, size, self.read), parse_index(theirs, other._id_size(), other.read)

    def _id_size(self) -> int:
        config = self.read("config")
        if self.find("commondir"):
            config = self._trees.content(self._trees.find(self.snapshot.root, self.path.rsplit("/", 2)[0] + "/config"))
        return 32 if Config(config).value((b"extensions", b"objectformat")).lower() == b"sha256" else 20

    @property
    def location(self) -> str:
        if self.path.startswith(OUTSIDE):
            return self.snapshot.outside + self.path[len(OUTSIDE) :]
        return os.path.join(self.snapshot.folder, self.path)

    @property
    def is_elsewhere(self) -> bool:
        """Whether its HEAD and index are those of a worktree outside the project, where someone else works."""
        if self.path.startswith(OUTSIDE) and self.snapshot.linked and not self.path.startswith(f"{OUTSIDE}/worktrees/"):
            return True
        pointer = pointer_target(self.read("gitdir"))
        return bool(pointer) and not Path(os.path.normpath(os.path.join(self.location, pointer))).is_relative_to(
            self.snapshot.folder
        )

    @property
    def is_projects(self) -> bool:
        """Whether it is the git directory of the project's own worktree."""
        if pointer := pointer_target(self.read("gitdir")):
            return Path(os.path.normpath(os.path.join(self.location, pointer))).parent == Path(self.snapshot.folder)
        return self.path == ".git" or (self.path == OUTSIDE and not self.snapshot.linked)

    def inner(self, path: str) -> "GitFolder":
        """Another git directory of the same snapshot."""
        return GitFolder(self._trees, self.snapshot, path, self._trees.find(self.snapshot.root, path))

    def checkouts(self) -> dict[tuple[str, str], "GitFolder"]:
        """The repository's other worktrees, by their git directory and the branch that they are on."""
        common = self.inner(self.path.rsplit("/", 2)[0]) if self.find("commondir") else self
        folders = [self.inner(f"{common.path}/worktrees/{n}") for n in self._trees.listing(common.find("worktrees"))]
        if (common is not self or self.is_elsewhere) and not common.is_bare:
            folders.append(common)
        return {(each.path, each.branch): each for each in folders if each.branch and not each.is_projects}

    @property
    def is_bare(self) -> bool:
        configs = (Config(self.read(name)) for name in ("config", "config.worktree"))
        return any(config.value((b"core", b"bare")).lower() == b"true" for config in configs)


def _branch(head: bytes | None) -> str:
    return os.fsdecode(head[5:].strip()) if head and head.startswith(b"ref: ") else ""
