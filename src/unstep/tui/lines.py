"""Styled lines, the one form in which anything reaches the terminal."""

import re
from collections.abc import Iterable, Iterator

from prompt_toolkit.utils import get_cwidth

from unstep.core.text import printable

Fragment = tuple[str, str]  # a prompt_toolkit style, and text
Line = list[Fragment]

# Text takes its colours from the terminal's own palette, so that its light or dark theme decides what is legible.
# The classes let the theme replace the two that are faint on white.
PLAIN = ""
BOLD = "bold"
DIM = "dim"
ACCENT = "ansicyan class:accent"
GOOD = "ansigreen"
BAD = "ansired"
WARN = "ansiyellow class:warning"

# A line of code has this on the fragment that ends its gutter. That fragment's background runs to the right edge.
GUTTER = "class:gutter"
BAR = "┃ "  # down the left of whatever takes keys now

DOT: Fragment = (DIM, " · ")
_WORDS = re.compile(r" +|[^ ]+")
_CODE_BREAKS = (re.compile(r".*\S +(?=\S)"), re.compile(r".*[^\w\s](?=\w)"))  # the last space, or else punctuation


def styled(text: str, style: str = PLAIN) -> list[Line]:
    return [[(style, line)] for line in printable(text).split("\n")]


def safe(line: Line) -> Line:
    """Whoever wrote the text, it stays on its line and the terminal obeys none of it."""
    return [(style, printable(text).replace("\n", "\\n").replace("\t", "    ")) for style, text in line]


def text_of(line: Line) -> str:
    return "".join(text for _, text in line)


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def width_of(line: Line) -> int:
    return sum(cells(text) for _, text in safe(line))


def joined(parts: Iterable[Line], between: Fragment = DOT) -> Line:
    line: Line = []
    for part in filter(None, parts):
        line += [between, *part] if line else part
    return line


def indented(lines: Iterable[Line], spaces: int = 2) -> list[Line]:
    return [[(PLAIN, " " * spaces), *line] if line else [] for line in lines]


def _fitting(text: str, room: int) -> str:
    if text[:room].isascii():
        return text[:room]
    used = 0
    for index, character in enumerate(text):
        used += get_cwidth(character)
        if used > room:
            return text[:index]
    return text


def clip(line: Line, width: int) -> Line:
    line = safe([(style, text[: 8 * width + 8]) for style, text in line])
    if sum(cells(text) for _, text in line) <= width:
        return line
    kept: Line = []
    room = max(width - 1, 0)
    for style, text in line:
        head = _fitting(text, room)
        kept.append((style, head))
        if head != text:
            break
        room -= cells(head)
    return [*kept, (DIM, "…")]


def background(line: Line) -> str:
    return next((style for style, _ in line if GUTTER in style), PLAIN)


def padded(line: Line, width: int) -> Line:
    line = clip(line, width)
    return [*line, (background(line), " " * (width - width_of(line)))]


def filled(line: Line, width: int) -> Line:
    """Padded only if that shows."""
    return padded(line, width) if background(line) else line


def unwrapped(line: Line) -> Line:
    """To be cut at the edge, as a diff's context is."""
    return [(GUTTER, ""), *line]


def _slice(line: Line, start: int, end: int) -> Iterator[Fragment]:
    for style, text in line:
        if piece := text[max(start, 0) : max(end, 0)]:
            yield style, piece
        start, end = start - len(text), end - len(text)


def _code_row_length(text: str, room: int) -> int:
    most = len(_fitting(text, room)) or 1
    if most == len(text):
        return most
    breaks = (match.end() for pattern in _CODE_BREAKS if (match := pattern.match(text[: most + 1])))
    return next((end for end in breaks if end > most // 2), most)


def _wrap_code(line: Line, width: int) -> list[Line]:
    """Keep the gutter clear, and go on further in than the code began, so that its indentation can still be read."""
    end = 1 + next(index for index, (style, _) in enumerate(line) if GUTTER in style)
    if line[end - 1][0].strip() == GUTTER:  # with no tint it is only context, which is not worth a second row
        return [clip(line, width)]
    margin, code = line[:end], safe(line[end:])
    text = text_of(code)
    hang = min(len(text) - len(text.lstrip(" ")) + 2, (width - width_of(margin)) // 3)
    blank = [*((style, " " * cells(piece)) for style, piece in margin), (background(line), " " * hang)]
    rows: list[Line] = []
    start = 0
    while start < len(text):
        room = max(width - width_of(margin), 2)
        stop = start + _code_row_length(text[start : start + 4 * room], room)
        rows.append([*margin, *_slice(code, start, stop)])
        margin, start = blank, stop
    return rows or [line]


def _pieces(line: Line, most: int) -> Iterator[Fragment]:
    for style, text in safe(line):
        for word in _WORDS.findall(text):
            start = 0
            while start < len(word):
                piece = _fitting(word[start : start + 4 * most], most) or word[start]
                start += len(piece)
                yield style, piece


def wrap(line: Line, width: int, hang: int | None = None) -> list[Line]:
    """Break at spaces. Later rows are indented by `hang`, or else as the first one is."""
    if width_of(line) <= width:
        return [line]
    if background(line):
        return _wrap_code(line, width)
    if hang is None:
        hang = len(text_of(line)) - len(text_of(line).lstrip(" "))
    hang = min(hang, width // 2)
    rows: list[Line] = [[]]
    used = 0
    for style, piece in _pieces(line, max(width - hang, 1)):
        if used + cells(piece) > width:
            if piece.isspace():
                used = width
                continue
            rows.append([(PLAIN, " " * hang)])
            used = hang
        rows[-1].append((style, piece))
        used += cells(piece)
    return rows


def wrapped(lines: Iterable[Line], width: int) -> list[Line]:
    return [row for line in lines for row in wrap(line, width)]


def flowed(parts: Iterable[Line], width: int, between: Fragment = DOT) -> list[Line]:
    """As many whole parts on each row as fit."""
    rows: list[Line] = []
    for part in filter(None, parts):
        if rows and width_of([*rows[-1], between, *part]) <= width:
            rows[-1] = [*rows[-1], between, *part]
        else:
            rows += wrap(part, width, 2)
    return rows


def table(rows: Iterable[tuple[str, str]], width: int, style: str = ACCENT, *, least: int = 0) -> list[Line]:
    """Names in one column, and what they mean in the next."""
    rows = list(rows)
    column = min(max([least, *(cells(name) for name, _ in rows)]), width // 3) + 2
    lines: list[Line] = []
    for name, meaning in rows:
        if cells(name) + 2 > column:
            lines.append([(style, name)])
            name = ""
        lines += wrap([*padded([(style, name)], column), (PLAIN, meaning)], width, column)
    return lines
