"""What the REPL needs of a terminal, be it a full one or a plain stream of lines."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import NamedTuple, TypeVar

from unstep.core.errors import UnstepError
from unstep.core.text import first_line
from unstep.tui.dialogs import YES_OR_NO, Choice, Dialog
from unstep.tui.lines import BAD, DIM, PLAIN, Line, background, clip, styled, width_of, wrap, wrapped
from unstep.tui.status import Status

T = TypeVar("T")

MOST_QUEUED_SHOWN = 3


class Submission(NamedTuple):
    """What the user sent with Enter."""

    text: str
    echo: bool = True  # False for the command behind a shortcut, and where the terminal has shown it already


def queued_lines(when: str, texts: Sequence[str], width: int, *, editable: bool = True) -> list[Line]:
    lines: list[Line] = [
        [(DIM, f"  {when}: "), (PLAIN, first_line(text, width))] for text in texts[-MOST_QUEUED_SHOWN:]
    ]
    hint: Line = [(DIM, " · ↑ edits")] * editable
    return [*lines[:-1], [*clip(lines[-1], width - width_of(hint)), *hint]] if lines else []


class Terminal(ABC):
    """Prints lines, reads entries and asks questions."""

    attended = True  # someone is there to answer an approval
    is_plain = True  # it has no keys, live lines or previews

    def __init__(self, status: Status, folder: Path) -> None:
        self.status = status
        self.folder = folder  # where `@file` completion starts
        self.commands: dict[str, str] = {}  # names and what they do, for completion
        self.secrets: set[str] = set()  # kept out of the prompt history
        self.queue: deque[Submission] = deque()
        self.closed = asyncio.Event()
        self._after_gap = True
        self._one_dialog = asyncio.Lock()

        # The REPL replaces these once it has loaded.
        self.live: Callable[[int, int], list[Line]] = lambda width, height: []
        self.interrupt: Callable[[], bool] = self.recall_queue  # says whether there was anything to stop
        self.take_back: Callable[[], str] = self.unqueue  # the last thing that was sent and is still waiting
        self.intercept: Callable[[Submission], bool] = lambda entry: False  # whether it need not wait in the queue

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[None]:
        """Inside it, the prompt is showing."""

    @abstractmethod
    async def read(self) -> Submission | None:
        """The next entry, or None at the end of the input."""

    @abstractmethod
    async def ask(self, dialog: Dialog[T]) -> T | None: ...

    @abstractmethod
    def keep_keys(self) -> None:
        """A menu is on its way: what is typed meanwhile is for it, or for the input box if none comes."""

    @abstractmethod
    def release_keys(self) -> None:
        """No menu is coming after all."""

    @abstractmethod
    def offer(self, text: str) -> None:
        """Put text in the input box, keeping what is there."""

    @abstractmethod
    def refresh(self) -> None:
        """The status or the live lines have changed."""

    @abstractmethod
    def alert(self, text: str, *, desktop: bool) -> None:
        """Get the user's attention."""

    @abstractmethod
    def copy(self, text: str) -> bool:
        """Ask the terminal itself to put it on the clipboard. False if it cannot be asked."""

    @abstractmethod
    def _write(self, lines: Sequence[Line]) -> None: ...

    @property
    def is_asking(self) -> bool:
        return self._one_dialog.locked()

    def recall_queue(self) -> bool:
        """What was waiting to run goes back to the input box. Says whether anything was."""
        waiting = "\n".join(entry.text for entry in self.queue if entry.echo)
        self.queue.clear()
        if waiting:
            self.offer(waiting)
        return bool(waiting)

    def unqueue(self) -> str:
        return self.queue.pop().text if self.queue and self.queue[-1].echo else ""

    def print(self, lines: Iterable[Line]) -> None:
        # The terminal would wrap a line of code into its gutter.
        if lines := [row for line in lines for row in (wrap(line, self.width) if background(line) else [line])]:
            self._after_gap = not any(text for _, text in lines[-1])
            self._write(lines)

    def gap(self) -> None:
        """One blank line, however often it is asked for."""
        if not self._after_gap:
            self.print([[]])

    def say(self, text: str, style: str = PLAIN) -> None:
        self.print(wrapped(styled(text, style), self.width))

    def complain(self, error: UnstepError) -> None:
        self.say(error.message, BAD)
        if error.hint:
            self.say(error.hint, DIM)

    async def confirm(self, body: Sequence[Line]) -> bool:
        return await self.ask(Choice(body, YES_OR_NO)) == "y"
