"""Finding what the store still needs, removing the rest, and checking it. The caller holds the store's lock."""

import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from unstep.core.errors import SnapshotError
from unstep.snapshots.errors import DamagedStore
from unstep.snapshots.storage.damage import SET_ASIDE
from unstep.snapshots.storage.layout import TREE_MODE, tree_rows
from unstep.snapshots.storage.objects import LARGE, Objects
from unstep.snapshots.storage.pack_copies import PackCopies, is_whole
from unstep.snapshots.storage.packs import PackIndex
from unstep.snapshots.storage.snapshot import is_snapshot_id, read_snapshot

_SMALL_PACK = 8 << 20
_MANY_PACKS = 8
_SET_ASIDE_SECONDS = 30 * 86400


def reachable(objects: Objects, snapshots: Iterable[str], problems: list[str]) -> set[bytes]:
    """A tree that is there and cannot be read is a problem. One that is missing leads nowhere any more."""
    found: set[bytes] = set()
    trees = []
    for name in set(snapshots):
        try:
            trees.append(read_snapshot(objects, name).root.oid)
            found.add(bytes.fromhex(name))
        except SnapshotError as error:
            problems.append(error.message)
    while trees:
        if (tree := trees.pop()) in found:
            continue
        found.add(tree)
        try:
            for mode, _, oid in tree_rows(objects.read(tree)):
                (trees.append if mode == TREE_MODE else found.add)(oid)
        except DamagedStore as error:
            problems += [error.message] * objects.has(tree)
    return found


def _loose(objects: Objects) -> Iterator[bytes]:
    for folder in objects.folder.glob("[0-9a-f][0-9a-f]"):
        yield from (bytes.fromhex(folder.name + name) for name in os.listdir(folder) if len(name) == 38)


def remove_loose(objects: Objects, oids: Iterable[bytes]) -> None:
    for path in map(objects.loose_path, oids):
        Path(path).unlink(missing_ok=True)
        objects.scratch.unsynced.add(os.path.dirname(path))


def sweep(objects: Objects, copies: PackCopies, needed: set[bytes]) -> None:
    garbage = set(_loose(objects)) - needed
    commits = set(filter(objects.is_commit, garbage))
    # Commits go first: wherever this is cut short, a snapshot that is still there is whole.
    remove_loose(objects, commits)
    objects.scratch.unsynced.sync()
    remove_loose(objects, garbage - commits)
    for path in copies.folder.iterdir():
        if not is_snapshot_id(path.name) or bytes.fromhex(path.name) not in needed:
            path.unlink()
    _repack(objects, needed)
    for path in objects.scratch.folder.iterdir():
        path.unlink()
    for folder in objects.folder.glob("[0-9a-f][0-9a-f]"):
        if not os.listdir(folder):
            folder.rmdir()
    for path in objects.folder.parent.glob(f"{SET_ASIDE}/*"):
        if time.time() - path.stat().st_mtime > _SET_ASIDE_SECONDS:
            path.unlink()
    objects.inventory.after_pruning()
    objects.inventory.save()


def _repack(objects: Objects, needed: set[bytes]) -> None:
    doomed = _packs_to_replace(objects.packs(), needed)
    staying = [pack for pack in objects.packs() if pack.path not in doomed]
    homeless = (oid for oids in doomed.values() for oid in oids if not any(oid in pack for pack in staying))
    _write_packs(objects, [oid for oid in dict.fromkeys(homeless) if not objects.is_loose(oid)], doomed)
    objects.scratch.unsynced.sync()
    del staying
    objects.forget_packs()
    for path in doomed:
        path.unlink()
    for path in objects.pack_folder.glob("pack-*"):
        if not path.with_suffix(".idx").exists():
            path.unlink()


def _packs_to_replace(packs: list[PackIndex], needed: set[bytes]) -> dict[Path, list[bytes]]:
    """The packs that are wasteful or too many, each with the objects in it that must survive."""
    wasteful, small = {}, {}
    for pack in packs:
        if pack.path.with_suffix(".pack").stat().st_nlink > 1:
            continue  # a borrowed pack takes no room while its kept copy is needed
        sizes = pack.sizes()
        alive = [oid for oid in sizes if oid in needed]
        total = sum(sizes.values())
        if total - sum(sizes[oid] for oid in alive) > min(total // 20, _SMALL_PACK):
            wasteful[pack.path] = alive
        elif total < _SMALL_PACK:
            small[pack.path] = alive
    return wasteful | small if len(small) > _MANY_PACKS else wasteful


def _write_packs(objects: Objects, oids: list[bytes], doomed: dict[Path, list[bytes]]) -> None:
    while oids:
        writer = objects.new_pack()
        try:
            while oids and not writer.full:
                kind, data = objects.read_packed(oid := oids.pop())
                (writer.add if len(data) < LARGE else objects.write_loose)(oid, kind, data)
            # The same objects in the same order give a pack of the same name.
            doomed.pop(writer.finish(), None)
        finally:
            writer.abandon()


def check(objects: Objects, copies: PackCopies, snapshots: Iterable[str], *, contents: bool = True) -> list[str]:
    problems: list[str] = []
    needed = reachable(objects, snapshots, problems)
    packs, loose = objects.packs(), set(_loose(objects))
    missing = sum(oid not in loose and not any(oid in pack for pack in packs) for oid in needed)
    if missing:
        problems.append(f"Objects that snapshots need are missing: {missing:,}.")
    if not contents:
        return problems
    for oid in needed & loose:
        try:
            for _ in objects.stream(oid):
                pass
        except DamagedStore as error:
            problems.append(error.message)
    files = [*objects.pack_folder.glob("*.pack"), *objects.pack_folder.glob("*.idx"), *copies.folder.iterdir()]
    problems += [f"{path} does not match its checksum." for path in files if not is_whole(path)]
    return problems


def weight(objects: Objects, copies: PackCopies, oids: set[bytes]) -> int:
    """The bytes that these objects take."""
    packed = sum(size for pack in objects.packs() for oid, size in pack.sizes().items() if oid in oids)
    loose = map(objects.loose_path, oids.intersection(_loose(objects)))
    kept = (copies.folder / name for name in {oid.hex() for oid in oids}.intersection(os.listdir(copies.folder)))
    return packed + sum(map(os.path.getsize, loose)) + sum(map(os.path.getsize, kept))


def disk_usage(store: Path) -> int:
    """Bytes that erasing the store would free. A file that is also linked from elsewhere frees none."""
    total = 0
    links: dict[int, int] = {}
    for folder, _, names in os.walk(store):
        for name in names:
            try:
                info = os.lstat(f"{folder}/{name}")
            except FileNotFoundError:
                continue
            if info.st_nlink > 1:
                links[info.st_ino] = links.get(info.st_ino, 0) + 1
            if links.get(info.st_ino, 1) == info.st_nlink:
                total += info.st_size
    return total
