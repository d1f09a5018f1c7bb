"""The real `agent` in a pseudo-terminal, read through a terminal emulator."""

import signal
import time
from copy import copy
from functools import cached_property
from itertools import takewhile

import pexpect
import pyte

ENTER, ESC, TAB, SHIFT_TAB = "\r", "\x1b", "\t", "\x1b[Z"
UP, DOWN, RIGHT, LEFT = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"
BACKSPACE, DELETE = "\x7f", "\x1b[3~"
ALTERNATE_SCREEN = 1049
BAR = "┃"
PATIENCE = 30


def ctrl(letter):
    return chr(ord(letter) & 0x1F)


def _text_of(row):
    return "".join(row[x].data for x in range(max(row, default=-1) + 1)).rstrip()


class _Screen(pyte.Screen):
    """Keeps scrollback as text. pyte's own HistoryScreen is several times slower."""

    def __init__(self, columns, rows):
        super().__init__(columns, rows)
        self.scrollback = []
        self.main = None  # its rows and cursor, while the alternate screen is showing

    def set_mode(self, *modes, **options):
        if ALTERNATE_SCREEN in modes:
            self.main = {y: copy(row) for y, row in self.buffer.items()}, self.cursor.x, self.cursor.y
        super().set_mode(*modes, **options)

    def reset_mode(self, *modes, **options):
        if ALTERNATE_SCREEN in modes and self.main:
            (rows, self.cursor.x, self.cursor.y), self.main = self.main, None
            self.buffer.clear()
            self.buffer.update(rows)
        super().reset_mode(*modes, **options)

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(_text_of(self.buffer[0]))
        super().index()


class Agent:
    def __init__(self, project, *arguments, columns=100, rows=40, env=None):
        self.raw = b""
        self._screen = _Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        environment = {**project.env, **(env or {})}
        environment = {name: value for name, value in environment.items() if value is not None}
        self.process = pexpect.spawn(
            "agent", list(arguments), cwd=project.root, env=environment, dimensions=(rows, columns)
        )
        self.process.delaybeforesend = None
        self.process.ptyproc.delayafterclose = 0.01

    @cached_property
    def rows(self):
        """What is visible."""
        return "\n".join(_text_of(self._screen.buffer[y]) for y in range(self._screen.lines)).rstrip().split("\n")

    @cached_property
    def text(self):
        """Scrollback, then the main screen if it is covered, then what is visible."""
        covered = [_text_of(row) for _, row in sorted(self._screen.main[0].items())] if self._screen.main else []
        return "\n".join([*self._screen.scrollback, *covered, *self.rows])

    @property
    def words(self):
        return " ".join(self.text.replace(BAR, " ").replace("│", " ").split())

    @property
    def status(self):
        return self.rows[-1].strip()

    @property
    def draft(self):
        """The input box: the barred rows that are last on the screen, but for the status line or completions."""
        last = max((index for index, row in enumerate(self.rows) if row.startswith(BAR)), default=-1)
        rows = [row[2:] for row in takewhile(lambda row: row.startswith(BAR), self.rows[: last + 1][::-1])]
        return "\n".join(reversed(rows)) if rows else None

    @property
    def selected(self):
        """A list's row, without the preview beside it."""
        rows = (row.removeprefix(f"{BAR} ") for row in self.rows)
        return next((row[1:].partition("│")[0].strip() for row in rows if row.startswith("❯")), "")

    def cell_of(self, text):
        y = next(y for y, row in enumerate(self.rows) if text in row)
        return self.cell(y, self.rows[y].index(text))

    def cell(self, row, column):
        return self._screen.buffer[row][column]

    def read(self, seconds=0.02):
        """False once the terminal has closed."""
        try:
            while True:
                data = self.process.read_nonblocking(1 << 16, seconds)
                self.raw += data
                self._stream.feed(data)
                self.__dict__.pop("rows", None)
                self.__dict__.pop("text", None)
                seconds = 0.002
        except pexpect.TIMEOUT:
            return True
        except pexpect.EOF:
            return False

    def until(self, holds, what="the condition"):
        deadline = time.monotonic() + PATIENCE
        while True:
            is_open = self.read()
            if holds():
                return self
            assert is_open and time.monotonic() < deadline, f"never saw {what}:\n{self.text}"

    def see(self, text, times=1):
        """Wait for text, wherever lines break in it."""
        return self.until(lambda: self.words.count(" ".join(text.split())) >= times, repr(text))

    def press(self, *keys):
        self.process.send("".join(keys))
        return self

    def paste(self, text):
        return self.press(f"\x1b[200~{text}\x1b[201~")

    def enter(self, text, then):
        """Type an entry, and wait for one more `then` than there was."""
        times = self.words.count(then) + 1
        return self.press(text, ENTER).see(then, times)

    def select(self, start, key=DOWN):
        """Move until the selected row holds this."""
        self.until(lambda: self.selected, "a list")
        for _ in range(12):
            if start in (before := self.selected):
                return self
            self.press(key).until(lambda before=before: self.selected != before, "the selection move")
        raise AssertionError(f"no row holds {start!r}:\n{self.text}")

    def drafts(self, text):
        return self.until(lambda: self.draft == text, f"{text!r} in the input box")

    def idle(self):
        """Commands run in order, so once this one has answered, all before it are over."""
        return self.enter("/blame", "Usage: /blame FILE")

    def resize(self, columns, rows):
        self._screen.resize(rows, columns)
        self.process.setwinsize(rows, columns)

    def exit_status(self):
        self.until(lambda: not self.process.isalive(), "the exit")
        return self.process.exitstatus

    def close(self):
        if self.process.isalive() and not self.process.ptyproc.fileobj.closed:
            self.process.kill(signal.SIGTERM)
            self.exit_status()
        self.process.close(force=True)
