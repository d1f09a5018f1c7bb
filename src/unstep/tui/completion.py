"""Completes slash commands and `@` mentions."""

import asyncio
import heapq
import os
import re
import time
from collections.abc import AsyncGenerator, Iterator
from itertools import chain, islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from unstep.history.root import find_root
from unstep.tui.terminal import Terminal

MOST_MATCHES = 50
MOST_LISTED = 50_000
SHALLOW = 3
LISTING_SECONDS = 5
_MENTION = re.compile(r"(?<!\S)@(\S*)\Z")


def _entries(folder: Path) -> list[tuple[str, bool]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
    except (OSError, ValueError):
        return []


def _files_below(folder: Path) -> list[str]:
    """Those that git does not ignore. Shallow ones are listed first, so that a huge tree loses only deep files."""
    from unstep.tools.search.walk import Query, Walk

    folder = folder.resolve()
    if not folder.is_dir():  # a step may have removed it
        return []
    walk = Walk(Query(base=str(folder), top=str(find_root(folder)), prefix="", off_limits=[]))
    entries = chain(islice(walk.entries(SHALLOW), MOST_LISTED), islice(walk.entries(), MOST_LISTED))
    return list(dict.fromkeys(path for path, entry in entries if not entry.is_dir(follow_symlinks=False)))


def _beginning_with(typed: str, root: Path) -> list[str]:
    """As a shell would complete it. This reaches every folder, searched or not."""
    folder, slash, start = typed.rpartition("/")
    return [
        f"{folder}{slash}{name}{'/' if is_folder else ''}"
        for name, is_folder in _entries(root / os.path.expanduser(folder + slash))
        if name.startswith(start) and (start or not name.startswith("."))
    ]


def _resembling(typed: str, files: list[str]) -> list[str]:
    typed = typed.casefold()

    def rank(path: str) -> tuple[bool, bool, bool, int]:
        path = path.casefold()
        name = path.rpartition("/")[2]
        return not name.startswith(typed), typed not in name, typed not in path, len(path)

    def has_its_letters(path: str) -> bool:
        letters = iter(path.casefold())
        return all(letter in letters for letter in typed)

    found = [path for path in files if typed in path.casefold()] or filter(has_its_letters, files)
    return heapq.nsmallest(MOST_MATCHES, found, key=rank)


class PromptCompleter(Completer):
    """Offers completions for the input box."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._listing: tuple[Path, float, list[str]] | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        if mention := _MENTION.search(typed):
            for path in self._paths(mention[1]):
                yield Completion(f'@"{path}"' if re.search(r"\s", path) else f"@{path}", -len(mention[0]), path)
            yield from self._resources(mention[0])
        elif typed.startswith("/"):
            for name, meaning in self._terminal.commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=meaning)

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        found = self.get_completions(document, complete_event)
        reads_folders = _MENTION.search(document.text_before_cursor)
        for completion in await asyncio.to_thread(list, found) if reads_folders else found:
            yield completion

    def _resources(self, typed: str) -> list[Completion]:
        """Those of MCP servers, which the terminal knows by their mentions."""
        known = self._terminal.commands
        found = [name for name in known if name.startswith("@") and typed[1:].casefold() in name.casefold()]
        return [Completion(name, -len(typed), name[1:], known[name]) for name in found[:MOST_MATCHES]]

    def _paths(self, typed: str) -> list[str]:
        root = self._terminal.folder
        paths = _beginning_with(typed, root)
        if typed and not typed.endswith("/") and not typed.startswith(("/", "~", "..")):
            if not self._listing or self._listing[0] != root or time.monotonic() > self._listing[1]:
                self._listing = root, time.monotonic() + LISTING_SECONDS, _files_below(root)
            paths += _resembling(typed, self._listing[2])
        return list(dict.fromkeys(paths))[:MOST_MATCHES]
