"""A command's output as plain text of bounded size."""

import codecs
import contextlib
import re
import time
from collections.abc import Callable
from pathlib import Path

from unstep.core.text import counted, size

HEAD, TAIL = 8_000, 16_000  # characters; a failure is usually explained at the end
MOST_SPILLED = 8 << 20
MOST_STREAMED = 1 << 20  # past this, the live view gets only a glimpse now and then
GLIMPSE, GLIMPSE_SECONDS = 2_000, 0.2

_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_^][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_UNFINISHED_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]P_^][^\x07\x1b\n]*\x1b?|[ -/]*)\Z")
_LONGEST_ESCAPE = 2_000
_CONTROL = re.compile(r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def _last_drawn(line: str) -> str:
    return line.rstrip("\r").rpartition("\r")[2]


class OutputBuffer:
    """Keeps the head and the tail in memory. Output that is longer than both also goes to the file `spill`."""

    def __init__(
        self, stream: Callable[[str], None] | None = None, spill: Path | None = None, share: float = 1
    ) -> None:
        self.stream = stream
        self.watch: Callable[[str], None] | None = None  # unlike `stream`, it gets every character
        self._head_size, self._tail_size = int(HEAD * share), int(TAIL * share)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._escape = ""  # the start of a sequence that the next chunk will finish
        self._line = ""  # the last line, which may yet be redrawn
        self._head = self._tail = ""
        self._characters = self._lines = 0
        self._spill = spill
        self._spilled = 0
        self._streamed = 0
        self._next_glimpse = 0.0

    def add(self, chunk: bytes) -> None:
        text = self._plain(self._decoder.decode(chunk))
        self._show(text)
        if self.watch:
            self.watch(text)
        done, newline, line = (self._line + text).rpartition("\n")
        if "\r" in done:
            done = "\n".join(map(_last_drawn, done.split("\n")))
        self._keep(done + newline)
        self._line = _last_drawn(line) + ("\r" if line.endswith("\r") else "")
        if len(self._line) > self._tail_size:
            self._keep_line()

    def close(self) -> None:
        self._line += self._decoder.decode(b"", final=True)

    def peek(self) -> str:
        return self._head + self._tail + self._line

    def take(self) -> str:
        """What has come since the last call."""
        self._keep_line()
        text = self._cut() if self._characters > self._head_size + self._tail_size else self._head + self._tail
        self._head = self._tail = ""
        self._characters = self._lines = self._spilled = 0
        return text

    def _plain(self, text: str) -> str:
        text, self._escape = self._escape + text, ""
        if "\x1b" in text:
            if unfinished := _UNFINISHED_ESCAPE.search(text, max(0, len(text) - _LONGEST_ESCAPE)):
                text, self._escape = text[: unfinished.start()], unfinished[0]
            text = _ESCAPE.sub("", _TO_FIRST_COLUMN.sub("\r", text))
        return _CONTROL.sub("", text).replace("\0", "\\0")

    def _show(self, text: str) -> None:
        if not (self.stream and text):
            return
        self._streamed += len(text)
        if self._streamed > MOST_STREAMED:
            if time.monotonic() < self._next_glimpse:
                return
            self._next_glimpse = time.monotonic() + GLIMPSE_SECONDS
            text = "\n…\n" + text[-GLIMPSE:]
        self.stream(text.replace("\r\n", "\n").replace("\r", "\n"))

    def _keep_line(self) -> None:
        self._keep(_last_drawn(self._line))
        self._line = ""

    def _keep(self, text: str) -> None:
        self._characters += len(text)
        self._lines += text.count("\n")
        if self._characters > self._head_size + self._tail_size:
            self._write_spill(text if self._spilled else self._head + self._tail + text)
        room = self._head_size - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-self._tail_size :]

    def _write_spill(self, text: str) -> None:
        if self._spill is None or self._spilled >= MOST_SPILLED:
            return
        try:
            self._spill.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._spill.open("ab" if self._spilled else "wb") as file:
                self._spilled += file.write(text.encode()[: MOST_SPILLED - self._spilled])
        except OSError:  # a full disk costs the copy, not the command
            with contextlib.suppress(OSError):
                self._spill.unlink()
            self._spill = None

    def _cut(self) -> str:
        head = self._head[: self._head.rfind("\n", self._head_size // 2) + 1 or self._head_size]
        tail = self._tail[self._tail.find("\n", 0, self._tail_size // 2) + 1 :]
        lines = self._lines - head.count("\n") - tail.count("\n")
        missing = counted(lines, "line") if lines else counted(self._characters - len(head) - len(tail), "character")
        saved = ""
        if self._spill:
            part = f"first {size(MOST_SPILLED)}" if self._spilled >= MOST_SPILLED else "whole output"
            saved = f"; the {part} is in {self._spill}"
        head = head.removesuffix("\n")
        return f"{head}\n[… {missing} left out{saved}]\n{tail}"
