"""Tells the changes that the model made itself, such as by running a formatter, from someone else's."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from unstep.core.errors import SnapshotError
from unstep.history.history import History
from unstep.sessions.entries import Span
from unstep.sessions.timeline import Timeline
from unstep.tools.files.changing import digest

MOST_VERSIONS = 200


def is_own_change(history: History, helper: int | None, path: Path, seen: bytes, now: bytes) -> bool:
    """Whether an unbroken chain of its steps and of restores leads from the version that it saw to the present one.

    `helper` is the subagent that asks, if one does. A hand edit anywhere between them breaks the chain.
    """
    project = history.project
    if not path.is_relative_to(project.root):
        return False
    name = path.relative_to(project.root).as_posix()

    def version(snapshot: str) -> bytes | None:
        data = project.store.read(snapshot, name)
        return None if data is None else digest(data)

    reached: bytes | None = now
    spans = sorted(_own_spans(history.log.timeline, helper, name), key=lambda pair: pair[0])
    with suppress(SnapshotError):  # it has been pruned
        for _, span in reversed(spans[-MOST_VERSIONS:]):
            if version(span.after) == reached and (reached := version(span.before)) == seen:
                return True
    return False


def _own_spans(timeline: Timeline, helper: int | None, name: str) -> Iterator[tuple[int, Span]]:
    """Each with the id of its entry. The lists are copied, since this runs in a thread."""
    for step in list(timeline.steps.values()):
        if step.actor != "user" and step.helper == helper:
            for part in step.parts:
                if name in part.touched.changed or name in part.touched.created or name in part.touched.deleted:
                    yield from ((part.id, span) for span in part.spans if span.place.kind != "outside")
    for restore in list(timeline.restores):
        yield from ((restore.id, span) for span in restore.spans if span.place.kind != "outside")
