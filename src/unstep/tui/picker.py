"""A list to choose from, which can filter, unfold and preview."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Generic, NamedTuple, TypeVar

from unstep.tui.dialogs import CANCEL, ENTER, Dialog, edited, key_hints
from unstep.tui.faults import explained
from unstep.tui.lines import ACCENT, BAD, BOLD, DIM, PLAIN, Line, clip, filled, padded, styled, width_of, wrap, wrapped
from unstep.tui.pager import Scroll
from unstep.tui.theme import BAND

T = TypeVar("T")

MOST_ROWS = 12
BESIDE = 100  # from this width on, the preview is beside the list and not below it
LIST_SHARE = 0.46  # of the width, beside a preview
WIDEST_LIST = 72
DETAIL_SHARE = 0.5  # of the list's width, when the labels need the rest
PREVIEW_DELAY = 0.03  # a held arrow key passes over rows without starting a preview for each
STALE_SECONDS = 0.15  # the last row's preview stays this long, so that a quick one replaces it without a blink
_MOVES = {"up": -1, "c-p": -1, "down": 1, "c-n": 1}


class Look(NamedTuple):
    """A row in colour."""

    label: Line
    detail: Line


@dataclass(eq=False)
class Option(Generic[T]):
    """A row of a list, with the rows that it unfolds to. What is a function is worked out only if it is needed."""

    value: T
    label: str
    detail: str = ""
    children: "Callable[[], Sequence[Option[T]]] | None" = None
    keywords: str = ""  # what the filter matches besides the label
    key: str = ""  # chooses it at once, in place of its position's digit
    paint: Callable[[], Look] | None = None

    @cached_property
    def unfolded(self) -> "Sequence[Option[T]]":
        return self.children() if self.children else ()

    @cached_property
    def look(self) -> Look:
        return self.paint() if self.paint else Look([(PLAIN, self.label)], [(DIM, self.detail)] * bool(self.detail))

    def matches(self, words: Sequence[str]) -> bool:
        text = f"{self.label} {self.keywords}".casefold()
        return all(word in text for word in words)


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
        chooses: str = "choose",
        shortcuts: Mapping[str, str] | None = None,
        typed: Callable[[str], Option[T]] | None = None,
    ) -> None:
        super().__init__()
        self.title, self.options, self.intro, self.search = title, options, intro, search
        self.optional, self.whole_window = optional, preview is not None
        self.shortcut = ""  # the one that chose the answer, if any did
        self._preview, self._shortcuts, self._typed = preview, shortcuts or {}, typed
        self._unfolds, self._chooses = unfolds, chooses
        self._query = ""
        self._open: set[Option[T]] = set()
        self._parents: dict[Option[T], Option[T]] = {}
        self._rows = list(options)
        self._start = self._index = selected % len(options) if options else 0
        self._top = 0
        self._scrolls = False
        self._previews: dict[Option[T], Scroll] = {}
        self._shown = Scroll()
        self._loading: asyncio.Task[None] | None = None
        self.on_change: Callable[[], None] = lambda: None
        numbered = not (search or shortcuts or any(option.key for option in options)) and len(options) < 10
        self.keys = {option: str(n) if numbered else option.key for n, option in enumerate(options, 1)}

    def follow(self, earlier: "Picker[T]") -> None:
        """Start where the user was in a list that this one replaces."""
        unfolded = {option.label for option in earlier._open}
        self._open = {option for option in self.options if option.label in unfolded}
        self._list()
        self._index = min(earlier._index, len(self._rows) - 1)
        parent = earlier._parents.get(earlier._rows[earlier._index])
        for row, option in enumerate(self._rows):
            if parent and option.label == parent.label:  # stay in it for as long as any of it is left
                self._index = min(self._index, row + len(option.unfolded))

    def repaint(self) -> None:
        """What the rows stand for may have changed."""
        for option in (*self.options, *self._parents):
            vars(option).pop("look", None)
        self._previews.clear()

    def _filter(self, query: str) -> None:
        self._query = query
        self._open.clear()
        self._list()
        newest_last = self._start > 0 and self._preview is not None
        self._index = self._start if not query.strip() else max(len(self._rows) - 1, 0) if newest_last else 0

    def press(self, key: str, data: str) -> None:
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
        elif keyed := [each for each, its in self.keys.items() if its == key]:
            self.finish(keyed[0].value)
        elif key in _MOVES:
            self._index = (self._index + _MOVES[key]) % len(self._rows)
        elif key in ("home", "end"):
            self._index = 0 if key == "home" else last
        elif key in ("pageup", "pagedown"):
            self._turn_page(1 if key == "pagedown" else -1)
        elif key == "left" or (key == "c-i" and (option in self._open or not option.unfolded)):
            self._fold(option if option in self._open else self._parents.get(option, option))
        elif key in ("right", "c-i") and option.unfolded:
            self._unfold(option)

    def _turn_page(self, direction: int) -> None:
        if self._shown.length > self._shown.page:
            self._shown.move(direction * self._shown.page)
        else:
            self._index = min(max(self._index + direction * MOST_ROWS, 0), len(self._rows) - 1)

    def _fold(self, option: Option[T]) -> None:
        self._open.discard(option)
        self._list()
        self._index = self._rows.index(option)

    def _unfold(self, option: Option[T]) -> None:
        self._index += option in self._open  # a second press goes in
        self._open.add(option)
        self._list()
        self._top = max(self._top, min(self._index, self._index + len(option.unfolded) + 1 - MOST_ROWS))

    def _list(self) -> None:
        words = self._query.casefold().split()
        self._rows = []
        for option in self.options:
            found = [] if option.matches(words) else [child for child in option.unfolded if child.matches(words)]
            if found or option.matches(words):
                self._rows += self._walk(option, found)
        if self._typed and len(words) == 1 and all(option.label != self._query.strip() for option in self._rows):
            self._rows.append(self._typed(self._query.strip()))

    def _walk(self, option: Option[T], found: Sequence[Option[T]] = ()) -> Iterator[Option[T]]:
        yield option
        for child in option.unfolded if option in self._open else found:
            self._parents[child] = option
            yield from self._walk(child)

    def matching(self, query: str) -> list[Option[T]]:
        self._filter(query)
        return self._rows

    def lines(self, width: int, height: int) -> list[Line]:
        title = [] if self.search else wrapped([[(BOLD, self.title)]], width)[: max(height // 2, 1)]
        intro = [*wrapped(self.intro, width), *[[]] * bool(self._preview or self.intro)]
        hints = [[], *key_hints(self._hints(), width)]
        room = max(height - (len(title) or 1) - len(intro) - len(hints), 1)
        if self._preview:
            middle = self._beside(width, room) if width >= BESIDE else self._above(width, room)
            middle += [[]] * (room - len(middle))
        else:
            middle = self._list_lines(width, min(MOST_ROWS, room))
        *above, last = title or [self._search_line(width)]
        place: Line = [(DIM, f"  {self._index + 1:,}/{len(self._rows):,}")] * self._scrolls
        return [*above, [*last, *place], *intro, *middle, *hints]

    def _above(self, width: int, room: int) -> list[Line]:
        share = room // 3 if self._unfolds else 2 * room // 3 if any(self.keys.values()) else room // 2
        rows = self._list_lines(width, min(MOST_ROWS, max(share, 3)))
        preview = self._preview_lines(width, room - len(rows) - 1)
        return [*rows, *([[(DIM, "─" * width)], *preview] if preview else [])]

    def _beside(self, width: int, room: int) -> list[Line]:
        column = min(int(width * LIST_SHARE), WIDEST_LIST)
        if not self._unfolds and len(self.options) <= room:
            needed = max(width_of([*self._label(each), *each.look.detail]) for each in self.options)
            column = min(column, needed + 4)
        rows, preview = self._list_lines(column, room), self._preview_lines(width - column - 3, room)
        rows += [[]] * (room - len(rows))
        pairs = zip_longest(rows, preview, fillvalue=Line())
        return [[*padded(row, column), (DIM, " │ "), *line] for row, line in pairs]

    def _search_line(self, width: int) -> Line:
        line: Line = [(BOLD, self.title), (PLAIN, "  "), (ACCENT, self._query)]
        self.cursor = (0, min(width_of(line), width - 1))
        return line if self._query else [*line, (DIM, "type to filter")]

    def _hints(self) -> dict[str, str]:
        unfold = {"→": self._unfolds} if self._unfolds else {}
        shortcuts = {key.replace(" ", "Space"): meaning for key, meaning in self._shortcuts.items()}
        return {"↑↓": "move", **unfold, **shortcuts, "Enter": self._chooses, "Esc": "back"}

    def _list_lines(self, width: int, room: int) -> list[Line]:
        self._scrolls = len(self._rows) > room
        if not self._rows:
            return [[(DIM, "  Nothing matches.")]]
        self._top = max(min(self._top, self._index, len(self._rows) - room), self._index - room + 1, 0)
        visible = self._rows[self._top : self._top + room]
        labels = [self._label(option) for option in visible]
        details = [option.look.detail for option in visible]
        widest = max(width_of(label) if detail else 0 for label, detail in zip(labels, details, strict=True))
        details = [clip(detail, max(int(width * DETAIL_SHARE), width - 2 - widest)) for detail in details]
        column = min(widest, width - 2 - max(map(width_of, details)))
        lines = []
        for option, label, detail in zip(visible, labels, details, strict=True):
            edge = width - 2 - width_of(detail) if self._preview else column  # with a preview, details go to the right
            line = [*padded(label, edge), (PLAIN, "  "), *detail] if detail else label
            if option is not self._rows[self._index]:
                lines.append(clip(line, width))
            elif self._preview:
                lines.append([(f"{BAND} {style}", text) for style, text in padded(line, width)])
            else:  # nobody should choose what they cannot read to its end
                lines += wrap(line, width, width_of(label[:2]))
        return lines

    def _label(self, option: Option[T]) -> Line:
        chosen, key = option is self._rows[self._index], self.keys.get(option)
        depth, above = 0, option
        while parent := self._parents.get(above):
            depth, above = depth + 1, parent
        label = option.look.label
        if chosen:
            label = [(f"{ACCENT} {BOLD}" if style in (PLAIN, DIM) else style, text) for style, text in label]
        return [(ACCENT, "❯ " if chosen else "  "), (DIM, f"{key}. " if key else "  " * depth), *label]

    def _preview_lines(self, width: int, room: int) -> list[Line]:
        if not self._preview or not self._rows or room < 3:
            return []
        option = self._rows[self._index]
        if option in self._previews:
            self._shown = self._previews[option]
        elif self._loading is None:
            self._loading = asyncio.create_task(self._load(self._preview))
        lines = [filled(line, width) for line in self._shown.rows(width, room - 1)]
        return lines + [[(DIM, f"… {self._shown.below:,} more (PgDn)")]] * bool(self._shown.below)

    async def _load(self, preview: Callable[[T], Awaitable[list[Line]]]) -> None:
        """One preview at a time, always of the row that is selected now."""
        slow = asyncio.get_running_loop().call_later(STALE_SECONDS, self._show_waiting)
        await asyncio.sleep(PREVIEW_DELAY)
        if self._rows and not self.answer.done():
            option = self._rows[self._index]
            try:
                self._previews[option] = Scroll(await preview(option.value))
            except Exception as error:
                self._previews[option] = Scroll(styled(explained(error).message, BAD))
        slow.cancel()
        self._loading = None
        self.on_change()

    def _show_waiting(self) -> None:
        self._shown = Scroll([[(DIM, "Loading the diff…")]])
        self.on_change()
