"""What to add to a refusal when the call looks like a slip, which the model could put right by itself."""

from unstep.core.effects import Effect, Runs, Writes
from unstep.core.events import StepFinished
from unstep.tools.files.location import own_files_like
from unstep.tools.workspace import Workspace

NOTHING_EDITED = (
    "[Your last edit failed, so that change has not been made. Correct the call and send it again, "
    "or say that it is not done.]"
)


def after_refusal(step: StepFinished, effect: Effect, workspace: Workspace, tried: set[str]) -> str:
    """Only where nobody could be asked: what the user has refused stays refused. `tried` are earlier steps' titles."""
    if step.refused_by != "no_approver":
        return ""
    if isinstance(effect, Runs) and effect.unconfined and step.title not in tried:
        return "\n[You may send it again without `unsandboxed`: most commands work in the sandbox.]"
    if not isinstance(effect, Writes) or effect.path.is_relative_to(workspace.root):
        return ""
    own = own_files_like(workspace, effect.path)
    return f"\n[If you meant the project's own {own[0]}, send the call again with that path.]" if own else ""
