"""How two trees differ. Paths are relative to the project, with `/` between names."""

from collections.abc import Callable, Iterable
from typing import Literal

from pydantic import Field, computed_field

from unstep.core.frozen import Frozen
from unstep.core.paths import ancestors

ChangeKind = Literal["created", "changed", "deleted"]
RestoreKind = Literal["undo", "redo", "rewind", "reverse", "apply", "discard", "summarize"]


class FileChange(Frozen):
    """One path, and what happened to it."""

    path: str
    kind: ChangeKind


class Grouping(Frozen):
    """Which changed paths belong together. Each path here stands for all that changed below it."""

    generated: tuple[str, ...] = ()  # dependencies and build output
    by_products: tuple[str, ...] = ()  # caches and logs, also inside those
    folders: tuple[str, ...] = ()  # of the rest, which is work: folders that came or went whole
    renames: tuple[tuple[str, str], ...] = ()  # files and folders that moved unchanged, from and to


class Changes(Grouping):
    """The paths and the git state that differ between two trees."""

    # A folder is listed only when it is empty or its own permissions changed. Nothing inside `.git` is listed.
    files: tuple[FileChange, ...] = ()
    git: tuple[str, ...] = ()  # short phrases, such as "branch main moved"

    def __bool__(self) -> bool:
        return bool(self.files or self.git)

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(file.path for file in self.files)

    def of_kind(self, kind: ChangeKind) -> tuple[str, ...]:
        return tuple(file.path for file in self.files if file.kind == kind)

    def where(self, keep: Callable[[str], bool]) -> "Changes":
        """Only those paths."""
        files = tuple(file for file in self.files if keep(file.path))
        if len(files) == len(self.files):
            return self
        kept = {file.path for file in files}
        present, broken = (
            {above for path in paths for above in (path, *ancestors(path))} for paths in (kept, {*self.paths} - kept)
        )
        return Changes(
            files=files,
            git=self.git,
            generated=tuple(filter(present.__contains__, self.generated)),
            by_products=tuple(filter(present.__contains__, self.by_products)),
            folders=tuple(folder for folder in self.folders if folder not in broken),
            renames=tuple(filter(broken.isdisjoint, self.renames)),
        )


class FileDiff(Frozen):
    """How one file changed."""

    path: str
    kind: ChangeKind
    hunks: tuple[str, ...] = ()  # unified format, each from its `@@` line to its last newline
    remark: str = ""  # what hunks cannot show, such as "binary" or "mode 644 -> 755"
    renamed_from: str | None = None  # only in a folded diff, which then has no entry for that path


def line_counts(hunks: Iterable[str]) -> tuple[int, int]:
    """How many lines they add, and how many they remove."""
    text = "".join(hunks)
    return text.count("\n+"), text.count("\n-")


class Diff(Frozen):
    """How files and git state changed."""

    files: tuple[FileDiff, ...] = ()
    git: tuple[str, ...] = ()
    by_products: int = 0  # how many files of caches and logs a folded diff leaves out

    def __bool__(self) -> bool:
        return bool(self.files or self.git or self.by_products)


class RestoreReport(Frozen):
    """What an undo, redo or rewind did, or would do. With conflicts it did nothing."""

    kind: RestoreKind  # "reverse" is the redo of a rewind or a summary
    subject: str  # such as "step 3 (rm -rf src)"
    applied: bool
    changes: Changes = Changes()
    steps: tuple[int, ...] = ()
    merged: tuple[str, ...] = ()  # kept later edits, by a three-way merge
    conflicts: tuple[str, ...] = ()
    conflict_diffs: tuple[FileDiff, ...] = Field(default=(), exclude=True)  # what forcing would do to those
    skipped: tuple[str, ...] = ()  # conflicts that the user chose to leave as they are
    missed: tuple[str, ...] = ()  # could not be written, or changed during the restore
    uncovered: tuple[str, ...] = ()  # could not be brought back
    leftovers: tuple[str, ...] = ()  # of those, the steps' own output, which the user can have deleted
    deleted_for_good: tuple[str, ...] = ()  # leftovers that they did have deleted
    irreversible: tuple[str, ...] = ()  # effects that stay done
    warnings: tuple[str, ...] = ()
    in_use: tuple[str, ...] = ()  # for conflicts that a process has open: the path, and which process
    meanwhile: tuple[str, ...] = ()  # what others changed while those steps ran, which stays
    unrecorded: tuple[int, ...] = ()  # steps that were credited with all that changed while they ran
    local_only: bool = False  # a step that it takes back has effects that stay done
    conversation: str = ""  # what happened to the conversation, if anything
    prompt: str = ""  # for the input box, after the conversation went back

    @computed_field  # type: ignore[prop-decorator]
    @property
    def action(self) -> str:
        return f"{self.kind} {self.subject}"

    @property
    def held_back(self) -> bool:
        return bool(self.conflicts or self.missed or self.uncovered)
