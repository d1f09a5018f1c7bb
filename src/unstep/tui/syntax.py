"""Colours for code: the language's syntax, and the words that changed in a hunk."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from pathlib import PurePosixPath

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Generic, Keyword, Literal, Name, Operator, String, _TokenType

from unstep.tui.lines import BAD, GOOD, PLAIN, Line

Range = tuple[int, int]

MOST_LEXED = 30_000  # characters of one hunk; beyond it, lexing would hold up the keyboard
LONGEST_LINE = 500
LEAST_ALIKE = 0.5  # below it, a line was replaced and not edited
_STYLES = (
    ((Comment.Preproc, Keyword, Operator.Word, Name.Tag), "class:keyword"),
    ((Comment, String.Doc), "class:comment"),
    ((Literal,), "class:string"),
    ((Name.Function, Name.Class, Name.Builtin, Name.Decorator, Name.Attribute, Generic.Heading), "class:name"),
    ((Generic.Inserted,), GOOD),
    ((Generic.Deleted,), BAD),
)
_WORD = re.compile(r"\w+|\s+|.")


@lru_cache(256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found(stripnl=False) if found else None


@cache
def token_style(token: _TokenType) -> str:
    return next((style for kinds, style in _STYLES if not {*token.split()}.isdisjoint(kinds)), PLAIN)


def _opener(lines: Sequence[str]) -> str:
    """A hunk often starts inside a docstring, whose end would else be read as a start."""
    quoted = [index for index, line in enumerate(lines) if '"""' in line]
    if not quoted or not re.fullmatch(r'(.*[\w)`.]{2})?"""', lines[quoted[0]].strip()):
        return ""
    before = "".join(lines[: quoted[0]]).rstrip()
    opens = lines[quoted[0]].strip() == '"""' and (before.endswith((":", "(")) or (not before and quoted[1:]))
    return "" if opens else '"""'


def highlighted(path: str, lines: Sequence[str]) -> list[Line]:
    lexer = _lexer(PurePosixPath(path).name)
    source = "\n".join(line if len(line) <= LONGEST_LINE else "" for line in lines)[:MOST_LEXED]
    opener = _opener(lines) if path.endswith((".py", ".pyi")) else ""
    lexed: list[Line] = [[]]
    for start, token, text in lexer.get_tokens_unprocessed(f"{opener}{source}\n") if lexer else ():
        first, *rest = (text if start else text.removeprefix(opener)).split("\n")
        lexed[-1].append((token_style(token), first))
        lexed += [[(token_style(token), piece)] for piece in rest]
    lexed += [[]] * (len(lines) - len(lexed))
    # Whatever a lexer makes of it, the text that is shown is the file's.
    return [
        found if "".join(text for _, text in found) == line else [(PLAIN, line)]
        for line, found in zip(lines, lexed, strict=False)
    ]


def changed_words(old: str, new: str) -> tuple[list[Range], list[Range]] | None:
    """Where each differs from the other. None if they have too little in common."""
    if max(len(old), len(new)) > LONGEST_LINE:
        return None
    words = _WORD.findall(old), _WORD.findall(new)
    a, b = ([0, *accumulate(map(len, side))] for side in words)
    gone: list[Range] = []
    come: list[Range] = []
    for tag, i, j, k, m in SequenceMatcher(None, *words, autojunk=False).get_opcodes():
        if tag != "equal":
            _extend(gone, old, a[i], a[j])
            _extend(come, new, b[k], b[m])
    kept = len(old.strip()) - sum(len(old[start:end].strip()) for start, end in gone)
    return (gone, come) if kept >= LEAST_ALIKE * min(len(old.strip()), len(new.strip())) > 0 else None


def _extend(ranges: list[Range], text: str, start: int, end: int) -> None:
    """Changed words with only a space between them read as one change."""
    if (piece := text[start:end]).strip():
        start, end = end - len(piece.lstrip()), start + len(piece.rstrip())
    if start < end:
        joins = ranges and not text[ranges[-1][1] : start].strip()
        ranges.append((ranges.pop()[0] if joins else start, end))


def marked(line: Line, ranges: Sequence[Range], mark: str) -> Iterator[tuple[str, str]]:
    at = 0
    for style, text in line:
        cuts = sorted({0, len(text), *(edge - at for each in ranges for edge in each if 0 < edge - at < len(text))})
        for start, end in pairwise(cuts):
            inside = any(low <= at + start < high for low, high in ranges)
            yield f"{style} {mark}" if inside else style, text[start:end]
        at += len(text)
