"""Works out which of the changes between two snapshots are a step's."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from unstep.core.changes import Changes
from unstep.core.outline import outline
from unstep.history.project import Project
from unstep.history.snapshotter import STAGE, Snapshotter, combined, named_in_full
from unstep.sessions.entries import Span
from unstep.snapshots.git.paths import OUTSIDE
from unstep.snapshots.ownership import Recorded
from unstep.system import stats
from unstep.system.write_record import Writes

MARGIN_SECONDS = 1.5  # after a crash: for the heartbeat's period, and for the step's processes to be ended
CLOCK_SECONDS = 0.02  # file times come from a coarse clock
MOST_NAMED = 20


class Credit(NamedTuple):
    """A step's share of some time."""

    spans: tuple[Span, ...]
    changes: Changes
    meanwhile: tuple[str, ...]  # some of the rest, in words


def credit(
    project: Project, snapshotter: Snapshotter, spans: Sequence[Span], writes: Writes | None, died: float | None = None
) -> Credit:
    """With no record of `writes`, all is the step's, up to when it `died`."""
    own, parts, others = [], [], []
    for span in spans:
        # Whatever a step changes outside the project, it named beforehand.
        if writes and span.place.kind != "outside" and span.before != span.after:
            names = [str(snapshotter.worktree(span.place).root), *[str(project.root.resolve())] * (span.place == STAGE)]
            owns = Recorded(writes, names, project.store.outside(span.after))
            whole, span = span, span.model_copy(update={"after": project.store.own_part(span.before, span.after, owns)})
            rest = outline(project.store.changes(span.after, whole.after))
            others += [*(item.name for item in rest.work), *rest.git]
        if died:
            later = _changed_after(snapshotter.folder(span.place), snapshotter.changes(span), died)
            span = span.model_copy(update={"skip": later})
        if changes := snapshotter.changes(span):
            own.append(span)
            parts.append(named_in_full(span.place, changes))
    return Credit(tuple(own), combined(parts), tuple(others[:MOST_NAMED]))


def changed_before(project: Project, folder: Path, span: Span, moment: float) -> Span:
    """The part of a span that was over by then. A deletion goes by its folder's time."""
    outside = project.store.outside(span.after)

    def is_early(path: str, *_: object) -> bool:
        file = Path(outside + path[len(OUTSIDE) :]) if path.startswith(OUTSIDE) else folder / path
        return next(filter(None, map(_changed_at, (file, *file.parents))), 0.0) < moment - CLOCK_SECONDS

    return span.model_copy(update={"after": project.store.own_part(span.before, span.after, is_early)})


def ends(spans: Sequence[Span]) -> Iterator[str]:
    return iter(dict.fromkeys(end for span in spans for end in (span.after, span.before)))


def _changed_at(path: Path) -> float:
    try:
        return stats.lstat(str(path)).st_ctime
    except OSError:
        return 0.0


def _changed_after(folder: Path, changes: Changes, died: float) -> tuple[str, ...]:
    """A deletion has no time, so it stays the step's: undoing it destroys nothing."""
    cutoff = died + MARGIN_SECONDS
    later = [path for path in changes.paths if _changed_at(folder / path) > cutoff]
    # The index will not do as a sign, since `git status` rewrites it.
    signs = [folder / ".git/logs/HEAD", *(folder / ".git/logs/refs").rglob("*")] if changes.git else []
    return (*later, ".git") if any(_changed_at(sign) > cutoff for sign in signs) else tuple(later)
