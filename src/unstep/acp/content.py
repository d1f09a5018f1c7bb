"""Text and changes, in the wrappers that the protocol has for them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from acp import schema

from unstep.core.changes import FileDiff
from unstep.core.errors import SnapshotError
from unstep.core.text import fenced, one_line
from unstep.history.history import History
from unstep.sessions.entries import Span
from unstep.system.decoding import decode


def agent_text(text: str) -> schema.AgentMessageChunk:
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def agent_thought(text: str) -> schema.AgentThoughtChunk:
    return schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))


def user_text(text: str) -> schema.UserMessageChunk:
    return schema.UserMessageChunk(content=schema.TextContentBlock(text=text))


def plain(text: str, heading: str = "") -> schema.ContentToolCallContent:
    """For a tool call. Editors render Markdown, so whatever is not ours is fenced."""
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=f"{heading}\n{fenced(text)}".lstrip()))


Content = schema.ContentToolCallContent | schema.FileEditToolCallContent

MOST_FILES = 20
MOST_HUNKS = 50
LARGEST_WHOLE_FILE = 256 << 10


def _side(hunk: str, sign: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk.split("\n")[1:] if line.startswith((" ", sign)))


def _remark(diff: FileDiff) -> list[Content]:
    if diff.hunks and not diff.remark:
        return []
    return [plain(f"{diff.kind} {one_line(diff.path)}" + (f": {diff.remark}" if diff.remark else ""))]


def from_hunks(diff: FileDiff, root: Path) -> list[Content]:
    """Only the changed parts, for a change that has not happened yet or a file that cannot be sent whole."""
    path = str(root / diff.path)
    parts = [
        schema.FileEditToolCallContent(
            path=path, old_text=None if diff.kind == "created" else _side(hunk, "-"), new_text=_side(hunk, "+")
        )
        for hunk in diff.hunks[:MOST_HUNKS]
    ]
    left_out = len(diff.hunks) - len(parts)
    return [*parts, *([plain(f"… and {left_out:,} more changes")] if left_out else []), *_remark(diff)]


def _from_snapshots(history: History, span: Span, diff: FileDiff) -> list[Content]:
    root = history.project.root
    if not diff.hunks:
        return _remark(diff)
    name = Path(diff.path).relative_to(span.place.root).as_posix() if span.place.kind == "outside" else diff.path
    old, new = (history.project.store.read(snapshot, name) for snapshot in (span.before, span.after))
    if max(len(old or b""), len(new or b"")) > LARGEST_WHOLE_FILE:
        return from_hunks(diff, root)
    old_text = None if old is None else decode(old).text
    new_text = decode(new or b"").text
    return [
        schema.FileEditToolCallContent(path=str(root / diff.path), old_text=old_text, new_text=new_text),
        *_remark(diff),
    ]


def _diffs(history: History, spans: tuple[Span, ...]) -> Iterator[list[Content]]:
    for span in spans:
        for diff in history.snapshotter.diffs(span):
            yield _from_snapshots(history, span, diff)


def step_diffs(history: History, spans: tuple[Span, ...]) -> list[Content]:
    """Blocks on the disk."""
    try:
        files = list(islice(_diffs(history, spans), MOST_FILES))
    except SnapshotError as error:
        return [plain(f"No diff: {error.message}")]
    return [history.log.secrets.hide(content) for file in files for content in file]
