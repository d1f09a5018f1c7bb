"""What changed between two versions of a git directory, by meaning."""

from functools import cached_property

from unstep.core.text import counted, one_line
from unstep.snapshots.git.config import WORKTREE, Config, ConfigKey
from unstep.snapshots.git.folder import GitFolder
from unstep.snapshots.git.index import UnreadableIndex
from unstep.snapshots.storage.entries import FILE, FOLDER, Entry, alike, is_uncovered
from unstep.snapshots.storage.trees import Difference, Trees

STASH, STASH_LOG = "refs/stash", "logs/refs/stash"
NESTING = ("modules", "worktrees")
_BY_MEANING = ("objects", "lfs", "refs", "packed-refs", "logs", "index", "config", "reftable")
# Notes that git leaves for itself. They go back with the rest, but are no change and never a conflict.
_NOTES = (
    *("FETCH_HEAD", "ORIG_HEAD", "COMMIT_EDITMSG", "TAG_EDITMSG", "AUTO_MERGE", "MERGE_RR", "gc.log", "gitk.cache"),
    *("info/refs", "rr-cache", "sharedindex.", "lfs/tmp", "lfs/cache", "lfs/logs"),
)
# Indexes over the objects, which git can do without and which must match the packs that are there.
_DERIVED = ("objects/info/commit-graph", "objects/info/packs", "objects/pack/multi-pack-index")
# What every worktree of a repository shares.
_COMMON = ("objects", "lfs", "refs", "packed-refs", "config", "hooks", "info", "shallow", "worktrees", "reftable")
_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
_REF_KINDS = {"refs/heads/": "branch ", "refs/tags/": "tag ", "refs/remotes/": "remote branch "}
_MOST_REFS = 8


def top(path: str) -> str:
    return path.partition("/")[0]


def is_object(path: str) -> bool:
    return top(path) in ("objects", "lfs") and not path.startswith((*_DERIVED, *_NOTES))


def _content_differs(old: Entry | None, new: Entry | None) -> bool:
    before, after = (entry.oid if entry and entry.kind != FOLDER else None for entry in (old, new))
    return before != after


class GitDifference:
    """`portable` leaves out what ties a git directory to its place, for comparing a project with a copy of it."""

    def __init__(self, trees: Trees, old: GitFolder, new: GitFolder, portable: bool) -> None:
        self.old, self.new, self._portable = old, new, portable
        found = list(trees.walk(old.entry, new.entry, descend=lambda path, *_: path not in NESTING))
        if found and old.entry and new.entry and old.is_elsewhere and new.is_elsewhere:
            found = [d for d in found if top(d[0]) in _COMMON or d[0].startswith("logs/refs")]
        self.nested = [d for d in found if d[0] in NESTING and not (portable and d[0] == "worktrees")]
        self.uncovered = [d[0] for d in found if d[1] and (is_uncovered(d[1]) or is_uncovered(d[2]))]
        self._found = [d for d in found if d[0] not in NESTING and not is_uncovered(d[1]) and not is_uncovered(d[2])]
        self._found = [d for d in self._found if not alike(d[1], d[2])]

    def _below(self, *names: str) -> list[Difference]:
        return [difference for difference in self._found if top(difference[0]) in names]

    @cached_property
    def _others_branches(self) -> set[str]:
        """Those on which someone worked in a worktree outside the project."""
        old, new = self.old.checkouts(), self.new.checkouts()
        return {
            branch
            for (path, branch), folder in new.items()
            if folder.is_elsewhere and (earlier := old.get((path, branch)))
            if any(_content_differs(earlier.find(name), folder.find(name)) for name in ("logs/HEAD", "index"))
        }

    @property
    def removed_a_remote(self) -> bool:
        """In the change that this difference reverses."""
        old, new = Config(self.old.read("config")), Config(self.new.read("config"))
        return any(key[0].startswith(b"remote") and new.lines(key) and not old.lines(key) for key in self.settings)

    @cached_property
    def refs(self) -> dict[str, tuple[bytes | None, bytes | None]]:
        names = {path for path, old, new in self._below("refs") if _content_differs(old, new)}
        if self._below("packed-refs"):
            names |= {name for name, _ in self.old.packed_refs.items() ^ self.new.packed_refs.items()}
        values = {name: (self.old.ref(name), self.new.ref(name)) for name in sorted(names)}
        return {
            name: (old, new)
            for name, (old, new) in values.items()
            if old != new and not (old and new and name in self._others_branches)
        }

    @cached_property
    def logs(self) -> list[str]:
        changed = [(path, old, new) for path, old, new in self._below("logs") if _content_differs(old, new)]
        return [path for path, old, new in changed if not (old and new and path[5:] in self._others_branches)]

    @cached_property
    def staged(self) -> list[bytes] | None:
        """The paths whose index entries differ, or None if an index is beyond our reading."""
        if not any(_content_differs(old, new) for _, old, new in self._below("index")):
            return []
        try:
            old, new = self.old.differing_entries(self.new)
            return old.differences(new)
        except UnreadableIndex:
            return None

    @cached_property
    def settings(self) -> list[ConfigKey]:
        if not self._below("config"):
            return []
        old, new = Config(self.old.read("config")), Config(self.new.read("config"))
        keys = [key for key in dict.fromkeys(new.keys() + old.keys()) if old.lines(key) != new.lines(key)]
        return [key for key in keys if not (self._portable and key == WORKTREE)]

    @property
    def reftable(self) -> bool:
        return any(_content_differs(old, new) for _, old, new in self._below("reftable"))

    @property
    def lost_objects(self) -> bool:
        return any(
            old and old.kind != FOLDER and is_object(p) and _content_differs(old, new) for p, old, new in self._found
        )

    @property
    def gained_objects(self) -> bool:
        return any(
            new and new.kind != FOLDER and is_object(p) and _content_differs(old, new) for p, old, new in self._found
        )

    @property
    def damaged_objects(self) -> list[Difference]:
        """Object files that exist on both sides with other contents, or that are only in one and mean something."""
        return [
            (path, old, new)
            for path, old, new in self._found
            if is_object(path) and _content_differs(old, new) and ((old and new) or path == "objects/info/alternates")
        ]

    @property
    def attributes(self) -> list[Difference]:
        """Files read by meaning that have the same contents with other permissions."""
        return [d for d in self._below(*_BY_MEANING) if d[1] and d[2] and not _content_differs(d[1], d[2])]

    @property
    def notes(self) -> list[Difference]:
        return [d for d in self._found if d[0].startswith(_NOTES) and not d[0].startswith("sharedindex.")]

    @property
    def derived(self) -> list[Difference]:
        return [difference for difference in self._found if difference[0].startswith(_DERIVED)]

    @property
    def files(self) -> list[Difference]:
        """Those that are taken as they are: HEAD, hooks, the state of a merge or rebase, and so on."""
        return [d for d in self._found if top(d[0]) not in _BY_MEANING and not d[0].startswith(_NOTES)]

    def phrases(self, *, lost_objects: bool = True) -> list[str]:
        """Empty when nothing changed that a user could tell."""
        found = self._ref_phrases() + list(dict.fromkeys(self._file_phrases()))
        if self.staged != []:
            found.append("index changed" + (f" ({counted(len(self.staged), 'path')})" if self.staged else ""))
        facts = {
            "config changed": bool(self.settings),
            "refs changed": self.reftable,
            "stash changed": STASH in self.refs or STASH_LOG in self.logs,
            "objects packed or removed": (lost_objects and self.lost_objects) or bool(self.damaged_objects),
            "permissions changed": bool(self.attributes),
            "uncovered files changed": bool(self.uncovered),
        }
        found += [phrase for phrase, holds in facts.items() if holds]
        return found or ["reflog entries removed"] * any(map(self._shrank, self.logs))

    def _shrank(self, log: str) -> bool:
        return not (self.new.read(log) or b"").startswith(self.old.read(log) or b"")

    def _ref_phrases(self) -> list[str]:
        found = []
        for name, (old, new) in self.refs.items():
            if name != STASH:
                short = next((kind + name[len(p) :] for p, kind in _REF_KINDS.items() if name.startswith(p)), name)
                found.append(f"{one_line(short)} {'created' if old is None else 'deleted' if new is None else 'moved'}")
        return (
            found
            if len(found) <= _MOST_REFS
            else [*found[:_MOST_REFS], f"{len(found) - _MOST_REFS:,} more refs changed"]
        )

    def _file_phrases(self) -> list[str]:
        found = []
        for path, old, new in self.files:
            name = top(path)
            if path == "HEAD" and new and new.kind == FILE and _content_differs(old, new):
                branch = one_line(self.new.branch.removeprefix("refs/heads/"))
                found.append(f"switched to {branch}" if branch else "HEAD moved")
            elif name in _UNDER_WAY:
                verb = "ended" if not self.new.find(name) else "continued" if self.old.find(name) else "started"
                found.append(f"{_UNDER_WAY[name]} {verb}")
            elif _content_differs(old, new) or (old and new):
                found.append(f"{one_line(name)} changed")
        return found
