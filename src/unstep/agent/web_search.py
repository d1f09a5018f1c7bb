"""The `web_search` tool, which puts a question to the provider's own search in a request of its own.

So each search is a step that the user sees, and the conversation holds only text, which any other model can read.
"""

from pydantic import Field

from unstep.agent.model import SessionModel
from unstep.core.effects import Effect, Inert
from unstep.core.errors import ModelError, ToolError
from unstep.core.messages import Request, UserMessage
from unstep.core.text import clipped, first_line
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.workspace import Workspace

LONGEST_RESULT = 20_000
SYSTEM = (
    "Search the web for the query, and report what the pages say: exact names, versions, dates and short quotations, "
    "each with its address. Say so if you find nothing. Do not answer from memory."
)


def search_tool(model: SessionModel) -> type[Tool]:
    class WebSearch(Tool):
        """Search the web, and get findings with their sources."""

        name = "web_search"
        category = "fetch"
        parallel = True
        query: str = Field(min_length=1, max_length=2000)

        def title(self) -> str:
            return first_line(self.query, 200)

        def effect(self, workspace: Workspace) -> Effect:
            return Inert()  # it goes only to the provider, which has the conversation already

        async def run(self, step: StepContext) -> Output:
            if not (current := model.require()).provider.searches:
                raise ToolError(f"The provider of {current.name} has no web search.", hint="Use fetch instead.")
            try:
                reply = await model.reply_aside(
                    Request(system=SYSTEM, messages=(UserMessage.of(self.query),), web_search=True)
                )
            except ModelError as error:
                raise ToolError(f"The search failed. {error.message}") from error
            text = clipped(reply.text.strip(), LONGEST_RESULT) or "The search gave nothing."
            return Output(text if reply.stop == "done" else f"{text}\n[The provider cut this short.]")

    return WebSearch
