"""A git commit of some steps' changes alone. It is built in an index of its own, and touches no working file.

This runs the `git` program, so that the user's identity, filters, hooks and signing apply.
"""

import hashlib
import os
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from unstep.core.errors import HELD_BACK, NothingToDo, UnstepError
from unstep.core.paths import is_within
from unstep.core.text import clipped, listed
from unstep.history.history import History
from unstep.history.snapshotter import PROJECT
from unstep.sessions.timeline import StepRecord
from unstep.snapshots.storage.entries import FILE, SYMLINK
from unstep.snapshots.store import Store

_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_LINK, _PLAIN, _EXECUTABLE = "120000", "100644", "100755"
# These would point git at another repository or index.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Blob(NamedTuple):
    """A file as git's index has it."""

    mode: str
    id: str


Blobs = dict[str, Blob | None]  # None for a path that is absent


class Entangled(UnstepError):
    """The changes cannot be told apart from others in the same place."""

    exit_status = HELD_BACK


class _Clash(Exception):
    pass


@dataclass(frozen=True)
class CommitPlan:
    """What to commit on top of `parent`, and what the user's index then gets."""

    parent: str  # empty on a branch with no commit yet
    files: Blobs
    index: Blobs
    skipped: tuple[str, ...]


class Git:
    """The project's repository."""

    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self.root = root
        self.env = {name: value for name, value in env.items() if name not in _REDIRECTING}

    def attempt(self, *words: str, given: bytes = b"", index: Path | None = None) -> subprocess.CompletedProcess[bytes]:
        env = self.env | {"GIT_OPTIONAL_LOCKS": "0"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
        try:
            return subprocess.run(["git", *words], cwd=self.root, env=env, input=given, capture_output=True)
        except OSError as error:
            raise UnstepError(f"Cannot run git: {error.strerror}.", hint="Install it, or put it on PATH.") from error

    def run(self, *words: str, given: bytes = b"", index: Path | None = None) -> bytes:
        done = self.attempt(*words, given=given, index=index)
        if done.returncode:
            raise UnstepError(f"git {words[0]} failed: {clipped(done.stderr.decode(errors='replace').strip(), 600)}")
        return done.stdout

    def records(self, *words: str) -> list[str]:
        return [os.fsdecode(record) for record in self.run(*words).split(b"\0") if record]

    def head(self) -> str:
        return self.attempt("rev-parse", "-q", "--verify", "HEAD").stdout.decode().strip()

    def own_file(self, name: str) -> Path:
        return self.root / os.fsdecode(self.run("rev-parse", "--git-path", name)).removesuffix("\n")

    def tree(self, commit: str) -> Blobs:
        rows = (record.partition("\t") for record in (self.records("ls-tree", "-rz", commit) if commit else ()))
        return {path: Blob(fields.split()[0], fields.split()[2]) for fields, _, path in rows}

    def staged(self) -> Blobs:
        rows = (record.partition("\t") for record in self.records("ls-files", "-sz"))
        return {path: Blob(*fields.split()[:2]) for fields, _, path in rows}

    def put(self, blobs: Blobs, index: Path | None = None) -> None:
        zeros = "0" * len(self.run("hash-object", "--stdin").strip())
        removals_first = sorted(blobs.items(), key=lambda item: item[1] is not None)  # a folder may replace a file
        rows = (f"{' '.join(blob or ('0', zeros))}\t{path}\0" for path, blob in removals_first)
        self.run("update-index", "-z", "--index-info", given=os.fsencode("".join(rows)), index=index)

    def store(self, content: bytes, path: str | None = None) -> str:
        """With a path, it goes through that path's filters and line-end conversion."""
        how = "--no-filters" if path is None else f"--path={path}"
        return self.run("hash-object", "-w", "--stdin", how, given=content).decode().strip()

    def merge(self, base: Blob | None, ours: Blob | None, theirs: Blob | None) -> Blob | None:
        """`ours`, with the change from `base` to `theirs` made to it."""
        if ours in (base, theirs) or base == theirs:
            return theirs if ours == base else ours
        if not (base and ours and theirs) or _LINK in (base.mode, ours.mode, theirs.mode):
            raise _Clash
        mode = ours.mode if base.mode == theirs.mode else theirs.mode
        if ours.id in (base.id, theirs.id) or base.id == theirs.id:
            return Blob(mode, theirs.id if ours.id == base.id else ours.id)
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("ours", "base", "theirs")]
            for file, blob in zip(files, (ours, base, theirs), strict=True):
                file.write_bytes(self.run("cat-file", "blob", blob.id))
            merged = self.attempt("merge-file", "-p", *map(str, files))
        if merged.returncode:
            raise _Clash
        return Blob(mode, self.store(merged.stdout))


def _edits(steps: Iterable[StepRecord]) -> Iterator[tuple[str, str, str]]:
    """Each path that is still changed, with the snapshots on either side of the change, oldest first."""
    for step in (step for step in steps if step.undoable):
        for part in step.parts:
            paths = part.touched.created + part.touched.changed + part.touched.deleted
            for span in (span for span in part.spans if span.place == PROJECT):
                only, skip = frozenset(span.only), frozenset((*span.skip, *step.reversal.paths))
                chosen = (path for path in paths if (not only or is_within(path, only)) and not is_within(path, skip))
                yield from ((path, span.before, span.after) for path in chosen)
        for move in (hunk.move for hunk in step.reversal.hunks if hunk.move.place == PROJECT):
            yield from (
                (path, move.before, move.after) for path in move.only if not is_within(path, step.reversal.paths)
            )


class _Planner:
    def __init__(self, git: Git, store: Store) -> None:
        self._git, self._store = git, store
        self._modes_count = git.attempt("config", "--bool", "core.fileMode").stdout.strip() != b"false"

    def _saved(self, snapshot: str, path: str) -> tuple[str, bytes] | None:
        with self._store.in_use():
            entry = self._store.trees.find(self._store.load(snapshot).root, path)
            if entry is None or entry.kind not in (FILE, SYMLINK):
                return None
            executable = self._modes_count and entry.mode & 0o100
            mode = _LINK if entry.kind == SYMLINK else _EXECUTABLE if executable else _PLAIN
            return mode, self._store.objects.read(entry.oid)

    def _blob(self, saved: tuple[str, bytes] | None, path: str, known: Blob | None) -> Blob | None:
        if saved is None:
            return None
        mode, content = saved
        mode = known.mode if known and not self._modes_count and mode == _PLAIN else mode
        digest = hashlib.sha1 if known and len(known.id) == 40 else hashlib.sha256
        if known and digest(b"blob %d\0%b" % (len(content), content)).hexdigest() == known.id:
            return Blob(mode, known.id)  # which spares a process for most files
        return Blob(mode, self._git.store(content, None if mode == _LINK else path))

    def changed(self, path: str, blob: Blob | None, edits: Sequence[tuple[str, str]]) -> Blob | None:
        """Edits that follow on from each other count as one, so that only their net change has to merge."""
        runs: list[list[tuple[str, bytes] | None]] = []
        for before, after in ((self._saved(old, path), self._saved(new, path)) for old, new in edits):
            if runs and runs[-1][1] == before:
                runs[-1][1] = after
            else:
                runs.append([before, after])
        for before, after in runs:
            blob = self._git.merge(self._blob(before, path, blob), blob, self._blob(after, path, blob))
        return blob


def plan_commit(history: History, git: Git, steps: Sequence[StepRecord], *, skip_conflicts: bool) -> CommitPlan:
    """Blocks."""
    if not (git.root / ".git").exists():
        raise UnstepError("This project is not a git repository.", hint="`git init` makes it one.")
    if any(git.own_file(name).exists() for name in _UNFINISHED) or git.records("ls-files", "-uz"):
        raise UnstepError("Git is in the middle of a merge, a cherry-pick or a revert.", hint="Finish that first.")
    # What git ignores, a nested repository's files and what is committed already are all missing from this.
    dirty = {row[3:] for row in git.records("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")}
    edits: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for path, before, after in (edit for edit in _edits(steps) if edit[0] in dirty):
        edits[path].append((before, after))
    history.snapshotter.require({snapshot for each in edits.values() for edit in each for snapshot in edit})
    parent, planner = git.head(), _Planner(git, history.project.store)
    committed, staged = git.tree(parent), git.staged()
    files: Blobs = {}
    index: Blobs = {}
    clashes = []
    for path in sorted(edits):
        try:
            if (blob := planner.changed(path, old := committed.get(path), edits[path])) != old:
                index[path], files[path] = git.merge(old, staged.get(path), blob), blob
        except _Clash:
            clashes.append(path)
    if clashes and not (skip_conflicts and files):
        raise Entangled(
            f"Nothing was committed: in {listed(clashes, 10)}, these changes overlap others that are not committed.",
            hint="Name the earlier turns too, commit your own edits first, or add --skip-conflicts.",
        )
    if not files:
        raise NothingToDo("Nothing to commit: those changes are committed already, undone, or ignored by git.")
    return CommitPlan(parent, files, index, tuple(clashes))


def prepare(git: Git, plan: CommitPlan, index: Path) -> None:
    """Fill an index file with what is to be committed."""
    if git.head() != plan.parent:
        raise UnstepError("HEAD has moved meanwhile, so nothing was committed.", hint="Try again.")
    if git.own_file("index.lock").exists():
        raise UnstepError("Another git process is using the index, so nothing was committed.", hint="Try again.")
    git.run("read-tree", plan.parent or "--empty", index=index)
    git.put(plan.files, index)


def settle(git: Git, plan: CommitPlan) -> None:
    """Bring the user's index up to the new commit, around what they had staged. A hook may have changed that commit."""
    if (head := git.head()) == plan.parent:
        return
    made, before, staged = git.tree(head), git.tree(plan.parent) | plan.files, git.staged() | plan.index
    hooked = [path for path in {*made, *before} if made.get(path) != before.get(path) == staged.get(path)]
    git.put(plan.index | {path: made.get(path) for path in hooked})
    git.attempt("update-index", "-q", "--refresh")
