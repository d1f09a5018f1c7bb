"""The step and the prompt behind each line of a file."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from unstep.core.errors import UnstepError
from unstep.core.paths import is_within
from unstep.core.text import size, split_lines
from unstep.history.history import History
from unstep.history.snapshotter import PROJECT, STAGE
from unstep.sessions.timeline import StepRecord
from unstep.snapshots.store import Store
from unstep.system.decoding import decode, is_binary
from unstep.system.diff import runs

LARGEST_FILE = 4 << 20

Lines = list[tuple[str, int | None]]  # each line, and the step that wrote it


@dataclass(frozen=True)
class BlamedLine:
    """One line of a file, and the step that wrote it, if any did."""

    line: int
    text: str
    step: int | None
    turn: int | None
    prompt: str


def _advanced(lines: Lines, content: bytes | None, step: int | None) -> Lines:
    """Lines that `content` keeps stay with their step; the others become this one's."""
    new = split_lines(decode(content or b"").text)
    result: Lines = [(line, step) for line in new]
    for run in runs([line for line, _ in lines], new):
        if run.same:
            result[run.new] = lines[run.old]
    return result


def _earlier_name(store: Store, step: StepRecord, before: str, after: str, path: str) -> str:
    """The file's name before the step, which differs if the step only moved it."""
    if path in step.touched.created:
        content = store.read(after, path)
        candidates = sorted(step.touched.deleted, key=lambda other: Path(other).name != Path(path).name)[:20]
        return next((other for other in candidates if store.read(before, other) == content), path)
    return path


def _trace(store: Store, steps: list[StepRecord], path: str, content: bytes) -> Lines:
    versions: list[tuple[bytes | None, int | None]] = [(content, None)]
    places = [PROJECT]
    for step in reversed(steps):
        span = next((span for span in step.whole_spans if span.place in places), None)
        touched = path in step.touched.created or path in step.touched.changed
        if span and touched and not is_within(path, step.reversal.paths):
            if not (store.has(span.before) and store.has(span.after)):
                break
            versions.append((store.read(span.after, path), step.number))
            if step.is_apply:  # its lines were written by the staged steps before it
                places = [PROJECT, STAGE]
                continue
            path = _earlier_name(store, step, span.before, span.after, path)
            versions.append((store.read(span.before, path), None))
    lines: Lines = []
    for version, author in reversed(versions):
        lines = _advanced(lines, version, author)
    return lines


def _read(file: Path) -> bytes:
    try:
        if not file.is_file():
            raise UnstepError(f"{file} is not a file.", hint="Name a text file in the project.")
        if file.stat().st_size > LARGEST_FILE:
            raise UnstepError(
                f"{file} is over {size(LARGEST_FILE)}.", hint="`agent diff STEP` shows one step's change."
            )
        content = file.read_bytes()
    except OSError as error:
        raise UnstepError(f"Cannot read {file}: {error.strerror}.") from error
    if is_binary(content):
        raise UnstepError(f"{file} is binary, so it has no lines.", hint="The log shows which steps changed it.")
    return content


async def blame_file(history: History, path: str | Path) -> list[BlamedLine]:
    project, timeline = history.project, history.log.timeline
    file = (project.root / path).resolve()
    if not file.is_relative_to(project.root):
        raise UnstepError(f"{file} is outside the project.", hint=f"Name a file under {project.root}.")
    await history.refresh()
    steps = [step for step in timeline.steps.values() if step.undoable]
    lines = await asyncio.to_thread(
        _trace, project.store, steps, file.relative_to(project.root).as_posix(), _read(file)
    )
    blamed = []
    for number, (text, step) in enumerate(lines, 1):
        turn = None if step is None else timeline.steps[step].turn
        prompt = timeline.prompts[turn].text if turn in timeline.prompts else ""
        blamed.append(BlamedLine(number, text, step, turn, prompt))
    return blamed
