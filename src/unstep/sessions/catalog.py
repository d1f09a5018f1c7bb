"""Finds a project's sessions without parsing them whole."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from unstep.core.errors import SessionError
from unstep.core.text import one_line
from unstep.sessions.file import LINE_START, SUFFIX
from unstep.sessions.locks import is_running

# A restore does not count as work: `agent undo --session OLD` must not change which session is the newest.
_WORK = re.compile(LINE_START % b"opened|prompted|step_began|titled" + rb".*\n", re.MULTILINE)
_CLOCK_SECONDS = 2  # the coarsest file clock


@dataclass(frozen=True)
class SessionSummary:
    """What a list of sessions shows of one."""

    id: str
    title: str
    time: float
    turns: int
    steps: int
    running: bool
    fork: bool


def _text_in(line: bytes) -> str:
    try:
        return str(json.loads(line)["text"])
    except (ValueError, KeyError, RecursionError):
        return ""


def _summarize(path: Path) -> SessionSummary | None:
    try:
        work, written = list(_WORK.finditer(path.read_bytes())), path.stat().st_mtime
    except OSError:
        return None
    prompts = [match for match in work if match[1] == b"prompted"]
    names = prompts[:1] + [match for match in work if match[1] == b"titled"]
    if all(match[1] in (b"opened", b"titled") for match in work):
        return None
    last = next(m for m in reversed(work) if m[1] != b"opened" or b'"forked_from"' in m[0])
    return SessionSummary(
        id=path.stem,
        title=_text_in(names[-1][0]) if names else "",
        time=min(float(last[2]), written + _CLOCK_SECONDS),  # a damaged time must not keep it the newest for ever
        turns=len(prompts),
        steps=sum(match[1] == b"step_began" for match in work),
        running=is_running(path.parent, path.stem),
        fork=any(match[1] == b"opened" and b'"forked_from"' in match[0] for match in work),
    )


def session_ids(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob(f"*{SUFFIX}"))


def list_sessions(folder: Path) -> list[SessionSummary]:
    summaries = filter(None, map(_summarize, folder.glob(f"*{SUFFIX}")))
    return sorted(summaries, key=lambda summary: summary.time, reverse=True)


def newest_session(folder: Path) -> SessionSummary | None:
    newest = None
    for written, path in sorted(((path.stat().st_mtime, path) for path in folder.glob(f"*{SUFFIX}")), reverse=True):
        if newest and written + _CLOCK_SECONDS < newest.time:
            break
        summary = _summarize(path)
        if summary and (newest is None or summary.time > newest.time):
            newest = summary
    return newest


def find_session(folder: Path, name: str) -> str:
    """The id that is `name`, or starts or ends with it."""
    ids = session_ids(folder)
    matches = [name] if name in ids else [id for id in ids if id.startswith(name) or id.endswith(name)]
    if len(matches) == 1:
        return matches[0]
    problem = f"{len(matches)} sessions match" if matches else "This project has no session"
    raise SessionError(f"{problem} '{one_line(name, 60)}'.", hint="`agent sessions` lists them.")
