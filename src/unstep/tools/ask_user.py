"""The ask_user tool."""

from pydantic import BaseModel, Field

from unstep.core.effects import Effect, Inert
from unstep.core.text import first_line
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.mcp.forms import AskForm, Form
from unstep.tools.workspace import Workspace

DECIDE = "Decide yourself, go on with the work, and say what you assumed."


class ChoiceQuestion(BaseModel):
    """One question, with the answers to choose from."""

    question: str = Field(min_length=1)
    options: tuple[str, ...] = ()
    multiple: bool = False

    def form(self) -> Form:
        """Either field may be left out: the user can pick, or answer in their own words."""
        one = {"type": "string", "enum": list(dict.fromkeys(self.options))}
        choice = {"choice": {**({"type": "array", "items": one} if self.multiple else one), "title": "Choose"}}
        words = {"words": {"type": "string", "title": "In your own words"}}
        return Form("", self.question, {"type": "object", "properties": (choice if self.options else {}) | words})


def ask_tool(ask: AskForm | None) -> type[Tool]:
    class AskUser(Tool):
        """Put a multiple-choice question to the user. Only for a decision that you cannot look up."""

        name = "ask_user"
        unlisted = ("multiple", "more")
        question: str = Field(min_length=1)
        options: tuple[str, ...]
        multiple: bool = False
        more: tuple[ChoiceQuestion, ...] = ()

        def title(self) -> str:
            return first_line(self.question, 200)

        def effect(self, workspace: Workspace) -> Effect:
            return Inert()

        async def run(self, step: StepContext) -> Output:
            if ask is None:
                return Output(f"Nobody is there to answer. {DECIDE}")
            answers = []
            first = ChoiceQuestion(question=self.question, options=self.options, multiple=self.multiple)
            for question in (first, *self.more):
                reply = await ask(question.form())
                said = reply.said()
                answer = f"The user answered: {said}" if said else f"The user gave no answer. {DECIDE}"
                answers.append(f"{question.question}\n{answer}" if self.more else answer)
                if reply.action == "cancel":
                    break
            return Output("\n".join(answers))

    return AskUser
