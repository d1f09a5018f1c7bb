"""How two snapshots differ, as a user would say it."""

from collections.abc import Iterator
from functools import cached_property

from unstep.core.changes import ChangeKind, Changes, FileChange, FileDiff
from unstep.core.paths import PathSet, join
from unstep.core.text import one_line, size
from unstep.snapshots.git.difference import GitDifference
from unstep.snapshots.git.folder import GitFolder, is_git_folder
from unstep.snapshots.git.paths import OUTSIDE, in_git, shown
from unstep.snapshots.grouping import group
from unstep.snapshots.kinds import Kinds
from unstep.snapshots.storage.entries import EMPTY_TREE, FOLDER, SYMLINK, Entry, alike, as_folder, is_uncovered
from unstep.snapshots.storage.snapshot import Snapshot
from unstep.snapshots.storage.trees import Difference, Trees
from unstep.system.diff import unified_hunks

_LARGEST_DIFF = 2 << 20


def is_comparable(path: str, *versions: tuple[Snapshot, Entry | None]) -> bool:
    """For a `.git` or the git directory outside: whether it is the same thing in all these snapshots."""
    if path == OUTSIDE:
        return len({snapshot.outside for snapshot, _ in versions}) == 1
    if len({snapshot.folder for snapshot, _ in versions}) == 1:
        return True
    # In a copy of the project, the files that lead to a git directory have been rewritten.
    return all(entry is None or entry.kind == FOLDER for _, entry in versions)


class Comparison:
    """The differences between two snapshots."""

    def __init__(self, trees: Trees, before: Snapshot, after: Snapshot, *, restoring: bool = False) -> None:
        self._trees, self._before, self._after, self._restoring = trees, before, after, restoring
        self._portable = before.folder != after.folder

    def changes(self) -> Changes:
        files, repositories = self._differences()
        kinds = (Kinds(self._trees, snapshot) for snapshot in (self._before, self._after))
        return Changes(
            **dict(group([d for d in self._walk if not in_git(d[0])], {path for path, _, _ in files}, *kinds)),
            files=tuple(FileChange(path=shown(path), kind=_kind(old, new)) for path, old, new in files),
            git=tuple(phrase for repository in repositories for phrase in self.git_phrases(*repository)),
        )

    def is_only_relinked(self) -> bool:
        """Whether nothing differs but times, and which names are one file."""
        files, repositories = self._differences()
        return all(alike(old, new) for _, old, new in files) and not any(self.git_phrases(*r) for r in repositories)

    def files(self, selection: PathSet) -> list[Difference]:
        return [difference for difference in self._differences()[0] if not selection or selection.holds(difference[0])]

    @cached_property
    def _walk(self) -> list[Difference]:
        return list(self._trees.walk(self._before.root, self._after.root, descend=_shows_its_files))

    def _differences(self) -> tuple[list[Difference], list[Difference]]:
        before, after = self._before.root, self._after.root
        files: list[Difference] = [] if alike(before, after) or self._portable else [("", before, after)]
        repositories, relinked = [], []
        for difference in self._walk:
            path, old, new = difference
            if in_git(path):
                repositories.append(difference)
            elif not alike(old, new):
                files += [difference] if self._is_listed(old, new) else []
            elif old and new and old.link != new.link:
                relinked.append(difference)
        # A file that only lost or gained a twin has not itself changed.
        explained = {entry.link for _, *entries in files for entry in entries if entry and entry.link}
        files += [d for d in relinked if explained.isdisjoint(entry.link for entry in d[1:] if entry)]
        return sorted(files, key=lambda difference: difference[0]), repositories

    def _is_listed(self, old: Entry | None, new: Entry | None) -> bool:
        if self._portable and is_uncovered(old):
            return False  # a copy of the project never had it
        only = as_folder(old or new) if old is None or new is None else None
        return only is None or only.oid == EMPTY_TREE

    def git_phrases(self, path: str, old: Entry | None, new: Entry | None) -> list[str]:
        if not is_comparable(path, (self._before, old), (self._after, new)):
            return []
        phrases, stack = [], [(path, old, new)]
        while stack:
            path, old, new = stack.pop()
            found, below = self._describe(path, old, new)
            name = one_line(shown(path).removesuffix(".git").rstrip("/").removeprefix(".git/"))
            phrases += [f"{name}: {phrase}" if name else phrase for phrase in found]
            stack += [(join(path, inner), before, after) for inner, before, after in reversed(below)]
        return phrases

    def _describe(self, path: str, old: Entry | None, new: Entry | None) -> tuple[list[str], list[Difference]]:
        if not is_git_folder(self._trees, path, old, new):
            if as_folder(old) or as_folder(new):
                return [], self._trees.differing(old, new)
            return [] if alike(old, new) else [f"git link {_kind(old, new)}"], []
        if not as_folder(old) or not as_folder(new):
            return [f"repository {'replaced' if old and new else _kind(old, new)}"], []
        folders = GitFolder(self._trees, self._before, path, old), GitFolder(self._trees, self._after, path, new)
        difference = GitDifference(self._trees, *folders, self._portable)
        phrases = difference.phrases() or ["permissions changed"] * (not alike(old, new))
        return phrases or ["objects brought back"] * (self._restoring and difference.gained_objects), difference.nested


def _shows_its_files(path: str, old: Entry | None, new: Entry | None) -> bool:
    return not (in_git(path) or is_uncovered(old) or is_uncovered(new))


def _kind(old: Entry | None, new: Entry | None) -> ChangeKind:
    if old and new and (is_uncovered(old) or is_uncovered(new)):
        return "changed"
    if (old is None or old.kind == FOLDER) and new and (old is None or new.kind != FOLDER):
        return "created"
    return "deleted" if new is None or (old and old.kind != FOLDER and new.kind == FOLDER) else "changed"


def file_diff(trees: Trees, path: str, old: Entry | None, new: Entry | None) -> FileDiff:
    remarks = list(_remarks(old, new))
    hunks: tuple[str, ...] | None = ()
    before, after = (entry if entry and entry.kind != FOLDER else None for entry in (old, new))
    if is_uncovered(old) or is_uncovered(new):
        remarks = ["not covered by undo"]
    elif (before and before.oid) != (after and after.oid):
        if (largest := max(entry.size for entry in (before, after) if entry)) > _LARGEST_DIFF:
            remarks.append(f"too large to show ({size(largest)})")
        else:
            hunks = unified_hunks(*(trees.objects.read(entry.oid) if entry else b"" for entry in (before, after)))
    remarks += ["binary"] if hunks is None else []
    return FileDiff(path=shown(path), kind=_kind(old, new), hunks=hunks or (), remark=", ".join(remarks))


def _remarks(old: Entry | None, new: Entry | None) -> Iterator[str]:
    names = [{FOLDER: "folder", SYMLINK: "symlink"}.get(entry.kind, "file") for entry in (old, new) if entry]
    if len(set(names)) > 1:
        yield " -> ".join(names)
        return
    if names[0] != "file":
        yield names[0]
    if old and new:
        if old.mode != new.mode:
            yield f"mode {old.mode:o} -> {new.mode:o}"
        facts = {"owner": old.owner != new.owner, "extended attributes": old.xattrs != new.xattrs}
        yield from (f"{name} changed" for name, differs in facts.items() if differs)
        if old.link != new.link:
            yield "hard links changed"
