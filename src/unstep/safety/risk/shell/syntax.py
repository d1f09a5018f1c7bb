"""Parses a script with tree-sitter-bash.

The grammar's scanner gets everyday words and here-documents wrong, often with no error: it reads `A=$x/$y/z b` as a
call of `y/z`, misses a substitution on an indented line of a here-document, and can join the line after a pipeline
to it. So words and redirections are read first, and the grammar parses the script with a placeholder for each.
"""

import re
import subprocess
from functools import cache, lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from unstep.safety.risk.findings import Unreadable
from unstep.safety.risk.shell.tokens import Array, Parameter, PlainText, Redirect, Skeleton, Token, Word, plain
from unstep.safety.risk.shell.words import NO_PARSE, WordReader

_BLANKS = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_END = r"(?=[\s;&|<>()]|$)"
_OPERATOR = re.compile(r"&&|\|\||\|&?|;|&(?!>)")
_CASE_END = re.compile(r";;&?|;&")
_KEYWORD = re.compile(rf"(if|then|elif|else|while|until|do|\{{|fi|done|esac|\}}|for|select|case|\[\[|!|coproc){_END}")
_TIME = re.compile(r"time[ \t]+(-p[ \t]+)?(?!-)")
_FUNCTION = re.compile(r"function[ \t]+([^\s(){}]+)(?:[ \t]*\([ \t]*\))?|([\w:.+@-]+)[ \t]*\([ \t]*\)")
_REDIRECT = re.compile(r"(\d+|\{\w+\})?(<<<|<<-|<<|<>|<&|>&|>>|>\||&>>|&>|[<>](?!\())")
_IN = re.compile(rf"in{_END}")
_ESAC = re.compile(rf"esac{_END}")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()|<>\n]")
_DEEPEST = 32
_CLOSERS = ("fi", "done", "esac", "}", ")")


@cache
def language() -> Language:
    return Language(tree_sitter_bash.language())


def read_script(source: str) -> Skeleton:
    return _Lexer(source).script()


def error_from_bash(source: str, bash: str) -> str:
    """Why bash refuses to parse it. Empty if it does parse, or if bash cannot be asked."""
    # With -n nothing runs. A script may turn extglob on for itself, which -n would not notice.
    words = (bash, "--norc", "-O", "extglob", "-n")
    try:
        done = subprocess.run(words, input=source.encode(), env={"LC_ALL": "C"}, capture_output=True, timeout=2)
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return ""
    error = re.search(r"line \d+: (syntax error|unexpected).*", done.stderr.decode(errors="replace"))
    return error[0] if error and done.returncode else ""


@lru_cache(maxsize=256)
def _structure(outline: str) -> Node:
    root = Parser(language()).parse(f"{outline}\n".encode()).root_node
    if root.has_error:
        raise Unreadable(NO_PARSE)
    return root


def parse(skeleton: Skeleton) -> Node:
    return _structure(" ".join(skeleton.pieces))


def token_at(node: Node | None, skeleton: Skeleton) -> Token:
    placeholder = re.fullmatch(rb"w(\d+)", (node.text or b"") if node else b"")
    if not placeholder:  # a keyword out of place
        raise Unreadable(NO_PARSE)
    return skeleton.tokens[int(placeholder[1])]


class _Lexer(WordReader):
    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._documents: list[tuple[Redirect, str, bool]] = []
        self._negated = False

    def script(self, *, nested: bool = False) -> Skeleton:
        out = Skeleton()
        depth = 0
        while self._more():
            if self._line_break():
                if out.pieces and (out.pieces[-1] in _CLOSERS or re.fullmatch(r"(for .*)?w\d+", out.pieces[-1])):
                    out.add(";")
            elif self.skip(")"):
                if nested and depth == 0:
                    return out
                depth -= 1
                self._close(out, ")")
            elif self.source.startswith("((", self.at) and (arithmetic := self.arithmetic()):
                out.add_token(Token(((PlainText(":"),), (arithmetic,)), self._redirects()))
            elif self.skip("("):
                if (depth := depth + 1) > _DEEPEST:
                    raise Unreadable("it is nested too deeply to check")
                out.add("(")
            else:
                self._statement(out)
        if nested:
            raise Unreadable(NO_PARSE)
        return out

    def _statement(self, out: Skeleton) -> None:
        if match := self.take(_CASE_END):
            out.falls_through |= match[0] != ";;"
            out.add(";;")
            self._patterns(out)
        elif match := self.take(_OPERATOR):
            out.add(match[0])
        elif match := self.take(_KEYWORD):
            self._keyword(out, match[1])
        elif match := self.take(_FUNCTION):
            out.add_token(Token(((PlainText(match[1] or match[2]),),)), "{0} ( )")
        elif not self.take(_TIME):
            self._simple_command(out)

    def _keyword(self, out: Skeleton, keyword: str) -> None:
        if keyword in _CLOSERS:
            self._close(out, keyword)
        elif keyword in ("for", "select"):
            self._loop_header(out)
        elif keyword == "case":
            self._more()
            out.add_token(Token((self.word(),)), "case {0} in")
            self._skip_lines()
            if not self.take(_IN):
                raise Unreadable(NO_PARSE)
            self._patterns(out)
        elif keyword == "[[":
            self._test(out)
        elif keyword == "!":
            self._negated = True
        elif keyword != "coproc":
            out.add(keyword)

    def _close(self, out: Skeleton, closer: str) -> None:
        if closer != ")" and out.pieces and out.pieces[-1] in _CLOSERS:
            out.add(";")
        out.add(closer)
        out.trailing[out.size - 1] = self._redirects()

    def _simple_command(self, out: Skeleton) -> None:
        negated, self._negated = self._negated, False
        words: list[Word] = []
        redirects = self._redirects()
        while word := self.word():
            if len(word) == 1 and plain(word).endswith("=") and self.skip("("):
                word = (*word, Array(self._items()))
            words.append(word)
            redirects += self._redirects()
        if not words and not redirects:
            raise Unreadable(NO_PARSE)
        out.add_token(Token(tuple(words), redirects, negated))

    def _items(self) -> tuple[Word, ...]:
        items = []
        while self._skip_lines() and (item := self.word()):
            items.append(item)
        if not self.skip(")"):
            raise Unreadable(NO_PARSE)
        return tuple(items)

    def _loop_header(self, out: Skeleton) -> None:
        """The token's first word is the variable, and the rest are its values."""
        self._more()
        if self.source.startswith("((", self.at) and (arithmetic := self.arithmetic()):
            counter = re.search(
                r"\w+|$", arithmetic.inner[0].text if isinstance(arithmetic.inner[0], PlainText) else ""
            )
            words: list[Word] = [(PlainText(counter[0] if counter else ""),), (arithmetic,)]
        else:
            words = [self.word()]
            if self._more() and self.take(_IN):
                while self._more() and (word := self.word()):
                    words.append(word)
            else:
                words.append((Parameter("@", True),))
        self._more()
        self.skip(";")
        out.add_token(Token(tuple(words)), "for {0} in {0} ;")

    def _patterns(self, out: Skeleton) -> None:
        self._skip_lines()
        if _ESAC.match(self.source, self.at):
            return
        self.skip("(")
        patterns = []
        while self._more() and not self.skip(")"):
            if not self.skip("|"):
                patterns.append(self.word())
                if not patterns[-1]:
                    raise Unreadable(NO_PARSE)
        out.add_token(Token(tuple(patterns)), "{0} )")

    def _test(self, out: Skeleton) -> None:
        negated, self._negated = self._negated, False
        words: list[Word] = [(PlainText("[["),)]
        while words[-1] != (PlainText("]]"),):
            self._more()
            operator = self.take(_TEST_OPERATOR)
            words.append((PlainText(operator[0]),) if operator else self.word())
            if not words[-1]:
                raise Unreadable(NO_PARSE)
        out.add_token(Token(tuple(words), self._redirects(), negated))

    def _redirects(self) -> tuple[Redirect, ...]:
        found = []
        while self._more() and (match := self.take(_REDIRECT)):
            self._more()
            start = self.at
            redirect = Redirect(match[1] or "", match[2], self.word())
            if not redirect.target:
                raise Unreadable(NO_PARSE)
            if redirect.operator in ("<<", "<<-"):
                written = self.source[start : self.at]
                delimiter = re.sub(r"""['"\\]""", "", written)
                self._documents.append((redirect, delimiter, delimiter != written))
                redirect.target = ()
            found.append(redirect)
        return tuple(found)

    def _line_break(self) -> bool:
        if not self.skip("\n"):
            return False
        documents, self._documents = self._documents, []
        for redirect, delimiter, literal in documents:
            indent = r"\t*" if redirect.operator == "<<-" else ""
            end = re.compile(rf"^{indent}{re.escape(delimiter)}(?:\n|\Z|(?=\)\"?$))", re.M).search(self.source, self.at)
            body = self.source[self.at : end.start() if end else None]
            body = re.sub(r"(?m)^\t+", "", body) if indent else body
            redirect.target = (PlainText(body, True),) if literal else self._of(body).document()
            self.at = end.end() if end else len(self.source)
        return True

    def _skip_lines(self) -> bool:
        while self._more() and self._line_break():
            pass
        return self._more()

    def _more(self) -> bool:
        self.take(_BLANKS)
        return self.at < len(self.source)
