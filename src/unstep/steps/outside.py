"""Paths outside the project that a step names, as places to take snapshots of."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from unstep.sessions.entries import Place

MOST_FILES = 20_000  # they are counted while the user waits for the question
_NOT_FILES = (Path("/dev"), Path("/proc"), Path("/sys"))


def _targets(names: Iterable[str]) -> set[Path]:
    """A symlink may be replaced or written through, so both ends count. A missing path counts from its top."""
    targets = set()
    for name in names:
        path = Path(name)
        for target in (Path(os.path.realpath(path)), Path(os.path.normpath(path.parent.resolve() / path.name))):
            while not os.path.isdir(target.parent) and target.parent != target:
                target = target.parent
            targets.add(target)
    return {target for target in targets if not any(parent in targets for parent in target.parents)}


def _contents(path: Path) -> Iterator[os.stat_result]:
    waiting = [str(path)] if os.path.lexists(path) else []
    while waiting:
        current = waiting.pop()
        yield (info := os.lstat(current))
        if stat.S_ISDIR(info.st_mode):
            waiting += (os.path.join(current, name) for name in os.listdir(current))
        elif not stat.S_ISLNK(info.st_mode) and not (stat.S_ISREG(info.st_mode) and os.access(current, os.R_OK)):
            raise PermissionError(current)


def _fits(targets: Iterable[Path], budget: float) -> bool:
    try:
        for count, info in enumerate(info for target in targets for info in _contents(target)):
            budget -= info.st_size
            if budget < 0 or count >= MOST_FILES:
                return False
    except OSError:
        return False
    return True


def outside_places(names: Sequence[str], *, avoid: Sequence[Path], budget: float) -> tuple[Place, ...]:
    """Places that hold all of `names`, or none if they cannot all be saved and put back."""
    try:
        targets = _targets(names)
    except (OSError, ValueError, RuntimeError):
        return ()
    barred = [Path(os.path.realpath(folder)) for folder in (*avoid, *_NOT_FILES)]
    for target in targets:
        overlaps = any(target.is_relative_to(folder) or folder.is_relative_to(target) for folder in barred)
        if overlaps or not os.access(target.parent, os.W_OK):
            return ()
    if not _fits(targets, budget):
        return ()
    groups = defaultdict(list)
    for target in sorted(targets):
        groups[str(target.parent)].append(target.name)
    return tuple(Place(kind="outside", root=root, only=tuple(only)) for root, only in groups.items())
