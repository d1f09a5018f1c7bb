"""A snapshot as a new folder, in which nothing leads git back to the user's own git directory."""

import os
from pathlib import Path

from unstep.core.paths import join, split
from unstep.snapshots.git.config import WORKTREE, Config
from unstep.snapshots.git.folder import is_git_folder
from unstep.snapshots.git.paths import OUTSIDE
from unstep.snapshots.restore.writer import Writer
from unstep.snapshots.storage.entries import FILE, SYMLINK, Entry, as_folder, emptied
from unstep.snapshots.storage.snapshot import Snapshot
from unstep.snapshots.storage.trees import Trees
from unstep.snapshots.walker import SafeWalker
from unstep.system.git_folders import pointer_target

# What a linked worktree takes from the repository that it belongs to.
_SHARED = ("objects", "lfs", "refs", "packed-refs", "logs", "config", "hooks", "info", "shallow", "reftable")
_BARE = b"core", b"bare"


def export(trees: Trees, snapshot: Snapshot, destination: Path, mode_log: Path, *, durable: bool) -> list[str]:
    """Returns the paths that could not be written."""
    root = _Detacher(trees, snapshot, str(destination)).detach()
    with SafeWalker(str(destination), "", mode_log) as walker:
        writer = Writer(trees, walker, emptied(root), root, lambda _: None, durable=durable)
        writer.stage()
        return writer.commit()


class _Detacher:
    def __init__(self, trees: Trees, snapshot: Snapshot, destination: str) -> None:
        self._trees, self._snapshot, self._destination = trees, snapshot, destination
        self._edits: dict[str, Entry | None] = {}
        self._own_git = os.path.join(snapshot.folder, ".git")  # where the copy's `.git` really was

    def detach(self) -> Entry:
        root = self._trees.graft(self._snapshot.root, self._bring_git_inside())
        for path, _, entry in self._trees.walk(None, root, descend=lambda path, *_: not path.endswith(".git/objects")):
            if entry and is_git_folder(self._trees, path, entry):
                self._detach_git_folder(path, entry)
            elif entry and split(path)[1] == ".git":
                self._detach_pointer(path, entry)
        return self._trees.graft(root, self._edits)

    def _bring_git_inside(self) -> dict[str, Entry | None]:
        snapshot, trees = self._snapshot, self._trees
        common = as_folder(trees.child(snapshot.root, OUTSIDE))
        if not common or not trees.child(snapshot.root, ".git"):
            return {OUTSIDE: None}
        edits: dict[str, Entry | None] = {OUTSIDE: None, ".git": common}
        own = snapshot.outside
        if snapshot.linked:
            name = os.path.basename(pointer_target(trees.content(trees.child(snapshot.root, ".git"))).rstrip("/"))
            own, private = os.path.join(own, "worktrees", name), trees.find(common, f"worktrees/{name}")
            edits |= {f".git/{name}": None for name in trees.listing(common) if name not in _SHARED}
            for name, entry in trees.listing(private).items():
                if name not in (*_SHARED, "commondir", "gitdir", "locked"):
                    edits[f".git/{name}"] = entry
            edits[".git/logs/HEAD"] = trees.find(private, "logs/HEAD")
        self._own_git = own
        return edits

    def _copy_of(self, folder: str, pointer: str) -> str | None:
        """Where a path that was written in one of the snapshot's folders should lead in the copy."""
        inside_git = f"{folder}/".startswith(".git/")
        origin = self._own_git + folder[4:] if inside_git else os.path.join(self._snapshot.folder, folder)
        real = os.path.normpath(os.path.join(origin, pointer))
        copies = {self._snapshot.folder: self._destination, self._own_git: os.path.join(self._destination, ".git")}
        for original, copy in copies.items():
            if Path(real).is_relative_to(original):
                return os.path.normpath(os.path.join(copy, os.path.relpath(real, original)))
        return None

    def _rewrite(self, path: str, entry: Entry, content: bytes) -> None:
        self._edits[path] = entry._replace(oid=self._trees.objects.add(b"blob", content), size=len(content))

    def _detach_pointer(self, path: str, entry: Entry) -> None:
        if entry.kind in (FILE, SYMLINK):
            copy = self._copy_of(split(path)[0], pointer_target(self._trees.objects.read(entry.oid)))
            if copy is None:
                self._edits[path] = None
            else:
                self._rewrite(path, entry, os.fsencode(f"gitdir: {copy}\n" if entry.kind == FILE else copy))

    def _detach_git_folder(self, path: str, folder: Entry) -> None:
        for name, entry in self._trees.listing(folder).items():
            if entry.kind == SYMLINK and name != "HEAD":
                self._detach_pointer(join(path, name), entry)
            elif entry.kind == FILE and name in ("gitdir", "commondir"):
                if copy := self._copy_of(path, pointer_target(self._trees.content(entry))):
                    self._rewrite(join(path, name), entry, os.fsencode(f"{copy}\n"))
                else:
                    self._edits[path] = None
            elif entry.kind == FILE and name in ("config", "config.worktree"):
                self._detach_config(path, name, entry)

    def _detach_config(self, path: str, name: str, entry: Entry) -> None:
        config = Config(content := self._trees.content(entry))
        if worktree := config.value(WORKTREE):
            copy = self._copy_of(path, os.fsdecode(worktree))
            quoted = os.fsencode(copy or "").replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
            config.put(WORKTREE, [b'\tworktree = "%b"\n' % quoted] if copy else [])
        if path == ".git" and config.value(_BARE) == b"true" and self._snapshot.linked:
            config.put(_BARE, [b"\tbare = false\n"])
        if config.to_bytes() != Config(content).to_bytes():
            self._rewrite(join(path, name), entry, config.to_bytes())
