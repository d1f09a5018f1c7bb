"""Text that is too long to print, shown a page at a time and gone when it is closed."""

from collections.abc import Sequence

from unstep.tui.dialogs import CANCEL, ENTER, Dialog, key_hints
from unstep.tui.lines import BOLD, DIM, Line, clip, width_of, wrapped


class Scroll:
    """A window onto some lines."""

    def __init__(self, lines: Sequence[Line] = ()) -> None:
        self.lines = lines
        self.page = 1
        self.top = 0
        self._wrapped: tuple[int, list[Line]] = (0, [])

    @property
    def length(self) -> int:
        return len(self._wrapped[1])

    @property
    def below(self) -> int:
        return max(self.length - self.top - self.page, 0)

    def move(self, rows: int) -> None:
        self.top = max(min(self.top + rows, self.length - self.page), 0)

    def rows(self, width: int, height: int) -> list[Line]:
        if self._wrapped[0] != width:
            self._wrapped = width, wrapped(self.lines, width)
        self.page = max(height, 1)
        self.move(0)
        return self._wrapped[1][self.top : self.top + self.page]


class Pager(Dialog[None]):
    """It has the keys of `less`."""

    whole_window = True

    def __init__(self, title: str, lines: Sequence[Line]) -> None:
        super().__init__()
        self.title = title
        self.scroll = Scroll(lines)

    def lines(self, width: int, height: int) -> list[Line]:
        scroll = self.scroll
        hints = key_hints({"↑↓ PgUp PgDn": "scroll", "Esc": "back"}, width)
        rows = scroll.rows(width, height - 3 - len(hints))
        place: Line = [(DIM, f"  {scroll.top + 1:,}-{scroll.top + len(rows):,} of {scroll.length:,}")]
        if len(rows) == scroll.length:
            place, hints = [], key_hints({"Esc": "back"}, width)
        return [
            [*clip([(BOLD, self.title)], width - width_of(place)), *place],
            [],
            *rows,
            *[[]] * (height - 2 - len(rows) - len(hints)),
            *hints,
        ]

    def press(self, key: str, data: str) -> None:
        page, whole = self.scroll.page, self.scroll.length
        moves = {
            ("down", "j", "c-n"): 1,
            ("up", "k", "c-p"): -1,
            ("pagedown", " ", "f", "c-f"): page,
            ("pageup", "b", "c-b"): -page,
            ("end", "G"): whole,
            ("home", "g"): -whole,
        }
        if key in (*CANCEL, *ENTER, "q", "left"):
            self.finish(None)
        self.scroll.move(next((rows for keys, rows in moves.items() if key in keys), 0))
