"""Splits what changed between two snapshots into one writer's part and everyone else's."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property

from unstep.core.paths import PathSet, ancestors, split
from unstep.snapshots.git.paths import OUTSIDE, in_git
from unstep.snapshots.storage.entries import Entry, as_folder, is_uncovered
from unstep.snapshots.storage.snapshot import Snapshot
from unstep.snapshots.storage.trees import Trees
from unstep.snapshots.units import database_files, repository_of
from unstep.system.spelling import folded
from unstep.system.write_record import Writes

Owns = Callable[[str, Entry | None, Entry | None], bool]  # a path, and its entries before and after

_is_core_dump = re.compile(r"core(?:[.-].*\d.*)?").fullmatch  # the kernel writes it, with no call of the program's


class Recorded:
    """`Owns`, by a write record. `names` are the absolute paths under which the writer knew the snapshot's folder."""

    def __init__(self, writes: Writes, names: Sequence[str], outside: str) -> None:
        roots = [(folded(name).rstrip("/") + "/", "") for name in names]
        roots += [(folded(outside) + "/", f"{OUTSIDE}/")] * bool(outside)

        def relative(paths: frozenset[str]) -> list[str]:
            return [top + path[len(root) :] for root, top in roots for path in paths if f"{path}/".startswith(root)]

        above = [top for root, top in roots for tree in writes.trees if root.startswith(f"{tree}/")]
        self._trees = PathSet([*relative(writes.trees), *above])
        self._paths = PathSet([*relative(writes.paths), *relative(writes.trees)])
        self._inodes = writes.inodes

    def __call__(self, path: str, old: Entry | None, new: Entry | None) -> bool:
        name = folded(path)
        if name in self._paths or self._trees.holds(name):
            return True
        if any(entry and entry.inode and entry.inode.partition(":")[0] in self._inodes for entry in (old, new)):
            return True
        if is_uncovered(old) or is_uncovered(new):
            return self._paths.is_below(name)
        if unit := repository_of(name):
            return self._paths.is_below(unit)
        if in_git(path):  # a ref is its loose file and its packed line together
            return split(name)[1] == "packed-refs" and self._paths.is_below(name.removesuffix("packed-refs") + "refs")
        dumped = old is None and not as_folder(new) and bool(_is_core_dump(os.path.basename(name)))
        return dumped or any(member in self._paths for member in database_files(name))


class Split:
    """The later snapshot as it would be had only the one writer been at work."""

    def __init__(self, trees: Trees, before: Snapshot, after: Snapshot, owns: Owns) -> None:
        self._trees, self._before, self._after, self._owns = trees, before, after, owns
        self._own: set[str] = set()

    @cached_property
    def root(self) -> Entry:
        before, after = self._before.root, self._after.root
        others = []
        for path, old, new in [("", before, after), *self._trees.walk(before, after, descend=self._is_shared)]:
            if as_folder(old) and as_folder(new) and old and new and old.attributes == new.attributes:
                continue
            if self._owns(path, old, new):
                self._own.add(path)
            else:
                others.append((path, old, new))
        needed = {folder for path in self._own for folder in ancestors(path)}
        packed = PathSet(path.removesuffix("packed-refs") + "refs" for path in self._own if _is_packed_refs(path))
        edits: dict[str, Entry | None] = {}
        settled: set[str] = set()  # someone else's, with all that is below
        for path, old, new in others:
            if packed.holds(path):
                continue
            if path and split(path)[0] in settled:
                settled.add(path)
            elif old and new and as_folder(old) and as_folder(new):
                edits[path] = new._replace(mode=old.mode, owner=old.owner, xattrs=old.xattrs)
            elif path not in needed:
                edits[path] = old
                settled.add(path)
            elif new is None:  # someone removed the folder that held the writer's work, and no more of that is undone
                edits[path] = old
                edits |= {own: None for own in self._own if split(own)[0] == path}
        return self._trees.graft(after, edits) if edits else after

    def _is_shared(self, path: str, old: Entry | None, new: Entry | None) -> bool:
        """Whoever removed a folder, or put a file in its place, has taken all that it held."""
        return bool(as_folder(new)) or not self._owns(path, old, new)


def _is_packed_refs(path: str) -> bool:
    return path.endswith("/packed-refs") and in_git(path)
