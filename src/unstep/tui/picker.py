"""A list to choose from, which can filter, unfold and preview."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from unstep.tui.dialogs import CANCEL, ENTER, Dialog, edited, key_hints
from unstep.tui.faults import explained
from unstep.tui.lines import (
    ACCENT,
    BAD,
    BOLD,
    DIM,
    PLAIN,
    Line,
    cells,
    clip,
    indented,
    padded,
    styled,
    width_of,
    wrapped,
)

T = TypeVar("T")

MOST_ROWS = 10
MOST_PREVIEW_ROWS = 24
DETAIL_SHARE = 0.5  # of the width, when the labels need the rest
PREVIEW_DELAY = 0.03  # a held arrow key passes over rows without starting a preview for each
STALE_SECONDS = 0.15  # the last row's preview stays this long, so that a quick one replaces it without a blink
_MOVES = {"up": -1, "c-p": -1, "down": 1, "c-n": 1}


@dataclass(eq=False)
class Option(Generic[T]):
    """A row of a list, with the rows that it unfolds to."""

    value: T
    label: str
    detail: str = ""
    children: "Sequence[Option[T]]" = ()
    keywords: str = ""  # what the filter matches besides the label


class Picker(Dialog[T]):
    """With `search`, typing filters the list. Without it, a digit or one of `shortcuts` chooses at once."""

    def __init__(
        self,
        title: str,
        options: Sequence[Option[T]],
        *,
        selected: int = 0,
        search: bool = False,
        optional: bool = False,
        intro: Sequence[Line] = (),
        preview: Callable[[T], Awaitable[list[Line]]] | None = None,
        unfolds: str = "",
        shortcuts: Mapping[str, str] | None = None,
        typed: Callable[[str], Option[T]] | None = None,
    ) -> None:
        super().__init__()
        self.title, self.options, self.intro, self.search = title, options, intro, search
        self.optional = optional
        self.shortcut = ""  # the one that chose the answer, if any did
        self._preview, self._unfolds, self._shortcuts, self._typed = preview, unfolds, shortcuts or {}, typed
        self._query = ""
        self._open: set[Option[T]] = set()
        self._parents = {child: option for option in options for child in option.children}
        self._rows = list(options)
        self._start = self._index = selected % len(options) if options else 0
        self._top = self._scroll = self._page = 0
        self._previews: dict[Option[T], list[Line]] = {}
        self._shown: list[Line] = []
        self._loading: asyncio.Task[None] | None = None
        self.on_change: Callable[[], None] = lambda: None

    def follow(self, earlier: "Picker[T]") -> None:
        """Start where the user was in a list that this one replaces."""
        unfolded = {option.label for option in earlier._open}
        self._open = {option for option in self.options if option.label in unfolded}
        self._list()
        self._index = min(earlier._index, len(self._rows) - 1)
        parent = earlier._parents.get(earlier._rows[earlier._index])
        for row, option in enumerate(self._rows):
            if parent and option.label == parent.label:  # stay in it for as long as any of it is left
                self._index = min(self._index, row + len(option.children))

    def _filter(self, query: str) -> None:
        self._query = query
        self._list()
        newest_last = self._start == len(self.options) - 1 and not self._typed
        self._index = self._start if not query else max(len(self._rows) - 1, 0) if newest_last else 0

    def press(self, key: str, data: str) -> None:
        self._scroll = self._scroll if key in ("pageup", "pagedown") else 0
        if key in CANCEL:
            self.finish(None)
        elif self.search and (query := edited(self._query, key, data)) != self._query:
            self._filter(query)
        elif self._rows:
            self._navigate(key)

    def _navigate(self, key: str) -> None:
        option, last = self._rows[self._index], len(self._rows) - 1
        if key in ENTER or key in self._shortcuts:
            self.shortcut = "" if key in ENTER else key
            self.finish(option.value)
        elif self._numbered and key in "123456789" and int(key) <= len(self._rows):
            self.finish(self._rows[int(key) - 1].value)
        elif key in _MOVES:
            self._index = (self._index + _MOVES[key]) % len(self._rows)
        elif key in ("home", "end"):
            self._index = 0 if key == "home" else last
        elif key in ("pageup", "pagedown"):
            self._turn_page(1 if key == "pagedown" else -1)
        elif key in ("right", "left", "c-i"):
            self._unfold(
                option, key == "right" or (key == "c-i" and self._parents.get(option, option) not in self._open)
            )

    def _turn_page(self, direction: int) -> None:
        if len(self._shown) > self._page > 0:
            self._scroll = min(max(self._scroll + direction * self._page, 0), len(self._shown) - self._page)
        else:
            self._index = min(max(self._index + direction * MOST_ROWS, 0), len(self._rows) - 1)

    def _unfold(self, option: Option[T], opening: bool) -> None:
        if opening:
            self._open.add(option)
        else:
            option = self._parents.get(option, option)
            self._open.discard(option)
        self._list()
        if option in self._rows:
            self._index = self._rows.index(option)
            self._top = max(self._top, min(self._index, self._index + len(option.children) + 1 - MOST_ROWS))

    def _list(self) -> None:
        self._rows = []
        for option in self.matching(self._query):
            self._rows += [option, *option.children] if option in self._open else [option]

    def matching(self, query: str) -> list[Option[T]]:
        words = query.casefold().split()
        texts = ((option, f"{option.label} {option.keywords}".casefold()) for option in self.options)
        found = [option for option, text in texts if all(word in text for word in words)]
        if self._typed and len(words) == 1 and all(option.label != query.strip() for option in found):
            found.append(self._typed(query.strip()))
        return found

    @property
    def _numbered(self) -> bool:
        return not (self.search or self._shortcuts) and len(self.options) < 10

    def lines(self, width: int, height: int) -> list[Line]:
        head = [self._heading(width), *wrapped(self.intro, width)]
        hints = key_hints(self._hints(), width)
        room = max(height - len(head) - len(hints), 1)
        rows = self._list_lines(width, min(MOST_ROWS, max(room // 3, 3) if self._preview else room))
        return [*head, *rows, *hints, *self._preview_lines(min(room - len(rows), MOST_PREVIEW_ROWS))]

    def _heading(self, width: int) -> Line:
        line: Line = [(BOLD, self.title)]
        if self.search:
            line += [(PLAIN, "  "), (ACCENT, self._query)]
            self.cursor = (0, min(width_of(line), width - 1))
            line += [] if self._query else [(DIM, "type to filter")]
        if len(self._rows) > MOST_ROWS:
            line.append((DIM, f"  {self._index + 1:,}/{len(self._rows):,}"))
        return line

    def _hints(self) -> dict[str, str]:
        unfold = {"→": self._unfolds} if self._parents else {}
        return {"↑↓": "move", **unfold, **self._shortcuts, "Enter": "choose", "Esc": "back"}

    def _list_lines(self, width: int, room: int) -> list[Line]:
        if not self._rows:
            return [[(DIM, "  Nothing matches.")]]
        self._top = max(min(self._top, self._index, len(self._rows) - room), self._index - room + 1, 0)
        visible = self._rows[self._top : self._top + room]
        labels = [self._label(option, self._top + row) for row, option in enumerate(visible)]
        details = max(cells(option.detail) for option in visible)
        column = min(max(map(width_of, labels)), width - 2 - min(details, int(width * DETAIL_SHARE)))
        return [
            clip([*padded(label, column), (DIM, f"  {option.detail}")] if option.detail else label, width)
            for label, option in zip(labels, visible, strict=True)
        ]

    def _label(self, option: Option[T], index: int) -> Line:
        chosen = index == self._index
        prefix = f"{index + 1}. " if self._numbered else "    " if option in self._parents else ""
        return [
            (ACCENT, "❯ " if chosen else "  "),
            (DIM, prefix),
            (f"{ACCENT} {BOLD}" if chosen else PLAIN, option.label),
        ]

    def _preview_lines(self, room: int) -> list[Line]:
        if not self._preview or not self._rows or room < 3:
            return []
        option = self._rows[self._index]
        if option in self._previews:
            self._shown = self._previews[option]
        elif self._loading is None:
            self._loading = asyncio.create_task(self._load(self._preview))
        self._page = room - 2
        lines = self._shown[self._scroll : self._scroll + self._page]
        if (below := len(self._shown) - self._scroll - len(lines)) > 0:
            lines.append([(DIM, f"… {below:,} more (PgDn)")])
        return [[], *indented(lines)]

    async def _load(self, preview: Callable[[T], Awaitable[list[Line]]]) -> None:
        """One preview at a time, always of the row that is selected now."""
        slow = asyncio.get_running_loop().call_later(STALE_SECONDS, self._show_waiting)
        await asyncio.sleep(PREVIEW_DELAY)
        if self._rows and not self.answer.done():
            option = self._rows[self._index]
            try:
                self._previews[option] = await preview(option.value)
            except Exception as error:
                self._previews[option] = styled(explained(error).message, BAD)
        slow.cancel()
        self._loading = None
        self.on_change()

    def _show_waiting(self) -> None:
        self._shown = [[(DIM, "Loading the diff…")]]
        self.on_change()
