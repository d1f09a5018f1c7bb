"""The subcommands that show or change how a project is set up."""

import os
import shlex
from argparse import Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from unstep.cli.arguments import SUBCOMMANDS, main_parser
from unstep.cli.printing import remark, say, say_json
from unstep.config import trust as trust_record
from unstep.core.approval import Score
from unstep.core.effects import Runs
from unstep.core.events import discard
from unstep.core.options import Options
from unstep.core.text import one_line
from unstep.history.history import open_history
from unstep.history.project import Project
from unstep.history.root import find_root
from unstep.safety.risk.scoring import score
from unstep.safety.sandbox.choice import open_sandbox
from unstep.steps.gate import scope_for
from unstep.system.tasks import closing

if TYPE_CHECKING:
    from unstep.agent.model import SessionModel
    from unstep.steps.executor import Executor

MEANINGS = {
    Score.READS: "only reads",
    Score.UNDOABLE: "changes only what undo covers, or downloads",
    Score.OPAQUE: "opaque, so it is confined",
    Score.IRREVERSIBLE: "undo cannot reverse it",
    Score.CATASTROPHIC: "catastrophic",
}


async def risk(given: Namespace, options: Options) -> int:
    command = given.words[0] if len(given.words) == 1 else shlex.join(given.words)
    project = Project.for_work(options.folder)
    is_confined = cache(lambda: open_sandbox(project.settings.sandbox).enforces)
    scope = replace(scope_for(project, dict(os.environ)), is_confined=is_confined)
    found = score(Runs(command, project.inner(options.folder)), scope)
    if given.json:
        say_json(found.model_dump(include={"score", "ask", "reasons", "denied", "network", "outside"}))
        return 0
    verdict = "Denied by your settings" if found.denied else "Asks" if found.ask else "Runs without asking"
    unconfined = found.score == Score.OPAQUE and not is_confined()
    meaning = "opaque, and there is no sandbox here to hold it" if unconfined else MEANINGS[found.score]
    say(f"{verdict}{', by an allow rule' * found.allowed}. Score {found.score:d}: {meaning}.")
    for reason in found.reasons:
        say(f"  {one_line(reason)}")
    return 0


async def trust(given: Namespace, options: Options) -> int:
    root = find_root(options.folder)
    if given.revoke:
        trust_record.distrust(root)
        say(f"The settings of {root} are no longer trusted.")
        return 0
    project = Project(root)
    for warning in project.warnings:
        remark(warning)
    if project.withheld:
        trust_record.trust(root)
        say(
            "\n  ".join(
                [f"Trusted the settings of {root}, as they are now:", *(each.text for each in project.withheld)]
            )
        )
    else:
        say(f"{root} has no settings that wait for trust.")
    return 0


@asynccontextmanager
async def inspecting(options: Options) -> AsyncIterator[tuple["Executor", "SessionModel"]]:
    """The set-up that a session would have, with no turn and no snapshot."""
    from unstep.agent.model import SessionModel
    from unstep.steps.executor import open_executor

    project = Project.for_work(options.folder)
    async with (
        open_history(project, project.open_session(None), discard) as history,
        open_executor(history, options.folder) as executor,
        closing(SessionModel(options, project.settings, history.log, discard)) as model,
    ):
        executor.workspace.withhold_keys()
        yield executor, model


async def doctor(given: Namespace, options: Options) -> int:
    from unstep.agent.doctor import diagnose

    async with inspecting(options) as (executor, model):
        checks = await diagnose(executor, model, live=given.live)
    if given.json:
        say_json([vars(check) for check in checks])
    for check in () if given.json else checks:
        text = check.text.replace("\n", "\n" + " " * 15)
        say(f"{'warn' if check.warning else 'ok' if check.ok else 'FAIL':<5}{check.topic:<10}{text}")
    return 0 if all(check.ok for check in checks) else 1


async def acp(given: Namespace, options: Options) -> int:
    from unstep.acp.server import serve

    return await serve(options)


async def completion(given: Namespace, options: Options) -> int:
    import shtab

    parser = main_parser(with_prompt=False)
    subparsers = parser.add_subparsers()
    for name, command in SUBCOMMANDS.items():
        command.describe(subparsers.add_parser(name, help=command.grammar.summary))
    print(shtab.complete(parser, given.shell))
    return 0
