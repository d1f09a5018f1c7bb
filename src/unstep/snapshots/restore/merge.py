"""One move, made to a stored tree: the difference between a source and a target, applied to the current tree."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from time import time_ns

from unstep.core.paths import depth, join, split
from unstep.snapshots.compare import Comparison, is_comparable
from unstep.snapshots.git.difference import GitDifference
from unstep.snapshots.git.folder import GitFolder, is_git_folder
from unstep.snapshots.git.merge import GitMerge
from unstep.snapshots.git.paths import OUTSIDE, PUSHED, REMOTES, in_git
from unstep.snapshots.restore.collisions import collisions
from unstep.snapshots.restore.terms import Terms
from unstep.snapshots.storage.entries import FILE, Entry, alike, as_folder, emptied, gaps_in, is_uncovered
from unstep.snapshots.storage.trees import Difference
from unstep.snapshots.text_merge import merge_text
from unstep.snapshots.units import SIDECARS, database_files, database_state, is_database


class Merge:
    """In each method `source`, `target` and `current` are one path's entries in the three trees."""

    def __init__(self, terms: Terms, *, in_tree: str = "") -> None:
        self._terms, self._trees, self._snapshots = terms, terms.trees, terms.snapshots
        self._only, self._skip, self._force, self._is_chosen = terms.only, terms.skip, terms.force, terms.is_chosen
        self._in_tree = in_tree  # the generated tree or cache inside which it works, for another merge
        self._portable = len({snapshot.folder for snapshot in terms.snapshots}) > 1
        self._databases: set[str] = set()
        self._with_sidecars = cache(self._list_sidecars)
        self._work: list[tuple[str, Entry | None, Entry | None, Entry | None]] = []
        self._edits: dict[str, Entry | None] = {}
        # Folders that give way, to a file or to nothing, if they end up empty; each with what it holds now.
        self._vacated: dict[str, tuple[Entry | None, Entry | None]] = {}
        self.merged: list[str] = []
        self.conflicts: list[str] = []
        self.uncovered: list[str] = []

    def run(self) -> Entry:
        source, target, current = (snapshot.root for snapshot in self._snapshots)
        self._merge("", emptied(target)._replace(oid=source.oid) if self._portable else source, target, current)
        fold = self._terms.fold
        for path, other, entry in [*collisions(self._trees, current, self._edits, fold)] if fold else ():
            (self.uncovered if gaps_in(entry) else self.conflicts).append(other)
            self._edits[other if self._force and not gaps_in(entry) else path] = None
        return self._trees.graft(current, self._edits)

    def _merge(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> None:
        self._work.append((path, source, target, current))
        while self._work:
            self._visit(*self._work.pop())
        self._remove_vacated()

    def _visit(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> None:
        if self._merge_database(path, source, target, current):
            return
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
        elif self._merge_by_kind(path, source, target, current):
            return
        elif target and as_folder(target):
            self._make_folder(path, source, target, current)
        elif as_folder(source):
            self._take_folder_away(path, source, target, current)
        elif self._is_chosen(path):
            if self._terms.busy.holds(path) and not alike(current, target):
                self.conflicts.append(path)
                if not self._force:
                    return
            self._merge_file(path, source, target, current)

    def _merge_by_kind(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> bool:
        """Says whether the path is a by-product, a generated tree or a repository, and so has been dealt with."""
        kind = None if in_git(path) else self._terms.kind(path, source, target, current)
        if kind is None or (self._in_tree and (kind == "generated" or path == self._in_tree)):
            return False
        partly = self._only.is_below(path) or self._skip.is_below(path)
        if kind != "repository" and (partly or (self._force and path in self._only)):
            return False  # asked for by name
        if self._trees.same(source, target):
            return True
        untouched = self._trees.same(current, source) and not self._terms.is_busy(path)
        if kind == "repository":
            return self._merge_repository(path, target, current, untouched)
        if untouched:
            if gaps_in(source) or gaps_in(target) or (source and target and kind == "generated"):
                return False
            self._edits[path] = target
        elif kind == "generated" and current:
            self._merge_generated(path, source, target, current)
        elif kind == "by_product" and source is None and as_folder(target) and as_folder(current):
            self._edits |= self._inner(path, source, target, current)._edits  # what was deleted returns around the new
        return True

    def _inner(self, path: str, source: Entry | None, target: Entry | None, current: Entry | None) -> "Merge":
        inner = Merge(replace(self._terms, force=False), in_tree=path)
        inner._merge(path, source, target, current)
        self.uncovered += inner.uncovered
        return inner

    def _merge_generated(self, path: str, source: Entry | None, target: Entry | None, current: Entry) -> None:
        """Half of an install, or of a build, is worse than either whole."""
        inner = self._inner(path, source, target, current)
        if inner.conflicts or inner.merged or (target is None and inner._edits and path not in inner._edits):
            self._conflict(path, target, current)
        else:
            self._edits |= inner._edits

    def _merge_repository(self, path: str, target: Entry | None, current: Entry | None, untouched: bool) -> bool:
        if self._skip.is_below(path) or self._trees.same(current, target):
            return True
        if gaps_in(target) or gaps_in(current):
            self.uncovered.append(path)
        elif untouched or self._force:
            self._edits[path] = target
        self.conflicts += [path] * (not untouched)
        return True

    def _merge_database(self, path: str, *entries: Entry | None) -> bool:
        """Says whether the path belongs to a SQLite database with sidecars, and so has been dealt with."""
        if not (entries[0] or entries[1]) or any(map(as_folder, entries)) or in_git(path):
            return False
        database, *sidecars = names = database_files(path)
        if database in self._databases:
            return True
        if self._with_sidecars(split(path)[0]).isdisjoint(sidecars):
            return False
        source, target, current = map(list, zip(*map(self._terms.entries, names), strict=True))
        files = [*source, *target, *current]
        if any(map(as_folder, files)) or not any(is_database(self._trees, each) for each in files[:: len(names)]):
            return False
        self._databases.add(database)
        old, new, now = map(database_state, (source, target, current))
        busy = any(map(self._terms.busy.holds, names))
        if any(map(self._skip.holds, names)) or not any(map(self._is_chosen, names)):
            return True
        if any(map(is_uncovered, files)):
            self.uncovered += [database] * (old != new)
        elif new not in (old, now) or (all(map(alike, source, current)) and not busy):
            clash = busy or now != old
            self.conflicts += [database] * clash
            self._edits |= dict(zip(names, target, strict=True)) if self._force or not clash else {}
        return True

    def _list_sidecars(self, folder: str) -> set[str]:
        listings = (self._trees.unparsed(entry) for entry in map(as_folder, self._terms.entries(folder)) if entry)
        return {join(folder, name) for listing in listings for name in listing if name.endswith(SIDECARS)}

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
        elif is_uncovered(source) and target and current and target.kind == current.kind == FILE:
            if not alike(current, target):  # it outgrew the budget and has changed since, but both versions are stored
                self._conflict(path, target, current)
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
        """Caches go with their folder: Python would take one that held only `__pycache__` for a package."""
        left = ((join(path, name), entry) for name, entry in names.items())
        return all(self._edits.get(inner, True) is None or self._is_idle_cache(inner, entry) for inner, entry in left)

    def _is_idle_cache(self, path: str, entry: Entry) -> bool:
        if not as_folder(entry) or entry.gaps or self._terms.is_busy(path) or self._skip.holds(path):
            return False
        return self._terms.kind(path, None, None, entry) == "by_product"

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
            if not self._only or path in self._only:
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
        merge = GitMerge(self._trees, difference, now, self._refs_that_stay(path, difference))
        merge.run()
        self.conflicts += [join(path, name) for name in merge.conflicts]
        self.uncovered += [join(path, name) for name in difference.uncovered]
        if self._force or not merge.conflicts:  # half of a repository's state would make no sense
            self._merge_folder_attributes(path, source, target, current)
            self._edits |= {join(path, name): entry for name, entry in merge.edits.items()}
            self._vacated |= {join(path, name): (new.find(name), now.find(name)) for name in merge.vacated}
        self._descend(path, difference.nested, current)

    def _refs_that_stay(self, path: str, difference: GitDifference) -> tuple[str, ...]:
        kept = [REMOTES] if self._skip.holds(PUSHED) and not difference.removed_a_remote else []
        if split(path)[1] == ".git" and not self._force:
            source, _, current = self._terms.entries(join(split(path)[0], ".jj"))
            kept += [] if self._trees.same(source, current) else ["refs/jj/"]  # jj's commits hang on these
        return tuple(kept)


def _merge_attributes(source: Entry, target: Entry, current: Entry) -> Entry | None:
    values = []
    for old, new, now in zip(source.attributes, target.attributes, current.attributes, strict=True):
        if old != new and now not in (old, new):
            return None
        values.append(now if old == new else new)
    return current._replace(**dict(zip(("mode", "owner", "xattrs"), values, strict=True)))  # type: ignore[arg-type]
