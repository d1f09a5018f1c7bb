"""AGENTS.md files: the user's, the project's, and those of its folders."""

import os
from pathlib import Path
from typing import NamedTuple

from unstep.config.documents import read_markdown
from unstep.system.folders import config_folder

MAX_CHARACTERS = 32_000
_NAMES = ("AGENTS.md", "agents.md", "Agents.md", "AGENTS.MD", "CLAUDE.md", ".claude/CLAUDE.md")
_DEPENDENCIES = {"node_modules", "site-packages", ".git"}


class Instructions(NamedTuple):
    """One AGENTS.md file."""

    path: Path
    text: str


def project_instructions(root: Path, cwd: Path) -> list[Instructions]:
    """What holds from the start of a session, most general first."""
    user = _first([config_folder() / "AGENTS.md", Path.home() / ".claude" / "CLAUDE.md"], within=None)
    project = [found for found in _in_folder(root, root) if found not in user]
    return user + project + nested_instructions(root, cwd)


def nested_instructions(root: Path, path: Path) -> list[Instructions]:
    """Those of the folders below `root` on the way to `path`, outermost first."""
    path = Path(os.path.normpath(root / path))
    if not path.is_relative_to(root):
        return []
    found, folder = [], root
    for name in path.relative_to(root).parts:
        if name in _DEPENDENCIES:
            break
        folder /= name
        found += _in_folder(folder, root)
    return found


def _in_folder(folder: Path, root: Path) -> list[Instructions]:
    return _first([folder / name for name in _NAMES], within=root)


def _first(paths: list[Path], within: Path | None) -> list[Instructions]:
    for path in paths:
        if text := read_markdown(path, within).strip():
            if len(text) > MAX_CHARACTERS:
                text = text[:MAX_CHARACTERS] + "\n[Cut here. Read the file for the rest.]"
            return [Instructions(path, text)]
    return []
