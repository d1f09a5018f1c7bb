"""The second pass of a capture: decide what is too large to cover.

A path is weighed when it first appears, and what is covered stays covered (short of one file growing
too large). So a new ignore rule takes nothing away, and an install cannot push out what was there before.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from unstep.core.paths import join
from unstep.snapshots.capture.folder import STAMP_SIZE, Folder, is_left_out, left_out_file, size_of
from unstep.snapshots.capture.scope import OVER_IGNORED, OVER_TOTAL, TOO_LARGE, Limits
from unstep.snapshots.git.paths import OUTSIDE, is_pack
from unstep.system.gitignore import IgnoreRules

_ALWAYS_COVERED = 64 << 10  # such as a `.env`, however full the budget is


class _Candidate(NamedTuple):
    """Sorts largest first."""

    negative_size: int
    path: str
    folder: Folder
    file: str | None = None

    def leave_out(self, reason: str) -> None:
        if self.file is None:
            self.folder.left_out = reason
        else:
            self.folder.put(self.file, left_out_file(self.folder.files[self.file][:STAMP_SIZE], reason))


def _whole(folder: Folder) -> _Candidate:
    return _Candidate(-folder.size, folder.path, folder)


def _is_own_git(folder: Folder) -> bool:
    return folder.path.partition("/")[0] in (".git", OUTSIDE)


class Budget:
    """Leaves out the largest paths until the rest fit."""

    def __init__(self, root: Folder, limits: Limits, rules: IgnoreRules) -> None:
        self._root, self._limits, self._rules = root, limits, rules
        self._small = min(_ALWAYS_COVERED, limits.ignored_size // 16)
        self._unstored = root.unstored()

    def apply(self, newcomers: list[tuple[Folder, str]]) -> None:
        # A folder that was too large gets another chance whenever it changes.
        retried = {f: f.left_out for f in self._unstored if f.left_out in (OVER_IGNORED, OVER_TOTAL)}
        for folder in retried:
            folder.left_out = ""
        files = list(self._admit_files(newcomers))
        self._tally()
        if (excess := self._root.charged_size - self._limits.ignored_size) > 0:
            self._shed_ignored(excess, files, retried)
            self._tally()
        own_git = sum(folder.size for folder in self._root.folders.values() if _is_own_git(folder))
        if (excess := self._root.size - own_git - self._limits.total_size) > 0:
            self._shed_any(excess, files, retried)
            self._tally()
        for folder in retried:
            if not folder.left_out:
                folder.mark_unstored()
        for folder in self._unstored:
            folder.fresh = False

    def _tally(self) -> None:
        for folder in reversed(self._unstored):
            folder.tally()

    def _admit_files(self, newcomers: list[tuple[Folder, str]]) -> Iterator[_Candidate]:
        threshold = min(self._small, self._limits.file_size)
        for folder, name in newcomers:
            if (file := folder.files.get(name)) and (size := size_of(file)) >= threshold:
                candidate = _Candidate(-size, join(folder.path, name), folder, name)
                if folder.in_git and is_pack(candidate.path):
                    continue
                if size > self._limits.file_size:
                    candidate.leave_out(TOO_LARGE)
                    continue
                if not folder.charged and not folder.in_git and self._rules.match(candidate.path, False):
                    folder.charged_files.add(name)
                yield candidate

    def _shed_ignored(self, excess: int, files: list[_Candidate], retried: dict[Folder, str]) -> None:
        def is_unit(folder: Folder) -> bool:
            return folder.charged and (folder.fresh or folder in retried)

        reached = set(self._root.unstored(lambda folder: not is_unit(folder) and not folder.left_out))
        candidates = [_whole(folder) for folder in reached if is_unit(folder) and not folder.left_out]
        for file in files:
            if file.folder in reached and not is_unit(file.folder):
                candidates += [file] if file.folder.charged or file.file in file.folder.charged_files else []
        for candidate in sorted(candidates, key=lambda candidate: candidate[:2]):
            if excess <= 0 or -candidate.negative_size < self._small:
                break
            candidate.leave_out(OVER_IGNORED)
            excess += candidate.negative_size

    def _shed_any(self, excess: int, files: list[_Candidate], retried: dict[Folder, str]) -> None:
        """A home folder, say. A large folder of folders is opened up, so that its small ones stay covered."""

        def is_unit(folder: Folder) -> bool:
            return folder.parent is not None and (folder.fresh or folder in retried or bool(folder.left_out))

        reached = {f for f in self._root.unstored(lambda folder: not is_unit(folder)) if not _is_own_git(f)}
        heap = [_whole(folder) for folder in reached if is_unit(folder) and not folder.left_out]
        heap += {
            file.path: file
            for file in files
            if file.folder in reached
            and not is_unit(file.folder)
            and not is_left_out(file.folder.files[file.file or ""])
        }.values()
        heapq.heapify(heap)
        while excess > 0 and heap and -heap[0].negative_size >= self._small:
            candidate = heapq.heappop(heap)
            folder = candidate.folder
            divisible = folder.fresh and not folder.in_git and not folder.charged and folder.own_size < folder.size / 2
            if candidate.file is None and divisible:
                for inner in folder.folders.values():
                    if not inner.left_out:
                        heapq.heappush(heap, _whole(inner))
            else:
                candidate.leave_out(OVER_TOTAL)
                excess += candidate.negative_size
