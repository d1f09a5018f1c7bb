"""Making the difference between two versions of a git directory to a third, by meaning."""

import os
import re
import time
from functools import cached_property

from unstep.core.paths import ancestors
from unstep.snapshots.git.config import Config
from unstep.snapshots.git.difference import STASH, STASH_LOG, GitDifference, is_object
from unstep.snapshots.git.folder import GitFolder
from unstep.snapshots.git.index import UnreadableIndex
from unstep.snapshots.git.paths import REMOTES
from unstep.snapshots.storage.entries import FILE, FOLDER, Entry, alike, as_folder, emptied, is_uncovered
from unstep.snapshots.storage.trees import Difference, Trees
from unstep.snapshots.text_merge import merge_text


class GitMerge:
    """Gathers edits and conflicts, by paths inside the git directory. In a conflict, the edit is the target's."""

    def __init__(self, trees: Trees, difference: GitDifference, current: GitFolder, kept: tuple[str, ...]) -> None:
        self._trees, self._difference = trees, difference
        self._kept = kept  # the refs that begin so stay as they are
        self._source, self._target, self._current = difference.old, difference.new, current
        self.edits: dict[str, Entry | None] = {}
        self.conflicts: list[str] = []
        self.vacated: list[str] = []  # folders that go, if nothing is left in them

    def run(self) -> None:
        difference = self._difference
        if difference.phrases(lost_objects=False):
            self._merge_files([*difference.files, *difference.damaged_objects, *difference.attributes])
            self._merge_notes()
            self._merge_refs()
            self._merge_logs()
            self._merge_index()
            self._merge_config()
            if difference.reftable:
                self._replace_whole("reftable")
        elif not difference.gained_objects:
            return
        self._bring_back_objects()

    def _write(self, path: str, content: bytes | None, mtime: int | None = None) -> None:
        if content is None:
            self.edits[path] = None
            return
        oid = self._trees.objects.add(b"blob", content)
        model = next(
            (e for folder in (self._target, self._current) if (e := folder.find(path)) and e.kind == FILE),
            self._current.find("HEAD") or Entry(FILE, oid, 0o644),
        )
        self.edits[path] = Entry(
            FILE, oid, model.mode, mtime or time.time_ns(), len(content), model.owner, model.xattrs
        )
        for folder in ancestors(path):
            if folder and not as_folder(self._current.find(folder)):
                self.edits[folder] = emptied(self._target.find(folder) or self._current.entry)

    def _merge_files(self, differences: list[Difference]) -> None:
        for path, source, target in differences:
            current = self._current.find(path)
            if alike(current, target) or (current is None and source and is_object(path)):
                continue
            if current and as_folder(current) and not as_folder(target):
                self.vacated.append(path)
            elif target and as_folder(target):
                self.edits[path] = (
                    target._replace(oid=current.oid, gaps=current.gaps)
                    if current and as_folder(current)
                    else emptied(target)
                )
            elif alike(current, source):
                self.edits[path] = target
            elif source and target and current and source.oid == target.oid:
                self.edits[path] = current._replace(mode=target.mode, owner=target.owner, xattrs=target.xattrs)
            elif (merged := merge_text(self._trees, source, target, current)) is not None:
                self._write(path, merged)
            else:
                self.conflicts.append(path)
                self.edits[path] = target

    def _merge_notes(self) -> None:
        for path, source, target in self._difference.notes:
            if not as_folder(source) and not as_folder(target) and alike(self._current.find(path), source):
                self.edits[path] = target
        derived = self._difference.derived  # these name each other, so they go back together or not at all
        if all(alike(self._current.find(path), source) for path, source, _ in derived):
            self._merge_files(derived)

    def _merge_refs(self) -> None:
        wanted = {name: new for name, (_, new) in self._difference.refs.items() if name != STASH}
        head = self._target if "HEAD" in self.edits else self._current
        for name, value in list(wanted.items()):
            present = self._current.ref(name)
            stranded = value is None and name == head.branch != self._target.branch
            moved = present != self._source.ref(name)
            if present == value or name.startswith(self._kept) or (moved and name.startswith(REMOTES)):
                del wanted[name]  # a tracking ref only tells of the remote, so its newest news stays
            elif moved or stranded or self._is_checked_out_elsewhere(name):
                self.conflicts.append(name)
        if "HEAD" in self.edits and self._is_checked_out_elsewhere(head.branch):
            self.conflicts.append(head.branch)
        for name in [name for name, value in wanted.items() if value]:
            for other in self._refs_in_the_way(name):
                if other not in wanted:
                    self.conflicts.append(other)
                    wanted[other] = None
        self._write_refs(wanted)

    def _is_checked_out_elsewhere(self, branch: str) -> bool:
        """Not counting a checkout that this very move makes or takes back."""
        source, target, current = self._checkouts
        return any(
            key[1] == branch and (key in source) == (key in target) and (folder.is_elsewhere or key not in source)
            for key, folder in current.items()
            if folder.path != self._current.path or folder.is_elsewhere
        )

    @cached_property
    def _checkouts(self) -> list[dict[tuple[str, str], GitFolder]]:
        return [folder.checkouts() for folder in (self._source, self._target, self._current)]

    def _refs_in_the_way(self, name: str) -> list[str]:
        """Git cannot have both `a` and `a/b`."""
        loose = [
            path for path, _, entry in self._trees.walk(None, self._current.find(name), name) if not as_folder(entry)
        ]
        packed = [other for other in self._current.packed_refs if other.startswith(f"{name}/")]
        return [*loose, *packed, *(above for above in ancestors(name) if above and self._current.ref(above))]

    def _write_refs(self, wanted: dict[str, bytes | None]) -> None:
        for name, value in sorted(wanted.items(), key=lambda item: item[1] is not None):
            if value or not as_folder(self._current.find(name)):
                self._write(name, value and value + b"\n")
        if deleted := {os.fsencode(n) for n, value in wanted.items() if not value and n in self._current.packed_refs}:
            lines = re.findall(rb"(\S+ (.*)\n(?:\^.*\n)?)", self._current.read("packed-refs") or b"")
            self._write("packed-refs", b"".join(line for line, name in lines if name not in deleted))

    def _merge_logs(self) -> None:
        logs = (path for path in self._difference.logs if not path.removeprefix("logs/").startswith(self._kept))
        for path in sorted(logs, key=lambda path: self._target.read(path) is not None):
            source, target, current = (folder.read(path) for folder in (self._source, self._target, self._current))
            merged = target if current == source else _merge_log(source, target, current) or None
            if merged != current:
                self._write(path, merged)
            if path == STASH_LOG:  # the stash is its reflog, and the ref is only the newest entry
                self._write_refs({STASH: merged.splitlines()[-1].split(b" ")[1] if merged else None})
        without_log = STASH in self._difference.refs and STASH_LOG not in self._difference.logs
        if without_log and self._current.ref(STASH) == self._source.ref(STASH):
            self._write_refs({STASH: self._target.ref(STASH)})

    def _merge_index(self) -> None:
        staged = self._difference.staged
        if staged == []:
            return
        try:
            source, target = self._source.differing_entries(self._target)
            current = self._current.index()
        except UnreadableIndex:
            self._replace_whole("index")
            return
        assert staged is not None
        if any(index.is_unmerged(path) for index in (source, target) for path in staged):
            source, target = self._source.index(), self._target.index()  # a path's other stages may have been cut
        clash = any(current.meaning(path) not in (source.meaning(path), target.meaning(path)) for path in staged)
        for path in staged:
            current.take(path, target)
        if current.overlaps() and not (whole := self._target.index()).overlaps():
            clash, current = True, whole
        if clash:
            self.conflicts.append("index")
        if current.extensions.get(b"REUC") == source.extensions.get(b"REUC"):
            current.extensions = target.extensions
        # Git trusts an entry's stat data only if the index is newer than the file, so the index must not get newer.
        mtime = min((e.mtime for folder in (self._current, self._target) if (e := folder.find("index"))), default=None)
        self._write("index", current.to_bytes() if current.paths or self._target.find("index") else None, mtime)

    def _merge_config(self) -> None:
        if not (keys := self._difference.settings):
            return
        contents = [folder.read("config") for folder in (self._source, self._target, self._current)]
        source, target, current = map(Config, contents)
        if any(current.lines(key) not in (source.lines(key), target.lines(key)) for key in keys):
            self.conflicts.append("config")
        for key in keys:
            current.put(key, target.lines(key))
        exact = contents[2] == contents[0] and self._source.snapshot.folder == self._target.snapshot.folder
        self._write("config", contents[1] if exact else current.to_bytes())

    def _replace_whole(self, name: str) -> None:
        """For a format that we do not read: right if nobody has touched it since, else a conflict."""
        source, target, current = (folder.find(name) for folder in (self._source, self._target, self._current))
        if not self._trees.same(current, target):
            if not self._trees.same(current, source):
                self.conflicts.append(name)
            self.edits[name] = target

    def _bring_back_objects(self) -> None:
        """Objects are only ever added: commits made since may need any of those that are there."""
        for name in ("objects", "lfs", "refs"):
            current, target = self._current.find(name), self._target.find(name)
            if is_uncovered(current) or not as_folder(target):
                continue
            if current is None:
                self.edits.setdefault(name, emptied(target))
            if name == "refs":
                continue
            for path, present, wanted in self._trees.walk(current, target, name, _is_worth_entering):
                if present is None and wanted and is_object(path) and not is_uncovered(wanted):
                    self.edits[path] = emptied(wanted) if wanted.kind == FOLDER else wanted


def _is_worth_entering(_: str, present: Entry | None, wanted: Entry | None) -> bool:
    return wanted is not None and not is_uncovered(present)


def _merge_log(source: bytes | None, target: bytes | None, current: bytes | None) -> bytes:
    """A reflog without the entries that the target lacks, and with those that it adds."""

    def entries(log: bytes | None) -> dict[bytes, bytes]:
        # An entry is known by all but its first field, which git rewrites when the one before it is dropped.
        return {line.partition(b" ")[2]: line for line in (log or b"").splitlines(keepends=True) if b" " in line}

    old, new, now = entries(source), entries(target), entries(current)
    kept = [line for key, line in new.items() if key in now or key not in old]
    return b"".join(kept + [line for key, line in now.items() if key not in old and key not in new])
