"""Changes as a person would list them: work by name, generated trees as one line each, by-products as a count."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Literal, NamedTuple, Protocol

from unstep.core.changes import ChangeKind, Changes, FileDiff
from unstep.core.text import counted

Verb = Literal["created", "changed", "deleted", "renamed"]
KINDS: tuple[ChangeKind, ...] = ("created", "changed", "deleted")

# Git shows no change to these as a rule, and they are hard to make again.
is_notable = re.compile(
    r"\.(?i:(?<![^/]\.)env(?:rc|\.(?!example$|sample$|template$)[^/]+)?|db|sqlite3?|duckdb)$"
).search


class Outlined(Protocol):
    """`Changes`, or the lighter form in which a log keeps them."""

    @property
    def generated(self) -> tuple[str, ...]: ...
    @property
    def by_products(self) -> tuple[str, ...]: ...
    @property
    def folders(self) -> tuple[str, ...]: ...
    @property
    def renames(self) -> tuple[tuple[str, str], ...]: ...
    @property
    def git(self) -> tuple[str, ...]: ...
    def of_kind(self, kind: ChangeKind) -> tuple[str, ...]: ...


class Item(NamedTuple):
    """A file, a folder or a rename."""

    verb: Verb
    path: str
    files: int = 0  # of a folder
    old_path: str = ""

    @property
    def name(self) -> str:
        slash, count = ("/", f" ({counted(self.files, 'file')})") if self.files else ("", "")
        return f"{self.old_path}{slash} → " * bool(self.old_path) + f"{self.path}{slash}{count}"

    @property
    def notable(self) -> bool:
        return not self.files and bool(is_notable(self.path) or is_notable(self.old_path))


class Outline(NamedTuple):
    """What there is to say of some changes."""

    work: tuple[Item, ...]  # the notable first
    generated: tuple[Item, ...]
    by_products: int  # files
    git: tuple[str, ...]

    @property
    def files(self) -> int:
        """How many files of work changed. A renamed one counts once."""
        return sum(item.files or 1 for item in self.work)

    @property
    def names(self) -> list[str]:
        return [item.name for item in (*self.work, *self.generated)]

    def groups(self) -> Iterator[tuple[Verb, list[Item]]]:
        """Work by verb, then the generated trees."""
        verbs: tuple[Verb, ...] = (*KINDS, "renamed")
        for items in (self.work, self.generated):
            yield from ((verb, found) for verb in verbs if (found := [item for item in items if item.verb == verb]))

    @property
    def size(self) -> str:
        """Such as "2 files, node_modules/". Empty if only by-products changed, or nothing did."""
        trees = [f"{item.path}/" for item in self.generated]
        trees = [counted(len(trees), "generated folder")] if len(trees) > 2 else trees
        return ", ".join([counted(self.files, "file")] * bool(self.work) + trees + ["git state"] * bool(self.git))


def count_by_products(count: int) -> str:
    return counted(count, "cache or log file")


def _root_finder(roots: Collection[str]) -> Callable[[str], str | None]:
    """For a path, the nearest of `roots` that it is, or lies below."""
    known: dict[str, str | None] = {"": None} | {root: root for root in roots}

    def find(path: str) -> str | None:
        if path in known:
            return known[path]
        above = folder = path.rpartition("/")[0]
        while above not in known:
            above = above.rpartition("/")[0]
        known[folder] = known[above]
        return known[folder]

    return find


def work_paths(changes: Outlined) -> list[str]:
    root_of = _root_finder((*changes.generated, *changes.by_products))
    return sorted(path for kind in KINDS for path in changes.of_kind(kind) if root_of(path) is None)


def outline(changes: Outlined) -> Outline:
    by_products, generated = set(changes.by_products), set(changes.generated)
    root_of = _root_finder((*by_products, *generated, *changes.folders))
    members: defaultdict[str, list[tuple[ChangeKind, str]]] = defaultdict(list)
    for kind in KINDS:
        for path in changes.of_kind(kind):
            members[root_of(path) or path].append((kind, path))
    skipped = sum(len(members.pop(root, ())) for root in by_products)
    items = {root: _item(root, found) for root, found in sorted(members.items())}
    for old, new in changes.renames:
        if old in items and new in items and (items[old].verb, items[new].verb) == ("deleted", "created"):
            items[new] = items[new]._replace(verb="renamed", old_path=items.pop(old).path)
    work = [each for root, item in items.items() if root not in generated for each in _opened(item, members[root])]
    trees = tuple(item for root, item in items.items() if root in generated)
    return Outline(tuple(sorted(work, key=lambda item: not item.notable)), trees, skipped, changes.git)


def _item(root: str, members: list[tuple[ChangeKind, str]]) -> Item:
    kinds = {kind for kind, _ in members}
    return Item(kinds.pop() if len(kinds) == 1 else "changed", root, 0 if members[0][1] == root else len(members))


def _opened(folder: Item, members: list[tuple[ChangeKind, str]]) -> list[Item]:
    """A notable file is named, though its whole folder came or went."""
    named = [Item(kind, path) for kind, path in members if is_notable(path)] if folder.files else []
    if not named or folder.old_path:
        return [folder]
    return named + [folder._replace(files=folder.files - len(named))] * (folder.files > len(named))


def folded(changes: Changes, diffs_without: Callable[[Collection[str]], Iterable[FileDiff]]) -> Iterator[FileDiff]:
    """The diffs of work, then one entry for each renamed file and each generated tree."""
    roots = (*changes.generated, *changes.by_products)
    yield from diffs_without((*roots, *(path for pair in changes.renames for path in pair)))
    origins = {new: old for old, new in changes.renames}
    root_of = _root_finder((*origins, *roots))
    for path in changes.of_kind("created") if origins else ():
        if (root := root_of(path)) and root in origins:
            yield FileDiff(path=path, kind="created", renamed_from=origins[root] + path[len(root) :])
    yield from map(tree_diff, outline(changes).generated)


def tree_diff(tree: Item) -> FileDiff:
    kind: ChangeKind = "changed" if tree.verb == "renamed" else tree.verb
    return FileDiff(path=tree.path, kind=kind, remark=f"generated, {counted(tree.files or 1, 'file')}")
