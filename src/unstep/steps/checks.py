"""Notes which steps ran tests or a build, and sees when one that passed has begun to fail."""

from collections.abc import Iterator

from unstep.core.effects import Runs
from unstep.core.events import Check
from unstep.safety.risk.findings import ScoringContext
from unstep.sessions.entries import StepResultEntry
from unstep.sessions.log import Log
from unstep.sessions.timeline import StepRecord
from unstep.steps.asking import Proposal
from unstep.tools.base import Output
from unstep.tools.workspace import Workspace


def _checks(log: Log) -> Iterator[tuple[StepRecord, Check]]:
    """Those of the present conversation, newest first."""
    steps = log.timeline.steps
    began = (steps[entry.step] for entry in reversed(log.branch) if entry.type == "step_began")
    return ((step, step.check) for step in began if step.check)


def note_result(log: Log, step: StepRecord, proposal: Proposal, output: Output) -> Check | None:
    """Log what the timeline will show of a step that has ended, as far as no other entry says it."""
    runs = proposal.effect if isinstance(proposal.effect, Runs) and step.category == "command" else None
    check = _check_of(runs, output, proposal.workspace, log) if runs else None
    unlogged = runs and (step.actor != "model" or step.helper is not None)
    shown = output.text if output.display is None and unlogged else output.display
    if check or shown is not None:
        log.append(StepResultEntry(step=step.number, check=check, output=shown))
    return check


def _check_of(effect: Runs, output: Output, workspace: Workspace, log: Log) -> Check | None:
    from unstep.safety.risk.checks import verdict

    if effect.background or output.exit_status is None:
        return None
    scope = ScoringContext(root=workspace.root, env=workspace.env, stage=workspace.stage)
    try:
        found = verdict(effect.command, effect.cwd, scope, output.exit_status, output.text)
    except Exception:  # as in scoring: no command is odd enough to lose a step that has run
        return None
    if found is None or not found.folder.is_relative_to(workspace.root):
        return None
    folder = found.folder.relative_to(workspace.root).as_posix()
    check = Check(command=found.command, setup=found.setup, folder=folder, passed=found.passed)
    for step, earlier in _checks(log):
        if (earlier.command, earlier.folder) == (check.command, folder):
            last_passed = None if check.passed else step.number if earlier.passed else earlier.last_passed
            # Exported variables last from step to step, so the model may not have repeated its set-up.
            return check.model_copy(update={"last_passed": last_passed, "setup": check.setup or earlier.setup})
    return check


def failing(log: Log) -> list[tuple[StepRecord, Check]]:
    """The commands that failed when they last ran: first those that once passed, and of those the newest."""
    latest = {(check.command, check.folder): (step, check) for step, check in reversed(list(_checks(log)))}
    found = [(step, check) for step, check in latest.values() if not check.passed]
    return sorted(found, key=lambda each: (each[1].last_passed is None, -each[0].number))
