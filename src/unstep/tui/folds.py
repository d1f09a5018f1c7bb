"""Output of which only a few rows are printed, and which Ctrl-O opens."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from unstep.core.text import counted
from unstep.tui.lines import DIM, Line, clip, text_of, wrapped

KEPT = 200
ROWS_A_LINE = 3


@dataclass
class Fold:
    """`lines` gives the first so many, or with None all of them."""

    step: int | None
    heading: Line
    length: int
    lines: Callable[[int | None], list[Line]]
    hidden: bool = False  # some of it has not been shown

    @classmethod
    def of(cls, step: int | None, heading: Line, lines: list[Line]) -> "Fold":
        return cls(step, heading, len(lines), lambda most: lines[:most])


class Folds(deque[Fold]):
    """The newest ones."""

    def __init__(self, opener: str) -> None:
        super().__init__(maxlen=KEPT)
        self._opener = opener

    def add(self, fold: Fold, rows: int, width: int, *, last: bool = False, wrap: bool = True) -> list[Line]:
        """Its first rows or its last, with a note of how to see the rest."""
        self.append(fold)
        if not rows:
            return []
        cut = fold.length > rows + 1
        kept = fold.lines(None) if not cut else fold.lines(None)[-rows:] if last else fold.lines(rows)
        edge = 0 if last else -1
        while cut and kept[1:] and text_of(kept[edge]).strip() in ("", "…"):  # the note takes the place of a gap
            del kept[edge]
        longest = max(ROWS_A_LINE * width - 20, width)
        # The last line of a command's output is often its verdict, or the sandbox's.
        shown = [clip(line, longest if wrap or line is kept[-1] else width) for line in kept]
        fold.hidden = cut or any(line[-1:] == [(DIM, "…")] for line in shown)
        note: list[Line] = [[(DIM, f"… {counted(fold.length - len(kept), 'more line')} ({self._opener})")]] * cut
        return [*note, *wrapped(shown, width)] if last else [*wrapped(shown, width), *note]
