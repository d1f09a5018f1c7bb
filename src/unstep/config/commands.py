"""Custom slash commands: Markdown files that are prompts."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unstep.config.documents import read_markdown, search_folders, split_front_matter, stays_within
from unstep.config.skills import find_skills
from unstep.core.text import one_line

_PLACEHOLDER = re.compile(r"\$(ARGUMENTS\b|[1-9](?!\d|[.,]\d))")  # "$10" and "$1.50" are prices
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")


class CustomCommand(NamedTuple):
    """A slash command that stands for a prompt."""

    name: str  # without the slash
    description: str
    template: str
    argument_hint: str = ""

    def expand(self, arguments: str) -> str:
        """The prompt. Arguments that the template has no place for follow it."""
        arguments = arguments.strip()
        if not _PLACEHOLDER.search(self.template):
            return f"{self.template}\n\n{arguments}".strip()
        values = {str(number): "".join(word) for number, word in enumerate(_WORD.findall(arguments), 1)}
        values["ARGUMENTS"] = arguments
        return _PLACEHOLDER.sub(lambda match: values.get(match[1], ""), self.template)


def find_commands(root: Path) -> list[CustomCommand]:
    """Sorted by name. `git/sync.md` is the command `git:sync`."""
    commands: dict[str, CustomCommand] = {}
    for folder, within in search_folders(root, "commands"):
        for path in _markdown_files(folder) if stays_within(folder, within) else ():
            fields, body = split_front_matter(read_markdown(path, within))
            name = one_line(re.sub(r"\s+", "-", ":".join(path.relative_to(folder).with_suffix("").parts)))
            description = one_line(fields.get("description") or body.partition("\n")[0].lstrip("# "), 200)
            hint = one_line(fields.get("argument-hint", ""), 80)
            if body:
                commands.setdefault(name, CustomCommand(name, description, body, hint))
    for skill in find_skills(root, reserved=True):
        name, body = (
            re.sub(r"\s+", "-", skill.name),
            f"Paths in this skill start from {skill.path.parent}.\n\n{skill.body}",
        )
        commands.setdefault(name, CustomCommand(name, one_line(skill.description, 200), body))
    return sorted(commands.values())


def _markdown_files(folder: Path) -> Iterator[Path]:
    for parent, _, names in os.walk(folder):
        yield from (Path(parent, name) for name in sorted(names) if name.lower().endswith(".md") and name[0] != ".")
