"""The subcommands that look after a project and its set-up."""

import os
import sys
import time
from argparse import Namespace

from unstep.cli.arguments import COMMANDS, describe_command, main_parser
from unstep.cli.printing import say, say_json
from unstep.cli.progress import EventPrinter
from unstep.cli.signals import run_interruptibly
from unstep.config import trust as trusting
from unstep.core.events import discard
from unstep.core.options import Options
from unstep.core.text import ago, counted, first_line, one_line, size
from unstep.history.project import Project
from unstep.history.root import find_recorded_root, find_root
from unstep.history.workbench import Workbench


def sessions(arguments: Namespace, options: Options) -> int:
    found = Project(find_recorded_root(options.folder)).sessions()
    if arguments.json:
        say_json([vars(session) for session in found])
        return 0
    for session in found:
        when = "running" if session.running else ago(time.time() - session.time)
        fork = "  [fork]" if session.fork else ""
        say(f"{session.id}  {when:>8}  {counted(session.steps, 'step'):>10}  {first_line(session.title, 60)}{fork}")
    if not found:
        say("No sessions yet.")
    return 0


def store(arguments: Namespace, options: Options) -> int:
    sys.stdout.buffer.write(os.fsencode(Project(find_recorded_root(options.folder)).store.path) + b"\n")
    return 0


async def _recover(project: Project) -> int:
    workbench = Workbench(project, project.open_session(None), EventPrinter())
    try:
        await workbench.recover()
    finally:
        await workbench.close()
    return 0


def gc(arguments: Namespace, options: Options) -> int:
    from unstep.history.retention import Retention

    project = Project(find_root(options.folder) if arguments.all else find_recorded_root(options.folder))
    if arguments.all:
        Retention(project).erase_all()
        say_json({"erased": True}) if arguments.json else say(f"Erased the history of {project.root}.")
        return 0
    run_interruptibly(_recover(project))
    pruned = Retention(project).prune()
    if arguments.json:
        say_json(vars(pruned))
    else:
        say(f"Removed {counted(pruned.sessions, 'session')} and freed {size(pruned.freed)}; {size(pruned.size)} left.")
    return 0


def trust(arguments: Namespace, options: Options) -> int:
    root = find_root(options.folder)
    if arguments.revoke:
        trusting.distrust(root)
        say(f"The settings of {root} are no longer trusted.")
    elif withheld := Project(root).withheld:
        trusting.trust(root)
        say("\n".join([f"Trusted the settings of {root}, as they are now:", *(f"  {one_line(w)}" for w in withheld)]))
    else:
        say(f"{root} has no settings that wait for trust.")
    return 0


async def _doctor(as_json: bool, options: Options) -> int:
    from unstep.agent.doctor import diagnose
    from unstep.agent.session import Session

    session = Session(options, discard, approver=None)
    try:
        findings = await diagnose(session)
    finally:
        await session.close()
    if as_json:
        say_json([vars(finding) for finding in findings])
    for finding in () if as_json else findings:
        text = finding.text.replace("\n", "\n" + " " * 17)
        say(f"{'ok' if finding.ok else 'FAIL':<5}{finding.topic:<10}{text}")
    return 0 if all(finding.ok for finding in findings) else 1


def doctor(arguments: Namespace, options: Options) -> int:
    return run_interruptibly(_doctor(arguments.json, options))


def acp(arguments: Namespace, options: Options) -> int:
    from unstep.acp.server import serve

    return run_interruptibly(serve(options))


def completion(arguments: Namespace, options: Options) -> int:
    import shtab

    parser = main_parser(with_prompt=False)
    commands = parser.add_subparsers()
    for name, (summary, _) in COMMANDS.items():
        describe_command(commands.add_parser(name, help=summary), name)
    print(shtab.complete(parser, arguments.shell))
    return 0
