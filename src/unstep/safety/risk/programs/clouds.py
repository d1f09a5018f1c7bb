"""Clients of object stores, where the direction of a copy decides."""

import re

from unstep.core.approval import Score
from unstep.safety.risk.programs.call import Call
from unstep.safety.risk.programs.judging import is_dry_run, judge
from unstep.safety.risk.unknowns import DOWNLOADED, is_unknown

_REMOTE = re.compile(r"[\w-]+:")


def storage(call: Call) -> str | None:
    """The rule's `copies` gives the subcommands whose last operand is the destination."""
    arguments = call.arguments
    pattern = call.rule.fitting("copies", arguments)
    *sources, target = arguments.operands[len(pattern.words) if pattern else 0 :] or [""]
    downloading = any(map(_REMOTE.match, sources)) and not any(map(_REMOTE.match, (target, *sources[1:2])))
    if not pattern or not downloading or is_unknown(target[:1]) or is_dry_run(call, arguments):
        return judge(call)
    call.note(Score.UNDOABLE, f"{call.name} downloads", network=True)
    if target != "-":
        call.write(target, tree=arguments.has("--delete", "-d") or arguments.operands[0] == "sync")
    return DOWNLOADED
