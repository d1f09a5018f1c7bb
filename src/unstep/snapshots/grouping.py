"""Finds which of the differences between two snapshots belong together."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from unstep.core.changes import Grouping
from unstep.core.paths import split
from unstep.snapshots.kinds import Kinds
from unstep.snapshots.storage.entries import FILE, Entry, as_folder
from unstep.snapshots.storage.trees import Difference


def group(differences: Sequence[Difference], listed: set[str], before: Kinds, after: Kinds) -> Grouping:
    """`differences` has every folder before what it holds; `listed` are those that count as changes."""
    roots: dict[str, list[str]] = {"generated": [], "by_product": [], "folder": []}
    within: dict[str, tuple[str, str, bool]] = {}  # by folder: its group's root and kind, and if that is final
    sizes: Counter[str] = Counter()
    movable: list[Difference] = []
    for difference in differences:
        path, old, new = difference
        root, kind, final = within.get(split(path)[0], ("", "", False))
        whole = not (as_folder(old) and as_folder(new))
        if not final:
            found = after.of(path, new) if new else old and before.of(path, old)
            if found == "by_product" or (found and kind != "generated"):
                root, kind = path, "by_product" if found == "by_product" else "generated"
                roots[kind].append(root)
            elif not kind and whole and (old is None or new is None):
                movable.append(difference)
                if as_folder(old or new):
                    root, kind = path, "folder"
                    roots[kind].append(root)
            elif kind == "folder" and not as_folder(old or new):
                movable.append(difference)
            # The caches in a package that was just installed are part of it.
            final = kind == "by_product" or (kind == "generated" and whole)
        within[path] = root, kind, final
        sizes[root] += path in listed
    renames = _renames(movable, {path: root for path, (root, _, _) in within.items()})
    ends = {path for pair in renames for path in pair}
    left = {within[path][0] for path in ends if within[path][0] != path}  # files moved into them, or out of them
    return Grouping(
        generated=tuple(root for root in roots["generated"] if sizes[root]),
        by_products=tuple(root for root in roots["by_product"] if sizes[root]),
        folders=tuple(root for root in roots["folder"] if root not in left and (sizes[root] > 1 or root in ends)),
        renames=tuple(renames),
    )


def _renames(movable: list[Difference], folder_of: dict[str, str]) -> list[tuple[str, str]]:
    """Only where one path went, and one with the same content came."""
    if len({old is None for _, old, _ in movable}) < 2:
        return []
    alike: defaultdict[tuple[bytes, int], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    folders = set()
    for path, old, new in movable:
        entry: Entry = old or new  # type: ignore[assignment]
        if as_folder(entry) or (entry.kind == FILE and entry.size):
            alike[entry.oid, entry.mode][old is None].append(path)
            folders.update([path] if as_folder(entry) else [])
    pairs = [(gone[0], come[0]) for gone, come in alike.values() if len(gone) == len(come) == 1]
    moved_whole = {path for pair in pairs for path in pair if path in folders}
    return [pair for pair in pairs if pair[0] in folders or moved_whole.isdisjoint(map(folder_of.get, pair))]
