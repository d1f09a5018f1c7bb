"""The user's commands around a step. They run between its two snapshots, so undoing it undoes them too."""

import asyncio
import json
import os
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from unstep.config.settings import Hook, Hooks
from unstep.core.effects import Effect, Reads, Runs, Writes
from unstep.core.errors import ToolError
from unstep.core.launch import Launch
from unstep.core.text import first_line
from unstep.steps.asking import Proposal
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.files.changing import accept_as_seen
from unstep.tools.shell.launch import find_bash, unattended
from unstep.tools.shell.process import Finished, run_process
from unstep.tools.workspace import Workspace

LONGEST_VARIABLE = 30_000  # Windows allows little more
# A hook on these tools also sees the others that do their work, or a model could get past it by choosing one.
_STANDS_FOR = {"apply_patch": ("edit", "write"), "insert": ("edit",), "notebook_edit": ("edit",)}


def _matching(hooks: Sequence[Hook], tool: str) -> list[Hook]:
    names = {tool.lower(), *_STANDS_FOR.get(tool, ())}
    return [hook for hook in hooks if not hook.tools or names.intersection(map(str.lower, hook.tools))]


def has_hooks(hooks: Hooks, tool: str) -> bool:
    return bool(_matching(hooks.before_step + hooks.after_step, tool))


async def _run(hook: Hook, step: StepContext, facts: Mapping[str, str], stdin: bytes) -> Finished:
    workspace = step.workspace
    argv = (find_bash(workspace.env), "-c", hook.command)
    launch = Launch(argv, workspace.for_commands(workspace.root), {**unattended(workspace.env), **facts})
    return await run_process(step.confine(launch), timeout=hook.timeout, stream=step.stream, stdin=stdin)


def _paths(proposal: Proposal) -> Sequence[Path | None]:
    """A hook runs once for each file of a step."""
    effect = proposal.effect
    return effect.paths if isinstance(effect, Writes) else [effect.path if isinstance(effect, Reads) else None]


async def _complaint(hook: Hook, proposal: Proposal, path: Path | None, step: StepContext) -> str:
    """Run a hook. If it fails, what it said."""
    effect, arguments = proposal.effect, proposal.tool.model_dump()
    facts = {"UNSTEP_STEP": str(step.number), "UNSTEP_TOOL": proposal.tool.name}
    if path:
        facts["UNSTEP_PATH"] = str(step.workspace.for_commands(path))
        arguments |= {"path": str(path)} if proposal.tool.name == "apply_patch" else {}
    elif isinstance(effect, Runs):
        facts["UNSTEP_COMMAND"] = effect.command[:LONGEST_VARIABLE].replace("\0", "")
    call = {"step": step.number, "tool": proposal.tool.name, "arguments": arguments}
    finished = await _run(hook, step, facts, json.dumps(call).encode())
    if finished.exit_status == 0 and not finished.timed_out:
        return ""
    problem = "timed out" if finished.timed_out else f"exited with {finished.exit_status}"
    return f"The hook `{first_line(hook.command)}` {problem}.\n{finished.output}".strip()


async def run_with_hooks(hooks: Hooks, proposal: Proposal, step: StepContext, hook_step: StepContext) -> Output:
    tool = proposal.tool
    for hook, path in product(_matching(hooks.before_step, tool.name), _paths(proposal)):
        if complaint := await _complaint(hook, proposal, path, hook_step):
            raise ToolError(f"Not run. {complaint}")
    output = await tool.run(step)
    remaining = [path for path in _paths(proposal) if not path or os.path.lexists(step.workspace.on_disk(path))]
    for hook, path in product(_matching(hooks.after_step, tool.name), remaining):
        if complaint := await _complaint(hook, proposal, path, hook_step):
            output = output.with_note(f"\n\n{complaint}")
    if isinstance(proposal.effect, Writes) and _matching(hooks.after_step, tool.name):
        await asyncio.to_thread(accept_as_seen, step.workspace, proposal.effect.paths)
    return output


class TurnEndHook(Tool):
    """A hook at the end of a turn is a step of its own."""

    name = "hook"
    category = "hook"
    hook: Hook

    def title(self) -> str:
        return self.hook.command

    def effect(self, workspace: Workspace) -> Effect:
        return Runs(self.hook.command, workspace.root)

    async def run(self, step: StepContext) -> Output:
        finished = await _run(self.hook, step, {"UNSTEP_STEP": str(step.number)}, b"")
        return Output(
            finished.output, failed=finished.timed_out or finished.exit_status != 0, exit_status=finished.exit_status
        )
