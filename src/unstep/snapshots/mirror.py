"""The steps as refs in the user's own repository, so that `git diff refs/agent/<session>/3` works.

They hold tracked and untracked files, with nothing ignored, no new secret and few new bytes. Undo never needs them.
"""

import hashlib
import marshal
import os
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from unstep.core.errors import SnapshotError
from unstep.core.paths import ancestors, depth, join
from unstep.snapshots.git.folder import GitFolder
from unstep.snapshots.git.index import Index, UnreadableIndex
from unstep.snapshots.git.paths import MIRROR_NANOSECONDS, OUTSIDE
from unstep.snapshots.kinds import personal_ignore_rules
from unstep.snapshots.mirror_policy import Allowance, has_secret_name, holds_secret
from unstep.snapshots.storage.entries import EMPTY_TREE, FOLDER, SYMLINK, Entry, is_uncovered, parse_line
from unstep.snapshots.storage.layout import ENCODING, TREE_MODE, git_mode, is_refused_by_git, tree_data, without_record
from unstep.snapshots.storage.objects import LARGE, object_id
from unstep.snapshots.storage.refs import agent_ref
from unstep.snapshots.storage.snapshot import Snapshot
from unstep.snapshots.store import SnapshotId, Store
from unstep.system.files import erase
from unstep.system.git_folders import git_folders, pointer_target
from unstep.system.gitignore import IgnoreRules
from unstep.system.locks import Lock
from unstep.system.syncing import Unsynced

if TYPE_CHECKING:
    import pygit2

_VERSION = 2
_MOST_NEW = 5_000  # blobs at once: more would be a burden on the user's repository
_DEEPEST = 200
_GITLINK = b"160000"


class _Memory:
    """What earlier steps worked out, so that the next costs only what changed. Kept between runs."""

    def __init__(self, path: Path) -> None:
        self.snapshot = ""
        self.folders: dict[str, tuple[bytes, bytes | None]] = {}  # path: what it was made from, and the tree
        self.hidden: set[str] = set()  # once ignored, a path stays out: removing a rule must not leak `.env`
        with suppress(OSError, ValueError, EOFError, TypeError):
            version, *rest = marshal.loads(path.read_bytes())
            if version == _VERSION:
                self.snapshot, self.folders, self.hidden = rest
            elif version == 1:  # its trees may hold secrets
                self.hidden = rest[2]

    def to_bytes(self) -> bytes:
        return marshal.dumps((_VERSION, self.snapshot, self.folders, self.hidden))


class Mirror:
    """Writes and removes the refs in the user's repository."""

    def __init__(self, store: Store, root: Path) -> None:
        self._store, self._root = store, root
        self._file, self._sessions = store.path / "mirror/memory", store.path / "mirror/sessions"
        self._memory: _Memory | None = None
        self._index: tuple[bytes, Index] | None = None
        self._overwhelmed_with: Index | None = None
        self._prepared: dict[str, pygit2.Oid] = {}
        self._unsynced = Unsynced()

    @contextmanager
    def _repository(self) -> Iterator["pygit2.Repository"]:
        import pygit2

        with self._store.in_use("Cannot write refs/agent/"), Lock(self._store.path / "mirror.lock"):
            try:
                repository = pygit2.Repository(os.fspath(self._root), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
                try:
                    yield repository
                finally:
                    repository.free()
            except (pygit2.GitError, KeyError, ValueError, UnreadableIndex) as error:
                raise SnapshotError(f"Cannot write refs/agent/ in the project's repository: {error}") from error

    def prepare(self, session: str, step: int, snapshot: SnapshotId) -> None:
        """Write a step's objects. `publish` adds its ref."""
        if not self._store.settings.repository_refs or not os.path.lexists(self._root / ".git"):
            return
        import pygit2

        with self._repository() as repository:
            memory = self._memory or _Memory(self._file)
            self._memory = None  # it is sound again only once all that it names has been written
            loaded = self._store.load(snapshot)
            index = self._follow_index(memory, loaded)
            allowance = self._allowance(session)
            builder = _Builder(self._store, repository, loaded, index, memory, allowance)
            if index is self._overwhelmed_with or (tree := builder.build()) is None:
                self._overwhelmed_with = index  # finding out costs a walk of the whole tree
                raise SnapshotError(f"The project has over {_MOST_NEW:,} files that are neither committed nor ignored.")
            # With no date and no number, steps that see the same tree share a commit.
            signature = pygit2.Signature("Unstep", "unstep@localhost", 0, 0)
            commit = repository.create_commit(None, signature, signature, "Before a step of the agent\n", tree, [])
            self._unsynced.add(*_mark(repository, [*builder.written, commit.raw]))
            self._prepared[agent_ref(session, str(step))] = commit
            if not (self._sessions / session).exists() or allowance != self._allowance(session):
                self._store.objects.scratch.publish(self._sessions / session, b"%d %d" % astuple(allowance))
            memory.snapshot, self._memory = snapshot, memory
            if builder.worth_saving:
                self._store.objects.scratch.publish(self._file, memory.to_bytes())

    def publish(self) -> None:
        """Objects reach the disk before their refs: git refuses to fetch or to collect garbage past a broken one."""
        prepared, self._prepared = self._prepared, {}
        if prepared and os.path.lexists(self._root / ".git"):
            with self._repository() as repository:
                self._unsynced.sync()
                for ref, commit in prepared.items():
                    repository.references.create(ref, commit, force=True)
                self._unsynced.sync(*(_common_folder(repository) / ref for ref in prepared))

    def _allowance(self, session: str) -> Allowance:
        with suppress(OSError, ValueError, TypeError):
            return Allowance(*map(int, (self._sessions / session).read_bytes().split()))
        return Allowance()

    def _follow_index(self, memory: _Memory, snapshot: Snapshot) -> Index:
        """The snapshot's index. Folders where something has become tracked or untracked are forgotten."""
        known = memory.snapshot and self._store.objects.has(bytes.fromhex(memory.snapshot))
        earlier = self._read_index(self._store.load(memory.snapshot)) if known else Index()
        index = self._read_index(snapshot)
        if not known:
            memory.folders.clear()
        elif earlier is not index:
            for path in earlier.differences(index):
                for folder in ancestors(os.fsdecode(path)):
                    memory.folders.pop(folder, None)
        return index

    def _read_index(self, snapshot: Snapshot) -> Index:
        trees, path = self._store.trees, OUTSIDE if snapshot.outside else ".git"
        if snapshot.linked:
            pointer = pointer_target(trees.content(trees.child(snapshot.root, ".git")))
            path = f"{OUTSIDE}/worktrees/{os.path.basename(pointer.rstrip('/'))}"
        folder = GitFolder(trees, snapshot, path, trees.find(snapshot.root, path))
        oid = entry.oid if (entry := folder.find("index")) else b""
        if not self._index or self._index[0] != oid:
            self._index = oid, folder.index()
        return self._index[1]

    def keep_only(self, sessions: Collection[str]) -> None:
        published = {path.name for path in self._sessions.glob("*")}
        # Linked worktrees share their refs, and another worktree's sessions are not ours to drop.
        if not os.path.exists(self._root / ".git/worktrees"):
            with suppress(OSError):
                published |= {path.name for path in self._root.glob(".git/refs/agent/*/") if any(path.glob("*"))}
        if published <= set(sessions) or not os.path.lexists(self._root / ".git"):
            return
        with self._repository() as repository:
            prefixes = tuple(f"{agent_ref(session)}/" for session in published - set(sessions))
            for name in map(os.fsdecode, repository.raw_listall_references()):
                if name.startswith(prefixes):
                    repository.references.delete(name)
            for session in published - set(sessions):
                erase(_common_folder(repository) / agent_ref(session))  # also what libgit2 cannot read
                (self._sessions / session).unlink(missing_ok=True)


class _Builder:
    def __init__(
        self,
        store: Store,
        repository: "pygit2.Repository",
        snapshot: Snapshot,
        index: Index,
        memory: _Memory,
        allowance: Allowance,
    ) -> None:
        self._trees, self._odb, self._root = store.trees, repository.odb, snapshot.root
        self._index, self._memory, self._allowance = index, memory, allowance
        # Whoever keeps a home folder in git wants only the files that they have named in it.
        listed = "status.showuntrackedfiles"
        unlisted = listed in repository.config and repository.config[listed] in ("no", "false", "off", "0")
        self._only_tracked = unlisted or Path.home().resolve().is_relative_to(snapshot.folder)
        self._general = _general_rules(repository)
        self._rules = IgnoreRules(lambda path: self._trees.content(self._trees.find(self._root, path)), self._general)
        self._blobs: dict[bytes, Entry] = {}
        self._new_trees: dict[bytes, bytes] = {}
        self._tracked_folders: set[bytes] | None = None
        self._hidden_before = len(memory.hidden)
        self._rebuilt = 0

    @property
    def worth_saving(self) -> bool:
        return len(self._memory.hidden) != self._hidden_before or self._rebuilt > 20

    @property
    def written(self) -> list[bytes]:
        return [*self._blobs, *self._new_trees]

    def build(self) -> "pygit2.Oid | None":
        """None if it would take too many new objects."""
        import pygit2

        root = self._folder("", self._root, hashlib.sha1(self._general).digest(), ignored=self._only_tracked)
        if len(self._blobs) > _MOST_NEW:
            return None
        for entry in self._blobs.values():
            self._odb.write(pygit2.enums.ObjectType.BLOB, self._trees.objects.read(entry.oid))
        for data in self._new_trees.values():
            self._odb.write(pygit2.enums.ObjectType.TREE, data)
        return pygit2.Oid(raw=root) if root else self._odb.write(pygit2.enums.ObjectType.TREE, b"")

    def _has(self, oid: bytes) -> bool:
        return bool(self._odb.exists(oid.hex()))

    def _folder(self, path: str, folder: Entry, rules: bytes, *, ignored: bool) -> bytes | None:
        origin = folder.oid + rules + bytes([ignored])
        known, tree = self._memory.folders.get(path, (b"", None))
        if known == origin and (tree is None or self._has(tree)):
            return tree
        self._rebuilt += 1
        if own := self._trees.child(folder, ".gitignore"):
            rules = hashlib.sha1(rules + own.oid).digest()
        rows = list(self._rows(path, folder, rules, ignored))
        data = tree_data(rows)
        tree = object_id(b"tree", data) if rows else None
        if tree and not self._has(tree):
            self._new_trees[tree] = data
        self._memory.folders[path] = origin, tree
        return tree

    @cached_property
    def _staged_trees(self) -> set[tuple[bytes, bytes]]:
        return self._index.cached_trees()

    def _as_staged(self, name: str, folder: Entry) -> bytes | None:
        """Most folders hold only files that are staged as they are, which one hash shows."""
        if folder.oid == EMPTY_TREE:
            return None
        tree = object_id(b"tree", without_record(self._trees.objects.read(folder.oid)))
        return tree if (os.fsencode(name), tree) in self._staged_trees and self._has(tree) else None

    def _rows(self, path: str, folder: Entry, rules: bytes, ignored: bool) -> Iterator[tuple[bytes, bytes, bytes]]:
        prefix, staged = os.fsencode(join(path, "")), self._index.paths.get
        for name, (line, oid) in self._trees.unparsed(folder).items():
            encoded = name.encode(*ENCODING)
            if (heads := staged(prefix + encoded)) and heads[0][40:60] == oid:  # nearly all: a file that git has
                yield git_mode(line), encoded, oid
            elif row := self._row(join(path, name), name, parse_line(line, oid), rules, ignored):
                yield row[0], encoded, row[1]

    def _row(self, path: str, name: str, entry: Entry, rules: bytes, ignored: bool) -> tuple[bytes, bytes] | None:
        heads = self._index.paths.get(os.fsencode(path))
        staged = (b"%o" % int.from_bytes(heads[0][24:28]), heads[0][40:60]) if heads else None
        if staged and (staged[0] == _GITLINK or is_uncovered(entry)):
            return staged
        if not staged and is_refused_by_git(os.fsencode(name)):
            return None
        if entry.kind == FOLDER:
            ignored = ignored or self._is_hidden(path, True)
            if not ignored and (tree := self._as_staged(name, entry)):
                return TREE_MODE, tree
            if depth(path) > _DEEPEST or (
                (ignored or self._trees.child(entry, ".git")) and not self._tracks_below(path)
            ):
                return None
            return (TREE_MODE, tree) if (tree := self._folder(path, entry, rules, ignored=ignored)) else None
        if not staged and (ignored or is_uncovered(entry) or self._is_hidden(path, False)):
            return None
        if not (staged and staged[1] == entry.oid) and entry.oid not in self._blobs:
            is_new = not self._has(entry.oid)
            if is_new and not self._allowance.take(entry.size, tracked=bool(staged)):
                return staged
            if not staged and (entry.size > LARGE or holds_secret(self._trees.objects.read(entry.oid))):
                return None
            if is_new:
                self._blobs[entry.oid] = entry
        return b"120000" if entry.kind == SYMLINK else b"100755" if entry.mode & 0o100 else b"100644", entry.oid

    def _is_hidden(self, path: str, is_folder: bool) -> bool:
        if path not in self._memory.hidden and self._rules.match(path, is_folder):
            self._memory.hidden.add(path)
        return path in self._memory.hidden or has_secret_name(path)

    def _tracks_below(self, folder: str) -> bool:
        if self._tracked_folders is None:
            self._tracked_folders = self._index.folders()
        return os.fsencode(folder) in self._tracked_folders


def _common_folder(repository: "pygit2.Repository") -> Path:
    found = git_folders(repository.workdir) if repository.workdir else None
    return Path(found.common if found else repository.path)


def _mark(repository: "pygit2.Repository", oids: list[bytes]) -> list[str]:
    """Returns the objects' files, and their folders."""
    objects, moment = _common_folder(repository) / "objects", int(time.time()) * 10**9 + MIRROR_NANOSECONDS
    files = [f"{objects}/{oid.hex()[:2]}/{oid.hex()[2:]}" for oid in oids]
    for file in files:
        with suppress(OSError):
            os.utime(file, ns=(moment, moment))
    return [*files, *map(os.path.dirname, files)]


def _general_rules(repository: "pygit2.Repository") -> bytes:
    """The user's own ignore file, then the repository's."""
    contents = [personal_ignore_rules(repository.config)]
    with suppress(OSError):
        contents.append((_common_folder(repository) / "info/exclude").read_bytes())
    return b"\n".join(contents)
