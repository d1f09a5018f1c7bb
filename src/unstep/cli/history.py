"""The subcommands that show history or move through it. They need no model and ask nothing."""

from argparse import Namespace
from collections.abc import Awaitable, Callable, Sequence

from unstep.cli.printing import remark, say, say_json, say_patch
from unstep.cli.progress import EventPrinter
from unstep.cli.signals import run_interruptibly
from unstep.core.changes import FileDiff, RestoreReport
from unstep.core.errors import HELD_BACK, UsageError
from unstep.core.options import NEWEST, OnConflict, Options
from unstep.core.reports import describe_restore, patch
from unstep.core.text import first_line, one_line
from unstep.history import blame as blaming
from unstep.history.export import describe_log, export_markdown
from unstep.history.project import Project
from unstep.history.root import find_recorded_root, project_name
from unstep.history.snapshotter import is_within
from unstep.history.workbench import Workbench
from unstep.sessions.catalog import newest_session
from unstep.sessions.file import SessionFile
from unstep.sessions.timeline import StepRecord

Work = Callable[[Workbench, Namespace, Options], Awaitable[int]]


def _on_session(choose: Callable[[Project, str], SessionFile]) -> Callable[[Work], Callable[[Namespace, Options], int]]:
    def decorate(work: Work) -> Callable[[Namespace, Options], int]:
        async def on_workbench(arguments: Namespace, options: Options) -> int:
            project = Project(find_recorded_root(options.folder), lenient=True)
            workbench = Workbench(project, choose(project, arguments.session), EventPrinter())
            try:
                await workbench.recover()
                return await work(workbench, arguments, options)
            finally:
                await workbench.close()

        return lambda arguments, options: run_interruptibly(on_workbench(arguments, options))

    return decorate


def _or_empty(project: Project, name: str) -> SessionFile:
    return project.open_session(name if name != NEWEST or newest_session(project.sessions_folder) else None)


def _to_join(project: Project, name: str) -> SessionFile:
    return project.session_to_join() if name == NEWEST else project.open_session(name)


def _on_conflict(arguments: Namespace) -> OnConflict:
    return "force" if arguments.force else "skip" if arguments.skip_conflicts else "stop"


def _report(report: RestoreReport, arguments: Namespace) -> int:
    lines = "\n".join(describe_restore(report, 1000 if arguments.dry_run else 8))
    if arguments.json:
        say_json(report.model_dump())
    elif report.conflicts:
        remark(lines)
        remark("Add --force to overwrite, which can be taken back too, or --skip-conflicts to leave those files.")
    else:
        say(lines)
    return HELD_BACK if report.held_back else 0


def _done_by_recovery(workbench: Workbench, kind: str, step: int | None = None) -> RestoreReport | None:
    """Whoever repeats a command that was killed wants it finished, and not done a second time."""
    entry = workbench.recorder.recovered
    if entry is None or entry.kind != kind or step not in (None, *entry.reversals):
        return None
    return RestoreReport(action=entry.action, applied=True, steps=tuple(entry.reversals))


def show_diffs(diffs: Sequence[FileDiff], git: Sequence[str] = ()) -> None:
    for diff in diffs:
        say_patch(patch(diff))
    for phrase in git:
        say(f"# git: {one_line(phrase)}")


def _step_fields(step: StepRecord) -> dict[str, object]:
    names = ("turn", "tool", "title", "outcome", "changed", "undone", "irreversible", "staged", "helper", "time")
    return {"step": step.number, **{name: getattr(step, name) for name in names}, "git": step.touched.git}


@_on_session(_or_empty)
async def log(workbench: Workbench, arguments: Namespace, options: Options) -> int:
    timeline = workbench.log.timeline
    steps = sorted(timeline.steps.values(), key=lambda step: step.number)
    if arguments.json:
        say_json([_step_fields(step) for step in steps])
        return 0
    say(describe_log(workbench.log))
    return 0


@_on_session(Project.open_session)
async def diff(workbench: Workbench, arguments: Namespace, options: Options) -> int:
    diffs = await workbench.history.diff(arguments.step)
    git = workbench.history.step(arguments.step).touched.git if arguments.step else ()
    if arguments.json:
        say_json([diff.model_dump() for diff in diffs])
    elif diffs or git:
        show_diffs(diffs, git)
    else:
        remark("No changes.")
    return 0


@_on_session(Project.open_session)
async def undo(workbench: Workbench, arguments: Namespace, options: Options) -> int:
    if report := _done_by_recovery(workbench, "undo", arguments.step):
        return _report(report, arguments)
    paths = [project_name(workbench.project.root, options.folder, path) for path in arguments.paths]
    paths = [] if "." in paths else paths
    report = await workbench.history.undo(arguments.step, paths, _on_conflict(arguments), arguments.dry_run)
    return _report(report, arguments)


@_on_session(Project.open_session)
async def redo(workbench: Workbench, arguments: Namespace, options: Options) -> int:
    report = _done_by_recovery(workbench, "redo")
    return _report(report or await workbench.history.redo(_on_conflict(arguments), arguments.dry_run), arguments)


@_on_session(Project.open_session)
async def rewind(workbench: Workbench, arguments: Namespace, options: Options) -> int:
    if arguments.exact and arguments.conversation:
        raise UsageError("--exact is about files, and --conversation leaves them alone.", hint="Drop one of the two.")
    report = await workbench.history.rewind(
        workbench.history.turn_entry(arguments.turn),
        code=not arguments.conversation,
        conversation=not arguments.code,
        exact=arguments.exact,
        on_conflict=_on_conflict(arguments),
        dry_run=arguments.dry_run,
    )
    return _report(report, arguments)


@_on_session(_to_join)
async def review(workbench: Workbench, arguments: Namespace, options: Options) -> int:
    paths = frozenset(project_name(workbench.project.root, options.folder, path) for path in arguments.paths)
    selection = dict.fromkeys(sorted(paths)) if paths and "." not in paths else None
    if arguments.apply:
        return _report(await workbench.review.apply(selection, _on_conflict(arguments), arguments.dry_run), arguments)
    if arguments.discard:
        return _report(await workbench.review.discard(selection, arguments.dry_run), arguments)
    staged = await workbench.review.pending()
    diffs = [diff for diff in staged.diffs if not selection or is_within(diff.path, paths)]
    if arguments.json:
        say_json([diff.model_dump() for diff in diffs])
    elif diffs or staged.changes.git:
        show_diffs(diffs, staged.changes.git)
    else:
        remark("Nothing is staged.")
    return 0


@_on_session(_or_empty)
async def blame(workbench: Workbench, arguments: Namespace, options: Options) -> int:
    lines = await blaming.blame(workbench.history, options.folder.resolve() / arguments.file)
    if arguments.json:
        say_json([vars(line) for line in lines])
        return 0
    for line in lines:
        origin = f"step {line.step:<4} {first_line(line.prompt, 24)}" if line.step else ""
        say(f"{origin:<34} {line.line:>4}  {line.text}")
    return 0


@_on_session(Project.open_session)
async def export(workbench: Workbench, arguments: Namespace, options: Options) -> int:
    say(export_markdown(workbench.log).rstrip("\n"))
    return 0
