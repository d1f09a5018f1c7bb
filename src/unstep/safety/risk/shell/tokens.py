"""The pieces of a shell command."""

from typing import NamedTuple, TypeAlias


class PlainText(NamedTuple):
    """Text that needs no expanding."""

    text: str
    quoted: bool = False


class Parameter(NamedTuple):
    """`$name`, or `${name…}`."""

    name: str
    quoted: bool
    prefix: str = ""  # "#" for its length, "!" for indirection
    subscript: str = ""
    operator: str = ""
    operand: "Word" = ()


class Substitution(NamedTuple):
    """A command whose output becomes part of a word."""

    script: "Skeleton"
    quoted: bool
    form: str = "$"  # "<" or ">" for a process substitution


class Arithmetic(NamedTuple):
    """`$((…))`."""

    inner: "Word"


class Array(NamedTuple):
    """The `(…)` of an assignment."""

    items: tuple["Word", ...]


Part: TypeAlias = PlainText | Parameter | Substitution | Arithmetic | Array
Word: TypeAlias = tuple[Part, ...]


class Redirect:
    """A redirection or a here-document."""

    def __init__(self, descriptor: str, operator: str, target: Word) -> None:
        self.descriptor = descriptor
        self.operator = operator
        self.target = target  # for a here-document, its body, once the line has ended


class Token(NamedTuple):
    """A simple command, a loop's header, a case's subject or patterns, or a function's name."""

    words: tuple[Word, ...]
    redirects: tuple[Redirect, ...] = ()
    negated: bool = False


class Skeleton:
    """A script's keywords and operators, with `w0`, `w1`… standing for its tokens."""

    def __init__(self) -> None:
        self.pieces: list[str] = []
        self.tokens: list[Token] = []
        self.trailing: dict[int, tuple[Redirect, ...]] = {}  # a compound command's redirections, by where it ends
        self.size = 0
        self.falls_through = False  # some branch of a case goes on into the next

    def add(self, piece: str) -> None:
        self.pieces.append(piece)
        self.size += len(piece) + 1

    def add_token(self, token: Token, form: str = "{0}") -> None:
        self.add(form.format(f"w{len(self.tokens)}"))
        self.tokens.append(token)


def plain(word: Word) -> str:
    """A word's unquoted text, up to its first quote or expansion."""
    return word[0].text if word and isinstance(word[0], PlainText) and not word[0].quoted else ""
