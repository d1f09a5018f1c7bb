"""How two trees differ. Paths are relative to the project, with `/` between names."""

from typing import Literal

from pydantic import computed_field

from unstep.core.frozen import Frozen

ChangeKind = Literal["created", "changed", "deleted"]
RestoreKind = Literal["undo", "redo", "rewind", "reverse", "apply", "discard", "summarize"]


class FileChange(Frozen):
    """One path, and what happened to it."""

    path: str
    kind: ChangeKind


class Changes(Frozen):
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


class FileDiff(Frozen):
    """How one file changed."""

    path: str
    kind: ChangeKind
    hunks: tuple[str, ...] = ()  # unified format, each from its `@@` line to its last newline
    remark: str = ""  # what hunks cannot show, such as "binary" or "mode 644 -> 755"


class Diff(Frozen):
    """How files and git state changed."""

    files: tuple[FileDiff, ...] = ()
    git: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.files or self.git)


class RestoreReport(Frozen):
    """What an undo, redo or rewind did, or would do. With conflicts it did nothing."""

    kind: RestoreKind  # "reverse" is the redo of a rewind or a summary
    subject: str  # such as "step 3 (rm -rf src)"
    applied: bool
    changes: Changes = Changes()
    steps: tuple[int, ...] = ()
    merged: tuple[str, ...] = ()  # kept later edits, by a three-way merge
    conflicts: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # conflicts that the user chose to leave as they are
    missed: tuple[str, ...] = ()  # could not be written, or changed during the restore
    uncovered: tuple[str, ...] = ()  # could not be brought back
    irreversible: tuple[str, ...] = ()  # effects that stay done
    warnings: tuple[str, ...] = ()
    conversation: str = ""  # what happened to the conversation, if anything
    prompt: str = ""  # for the input box, after the conversation went back

    @computed_field  # type: ignore[prop-decorator]
    @property
    def action(self) -> str:
        return f"{self.kind} {self.subject}"

    @property
    def held_back(self) -> bool:
        return bool(self.conflicts or self.missed or self.uncovered)
