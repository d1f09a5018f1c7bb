"""Prints above a running prompt_toolkit application without flicker.

`patch_stdout` flushes the erase, the text and the new frame separately. Here all three go out in one write,
inside synchronized output.

A tall, wide frame cannot survive a resize in a terminal that rewraps its lines, so those go on the alternate screen.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.layout.screen import Screen
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Attrs, BaseStyle

from unstep.tui.lines import Line, background, safe

BEGIN_FRAME = "\x1b[?2026h"
END_FRAME = "\x1b[?2026l"
ERASE_DOWN = "\x1b[K\x1b[C\x1b[J\b"  # from the top left corner, tmux would save what is erased in its scrollback


@cache
def _attributes(theme: BaseStyle, style: str) -> Attrs:
    return theme.get_attrs_for_style_str(style)


class Scrollback:
    """Lines that wait to be printed above the application."""

    def __init__(self, app: Application[Any], theme: Callable[[], BaseStyle]) -> None:
        self._app, self._theme = app, theme
        self._pending: list[Line] = []
        self.wants_alternate = False  # for the next frame
        self._holding = self._alternate = False
        self._frame: tuple[Screen, Point] | None = None  # the last one, and its cursor
        self._size = Size(0, 0)
        self._flush = app.output.flush
        app.output.flush = self._flush_unless_holding  # type: ignore[method-assign]
        if isinstance(app.output, Vt100_Output):
            app.output.erase_down = partial(app.output.write_raw, ERASE_DOWN)  # type: ignore[method-assign]
        app.before_render += self._begin
        app.after_render += self._end

    def add(self, lines: Sequence[Line]) -> None:
        self._pending += lines
        self._app.invalidate()

    def _flush_unless_holding(self) -> None:
        if not self._holding:
            with suppress(OSError):  # the terminal has hung up, and reading from it will end the application
                self._flush()

    def _begin(self, app: Application[Any]) -> None:
        wanted, output = self.wants_alternate and not app.is_done, app.output
        rewrapped = 0 if self._alternate else self._rewrapped_rows()
        resized = self._alternate and output.get_size() != self._size
        printing = bool(self._pending) and not (wanted and self._alternate)
        if printing or rewrapped or resized or wanted != self._alternate:
            self._holding = True
            output.write_raw(BEGIN_FRAME)
            app.renderer.erase()
            output.cursor_up(rewrapped)
            output.erase_down()
            if self._alternate and not wanted:
                output.quit_alternate_screen()
            if printing:
                self._write_pending()
            if wanted and not self._alternate:
                output.enter_alternate_screen()
            if wanted:
                output.cursor_goto(0, 0)
                output.erase_down()
            self._alternate = wanted

    def _rewrapped_rows(self) -> int:
        """The rows that the last frame has gained above the cursor, now that the window is narrower.

        Only for tmux, which is known to rewrap. In a terminal that does not, erasing them would eat scrollback.
        """
        columns = self._app.output.get_size().columns
        if self._frame is None or "TMUX" not in os.environ or columns >= self._size.columns:
            return 0
        screen, cursor = self._frame
        rows = (screen.data_buffer[y] for y in range(cursor.y))
        ends = (max((x for x, cell in row.items() if cell.char != " "), default=0) for row in rows)
        return sum(x // columns for x in (*ends, cursor.x))

    def _end(self, app: Application[Any]) -> None:
        screen = app.renderer.last_rendered_screen
        self._frame = (screen, screen.get_cursor_position(app.layout.current_window)) if screen else None
        self._size = app.output.get_size()
        if self._holding:
            self._holding = False
            app.output.write_raw(END_FRAME)
            app.output.flush()

    def _write_pending(self) -> None:
        output, depth, theme = self._app.output, self._app.color_depth, self._theme()
        lines, self._pending = self._pending, []
        for line in lines:
            current = ""
            for style, text in safe(line):
                if text and style != current:
                    output.set_attributes(_attributes(theme, style), depth)
                    current = style
                output.write(text)
            if fill := background(line):  # erasing paints it, with no spaces to copy or to rewrap
                output.set_attributes(_attributes(theme, current := fill), depth)
                output.erase_end_of_line()
            if current:
                output.reset_attributes()
            output.write_raw("\r\n")
