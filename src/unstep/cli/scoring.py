"""`agent risk`."""

import os
import shlex
from argparse import Namespace

from unstep.cli.printing import say, say_json
from unstep.core.approval import Score
from unstep.core.effects import Runs
from unstep.core.options import Options
from unstep.core.text import one_line
from unstep.history.project import Project
from unstep.history.root import find_root
from unstep.safety.risk.scoring import score
from unstep.steps.gate import scope_for

MEANINGS = {
    Score.READS: "only reads",
    Score.UNDOABLE: "changes only what undo covers, or downloads",
    Score.OPAQUE: "opaque, so it is confined",
    Score.IRREVERSIBLE: "undo cannot reverse it",
    Score.CATASTROPHIC: "catastrophic",
}


def risk(arguments: Namespace, options: Options) -> int:
    project = Project(find_root(options.folder))
    command = arguments.words[0] if len(arguments.words) == 1 else shlex.join(arguments.words)
    found = score(Runs(command, options.folder.resolve()), scope_for(project, dict(os.environ)))
    if arguments.json:
        say_json(found.model_dump(include={"score", "ask", "reasons", "denied", "network", "outside"}))
        return 0
    verdict = "Denied by your settings" if found.denied else "Asks" if found.ask else "Runs without asking"
    if found.allowed:
        verdict += ", by an allow rule"
    say(f"{verdict}. Score {found.score:d}: {MEANINGS[found.score]}.")
    for reason in found.reasons:
        say(f"  {one_line(reason)}")
    return 0
