"""Named moments, and the files as they were at one of them or before a step."""

import asyncio
import json
import re
from contextlib import suppress
from typing import NamedTuple

from unstep.core.errors import NothingToDo, SessionError, UnstepError, UsageError
from unstep.core.text import listed, one_line
from unstep.history.history import History
from unstep.history.snapshotter import PROJECT
from unstep.history.undo.requests import Requests, RestoreRequest
from unstep.history.undo.restorer import NOW
from unstep.sessions.catalog import session_ids
from unstep.sessions.entries import Span, TurnSnapshotEntry
from unstep.sessions.file import SUFFIX, SessionFile
from unstep.sessions.log import Log

_NAME = re.compile(r"(?!-|\d+\Z)[^\s:]{1,80}")


class Mark(NamedTuple):
    """A named snapshot, and the session that has it."""

    session: str
    entry: TurnSnapshotEntry


def marks_in(log: Log) -> dict[str, TurnSnapshotEntry]:
    return {entry.name: entry for entry in log.entries.values() if entry.type == "marked" and entry.name}


async def add_mark(history: History, name: str) -> bool:
    """Says whether it moved one of that name."""
    if not _NAME.fullmatch(name) or not name.isprintable():
        raise UsageError(
            f"A mark cannot be named '{one_line(name, 90)}'.",
            hint="Use one word of up to 80 characters, with no colon, that is not a number.",
        )
    log = history.log
    async with history.recovery.settled():
        moved = name in marks_in(log)
        snapshot = await history.snapshotter.capture(PROJECT, verify=True)
        history.project.store.pin(log.id, f"mark-{snapshot}", snapshot)
        log.append(TurnSnapshotEntry(turn=log.timeline.last_turn, snapshot=snapshot, name=name))
        await asyncio.to_thread(history.project.store.sync, *log.files)
    return moved


def find_mark(history: History, name: str) -> Mark:
    """This session's, or else the newest that another session of the project has."""
    history.log.refresh()
    if entry := (own := marks_in(history.log)).get(name):
        return Mark(history.log.id, entry)
    folder, stored = history.project.sessions_folder, f'"name":{json.dumps(name)}'.encode()
    found = []
    for session in session_ids(folder):
        with suppress(OSError, SessionError):
            mentioned = stored in (folder / f"{session}{SUFFIX}").read_bytes()  # far quicker than parsing each one
            if mentioned and (entry := marks_in(SessionFile(folder, session)).get(name)):
                found.append(Mark(session, entry))
    if not found:
        hint = f"This session has {listed(list(own), 10)}." if own else "`mark NAME` makes one."
        raise UnstepError(f"There is no mark {one_line(name, 90)}.", hint=hint)
    return max(found, key=lambda mark: mark.entry.time)


def snapshot_at(history: History, point: int | str) -> str:
    """A step's number stands for the tree before it."""
    history.log.refresh()
    if isinstance(point, str):
        snapshot = find_mark(history, point).entry.snapshot
    else:
        step = history.step(point)
        began = (other.began for other in history.log.timeline.steps.values() if other.entry_id >= step.entry_id)
        snapshot = next((span.before for spans in began for span in spans if span.place.kind != "outside"), "")
        if not snapshot:
            raise UnstepError(f"No snapshot was taken before step {point}.", hint="Name an earlier step.")
    history.snapshotter.require([snapshot])
    return snapshot


async def read_at(history: History, point: int | str, path: str) -> bytes:
    snapshot, when = snapshot_at(history, point), f"at {point}" if isinstance(point, str) else f"before step {point}"
    content = await asyncio.to_thread(history.project.store.read, snapshot, path)
    if content is None:
        raise UnstepError(
            f"No file {one_line(path or '.')} was saved {one_line(when)}.",
            hint=f"`at {one_line(str(point))} -- ls` lists what there was.",
        )
    return content


def rewind_to(history: History, mark: Mark, code: bool, talk: bool, exact: bool, requests: Requests) -> RestoreRequest:
    """Another session's mark takes this session back to the same time."""
    log, name = history.log, mark.entry.name or ""
    later = (entry.id for entry in log.entries.values() if entry.time > mark.entry.time and entry.type != "opened")
    entry_id = mark.entry.id if mark.session == log.id else next(later, None)
    request = RestoreRequest("rewind", "rewind", "")
    if entry_id is not None:
        with suppress(NothingToDo):
            request = requests.rewind(entry_id, code=code, conversation=talk, exact=False)
    if exact:
        request.moves = [move for move in request.moves if move.place != PROJECT]
        request.moves.append(Span(place=PROJECT, before=NOW, after=mark.entry.snapshot))
    request.subject, request.exact = f"to the mark {name}", exact
    others = "What you or other sessions changed since goes with --exact."
    if not request.moves and request.head is None:
        raise NothingToDo(f"No step of this session has changed a file since {one_line(name)}.", hint=others)
    if code and not exact and (mark.session != log.id or not request.moves):
        request.warnings += ("what you or other sessions changed since stays; --exact reverts that too",)
    return request
