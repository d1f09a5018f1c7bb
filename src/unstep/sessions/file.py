"""A session on disk: an append-only JSONL file that several processes may add to."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from unstep.core.errors import STATE_FOLDER_HINT, SessionError
from unstep.sessions.entries import VERSION, HeaderEntry, LogEntry
from unstep.sessions.log import Appended, Log
from unstep.system.files import write_atomically
from unstep.system.folders import make_private
from unstep.system.locks import Lock

SUFFIX = ".jsonl"
# How `_encode` starts a line, so that listing sessions needs no parsing.
LINE_START = rb'^\{"type":"(%b)","id":\d+,(?:"parent":\d+,)?"time":(\d+(?:\.\d+)?)'
_MOST_LOST = 1000  # lines in a row that may be missing, beyond those that were seen to be damaged
_is_id = re.compile("[0-9a-f]{40}").fullmatch
_LATEST = 2**33  # seconds: the year 2242


@cache
def _parser() -> TypeAdapter[LogEntry]:
    return TypeAdapter(LogEntry)


def _encode(entry: LogEntry) -> bytes:
    # ASCII escapes carry undecodable file names.
    fields = entry.model_dump(exclude_none=True)
    fields = {name: fields[name] for name in ("type", "id", "parent", "time") if name in fields} | fields
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def new_session_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


class SessionFile(Log):
    """The file appears with the first entry, so a session in which nothing happened leaves nothing."""

    def __init__(self, folder: Path, session: str) -> None:
        super().__init__()
        self.id = session
        self.path = folder / f"{session}{SUFFIX}"
        self.scratch = folder / f"{session}.files"
        self.damaged_lines = 0
        self._lock = Lock(folder / "append.lock")
        self._read_to = 0
        self._version = 0
        self.refresh()

    def refresh(self) -> None:
        """Take in what other processes have appended."""
        try:
            if self.path.stat().st_size <= self._read_to:
                return
            with self.path.open("rb") as file:
                file.seek(self._read_to)
                for line in file:
                    if line.endswith(b"\n"):  # else it is torn, or still being written
                        self._read(line)
                        self._read_to += len(line)
        except FileNotFoundError:
            return
        except OSError as error:
            raise SessionError(f"Cannot read {self.path}: {error.strerror}.", hint="Check its permissions.") from error

    def _read(self, line: bytes) -> None:
        try:
            fields = json.loads(line.rpartition(b"\0")[2])  # a power cut can leave zeros where lines were
            if fields["type"] == "opened" and VERSION < fields["version"] < _MOST_LOST:
                raise SessionError(
                    f"Session {self.id} was saved by a newer Unstep (format {fields['version']}).",
                    hint="Upgrade Unstep to open it.",
                )
            entry = _parser().validate_python(fields)
        except (ValueError, KeyError, TypeError, RecursionError):
            self.damaged_lines += 1
            return
        if self._is_plausible(entry):
            self._add(entry)
        else:
            self.damaged_lines += 1

    def _is_plausible(self, entry: LogEntry) -> bool:
        """Whether it can follow what has been read. Well-formed nonsense would mislead all that comes after it."""
        numbers = [entry.id, getattr(entry, "step", 0), getattr(entry, "turn", 0), getattr(entry, "version", 0)]
        earlier = [entry.parent, getattr(entry, "reverses", None), getattr(entry, "left", None)]
        return (
            entry.id not in self.entries
            and all(0 <= number < self.next_id + self.damaged_lines + _MOST_LOST for number in numbers)
            and all(other is None or 0 <= other < entry.id for other in earlier)
            and 0 <= entry.time < _LATEST
            and all(_is_id(span.before) and _is_id(span.after) for span in getattr(entry, "spans", ()))
            and not (entry.type == "step_began" and entry.step in self.timeline.steps)
        )

    def _add(self, entry: LogEntry) -> None:
        super()._add(entry)
        self._version = entry.version if entry.type == "opened" else self._version

    def append(self, entry: Appended) -> Appended:
        with self._writing():
            self.refresh()
            if self._version < VERSION:
                self._write(HeaderEntry(version=VERSION))
            return self._write(self.secrets.hide(entry))

    def _write(self, entry: Appended) -> Appended:
        entry = self._linked(entry)
        line = _encode(entry)
        with open(self.path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if file.tell() < self._read_to:
                raise SessionError(f"{self.path} was removed or cut short.", hint="Start a new session.")
            if file.tell() > self._read_to:
                file.truncate(self._read_to)  # a torn last line
            file.write(line)
        self._read_to += len(line)
        self._add(entry)
        return entry

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            make_private(self.path.parent)
            with self._lock:
                yield
        except OSError as error:
            raise SessionError(
                f"Cannot save the session in {self.path.parent}: {error.strerror}.", hint=STATE_FOLDER_HINT
            ) from error

    @property
    def files(self) -> tuple[Path, ...]:
        """What has to be synced for its entries to survive a power cut."""
        return self.path, self.path.parent, self.path.parent.parent

    def fork(self) -> "SessionFile":
        """A new session that starts as a copy of this one."""
        fork = SessionFile(self.path.parent, new_session_id())
        with self._writing():
            self.refresh()
            write_atomically(fork.path, self.path.read_bytes()[: self._read_to])
        fork.append(HeaderEntry(version=VERSION, forked_from=self.id))
        return fork
