"""The tools that a session offers."""

from collections.abc import Sequence

from unstep.agent.history_tools import bisect_tool, undo_tool
from unstep.agent.model import SessionModel
from unstep.agent.subagents import task_tool
from unstep.agent.system_prompt import SystemPrompt
from unstep.agent.todos import todo_tool
from unstep.agent.web_search import search_tool
from unstep.steps.executor import Executor
from unstep.tools.apply_patch import ApplyPatch
from unstep.tools.ask_user import ask_tool
from unstep.tools.base import Tool
from unstep.tools.edit import Edit, EditCell, Insert
from unstep.tools.fetch import Fetch
from unstep.tools.glob import Glob
from unstep.tools.grep import Grep
from unstep.tools.mcp.forms import AskForm
from unstep.tools.mcp.servers import Servers
from unstep.tools.read import Read
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.job_tool import JobTool
from unstep.tools.toolbox import Toolbox
from unstep.tools.write import Write

# Programs may have had tools of these names before we did, and keep them.
_YIELDING = ("apply_patch", "insert", "notebook_edit", "ask_user")


def build_toolbox(
    executor: Executor,
    model: SessionModel,
    system: SystemPrompt,
    servers: Servers,
    extra: Sequence[type[Tool]],
    ask_form: AskForm | None,
) -> Toolbox:
    """What differs between projects comes last, so that a server can reuse the rest."""

    def offered(tool: type[Tool]) -> bool:
        return model.writes_patches if tool is ApplyPatch else tool not in (Insert, EditCell)

    def with_extra(*tools: type[Tool]) -> Toolbox:
        taken = {tool.name.lower() for tool in extra}.intersection(_YIELDING)
        return Toolbox([*(tool for tool in tools if tool.name not in taken), *extra], servers, offered)

    history = executor.history
    search = [search_tool(model)] if history.project.settings.web_search else []
    common: list[type[Tool]] = [Bash, Read, Edit, Write, ApplyPatch, Insert, EditCell, Grep, Glob, Fetch, JobTool]
    task = task_tool(executor, model, system, with_extra(*common, undo_tool(history, earlier=False), *search))
    own = (undo_tool(history, earlier=True), todo_tool(history.emit), task, bisect_tool(executor), ask_tool(ask_form))
    return with_extra(*common, *own, *search)
