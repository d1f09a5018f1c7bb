"""One move, made to a stored tree: the difference between a source and a target, applied to the current tree."""

from collections.abc import Mapping
from time import time_ns

from unstep.core.paths import PathSet, depth, join, split
from unstep.snapshots.compare import Comparison, is_comparable
from unstep.snapshots.git.difference import GitDifference
from unstep.snapshots.git.folder import GitFolder, is_git_folder
from unstep.snapshots.git.merge import GitMerge
from unstep.snapshots.git.paths import OUTSIDE
from unstep.snapshots.storage.entries import FILE, Entry, alike, as_folder, emptied, gaps_in, is_uncovered
from unstep.snapshots.storage.snapshot import Snapshot
from unstep.snapshots.storage.trees import Difference, Trees
from unstep.snapshots.text_merge import merge_text


class Merge:
    """In each method `source`, `target` and `current` are one path's entries in the three trees."""

    def __init__(
        self, trees: Trees, snapshots: tuple[Snapshot, Snapshot, Snapshot], only: PathSet, skip: PathSet, force: bool
    ) -> None:
        self._trees, self._snapshots, self._only, self._skip, self._force = trees, snapshots, only, skip, force
        self._portable = len({snapshot.folder for snapshot in snapshots}) > 1
        self._work: list[tuple[str, Entry | None, Entry | None, Entry | None]] = []
        self._edits: dict[str, Entry | None] = {}
        # Folders that give way, to a file or to nothing, if they end up empty; each with what it holds now.
        self._vacated: dict[str, tuple[Entry | None, Entry | None]] = {}
        self.merged: list[str] = []
        self.conflicts: list[str] = []
        self.uncovered: list[str] = []

    def run(self) -> Entry:
        source, target, current = (snapshot.root for snapshot in self._snapshots)
        self._work.append(("", emptied(target)._replace(oid=source.oid) if self._portable else source, target, current))
        while self._work:
            self._visit(*self._work.pop())
        self._remove_vacated()
        return self._trees.graft(current, self._edits)

    def _visit(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> None:
        if self._skip.holds(path) or not (self._is_chosen(path) or self._only.is_below(path)):
            return
        if alike(source, target) and source and target and not as_folder(source) and source.link == target.link:
            return
        versions = zip(self._snapshots, (source, target, current), strict=True)
        if (path == OUTSIDE or split(path)[1] == ".git") and not is_comparable(path, *versions):
            return
        if self._is_beyond_reach(source, target, current):
            self._meet_uncovered(path, source, target, current)
        elif is_git_folder(self._trees, path, source, target):
            self._merge_git(path, source, target, current)
        elif target and as_folder(target):
            self._make_folder(path, source, target, current)
        elif as_folder(source):
            self._take_folder_away(path, source, target, current)
        elif self._is_chosen(path):
            self._merge_file(path, source, target, current)

    def _is_chosen(self, path: str) -> bool:
        return not self._only or self._only.holds(path)

    def _descend(self, path: str, differences: list[Difference], current: Entry | None) -> None:
        for name, source, target in reversed(differences):
            self._work.append((join(path, name), source, target, self._trees.child(current, name)))

    def _conflict(self, path: str, target: Entry | None, current: Entry | None) -> None:
        if gaps_in(current):
            self.uncovered.append(path)  # forcing would remove what has no copy
            return
        self.conflicts.append(path)
        if self._force and target and as_folder(target):
            self._create_folder(path, target)
        elif self._force:
            self._edits[path] = target

    def _is_beyond_reach(self, source: Entry | None, target: Entry | None, current: Entry | None) -> bool:
        if is_uncovered(source) or is_uncovered(target) or is_uncovered(current):
            return True
        # Mounting hides files and unmounting takes them away, but neither created or deleted any.
        return not self._portable and bool(source and source.mount) != bool(target and target.mount)

    def _meet_uncovered(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> None:
        if is_uncovered(source) and target is None and self._snapshots[0].folder != self._snapshots[1].folder:
            return  # a copy of the project never had it
        if current is None and is_uncovered(source) and not is_uncovered(target):
            if target:  # what outgrew the budget has been removed since, so the old version can come back
                self._work.append((path, None, target, None))
        elif not (alike(current, target) and is_uncovered(target)):
            self.uncovered.append(path)

    def _create_folder(self, path: str, target: Entry) -> None:
        if target.gaps or self._skip.is_below(path) or not self._is_chosen(path):
            self._edits[path] = emptied(target)
            self._descend(path, self._trees.differing(None, target), None)
            if not self._is_chosen(path):
                self._vacated[path] = None, None
        else:
            self._edits[path] = target

    def _make_folder(self, path: str, source: Entry | None, target: Entry, current: Entry | None) -> None:
        if current and as_folder(current):
            if source and as_folder(source):
                self._merge_folder_attributes(path, source, target, current)
            self._descend(path, self._trees.differing(source, target), current)
        elif not as_folder(source):
            if current is None or alike(current, source):
                self._create_folder(path, target)
            else:
                self._conflict(path, target, current)
        elif current is None:  # removed since: it comes back only to hold something
            self._edits[path], self._vacated[path] = emptied(target), (None, None)
            self._descend(path, self._trees.differing(source, target), None)
        elif any(new and not alike(old, new) for _, old, new in self._trees.walk(source, target)):
            self._conflict(path, target, current)  # a file or a symlink stands where the folder was

    def _merge_folder_attributes(self, path: str, source: Entry, target: Entry, current: Entry) -> None:
        if source.attributes != target.attributes and self._is_chosen(path):
            merged = _merge_attributes(source, target, current)
            if merged is None:
                self.conflicts.append(path)
            if merged or self._force:
                self._edits[path] = merged or target._replace(oid=current.oid, gaps=current.gaps, mount=current.mount)

    def _take_folder_away(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> None:
        if as_folder(current):
            self._descend(path, self._trees.differing(source, None), current)
            if self._is_chosen(path):
                self._vacated[path] = target, current
            elif target is None:
                self._vacated[path] = None, current
        elif target and self._is_chosen(path):
            self._merge_file(path, None, target, current)

    def _remove_vacated(self) -> None:
        added: set[str] = {split(path)[0] for path, entry in self._edits.items() if entry and path not in self._vacated}
        for path in sorted(self._vacated, key=depth, reverse=True):
            target, current = self._vacated[path]
            if path not in added and self._is_cleared(path, self._trees.listing(current)):
                self._edits[path] = target
            elif target:
                self._conflict(path, target, current)
            if self._edits.get(path, current):
                added.add(split(path)[0])

    def _is_cleared(self, path: str, names: Mapping[str, Entry]) -> bool:
        return all(self._edits.get(join(path, name), True) is None for name in names)

    def _merge_file(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> None:
        if source and target and current and source.kind == target.kind == current.kind == FILE:
            self._merge_regular_file(path, source, target, current)
        elif alike(current, target):
            if current and target and target.link != (source.link if source else ""):
                self._edits[path] = current._replace(link=target.link)
        elif alike(current, source):
            self._edits[path] = target
        else:
            self._conflict(path, target, current)

    def _merge_regular_file(self, path: str, source: Entry, target: Entry, current: Entry) -> None:
        result = _merge_attributes(source, target, current)
        if result and source.oid != target.oid != current.oid:
            if current.oid == source.oid:
                result = result._replace(oid=target.oid, size=target.size, mtime=target.mtime)
            elif (text := merge_text(self._trees, source, target, current)) is None:
                result = None
            elif (oid := self._trees.objects.add(b"blob", text)) != current.oid:
                result = result._replace(oid=oid, size=len(text), mtime=time_ns())
                self.merged.append(path)
        if result is None:
            self._conflict(path, target, current)
            return
        if source.link != target.link:
            result = result._replace(link=target.link)
        if result != current:
            self._edits[path] = result._replace(inode=target.inode) if source.inode != target.inode else result

    def _merge_git(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> None:
        if source and target and current and all(map(as_folder, (source, target, current))):
            if not self._only:
                self._merge_git_state(path, source, target, current)
        elif not self._is_chosen(path) or self._means_the_same(path, 1, target, current):
            return
        elif gaps_in(current):
            self.uncovered.append(path)
        elif not self._means_the_same(path, 0, source, current):
            self._conflict(path, target, current)
        elif target and as_folder(target):
            self._create_folder(path, target)
        else:
            self._edits[path] = target

    def _means_the_same(self, path: str, side: int, entry: Entry | None, current: Entry | None) -> bool:
        if not as_folder(entry) or not as_folder(current):
            return alike(entry, current)
        return not Comparison(self._trees, self._snapshots[side], self._snapshots[2]).git_phrases(path, entry, current)

    def _merge_git_state(self, path: str, source: Entry, target: Entry, current: Entry) -> None:
        versions = zip(self._snapshots, (source, target, current), strict=True)
        old, new, now = (GitFolder(self._trees, snapshot, path, entry) for snapshot, entry in versions)
        difference = GitDifference(self._trees, old, new, self._portable)
        merge = GitMerge(self._trees, difference, now)
        merge.run()
        self.conflicts += [join(path, name) for name in merge.conflicts]
        self.uncovered += [join(path, name) for name in difference.uncovered]
        if self._force or not merge.conflicts:  # half of a repository's state would make no sense
            self._merge_folder_attributes(path, source, target, current)
            self._edits |= {join(path, name): entry for name, entry in merge.edits.items()}
            self._vacated |= {join(path, name): (new.find(name), now.find(name)) for name in merge.vacated}
        self._descend(path, difference.nested, current)


def _merge_attributes(source: Entry, target: Entry, current: Entry) -> Entry | None:
    values = []
    for old, new, now in zip(source.attributes, target.attributes, current.attributes, strict=True):
        if old != new and now not in (old, new):
            return None
        values.append(now if old == new else new)
    return current._replace(**dict(zip(("mode", "owner", "xattrs"), values, strict=True)))  # type: ignore[arg-type]
