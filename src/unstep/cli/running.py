"""The subcommands that run a command of the user's."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import ClassVar

from unstep.cli.history import show_diffs
from unstep.cli.printing import remark, say, say_json
from unstep.cli.progress import EventPrinter
from unstep.cli.signals import run_interruptibly
from unstep.core.effects import Effect, Runs
from unstep.core.errors import UnstepError, UsageError
from unstep.core.options import NEWEST, Options
from unstep.core.reports import describe_changes
from unstep.core.text import first_line
from unstep.history.project import Project
from unstep.history.root import find_recorded_root, find_root
from unstep.history.snapshotter import PROJECT
from unstep.steps.runner import Runner
from unstep.tools.base import Output, StepContext, Tool
from unstep.tools.shell.launch import find_bash
from unstep.tools.workspace import Workspace

NOT_EXECUTABLE = 126
NOT_FOUND = 127
PR_SET_PDEATHSIG = 1


def _words(arguments: Namespace, name: str) -> list[str]:
    words: list[str] = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not any(words):
        raise UsageError(f"`agent {name}` needs a command.", hint=f"Run `agent {name} -- CMD…`.")
    return words


def _is_script(words: list[str]) -> bool:
    return len(words) == 1 and shlex.quote(words[0]) != words[0] and not shutil.which(words[0])


def _command_line(words: list[str]) -> str:
    return words[0] if _is_script(words) else shlex.join(words)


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

    name: ClassVar[str] = "run"
    words: list[str]

    def title(self) -> str:
        return _command_line(self.words)

    def effect(self, workspace: Workspace) -> Effect:
        return Runs(self.title(), workspace.cwd)

    async def run(self, step: StepContext) -> Output:
        argv = [find_bash(os.environ), "-c", self.words[0]] if _is_script(self.words) else self.words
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


async def _run(words: list[str], session: str | None, options: Options) -> int:
    project = Project(find_root(options.folder))
    log = project.open_session(session) if session else project.session_to_join()
    runner = Runner(project, log, EventPrinter(steps=False), options.folder)
    try:
        await runner.recover()
        step = await runner.run_own(OwnCommand(words=words))
        if runner.log.timeline.last_step == 1 and (snapshot := runner.recorder.trees.latest.get(PROJECT)):
            runner.name_uncovered(snapshot)
    finally:
        await runner.close()
    if step.exit_status is None:
        raise KeyboardInterrupt if step.outcome == "interrupted" else UnstepError(f"Not run. {step.output}")
    if step.changes:
        remark(f"Step {step.step} {describe_changes(step.changes)}. `agent undo` takes it back.")
    return step.exit_status


def run(arguments: Namespace, options: Options) -> int:
    return run_interruptibly(_run(_words(arguments, "run"), arguments.session, options))


async def _bisect(words: list[str], arguments: Namespace, options: Options) -> int:
    project = Project(find_recorded_root(options.folder))
    runner = Runner(project, project.open_session(arguments.session or NEWEST), EventPrinter(), options.folder)
    try:
        await runner.recover()
        verdict = await runner.bisect(_command_line(words))
    finally:
        await runner.close()
    step = verdict.step
    if arguments.json:
        say_json({"step": step and step.number, "prompt": verdict.prompt, "explanation": verdict.explanation})
        return 0
    say(verdict.explanation)
    if step:
        say(f"Turn {step.turn}: {first_line(verdict.prompt, 200)}")
        show_diffs(verdict.diffs)
        say(f"`agent undo {step.number}` takes back only that step.")
    return 0


def bisect(arguments: Namespace, options: Options) -> int:
    return run_interruptibly(_bisect(_words(arguments, "bisect"), arguments, options))
