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

from unstep.cli.history import opened
from unstep.cli.printing import remark, say, say_json, say_patch
from unstep.cli.progress import EventPrinter
from unstep.commands import run as commands
from unstep.core.effects import Effect, Runs
from unstep.core.errors import UnstepError
from unstep.core.options import Options
from unstep.core.reports import describe_changes, patch
from unstep.core.text import first_line
from unstep.history.history import open_history
from unstep.history.project import Project
from unstep.history.snapshotter import PROJECT
from unstep.steps.executor import open_executor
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
        argv = [find_bash(os.environ), "-c", self.words[0]] if commands.is_script(self.words) else self.words
        if sys.platform == "win32":  # which by itself finds `npm.exe` for `npm`, but not `npm.cmd`
            argv = [shutil.which(argv[0]) or argv[0], *argv[1:]]
        cwd = step.workspace.cwd
        try:
            child = subprocess.Popen(argv, cwd=cwd, env={**os.environ, "PWD": str(cwd)}, preexec_fn=_dying_with_us())
        except OSError as error:
            remark(f"agent: Cannot run {first_line(argv[0])}: {error.strerror}.")
            status = NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
        else:
            with _passing_signals_to(child):
                status = child.wait()  # nothing else is waiting on the event loop
            status = 128 - status if status < 0 else status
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


async def bisect(given: Namespace, options: Options) -> int:
    commands.command_words(given, "agent bisect")  # wrong usage is named before a missing session is
    async with opened(options) as history, open_executor(history, options.folder) as executor:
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
