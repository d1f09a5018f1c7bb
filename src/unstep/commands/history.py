"""The bodies of the history commands. Each takes the folder that it was typed in, and what its grammar parsed."""

import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path

from unstep.commands.grammar import number
from unstep.core.changes import Diff, RestoreReport
from unstep.core.errors import UsageError
from unstep.core.messages import UserMessage
from unstep.core.outline import outline
from unstep.core.paths import is_within
from unstep.core.text import one_line, size
from unstep.history.blame import BlamedLine, blame_file
from unstep.history.history import History
from unstep.history.marks import add_mark, find_mark, read_at, rewind_to
from unstep.history.undo.requests import Requests
from unstep.sessions.entries import NoteEntry
from unstep.sessions.timeline import StepRecord
from unstep.system.decoding import decode, is_binary

Restoring = Callable[[History, Path, Namespace], Awaitable[RestoreReport]]

PAST_A_CONFLICT = "Add --force to overwrite, which can be taken back too, or --skip-conflicts to leave those files."
NO_CHANGES = "No changes."
NOTHING_STAGED = "Nothing is staged."


async def undo(history: History, folder: Path, given: Namespace) -> RestoreReport:
    paths = project_paths(history, folder, given.paths)
    return await history.undo(
        given.step, paths, given.on_conflict, given.dry_run, delete_uncovered=given.delete_uncovered
    )


async def redo(history: History, folder: Path, given: Namespace) -> RestoreReport:
    return await history.redo(given.on_conflict, given.dry_run)


async def rewind(history: History, folder: Path, given: Namespace) -> RestoreReport:
    if given.turn is None:
        raise UsageError("Name the TURN to go back to.", hint="The log lists the turns.")
    if given.exact and given.conversation:
        raise UsageError("--exact is about files, and --conversation leaves them alone.", hint="Drop one of the two.")
    code, conversation = not given.conversation, not given.code
    if isinstance(given.turn, str):
        build = partial(rewind_to, history, find_mark(history, given.turn), code, conversation, given.exact)
    else:
        entry_id = history.turn_entry(given.turn)
        build = partial(Requests.rewind, entry_id=entry_id, code=code, conversation=conversation, exact=given.exact)
    report = await history.restore(build, given.on_conflict, given.dry_run, delete_uncovered=given.delete_uncovered)
    return carrying(history, report, given.note)


def carrying(history: History, report: RestoreReport, note: str) -> RestoreReport:
    """Take a line from the attempt that a rewind has just left into the next one."""
    if not (report.applied and note.strip()):
        return report
    message = UserMessage.of(f"[The user took back an earlier attempt, and says of it: {note.strip()}]")
    history.log.append(NoteEntry(message=message))
    return report.model_copy(
        update={"conversation": f"{report.conversation} The model is told: {one_line(note)}".strip()}
    )


async def mark(history: History, folder: Path, given: Namespace) -> str:
    moved = await add_mark(history, name := given.name)
    return f"{'Moved the mark' if moved else 'Marked this moment as'} {name}{' to this moment' * moved}."


async def show(history: History, folder: Path, given: Namespace) -> bytes:
    point, word = given.file
    await history.refresh()
    return await read_at(history, point, "".join(project_paths(history, folder, [word])))


def as_text(content: bytes) -> str:
    return f"It is a binary file of {size(len(content))}." if is_binary(content) else decode(content).text


async def log(history: History, folder: Path, given: Namespace) -> list[StepRecord]:
    await history.refresh()
    return sorted(history.log.timeline.steps.values(), key=lambda step: step.number)


async def diff(history: History, folder: Path, given: Namespace) -> Diff:
    """Its first word is a step if it is a number, and else a path."""
    await history.refresh()
    words = [*filter(None, [given.step]), *given.paths]
    try:
        step = number(words.pop(0)) if given.step and given.step.isdecimal() else None
    except ArgumentTypeError as error:
        raise UsageError(f"{error}.", hint="The log lists the steps.") from None
    if step and given.turn:
        raise UsageError("That names both a step and a turn.", hint="Drop one of the two.")
    paths, steps = project_paths(history, folder, words), history.log.timeline.steps.values()
    for path in (path for path in paths if not os.path.lexists(history.project.root / path)):
        if not any(is_within(changed, [path]) for each in steps for changed in each.changed):
            raise UsageError(
                f"No step has changed {one_line(path)}, and it does not exist.", hint="The log lists the paths."
            )
    fold = _folds(given) and not paths
    if given.turn:
        history.turn_entry(given.turn)  # which says if there is none
        found = await history.diff_of((each for each in steps if each.turn == given.turn), fold=fold)
    else:
        found = await history.diff(step, fold=fold)
    return Diff(files=tuple(file for file in found.files if is_within(file.path, paths))) if paths else found


async def staged(history: History, folder: Path, given: Namespace) -> Diff:
    """`review`, with neither --apply nor --discard."""
    paths = project_paths(history, folder, given.paths)
    fold = _folds(given) and not paths
    pending = await history.review.pending(fold=fold)
    files = tuple(file for file in pending.diffs if not paths or is_within(file.path, paths))
    return Diff(files=files, git=pending.changes.git, by_products=outline(pending.changes).by_products if fold else 0)


def _folds(given: Namespace) -> bool:
    return not (given.all or getattr(given, "json", False))


async def apply_or_discard(history: History, folder: Path, given: Namespace) -> RestoreReport:
    selection = dict.fromkeys(project_paths(history, folder, given.paths)) or None
    if given.apply:
        return await history.review.apply(selection, given.on_conflict, given.dry_run)
    return await history.review.discard(selection, given.dry_run)


async def blame(history: History, folder: Path, given: Namespace) -> list[BlamedLine]:
    return await blame_file(history, "".join(project_paths(history, folder, [given.file])))


def project_paths(history: History, folder: Path, words: Sequence[str]) -> list[str]:
    """As history names them; none for the whole project. Each is looked for in `folder`, then from the top."""
    root = history.project.root
    known = {root / path for step in history.log.timeline.steps.values() for path in step.changed} if words else ()
    names = []
    for word in words:
        if "\0" in word:
            raise UsageError("That is not a name that a file can have.", hint="The log lists the paths.")
        spellings = [os.path.expanduser(word), word.removeprefix("@")]
        paths = [Path(os.path.normpath(base / each)) for each in spellings for base in (folder.resolve(), root)]
        paths = [path.parent.resolve() / path.name for path in paths]  # the last name may be a symlink
        path = next((path for path in paths if path in known or os.path.lexists(path)), None)
        path = path or next((path for path in paths if any(each.is_relative_to(path) for each in known)), paths[0])
        names.append((path.relative_to(root) if path.is_relative_to(root) else path).as_posix())
    return [] if "." in names else names
