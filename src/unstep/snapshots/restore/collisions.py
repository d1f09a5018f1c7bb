"""On a volume that folds names, `a` cannot come back while `A` is there."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from unstep.core.paths import join, split
from unstep.snapshots.storage.entries import Entry
from unstep.snapshots.storage.trees import Trees
from unstep.system.spelling import Fold


def collisions(
    trees: Trees, current: Entry, edits: Mapping[str, Entry | None], fold: Fold
) -> Iterator[tuple[str, str, Entry]]:
    """Each new path that would take the place of one that stays, then that one and its entry."""
    wanted = defaultdict(list)
    for path, entry in edits.items():
        if entry and path:
            wanted[split(path)[0]].append(split(path)[1])
    for folder, names in wanted.items():
        listing = trees.listing(trees.find(current, folder))
        staying = {fold(name): name for name in listing if edits.get(join(folder, name), True)}
        for name in names:
            if name not in listing and (other := staying.get(fold(name))):
                yield join(folder, name), join(folder, other), listing[other]
