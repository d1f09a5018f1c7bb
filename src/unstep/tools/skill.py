"""The skill tool."""

import asyncio
from collections.abc import Sequence

from unstep.config.skills import Skill, find_skills
from unstep.core.effects import Effect, Inert
from unstep.core.errors import ToolError
from unstep.core.text import listed, one_line
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.workspace import Workspace

MAX_CHARACTERS = 50_000
_MAX_CATALOGUE = 8000


class SkillTool(Tool):
    """Load a skill's instructions. Do so before work that a listed skill describes."""

    name = "skill"
    category = "read"
    skill: str

    def title(self) -> str:
        return self.skill

    def effect(self, workspace: Workspace) -> Effect:
        return Inert()

    async def run(self, step: StepContext) -> Output:
        skills = await asyncio.to_thread(find_skills, step.workspace.root)
        found = next((skill for skill in skills if skill.name.lower() == self.skill.strip("/ ").lower()), None)
        if found is None:
            names = listed([skill.name for skill in skills], 50) or "none"
            raise ToolError(f"There is no skill named {one_line(self.skill, 80)!r}.", hint=f"The skills are: {names}.")
        room = step.workspace.cap(MAX_CHARACTERS)
        rest = f"\n[Cut here. Read {found.path.name} for the rest.]" if len(found.body) > room else ""
        folder = one_line(str(found.path.parent))
        return Output(f"Paths in this skill start from {folder}.\n\n{found.body[:room]}{rest}")


def skill_tools(skills: Sequence[Skill]) -> list[type[Tool]]:
    """The tool with `skills` listed in its description, or no tool when there are none."""
    if not skills:
        return []
    width = max(60, _MAX_CATALOGUE // len(skills))
    catalogue = " ".join(f"[{skill.name}] {one_line(skill.description, width)}" for skill in skills)
    return [
        type("SkillTool", (SkillTool,), {"__doc__": f"{SkillTool.__doc__} Skills: {catalogue}", "__module__": __name__})
    ]
