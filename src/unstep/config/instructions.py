"""AGENTS.md files: the user's, the project's, those of its folders, and what they import."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from unstep.config.credentials import KEY_FILE
from unstep.config.documents import read_document, stays_within
from unstep.core.text import one_line
from unstep.system.folders import config_folder

MAX_CHARACTERS = 32_000
MAX_IMPORTS = 30  # for one folder's files
MAX_DEPTH = 5
_NAMES = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", ".claude/CLAUDE.md")
_PERSONAL = "CLAUDE.local.md"
_DEPENDENCIES = {"node_modules", "site-packages", ".git"}
_CODE = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)|<!--.*?-->|(`+)[^`\n]+\2", re.DOTALL | re.MULTILINE)
_IMPORT = re.compile(r"(?<![^\s(\[*_])@((?:\\ |[^\s\0]){1,1000})")

Report = Callable[[str], None]  # is told of each file that the model does not get, or not all of


class Instructions(NamedTuple):
    """One file of instructions."""

    path: Path
    text: str


def _silent(notice: str) -> None:
    pass


def project_instructions(root: Path, cwd: Path, report: Report = _silent) -> list[Instructions]:
    """What holds from the start of a session, most general first."""
    user = _Reader(None, report).first([config_folder() / "AGENTS.md", Path.home() / ".claude" / "CLAUDE.md"])
    found = user + _in_folder(root, root, report) + nested_instructions(root, cwd, report)
    return list(dict.fromkeys(found))


def nested_instructions(root: Path, path: Path, report: Report = _silent) -> list[Instructions]:
    """Those of the folders below `root` on the way to `path`, outermost first."""
    path = Path(os.path.normpath(root / path))
    if not path.is_relative_to(root):
        return []
    found, folder = [], root
    for name in path.relative_to(root).parts:
        if name in _DEPENDENCIES:
            break
        folder /= name
        found += _in_folder(folder, root, report)
    return list(dict.fromkeys(found))


def _in_folder(folder: Path, root: Path, report: Report) -> list[Instructions]:
    reader = _Reader(root, report)
    return reader.first([folder / name for name in _NAMES]) + reader.first([folder / _PERSONAL])


class _Reader:
    """Reads each file once. A project's files stay `within` it, so that a clone cannot send the user's files."""

    def __init__(self, within: Path | None, report: Report) -> None:
        self._within, self._report = within, report
        self._read: set[str] = set()

    def first(self, paths: list[Path]) -> list[Instructions]:
        """The first that has any text, with its imports."""
        found: list[Instructions] = []
        for path in filter(os.path.lexists, paths):
            if not found:
                found = list(self._with_imports(path, 0))
            elif self._adds_to(found, path):
                name, other = found[0].path.name, Path(os.path.relpath(path, found[0].path.parent)).as_posix()
                self._pass_over(path, f"{name} comes first. To use both, add the line @{other} to {name}")
        return found

    def _adds_to(self, found: list[Instructions], path: Path) -> bool:
        """A link, a copy or a bare pointer to what was read is not worth a notice."""
        text = self._text(path, _silent)
        return text not in ("", f"@{found[0].path.name}", f"@./{found[0].path.name}", *(file.text for file in found))

    def _with_imports(self, path: Path, depth: int) -> Iterator[Instructions]:
        if (real := os.path.realpath(path)) in self._read:
            return
        self._read.add(real)
        if depth > MAX_DEPTH or len(self._read) > MAX_IMPORTS:
            self._pass_over(path, "there are too many imports")
        elif KEY_FILE.fullmatch(os.path.basename(real)) and not real.endswith((".md", ".example")):
            self._pass_over(path, "it may hold keys")
        elif text := self._text(path, self._report):
            yield Instructions(path, text)
            for word in _IMPORT.findall(_CODE.sub(" ", text)):
                if imported := self._imported(word.replace("\\ ", " "), path):
                    yield from self._with_imports(imported, depth + 1)

    def _imported(self, word: str, importer: Path) -> Path | None:
        """A word that names no file is a person or a package, unless it ends in .md."""
        names = (word, bare := word.partition("#")[0].rstrip(".,;:!?)]*_\"'"))
        folders = (importer.parent, Path(os.path.realpath(importer)).parent)
        paths = [Path(os.path.normpath(folder / os.path.expanduser(name))) for folder in folders for name in names]
        found = next(filter(os.path.isfile, paths), None)
        if not found and bare.lower().endswith(".md"):
            self._pass_over(paths[1], f"{importer.name} imports it, but it does not exist")
        return found

    def _text(self, path: Path, report: Report) -> str:
        try:
            if not stays_within(path, self._within):
                raise OSError(0, "a project's instructions may not lead out of it")
            text = read_document(path, whole=False).strip()
        except OSError as error:
            report(_passed_over(path, error.strerror or str(error)))
            return ""
        if len(text) <= MAX_CHARACTERS:
            return text
        report(f"The model gets only the first {MAX_CHARACTERS:,} characters of {one_line(str(path))}.")
        return text[:MAX_CHARACTERS] + "\n[Cut here. Read the file for the rest.]"

    def _pass_over(self, path: Path, reason: str) -> None:
        self._report(_passed_over(path, reason))


def _passed_over(path: Path, reason: str) -> str:
    return one_line(f"The model does not get {path}: {reason}.")
