"""The slash commands that an editor offers. Each answers in Markdown, and asks nothing."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from unstep.agent.session import Session
from unstep.core.arguments import Arguments
from unstep.core.changes import FileDiff, RestoreReport
from unstep.core.errors import NothingToDo, UsageError
from unstep.core.reports import describe_restore, patch
from unstep.core.text import fenced, first_line, one_line
from unstep.history.export import describe_log
from unstep.history.root import project_name
from unstep.history.snapshotter import is_within

LONGEST_PATCH = 200_000
_RESTORE_FLAGS = "[--force | --skip] [--dry-run]"


def _paths(session: Session, words: Sequence[str]) -> list[str]:
    """From the top of the project, as /log prints them. No paths means all of them."""
    root = session.project.root
    try:
        paths = [project_name(root, root, word.removeprefix("@")) for word in words]
    except ValueError:
        raise UsageError("That is not a name that a file can have.", hint="/log lists the paths.") from None
    return [] if "." in paths else paths


def _reported(report: RestoreReport) -> str:
    text = fenced("\n".join(describe_restore(report, 30)))
    if report.conflicts:
        return f"{text}\nAdd `--force` to overwrite, which can be taken back too, or `--skip` to leave those files."
    return text


def _patches(diffs: Sequence[FileDiff], git: Sequence[str], command: str) -> str:
    text = "".join(map(patch, diffs)) + "".join(f"# git: {one_line(phrase)}\n" for phrase in git)
    cut = f"\nCut here. `agent {command}` prints all of it." if len(text) > LONGEST_PATCH else ""
    return fenced(text[:LONGEST_PATCH], "diff") + cut if text else ""


async def _undo(session: Session, arguments: Arguments) -> str:
    words = arguments.words()
    step = arguments.number(words[0], "step") if words else None
    paths = _paths(session, words[1:])
    return _reported(await session.history.undo(step, paths, arguments.on_conflict, arguments.has("--dry-run")))


async def _redo(session: Session, arguments: Arguments) -> str:
    arguments.words(0)
    return _reported(await session.history.redo(arguments.on_conflict, arguments.has("--dry-run")))


def _turns(session: Session) -> str:
    if not (turns := session.log.turns()):
        raise NothingToDo("There is no turn to rewind yet.")
    lines = "\n".join(f"{turn.number:>4}  {first_line(turn.prompt)}" for turn in turns)
    return f"{fenced(lines)}\n`/rewind TURN` goes back to before that prompt."


async def _rewind(session: Session, arguments: Arguments) -> str:
    if not (word := arguments.word()):
        return _turns(session)
    code, conversation = not arguments.has("--conversation"), not arguments.has("--code")
    if not code and (not conversation or arguments.has("--exact")):
        raise arguments.wrong("--conversation leaves the files alone, so it goes with neither --code nor --exact.")
    report = await session.history.rewind(
        session.history.turn_entry(arguments.number(word, "turn")),
        code=code,
        conversation=conversation,
        exact=arguments.has("--exact"),
        on_conflict=arguments.on_conflict,
        dry_run=arguments.has("--dry-run"),
    )
    text = _reported(report)
    if report.applied and conversation:
        text += "\nThe editor still shows the later messages, but the model no longer sees them."
    return f"{text} The prompt was:\n{fenced(report.prompt)}" if report.applied and report.prompt else text


async def _log(session: Session, arguments: Arguments) -> str:
    arguments.words(0)
    session.log.refresh()
    return fenced(describe_log(session.log))


async def _diff(session: Session, arguments: Arguments) -> str:
    step = arguments.number(word, "step") if (word := arguments.word()) else None
    diffs = await session.history.diff(step)
    git = session.history.step(step).touched.git if step else ()
    return _patches(diffs, git, "diff") or "No changes."


async def _review(session: Session, arguments: Arguments) -> str:
    paths, dry_run = _paths(session, arguments.words()), arguments.has("--dry-run")
    if arguments.has("--apply") and arguments.has("--discard"):
        raise arguments.wrong("Choose one of --apply and --discard.")
    if arguments.has("--apply"):
        return _reported(await session.review.apply(dict.fromkeys(paths) or None, arguments.on_conflict, dry_run))
    if arguments.has("--discard"):
        return _reported(await session.review.discard(dict.fromkeys(paths) or None, dry_run))
    staged = await session.review.pending()
    diffs = [diff for diff in staged.diffs if not paths or is_within(diff.path, frozenset(paths))]
    if not (shown := _patches(diffs, staged.changes.git, "review")):
        return "Nothing is staged."
    return f"{shown}\n`/review --apply` writes it to your files, and `/review --discard` drops it. Both take paths."


async def _compact(session: Session, arguments: Arguments) -> str:
    return _reported(await session.compact(arguments.text))


async def _model(session: Session, arguments: Arguments) -> str:
    if name := arguments.word():
        await session.use_model(name)
    return fenced(f"The model is {one_line(session.connection.require_model().name)}.")


class Command(NamedTuple):
    name: str
    argument_hint: str
    description: str
    work: Callable[[Session, Arguments], Awaitable[str]]

    async def run(self, session: Session, text: str) -> str:
        return await self.work(session, Arguments(text, f"/{self.name} {self.argument_hint}".strip()))


COMMANDS = (
    Command("undo", f"[STEP [PATH…]] {_RESTORE_FLAGS}", "Take back the last step, or one that you name", _undo),
    Command("redo", _RESTORE_FLAGS, "Take back the last undo or rewind", _redo),
    Command(
        "rewind",
        f"[TURN] [--code | --conversation] [--exact] {_RESTORE_FLAGS}",
        "Go back to before a prompt, or list the prompts",
        _rewind,
    ),
    Command("log", "", "List the steps and what they changed", _log),
    Command("diff", "[STEP]", "Show what one step changed, or all of them", _diff),
    Command("review", f"[--apply | --discard] [PATH…] {_RESTORE_FLAGS}", "Show, apply or drop staged changes", _review),
    Command("compact", "[FOCUS]", "Replace the conversation with a summary", _compact),
    Command("model", "[NAME]", "Show the model, or switch to another", _model),
)
