"""The subcommands that show history or move through it. They need no model and ask nothing."""

import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from unstep.cli.printing import remark, say, say_json, say_patch
from unstep.cli.progress import EventPrinter
from unstep.commands import history as commands
from unstep.core.changes import Diff, Grouping, RestoreReport
from unstep.core.errors import HELD_BACK
from unstep.core.options import NEWEST, Options
from unstep.core.outline import work_paths
from unstep.core.reports import describe_restore, patch, stat
from unstep.core.text import ago, counted, first_line, size
from unstep.history.export import describe_log, export_markdown
from unstep.history.history import History, open_history
from unstep.history.project import Project
from unstep.history.retention import Retention
from unstep.history.root import find_root
from unstep.sessions.file import SessionFile
from unstep.sessions.timeline import StepRecord


def opened(
    options: Options, choose: Callable[[Project, str], SessionFile] = Project.open_session
) -> AbstractAsyncContextManager[History]:
    project = Project.for_history(options.folder)
    return open_history(project, choose(project, options.session or NEWEST), EventPrinter())


def _new_session(project: Project, name: str) -> SessionFile:
    return project.open_session(None)


def _show_report(report: RestoreReport, given: Namespace) -> int:
    text = describe_restore(report, 1000 if given.dry_run else 8)
    if given.json:
        say_json(report.model_dump())
    elif report.conflicts:
        remark(f"{text}\n{commands.PAST_A_CONFLICT}")
    else:
        say(text)
    return HELD_BACK if report.held_back else 0


def _show_diff(diff: Diff, given: Namespace, otherwise: str) -> int:
    if given.json:
        say_json([file.model_dump() for file in diff.files])
    elif diff and getattr(given, "stat", False):
        say(stat(diff))
    elif diff:
        say_patch(patch(diff))
    else:
        remark(otherwise)
    return 0


def _step_fields(step: StepRecord) -> dict[str, object]:
    names = ("turn", "tool", "title", "outcome", "changed", "undone", "irreversible", "staged", "helper", "time")
    grouping = step.touched.model_dump(include={"git", *Grouping.model_fields})
    return {
        "step": step.number,
        **{name: getattr(step, name) for name in names},
        **grouping,
        "work": work_paths(step.touched),
        "recorded": step.recorded,
        "check": step.check and step.check.model_dump(),
    }


async def undo(given: Namespace, options: Options) -> int:
    async with opened(options) as history:
        return _show_report(await commands.undo(history, options.folder, given), given)


async def redo(given: Namespace, options: Options) -> int:
    async with opened(options) as history:
        return _show_report(await commands.redo(history, options.folder, given), given)


async def rewind(given: Namespace, options: Options) -> int:
    choose = Project.open_session if isinstance(given.turn, int) else Project.session_to_read
    async with opened(options, choose) as history:
        return _show_report(await commands.rewind(history, options.folder, given), given)


async def log(given: Namespace, options: Options) -> int:
    async with opened(options, Project.session_to_read) as history:
        steps = await commands.log(history, options.folder, given)
        say_json([*map(_step_fields, steps)]) if given.json else say(describe_log(history.log, steps))
    return 0


async def diff(given: Namespace, options: Options) -> int:
    async with opened(options) as history:
        return _show_diff(await commands.diff(history, options.folder, given), given, commands.NO_CHANGES)


async def review(given: Namespace, options: Options) -> int:
    async with opened(options, Project.session_to_join) as history:
        if given.apply or given.discard:
            return _show_report(await commands.apply_or_discard(history, options.folder, given), given)
        return _show_diff(await commands.staged(history, options.folder, given), given, commands.NOTHING_STAGED)


async def blame(given: Namespace, options: Options) -> int:
    async with opened(options, Project.session_to_read) as history:
        lines = await commands.blame(history, options.folder, given)
    if given.json:
        say_json([vars(line) for line in lines])
    for line in () if given.json else lines:
        origin = f"step {line.step:<4} {first_line(line.prompt, 24)}" if line.step else ""
        say(f"{origin:<34} {line.line:>4}  {line.text}")
    return 0


async def mark(given: Namespace, options: Options) -> int:
    project = Project.for_work(options.folder)
    async with open_history(project, project.session_to_read(given.session), EventPrinter()) as history:
        say(f"{await commands.mark(history, options.folder, given)} `agent rewind {given.name}` comes back to it.")
    return 0


async def show(given: Namespace, options: Options) -> int:
    async with opened(options, Project.session_to_read) as history:
        content = await commands.show(history, options.folder, given)
    if sys.stdout.isatty():
        say(commands.as_text(content).removesuffix("\n"))
    else:
        sys.stdout.buffer.write(content)
    return 0


async def export(given: Namespace, options: Options) -> int:
    async with opened(options) as history:
        await history.refresh()
        say(export_markdown(history.log).rstrip("\n"))
    return 0


async def sessions(given: Namespace, options: Options) -> int:
    async with opened(options, _new_session) as history:
        found = history.project.sessions()
    if given.json:
        say_json([vars(session) for session in found])
        return 0
    for session in found:
        when = "running" if session.running else ago(time.time() - session.time)
        fork = "  [fork]" if session.fork else ""
        say(f"{session.id}  {when:>8}  {counted(session.steps, 'step'):>10}  {first_line(session.title, 60)}{fork}")
    if not found:
        say("No sessions yet.")
    return 0


async def store(given: Namespace, options: Options) -> int:
    async with opened(options, _new_session) as history:
        sys.stdout.buffer.write(os.fsencode(history.project.store.path) + b"\n")
    return 0


async def gc(given: Namespace, options: Options) -> int:
    if given.all:
        project = Project(find_root(options.folder), lenient=True)  # never that of a folder further up
        Retention(project).erase_all()
        say_json({"erased": True}) if given.json else say(f"Erased the history of {project.root}.")
        return 0
    async with opened(options, _new_session) as history:
        await history.refresh()
    if not history.project.has_all_settings:
        remark("Until the settings can be read, every session is kept.")
    pruned = Retention(history.project).prune()
    done = f"Removed {counted(pruned.sessions, 'session')} and freed {size(pruned.freed)}; {size(pruned.size)} left."
    say_json(vars(pruned)) if given.json else say(f"{done} {pruned.notice}".strip())
    return 0
