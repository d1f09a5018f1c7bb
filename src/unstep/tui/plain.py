"""For a dumb terminal or a pipe: lines in, lines out, and no escape sequence."""

import asyncio
import contextlib
import os
import shutil
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from unstep.core.errors import UsageError
from unstep.core.text import size
from unstep.system.decoding import decode
from unstep.tui.dialogs import YES_OR_NO, Choice, Dialog, TextField
from unstep.tui.lines import BOLD, Line, safe, styled, text_of, wrapped
from unstep.tui.pager import Pager
from unstep.tui.picker import Picker
from unstep.tui.status import Status
from unstep.tui.terminal import Submission, Terminal

T = TypeVar("T")

MOST_LISTED = 40
LONGEST_LINE = 1024 * 1024
_LETTERS = {word: letter for letter, word in YES_OR_NO.items()}
_ASCII = str.maketrans(
    {
        "›": ">",
        "·": "-",
        "…": "...",
        "●": "*",
        "✓": "x",
        "✗": "!",
        "○": "o",
        "▸": ">",
        "•": "*",
        "◆": "*",
        "↶": "<",
        "→": "->",
    }
)


def _discard_typeahead() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


@contextlib.contextmanager
def _without_echo() -> Iterator[None]:
    if sys.platform == "win32" or not sys.stdin.isatty():
        yield
    else:
        import termios

        modes = termios.tcgetattr(sys.stdin)
        termios.tcsetattr(sys.stdin, termios.TCSANOW, [*modes[:3], modes[3] & ~termios.ECHO, *modes[4:]])
        try:
            yield
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, modes)


def _read_line() -> str | None:
    """A terminal hands over one line at a time, so nothing typed ahead can hide in this buffer."""
    try:
        line = _input().readline(LONGEST_LINE + 1)
    except OSError:
        return None
    if len(line) > LONGEST_LINE:
        raise UsageError(
            f"A line of the input is longer than {size(LONGEST_LINE)}.", hint="Name a file with @ instead."
        )
    return decode(line).text.rstrip("\r\n") if line else None


@cache
def _input() -> BinaryIO:
    """Not `sys.stdin`: Python cannot exit while a thread is blocked on that."""
    return open(0, "rb", closefd=False)


def _in_background(read: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike with `asyncio.to_thread`, the program can exit before it returns."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(read())
        except UsageError as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(result)


class PlainTerminal(Terminal):
    """A `Terminal` that only prints and reads lines."""

    def __init__(self, status: Status, folder: Path) -> None:
        super().__init__(status, folder)
        self.attended = os.isatty(0)
        self._reading: asyncio.Future[str | None] | None = None
        self._status_shown = ""

    @property
    def width(self) -> int:
        return shutil.get_terminal_size((100, 24)).columns - 1

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        previous = signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(self._control_c))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    def _control_c(self) -> None:
        if not self.interrupt() or not self.attended:
            self.closed.set()

    async def read(self) -> Submission | None:
        if self.queue:
            return self.queue.popleft()
        if self.attended:
            self.gap()
            status = text_of(self.status.line(self.width))
            if status != self._status_shown:
                self._status_shown = status
                self.say(status)
        text = await self._line("> ")
        while text is not None and text.endswith("\\"):
            text = f"{text[:-1]}\n{await self._line('  ') or ''}"
        return None if text is None else Submission(text, echo=not self.attended)

    async def _line(self, prompt: str) -> str | None:
        if self.attended:
            self._send(prompt)
        if self._reading is None:  # a read that was interrupted is still waiting, and serves the next caller
            self._reading = _in_background(_read_line)
        line = await asyncio.shield(self._reading)
        self._reading = None
        return line

    async def ask(self, dialog: Dialog[T]) -> T | None:
        if dialog.optional and not self.attended:
            return None
        async with self._one_dialog:
            if isinstance(dialog, Choice):
                await self._choose(dialog)
            elif isinstance(dialog, Picker):
                await self._pick(dialog)
            elif isinstance(dialog, TextField):
                with _without_echo() if dialog.secret else contextlib.nullcontext():
                    self.print(wrapped(styled(dialog.detail), self.width) if dialog.detail else ())
                    self.say(dialog.question + f" (an empty line keeps: {dialog.text})" * bool(dialog.text))
                    line = await self._line("> ")
                    dialog.finish(None if line is None else line or dialog.text)
            elif isinstance(dialog, Pager):
                self.print([[(BOLD, dialog.title)], *dialog.scroll.lines])
                dialog.finish(None)
        return await dialog.answer

    async def _choose(self, choice: Choice) -> None:
        if choice.unexpected:
            if self._reading and self._reading.done():
                self._reading = None
            _discard_typeahead()
        self.print(wrapped(choice.body, self.width))
        while not choice.answer.done():
            self.say(" | ".join(f"{key}: {label}" for key, label in choice.keys.items()))
            line = await self._line("? ")
            word = (line or "").strip().lower()
            if line is None:
                choice.finish(None)
            elif (key := _LETTERS.get(word, word)) in choice.keys:
                choice.finish(key)
            elif choice.optional and not word:
                choice.finish(None)
            elif choice.optional or choice.gives_way_to(word[:1]):
                self.queue.append(Submission(line, echo=False))
                choice.finish(None)

    async def _pick(self, picker: Picker[Any]) -> None:
        options = [row for option in picker.options for row in (option, *option.unfolded)]
        self.say(picker.title)
        self.print(wrapped(picker.intro, self.width))
        while not picker.answer.done():
            shown = {option.key or str(n): option for n, option in enumerate(options[-MOST_LISTED:], 1)}
            for key, option in shown.items():
                indent = "" if option in picker.keys else "  "
                self.say(f"{key:>3}. {indent}{option.label}  {text_of(option.look.detail)}")
            self.say("A number, words to filter by, or an empty line to go back.")
            line = (await self._line("? ") or "").strip()
            if line in shown:
                picker.finish(shown[line].value)
            elif line and picker.optional:
                self.queue.append(Submission(line, echo=False))
                picker.finish(None)
            elif line and self.attended:
                options = picker.matching(line) or options
            else:
                picker.finish(None)

    def keep_keys(self) -> None:
        """Lines wait in the terminal until they are read."""

    def release_keys(self) -> None:
        """None were kept."""

    def offer(self, text: str) -> None:
        self.say(f"The prompt was: {text}")

    def refresh(self) -> None:
        """Nothing here is redrawn."""

    def alert(self, text: str, *, desktop: bool) -> None:
        if self.attended and sys.stdout.isatty():
            self._send("\a")

    def copy(self, text: str) -> bool:
        return False

    def _write(self, lines: Sequence[Line]) -> None:
        self._send("".join(text_of(safe(line)).rstrip() + "\n" for line in lines))

    def _send(self, text: str) -> None:
        encoding = sys.stdout.encoding or "ascii"
        text = text if encoding.lower().startswith("utf") else text.translate(_ASCII)
        try:
            sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
            sys.stdout.flush()
        except OSError:
            self.closed.set()
