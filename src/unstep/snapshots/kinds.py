"""Tells work from generated trees and by-products. A kind decides how a path is shown and merged, and no more."""

import os
import re
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from unstep.core.paths import ancestors, join, split
from unstep.snapshots.git.folder import GitFolder
from unstep.snapshots.git.index import UnreadableIndex
from unstep.snapshots.git.paths import OUTSIDE, in_git
from unstep.snapshots.storage.entries import Entry, as_folder
from unstep.snapshots.storage.snapshot import Snapshot
from unstep.snapshots.storage.trees import Trees
from unstep.system.git_folders import pointer_target
from unstep.system.gitignore import IgnoreRules

if TYPE_CHECKING:
    import pygit2

Kind = Literal["generated", "by_product", "repository"]

REPOSITORIES = (".jj", ".hg", ".svn")
_GENERATED = re.compile(
    r"node_modules|bower_components|vendor|deps|Pods|Carthage|\.bundle|\.yarn|\.pnpm-store|\.terraform|\.dart_tool"
    r"|\.?venv|\.tox|\.nox|\.eggs|\.pixi|__pypackages__|.+\.egg-info|[_.]?build|dist|out|target|bin|obj|_site"
    r"|cmake-build-.+|\.next|\.nuxt|\.output|\.svelte-kit|\.astro|\.docusaurus|DerivedData|dist-newstyle|\.stack-work"
    r"|zig-out|elm-stuff|storybook-static"
).fullmatch
_CACHE_FOLDERS = re.compile(
    r"__pycache__|\.?cache|\.[\w-]+[_-]cache|\.hypothesis|\.turbo|\.vite(?:-temp)?|\.gradle|\.nyc_output|coverage|htmlcov"
).fullmatch
_CACHE_FILES = re.compile(
    r".+\.(?:py[co]|log(?:\.\d+)?|tsbuildinfo)|\.[\w.-]+cache|\.coverage(?:\..+)?|coverage\.xml|nohup\.out|\.DS_Store"
).fullmatch
_UNMISTAKABLE = ("__pycache__", "node_modules")  # even in a project that has no ignore rules yet


def personal_ignore_rules(*configs: "pygit2.Config") -> bytes:
    """The user's own ignore file, as the first of these settings names it, or in its usual place."""
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/ignore")
    named = (config["core.excludesfile"] for config in configs if "core.excludesfile" in config)
    with suppress(OSError):
        return Path(os.path.expanduser(next(named, None) or usual)).read_bytes()
    return b""


@cache
def _personal_rules(home: Path) -> bytes:
    import pygit2

    with suppress(OSError, pygit2.GitError):
        files = (home / ".gitconfig", home / ".config/git/config")
        return personal_ignore_rules(*(pygit2.Config(str(file)) for file in files if file.is_file()))
    return b""


class Kinds:
    """The kinds of one snapshot's paths."""

    def __init__(self, trees: Trees, snapshot: Snapshot) -> None:
        self._trees, self._snapshot = trees, snapshot
        self._indexes: dict[str, _TrackedPaths | None] = {}

    def of(self, path: str, entry: Entry) -> Kind | None:
        """None for work, and for what only takes its kind from a folder above it."""
        name = split(path)[1]
        kind: Kind
        if not as_folder(entry):
            if not _CACHE_FILES(name):
                return None
            kind = "by_product"
        elif name in REPOSITORIES:
            return "repository"
        elif self._trees.child(entry, "pyvenv.cfg") and path:
            return None if self._is_tracked(path) else "generated"
        elif _GENERATED(name):
            kind = "generated"
        elif _CACHE_FOLDERS(name) or self._trees.child(entry, "CACHEDIR.TAG"):
            kind = "by_product"
        else:
            return None
        ignored = path and not in_git(path) and (name in _UNMISTAKABLE or self._is_ignored(path, entry))
        return kind if ignored and not self._is_tracked(path) else None

    def _read(self, path: str) -> bytes | None:
        return self._trees.content(self._trees.find(self._snapshot.root, path))

    @cached_property
    def _excluded(self) -> bytes:
        return self._read(".git/info/exclude") or self._read(f"{OUTSIDE}/info/exclude") or b""

    @cached_property
    def _rules(self) -> IgnoreRules:
        return IgnoreRules(self._read, self._excluded)

    @cached_property
    def _all_rules(self) -> IgnoreRules:
        return IgnoreRules(self._read, b"%b\n%b" % (_personal_rules(Path.home()), self._excluded))

    def _is_ignored(self, path: str, entry: Entry) -> bool:
        # Many tools put a `.gitignore` of `*` in their own folder. The user's own rules come last, being slow to find.
        file = join(path, ".gitignore") if as_folder(entry) else path
        return self._rules.ignore(file) or self._all_rules.ignore(file)

    def _is_tracked(self, path: str) -> bool:
        for folder in ancestors(path):
            if folder not in self._indexes:
                self._indexes[folder] = self._index_of(folder)
            if tracked := self._indexes[folder]:
                return tracked.include(os.fsencode(path[len(folder) :].lstrip("/")))
        return False

    def _index_of(self, worktree: str) -> "_TrackedPaths | None":
        snapshot, path = self._snapshot, join(worktree, ".git")
        entry = self._trees.find(snapshot.root, path)
        if entry and not as_folder(entry):
            real = Path(os.path.normpath(Path(snapshot.folder, worktree, pointer_target(self._read(path)))))
            if real.is_relative_to(snapshot.folder):
                path = real.relative_to(snapshot.folder).as_posix()
            else:
                path = f"{OUTSIDE}/worktrees/{real.name}" if snapshot.linked else OUTSIDE
            entry = self._trees.find(snapshot.root, path)
        folder = GitFolder(self._trees, snapshot, path, entry)
        index = folder.find("index")
        return index and _TrackedPaths(folder, _content(self._trees, index._replace(mtime=0)))


@lru_cache(2)
def _content(trees: Trees, entry: Entry) -> bytes:
    return trees.content(entry) or b""


class _TrackedPaths:
    def __init__(self, folder: GitFolder, index: bytes) -> None:
        self._folder, self._index = folder, index
        # Such an index spells out each path, so a search of its bytes mostly spares parsing it.
        self._plain = index[:8] in (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3") and b"link\0" not in index
        self._mentions = cache(index.__contains__)

    @cached_property
    def _paths(self) -> set[bytes]:
        index = self._folder.index()
        return index.folders() | index.paths.keys()

    def include(self, path: bytes) -> bool:
        spellings = (path + b"/", path + b"\0")
        if self._plain and not (self._mentions(path.rpartition(b"/")[2]) and any(map(self._mentions, spellings))):
            return False
        try:
            return path in self._paths
        except UnreadableIndex:
            return True
