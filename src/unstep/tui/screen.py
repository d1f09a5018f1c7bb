"""The full terminal: one prompt_toolkit application at the foot of normal scrollback."""

import asyncio
import base64
import contextlib
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import History
from prompt_toolkit.input import Input, create_input
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import (
    AnyContainer,
    ConditionalContainer,
    HSplit,
    Layout,
    UIContent,
    UIControl,
    VerticalAlign,
    Window,
)
from prompt_toolkit.output import Output, create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import DynamicStyle

from unstep.core.text import one_line
from unstep.tui.dialogs import CANCEL, Choice, Dialog
from unstep.tui.input_box import InputBox
from unstep.tui.lines import BAR, DIM, Line, clip, filled, indented, wrapped
from unstep.tui.picker import Picker
from unstep.tui.scrollback import Scrollback
from unstep.tui.status import Status
from unstep.tui.terminal import Submission, Terminal, queued_lines
from unstep.tui.theme import Colour, background_from_environment, colour_depth, theme
from unstep.tui.typeahead import TypeAhead

T = TypeVar("T")

ESCAPE_SECONDS = 0.025  # the wait for the rest of an Alt key or an arrow
CHORD_SECONDS = 1.0
FRAME_SECONDS = 0.02


class _Pane(UIControl):
    """Lines that are made once a frame."""

    def __init__(self, keys: KeyBindings | None = None) -> None:
        self.lines: list[Line] = []
        self.cursor: tuple[int, int] | None = None
        self._keys = keys
        self.window = Window(self, height=lambda: len(self.lines))

    def is_focusable(self) -> bool:
        return self._keys is not None

    def get_key_bindings(self) -> KeyBindings | None:
        return self._keys

    def create_content(self, width: int, height: int) -> UIContent:
        row, column = self.cursor or (0, 0)
        return UIContent(
            # A cursor after the last character needs a cell to stand on.
            lambda index: [*clip(self.lines[index], width), ("", " " * (index == row))],
            len(self.lines),
            Point(column, row),
            show_cursor=self.cursor is not None,
        )


def _output() -> Output:
    output = create_output()
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False  # nothing is placed by absolute row, so nothing waits for a slow terminal's reply
    return output


def _input(output: Output, on_background: Callable[[Colour], None]) -> Input:
    if sys.platform != "win32":
        from unstep.tui.keys import Keyboard

        return Keyboard(output, on_background)
    return create_input()


class Screen(Terminal):
    """A `Terminal` with an input box, a live area and dialogs."""

    is_plain = False

    def __init__(self, status: Status, folder: Path, history: Callable[[set[str]], History]) -> None:
        super().__init__(status, folder)
        self._arrived = asyncio.Event()
        self._dialog: Dialog[Any] | None = None
        self._keys_between: list[KeyPress] = []  # typed after one dialog's answer and before the next dialog
        self._keeping = False  # for a menu that is on its way
        self._news: list[Line] = []  # the start of what was last printed behind a menu of the whole window
        self._box = InputBox(self, history(self.secrets), self._submit)
        self._typeahead = TypeAhead(self._box.buffer)
        self._box.buffer.on_text_changed += lambda buffer: self._typeahead.note_typing()
        dialog_keys = KeyBindings()
        dialog_keys.add(Keys.Any)(self._dialog_key)
        self._above, self._asking, self._below = _Pane(), _Pane(dialog_keys), _Pane()
        self._app = self._application()
        self._set_background(background_from_environment())
        self._scrollback = Scrollback(self._app, lambda: self._theme)

    def _set_background(self, colour: Colour | None) -> None:
        self._theme = theme(colour, self._app.color_depth)
        self.refresh()

    def _application(self) -> Application[None]:
        box = ConditionalContainer(self._box.window, Condition(self._shows_box))
        panes: list[AnyContainer] = [self._above.window, self._asking.window, box, self._box.search, self._below.window]
        app: Application[None] = Application(
            Layout(HSplit(panes, align=VerticalAlign.TOP), self._box.window),
            style=DynamicStyle(lambda: self._theme),
            color_depth=colour_depth(),
            include_default_pygments_style=False,
            erase_when_done=True,
            min_redraw_interval=FRAME_SECONDS,
            before_render=self._compose,
            output=(output := _output()),
            input=_input(output, self._set_background),
        )
        app.ttimeoutlen = ESCAPE_SECONDS
        app.key_processor.after_key_press += self._set_chord_timeout
        return app

    def _set_chord_timeout(self, sender: object) -> None:
        after_escape = any(press.key == Keys.Escape for press in self._app.key_processor.key_buffer)
        self._app.timeoutlen = ESCAPE_SECONDS if after_escape else CHORD_SECONDS

    @property
    def width(self) -> int:
        return max(self._app.output.get_size().columns - 1, 10)

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        running = asyncio.create_task(self._app.run_async(set_exception_handler=False))
        running.add_done_callback(lambda task: self.closed.set())
        await asyncio.sleep(0)  # the application paints before it first waits
        try:
            yield
        finally:
            if self._app.is_running and not self._app.is_done:
                self._app.exit()
            with contextlib.suppress(EOFError, OSError):  # the terminal may have hung up
                await running

    async def read(self) -> Submission:
        self._hand_keys_to(None)
        while not self.queue:
            self._arrived.clear()
            await self._arrived.wait()
        return self.queue.popleft()

    def _submit(self, entry: Submission) -> None:
        if not self.intercept(entry):
            self.queue.append(entry)
            self._arrived.set()

    def keep_keys(self) -> None:
        self._keeping = True
        self._show(None)

    def release_keys(self) -> None:
        self._hand_keys_to(None)

    def offer(self, text: str) -> None:
        self._box.offer(text)

    def refresh(self) -> None:
        self._app.invalidate()

    def alert(self, text: str, *, desktop: bool) -> None:
        if desktop:
            self._app.output.write_raw(f"\x1b]9;Unstep: {one_line(text, 120)}\x07")
        self._app.output.bell()

    def copy(self, text: str) -> bool:
        self._app.output.write_raw(f"\x1b]52;c;{base64.b64encode(text.encode(errors='replace')).decode()}\x1b\\")
        self._app.output.flush()
        return True

    def _write(self, lines: Sequence[Line]) -> None:
        if self._scrollback.wants_alternate and lines[0]:
            self._news = [lines[0]]
        self._scrollback.add(lines)

    async def ask(self, dialog: Dialog[T]) -> T | None:
        async with self._one_dialog:
            if dialog.unexpected or dialog.optional:
                self._hand_keys_to(None)
            if dialog.optional and (self._box.buffer.text or self.queue):
                return None
            if dialog.unexpected:
                await self._let_typing_end()
            if isinstance(dialog, Picker):
                dialog.on_change = self.refresh
            try:
                self._hand_keys_to(dialog)
                return await dialog.answer
            finally:
                self._typeahead.release()
                if isinstance(dialog, Choice):
                    self._box.note_answer()
                self._show(None)
                asyncio.get_running_loop().call_soon(self._press, [])

    async def _let_typing_end(self) -> None:
        """Whatever was typed before the question appears goes to the input box."""
        while self._box.in_editor:
            await asyncio.sleep(FRAME_SECONDS)
        self._press(self._app.input.read_keys())
        await self._typeahead.pause()

    def _hand_keys_to(self, dialog: Dialog[Any] | None) -> None:
        if dialog or self._keeping:
            self._keeping = False
            self._show(dialog)
        self._press([])

    def _press(self, keys: list[KeyPress]) -> None:
        keys, self._keys_between = [*self._keys_between, *keys], []
        if keys and self._app.is_running and self._app.context is not None:
            self._app.key_processor.feed_multiple(keys)
            self._app.context.copy().run(self._app.key_processor.process_keys)

    def _show(self, dialog: Dialog[Any] | None) -> None:
        self._dialog = dialog
        self._app.layout.search_links.clear()
        self._app.layout.focus(self._asking.window if dialog or self._keeping else self._box.window)
        self.refresh()

    def _dialog_key(self, event: KeyPressEvent) -> None:
        dialog, press = self._dialog, event.key_sequence[0]
        key = press.key.value if isinstance(press.key, Keys) else press.key
        if self._keeping and key in CANCEL:
            self._keys_between.clear()
            self._hand_keys_to(None)
            self.interrupt()
        elif dialog is None or dialog.answer.done():
            self._keys_between.append(press)
        elif dialog.gives_way_to(key):
            dialog.finish(None)
            self._keys_between.append(press)
        elif key == "c-d":
            self.closed.set()
        elif isinstance(dialog, Choice) and dialog.unexpected:
            self._typeahead.press(dialog, key, press.data)
        elif not (isinstance(dialog, Picker) and dialog.unexpected and self._typeahead.takes(key, press.data)):
            dialog.press(key, press.data)

    def _shows_box(self) -> bool:
        if self._dialog is None and self._keeping and self._scrollback.wants_alternate:
            return False
        keeps_draft = isinstance(self._dialog, Choice) or (self._dialog is not None and self._dialog.unexpected)
        return self._dialog is None or (keeps_draft and bool(self._box.buffer.text))

    def _compose(self, app: Application[None]) -> None:
        width, height = self.width, app.output.get_size().rows
        if self._scrollback.wants_alternate and self._dialog is None and self._keeping:
            # Such a menu stays up until the next is ready, or the main screen would flash between them.
            self._below.lines = indented(self.live(width, 1)) or self._below.lines
            return
        whole = self._scrollback.wants_alternate = self._dialog is not None and self._dialog.whole_window
        self._news = self._news if whole else []
        below = self._box.completions(width) if self._dialog is None else indented(self._news)
        if self._dialog is None and (remark := "Ctrl-C again to quit" if self._box.quitting else self._box.remark):
            below = indented(wrapped([[(DIM, remark)]], width - 2))
        self._below.lines = below[: height // 2] or indented([self.status.line(width - 2)])
        room = height - len(self._below.lines) - 1
        if self._shows_box():
            room -= self._box.window.preferred_height(width + 1, height).preferred
        self._asking.lines, self._asking.cursor = [], None
        if dialog := self._dialog:
            inner = width - len(BAR)
            lines = [
                [(dialog.colour, BAR), *filled(line, inner)]
                for line in self._dialog_lines(dialog, inner, room + 1 if whole else room - 2)
            ]
            self._asking.lines = [*lines, *[[]] * self._shows_box()]
            self._asking.cursor = dialog.cursor and (dialog.cursor[0], dialog.cursor[1] + len(BAR))
        live = [] if self._dialog else [*self.live(width, room), *self._queued(width)]
        self._above.lines = [*live, *([[]] if (live or not self._after_gap) and not whole else [])][-max(room, 1) :]

    def _dialog_lines(self, dialog: Dialog[Any], width: int, room: int) -> list[Line]:
        if isinstance(dialog, Choice) and dialog.body and len(dialog.lines(width, room)) > room:
            # Nobody should answer for text that was cut off, and scrollback has room for all of it.
            self.gap()
            self.print(wrapped(dialog.body, width))
            dialog.body = []
        return dialog.lines(width, room)[: max(room, 1)]

    def _queued(self, width: int) -> list[Line]:
        return queued_lines("next", [entry.text for entry in self.queue if entry.echo], width)
