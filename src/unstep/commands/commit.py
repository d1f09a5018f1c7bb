"""`commit`: which turns, with what message, and the step that does it."""

import asyncio
import re
import shlex
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from unstep.core.effects import Effect, Runs
from unstep.core.errors import NothingToDo, ToolError, UnstepError, UsageError
from unstep.core.text import clipped, counted, first_line, listed
from unstep.history.commit import CommitPlan, Git, plan_commit, prepare, settle
from unstep.history.snapshotter import PROJECT
from unstep.sessions.entries import CommitEntry
from unstep.sessions.log import Log, TurnRecord
from unstep.sessions.timeline import StepRecord
from unstep.steps.executor import Executor
from unstep.system.tasks import uninterrupted
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.shell.bash import Bash
from unstep.tools.workspace import Workspace

LONGEST_SUBJECT = 72
HOOK_SECONDS = 3600


class Proposed(NamedTuple):
    """A commit that has been worked out."""

    turns: list[TurnRecord]
    steps: list[StepRecord]
    plan: CommitPlan

    @property
    def message(self) -> str:
        """The first prompt's start."""
        start = re.sub("^!", "Run ", self.turns[0].prompt.strip().partition("\n")[0])
        subject = first_line(start, LONGEST_SUBJECT)
        return subject[:1].upper() + subject[1:]

    def describe(self) -> str:
        turns = f"turn{'s' * (len(self.turns) > 1)} {listed([str(turn.number) for turn in self.turns], 8)}"
        left = f"\n  left out, as they overlap other changes: {listed(self.plan.skipped, 8)}" * bool(self.plan.skipped)
        return f"{counted(len(self.plan.files), 'file')} of {turns}: {listed(list(self.plan.files), 8)}{left}"


def uncommitted(log: Log) -> list[TurnRecord]:
    """Turns, with only those of their steps that changed work and are in no commit of ours."""
    steps = log.timeline.steps
    commits = (entry for entry in log.entries.values() if entry.type == "committed" and not steps[entry.step].undone)
    done = {number for entry in commits for number in entry.steps}
    turns: dict[int, TurnRecord] = {}
    for step in steps.values():  # also those whose conversation was rewound while their files stayed
        prompt, in_project = log.timeline.prompts.get(step.turn), any(span.place == PROJECT for span in step.spans)
        if prompt and in_project and step.undoable and step.changed and step.number not in done:
            turn = TurnRecord(step.turn, prompt.text, prompt.time, prompt.id, [])
            turns.setdefault(step.turn, turn).steps.append(step)
    return [turn for turn in turns.values() if turn.outline.work or turn.outline.generated]


async def propose(executor: Executor, given: Namespace) -> Proposed:
    history = executor.history
    await history.refresh()
    for number in given.turns:
        history.turn_entry(number)
    chosen = [turn for turn in uncommitted(history.log) if not given.turns or turn.number in given.turns]
    if not chosen:
        raise NothingToDo(
            f"Nothing to commit: {'those turns have' if given.turns else 'this session has'} no changes left."
        )
    steps = [step for turn in chosen for step in turn.steps]
    git = Git(history.project.root, executor.workspace.env)
    plan = await asyncio.to_thread(plan_commit, history, git, steps, skip_conflicts=given.skip_conflicts)
    return Proposed(chosen, steps, plan)


def _commit_tool(git: Git, plan: CommitPlan, message: str) -> Tool:
    class Commit(Tool):
        """Commits what was planned."""

        name = "commit"

        def title(self) -> str:
            return first_line(message)

        def effect(self, workspace: Workspace) -> Effect:
            return Runs("git commit", git.root)

        async def run(self, step: StepContext) -> Output:
            with tempfile.TemporaryDirectory() as folder:
                index, text = Path(folder, "index"), Path(folder, "message")
                text.write_text(message, encoding="utf-8", errors="replace")
                command = f"GIT_INDEX_FILE={shlex.quote(index.as_posix())} git commit -F {shlex.quote(text.as_posix())}"
                at_root = replace(
                    step,
                    workspace=replace(step.workspace, cwd=git.root, env=git.env, exports=dict(step.workspace.exports)),
                )
                try:
                    await asyncio.to_thread(prepare, git, plan, index)
                    try:
                        return await Bash.model_validate({"command": command, "timeout": HOOK_SECONDS}).run(at_root)
                    finally:  # an interrupt can come after the commit is made
                        await uninterrupted(asyncio.to_thread(settle, git, plan))
                except UnstepError as error:
                    raise ToolError(error.message, hint=error.hint) from error

    return Commit()


class Committed(NamedTuple):
    """A commit that was made."""

    step: int
    id: str


def check_message(message: str) -> None:
    if not message.strip() or "\0" in message:
        raise UsageError("A commit needs a message.", hint="Give one with -m.")


async def commit(executor: Executor, proposed: Proposed, message: str) -> Committed | None:
    """None if the user interrupted it."""
    check_message(message)
    git, plan = Git(executor.history.project.root, executor.workspace.env), proposed.plan
    numbers = " ".join(str(turn.number) for turn in proposed.turns)
    step = await executor.run_own(_commit_tool(git, plan, message), typed=f"/commit {numbers}")
    if (head := await uninterrupted(asyncio.to_thread(git.head))) != plan.parent and step.outcome != "failed":
        executor.history.log.append(CommitEntry(step=step.step, steps=_whole(proposed.steps, plan.skipped)))
        return Committed(step.step, head)
    if step.outcome == "interrupted":
        return None
    said = clipped((step.output if step.display is None else step.display).strip(), 2000)
    raise UnstepError("The commit failed." if head != plan.parent else "Nothing was committed.", hint=said)


def _whole(steps: Sequence[StepRecord], skipped: Sequence[str]) -> tuple[int, ...]:
    return tuple(step.number for step in steps if {*skipped}.isdisjoint(step.changed))
