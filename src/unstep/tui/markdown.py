"""Markdown as it streams: finished blocks are rendered once, and only the unfinished one is redrawn."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, ListItem, Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax, SyntaxTheme, TokenType
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from unstep.core.text import printable
from unstep.tui.lines import ACCENT, Line, styled, text_of, wrap
from unstep.tui.syntax import token_style

MOST_HIGHLIGHTED = 50_000  # characters; beyond it, lexing would hold up the keyboard
TAIL_CHARACTERS = 3000

# With HTML on, `Vec<String>` would lose its parameter. A link's definition may come after its block is printed.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
_THEME = Theme(
    {
        **{f"markdown.h{level}": "bold" for level in range(2, 7)},
        "markdown.h1": "bold underline",
        "markdown.code": Style(meta={"style": ACCENT}),
        "markdown.code_block": "none",
        "markdown.block_quote": "dim",
        "markdown.item.bullet": "dim",
        "markdown.link": "none",
        "markdown.link_url": "underline",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
    }
)
_CONSOLE = Console(theme=_THEME, legacy_windows=False)


class _CodeTheme(SyntaxTheme):
    """The colours of a diff's code. They follow the terminal's background, so rich carries only their names."""

    def get_style_for_token(self, token_type: TokenType) -> Style:
        return Style(meta={"style": token_style(token_type)})

    def get_background_style(self) -> Style:
        return Style.null()


class _Heading(Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Code(CodeBlock):
    """No background, margin or padding, so that code copies out of the terminal as it was written."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield _highlighted(self.text.plain, self.lexer_name)


class _Rule(MarkdownElement):
    """Short, because a rule of the full width breaks in two when the window narrows."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("───", "dim")


class _Item(ListItem):
    def render_number(self, console: Console, options: ConsoleOptions, number: int, last_number: int) -> RenderResult:
        column = len(f" {last_number - 1}. ")
        lines = console.render_lines(self.elements, options.update(width=options.max_width - column), pad=False)
        for index, line in enumerate(lines):
            yield from (Segment(f"{'' if index else f'{number}. ':>{column}}"), *line, Segment.line())


class _Table(TableElement):
    """A cell that is too wide goes on below, where rich would cut it."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Document(Markdown):
    elements: ClassVar = {
        **Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "hr": _Rule,
        "list_item_open": _Item,
        "table_open": _Table,
    }

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = tokens
        for token in tokens:
            token.children = token.children and list(_tidied(token.children))


def _tidied(inline: Sequence[Token]) -> Iterator[Token]:
    """Keep the author's line breaks, and show a bare address once."""
    for token in inline:
        if token.markup != "autolink":
            yield token.copy(type="hardbreak") if token.type == "softbreak" else token


def _highlighted(code: str, language: str) -> Text:
    code = code.rstrip("\n")
    if len(code) > MOST_HIGHLIGHTED:
        return Text(code)
    text = Syntax(code, language or "text", theme=_CodeTheme()).highlight(code)
    text.rstrip()
    return text


@cache
def _style(style: Style | None) -> str:
    if style is None:
        return ""
    names = [name for name in ("bold", "dim", "italic", "underline", "strike") if getattr(style, name)]
    return " ".join([*names, style.meta.get("style", "")]).strip()


def _line(segments: list[Segment]) -> Line:
    line = [(_style(segment.style), segment.text) for segment in segments]
    while line and not line[-1][1].strip():
        line.pop()
    return [*line[:-1], (line[-1][0], line[-1][1].rstrip())] if line else []


def _block(tokens: list[Token], width: int) -> list[Line]:
    if tokens[0].type in ("fence", "code_block"):  # the terminal wraps these, so a long line copies as one
        text = _highlighted(tokens[0].content, tokens[0].info.partition(" ")[0])
        return [_line(segments) for segments in Segment.split_lines(text.render(_CONSOLE, end="\n"))]
    options = _CONSOLE.options.update(width=max(width, 12))
    lines = [_line(segments) for segments in _CONSOLE.render_lines(_Document(tokens), options, pad=False)]
    filled = [index for index, line in enumerate(lines) if line]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def render(source: str, width: int) -> list[Line]:
    lines: list[Line] = []
    block: list[Token] = []
    source = printable(source)
    for token in _PARSER.parse(source):
        block.append(token)
        if token.level == 0 and token.nesting <= 0:
            start, end = block[0].map or (0, 0)
            shown = _block(block, width)
            if not shown and block[0].nesting:  # nested too deep for the parser
                shown = styled("\n".join(source.split("\n")[start:end]))
            lines += [[], *shown] if lines else shown
            block = []
    return lines


class MarkdownStream:
    """One reply's text, and how much of it is printed."""

    def __init__(self) -> None:
        self._pending = ""
        self._parsed = 0  # how much of it held no finished block
        self._fence = ""  # the line that opened the code fence that it is in
        self._tail: tuple[tuple[int, int], list[Line]] = ((0, 0), [])

    def add(self, text: str, width: int) -> list[Line]:
        """The blocks that this text has finished."""
        self._pending += text
        # A long block is parsed again only when it has grown by a share, so its cost stays linear.
        if "\n" not in text or len(self._pending) - self._parsed < self._parsed // 50:
            return []
        lines = self._pending.split("\n")
        whole = printable("\n".join(lines[:-1]) + "\n")
        blocks = [token for token in _PARSER.parse(whole) if token.level == 0 and token.map]
        start = blocks[-1].map[0] if blocks and blocks[-1].map else 0
        self._fence = lines[start] if blocks and blocks[-1].type == "fence" else ""
        self._pending = "\n".join(lines[start:])
        self._parsed = len(self._pending)
        self._tail = ((0, 0), [])
        return render("\n".join(lines[:start]), width)

    def finish(self, width: int) -> list[Line]:
        return render(self._pending, width)

    def tail(self, width: int, rows: int) -> list[Line]:
        if self._tail[0] != (len(self._pending), width):
            source = "\n".join(self._pending[-TAIL_CHARACTERS:].split("\n")[-2 * rows :])
            if self._fence and source != self._pending:
                source = f"{self._fence}\n{source}"
            lines = [row for line in render(source, width) for row in wrap(line, width)]
            self._tail = (len(self._pending), width), lines if any(map(text_of, lines)) else []
        return self._tail[1][-rows:]
