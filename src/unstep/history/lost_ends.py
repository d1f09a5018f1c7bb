"""What is still known of a step whose end was lost to a crash, a power cut or a damaged line in the log."""

from collections.abc import Iterator, Sequence

from unstep.history.credit import ends
from unstep.sessions.entries import Span
from unstep.sessions.file import SessionFile
from unstep.sessions.timeline import StepRecord
from unstep.snapshots.store import Store
from unstep.snapshots.upkeep import Upkeep

_WRITE_BACK_SECONDS = 35  # for which Linux may keep a write in memory


def pin_name(step: int, index: int) -> str:
    return f"{step}-{index}" if index else str(step)


def time_of_death(last_beat: float) -> float:
    """If the machine has been down since, the last beats may never have reached the disk."""
    import psutil

    return max(last_beat, min(last_beat + _WRITE_BACK_SECONDS, psutil.boot_time()))


def unsynced_end(store: Store, log: SessionFile) -> set[int]:
    """The last step to write, if the log has its end and the store lacks its closing snapshot."""
    last = next((step for step in reversed(log.timeline.steps.values()) if step.writes and step.began), None)
    if last is None or not last.spans or last.undone or not all(store.has(span.before) for span in last.began):
        return set()
    with store.in_use():
        store.audit(again=False)
    own, began = last.parts[0].spans, {span.place: span.before for span in last.began}
    if not all(store.is_whole(span.after, beside=began.get(span.place, span.before)) for span in own):
        return {last.number}
    pinned = store.pinned(log.id).values()
    for index, end in enumerate(end for end in ends(own) if store.resolve(end) not in pinned):
        store.pin(log.id, f"{pin_name(last.number, index)}-found", end)
    return set()


def as_left(store: Store, log: SessionFile, step: StepRecord, spans: Sequence[Span]) -> list[Span]:
    """`spans` reach from the step's start to the present. Each is cut short at the earliest snapshot since its end."""
    kept = []
    for index, span in enumerate(spans):
        if store.has(span.before):
            store.pin(log.id, pin_name(step.number, index), span.before)
            if not store.is_whole(span.before, beside=span.after):
                Upkeep(store).give_up_lost()
        if store.has(span.before):
            after = next((end for end in _ends(store, log, step, span) if store.is_whole(end, span.after)), span.after)
            kept.append(span.model_copy(update={"after": after}))
    return kept


def _ends(store: Store, log: SessionFile, step: StepRecord, span: Span) -> Iterator[str]:
    closing = store.pinned(log.id).get(f"{step.number}-after", "")
    if len(step.began) == 1 and closing:
        yield closing
    for later in log.timeline.steps.values():
        if later.writes and later.entry_id > step.entry_id:
            yield from (other.before for other in later.began if other.place == span.place)
