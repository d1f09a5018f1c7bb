"""Reading, comparing and editing stored trees. Nothing here recurses, so depth is no limit."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache

from unstep.core.paths import ancestors, depth, join, split
from unstep.snapshots.errors import DamagedStore
from unstep.snapshots.git.paths import in_git
from unstep.snapshots.storage import layout
from unstep.snapshots.storage.entries import (
    EMPTY_FOLDER,
    EMPTY_TREE,
    FILE,
    PACK,
    Entry,
    alike,
    as_folder,
    gaps_in,
    parse_line,
)
from unstep.snapshots.storage.layout import Stored
from unstep.snapshots.storage.objects import Batch, Objects
from unstep.snapshots.storage.pack_copies import PackCopies

Difference = tuple[str, Entry | None, Entry | None]
Descend = Callable[[str, Entry | None, Entry | None], bool]


class Trees:
    """The folders of every snapshot in a store."""

    def __init__(self, objects: Objects, copies: PackCopies) -> None:
        self.objects = objects
        self._copies = copies
        self._node = lru_cache(256)(self._read_node)

    def forget(self) -> None:
        """What was read earlier may have been lost since."""
        self._node.cache_clear()

    def _read_node(self, oid: bytes) -> tuple[dict[str, Stored], dict[int, bytes]]:
        """A tree holds either entries or shards. Entries stay unparsed, since few are ever looked at."""
        rows = [] if oid == EMPTY_TREE else layout.tree_rows(self.objects.read(oid))
        try:
            if rows and rows[0][1].startswith(layout.SHARD):
                return {}, {int(name[-2:], 16): shard for _, name, shard in rows}
            return layout.read_rows(rows, self.objects.read), {}
        except ValueError as error:
            raise DamagedStore(f"tree {oid.hex()[:12]} does not match its record") from error

    def _entries(self, oid: bytes) -> dict[str, Stored]:
        entries, shards = self._node(oid)
        if not shards:
            return entries
        return {name: entry for shard in shards.values() for name, entry in self._entries(shard).items()}

    def listing(self, folder: Entry | None) -> Mapping[str, Entry]:
        """What a folder holds. Anything else holds nothing."""
        return {name: parse_line(*stored) for name, stored in self._entries(_tree_of(folder)).items()}

    def unparsed(self, folder: Entry) -> Mapping[str, Stored]:
        """A listing at a third of the cost."""
        return self._entries(folder.oid)

    def child(self, folder: Entry | None, name: str) -> Entry | None:
        entries, shards = self._node(_tree_of(folder))
        numbers = layout.shard_numbers(name)
        while shards:
            entries, shards = self._node(shards.get(next(numbers), EMPTY_TREE))
        return _parsed(entries.get(name))

    def find(self, folder: Entry | None, path: str) -> Entry | None:
        for name in path.split("/") if path else ():
            folder = self.child(folder, name)
        return folder

    def stream(self, entry: Entry) -> Iterable[bytes]:
        return self._copies.stream(entry.oid) if entry.kind == PACK else self.objects.stream(entry.oid, entry.size)

    def content(self, entry: Entry | None) -> bytes | None:
        return self.objects.read(entry.oid) if entry and entry.kind == FILE else None

    def differing(self, old: Entry | None, new: Entry | None) -> list[Difference]:
        """The names in two folders whose entries differ in any way."""
        found: list[Difference] = []
        pairs = [(_tree_of(old), _tree_of(new))]
        for left, right in pairs:
            if left == right:
                continue
            left_shards, right_shards = self._node(left)[1], self._node(right)[1]
            if left_shards and right_shards:
                numbers = left_shards.keys() | right_shards.keys()
                pairs += [(left_shards.get(n, EMPTY_TREE), right_shards.get(n, EMPTY_TREE)) for n in numbers]
            else:
                before, after = self._entries(left), self._entries(right)
                names = {name for name, _ in before.items() ^ after.items()}
                found += [(name, _parsed(before.get(name)), _parsed(after.get(name))) for name in names]
        return sorted(found, key=lambda difference: difference[0])

    def walk(
        self, old: Entry | None, new: Entry | None, path: str = "", descend: Descend | None = None
    ) -> Iterator[Difference]:
        """Every difference below two folders, each folder before what it holds."""
        stack = [(path, old, new)]
        while stack:
            path, old, new = stack.pop()
            below = []
            for name, before, after in self.differing(old, new):
                difference = join(path, name), before, after
                yield difference
                if (as_folder(before) or as_folder(after)) and (descend is None or descend(*difference)):
                    below.append(difference)
            stack += reversed(below)

    def same(self, one: Entry | None, other: Entry | None) -> bool:
        """Whether two entries are alike, with all that they hold."""
        return alike(one, other) and all(alike(old, new) for _, old, new in self.walk(one, other))

    def graft(self, root: Entry, edits: Mapping[str, Entry | None]) -> Entry:
        """The tree with some entries replaced or removed. Edits below a replaced folder apply to the new one."""
        inside: defaultdict[str, dict[str, Entry | None]] = defaultdict(dict)
        for path, entry in edits.items():
            if path:
                inside[split(path)[0]][split(path)[1]] = entry
        for path in list(inside):
            for above in ancestors(path):
                if above in inside:
                    break
                inside[above] = {}
        folders = {"": edits.get("") or root}
        for path in sorted(inside.keys() - {""}, key=depth):
            parent, name = split(path)
            if parent in folders and (path not in edits or as_folder(edits[path])):
                folders[path] = edits.get(path) or as_folder(self.child(folders[parent], name)) or EMPTY_FOLDER
        with self.objects.batch() as batch:
            for path in reversed(folders):
                root = self._rewrite(batch, path, folders[path], inside[path])
                inside[split(path)[0]][split(path)[1]] = root
        return root

    def _rewrite(self, batch: Batch, path: str, folder: Entry, edits: Mapping[str, Entry | None]) -> Entry:
        gaps = folder.gaps + sum(gaps_in(entry) - gaps_in(self.child(folder, name)) for name, entry in edits.items())
        widest = layout.WIDEST_IN_GIT if in_git(path) else layout.WIDEST
        return folder._replace(oid=self._edit(batch, folder.oid, edits, widest), gaps=gaps)

    def _edit(self, batch: Batch, tree: bytes, edits: Mapping[str, Entry | None], widest: int, level: int = 0) -> bytes:
        entries, shards = self._node(tree)
        if shards:
            groups: defaultdict[int, dict[str, Entry | None]] = defaultdict(dict)
            for name, entry in edits.items():
                groups[list(layout.shard_numbers(name))[level]][name] = entry
            edited = {
                n: self._edit(batch, shards.get(n, EMPTY_TREE), g, sys.maxsize, level + 1) for n, g in groups.items()
            }
            return layout.write_level(batch, {n: oid for n, oid in (shards | edited).items() if oid != EMPTY_TREE})
        rows = {name: (name, oid, line) for name, (line, oid) in entries.items() if name not in edits}
        rows |= {name: (name, entry.oid, entry.line()) for name, entry in edits.items() if entry}
        return layout.write_folder(batch, rows, rows.__getitem__, widest)[0]


def _parsed(stored: Stored | None) -> Entry | None:
    return stored and parse_line(*stored)


def _tree_of(entry: Entry | None) -> bytes:
    folder = as_folder(entry)
    return folder.oid if folder else EMPTY_TREE
