"""Git's ignore rules, for trees on disk and in the store alike. They never hide a file from undo."""

import os
import re
from collections.abc import Callable
from functools import lru_cache
from itertools import takewhile

from unstep.core.paths import ancestors, join, split

_TOKEN = re.compile(r"(?<![^/])\*\*+/|(?<![^/])\*\*+$|\*+|\?|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\\?.", re.DOTALL)
_CLASSES = {"alpha": "A-Za-z", "digit": "0-9", "alnum": "A-Za-z0-9", "upper": "A-Z", "lower": "a-z", "space": r"\s"}


def _translate(token: re.Match[str]) -> str:
    text, pattern = token[0], token.string
    if text.startswith("**") and pattern[: token.start()][-1:] in ("", "/"):
        if text.endswith("/"):
            return "(?:.*/)?"
        if token.end() == len(pattern):
            return ".+"
    if text.startswith("[") and len(text) > 2:
        body = re.sub(r"\[:(\w+):\]", lambda name: _CLASSES.get(name[1], ""), text[1:-1])
        body = re.sub(r"(?<!\\)[\[&~|]|(?<=-)-", r"\\\g<0>", body)  # these mean more to Python than to git
        return f"(?!/)[^{body[1:]}]" if body.startswith(("!", "^")) else f"(?!/)[{body}]"
    return {"*": "[^/]*", "?": "[^/]", "[": "(?!)"}.get(text[0]) or re.escape(text[-1])


def _expression(pattern: str) -> str | None:
    """For a path with a `/` before it, and after it if it is a folder. None if git would pass the pattern over."""
    body = pattern.removesuffix("/")
    start = "/" if "/" in body else ".*/"
    expression = start + _TOKEN.sub(_translate, body.removeprefix("/")) + "(?<!/)" + ("/" if body != pattern else "/?")
    try:
        re.compile(expression)
    except re.error:
        return None
    return expression


@lru_cache(256)
def _compile(content: bytes) -> Callable[[str], bool | None]:
    """One file's verdict on a path. pathspec lets `!*/` match the files in a folder, which git does not."""
    alternatives, verdicts = [], []
    for line in reversed(re.split(r"\r?\n", os.fsdecode(content.removeprefix(b"\xef\xbb\xbf")))):
        pattern = re.sub(r"(?<!\\) +$", "", line.removeprefix("!"))
        if pattern and not line.startswith("#") and (expression := _expression(pattern)):
            alternatives.append(f"({expression})")
            verdicts.append(not line.startswith("!"))
    match = re.compile("|".join(alternatives) or "(?!)", re.DOTALL).fullmatch
    return lambda path: verdicts[(found.lastindex or 0) - 1] if (found := match(path)) else None


class IgnoreRules:
    """The `.gitignore` files of one tree, read as they are needed."""

    def __init__(self, read: Callable[[str], bytes | None], general: bytes | None = None) -> None:
        self._read = read
        general = read(".git/info/exclude") if general is None else general
        self._general = [("", general)] if general and re.search(rb"^[^#\s]", general, re.MULTILINE) else []
        self._rules: dict[str, list[tuple[str, bytes]]] = {}
        self._folders: dict[str, bool] = {"": False}

    def rules_in(self, folder: str) -> list[tuple[str, bytes]]:
        """Each rule file that applies in a folder, nearest first, with the folder that holds it."""
        if folder not in self._rules:
            unread = [folder, *takewhile(lambda above: above not in self._rules, ancestors(folder))]
            for path in reversed(unread):
                above = self._rules[split(path)[0]] if path else self._general
                content = self._read(join(path, ".gitignore"))
                self._rules[path] = [(path, content), *above] if content else above
        return self._rules[folder]

    def match(self, path: str, is_folder: bool) -> bool:
        """Whether a rule ignores this path, given that its folder is not ignored."""
        for base, content in self.rules_in(split(path)[0]):
            relative = path[len(base) + 1 :] if base else path
            if (verdict := _compile(content)(f"/{relative}{'/' * is_folder}")) is not None:
                return verdict
        return False

    def ignores_folder(self, path: str) -> bool:
        """Whether a rule ignores this folder, or one above it."""
        if path not in self._folders:
            for folder in reversed([path, *takewhile(lambda above: above not in self._folders, ancestors(path))]):
                self._folders[folder] = self._folders[split(folder)[0]] or self.match(folder, True)
        return self._folders[path]

    def ignore(self, file: str) -> bool:
        return self.ignores_folder(split(file)[0]) or self.match(file, False)
