"""Puts a step's question to the user, one at a time, and keeps an answer of "always"."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unstep.config.records import remember
from unstep.core.approval import Answer, Approver, Question
from unstep.core.effects import Effect, Writes
from unstep.core.errors import ToolError
from unstep.core.events import Refuser
from unstep.tools.base import Tool
from unstep.tools.workspace import Workspace


class Denied(ToolError):
    """The step may not run. The words are for the model."""

    def __init__(self, by: Refuser, message: str, *, hint: str, said: str = "") -> None:
        super().__init__(message, hint=hint)
        self.by, self.said = by, said


@dataclass(frozen=True)
class Proposal:
    """A call that has yet to be let through."""

    tool: Tool
    effect: Effect
    workspace: Workspace
    call_id: str = ""
    step: int = 0


class Asker:
    """With no approver, every question is answered no."""

    def __init__(self, root: Path, approver: Approver | None) -> None:
        self._root, self._approver = root, approver
        self._asking = asyncio.Lock()

    async def ask(self, proposal: Proposal, reasons: tuple[str, ...], reversible: bool, **terms: Any) -> Answer:
        """Raises `Denied` unless the answer is yes. `terms` are further fields of the `Question`."""
        if self._approver is None:
            raise Denied(
                "no_approver",
                f"Not run: this needs the user's approval ({'; '.join(reasons)}), and there is no terminal to ask on.",
                hint="Do not work around it. Finish what you can, and say what is left to do.",
            )
        tool = proposal.tool
        previewed = isinstance(proposal.effect, Writes)
        question = Question(
            tool=tool.name,
            title=tool.title(),
            reasons=reasons,
            reversible=reversible,
            diffs=await asyncio.to_thread(tool.preview, proposal.workspace) if previewed else (),
            call_id=proposal.call_id,
            category=tool.category,
            step=proposal.step,
            **terms,
        )
        async with self._asking:
            answer = await self._approver(question)
        if not answer.approved:
            said = answer.comment
            hint = f"They said: {said}" if said else "Do not try it another way; ask what they want."
            raise Denied("user", "The user refused this step.", hint=hint, said=said)
        if answer.remember and question.allow_rules:
            remember(self._root, question.allow_rules)
        return answer
