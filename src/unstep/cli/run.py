"""The subcommands that run a command of the user's."""

import os
import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from unstep.cli.history import opened
from unstep.cli.printing import remark, say, say_json, say_patch
from unstep.cli.progress import EventPrinter
from unstep.commands import commit as committing
from unstep.commands import run as commands
from unstep.core.effects import Effect, Runs
from unstep.core.errors import UnstepError
from unstep.core.launch import Launch
from unstep.core.options import Options
from unstep.core.reports import describe_changes, patch
from unstep.core.text import first_line
from unstep.history.history import open_history
from unstep.history.marks import snapshot_at
from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT
from unstep.steps.executor import open_executor
from unstep.steps.past import Past
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.shell.launch import find_bash
from unstep.tools.workspace import Workspace

NOT_EXECUTABLE = 126
NOT_FOUND = 127
PR_SET_PDEATHSIG = 1


def _in_the_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _passing_signals_to(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """The command decides what a signal means: an editor survives Ctrl-C. The terminal sends it that key itself."""

    def forward(number: int, frame: object) -> None:
        if number != signal.SIGINT or not _in_the_foreground():
            child.send_signal(number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    wakeup = signal.set_wakeup_fd(-1)  # or the event loop would take the signal for an interrupt too
    earlier = {number: signal.signal(number, forward) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(wakeup)


def _dying_with_us() -> Callable[[], object] | None:
    """If we are killed, the command must not go on writing behind the back of the next undo."""
    if sys.platform != "linux":
        return None
    import ctypes

    return partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, signal.SIGKILL)


def _launch(words: list[str], cwd: Path) -> Launch:
    argv = (find_bash(os.environ), "-c", words[0]) if commands.is_script(words) else tuple(words)
    if sys.platform == "win32":  # which by itself finds `npm.exe` for `npm`, but not `npm.cmd`
        argv = (shutil.which(argv[0]) or argv[0], *argv[1:])
    return Launch(argv, cwd, {**os.environ, "PWD": str(cwd)})


def _run_attended(launch: Launch) -> int:
    """With the user's own terminal. Returns the exit status that a shell would."""
    steps = [*filter(None, [_dying_with_us()]), *launch.prepare]

    def prepare() -> None:
        for step in steps:
            step()

    try:
        child = subprocess.Popen(
            launch.argv, cwd=launch.cwd, env=launch.env, pass_fds=launch.pass_fds, preexec_fn=prepare if steps else None
        )
    except OSError as error:
        remark(f"agent: Cannot run {first_line(launch.argv[0])}: {error.strerror}.")
        return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
    with _passing_signals_to(child):
        status = child.wait()  # nothing else is waiting on the event loop
    return 128 - status if status < 0 else status


class OwnCommand(Tool):
    """Runs with the user's own terminal and environment."""

    name = "run"
    category = "command"
    words: list[str]

    def title(self) -> str:
        return commands.command_line(self.words)

    def effect(self, workspace: Workspace) -> Effect:
        return Runs(self.title(), workspace.cwd)

    async def run(self, step: StepContext) -> Output:
        status = _run_attended(_launch(self.words, step.workspace.cwd))
        return Output(
            f"Exit status {status}; the output went to their terminal.", failed=status != 0, exit_status=status
        )


async def run(given: Namespace, options: Options) -> int:
    tool, project = OwnCommand(words=commands.command_words(given, "agent run")), Project.for_work(options.folder)
    async with (
        open_history(project, project.session_to_join(given.session), EventPrinter(steps=False)) as history,
        open_executor(history, options.folder) as executor,
    ):
        await history.refresh()
        step = await executor.run_own(tool)
        if step.step == 1 and (snapshot := history.snapshotter.latest.get(PROJECT)):
            history.name_uncovered(snapshot)
    if step.exit_status is None:
        raise KeyboardInterrupt if step.outcome == "interrupted" else UnstepError(f"Not run. {step.output}")
    if step.changes:
        remark(f"Step {step.step} {describe_changes(step.changes)}. `agent undo` takes it back.")
    return step.exit_status


async def at(given: Namespace, options: Options) -> int:
    script = commands.command_line(commands.command_words(given, "agent at POINT"))
    async with opened(options, Project.session_to_read) as history, open_executor(history, options.folder) as executor:
        argv = [find_bash(os.environ), "-c", script]  # for a shell's exit statuses, which the sandbox would not give
        async with Past.of(executor).tree(snapshot_at(history, given.point), partial(_launch, argv)) as launch:
            return _run_attended(launch)


async def commit(given: Namespace, options: Options) -> int:
    project = Project.for_history(options.folder)
    async with (
        open_history(project, project.open_session(given.session), EventPrinter(steps=False)) as history,
        open_executor(history, options.folder) as executor,
    ):
        proposed = await committing.propose(executor, given)
        if given.dry_run:
            say(f"Would commit {proposed.describe()}")
        elif made := await committing.commit(
            executor, proposed, proposed.message if given.message is None else given.message
        ):
            say(f"Committed {made.id[:7]}, {proposed.describe()}\n`agent undo` takes the commit back.")
        else:
            raise KeyboardInterrupt
    return 0


async def bisect(given: Namespace, options: Options) -> int:
    choose = Project.open_session if any(word not in ("", "--") for word in given.words) else Project.session_to_read
    async with opened(options, choose) as history, open_executor(history, options.folder) as executor:
        result = await commands.bisect(executor, given)
    step = result.step
    if given.json:
        say_json({"step": step and step.number, "prompt": result.prompt, "explanation": result.explanation})
        return 0
    say(result.explanation)
    if step:
        say(f"Turn {step.turn}: {first_line(result.prompt, 200)}")
        say_patch(patch(result.diff))
        say(f"`agent undo {step.number}` takes back only that step.")
    return 0
