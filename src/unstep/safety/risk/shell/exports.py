"""What the variables that earlier commands exported mean for this one."""

import os

from unstep.core.approval import Score
from unstep.core.effects import Exports
from unstep.safety.risk.findings import Finding, Findings
from unstep.safety.risk.path_rules import PathRules
from unstep.safety.risk.shell.builtins import BUILTINS
from unstep.safety.risk.shell.state import ShellState


def replaced_programs(exports: Exports, state: ShellState, path_rules: PathRules, found: Findings) -> list[Finding]:
    """A PATH that lasts makes opaque only those programs that it finds elsewhere, or `ls` would be for ever after.

    Those of an active environment keep their rules, as they do when it is activated in the same command.
    """
    if "PATH" not in exports:
        return []

    def which(program: str, path: str) -> str:
        candidates = (state.path(f"{folder or '.'}/{program}") for folder in path.split(os.pathsep))
        return next(filter(path_rules.disk.exists, candidates), "")

    names = {command.words[0] for command in found.commands if command.words and "/" not in command.words[0]}
    usual, own = path_rules.scope.env.get("PATH", ""), f"{exports.get('VIRTUAL_ENV')}/bin"
    return [
        Finding(Score.OPAQUE, f"the exported PATH makes {name} another program", name if name.isalnum() else "")
        for name in sorted(names - BUILTINS.keys())
        if which(name, exports["PATH"] or "") not in ("", which(name, usual), f"{own}/{name}")
    ]
