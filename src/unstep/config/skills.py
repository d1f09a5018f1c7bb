"""Skills: folders whose SKILL.md the model loads when a task calls for it."""

import os
from pathlib import Path
from typing import NamedTuple

from unstep.config.documents import read_markdown, search_folders, split_front_matter
from unstep.core.text import first_line, one_line


class Skill(NamedTuple):
    """One SKILL.md file."""

    name: str
    description: str
    path: Path  # of its SKILL.md
    body: str
    reserved: bool = False  # for the user, who runs it as a slash command


def find_skills(root: Path, *, reserved: bool = False) -> list[Skill]:
    """The model's, or else those reserved for the user. Sorted by name, so that the prompt is stable."""
    skills: dict[str, Skill] = {}
    for folder, within in search_folders(root, "skills"):
        for name in _names_in(folder):
            if skill := _load(folder / name / "SKILL.md", within) or _load(folder / name / "skill.md", within):
                skills.setdefault(skill.name, skill)
    return sorted(skill for skill in skills.values() if skill.reserved == reserved)


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _load(path: Path, within: Path | None) -> Skill | None:
    fields, body = split_front_matter(read_markdown(path, within))
    if not body:
        return None
    description = fields.get("description") or first_line(body.lstrip("# "), 200)
    reserved = fields.get("disable-model-invocation", "").lower() in ("true", "yes")
    return Skill(
        one_line(fields.get("name") or path.parent.name, 64), one_line(description, 1024), path, body, reserved
    )
